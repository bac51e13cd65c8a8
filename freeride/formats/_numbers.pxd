from libc.stdint cimport int64_t


# Each writes at most 24 bytes at `out`, and returns the address after them.
cdef char* write_integer(char* out, int64_t value) noexcept nogil
cdef char* write_float(char* out, double value) noexcept nogil
