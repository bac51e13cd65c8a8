"""Grows whole subtrees in memory. Each ordered column is sorted once and partitioned stably.

Where a node searches only a few of many columns, it sorts those itself instead.
"""

cimport cython
from libc.stdint cimport UINT64_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memchr, memcpy, memset

from freeride.reduction.cancel cimport cancelled
from freeride_plugins.trees.kernels.buffer cimport Buffer, get_address
from freeride_plugins.trees.kernels.categorical_splitter cimport CategoricalSplitter
from freeride_plugins.trees.kernels.cells cimport (
    MOMENTS,
    CellKind,
    Target,
    add_row,
    add_rows,
    count_cell_rows,
    count_label_words,
    get_target,
    set_label,
)
from freeride_plugins.trees.kernels.criterion cimport Criterion
from freeride_plugins.trees.kernels.numeric_splitter cimport (
    NumericSplitter,
    SortedRows,
    are_keys_different,
)
from freeride_plugins.trees.kernels.row_buffer cimport RowBuffer
from freeride_plugins.trees.kernels.sampling cimport derive_seed, draw_column
from freeride_plugins.trees.kernels.sorting cimport sort_rows
from freeride_plugins.trees.kernels.split_buffer cimport SplitBuffer
from freeride_plugins.trees.kernels.stop_rules cimport StopRules
from freeride_plugins.trees.kernels.tracker cimport (
    MISSING_LEFT,
    MISSING_RIGHT,
    NO_MISSING,
    BestSplitTracker,
    Split,
)

import numpy as np


cdef enum:
    # Sorting one column of a node takes as long as partitioning this many.
    SORT_COST = 10

cdef struct PendingNode:
    int64_t node, depth
    Py_ssize_t start, count
    Py_ssize_t active_count  # how many of `active_columns` are not constant in the parent
    Py_ssize_t width  # of the parent's statistics
    uint64_t seed


cpdef Py_ssize_t compute_row_bytes(Py_ssize_t column_count, CellKind kind) noexcept nogil:
    """Return the working memory per row of a subtree: the arrays that `load_rows` allocates."""
    return (8 + 4 + 1) * column_count + 2 * 8 + 4 + 8 * count_label_words(kind) + 1


