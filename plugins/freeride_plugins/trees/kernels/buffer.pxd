cimport cython


@cython.final
cdef class Buffer:
    cdef char* data
    cdef size_t size, capacity

    cdef void* reserve(self, size_t nbytes) except NULL nogil
    cdef void* extend(self, size_t nbytes) except NULL nogil
    cdef object copy_to_array(self, dtype)
    cdef object release_as_array(self, dtype)


cdef const void* get_address(array) except? NULL
