"""Rows copied out of chunks, to be searched in memory.

Each chunk gives a row block: (directory, labels, value_types, words, missing_mask). The directory
lists (owner, row count), where an owner is a node or a run of bins. `words` holds the values in
their own types, column after column. `missing_mask` has shape (columns, rows), or is None if no
column has a mask.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from freeride_plugins.trees.kernels.buffer cimport Buffer, get_address
from freeride_plugins.trees.kernels.columns cimport (
    CATEGORY,
    FLOAT32,
    UINT64,
    ColumnSet,
    ColumnView,
    ValueType,
    convert_to_keys,
    copy_label,
    get_label_words,
    round_up_to_even,
    shape_labels,
    word_t,
)
from freeride_plugins.trees.kernels.partition cimport RowPartition, Segment

import numpy as np

_POINT_VALUE_TYPES = np.array([UINT64], np.uint8)


cdef inline Py_ssize_t count_words(uint8_t value_type) noexcept nogil:
    return 1 if value_type == FLOAT32 or value_type == CATEGORY else 2


def extract_rows(RowPartition partition):
    """Return all rows of `partition` as a block whose owners are their nodes."""
    return extract_segments(partition, range(partition.segment_count))


def extract_rows_by_group(RowPartition partition, const int64_t[::1] node_groups):
    """Return a block for each group in `node_groups` that has rows in `partition`."""
    cdef Py_ssize_t i
    cdef dict segments = {}
    for i in range(partition.segment_count):
        segments.setdefault(node_groups[partition.segments[i].node], []).append(i)
    return {group: extract_segments(partition, indexes) for group, indexes in segments.items()}


cdef tuple extract_segments(RowPartition partition, segment_indexes):
    cdef ColumnSet columns = partition.columns
    cdef Py_ssize_t i, column, word_count, row_count = 0, words_per_row = 0
    cdef bint has_mask = False
    type_array = np.empty(columns.column_count, np.uint8)
    cdef uint8_t* value_types = <uint8_t*>get_address(type_array)
    directory = np.empty((len(segment_indexes), 2), np.int64)
    cdef int64_t* entry = <int64_t*>get_address(directory)
    cdef Buffer memory = Buffer()
    cdef Segment segment
    for i in segment_indexes:
        segment = partition.segments[i]
        memcpy(memory.extend(4 * segment.count), partition.rows + segment.start, 4 * segment.count)
        entry[0], entry[1] = segment.node, segment.count
        entry += 2
        row_count += segment.count
    for column in range(columns.column_count):
        value_types[column] = columns.views[column].value_type
        words_per_row += count_words(value_types[column])
        has_mask |= columns.views[column].missing_mask != NULL
    cdef Py_ssize_t stride = round_up_to_even(row_count)
    label_array = shape_labels(
        np.empty(row_count * columns.label_words, np.int32), columns.label_words
    )
    word_array = np.empty(words_per_row * stride, np.uint32)
    mask_array = np.zeros((columns.column_count, stride), np.uint8) if has_mask else None
    cdef uint32_t* words = <uint32_t*>get_address(word_array)
    cdef uint8_t* mask = <uint8_t*>get_address(mask_array)
    cdef int32_t* labels = <int32_t*>get_address(label_array)
    cdef const uint32_t* rows = <const uint32_t*>memory.data
    cdef ColumnView view
    with nogil:
        for i in range(row_count):
            copy_label(columns, rows[i], labels, i)
        for column in range(columns.column_count):
            view = columns.views[column]
            word_count = count_words(view.value_type)
            if word_count == 1:
                copy_rows(view.values, view.stride, rows, row_count, words)
            else:
                copy_rows(view.values, view.stride, rows, row_count, <uint64_t*>words)
            memset(words + word_count * row_count, 0, 4 * word_count * (stride - row_count))
            words += word_count * stride
            for i in range(row_count if view.missing_mask != NULL else 0):
                mask[column * stride + i] = view.missing_mask[rows[i]]
    return directory, label_array, type_array, word_array, mask_array


cdef inline void copy_rows(
    const char* values, Py_ssize_t stride, const uint32_t* rows, Py_ssize_t count, word_t* output
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        memcpy(output + i, values + rows[i] * stride, sizeof(word_t))


def wrap_block(block):
    """Return a `ColumnSet` over `block`, so that the kernels can scan it as they scan a chunk."""
    _, labels, value_types, word_array, mask_array = block
    cdef ColumnSet columns = ColumnSet.__new__(ColumnSet)
    columns.allocate(block, len(value_types), len(labels))
    columns.set_labels(labels)
    cdef const uint8_t* types = <const uint8_t*>get_address(value_types)
    cdef const char* values = <const char*>get_address(word_array)
    cdef const uint8_t* mask = <const uint8_t*>get_address(mask_array)
    cdef Py_ssize_t column, item_size, stride = round_up_to_even(columns.row_count)
    for column in range(columns.column_count):
        item_size = 4 * count_words(types[column])
        columns.views[column] = ColumnView(
            values, item_size, mask, <ValueType>types[column], NULL, False, 0
        )
        values += item_size * stride
        if mask != NULL:
            mask += stride
    return columns


cdef tuple create_point_block(directory, labels, words):
    """Points are stored as rows with a single column of keys."""
    return directory, labels, _POINT_VALUE_TYPES, words, None


@cython.final
cdef class RowBuffer:
    """Reads row blocks by owner. An `index` parameter is an index into the ascending `owners`."""

    def __init__(self, blocks):
        self.blocks, self.value_types = blocks, blocks[0][2] if blocks else _POINT_VALUE_TYPES
        self.label_words = get_label_words(blocks[0][1] if blocks else None)
        self.word_offsets = np.cumsum([0, *[count_words(each) for each in self.value_types]])
        entries = np.concatenate([np.empty((0, 2), np.int64), *[block[0] for block in blocks]])
        entry_count = len(entries)
        order = np.argsort(entries[:, 0], kind="stable")
        owners = entries[order, 0]
        starts = np.flatnonzero(np.append(entry_count > 0, owners[1:] != owners[:entry_count - 1]))
        self.owners, self.first_extents = owners[starts], np.append(starts, entry_count)
        self.row_counts = np.add.reduceat(entries[order, 1], starts)
        self.memory = np.empty(entry_count * sizeof(Extent), np.uint8)
        cdef Extent* extents = <Extent*>get_address(self.memory)
        cdef const int64_t[::1] sorted_indexes = np.argsort(order)
        cdef const int64_t[:, ::1] entry_view = entries
        cdef Extent extent
        cdef Py_ssize_t i, first_entry = 0
        for directory, labels, _, words, mask in blocks:
            if len(labels):  # an empty block may have lost the shape of its labels
                self.label_words = get_label_words(labels)
            extent.labels = <const int32_t*>get_address(labels)
            extent.words = <const uint32_t*>get_address(words)
            extent.missing_mask = <const uint8_t*>get_address(mask)
            extent.start, extent.stride = 0, round_up_to_even(len(labels))
            for i in range(first_entry, first_entry + len(directory)):
                extent.count = entry_view[i, 1]
                extents[sorted_indexes[i]] = extent
                extent.start += extent.count
            first_entry += len(directory)
        self.extents = extents

    def get_keys(self, Py_ssize_t column):
        """Return the keys of `column` that are not missing. Requires at most one owner."""
        row_count = self.row_counts.sum()
        keys, is_missing = np.empty(row_count, np.uint64), np.empty(row_count, bool)
        if row_count:
            self.copy_column(
                0, column, <uint64_t*>get_address(keys), <uint8_t*>get_address(is_missing)
            )
        return keys[~is_missing]

    def merge_points(self, first_owner, end_owner):
        """Return one block with all points of the owners in `range(first_owner, end_owner)`."""
        cdef Py_ssize_t index, start, end, offset = 0
        start, end = np.searchsorted(self.owners, [first_owner, end_owner])
        directory = np.column_stack([self.owners[start:end], self.row_counts[start:end]])
        count = directory[:, 1].sum()
        label_array = shape_labels(np.empty(count * self.label_words, np.int32), self.label_words)
        key_array = np.empty(count, np.uint64)
        cdef int32_t* labels = <int32_t*>get_address(label_array)
        cdef uint64_t* keys = <uint64_t*>get_address(key_array)
        with nogil:
            for index in range(start, end):
                self.copy_labels(index, labels + offset * self.label_words)
                self.copy_column(index, 0, keys + offset, NULL)
                offset += self.count_rows(index)
        return create_point_block(directory, label_array, key_array.view(np.uint32))

    cdef Py_ssize_t count_rows(self, Py_ssize_t index) noexcept nogil:
        cdef Py_ssize_t i, count = 0
        for i in range(self.first_extents[index], self.first_extents[index + 1]):
            count += self.extents[i].count
        return count

    cdef void copy_labels(self, Py_ssize_t index, int32_t* labels) noexcept nogil:
        cdef Py_ssize_t i, words = self.label_words
        cdef Extent extent
        for i in range(self.first_extents[index], self.first_extents[index + 1]):
            extent = self.extents[i]
            memcpy(labels, extent.labels + extent.start * words, 4 * extent.count * words)
            labels += extent.count * words

    cdef void copy_column(
        self, Py_ssize_t index, Py_ssize_t column, uint64_t* keys, uint8_t* is_missing
    ) noexcept nogil:
        """`is_missing` may be NULL for a column of integers without a mask."""
        cdef ValueType value_type = <ValueType>self.value_types[column]
        cdef Py_ssize_t i, j
        cdef const uint32_t* words
        cdef Extent extent
        for i in range(self.first_extents[index], self.first_extents[index + 1]):
            extent = self.extents[i]
            words = extent.words + self.word_offsets[column] * extent.stride
            words += count_words(value_type) * extent.start
            convert_to_keys(value_type, words, extent.count, keys, is_missing)
            for j in range(extent.count if extent.missing_mask != NULL else 0):
                is_missing[j] |= extent.missing_mask[column * extent.stride + extent.start + j]
            keys += extent.count
            if is_missing != NULL:
                is_missing += extent.count
