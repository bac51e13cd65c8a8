"""Lets a nogil kernel poll `into.cancel`."""

cdef extern from * nogil:
    int __ATOMIC_RELAXED
    int __atomic_load_n(const int* flag, int order)


cdef inline bint cancelled(const int* flag) noexcept nogil:
    return __atomic_load_n(flag, __ATOMIC_RELAXED) != 0
