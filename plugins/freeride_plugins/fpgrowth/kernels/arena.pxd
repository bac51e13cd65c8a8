cimport cython


cdef struct ArenaPosition:
    char* top
    char* end
    Py_ssize_t used_block_count


@cython.final
cdef class Arena:
    # Restoring an earlier value releases everything allocated since.
    cdef ArenaPosition position
    cdef list blocks

    cdef int open_block(self, Py_ssize_t nbytes) except -1 nogil


cdef inline void* allocate_bytes(Arena arena, Py_ssize_t nbytes) except NULL nogil:
    """Return uninitialized memory that is aligned to a cache line."""
    nbytes = (nbytes + 63) & ~63
    if arena.position.end - arena.position.top <= nbytes:
        arena.open_block(nbytes)
    arena.position.top += nbytes
    return arena.position.top - nbytes
