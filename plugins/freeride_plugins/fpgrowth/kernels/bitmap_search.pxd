from freeride_plugins.fpgrowth.kernels.matrix cimport PatternBase
from freeride_plugins.fpgrowth.kernels.state cimport SearchState


cdef int mine_bitmap_base(SearchState state, PatternBase* base) except -1 nogil
