"""Searches AVC groups for splits: the histograms of nodes, and the points in some of their bins."""

cimport cython
from libc.stdint cimport UINT64_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t

from freeride.reduction.cancel cimport cancelled
from freeride_plugins.trees.kernels.buffer cimport Buffer
from freeride_plugins.trees.kernels.categorical_splitter cimport CategoricalSplitter
from freeride_plugins.trees.kernels.cells cimport (
    MOMENTS,
    Target,
    count_label_words,
    get_target,
    is_pure,
    set_label,
)
from freeride_plugins.trees.kernels.criterion cimport BaseCriterion, Criterion, count_rows
from freeride_plugins.trees.kernels.numeric_splitter cimport Candidate, NumericSplitter, SortedRows
from freeride_plugins.trees.kernels.row_buffer cimport RowBuffer
from freeride_plugins.trees.kernels.sorting cimport sort_rows
from freeride_plugins.trees.kernels.split_buffer cimport SplitBuffer
from freeride_plugins.trees.kernels.stop_rules cimport StopRules
from freeride_plugins.trees.kernels.tracker cimport (
    MISSING_LEFT,
    MISSING_RIGHT,
    NO_MISSING,
    BestSplitTracker,
)

import numpy as np

from freeride import InputError
from freeride_plugins.trees.splits import CANDIDATE_DTYPE, KEY_RANGE_DTYPE


# Mirrors `splits.KEY_RANGE_DTYPE`.
cdef struct KeyRange:
    int64_t bin_id
    uint64_t min_key, max_key


