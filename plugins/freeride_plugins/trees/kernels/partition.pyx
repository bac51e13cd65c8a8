# freeride: vectorized
"""The rows of a chunk, partitioned by tree node. The rows of each node are in ascending order."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from freeride_plugins.trees.kernels.buffer cimport Buffer, get_address
from freeride_plugins.trees.kernels.cells cimport CellKind, Target, add_row
from freeride_plugins.trees.kernels.columns cimport ColumnSet

import numpy as np

# 2**64 over the golden ratio: its multiples form a low-discrepancy sequence.
cdef uint64_t GOLDEN_RATIO = 0x9E3779B97F4A7C15
# The same from the square root of 2, for samples that must be independent of the holdout.
cdef uint64_t SILVER_RATIO = 0x6A09E667F3BCC909


@cython.final
cdef class RowPartition:
    """The training rows of `columns`, or with `selects_holdout` the `holdout` fraction of them.

    Rows without a label or weight are in neither set. All start at the root, unless `compressed`
    holds a partition that `scan_chunk` cached. The first kernel that needs the rows calls
    `load_rows`, since every return to Python makes threads contend for the GIL.
    """

    def __init__(
        self, ColumnSet columns, double holdout=0, bint selects_holdout=False, compressed=None
    ):
        cdef const Segment* segments
        cdef Py_ssize_t i
        self.columns, self.segment_memory, self.row_memory = columns, Buffer(), Buffer()
        self.needs_load, self.selects_holdout = True, selects_holdout
        self.holdout_threshold = <uint64_t>(holdout * 2.0 ** 64)
        if compressed is not None:
            segment_array, low_bits, high_runs = self.compressed = compressed
            self.low_bits = <const uint16_t*>get_address(low_bits)
            self.high_runs = <const HighRun*>get_address(high_runs)
            segments = <const Segment*>get_address(segment_array)
            for i in range(segment_array.nbytes // sizeof(Segment)):
                self.add_segment(segments[i].node, segments[i].count)
        self.rows = <uint32_t*>self.row_memory.reserve(columns.row_count * sizeof(uint32_t))

    cdef int load_rows(self) except -1 nogil:
        cdef uint64_t row_hash = <uint64_t>self.columns.first_row * GOLDEN_RATIO
        cdef uint64_t threshold = self.holdout_threshold
        cdef const int32_t* labels = self.columns.labels
        cdef const uint16_t* low_bits = self.low_bits
        cdef const HighRun* run = self.high_runs
        cdef uint32_t* rows = self.rows
        cdef Py_ssize_t i, count = 0, chunk_row_count = self.columns.row_count
        cdef uint32_t high_bits
        cdef int32_t sign_bits = 0
        cdef bint is_holdout = self.selects_holdout
        if not self.needs_load:
            return 0
        self.needs_load = False
        if self.compressed is not None:
            while count < self.row_count:
                high_bits = run.high_bits
                for i in range(count, <Py_ssize_t>run.end):
                    rows[i] = high_bits | low_bits[i]
                count = run.end
                run += 1
            return 0
        if self.columns.label_words > 1:
            for i in range(chunk_row_count):
                row_hash += GOLDEN_RATIO
                rows[count] = i
                count += ((row_hash < threshold) == is_holdout) & (
                    (<const Target*>labels)[i].weight > 0
                )
            return self.add_segment(0, count)
        for i in range(chunk_row_count if labels != NULL else 0):
            sign_bits |= labels[i]
        if sign_bits >= 0 and not threshold and not is_holdout:
            for i in range(chunk_row_count):
                rows[i] = i
            return self.add_segment(0, chunk_row_count)
        for i in range(chunk_row_count):
            row_hash += GOLDEN_RATIO
            rows[count] = i
            count += ((row_hash < threshold) == is_holdout) & (labels == NULL or labels[i] >= 0)
        return self.add_segment(0, count)

    cdef int add_segment(self, int64_t node, Py_ssize_t count) except -1 nogil:
        """Assign the next `count` entries of `rows` to `node`."""
        cdef Segment segment = Segment(node, self.row_count, count)
        if count:
            (<Segment*>self.segment_memory.extend(sizeof(Segment)))[0] = segment
            self.segments = <Segment*>self.segment_memory.data
            self.segment_count += 1
            self.row_count += count
        return 0

    cdef void clear_segments(self) noexcept nogil:
        self.segment_count = self.row_count = self.segment_memory.size = 0

    cdef RowPartition create_empty(self, Py_ssize_t capacity):
        """Return an empty partition of the same chunk that can hold `capacity` rows."""
        cdef RowPartition empty = RowPartition.__new__(RowPartition)
        empty.columns, empty.segment_memory, empty.row_memory = self.columns, Buffer(), Buffer()
        empty.rows = <uint32_t*>empty.row_memory.reserve((capacity + 1) * sizeof(uint32_t))
        return empty

    cdef int compress_rows(self, Buffer low_bits, Buffer high_runs) except -1 nogil:
        """Write the low 16 bits of each row index, and run-length encode the high 16 bits."""
        cdef uint16_t* output = <uint16_t*>low_bits.extend(self.row_count * sizeof(uint16_t))
        cdef const uint32_t* rows = self.rows
        cdef Py_ssize_t i, index, end, step
        cdef uint32_t max_row
        for i in range(self.row_count):
            output[i] = <uint16_t>rows[i]
        for i in range(self.segment_count):
            index, end = self.segments[i].start, self.segments[i].start + self.segments[i].count
            while index < end:
                max_row, step = rows[index] | 0xFFFF, 0x8000
                while step:
                    if index + step < end and rows[index + step] <= max_row:
                        index += step
                    step //= 2
                index += 1
                (<HighRun*>high_runs.extend(sizeof(HighRun)))[0] = HighRun(index, max_row - 0xFFFF)
        return 0

    def list_rows(self):
        """Return the indexes of the rows in their chunk."""
        self.load_rows()
        result = np.empty(self.row_count, np.uint32)
        memcpy(<void*>get_address(result), self.rows, self.row_count * sizeof(uint32_t))
        return result

    def sum_statistics(self, CellKind kind, Py_ssize_t cell_width):
        """Return the statistics of all rows, as one cell."""
        # Four accumulators, so that consecutive rows of one class form no dependency chain.
        result = np.zeros((4, cell_width), np.int64)
        cdef int64_t* cells = <int64_t*>get_address(result)
        cdef const int32_t* labels = self.columns.labels
        cdef const uint32_t* rows = self.rows
        cdef Py_ssize_t i
        with nogil:
            self.load_rows()
            for i in range(self.row_count):
                add_row(kind, cells + (i & 3) * cell_width, cell_width, labels, rows[i])
        return result.sum(0)

    def sample_evenly(self, double step, uint64_t seed):
        """Return one row in every `step`, at the root. Jitter avoids aliasing on periodic data."""
        self.load_rows()
        cdef Py_ssize_t i, index, count = 0, max_count = <Py_ssize_t>(self.row_count / step) + 1
        cdef RowPartition sample = self.create_empty(max_count)
        for i in range(max_count):
            index = <Py_ssize_t>((i + ((i + seed) * GOLDEN_RATIO >> 32) / 2.0 ** 32) * step)
            if index < self.row_count:
                sample.rows[count] = self.rows[index]
                count += 1
        sample.add_segment(0, count)
        return sample

    def sample_stratified(self, const int64_t[:, ::1] steps):
        """Return one row in every `steps[node, label]`. The rows must have been routed."""
        cdef RowPartition sample = self.create_empty(self.row_count)
        cdef const int32_t* labels = self.columns.labels
        cdef const uint32_t* rows = self.rows
        cdef uint32_t* output
        cdef const int64_t* node_steps
        cdef uint64_t row_hash, first_row = self.columns.first_row
        cdef Py_ssize_t i, j, count
        cdef Segment segment
        with nogil:
            for i in range(self.segment_count):
                segment, output, count = self.segments[i], sample.rows + sample.row_count, 0
                node_steps = &steps[segment.node, 0]
                for j in range(segment.start, segment.start + segment.count):
                    output[count] = rows[j]
                    row_hash = (first_row + rows[j]) * SILVER_RATIO >> 32
                    count += row_hash * node_steps[labels[rows[j]]] >> 32 == 0
                sample.add_segment(segment.node, count)
        return sample
