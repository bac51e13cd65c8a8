cimport cython
from libc.stdint cimport int32_t, uint32_t

from freeride_plugins.fpgrowth.kernels.arena cimport Arena


# Pointers into a `PathBlock`, and the search's position in its `codes`.
cdef struct BlockCursor:
    const void* paths
    const int32_t* codes
    const uint32_t* starts
    const uint32_t* entries
    Py_ssize_t code_count
    Py_ssize_t code_index


@cython.final
cdef class PathCursors:
    cdef object blocks  # keeps the arrays alive
    cdef Arena arena
    cdef BlockCursor* cursors
    cdef Py_ssize_t size
    cdef int code_bytes

    cdef void seek_code(self, Py_ssize_t code) noexcept nogil
