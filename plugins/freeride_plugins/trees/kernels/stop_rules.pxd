cimport cython
from libc.stdint cimport int64_t

from freeride_plugins.trees.kernels.cells cimport CellKind


@cython.final
cdef class StopRules:
    cdef int64_t min_leaf, min_split, max_depth
    cdef double min_gain
    cdef CellKind kind

    cdef bint can_split(self, const int64_t* cell, Py_ssize_t width, int64_t depth) noexcept nogil
