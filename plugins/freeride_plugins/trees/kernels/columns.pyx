# freeride: vectorized
"""Reads the columns of a chunk as keys, whatever their types and strides."""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from freeride_plugins.trees.kernels.buffer cimport Buffer, get_address
from freeride_plugins.trees.kernels.cells cimport TARGET_WORDS

import numpy as np

cdef dict VALUE_TYPES = {
    np.dtype(np.float32): FLOAT32,
    np.dtype(np.float64): FLOAT64,
    np.dtype(np.int64): INT64,
    np.dtype(np.uint64): UINT64,
    np.dtype(np.int32): CATEGORY,
}


@cython.final
cdef class ColumnSet:
    """The columns of a `Table` chunk at `column_indexes` (default: all), and their `labels`.

    `labels` are int32 class indexes, or targets as an int64 array of shape (rows, 2).
    """

    def __init__(self, chunk, labels=None, column_indexes=None):
        cdef Py_buffer buffer
        cdef ColumnView* view
        columns, masks = chunk.columns, chunk.missing
        if column_indexes is None:
            column_indexes = range(len(columns))
        self.allocate(chunk, len(column_indexes), chunk.rows)
        self.first_row, view = chunk.start, self.views
        for index in column_indexes:
            PyObject_GetBuffer(columns[index], &buffer, PyBUF_STRIDES)
            view.values, view.stride = <const char*>buffer.buf, buffer.strides[0]
            PyBuffer_Release(&buffer)
            view.value_type = VALUE_TYPES[columns[index].dtype]
            view.missing_mask = <const uint8_t*>store_contiguous(self.arrays, masks[index], bool)
            view.bins = NULL
            view += 1
        self.set_labels(labels)

    cdef set_labels(self, labels):
        self.label_words = get_label_words(labels)
        dtype = np.int32 if self.label_words == 1 else np.int64
        self.labels = <const int32_t*>store_contiguous(self.arrays, labels, dtype)

    @staticmethod
    def from_matrix(values):
        """Wrap an aligned array of shape (rows, columns)."""
        cdef ColumnSet columns = ColumnSet.__new__(ColumnSet)
        cdef ValueType value_type = VALUE_TYPES[values.dtype]
        cdef Py_buffer buffer
        cdef Py_ssize_t column
        columns.allocate(values, values.shape[1], values.shape[0])
        PyObject_GetBuffer(values, &buffer, PyBUF_STRIDES)
        for column in range(columns.column_count):
            columns.views[column] = ColumnView(
                <const char*>buffer.buf + column * buffer.strides[1],
                buffer.strides[0], NULL, value_type, NULL, False, 0,
            )
        PyBuffer_Release(&buffer)
        return columns

    cdef allocate(self, owner, Py_ssize_t column_count, Py_ssize_t row_count):
        self.column_count, self.row_count, self.label_words = column_count, row_count, 1
        self.arrays, self.memory = [owner], Buffer()
        self.views = <ColumnView*>self.memory.reserve(column_count * sizeof(ColumnView))


cdef Py_ssize_t get_label_words(labels) except -1:
    return <Py_ssize_t>TARGET_WORDS if labels is not None and labels.ndim == 2 else 1


cdef object shape_labels(words, Py_ssize_t label_words):
    """Return the int32 `words` in the form that `ColumnSet` takes as labels."""
    return words if label_words == 1 else words.view(np.int64).reshape(-1, 2)


cdef const void* store_contiguous(list arrays, array, dtype) except? NULL:
    """Append a contiguous form of `array` to `arrays`. Return its address, or NULL for None."""
    if array is None:
        return NULL
    array = np.ascontiguousarray(array, dtype)
    arrays.append(array)
    return get_address(array)


cdef void convert_to_keys(
    ValueType value_type, const void* values, Py_ssize_t count, uint64_t* keys, uint8_t* is_missing
) noexcept nogil:
    """Convert contiguous `values`, and flag NaN and missing categories in `is_missing`.

    For integers, `is_missing` may be NULL.
    """
    cdef const uint32_t* words = <const uint32_t*>values
    cdef const uint64_t* long_words = <const uint64_t*>values
    cdef uint64_t sign_bit = <uint64_t>(value_type == INT64) << 63
    cdef Py_ssize_t i
    cdef float single
    cdef double value
    if value_type == FLOAT32:
        for i in range(count):
            memcpy(&single, words + i, 4)
            keys[i], is_missing[i] = encode_float(single), single != single
    elif value_type == FLOAT64:
        for i in range(count):
            memcpy(&value, long_words + i, 8)
            keys[i], is_missing[i] = encode_float(value), value != value
    elif value_type == CATEGORY:
        for i in range(count):
            keys[i], is_missing[i] = words[i], words[i] >> 31
    else:
        for i in range(count):
            keys[i] = long_words[i] ^ sign_bit
        if is_missing != NULL:
            memset(is_missing, 0, count)


cdef bint load_keys(
    const ColumnView* view,
    const uint32_t* rows,
    Py_ssize_t count,
    uint64_t* keys,
    uint8_t* is_missing,
) noexcept nogil:
    """Load at most BLOCK_SIZE `rows`. Return whether any is missing; its key is then arbitrary."""
    cdef uint32_t narrow_words[BLOCK_SIZE]
    cdef uint64_t wide_words[BLOCK_SIZE]
    cdef const void* values
    cdef const uint8_t* mask = view.missing_mask
    cdef uint8_t has_missing = 0
    cdef Py_ssize_t i
    if count == 0:
        return False
    # Gathering the words first leaves loops that the compiler can vectorize.
    if view.value_type == FLOAT32 or view.value_type == CATEGORY:
        values = gather_words(view, rows, count, &narrow_words[0])
    else:
        values = gather_words(view, rows, count, &wide_words[0])
    convert_to_keys(view.value_type, values, count, keys, is_missing)
    for i in range(count if mask != NULL else 0):
        is_missing[i] |= mask[rows[i]]
    for i in range(count):
        has_missing |= is_missing[i]
    return has_missing


cdef inline const word_t* gather_words(
    const ColumnView* view, const uint32_t* rows, Py_ssize_t count, word_t* scratch
) noexcept nogil:
    """Return the values of the ascending `rows`, copied to `scratch` unless they are contiguous."""
    cdef const char* values = view.values
    cdef Py_ssize_t i, stride = view.stride
    if stride == sizeof(word_t) and rows[count - 1] - rows[0] == count - 1:
        return <const word_t*>values + rows[0]
    for i in range(count):
        memcpy(scratch + i, values + rows[i] * stride, sizeof(word_t))
    return scratch
