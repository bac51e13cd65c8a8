# freeride: vectorized
"""Routes the rows of a chunk down a tree, one node at a time."""

cimport cython
from libc.stdint cimport UINT32_MAX, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memmove, memset

from freeride_plugins.trees.kernels.buffer cimport Buffer, get_address
from freeride_plugins.trees.kernels.columns cimport (
    BLOCK_SIZE,
    ColumnSet,
    ColumnView,
    bin_t,
    get_category,
    get_key,
    load_keys,
)
from freeride_plugins.trees.kernels.partition cimport RowPartition, Segment

import numpy as np


cdef struct Threshold:
    uint64_t key
    uint32_t left_bin_count, cut_bin
    uint8_t all_go_right, missing_left


@cython.final
cdef class Router:
    """Routes rows to the leaves of `nodes` that are in `targets`.

    A key of at most its node's entry in `threshold_keys` goes left, except where `all_go_right`
    marks a threshold below every key. Columns with cached bin indexes need `threshold_bins`, from
    `BinEncoder.encode_thresholds`.
    """

    def __init__(
        self, nodes, threshold_keys, targets=slice(None), all_go_right=None, threshold_bins=None
    ):
        cdef Py_ssize_t node, left, node_count = len(threshold_keys)
        self.column, self.left = nodes.column, nodes.left
        self.threshold_keys, self.threshold_bins = threshold_keys, threshold_bins
        self.subset_codes, self.subset_offsets = nodes.subset_codes, nodes.subset_offsets
        self.missing_left = nodes.missing_left.view(np.uint8)
        self.all_go_right = np.zeros(node_count, np.uint8) if all_go_right is None else all_go_right
        self.code_count = nodes.subset_codes.max(initial=0) + 1
        is_target = np.zeros(node_count, np.uint8)
        is_target[targets] = 1
        self.reaches_target = is_target
        for node in range(node_count - 1, -1, -1):
            if self.column[node] >= 0:
                left = self.left[node]
                self.reaches_target[node] = (
                    self.reaches_target[left] | self.reaches_target[left + 1]
                )

    def route(self, RowPartition partition):
        """Move the rows to the target leaves, drop the others, and return `partition`."""
        cdef Buffer stack = Buffer(), scratch = Buffer()
        with nogil:
            self.move_rows(partition, stack, scratch)
        return partition

    def find_leaves(self, RowPartition partition):
        """Return the leaf of each row of the chunk, or -1 for a row that is not in `partition`."""
        result = np.empty(partition.columns.row_count, np.int32)
        cdef int32_t* leaves = <int32_t*>get_address(result)
        cdef Buffer stack = Buffer(), scratch = Buffer()
        with nogil:
            self.move_rows(partition, stack, scratch)
            write_row_nodes(partition, leaves)
        return result

    def compare_routes(self, Router other, RowPartition partition):
        """Return the rows that `other` routes to the same leaf, and the remaining rows.

        The rows of `partition` must have been loaded.
        """
        cdef RowPartition same = partition.create_empty(partition.row_count)
        cdef RowPartition different = partition.create_empty(partition.row_count)
        cdef Buffer stack = Buffer(), scratch = Buffer(), memory = Buffer()
        cdef int32_t* other_leaves = <int32_t*>memory.reserve(4 * partition.columns.row_count)
        cdef uint32_t* same_rows
        cdef uint32_t* different_rows
        cdef Py_ssize_t i, j, count
        cdef uint32_t row
        cdef Segment segment
        with nogil:
            memcpy(same.rows, partition.rows, partition.row_count * sizeof(uint32_t))
            for i in range(partition.segment_count):
                same.add_segment(partition.segments[i].node, partition.segments[i].count)
            other.move_rows(same, stack, scratch)
            write_row_nodes(same, other_leaves)
            self.move_rows(partition, stack, scratch)
            same.clear_segments()
            for i in range(partition.segment_count):
                segment, count = partition.segments[i], 0
                same_rows = same.rows + same.row_count
                different_rows = different.rows + different.row_count
                for j in range(segment.count):
                    row = partition.rows[segment.start + j]
                    same_rows[count] = different_rows[j - count] = row
                    count += other_leaves[row] == segment.node
                same.add_segment(segment.node, count)
                different.add_segment(segment.node, segment.count - count)
        return same, different

    cdef int move_rows(self, RowPartition partition, Buffer stack, Buffer scratch) except -1 nogil:
        partition.load_rows()
        cdef uint32_t* right_rows = <uint32_t*>scratch.reserve(
            4 * partition.row_count + self.code_count + 1
        )
        cdef uint8_t* in_subset = <uint8_t*>(right_rows + partition.row_count)
        cdef uint32_t* rows
        cdef Segment segment
        cdef Py_ssize_t i, left_count
        memset(in_subset, 0, self.code_count + 1)
        for i in range(partition.segment_count - 1, -1, -1):
            push_segment(stack, partition.segments[i])
        partition.clear_segments()
        while stack.size:
            stack.size -= sizeof(Segment)
            segment = (<Segment*>(stack.data + stack.size))[0]
            rows = partition.rows + segment.start
            while (
                segment.count
                and self.reaches_target[segment.node]
                and self.column[segment.node] >= 0
            ):
                left_count = self.split_segment(
                    partition.columns, segment, rows, right_rows, in_subset
                )
                segment.node = self.left[segment.node]
                push_segment(stack, Segment(
                    segment.node + 1, segment.start + left_count, segment.count - left_count
                ))
                segment.count = left_count
            if self.reaches_target[segment.node]:
                if partition.row_count != segment.start:
                    memmove(partition.rows + partition.row_count, rows, 4 * segment.count)
                partition.add_segment(segment.node, segment.count)
        return 0

    cdef Py_ssize_t split_segment(
        self,
        ColumnSet columns,
        Segment segment,
        uint32_t* rows,
        uint32_t* right_rows,
        uint8_t* in_subset,
    ) noexcept nogil:
        """Move the `rows` that go left to the front, and return their number."""
        cdef int64_t node = segment.node, count = segment.count
        cdef const ColumnView* view = &columns.views[self.column[node]]
        cdef Threshold threshold = Threshold(
            self.threshold_keys[node], 0, 0, self.all_go_right[node], self.missing_left[node]
        )
        cdef Py_ssize_t i, left_count
        cdef Py_ssize_t start = self.subset_offsets[node], end = self.subset_offsets[node + 1]
        if start < end:
            for i in range(start, end):
                in_subset[self.subset_codes[i]] = 1
            left_count = split_by_subset(view, in_subset, self.code_count, rows, count, right_rows)
            for i in range(start, end):
                in_subset[self.subset_codes[i]] = 0
        elif view.bins == NULL:
            left_count = split_by_key(view, threshold, rows, count, right_rows)
        else:
            threshold.left_bin_count = self.threshold_bins[node, 0]
            threshold.cut_bin = self.threshold_bins[node, 1]
            if view.has_wide_bins:
                left_count = split_by_bin(
                    view, <const uint16_t*>view.bins, threshold, rows, count, right_rows
                )
            else:
                left_count = split_by_bin(
                    view, <const uint8_t*>view.bins, threshold, rows, count, right_rows
                )
        memcpy(rows + left_count, right_rows, (count - left_count) * sizeof(uint32_t))
        return left_count


