from freeride_plugins.fpgrowth.kernels.arena cimport Arena
from freeride_plugins.fpgrowth.kernels.matrix cimport PatternBase


cdef int merge_columns(Arena arena, PatternBase* base, Py_ssize_t key_size) except -1 nogil
