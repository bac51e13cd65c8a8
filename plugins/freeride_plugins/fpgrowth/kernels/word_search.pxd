from libc.stdint cimport int32_t, uint64_t

from freeride_plugins._utils.bitmaps.kernels.lanes cimport LANES
from freeride_plugins.fpgrowth.kernels.arena cimport Arena, allocate_bytes
from freeride_plugins.fpgrowth.kernels.state cimport SearchState


cdef enum:
    WORD_BASKETS = 64


# A `PatternBase` in which each candidate's bitmap is one word, already masked by the cover.
cdef struct WordBase:
    uint64_t* bits
    int32_t* items
    Py_ssize_t tail_size
    Py_ssize_t size


cdef int mine_word_base(SearchState state, const WordBase* base) except -1 nogil


cdef inline int allocate_word_base(Arena arena, WordBase* base, Py_ssize_t size) except -1 nogil:
    size += LANES  # Vector loads and stores run past the end of both arrays.
    base.bits = <uint64_t*>allocate_bytes(arena, size * (sizeof(uint64_t) + sizeof(int32_t)))
    base.items = <int32_t*>(base.bits + size)
    return 0
