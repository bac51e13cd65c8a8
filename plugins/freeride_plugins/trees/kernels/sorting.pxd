from libc.stdint cimport uint32_t, uint64_t


cdef void sort_rows(
    const uint64_t* keys, uint32_t* rows, Py_ssize_t count, uint64_t* items, uint64_t* scratch
) noexcept nogil
