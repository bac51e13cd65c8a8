"""A stack allocator for the depth-first search."""

cimport cython

from freeride_plugins._utils.allocation import allocate


cdef enum:
    FIRST_BLOCK_BYTES = 1 << 16
    CACHE_LINE_BYTES = 64


def allocate_aligned(Py_ssize_t nbytes):
    """Return an uninitialized uint8 array that is aligned to a cache line."""
    block = allocate(nbytes + CACHE_LINE_BYTES)
    cdef unsigned char[::1] view = block
    cdef Py_ssize_t padding = -<size_t>&view[0] % CACHE_LINE_BYTES
    return block[padding:padding + nbytes]


@cython.final
cdef class Arena:
    """Released blocks are reused, so that a search has only one page fault for each page."""

    def __init__(self):
        self.blocks = []

    cdef int open_block(self, Py_ssize_t nbytes) except -1 nogil:
        with gil:
            open_next_block(self, nbytes)
        return 0


cdef open_next_block(Arena arena, Py_ssize_t nbytes):
    cdef Py_ssize_t index = arena.position.used_block_count
    if index == len(arena.blocks) or len(arena.blocks[index]) <= nbytes:
        del arena.blocks[index:]
        block_bytes = max(2 * nbytes, FIRST_BLOCK_BYTES << min(2 * index, 8))
        arena.blocks.append(allocate_aligned(block_bytes))
    cdef unsigned char[::1] block = arena.blocks[index]
    arena.position = ArenaPosition(<char*>&block[0], <char*>&block[0] + block.shape[0], index + 1)
