# freeride: vectorized
"""Sums of products of shifted rows.

Vector lanes hold different cells of the output, and each cell adds its terms in a fixed order
without fused multiply-add. So all vector levels give the same bits.
"""

import numpy as np

from cython cimport floating

from freeride.reduction.cancel cimport cancelled
from freeride_plugins._distances.kernels.simd cimport LANES, splat_double, vdouble

cdef enum:
    TILE_ROWS = 48
    VECTOR_LENGTH = LANES // 2
    # A block of the product is BLOCK_ROWS by two vectors, and stays in registers.
    BLOCK_ROWS = 4
    CACHE_LINE_BYTES = 64


def sum_moments(
    const floating[:, ::1] values,
    const double[:, ::1] shifts,
    const double[:, ::1] weights,
    bint is_diagonal,
    const int[::1] cancel,
):
    """Return the moments of `values` about each row of `shifts`, in the layout of `_moments`.

    `weights` has the shape (len(shifts), len(values)), or is None for weights of 1.
    """
    cdef Py_ssize_t row_count = values.shape[0], width = values.shape[1], count = shifts.shape[0]
    cdef bint has_weights = weights is not None
    if shifts.shape[1] != width or (
        has_weights and (weights.shape[0] != count or weights.shape[1] != row_count)
    ):
        raise ValueError("The shapes of values, shifts and weights do not match.")
    cdef Py_ssize_t stride = (width + LANES - 1) // LANES * LANES
    # Rows that are a large power of two apart would compete for a few cache sets.
    if stride % 64 == 0:
        stride += LANES
    cdef Py_ssize_t product_count = width if is_diagonal else width * (width + 1) // 2
    result = np.zeros((count, 1 + width + product_count))
    cdef double[:, ::1] moments = result
    cdef double[::1] buffer = allocate_aligned(
        (2 * TILE_ROWS + 1 + (1 if is_diagonal else stride)) * stride
    )
    cdef double* shifted = &buffer[0]
    cdef double* weighted = shifted + TILE_ROWS * stride if has_weights else shifted
    cdef double* sums = shifted + 2 * TILE_ROWS * stride
    cdef double* products = sums + stride
    cdef Py_ssize_t index, row, column, tile_rows, position
    cdef double weight, total_weight
    with nogil:
        for index in range(count):
            row, total_weight = 0, 0
            while row < row_count and not cancelled(&cancel[0]):
                tile_rows = 0
                while row < row_count and tile_rows < TILE_ROWS:
                    weight = weights[index, row] if has_weights else 1
                    if weight != 0:
                        position = tile_rows * stride
                        shift_row(&values[row, 0], &shifts[index, 0], width, shifted + position)
                        if has_weights:
                            scale_row(shifted + position, weight, stride, weighted + position)
                        total_weight += weight
                        tile_rows += 1
                    row += 1
                add_column_sums(weighted, tile_rows, stride, sums)
                if is_diagonal:
                    add_squares(weighted, shifted, tile_rows, stride, products)
                else:
                    add_products(weighted, shifted, tile_rows, width, stride, products)
            moments[index, 0] = total_weight
            position = 1 + width
            for row in range(width):
                moments[index, 1 + row], sums[row] = sums[row], 0
                if is_diagonal:
                    moments[index, position + row], products[row] = products[row], 0
                    continue
                for column in range(row + 1):
                    moments[index, position] = products[row * stride + column]
                    products[row * stride + column] = 0
                    position += 1
    return result


def project_rows(const floating[:, ::1] values, const double[::1] mean, const double[:, ::1] axes):
    """Return `axes @ (values - mean).T`. A row's result does not depend on the other rows."""
    cdef Py_ssize_t row_count = values.shape[0], width = values.shape[1], count = axes.shape[0]
    if mean.shape[0] != width or axes.shape[1] != width:
        raise ValueError("The shapes of values, mean and axes do not match.")
    result = np.empty((count, row_count))
    cdef double[:, ::1] projections = result
    cdef double[::1] tile = allocate_aligned(width * TILE_ROWS)
    cdef double sums[TILE_ROWS]
    cdef double loading
    cdef Py_ssize_t start = 0, tile_rows, row, column, axis
    with nogil:
        while start < row_count:
            tile_rows = min(<Py_ssize_t>TILE_ROWS, row_count - start)
            for row in range(tile_rows):
                for column in range(width):
                    tile[column * TILE_ROWS + row] = values[start + row, column] - mean[column]
            for axis in range(count):
                for row in range(TILE_ROWS):
                    sums[row] = 0
                for column in range(width):
                    loading = axes[axis, column]
                    for row in range(TILE_ROWS):
                        sums[row] += loading * tile[column * TILE_ROWS + row]
                for row in range(tile_rows):
                    projections[axis, start + row] = sums[row]
            start += tile_rows
    return result