cdef void write_row_nodes(RowPartition partition, int32_t* row_nodes) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef Segment segment
    if partition.row_count < partition.columns.row_count:
        memset(row_nodes, 0xFF, partition.columns.row_count * sizeof(int32_t))
    for i in range(partition.segment_count):
        segment = partition.segments[i]
        for j in range(segment.start, segment.start + segment.count):
            row_nodes[partition.rows[j]] = segment.node


cdef inline int push_segment(Buffer stack, Segment segment) except -1 nogil:
    (<Segment*>stack.extend(sizeof(Segment)))[0] = segment
    return 0


cdef Py_ssize_t split_by_subset(
    const ColumnView* view,
    const uint8_t* in_subset,
    uint32_t code_count,
    uint32_t* rows,
    Py_ssize_t count,
    uint32_t* right_rows,
) noexcept nogil:
    cdef Py_ssize_t i, left_count = 0
    cdef uint32_t row
    for i in range(count):
        row = rows[i]
        rows[left_count] = right_rows[i - left_count] = row
        left_count += in_subset[min(<uint32_t>get_category(view, row), code_count)]
    return left_count


cdef inline void compare_keys(
    const ColumnView* view,
    Threshold threshold,
    const uint32_t* rows,
    Py_ssize_t count,
    uint8_t* goes_left,
) noexcept nogil:
    cdef uint64_t keys[BLOCK_SIZE]
    cdef uint8_t is_missing[BLOCK_SIZE]
    cdef Py_ssize_t i
    load_keys(view, rows, count, keys, is_missing)
    for i in range(count):
        goes_left[i] = (keys[i] <= threshold.key) & ~(is_missing[i] | threshold.all_go_right)
        goes_left[i] |= is_missing[i] & threshold.missing_left


cdef Py_ssize_t split_by_key(
    const ColumnView* view,
    Threshold threshold,
    uint32_t* rows,
    Py_ssize_t count,
    uint32_t* right_rows,
) noexcept nogil:
    cdef uint8_t goes_left[BLOCK_SIZE]
    cdef Py_ssize_t i, size, start = 0, left_count = 0
    cdef uint32_t row
    while start < count:
        size = min(<Py_ssize_t>BLOCK_SIZE, count - start)
        compare_keys(view, threshold, rows + start, size, goes_left)
        for i in range(size):
            row = rows[start + i]
            rows[left_count] = right_rows[start + i - left_count] = row
            left_count += goes_left[i]
        start += size
    return left_count


cdef Py_ssize_t split_by_bin(
    const ColumnView* view,
    const bin_t* bins,
    Threshold threshold,
    uint32_t* rows,
    Py_ssize_t count,
    uint32_t* right_rows,
) noexcept nogil:
    """Read values only for the rows in the bin that the threshold cuts."""
    cdef uint32_t left_missing_bin = view.missing_bin if threshold.missing_left else UINT32_MAX
    cdef uint32_t cut_bin = threshold.cut_bin, left_bin_count = threshold.left_bin_count
    cdef uint32_t row, row_bin
    cdef Py_ssize_t i, left_count = 0
    for i in range(count):
        row = rows[i]
        row_bin = bins[row]
        rows[left_count] = right_rows[i - left_count] = row
        if row_bin == cut_bin:
            left_count += get_key(view, row) <= threshold.key
        else:
            left_count += (row_bin < left_bin_count) | (row_bin == left_missing_bin)
    return left_count
