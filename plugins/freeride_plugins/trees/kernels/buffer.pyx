"""A byte buffer that grows without the GIL."""

cimport cython
from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS,
    PyBuffer_FillInfo,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy

import numpy as np


@cython.final
cdef class Buffer:
    def __dealloc__(self):
        free(self.data)

    cdef void* reserve(self, size_t nbytes) except NULL nogil:
        """Ensure a capacity of `nbytes` and return `data`. Earlier pointers become invalid."""
        cdef void* grown
        if nbytes >= self.capacity:
            nbytes = max(nbytes + 64, self.capacity + self.capacity // 2)
            grown = realloc(self.data, nbytes)
            if grown == NULL:
                with gil:
                    raise MemoryError()
            self.data, self.capacity = <char*>grown, nbytes
        return self.data

    cdef void* extend(self, size_t nbytes) except NULL nogil:
        """Append `nbytes` uninitialized bytes and return their address."""
        self.reserve(self.size + nbytes)
        self.size += nbytes
        return self.data + self.size - nbytes

    cdef object copy_to_array(self, dtype):
        copy = np.empty(self.size // np.dtype(dtype).itemsize, dtype)
        if self.size:
            memcpy(<void*>get_address(copy), self.data, self.size)
        return copy

    cdef object release_as_array(self, dtype):
        """Return the contents without a copy. The buffer must not change afterwards."""
        cdef void* shrunk = realloc(self.data, self.size + 1)
        if shrunk == NULL:
            raise MemoryError()
        self.data, self.capacity = <char*>shrunk, self.size + 1
        return np.frombuffer(self, dtype)

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.data, self.size, False, flags)


cdef const void* get_address(array) except? NULL:
    """Return the address of a contiguous `array`, or NULL for None. The caller keeps it alive."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef const void* address = view.buf
    PyBuffer_Release(&view)
    return address
