cimport cython
from libc.stdint cimport int32_t, int64_t

from freeride_plugins.prefixspan.kernels.projection cimport Occurrence, Projector


@cython.final
cdef class DominanceTest:
    cdef Projector projector
    cdef bint allows_higher_count
    cdef int64_t[:, ::1] stamps  # by insertion point and code
    cdef int64_t stamp
    cdef bint is_first, has_survivor

    cdef bint is_dominated(
        self,
        const int32_t* pattern,
        Py_ssize_t length,
        const Occurrence* occurrences,
        Py_ssize_t occurrence_count,
    ) noexcept nogil
