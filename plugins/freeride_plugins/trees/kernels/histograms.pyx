# freeride: vectorized
"""Adds the rows of a chunk to the histograms of their nodes."""

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memset

from freeride.reduction.cells cimport IntegerCells, add
from freeride_plugins.trees.kernels.binning cimport (
    BinEncoder,
    ColumnBins,
    compute_bins,
    get_cache_offset,
)
from freeride_plugins.trees.kernels.cells cimport (
    CLASS_COUNTS,
    MOMENT_COUNT,
    MOMENTS,
    Target,
    add_moments,
)
from freeride_plugins.trees.kernels.columns cimport BLOCK_SIZE, ColumnSet, ColumnView, bin_t
from freeride_plugins.trees.kernels.partition cimport RowPartition, Segment


cdef void accumulate_histograms(
    BinEncoder encoder, RowPartition partition, HistogramArray histograms, uint8_t* bin_cache
) noexcept nogil:
    """Add the rows of each node that has a slot. Store new bin indexes in `bin_cache` if given."""
    cdef Segment segment
    cdef Py_ssize_t i, count, slot
    cdef const uint32_t* rows
    for i in range(partition.segment_count):
        segment = partition.segments[i]
        slot, rows = histograms.slots[segment.node], partition.rows + segment.start
        while segment.count and slot >= 0:
            count = min(<int64_t>BLOCK_SIZE, segment.count)
            if histograms.kind == CLASS_COUNTS:
                accumulate_block(
                    encoder, partition.columns, rows, count, histograms, slot, bin_cache
                )
            else:
                accumulate_targets(
                    encoder, partition.columns, rows, count, histograms, slot, bin_cache
                )
            rows += count
            segment.count -= count


cdef void accumulate_block(
    BinEncoder encoder,
    ColumnSet columns,
    const uint32_t* rows,
    Py_ssize_t count,
    HistogramArray histograms,
    Py_ssize_t slot,
    uint8_t* bin_cache,
) noexcept nogil:
    cdef uint32_t bins[BLOCK_SIZE]
    cdef uint32_t labels[BLOCK_SIZE]
    cdef const ColumnBins* column
    cdef const ColumnView* view
    cdef IntegerCells statistics = histograms.statistics
    cdef Py_ssize_t i, index, offset, width = histograms.cell_width
    for i in range(count):
        labels[i] = columns.labels[rows[i]]
    for index in range(columns.column_count):
        column, view = &encoder.columns[index], &columns.views[index]
        offset = (slot * encoder.cell_count + column.first_cell) * width
        if view.bins == NULL:
            compute_bins(column[0], view, rows, count, bins)
            if bin_cache != NULL:
                store_bins(column, columns.row_count, bin_cache, rows, count, bins)
            for i in range(count):
                add(statistics, offset + bins[i] * width + labels[i], 1)
        elif view.has_wide_bins:
            add_cached(<const uint16_t*>view.bins, rows, labels, count, statistics, offset, width)
        else:
            add_cached(<const uint8_t*>view.bins, rows, labels, count, statistics, offset, width)


cdef void accumulate_targets(
    BinEncoder encoder,
    ColumnSet columns,
    const uint32_t* rows,
    Py_ssize_t count,
    HistogramArray histograms,
    Py_ssize_t slot,
    uint8_t* bin_cache,
) noexcept nogil:
    """Do `accumulate_block` for rows whose labels are of type `Target`."""
    cdef uint32_t bins[BLOCK_SIZE]
    cdef Target targets[BLOCK_SIZE]
    cdef int64_t moments[BLOCK_SIZE][MOMENT_COUNT]
    cdef const ColumnBins* column
    cdef const ColumnView* view
    cdef IntegerCells statistics = histograms.statistics
    cdef Py_ssize_t i, index, offset, cell, width = histograms.cell_width
    for i in range(count):
        targets[i] = (<const Target*>columns.labels)[rows[i]]
        if histograms.kind == MOMENTS:
            memset(moments[i], 0, sizeof(moments[i]))
            add_moments(moments[i], targets[i])
    for index in range(columns.column_count):
        column, view = &encoder.columns[index], &columns.views[index]
        offset = (slot * encoder.cell_count + column.first_cell) * width
        if view.bins == NULL:
            compute_bins(column[0], view, rows, count, bins)
            if bin_cache != NULL:
                store_bins(column, columns.row_count, bin_cache, rows, count, bins)
        elif view.has_wide_bins:
            gather_bins(<const uint16_t*>view.bins, rows, count, bins)
        else:
            gather_bins(<const uint8_t*>view.bins, rows, count, bins)
        if histograms.kind == MOMENTS:
            for i in range(count):
                add_cell(statistics, offset + bins[i] * width, moments[i])
        else:
            for i in range(count):
                cell = offset + bins[i] * width
                add(statistics, cell + targets[i].value, targets[i].weight)
                add(statistics, cell + width - 1, 1)


cdef inline void add_cell(
    IntegerCells statistics, Py_ssize_t offset, const int64_t* moments
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(MOMENT_COUNT):
        add(statistics, offset + i, moments[i])


cdef inline void gather_bins(
    const bin_t* cached, const uint32_t* rows, Py_ssize_t count, uint32_t* bins
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        bins[i] = cached[rows[i]]


cdef inline void add_cached(
    const bin_t* bins,
    const uint32_t* rows,
    const uint32_t* labels,
    Py_ssize_t count,
    IntegerCells statistics,
    Py_ssize_t offset,
    Py_ssize_t cell_width,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        add(statistics, offset + bins[rows[i]] * cell_width + labels[i], 1)


cdef void store_bins(
    const ColumnBins* column,
    Py_ssize_t chunk_row_count,
    uint8_t* bin_cache,
    const uint32_t* rows,
    Py_ssize_t count,
    const uint32_t* bins,
) noexcept nogil:
    bin_cache += get_cache_offset(column, chunk_row_count)
    if column.item_size == 1:
        scatter_bins(bins, rows, count, bin_cache)
    elif column.item_size == 2:
        scatter_bins(bins, rows, count, <uint16_t*>bin_cache)


cdef inline void scatter_bins(
    const uint32_t* bins, const uint32_t* rows, Py_ssize_t count, bin_t* output
) noexcept nogil:
    cdef Py_ssize_t i
    if rows[count - 1] - rows[0] == count - 1:
        output += rows[0]
        for i in range(count):
            output[i] = bins[i]
    else:
        for i in range(count):
            output[rows[i]] = bins[i]
