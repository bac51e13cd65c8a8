"""Applies an ensemble of trees to rows: their mean prediction, and its SHAP values."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from freeride.reduction.cancel cimport cancelled
from freeride_plugins.trees.kernels.buffer cimport Buffer, get_address
from freeride_plugins.trees.kernels.columns cimport BLOCK_SIZE, ColumnSet, load_keys
from freeride_plugins.trees.kernels.sampling cimport is_out_of_bag

import numpy as np


cdef enum:
    # Bits 0 and 1 of `Node.flags` are set if the left and the right child are split.
    MISSING_GO_LEFT = 4
    HAS_SUBSET = 8
    ALL_GO_RIGHT = 16
    FLAG_BITS = 5
    # The keys of a block of rows stay in the CPU cache up to this number.
    MAX_BLOCK_KEYS = 1 << 16

cdef struct Node:
    uint64_t key  # with HAS_SUBSET, the node's index
    uint32_t left  # for a leaf, its index among the leaves
    uint32_t flags  # followed by the column

# The keys of consecutive rows; shape (columns, `stride`).
cdef struct Block:
    uint64_t* keys
    uint8_t* is_missing
    Py_ssize_t stride, count
    bint has_missing

# The state of the SHAP values of one row. The last two arrays are by column: the fraction of the
# training weight that follows the column's splits on the path, and whether the row follows them.
cdef struct Explanation:
    Block block
    Py_ssize_t row, output, point_count
    const double* points
    const double* point_weights
    double shift
    double* contributions
    double* fractions
    double* follows


@cython.final
cdef class EnsembleKernel:
    """`keys` and `all_go_right` are the thresholds of `ensemble`, as `Router` takes them."""

    cdef Buffer memory
    cdef Node* nodes
    cdef const int32_t[::1] column, subset_codes
    cdef const int64_t[::1] tree_offsets, subset_offsets, used_columns
    cdef const double[::1] weights
    cdef const double[:, ::1] values

    def __init__(self, ensemble, const uint64_t[::1] keys, const uint8_t[::1] all_go_right):
        cdef const int32_t[::1] left = ensemble.left
        cdef const uint8_t[::1] missing_left = ensemble.missing_left.view(np.uint8)
        cdef Py_ssize_t tree, i, child, leaf_count = 0
        cdef uint32_t flags
        cdef bint has_subset
        self.column, self.tree_offsets = ensemble.column, ensemble.tree_offsets
        self.subset_codes, self.subset_offsets = ensemble.subset_codes, ensemble.subset_offsets
        self.weights, self.values = ensemble.weights, ensemble.values
        self.used_columns, self.memory = ensemble.used_columns, Buffer()
        self.nodes = <Node*>self.memory.reserve(len(keys) * sizeof(Node))
        for tree in range(self.tree_offsets.shape[0] - 1):
            for i in range(self.tree_offsets[tree], self.tree_offsets[tree + 1]):
                if self.column[i] < 0:
                    self.nodes[i] = Node(0, leaf_count, 0)
                    leaf_count += 1
                    continue
                child = self.tree_offsets[tree] + left[i]
                has_subset = self.subset_offsets[i] < self.subset_offsets[i + 1]
                flags = (self.column[child] >= 0) + 2 * (self.column[child + 1] >= 0)
                flags |= missing_left[i] * MISSING_GO_LEFT | all_go_right[i] * ALL_GO_RIGHT
                flags |= has_subset * HAS_SUBSET | <uint32_t>self.column[i] << FLAG_BITS
                self.nodes[i] = Node(<uint64_t>i if has_subset else keys[i], child, flags)

    def predict(self, ColumnSet columns, bootstrap_seeds=None):
        """Return the mean of the trees' leaf values; shape (rows, outputs).

        With `bootstrap_seeds`, a row uses only the trees whose sample lacks it, or else is NaN.
        """
        result = np.zeros((columns.row_count, self.values.shape[1]))
        cdef double* sums = <double*>get_address(result)
        cdef const uint64_t* seeds = <const uint64_t*>get_address(bootstrap_seeds)
        cdef Buffer memory = Buffer()
        cdef Block block = allocate_block(memory, columns)
        cdef Py_ssize_t start = 0
        with nogil:
            while start < columns.row_count:
                self.load_block(columns, start, &block)
                self.predict_block(
                    block, seeds, columns.first_row + start, sums + start * self.values.shape[1]
                )
                start += block.count
        return result

    def explain(
        self,
        ColumnSet columns,
        const int64_t[::1] outputs,
        const double[::1] shifts,
        const double[::1] points,
        const double[::1] point_weights,
        Py_ssize_t depth,
        const int[::1] cancel,
    ):
        """Return the SHAP values of each row's entry in `outputs`, summed over the trees.

        `points` and `point_weights` are a quadrature rule on [0, 1]. `shifts` are near the values
        of each output, and are subtracted to limit rounding errors.
        """
        result = np.zeros((columns.row_count, columns.column_count))
        cdef double* contributions = <double*>get_address(result)
        cdef double[:, ::1] path = np.ones((2, columns.column_count))
        cdef double[::1] stack = np.ones(3 * len(points) * (depth + 2))
        cdef Buffer memory = Buffer()
        cdef Explanation state
        cdef Py_ssize_t tree, row, start = 0
        state.block, state.point_count = allocate_block(memory, columns), len(points)
        state.points, state.point_weights = &points[0], &point_weights[0]
        state.fractions, state.follows = &path[0, 0], &path[1, 0]
        with nogil:
            while start < columns.row_count:
                self.load_block(columns, start, &state.block)
                for tree in range(self.tree_offsets.shape[0] - 1):
                    for row in range(0 if cancelled(&cancel[0]) else state.block.count):
                        state.row, state.output = row, outputs[start + row]
                        state.shift = shifts[state.output]
                        state.contributions = contributions + (start + row) * columns.column_count
                        self.explain_node(&state, self.tree_offsets[tree], &stack[0])
                start += state.block.count
        return result

    cdef void load_block(self, ColumnSet columns, Py_ssize_t start, Block* block) noexcept nogil:
        cdef uint32_t rows[BLOCK_SIZE]
        cdef Py_ssize_t i, column, offset
        block.count, block.has_missing = min(block.stride, columns.row_count - start), False
        for i in range(block.count):
            rows[i] = start + i
        for i in range(self.used_columns.shape[0]):
            column = self.used_columns[i]
            offset = column * block.stride
            block.has_missing |= load_keys(
                &columns.views[column],
                rows,
                block.count,
                block.keys + offset,
                block.is_missing + offset,
            )

    cdef inline bint goes_right(self, Node node, Block block, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t middle, start, size, index = (node.flags >> FLAG_BITS) * block.stride + row
        cdef uint64_t key = block.keys[index]
        if block.has_missing and block.is_missing[index]:
            return not node.flags & MISSING_GO_LEFT
        if not node.flags & (HAS_SUBSET | ALL_GO_RIGHT):
            return key > node.key
        if node.flags & ALL_GO_RIGHT:
            return True
        start = self.subset_offsets[node.key]
        size = self.subset_offsets[node.key + 1] - start
        while size > 1:
            middle = size // 2
            start += middle * (<uint64_t>self.subset_codes[start + middle] <= key)
            size -= middle
        return <uint64_t>self.subset_codes[start] != key

    cdef void predict_block(
        self, Block block, const uint64_t* seeds, Py_ssize_t first_row, double* sums
    ) noexcept nogil:
        """All rows descend one level at a time, so that their cache misses overlap."""
        cdef uint32_t selected[BLOCK_SIZE]
        cdef uint32_t active[BLOCK_SIZE]
        cdef uint32_t positions[BLOCK_SIZE]
        cdef uint32_t current[BLOCK_SIZE]  # the node of each entry of `active`
        cdef uint8_t continues[BLOCK_SIZE]
        cdef uint32_t tree_counts[BLOCK_SIZE]
        # A number is summed as its difference from the first tree's, so equal ones stay exact.
        cdef double first_values[BLOCK_SIZE]
        cdef const Node* nodes = self.nodes
        cdef const double* values
        cdef Py_ssize_t tree, i, c, row, count, active_count, remaining
        cdef Py_ssize_t width = self.values.shape[1]
        cdef uint32_t root, side
        cdef Node node
        memset(tree_counts, 0, sizeof(tree_counts))
        memset(first_values, 0, sizeof(first_values))
        for tree in range(self.tree_offsets.shape[0] - 1):
            root, count = self.tree_offsets[tree], 0
            for row in range(block.count):
                selected[count] = active[count] = row
                positions[row] = current[row] = root
                count += seeds == NULL or is_out_of_bag(seeds[tree], first_row + row)
            active_count = count if self.column[root] >= 0 else 0
            while active_count:
                for i in range(active_count):
                    node = nodes[current[i]]
                    side = self.goes_right(node, block, active[i])
                    current[i], continues[i] = node.left + side, node.flags >> side & 1
                # A separate loop, so that no store address above waits for a cache miss.
                remaining = 0
                for i in range(active_count):
                    row = active[i]
                    positions[row] = current[remaining] = current[i]
                    active[remaining] = row
                    remaining += continues[i]
                active_count = remaining
            for i in range(count):
                row = selected[i]
                values = &self.values[nodes[positions[row]].left, 0]
                if width == 1 and not tree_counts[row]:
                    first_values[row] = values[0]
                tree_counts[row] += 1
                for c in range(width):
                    sums[row * width + c] += values[c] - first_values[row]
        for row in range(block.count):
            for c in range(row * width, (row + 1) * width):
                sums[c] = first_values[row] + sums[c] / tree_counts[row]

    cdef void explain_node(self, Explanation* state, uint32_t index, double* stack) noexcept nogil:
        """Add the contributions of the splits below node `index`.

        Each column on a leaf's path has the factor fraction + (follows - fraction) * t. The leaf
        adds to a column's SHAP value its own value, times follows - fraction, times the integral
        over t of the other factors. At each point t, `stack` starts with the product of the path's
        factors, and then receives the sum of value * product over the leaves below.
        """
        cdef Node node = self.nodes[index]
        cdef Py_ssize_t i, side, count = state.point_count, column = node.flags >> FLAG_BITS
        cdef double* sums = stack + count
        cdef double* inverses = sums + count
        cdef double* child = inverses + count
        cdef double value, fraction, follows, total
        if self.column[index] < 0:
            value = self.values[node.left, state.output] - state.shift
            for i in range(count):
                sums[i] = value * stack[i]
            return
        cdef double old_fraction = state.fractions[column], old_follows = state.follows[column]
        cdef double weight = self.weights[node.left] + self.weights[node.left + 1]
        cdef Py_ssize_t row_side = self.goes_right(node, state.block, state.row)
        for i in range(count):
            inverses[i] = 1 / (old_fraction + (old_follows - old_fraction) * state.points[i])
            sums[i] = 0
        for side in range(2):
            fraction = old_fraction * (self.weights[node.left + side] / weight)
            follows = old_follows * (side == row_side)
            state.fractions[column], state.follows[column] = fraction, follows
            for i in range(count):
                value = fraction + (follows - fraction) * state.points[i]
                child[i] = stack[i] * inverses[i] * value
            self.explain_node(state, node.left + side, child)
            # This replaces what the column's previous split credits for the same leaves.
            total = 0
            for i in range(count):
                value = (follows - fraction) / (fraction + (follows - fraction) * state.points[i])
                value -= (old_follows - old_fraction) * inverses[i]
                total += state.point_weights[i] * child[count + i] * value
                sums[i] += child[count + i]
            state.contributions[column] += total
        state.fractions[column], state.follows[column] = old_fraction, old_follows


cdef Block allocate_block(Buffer memory, ColumnSet columns) except *:
    cdef Py_ssize_t stride = min(max(MAX_BLOCK_KEYS // columns.column_count, 64), <int>BLOCK_SIZE)
    stride = max(min(stride, columns.row_count), 1)
    cdef uint64_t* keys = <uint64_t*>memory.reserve(9 * stride * columns.column_count)
    return Block(keys, <uint8_t*>(keys + stride * columns.column_count), stride, 0, False)
