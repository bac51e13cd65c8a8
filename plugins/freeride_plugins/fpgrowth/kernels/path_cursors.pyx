cimport cython

from freeride_plugins.fpgrowth.kernels.arena cimport allocate_bytes


@cython.final
cdef class PathCursors:
    """One task's cursors over a sequence of `PathBlock`, which all threads share."""

    def __init__(self, blocks):
        cdef const unsigned char[::1] paths
        cdef const int32_t[::1] codes
        cdef const uint32_t[::1] starts, entries
        self.blocks, self.arena = blocks, Arena()
        self.cursors = <BlockCursor*>allocate_bytes(self.arena, len(blocks) * sizeof(BlockCursor))
        self.code_bytes = blocks[0].paths.itemsize if blocks else 2
        for block in blocks:
            if not len(block.codes):
                continue
            paths, codes = block.paths.view("u1"), block.codes
            starts, entries = block.starts, block.entries
            self.cursors[self.size] = BlockCursor(
                &paths[0], &codes[0], &starts[0], &entries[0], codes.shape[0], 0
            )
            self.size += 1

    cdef void seek_code(self, Py_ssize_t code) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.size):
            self.cursors[i].code_index = find_lower_bound(&self.cursors[i], code)


cdef Py_ssize_t find_lower_bound(const BlockCursor* cursor, Py_ssize_t code) noexcept nogil:
    cdef Py_ssize_t low = 0, high = cursor.code_count
    while low < high:
        if cursor.codes[(low + high) // 2] < code:
            low = (low + high) // 2 + 1
        else:
            high = (low + high) // 2
    return low