@cython.final
cdef class HistogramSearch:
    """Serves one search. Nodes are given by slot; a bin id is slot * cell_count + cell."""

    cdef BestSplitTracker tracker
    cdef CategoricalSplitter categorical_splitter
    cdef NumericSplitter numeric_splitter
    cdef SplitBuffer splits
    cdef const int64_t[:, :, ::1] statistics
    cdef const int64_t[:, ::1] totals
    cdef const int64_t[::1] first_cells, cell_columns
    cdef const uint8_t[::1] is_unordered, is_single_valued
    cdef Py_ssize_t column_count, cell_count
    cdef Buffer prefix_sums, points, bin_records

    def __init__(self, StopRules stop_rules, mapper, statistics, totals):
        self.statistics, self.totals = statistics, totals
        self.tracker = BestSplitTracker(stop_rules, self.totals.shape[1])
        self.splits = SplitBuffer(self.totals.shape[1])
        self.categorical_splitter = CategoricalSplitter(self.tracker)
        self.numeric_splitter = NumericSplitter(self.tracker)
        self.first_cells, self.cell_columns = mapper.first_cells, mapper.cell_columns
        self.is_unordered = mapper.is_unordered.view(np.uint8)
        self.is_single_valued = mapper.is_single_valued.view(np.uint8)
        self.column_count, self.cell_count = len(mapper.edges), mapper.cell_count
        self.prefix_sums, self.points, self.bin_records = Buffer(), Buffer(), Buffer()

    def search_bins(
        self,
        Criterion criterion,
        Py_ssize_t start,
        Py_ssize_t end,
        const double[::1] margins,
        const uint8_t[:, ::1] column_mask,
        const int[::1] cancel,
    ):
        """Search the (slot, column) pairs with flat indexes in `range(start, end)`.

        `column_mask` has shape (slots, columns), and is 0 for the pairs to skip.
        Return the best splits between bins, and the candidate bins with their lower bounds.
        """
        cdef Py_ssize_t i, slot, column, first_cell
        cdef bint is_splittable = False
        with nogil:
            for i in range(start, end):
                slot, column = i // self.column_count, i % self.column_count
                if i == start or column == 0:
                    self.tracker.start_node(criterion, &self.totals[slot, 0])
                    is_splittable = not is_pure(
                        criterion.kind, &criterion.total[0], criterion.width
                    )
                if not is_splittable or cancelled(&cancel[0]):
                    continue
                if not column_mask[slot, column]:
                    pass
                elif self.is_unordered[column]:
                    first_cell = self.first_cells[column]
                    self.categorical_splitter.load_groups(
                        criterion,
                        &self.statistics[slot, first_cell, 0],
                        self.count_bins(column) + 1,
                        False,
                    )
                    self.categorical_splitter.search_groups(criterion, column)
                else:
                    self.search_ordered_column(criterion, slot, column, margins[slot])
                if self.tracker.has_split and (i == end - 1 or column == self.column_count - 1):
                    self.splits.append_best(self.tracker, criterion, slot)
        return self.splits.release_splits(), self.bin_records.copy_to_array(CANDIDATE_DTYPE)

    def search_points(
        self,
        Criterion criterion,
        RowBuffer points,
        candidates,
        run_range,
        const double[::1] max_losses,
        const int[::1] cancel,
    ):
        """Search the runs of `candidates` in `range(*run_range)`.

        Return the best splits inside their bins, and the key range of each bin.
        """
        cdef const int64_t[::1] runs = points.owners, bin_ids = candidates.bin_ids
        cdef const int64_t[::1] run_starts = candidates.run_starts
        cdef Py_ssize_t i, start, end, run_start, run_length, slot
        start, end = np.searchsorted(points.owners, run_range)
        with nogil:
            for i in range(start, end):
                run_start = run_starts[runs[i]]
                run_length = run_starts[runs[i] + 1] - run_start
                slot = bin_ids[run_start] // self.cell_count
                self.tracker.start_node(criterion, &self.totals[slot, 0])
                if cancelled(&cancel[0]) or is_pure(
                    criterion.kind, &criterion.total[0], criterion.width
                ):
                    continue
                self.tracker.max_loss = max_losses[slot]
                self.search_run(criterion, points, i, &bin_ids[run_start], run_length)
                if self.tracker.has_split:
                    self.splits.append_best(self.tracker, criterion, slot)
        return self.splits.release_splits(), self.bin_records.copy_to_array(KEY_RANGE_DTYPE)

    cdef Py_ssize_t count_bins(self, Py_ssize_t column) noexcept nogil:
        """The bin of missing values is not counted."""
        return self.first_cells[column + 1] - self.first_cells[column] - 1

    cdef int64_t* compute_prefix_sums(
        self, BaseCriterion criterion, Py_ssize_t slot, Py_ssize_t column
    ) except NULL nogil:
        """Return the statistics left of each bin, then those of all values, then of the missing.

        One more row follows as scratch space.
        """
        cdef Py_ssize_t i, c, width = criterion.width, stride = criterion.cell_width
        cdef Py_ssize_t bin_count = self.count_bins(column)
        cdef int64_t* sums = <int64_t*>self.prefix_sums.reserve(8 * (bin_count + 3) * width)
        cdef const int64_t* values
        cdef int64_t total
        for c in range(width):
            values = &self.statistics[slot, self.first_cells[column], criterion.cell_indexes[c]]
            total = 0
            for i in range(bin_count + 1):
                sums[i * width + c] = total
                total += values[i * stride]
            sums[(bin_count + 1) * width + c] = values[bin_count * stride]
        return sums

    cdef int search_ordered_column(
        self, Criterion criterion, Py_ssize_t slot, Py_ssize_t column, double margin
    ) except -1 nogil:
        cdef Py_ssize_t i, c, width = criterion.width, bin_count = self.count_bins(column)
        cdef int64_t* sums = self.compute_prefix_sums(criterion, slot, column)
        cdef const int64_t* missing = sums + (bin_count + 1) * width
        cdef int64_t missing_count = count_rows(criterion, missing)
        if not missing_count:
            return self.search_bin_edges(criterion, slot, column, 0, NO_MISSING, margin)
        if self.tracker.submit_split(
            criterion, missing - width, column, criterion.row_count - missing_count, MISSING_RIGHT
        ):
            self.tracker.best.low_key = UINT64_MAX
        self.search_bin_edges(criterion, slot, column, missing_count, MISSING_RIGHT, margin)
        for i in range(bin_count + 1):
            for c in range(width):
                sums[i * width + c] += missing[c]
        return self.search_bin_edges(criterion, slot, column, missing_count, MISSING_LEFT, margin)

    cdef int search_bin_edges(
        self,
        Criterion criterion,
        Py_ssize_t slot,
        Py_ssize_t column,
        int64_t missing_count,
        int64_t missing_side,
        double margin,
    ) except -1 nogil:
        """Submit the upper edge of each unpruned bin, and record those bins as candidates."""
        cdef Py_ssize_t i, next_bin, width = criterion.width, first_cell = self.first_cells[column]
        cdef const int64_t* sums = <const int64_t*>self.prefix_sums.data
        cdef const int64_t* left
        cdef int64_t left_count, position
        cdef Candidate candidate
        for i in range(
            self.numeric_splitter.prune_bins(criterion, sums, self.count_bins(column), margin)
        ):
            candidate = (<Candidate*>self.numeric_splitter.candidates.data)[i]
            if candidate.lower_bound > self.tracker.max_loss:
                continue
            next_bin = candidate.index + 1
            left = sums + next_bin * width
            left_count = count_rows(criterion, left)
            position = left_count - (missing_count if missing_side == MISSING_LEFT else 0)
            if (
                left_count > count_rows(criterion, left - width)
                and position < criterion.row_count - missing_count
                and self.tracker.submit_split(criterion, left, column, position, missing_side)
            ):
                while count_rows(criterion, sums + (next_bin + 1) * width) == left_count:
                    next_bin += 1
                self.tracker.best.low_cell = first_cell + candidate.index
                self.tracker.best.high_cell = first_cell + next_bin
            if not self.is_single_valued[first_cell + candidate.index]:
                candidate.index += slot * self.cell_count + first_cell
                (<Candidate*>self.bin_records.extend(sizeof(Candidate)))[0] = candidate
        return 0

    cdef int search_run(
        self,
        Criterion criterion,
        RowBuffer points,
        Py_ssize_t index,
        const int64_t* bin_ids,
        Py_ssize_t run_length,
    ) except -1 nogil:
        """Sort the points of owner number `index`, and search each of its bins."""
        cdef Py_ssize_t slot = bin_ids[0] // self.cell_count
        cdef Py_ssize_t column = self.cell_columns[bin_ids[0] % self.cell_count]
        cdef Py_ssize_t i, c, count = points.count_rows(index), width = criterion.width
        cdef Py_ssize_t label_words = count_label_words(criterion.kind)
        cdef uint64_t* keys = <uint64_t*>self.points.reserve((28 + 4 * label_words) * count)
        cdef int32_t* labels = <int32_t*>(keys + 3 * count)
        cdef uint32_t* rows = <uint32_t*>(labels + label_words * count)
        cdef Target target
        points.copy_column(index, 0, keys, NULL)
        points.copy_labels(index, labels)
        for i in range(count):
            rows[i] = i
            if criterion.kind != MOMENTS:
                target = get_target(criterion.kind, labels, i)
                target.value = criterion.node_indexes[target.value]
                set_label(criterion.kind, labels, i, target)
        sort_rows(keys, rows, count, keys + count, keys + 2 * count)

        cdef int64_t* sums = self.compute_prefix_sums(criterion, slot, column)
        cdef int64_t* missing = sums + (self.count_bins(column) + 1) * width
        cdef int64_t* with_missing = missing + width
        cdef const int64_t* preceding
        cdef bint has_missing = count_rows(criterion, missing) > 0
        cdef SortedRows span = SortedRows(rows, keys, labels, 0, column, 0, NO_MISSING, False)
        for i in range(run_length):
            preceding = sums + (bin_ids[i] % self.cell_count - self.first_cells[column]) * width
            span.position = count_rows(criterion, preceding)
            span.count = count_rows(criterion, preceding + width) - span.position
            if not span.count:
                continue
            if span.count > rows + count - span.rows:
                with gil:
                    raise InputError("The input changed between two passes.")
            (<KeyRange*>self.bin_records.extend(sizeof(KeyRange)))[0] = KeyRange(
                bin_ids[i], keys[span.rows[0]], keys[span.rows[span.count - 1]]
            )
            span.missing_side = MISSING_RIGHT if has_missing else NO_MISSING
            self.numeric_splitter.search_rows(criterion, span, preceding)
            if has_missing:
                for c in range(width):
                    with_missing[c] = preceding[c] + missing[c]
                span.missing_side = MISSING_LEFT
                self.numeric_splitter.search_rows(criterion, span, with_missing)
            span.rows += span.count
        return 0
