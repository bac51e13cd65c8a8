"""Finds the best threshold of an ordered column: prunes bins by lower bounds, and scans the rest.

The same pruning serves the histograms of a pass and sorted rows in memory, which are cut into bins
of a few dozen rows.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from freeride_plugins.trees.kernels.buffer cimport Buffer
from freeride_plugins.trees.kernels.cells cimport MOMENTS, add_rows
from freeride_plugins.trees.kernels.criterion cimport (
    Criterion,
    compute_lower_bound,
    compute_prefix_losses,
    compute_split_loss,
    count_rows,
)
from freeride_plugins.trees.kernels.tracker cimport BestSplitTracker, has_valid_sizes

import numpy as np


cdef enum:
    FAN_OUT = 8
    MIN_BIN_SIZE = 32


@cython.final
cdef class NumericSplitter:
    def __init__(self, BestSplitTracker tracker):
        self.tracker, self.left = tracker, np.empty(tracker.best_left.shape[0], np.int64)
        self.candidates, self.prefix_sums = Buffer(), Buffer()
        self.bin_starts, self.losses = Buffer(), Buffer()

    cdef Py_ssize_t prune_bins(
        self, Criterion criterion, const int64_t* prefix_sums, Py_ssize_t bin_count, double margin
    ) except -1 nogil:
        """Fill `candidates` with the bins that may hold the best split, and return their number.

        Row i of `prefix_sums` holds the statistics to the left of bin i. With a positive `margin`
        they are estimates, so even an empty bin can be a candidate.
        """
        cdef Py_ssize_t step = 1
        while step * 2 * FAN_OUT < bin_count:
            step *= FAN_OUT
        self.candidates.size = 0
        self.prune_range(criterion, prefix_sums, 0, bin_count, step, margin)
        return self.candidates.size // sizeof(Candidate)

    cdef int prune_range(
        self,
        Criterion criterion,
        const int64_t* prefix_sums,
        Py_ssize_t start,
        Py_ssize_t end,
        Py_ssize_t step,
        double margin,
    ) except -1 nogil:
        """Bound the bins in `range(start, end)` in groups of `step`, and refine unpruned groups."""
        cdef Py_ssize_t group_end, width = criterion.width, i = start + step
        cdef const int64_t* first_left
        cdef const int64_t* last_left
        cdef int64_t min_count, max_count
        cdef double loss
        while i < end:
            if has_valid_sizes(self.tracker, count_rows(criterion, prefix_sums + i * width)):
                loss = compute_split_loss(criterion, prefix_sums + i * width)
                self.tracker.max_loss = min(self.tracker.max_loss, loss + 2 * criterion.tolerance)
            i += step
        while start < end:
            group_end = min(start + step, end)
            first_left, last_left = prefix_sums + start * width, prefix_sums + group_end * width
            min_count = count_rows(criterion, first_left)
            max_count = count_rows(criterion, last_left)
            if (
                (max_count > min_count or margin > 0)
                and max_count >= self.tracker.min_leaf
                and min_count <= self.tracker.max_left_count
            ):
                loss = compute_lower_bound(criterion, first_left, last_left) - margin
                if loss <= self.tracker.max_loss and step > 1:
                    self.prune_range(
                        criterion, prefix_sums, start, group_end, step // FAN_OUT, margin
                    )
                elif loss <= self.tracker.max_loss:
                    (<Candidate*>self.candidates.extend(sizeof(Candidate)))[0] = Candidate(
                        start, loss
                    )
            start = group_end
        return 0

    cdef int search_rows(
        self, Criterion criterion, SortedRows span, const int64_t* preceding
    ) except -1 nogil:
        """Submit the best thresholds in `span`. `preceding` sums the rows to its left."""
        cdef Py_ssize_t width = criterion.width, bin_size = max(<Py_ssize_t>MIN_BIN_SIZE, 4 * width)
        # Summing a row's moments takes longer than scoring its threshold.
        if span.count <= 2 * bin_size or criterion.kind == MOMENTS:
            return self.scan_rows(criterion, span, 0, span.count, preceding)
        cdef Py_ssize_t i, start, end, bin_count = 0, capacity = span.count // bin_size + 2
        cdef size_t nbytes = width * sizeof(int64_t)
        cdef int64_t* sums = <int64_t*>self.prefix_sums.reserve(capacity * nbytes)
        cdef Py_ssize_t* starts = <Py_ssize_t*>self.bin_starts.reserve(capacity * sizeof(size_t))
        cdef int64_t* left = <int64_t*>memcpy(sums, preceding, nbytes)
        starts[0] = 0
        while starts[bin_count] < span.count:
            start = starts[bin_count]
            bin_count += 1
            starts[bin_count] = end = find_run_end(span, min(start + bin_size, span.count))
            if width == 2:  # spares the most common width a call to memcpy
                left[2], left[3] = left[0], left[1]
            else:
                memcpy(left + width, left, nbytes)
            left += width
            add_rows(criterion.kind, left, width, span.labels, span.rows + start, end - start)
        cdef Candidate candidate
        for i in range(self.prune_bins(criterion, sums, bin_count, 0)):
            candidate = (<Candidate*>self.candidates.data)[i]
            if candidate.lower_bound > self.tracker.max_loss:
                continue
            start, end = starts[candidate.index], starts[candidate.index + 1]
            left = sums + candidate.index * width
            if are_keys_different(span, start, end - 1):
                self.scan_rows(criterion, span, start, min(bin_size, end - start), left)
            if end < span.count:
                submit_threshold(self.tracker, criterion, span, end - 1, left + width)
        return 0

    cdef int scan_rows(
        self,
        Criterion criterion,
        SortedRows span,
        Py_ssize_t start,
        Py_ssize_t count,
        const int64_t* preceding,
    ) except -1 nogil:
        """Score the thresholds between `count` rows from `start`; submit those near the best."""
        cdef const uint32_t* rows = span.rows + start
        cdef double* losses = <double*>self.losses.reserve(count * sizeof(double))
        cdef int64_t* left = &self.left[0]
        cdef int64_t preceding_count = count_rows(criterion, preceding)
        cdef Py_ssize_t i, added_count = 0, threshold_count = count - 1, width = criterion.width
        cdef double min_loss = INFINITY, tolerance = compute_prefix_losses(
            criterion, preceding, span.labels, rows, threshold_count, losses
        )
        for i in range(threshold_count):
            min_loss = min(min_loss, losses[i])
        if min_loss - tolerance > self.tracker.max_loss:
            return 0
        cdef double[2] penalties = [INFINITY, 0]
        min_loss = INFINITY
        for i in range(threshold_count):
            losses[i] += penalties[
                are_keys_different(span, start + i, start + i + 1)
                & has_valid_sizes(self.tracker, preceding_count + i + 1)
            ]
            min_loss = min(min_loss, losses[i])
        if min_loss == INFINITY or min_loss - tolerance > self.tracker.max_loss:
            return 0
        min_loss += 2 * tolerance
        memcpy(left, preceding, width * sizeof(int64_t))
        for i in range(threshold_count):
            if losses[i] <= min_loss:
                add_rows(
                    criterion.kind,
                    left,
                    width,
                    span.labels,
                    rows + added_count,
                    i + 1 - added_count,
                )
                added_count = i + 1
                submit_threshold(self.tracker, criterion, span, start + i, left)
        return 0


cdef inline int submit_threshold(
    BestSplitTracker tracker,
    Criterion criterion,
    SortedRows span,
    Py_ssize_t index,
    const int64_t* left,
) except -1 nogil:
    """Submit the threshold between the rows `index` and `index + 1` of `span`."""
    cdef int64_t position = span.position + index + 1
    if tracker.submit_split(criterion, left, span.column, position, span.missing_side):
        tracker.best.low_key = span.keys[span.rows[index]]
        tracker.best.high_key = span.keys[span.rows[index + 1]]
    return 0


cdef inline Py_ssize_t find_run_end(SortedRows span, Py_ssize_t end) noexcept nogil:
    """Return the first index from `end` whose key differs from the preceding one."""
    if span.has_distinct_keys:
        return end
    cdef uint64_t key = span.keys[span.rows[end - 1]]
    cdef Py_ssize_t step = 1
    while end + step <= span.count and span.keys[span.rows[end + step - 1]] == key:
        end += step
        step *= 2
    while step > 1:
        step //= 2
        end += step * (span.keys[span.rows[min(end + step, span.count) - 1]] == key)
    return min(end, span.count)
