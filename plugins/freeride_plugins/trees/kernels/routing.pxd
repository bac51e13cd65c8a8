cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from freeride_plugins.trees.kernels.buffer cimport Buffer
from freeride_plugins.trees.kernels.columns cimport ColumnSet
from freeride_plugins.trees.kernels.partition cimport RowPartition, Segment


@cython.final
cdef class Router:
    cdef const int32_t[::1] column, subset_codes
    cdef const int64_t[::1] left, subset_offsets
    cdef const uint64_t[::1] threshold_keys
    cdef const uint8_t[::1] missing_left, all_go_right
    cdef const uint32_t[:, ::1] threshold_bins
    cdef uint8_t[::1] reaches_target
    cdef Py_ssize_t code_count

    cdef int move_rows(self, RowPartition partition, Buffer stack, Buffer scratch) except -1 nogil
    cdef Py_ssize_t split_segment(
        self,
        ColumnSet columns,
        Segment segment,
        uint32_t* rows,
        uint32_t* right_rows,
        uint8_t* in_subset,
    ) noexcept nogil
