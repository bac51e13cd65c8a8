cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t


# The rows that one owner has in one block.
cdef struct Extent:
    const uint32_t* words
    const uint8_t* missing_mask
    const int32_t* labels
    Py_ssize_t start, count
    Py_ssize_t stride  # the rows from one column of the block to the next


@cython.final
cdef class RowBuffer:
    cdef object blocks, memory
    cdef const Extent* extents
    cdef const int64_t[::1] first_extents
    cdef const uint8_t[::1] value_types
    cdef const int64_t[::1] word_offsets
    cdef Py_ssize_t label_words
    cdef object owners, row_counts

    cdef Py_ssize_t count_rows(self, Py_ssize_t index) noexcept nogil
    cdef void copy_labels(self, Py_ssize_t index, int32_t* labels) noexcept nogil
    cdef void copy_column(
        self, Py_ssize_t index, Py_ssize_t column, uint64_t* keys, uint8_t* is_missing
    ) noexcept nogil


cdef tuple create_point_block(directory, labels, words)
