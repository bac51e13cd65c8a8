cimport cython
from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t

from freeride_plugins.trees.kernels.buffer cimport Buffer
from freeride_plugins.trees.kernels.columns cimport ColumnSet


# The range of `RowPartition.rows` that belongs to one node.
cdef struct Segment:
    int64_t node
    int64_t start
    int64_t count

# A run of compressed row indexes that share their high 16 bits.
cdef struct HighRun:
    uint32_t end, high_bits


@cython.final
cdef class RowPartition:
    cdef ColumnSet columns
    cdef Buffer segment_memory, row_memory
    cdef Segment* segments
    cdef Py_ssize_t segment_count
    cdef uint32_t* rows
    cdef Py_ssize_t row_count
    # The inputs of `load_rows`.
    cdef bint needs_load, selects_holdout
    cdef uint64_t holdout_threshold
    cdef object compressed
    cdef const uint16_t* low_bits
    cdef const HighRun* high_runs

    cdef int load_rows(self) except -1 nogil
    cdef int add_segment(self, int64_t node, Py_ssize_t count) except -1 nogil
    cdef void clear_segments(self) noexcept nogil
    cdef RowPartition create_empty(self, Py_ssize_t capacity)
    cdef int compress_rows(self, Buffer low_bits, Buffer high_runs) except -1 nogil
