cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from freeride_plugins.trees.kernels.buffer cimport Buffer
from freeride_plugins.trees.kernels.cells cimport Target


cdef enum ValueType:
    FLOAT32
    FLOAT64
    INT64
    UINT64
    CATEGORY

cdef enum:
    # The rows that a kernel loads at once into buffers on its stack.
    BLOCK_SIZE = 1024

cdef struct ColumnView:
    const char* values
    Py_ssize_t stride
    const uint8_t* missing_mask
    ValueType value_type
    # The bin index of each row, if a `BinEncoder` has attached them; else NULL.
    const void* bins
    bint has_wide_bins
    uint32_t missing_bin

ctypedef fused bin_t:
    uint8_t
    uint16_t

ctypedef fused word_t:
    uint32_t
    uint64_t


@cython.final
cdef class ColumnSet:
    cdef list arrays  # keeps alive the memory that `views` and `labels` point to
    cdef Buffer memory
    cdef ColumnView* views
    cdef const int32_t* labels
    cdef Py_ssize_t label_words  # 1, or TARGET_WORDS if each label is a `Target`
    cdef Py_ssize_t column_count, row_count, first_row

    cdef allocate(self, owner, Py_ssize_t column_count, Py_ssize_t row_count)
    cdef set_labels(self, labels)


cdef Py_ssize_t get_label_words(labels) except -1
cdef object shape_labels(words, Py_ssize_t label_words)

cdef void convert_to_keys(
    ValueType value_type, const void* values, Py_ssize_t count, uint64_t* keys, uint8_t* is_missing
) noexcept nogil

cdef bint load_keys(
    const ColumnView* view,
    const uint32_t* rows,
    Py_ssize_t count,
    uint64_t* keys,
    uint8_t* is_missing,
) noexcept nogil


cdef inline void copy_label(
    ColumnSet columns, Py_ssize_t row, int32_t* output, Py_ssize_t index
) noexcept nogil:
    if columns.label_words == 1:
        output[index] = columns.labels[row]
    else:
        (<Target*>output)[index] = (<const Target*>columns.labels)[row]


cdef inline int32_t get_category(const ColumnView* view, uint32_t row) noexcept nogil:
    return (<const int32_t*>(view.values + row * view.stride))[0]


cdef inline uint64_t encode_float(double value) noexcept nogil:
    cdef int64_t bits
    value += 0.0  # -0.0 equals 0.0
    memcpy(&bits, &value, 8)
    return <uint64_t>bits ^ (<uint64_t>(bits >> 63) | (<uint64_t>1 << 63))


cdef inline double decode_float(uint64_t key) noexcept nogil:
    cdef double value
    key ^= <uint64_t>(<int64_t>~key >> 63) | (<uint64_t>1 << 63)
    memcpy(&value, &key, 8)
    return value


cdef inline uint64_t get_key(const ColumnView* view, uint32_t row) noexcept nogil:
    """Return the key of a value that is not missing."""
    cdef const char* value = view.values + row * view.stride
    if view.value_type == FLOAT32:
        return encode_float((<const float*>value)[0])
    if view.value_type == FLOAT64:
        return encode_float((<const double*>value)[0])
    if view.value_type == CATEGORY:
        return (<const uint32_t*>value)[0]
    return (<const uint64_t*>value)[0] ^ <uint64_t>(view.value_type == INT64) << 63


cdef inline Py_ssize_t round_up_to_even(Py_ssize_t row_count) noexcept nogil:
    """Pad a column's length, so that a following column of twice the item size is aligned."""
    return row_count + row_count % 2
