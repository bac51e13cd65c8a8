# freeride: vectorized
"""Finds the bin of each value.

A column has a bin for each interval or category, and a last bin for missing values.
"""

cimport cython
from libc.math cimport isfinite
from libc.stdint cimport (
    UINT32_MAX,
    UINT64_MAX,
    int32_t,
    int64_t,
    uint8_t,
    uint16_t,
    uint32_t,
    uint64_t,
)

from freeride_plugins.trees.kernels.buffer cimport Buffer, get_address
from freeride_plugins.trees.kernels.columns cimport (
    BLOCK_SIZE,
    ColumnSet,
    ColumnView,
    decode_float,
    get_category,
    load_keys,
)

import numpy as np


cdef inline int32_t find_bucket(Grid grid, uint64_t key) noexcept nogil:
    cdef double position
    if not grid.by_value:
        return (min(max(key, grid.min_key), grid.max_key) - grid.min_key) >> grid.shift
    position = (decode_float(key) - grid.origin) * grid.scale
    position = position if position > 0 else 0
    return <int32_t>(position if position < grid.last_bucket else grid.last_bucket)


cdef object count_edges_by_bucket(Grid grid, const uint64_t[::1] edges):
    result = np.zeros(<Py_ssize_t>grid.last_bucket + 1, np.int64)
    cdef int64_t[::1] counts = result
    cdef Py_ssize_t i
    for i in range(edges.shape[0]):
        counts[find_bucket(grid, edges[i])] += 1
    return result


@cython.final
cdef class BinEncoder:
    """The lookup tables with which the kernels apply a `BinMapper`."""

    def __init__(self, mapper):
        cdef ColumnBins* column
        self.memory, self.arrays, self.cell_count = Buffer(), [], mapper.cell_count
        self.columns = <ColumnBins*>self.memory.reserve(len(mapper.edges) * sizeof(ColumnBins))
        for index, edges in enumerate(mapper.edges):
            column = &self.columns[index]
            column.is_ordered = edges is not None
            column.first_cell = mapper.first_cells[index]
            column.missing_bin = mapper.first_cells[index + 1] - column.first_cell - 1
            column.cache_offset = self.row_bytes
            column.item_size = 1 if column.missing_bin < 256 else 2 if column.is_ordered else 0
            self.row_bytes += column.item_size
            if column.is_ordered:
                self.build_grid(column, edges, mapper.is_float[index])

    cdef build_grid(self, ColumnBins* column, edges, bint is_float):
        cdef int bucket_bits = len(edges).bit_length() + 2
        cdef Grid grid = Grid(False, 0, 0, (1 << bucket_bits) - 1, 0, 0, 0)
        if len(edges):
            grid.min_key, grid.max_key = edges[0], edges[len(edges) - 1]
        grid.shift = max(0, int(grid.max_key - grid.min_key).bit_length() - bucket_bits)
        column.grid, counts = grid, count_edges_by_bucket(grid, edges)
        grid.by_value, grid.origin = True, decode_float(grid.min_key)
        grid.scale = grid.last_bucket / (decode_float(grid.max_key) - grid.origin)
        if is_float and isfinite(grid.scale) and grid.scale > 0:
            counts_by_value = count_edges_by_bucket(grid, edges)
            if int(counts_by_value.max()).bit_length() < int(counts.max()).bit_length():
                column.grid, counts = grid, counts_by_value
        search_range = max(4, 1 << int(counts.max()).bit_length())
        first_bins = (np.cumsum(counts) - counts).astype(np.uint16)
        upper_bounds = np.append(edges, np.full(search_range, UINT64_MAX, np.uint64))
        self.arrays += [first_bins, upper_bounds]
        column.first_bins = <const uint16_t*>get_address(first_bins)
        column.upper_bounds = <const uint64_t*>get_address(upper_bounds)
        column.first_step = search_range // 2

    def attach_bins(self, ColumnSet columns, cache):
        """Make the kernels read the bin indexes in `cache` in place of the values of `columns`."""
        columns.arrays.append(cache)
        self.set_bin_pointers(columns, <const uint8_t*>get_address(cache))

    cdef void set_bin_pointers(self, ColumnSet columns, const uint8_t* cache) noexcept nogil:
        cdef Py_ssize_t index
        cdef const ColumnBins* column
        cdef ColumnView* view
        for index in range(columns.column_count):
            column, view = &self.columns[index], &columns.views[index]
            if column.item_size:
                view.bins = cache + get_cache_offset(column, columns.row_count)
                view.has_wide_bins, view.missing_bin = column.item_size == 2, column.missing_bin

    def encode_thresholds(self, const int32_t[::1] split_columns, const uint64_t[::1] keys):
        """Return for each threshold key the number of bins wholly below it, and the bin it cuts."""
        result = np.full((len(keys), 2), UINT32_MAX, np.uint32)
        cdef uint32_t[:, ::1] bins = result
        cdef ColumnBins column
        cdef Py_ssize_t i
        for i in range(keys.shape[0]):
            if split_columns[i] >= 0 and self.columns[split_columns[i]].is_ordered:
                column = self.columns[split_columns[i]]
                find_bins(column, &keys[i], 1, &bins[i, 0])
                if keys[i] == UINT64_MAX:  # no float has this key
                    bins[i, 0] = column.missing_bin
                elif column.upper_bounds[bins[i, 0]] == keys[i]:
                    bins[i, 0] += 1
                else:
                    bins[i, 1] = bins[i, 0]
        return result


cdef void compute_bins(
    ColumnBins column,
    const ColumnView* view,
    const uint32_t* rows,
    Py_ssize_t count,
    uint32_t* bins,
) noexcept nogil:
    """Write the bin index of each of at most BLOCK_SIZE `rows` to `bins`."""
    cdef uint64_t keys[BLOCK_SIZE]
    cdef uint8_t is_missing[BLOCK_SIZE]
    cdef ColumnView local_view = view[0]
    cdef Py_ssize_t i
    if not column.is_ordered:
        for i in range(count):
            bins[i] = min(<uint32_t>get_category(&local_view, rows[i]), column.missing_bin)
        return
    cdef bint has_missing = load_keys(view, rows, count, keys, is_missing)
    find_bins(column, keys, count, bins)
    if has_missing:
        for i in range(count):
            bins[i] = column.missing_bin if is_missing[i] else bins[i]


cdef inline void find_bins(
    ColumnBins column, const uint64_t* keys, Py_ssize_t count, uint32_t* bins
) noexcept nogil:
    cdef const uint64_t* upper_bounds = column.upper_bounds
    cdef size_t index, step = column.first_step
    cdef Py_ssize_t i
    for i in range(count):
        bins[i] = find_bucket(column.grid, keys[i])
    for i in range(count):
        index = column.first_bins[bins[i]]
        index += step * (keys[i] > upper_bounds[index + step - 1])
        bins[i] = index + step // 2 * (keys[i] > upper_bounds[index + step // 2 - 1])
    step //= 4
    while step:
        for i in range(count):
            bins[i] += step * (keys[i] > upper_bounds[bins[i] + step - 1])
        step //= 2