cdef object allocate_aligned(Py_ssize_t count):
    """Return `count` zeros that start at a cache line."""
    array = np.zeros(count + CACHE_LINE_BYTES // sizeof(double))
    cdef double[::1] view = array
    cdef size_t start = (-<size_t>&view[0]) % CACHE_LINE_BYTES // sizeof(double)
    return array[start:start + count]


cdef inline void shift_row(
    const floating* row, const double* shift, Py_ssize_t width, double* output
) noexcept nogil:
    cdef Py_ssize_t column
    for column in range(width):
        output[column] = row[column] - shift[column]


cdef inline void scale_row(
    const double* row, double weight, Py_ssize_t stride, double* output
) noexcept nogil:
    cdef Py_ssize_t vector
    for vector in range(stride // VECTOR_LENGTH):
        (<vdouble*>output)[vector] = (<const vdouble*>row)[vector] * splat_double(weight)


cdef inline void add_column_sums(
    const double* tile, Py_ssize_t row_count, Py_ssize_t stride, double* sums
) noexcept nogil:
    cdef Py_ssize_t pair, column, row
    cdef vdouble low, high
    for pair in range(stride // LANES):
        column = pair * LANES
        low = high = splat_double(0)
        for row in range(row_count):
            low += (<const vdouble*>(tile + row * stride + column))[0]
            high += (<const vdouble*>(tile + row * stride + column))[1]
        (<vdouble*>(sums + column))[0] += low
        (<vdouble*>(sums + column))[1] += high


cdef inline void add_squares(
    const double* left, const double* right, Py_ssize_t row_count, Py_ssize_t stride, double* sums
) noexcept nogil:
    cdef Py_ssize_t pair, column, row, position
    cdef vdouble low, high
    for pair in range(stride // LANES):
        column = pair * LANES
        low = high = splat_double(0)
        for row in range(row_count):
            position = row * stride + column
            low += (<const vdouble*>(left + position))[0] * (<const vdouble*>(right + position))[0]
            high += (<const vdouble*>(left + position))[1] * (<const vdouble*>(right + position))[1]
        (<vdouble*>(sums + column))[0] += low
        (<vdouble*>(sums + column))[1] += high


cdef inline void add_products(
    const double* left,
    const double* right,
    Py_ssize_t row_count,
    Py_ssize_t width,
    Py_ssize_t stride,
    double* products,
) noexcept nogil:
    """Add the blocks of `left.T @ right` that touch the lower triangle to `products`."""
    cdef Py_ssize_t first, column, row, lane
    cdef vdouble low_sums[BLOCK_ROWS]
    cdef vdouble high_sums[BLOCK_ROWS]
    cdef vdouble low, high, factor
    cdef vdouble* output
    first = 0
    while first < width:
        column = 0
        while column < first + BLOCK_ROWS:
            for lane in range(BLOCK_ROWS):
                low_sums[lane] = splat_double(0)
                high_sums[lane] = splat_double(0)
            for row in range(row_count):
                low = (<const vdouble*>(right + row * stride + column))[0]
                high = (<const vdouble*>(right + row * stride + column))[1]
                for lane in range(BLOCK_ROWS):
                    factor = splat_double(left[row * stride + first + lane])
                    low_sums[lane] += factor * low
                    high_sums[lane] += factor * high
            for lane in range(BLOCK_ROWS):
                output = <vdouble*>(products + (first + lane) * stride + column)
                output[0] += low_sums[lane]
                output[1] += high_sums[lane]
            column += LANES
        first += BLOCK_ROWS
