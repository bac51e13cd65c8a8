"""Tracks the best split of one node, with ties broken independently of the order of evaluation."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from freeride_plugins.trees.kernels.buffer cimport Buffer, get_address
from freeride_plugins.trees.kernels.criterion cimport (
    Criterion,
    compare_splits,
    compute_split_loss,
    count_rows,
    set_node,
)
from freeride_plugins.trees.kernels.stop_rules cimport StopRules

import numpy as np


@cython.final
cdef class BestSplitTracker:
    def __init__(self, StopRules stop_rules, cell_width):
        self.min_leaf = stop_rules.min_leaf
        self.best_left, self.best_subset = np.empty(cell_width, np.int64), Buffer()

    cdef void start_node(self, Criterion criterion, const int64_t* cell) noexcept nogil:
        """Discard the best split, and set `criterion` to the node whose statistics are `cell`."""
        set_node(criterion, cell)
        self.max_left_count = criterion.row_count - self.min_leaf
        self.max_loss, self.has_split = INFINITY, False

    cdef int submit_split(
        self,
        Criterion criterion,
        const int64_t* left,
        int64_t column,
        int64_t position,
        int64_t missing_side,
    ) except -1 nogil:
        """Return whether this split is the best so far. The caller then completes `best`."""
        cdef double loss = compute_split_loss(criterion, left)
        cdef int order
        if loss > self.max_loss or not has_valid_sizes(self, count_rows(criterion, left)):
            return False
        if self.has_split and loss >= self.best_loss - 2 * criterion.tolerance:
            order = compare_splits(criterion, left, &self.best_left[0])
            if order == 0 and column != self.best.column:
                order = column > self.best.column
            elif order == 0:
                order = 2 * (position - self.best.position) >= self.best.missing_side - missing_side
            if order > 0:
                return False
        self.has_split, self.best_loss = True, loss
        self.max_loss = min(self.max_loss, loss + 2 * criterion.tolerance)
        cdef double decrease = criterion.loss - loss
        cdef double gain = decrease / criterion.weight if decrease > criterion.tolerance else 0
        self.best = Split(0, column, position, missing_side, 0, 0, -1, -1, 0, gain)
        memcpy(&self.best_left[0], left, criterion.width * sizeof(int64_t))
        return True


def select_best_splits(
    Criterion criterion, StopRules stop_rules, splits, const int64_t[:, ::1] totals
):
    """Return for each node of `totals` its best split's index in `splits` or -1, and `max_loss`."""
    cdef BestSplitTracker tracker = BestSplitTracker(stop_rules, criterion.cell_width)
    cdef const Split* records = <const Split*>get_address(splits.records)
    cdef const int64_t[:, :, ::1] statistics = splits.statistics
    cdef const int64_t[::1] order = np.argsort(splits.records["node"], kind="stable")
    result = np.full(len(totals), -1), np.full(len(totals), INFINITY)
    cdef int64_t[::1] best_indexes = result[0], left = np.empty(criterion.cell_width, np.int64)
    cdef double[::1] max_losses = result[1]
    cdef Split split
    cdef Py_ssize_t i, c, node = -1
    for i in range(order.shape[0]):
        split = records[order[i]]
        if split.node != node:
            node = split.node
            tracker.start_node(criterion, &totals[node, 0])
        for c in range(criterion.width):
            left[c] = statistics[order[i], 0, criterion.cell_indexes[c]]
        if tracker.submit_split(
            criterion, &left[0], split.column, split.position, split.missing_side
        ):
            best_indexes[node], max_losses[node] = order[i], tracker.max_loss
    return result
