cimport cython
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t

from freeride_plugins.trees.kernels.buffer cimport Buffer
from freeride_plugins.trees.kernels.columns cimport ColumnSet, ColumnView, round_up_to_even


# A grid of buckets maps a key close to its bin, and a few steps of binary search do the rest. The
# buckets have equal widths in the values or, which suits skewed columns, in the keys.
cdef struct Grid:
    bint by_value
    double origin, scale, last_bucket
    uint64_t min_key, max_key
    int shift

cdef struct ColumnBins:
    bint is_ordered
    Grid grid
    const uint16_t* first_bins  # by bucket
    const uint64_t* upper_bounds  # the greatest key of each bin
    uint32_t first_step  # of the binary search; at least 2
    uint32_t missing_bin
    Py_ssize_t first_cell
    # The bytes per row of cached bin indexes: of the preceding columns, and of this one.
    Py_ssize_t cache_offset, item_size


@cython.final
cdef class BinEncoder:
    cdef Buffer memory
    cdef ColumnBins* columns
    cdef list arrays  # keeps alive the tables that `columns` point to
    cdef Py_ssize_t cell_count, row_bytes

    cdef build_grid(self, ColumnBins* column, edges, bint is_float)
    cdef void set_bin_pointers(self, ColumnSet columns, const uint8_t* cache) noexcept nogil


cdef void compute_bins(
    ColumnBins column,
    const ColumnView* view,
    const uint32_t* rows,
    Py_ssize_t count,
    uint32_t* bins,
) noexcept nogil


cdef inline Py_ssize_t get_cache_offset(
    const ColumnBins* column, Py_ssize_t chunk_row_count
) noexcept nogil:
    return column.cache_offset * round_up_to_even(chunk_row_count)
