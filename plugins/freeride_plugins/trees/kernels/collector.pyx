# freeride: vectorized
"""Collects from a chunk the points (key and label) that fall into candidate bins."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset

from freeride_plugins.trees.kernels.binning cimport BinEncoder, compute_bins
from freeride_plugins.trees.kernels.buffer cimport Buffer, get_address
from freeride_plugins.trees.kernels.columns cimport (
    BLOCK_SIZE,
    ColumnSet,
    ColumnView,
    bin_t,
    copy_label,
    get_key,
    shape_labels,
)
from freeride_plugins.trees.kernels.partition cimport RowPartition, Segment
from freeride_plugins.trees.kernels.row_buffer cimport create_point_block

import numpy as np


cdef struct Match:
    uint32_t row
    int32_t run


@cython.final
cdef class PointCollector:
    """Serves one chunk. `slots` holds each node's slot in `candidates`, or -1."""

    def __init__(self, BinEncoder encoder, candidates, slots):
        self.encoder, self.arrays = encoder, (candidates, slots)
        self.run_count = len(candidates.run_columns)
        self.slots = <const int64_t*>get_address(slots)
        self.cell_runs = <const int32_t*>get_address(candidates.cell_runs)
        self.column_mask = <const uint8_t*>get_address(candidates.column_mask)
        self.run_columns = <const int64_t*>get_address(candidates.run_columns)
        self.matches, self.offsets, self.directory = Buffer(), Buffer(), Buffer()
        self.labels, self.keys = Buffer(), Buffer()

    cdef int collect_points(self, RowPartition partition) except -1 nogil:
        cdef Py_ssize_t i, column, slot, column_count = partition.columns.column_count
        cdef const int32_t* bin_runs
        cdef const uint32_t* rows
        cdef Segment segment
        for i in range(partition.segment_count):
            segment = partition.segments[i]
            slot, rows = self.slots[segment.node], partition.rows + segment.start
            for column in range(column_count if slot >= 0 else 0):
                if self.column_mask[slot * column_count + column]:
                    bin_runs = self.cell_runs + slot * self.encoder.cell_count
                    bin_runs += self.encoder.columns[column].first_cell
                    self.match_rows(partition.columns, column, rows, segment.count, bin_runs)
        return self.sort_by_run(partition.columns)

    cdef int match_rows(
        self,
        ColumnSet columns,
        Py_ssize_t column,
        const uint32_t* rows,
        Py_ssize_t count,
        const int32_t* bin_runs,
    ) except -1 nogil:
        """Append to `matches` the `rows` whose bin in `column` has a run in `bin_runs`."""
        cdef const ColumnView* view = &columns.views[column]
        cdef uint32_t bins[BLOCK_SIZE]
        cdef Match* output
        cdef Py_ssize_t i, size, match_count
        while count:
            size, match_count = min(<Py_ssize_t>BLOCK_SIZE, count), 0
            output = <Match*>self.matches.extend(size * sizeof(Match))
            if view.bins == NULL:
                compute_bins(self.encoder.columns[column], view, rows, size, bins)
                for i in range(size):
                    output[match_count] = Match(rows[i], bin_runs[bins[i]])
                    match_count += bin_runs[bins[i]] >= 0
            elif view.has_wide_bins:
                match_count = match_cached(<const uint16_t*>view.bins, rows, size, bin_runs, output)
            else:
                match_count = match_cached(<const uint8_t*>view.bins, rows, size, bin_runs, output)
            self.matches.size -= (size - match_count) * sizeof(Match)
            rows += size
            count -= size
        return 0

    cdef int sort_by_run(self, ColumnSet columns) except -1 nogil:
        """Fill `directory`, `keys` and `labels` from `matches` with a counting sort."""
        cdef const Match* matches = <const Match*>self.matches.data
        cdef Py_ssize_t i, run, count = self.matches.size // sizeof(Match)
        self.label_words = columns.label_words
        cdef int32_t* labels = <int32_t*>self.labels.extend(4 * count * self.label_words)
        cdef uint64_t* keys = <uint64_t*>self.keys.extend(count * sizeof(uint64_t))
        cdef size_t nbytes = self.run_count * sizeof(int64_t)
        cdef int64_t* offsets = <int64_t*>memset(self.offsets.reserve(nbytes), 0, nbytes)
        cdef int64_t* entry
        cdef int64_t offset = 0
        for i in range(count):
            offsets[matches[i].run] += 1
        for run in range(self.run_count):
            if offsets[run]:
                entry = <int64_t*>self.directory.extend(2 * sizeof(int64_t))
                entry[0], entry[1], offsets[run] = run, offsets[run], offset
                offset += entry[1]
        for i in range(count):
            run = matches[i].run
            offset = offsets[run]
            offsets[run] += 1
            keys[offset] = get_key(&columns.views[self.run_columns[run]], matches[i].row)
            copy_label(columns, matches[i].row, labels, offset)
        return 0

    cdef tuple release_block(self):
        """Return the points as a row block whose owners are the runs."""
        return create_point_block(
            self.directory.release_as_array(np.int64).reshape(-1, 2),
            shape_labels(self.labels.release_as_array(np.int32), self.label_words),
            self.keys.release_as_array(np.uint32),
        )


cdef inline Py_ssize_t match_cached(
    const bin_t* bins,
    const uint32_t* rows,
    Py_ssize_t count,
    const int32_t* bin_runs,
    Match* output,
) noexcept nogil:
    cdef Py_ssize_t i, match_count = 0
    cdef int32_t run
    for i in range(count):
        run = bin_runs[bins[rows[i]]]
        output[match_count] = Match(rows[i], run)
        match_count += run >= 0
    return match_count
