from cpython.mem cimport PyMem_Calloc, PyMem_Free


cdef class TrieView:
    def __cinit__(self, levels):
        cdef const int64_t[::1] offsets, counts
        cdef const int32_t[::1] items
        cdef const uint8_t[::1] states
        self.owners, self.depth, self.item_count = tuple(levels), len(levels), len(levels[0])
        self.levels = <LevelView*>PyMem_Calloc(self.depth + 2, sizeof(LevelView))
        if self.levels == NULL:
            raise MemoryError
        self.levels[1].first_node = 1
        for depth, level in enumerate(levels, 1):
            self.levels[depth + 1].first_node = self.levels[depth].first_node + len(level)
            offsets, items = level.offsets, level.items
            self.levels[depth].offsets, self.levels[depth].items = &offsets[0], &items[0]
            if hasattr(level, "counts"):
                counts, states = level.counts, level.states
                self.levels[depth].counts, self.levels[depth].states = &counts[0], &states[0]

    def __dealloc__(self):
        PyMem_Free(self.levels)