@cython.final
cdef class SubtreeGrower:
    """Rows are numbered within the subtree. Arrays over all columns have shape (columns, rows).

    `group_counts` holds each column's number of categories plus one, or 0 for an ordered column.
    A node searches `draw_count` random columns at a time, until it has a split.
    """

    cdef StopRules stop_rules
    cdef BestSplitTracker tracker
    cdef CategoricalSplitter categorical_splitter
    cdef NumericSplitter numeric_splitter
    cdef SplitBuffer splits
    cdef const int64_t[::1] group_counts
    cdef int32_t[::1] category_scratch  # all 0 between uses
    cdef int32_t[::1] active_columns, shuffled_columns
    cdef uint8_t[::1] has_missing, has_distinct_keys
    cdef int64_t[::1] root_cell, missing_cell, present_cell
    cdef Buffer memory, stack, category_memory, table_memory, sorted_rows
    cdef Py_ssize_t cell_width, column_count, row_count, draw_count
    cdef CellKind kind
    cdef bint is_presorted
    cdef uint64_t* keys
    cdef uint8_t* is_missing
    # For an ordered column, its rows node by node: ascending, then those with a missing value.
    # For an unordered column, the category code of each row.
    cdef uint32_t* column_data
    cdef uint32_t* node_rows  # the rows, node by node
    cdef int32_t* cell_labels
    cdef int32_t* node_labels  # `cell_labels` in the numbering of each row's current node
    cdef uint8_t* goes_left
    cdef uint64_t* scratch

    def __init__(self, StopRules stop_rules, cell_width, group_counts, draw_count):
        self.stop_rules, self.tracker = stop_rules, BestSplitTracker(stop_rules, cell_width)
        self.categorical_splitter = CategoricalSplitter(self.tracker)
        self.numeric_splitter = NumericSplitter(self.tracker)
        self.cell_width, self.column_count = cell_width, len(group_counts)
        self.group_counts = group_counts
        self.category_scratch = np.zeros(group_counts.max() + 1, np.int32)
        self.active_columns = np.arange(self.column_count, dtype=np.int32)
        self.shuffled_columns = np.arange(self.column_count, dtype=np.int32)
        self.has_missing, self.has_distinct_keys = np.empty((2, self.column_count), np.uint8)
        self.root_cell, self.missing_cell, self.present_cell = np.empty((3, cell_width), np.int64)
        self.memory, self.stack, self.category_memory = Buffer(), Buffer(), Buffer()
        self.table_memory, self.sorted_rows = Buffer(), Buffer()
        self.kind, self.draw_count = stop_rules.kind, draw_count
        self.is_presorted = self.column_count < SORT_COST * self.draw_count

    def grow_subtrees(
        self,
        Criterion criterion,
        RowBuffer rows,
        const int64_t[::1] depths,
        const uint64_t[::1] seeds,
        const int[::1] cancel,
    ):
        """Return the splits below the nodes that own `rows`. `depths` and `seeds` are by node."""
        cdef const int64_t[::1] roots = rows.owners
        cdef Py_ssize_t i, root
        self.splits = SplitBuffer(self.cell_width)
        with nogil:
            for i in range(roots.shape[0]):
                if cancelled(&cancel[0]):
                    break
                root = roots[i]
                self.load_rows(rows, i, &cancel[0])
                self.grow_root(criterion, root, depths[root], seeds[root], &cancel[0])
        return self.splits.release_splits()

    def load_table(self, RowBuffer rows, const int[::1] cancel):
        """Sort the `rows` of a single owner, for any number of calls of `grow_tree`."""
        cdef size_t nbytes
        with nogil:
            self.load_rows(rows, 0, &cancel[0])
            nbytes = self.is_presorted * 4 * self.row_count * self.column_count
            memcpy(self.table_memory.reserve(nbytes), self.column_data, nbytes)

    def grow_tree(self, Criterion criterion, labels, uint64_t seed, const int[::1] cancel):
        """Grow a tree on the loaded table with these `labels`. Return its root cell and splits."""
        cdef const void* label_address = get_address(labels)
        cdef const uint32_t* order
        cdef uint32_t* output
        cdef Py_ssize_t i, column, count, row_count = self.row_count
        cdef uint8_t* is_used = self.goes_left
        self.splits = SplitBuffer(self.cell_width)
        with nogil:
            memcpy(self.cell_labels, label_address, 4 * row_count * count_label_words(self.kind))
            for i in range(row_count):
                is_used[i] = get_target(self.kind, self.cell_labels, i).weight > 0
            for column in range(self.column_count if self.is_presorted else 0):
                if self.group_counts[column] or cancelled(&cancel[0]):
                    continue
                order = <const uint32_t*>self.table_memory.data + column * row_count
                output, count = self.column_data + column * row_count, 0
                for i in range(row_count):
                    output[count] = order[i]
                    count += is_used[order[i]]
            self.grow_root(criterion, 0, 0, seed, &cancel[0])
        return np.array(self.root_cell), self.splits.release_splits()

    cdef int grow_root(
        self, Criterion criterion, int64_t root, int64_t depth, uint64_t seed, const int* cancel
    ) except -1 nogil:
        cdef Py_ssize_t i, count = 0, width = self.cell_width
        cdef int64_t* cell = &self.root_cell[0]
        for i in range(self.row_count):
            self.node_rows[count] = i
            count += get_target(self.kind, self.cell_labels, i).weight > 0
        memset(cell, 0, width * sizeof(int64_t))
        add_rows(self.kind, cell, width, self.cell_labels, self.node_rows, count)
        if self.stop_rules.can_split(cell, width, depth):
            self.push_node(PendingNode(root, depth, 0, count, self.column_count, 0, seed))
        while self.stack.size and not cancelled(cancel):
            self.stack.size -= sizeof(PendingNode)
            self.split_node(criterion, (<PendingNode*>(self.stack.data + self.stack.size))[0])
        return 0

    cdef int push_node(self, PendingNode node) except -1 nogil:
        (<PendingNode*>self.stack.extend(sizeof(PendingNode)))[0] = node
        return 0

    cdef int load_rows(self, RowBuffer rows, Py_ssize_t index, const int* cancel) except -1 nogil:
        cdef Py_ssize_t i, column, offset, row_count = rows.count_rows(index)
        cdef Py_ssize_t value_count = row_count * self.column_count
        cdef Py_ssize_t label_size = row_count * count_label_words(self.kind)
        self.row_count = row_count
        self.keys = <uint64_t*>self.memory.reserve(
            row_count * compute_row_bytes(self.column_count, self.kind)
        )
        self.scratch = self.keys + value_count
        self.cell_labels = <int32_t*>(self.scratch + 2 * row_count)
        self.node_labels = self.cell_labels + label_size
        self.column_data = <uint32_t*>(self.node_labels + label_size)
        self.node_rows = self.column_data + value_count
        self.is_missing = <uint8_t*>(self.node_rows + row_count)
        self.goes_left = self.is_missing + value_count
        self.sorted_rows.reserve(0 if self.is_presorted else 4 * row_count)
        rows.copy_labels(index, self.cell_labels)
        for i in range(row_count):
            self.node_rows[i] = i
        for column in range(self.column_count):
            if cancelled(cancel):
                break
            offset = column * row_count
            if self.group_counts[column]:
                rows.copy_column(index, column, self.scratch, self.goes_left)
                for i in range(row_count):
                    self.column_data[offset + i] = min(
                        <int64_t>self.scratch[i], self.group_counts[column] - 1
                    )
            else:
                rows.copy_column(index, column, self.keys + offset, self.is_missing + offset)
                self.presort_column(column)
        return 0

    cdef void presort_column(self, Py_ssize_t column) noexcept nogil:
        cdef Py_ssize_t i = 1, count, offset = column * self.row_count
        cdef uint32_t* order = self.column_data + offset
        cdef const uint64_t* keys = self.keys + offset
        self.has_missing[column] = memchr(self.is_missing + offset, 1, self.row_count) != NULL
        self.has_distinct_keys[column] = False
        if self.is_presorted:
            count = self.sort_column(column, self.node_rows, self.row_count, order)
            while i < count and keys[order[i - 1]] != keys[order[i]]:
                i += 1
            self.has_distinct_keys[column] = i >= count

    cdef Py_ssize_t sort_column(
        self, Py_ssize_t column, const uint32_t* rows, Py_ssize_t row_count, uint32_t* order
    ) noexcept nogil:
        """Write `rows` to `order`, those with a missing value last. Return how many have none."""
        cdef Py_ssize_t i, count = 0, end = row_count, offset = column * self.row_count
        cdef const uint8_t* is_missing = self.is_missing + offset
        if self.has_missing[column]:
            for i in range(row_count):
                order[count] = order[end - 1] = rows[i]
                count += is_missing[rows[i]] ^ 1
                end -= is_missing[rows[i]]
        else:
            memcpy(order, rows, 4 * row_count)
            count = row_count
        sort_rows(self.keys + offset, order, count, self.scratch, self.scratch + row_count)
        return count

    cdef int split_node(self, Criterion criterion, PendingNode node) except -1 nogil:
        cdef Py_ssize_t i, column, width = self.cell_width
        cdef const uint32_t* rows = self.node_rows + node.start
        cdef int32_t* active = &self.active_columns[0]
        cdef const int64_t* cell = &self.root_cell[0]
        if node.node < 0:
            cell = <const int64_t*>self.splits.statistics.data + (-1 - node.node) * width
        self.tracker.start_node(criterion, cell)
        cdef Target target
        if criterion.width != node.width:
            node.width = criterion.width
            for i in range(node.count):
                target = get_target(self.kind, self.cell_labels, rows[i])
                if self.kind != MOMENTS:
                    target.value = criterion.node_indexes[target.value]
                set_label(self.kind, self.node_labels, rows[i], target)
        if self.draw_count < self.column_count:
            self.search_drawn_columns(criterion, node)
        else:
            for i in range(node.active_count - 1, -1, -1):
                column = active[i]
                if not self.search_column(criterion, node, column):
                    # A constant column moves past the end of the list, where ancestors find it.
                    node.active_count -= 1
                    active[i], active[node.active_count] = active[node.active_count], column
        if not self.has_valid_split():
            return 0

        cdef int64_t left_child = -1 - 2 * self.splits.split_count
        cell = self.splits.append_best(self.tracker, criterion, node.node)
        node.depth += 1
        cdef bint splits_left = self.stop_rules.can_split(cell, width, node.depth)
        cdef bint splits_right = self.stop_rules.can_split(cell + width, width, node.depth)
        if splits_left or splits_right:
            self.partition_node(node)
        cdef PendingNode right = node
        node.node, node.count = left_child, count_cell_rows(self.kind, cell, width)
        node.seed, right.seed = derive_seed(node.seed, 0), derive_seed(node.seed, 1)
        right.node, right.start = left_child - 1, node.start + node.count
        right.count -= node.count
        if splits_right:
            self.push_node(right)
        if splits_left:
            self.push_node(node)
        return 0

    cdef bint has_valid_split(self) noexcept nogil:
        return self.tracker.has_split and self.tracker.best.gain >= self.stop_rules.min_gain

    cdef int search_drawn_columns(self, Criterion criterion, PendingNode node) except -1 nogil:
        cdef int32_t* columns = &self.shuffled_columns[0]
        cdef Py_ssize_t i, end = 0, column_count = self.column_count
        while end < column_count and not self.has_valid_split():
            for i in range(end, min(end + self.draw_count, column_count)):
                self.search_column(
                    criterion, node, draw_column(columns, column_count, node.seed, i)
                )
                end = i + 1
        for i in range(end - 1, -1, -1):
            draw_column(columns, column_count, node.seed, i)
        return 0

    cdef int search_column(
        self, Criterion criterion, PendingNode node, Py_ssize_t column
    ) except -1 nogil:
        """Return False if `column` is constant in `node`."""
        if self.group_counts[column]:
            return self.search_unordered_column(criterion, node, column)
        return self.search_ordered_column(criterion, node, column)

    cdef SortedRows get_sorted_rows(self, PendingNode node, Py_ssize_t column) noexcept nogil:
        """Return the rows of `node` that have a value in `column`. The others follow them."""
        cdef Py_ssize_t offset = column * self.row_count, count = node.count
        cdef uint32_t* rows = self.column_data + offset + node.start
        if not self.is_presorted:
            rows = <uint32_t*>self.sorted_rows.data
            self.sort_column(column, self.node_rows + node.start, count, rows)
        while self.has_missing[column] and count and self.is_missing[offset + rows[count - 1]]:
            count -= 1
        return SortedRows(
            rows, self.keys + offset, self.node_labels, count,
            column, 0, NO_MISSING, self.has_distinct_keys[column],
        )

    cdef int search_ordered_column(
        self, Criterion criterion, PendingNode node, Py_ssize_t column
    ) except -1 nogil:
        cdef SortedRows span = self.get_sorted_rows(node, column)
        cdef int64_t* preceding = &self.missing_cell[0]
        cdef int64_t* present = &self.present_cell[0]
        cdef Py_ssize_t i
        if not span.count:
            return False
        for i in range(criterion.width):
            preceding[i] = 0
        if span.count == node.count:
            if not are_keys_different(span, 0, node.count - 1):
                return False
            self.numeric_splitter.search_rows(criterion, span, preceding)
            return True
        span.missing_side = MISSING_RIGHT
        self.numeric_splitter.search_rows(criterion, span, preceding)
        for i in range(span.count, node.count):
            add_row(self.kind, preceding, criterion.width, self.node_labels, span.rows[i])
        for i in range(criterion.width):
            present[i] = criterion.total[i] - preceding[i]
        if self.tracker.submit_split(criterion, present, column, span.count, MISSING_RIGHT):
            self.tracker.best.low_key = UINT64_MAX
        span.missing_side = MISSING_LEFT
        self.numeric_splitter.search_rows(criterion, span, preceding)
        return True

    cdef int search_unordered_column(
        self, Criterion criterion, PendingNode node, Py_ssize_t column
    ) except -1 nogil:
        cdef const uint32_t* codes = self.column_data + column * self.row_count
        cdef const uint32_t* rows = self.node_rows + node.start
        cdef const int32_t* labels = self.node_labels
        cdef Py_ssize_t i, width = criterion.width, group_count = self.group_counts[column]
        cdef CellKind kind = self.kind
        cdef int64_t* cells
        if group_count * width > 8 * node.count + 64:
            self.load_sparse_groups(codes, rows, node.count, group_count - 1, width)
        else:
            cells = <int64_t*>self.category_memory.reserve(8 * group_count * width)
            memset(cells, 0, 8 * group_count * width)
            for i in range(node.count):
                add_row(kind, cells + codes[rows[i]] * width, width, labels, rows[i])
            self.categorical_splitter.load_groups(criterion, cells, group_count, True)
        self.categorical_splitter.search_groups(criterion, column)
        return self.categorical_splitter.group_count > 1

    cdef int load_sparse_groups(
        self,
        const uint32_t* codes,
        const uint32_t* rows,
        Py_ssize_t count,
        Py_ssize_t missing_code,
        Py_ssize_t width,
    ) except -1 nogil:
        """Sum `rows` by category, in a time that is independent of the absent categories."""
        cdef uint64_t* group_codes = <uint64_t*>self.category_memory.reserve(12 * count)
        cdef uint32_t* order = <uint32_t*>(group_codes + count)
        cdef int32_t* code_groups = &self.category_scratch[0]
        cdef Py_ssize_t i, code, group_count = 0
        for i in range(count):
            code = codes[rows[i]]
            group_codes[group_count], order[group_count] = code, group_count
            group_count += not code_groups[code]
            code_groups[code] = 1
        sort_rows(group_codes, order, group_count, self.scratch, self.scratch + group_count)
        self.categorical_splitter.clear_groups(width)
        for i in range(group_count):
            code = group_codes[order[i]]
            code_groups[code] = i
            self.categorical_splitter.add_empty_group(code if code < missing_code else -1)
        cdef int64_t* cells = self.categorical_splitter.get_statistics(0)
        for i in range(count):
            code = codes[rows[i]]
            add_row(self.kind, cells + code_groups[code] * width, width, self.node_labels, rows[i])
        for i in range(group_count):
            code_groups[group_codes[i]] = 0
        return 0

    cdef void partition_node(self, PendingNode node) noexcept nogil:
        """Apply the tracker's best split to the row lists of `node`."""
        cdef int32_t* active = &self.active_columns[0]
        cdef Py_ssize_t i, column, best_index = 0, last = node.active_count - 1
        self.mark_left_rows(node)
        self.partition_rows(self.node_rows + node.start, node.count)
        for i in range(node.active_count if self.is_presorted else 0):
            column = active[i]
            if not self.group_counts[column]:
                self.partition_rows(
                    self.column_data + column * self.row_count + node.start, node.count
                )
            if column == self.tracker.best.column:
                best_index = i
        # The children search this column first, since it is likely to set a tight `max_loss`.
        active[best_index], active[last] = active[last], active[best_index]

    cdef void mark_left_rows(self, PendingNode node) noexcept nogil:
        cdef Split best = self.tracker.best
        cdef const int32_t* subset = <const int32_t*>self.tracker.best_subset.data
        cdef const uint32_t* codes = self.column_data + best.column * self.row_count
        cdef uint8_t* goes_left = self.goes_left
        cdef SortedRows span
        cdef Py_ssize_t i
        if best.subset_size:
            for i in range(best.subset_size):
                self.category_scratch[subset[i]] = 1
            for i in range(node.start, node.start + node.count):
                goes_left[self.node_rows[i]] = self.category_scratch[codes[self.node_rows[i]]]
            for i in range(best.subset_size):
                self.category_scratch[subset[i]] = 0
            return
        span = self.get_sorted_rows(node, best.column)
        for i in range(span.count):
            goes_left[span.rows[i]] = i < best.position
        for i in range(span.count, node.count):
            goes_left[span.rows[i]] = best.missing_side == MISSING_LEFT

    cdef void partition_rows(self, uint32_t* rows, Py_ssize_t count) noexcept nogil:
        cdef const uint8_t* goes_left = self.goes_left
        cdef uint32_t* right_rows = <uint32_t*>self.scratch
        cdef Py_ssize_t i, left_count = 0
        cdef uint32_t row
        for i in range(count):
            row = rows[i]
            rows[left_count] = right_rows[i - left_count] = row
            left_count += goes_left[row]
        memcpy(rows + left_count, right_rows, (count - left_count) * sizeof(uint32_t))
