cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from freeride_plugins.trees.kernels.binning cimport BinEncoder
from freeride_plugins.trees.kernels.buffer cimport Buffer
from freeride_plugins.trees.kernels.columns cimport ColumnSet
from freeride_plugins.trees.kernels.partition cimport RowPartition


@cython.final
cdef class PointCollector:
    cdef BinEncoder encoder
    cdef object arrays  # keeps alive the memory of the next four pointers
    cdef const int64_t* slots
    cdef const int32_t* cell_runs
    cdef const uint8_t* column_mask
    cdef const int64_t* run_columns
    cdef Py_ssize_t run_count, label_words
    cdef Buffer matches, offsets, directory, labels, keys

    cdef int collect_points(self, RowPartition partition) except -1 nogil
    cdef int match_rows(
        self,
        ColumnSet columns,
        Py_ssize_t column,
        const uint32_t* rows,
        Py_ssize_t count,
        const int32_t* bin_runs,
    ) except -1 nogil
    cdef int sort_by_run(self, ColumnSet columns) except -1 nogil
    cdef tuple release_block(self)
