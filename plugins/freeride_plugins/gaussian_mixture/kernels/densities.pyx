# freeride: vectorized
"""The E-step. Each vector lane holds one row, so all vector levels give the same bits."""

import numpy as np

from cython cimport floating
from libc.math cimport exp, log, sqrt

from freeride_plugins._distances.kernels.simd cimport LANES, splat_double, vdouble

cdef enum:
    TILE_VECTORS = 8
    TILE_ROWS = TILE_VECTORS * (LANES // 2)
    CACHE_LINE_BYTES = 64

# A responsibility below exp(-60), about 1e-26, counts as 0, so that the M-step can skip the row.
cdef double MIN_LOG_RATIO = -60
# A pivot below this fraction of its variance is mostly rounding error.
cdef double MIN_RELATIVE_PIVOT = 1e-14


def factorize_covariance(const double[:, ::1] covariance):
    """Return the lower Cholesky factor, or None if `covariance` is singular in float64.

    LAPACK's bits would depend on the processor and on the number of its threads.
    """
    cdef Py_ssize_t width = covariance.shape[0], row, column, inner
    if covariance.shape[1] != width:
        raise ValueError("covariance must be square.")
    result = np.zeros((width, width))
    cdef double[:, ::1] factor = result
    cdef double residual
    for row in range(width):
        for column in range(row + 1):
            residual = covariance[row, column]
            for inner in range(column):
                residual -= factor[row, inner] * factor[column, inner]
            if column < row:
                factor[row, column] = residual / factor[column, column]
            elif residual > MIN_RELATIVE_PIVOT * covariance[row, row]:
                factor[row, row] = sqrt(residual)
            else:
                return None
    return result


def compute_responsibilities(
    const floating[:, ::1] values,
    const double[:, ::1] means,
    const double[:, ::1] factors,
    const double[::1] log_scales,
    bint is_hard=False,
):
    """Return the responsibilities, of shape (k, rows), and each row's log-likelihood.

    A row of `factors` is a component's flattened Cholesky factor, or only its diagonal.
    `log_scales` is the logarithm of each component's weighted density at its mean. With `is_hard`,
    the most likely component gets all of a row. An invalid row has a non-finite log-likelihood.
    """
    cdef Py_ssize_t row_count = values.shape[0], width = values.shape[1], count = means.shape[0]
    cdef bint is_diagonal = factors.shape[1] == width
    if (
        not 0 < count == factors.shape[0] == log_scales.shape[0]
        or means.shape[1] != width
        or not (is_diagonal or factors.shape[1] == width * width)
    ):
        raise ValueError("The shapes of values, means, factors and log_scales do not match.")
    result = np.empty((count, row_count)), np.empty(row_count)
    cdef double[:, ::1] responsibilities = result[0]
    cdef double[::1] log_likelihoods = result[1]
    cdef double[::1] buffer = np.zeros((2 * width + count) * TILE_ROWS + CACHE_LINE_BYTES)
    cdef double* tile = &buffer[0] + (-<size_t>&buffer[0]) % CACHE_LINE_BYTES // sizeof(double)
    cdef double* whitened = tile + width * TILE_ROWS
    cdef double* log_densities = whitened + width * TILE_ROWS
    cdef Py_ssize_t start = 0, tile_rows, row, column, index
    with nogil:
        while start < row_count:
            tile_rows = min(<Py_ssize_t>TILE_ROWS, row_count - start)
            for row in range(tile_rows):
                for column in range(width):
                    tile[column * TILE_ROWS + row] = values[start + row, column]
            for index in range(count):
                compute_log_densities(
                    <const vdouble*>tile,
                    &means[index, 0],
                    &factors[index, 0],
                    log_scales[index],
                    width,
                    is_diagonal,
                    <vdouble*>whitened,
                    <vdouble*>(log_densities + index * TILE_ROWS),
                )
            for row in range(tile_rows):
                log_likelihoods[start + row] = normalize_row(log_densities + row, count, is_hard)
            for index in range(count):
                for row in range(tile_rows):
                    responsibilities[index, start + row] = log_densities[index * TILE_ROWS + row]
            start += tile_rows
    return result


cdef inline void compute_log_densities(
    const vdouble* tile,
    const double* mean,
    const double* factor,
    double log_scale,
    Py_ssize_t width,
    bint is_diagonal,
    vdouble* whitened,
    vdouble* output,
) noexcept nogil:
    """Solve `factor @ whitened = row - mean` by forward substitution, for each row of `tile`."""
    cdef vdouble residuals[TILE_VECTORS]
    cdef vdouble coefficient
    cdef Py_ssize_t column, inner, vector
    for vector in range(TILE_VECTORS):
        output[vector] = splat_double(0)
    for column in range(width):
        coefficient = splat_double(mean[column])
        for vector in range(TILE_VECTORS):
            residuals[vector] = tile[column * TILE_VECTORS + vector] - coefficient
        for inner in range(0 if is_diagonal else column):
            coefficient = splat_double(factor[column * width + inner])
            for vector in range(TILE_VECTORS):
                residuals[vector] -= coefficient * whitened[inner * TILE_VECTORS + vector]
        coefficient = splat_double(1 / factor[column if is_diagonal else column * (width + 1)])
        for vector in range(TILE_VECTORS):
            residuals[vector] *= coefficient
            whitened[column * TILE_VECTORS + vector] = residuals[vector]
            output[vector] += residuals[vector] * residuals[vector]
    for vector in range(TILE_VECTORS):
        output[vector] = splat_double(log_scale) - splat_double(0.5) * output[vector]


cdef inline double normalize_row(double* cells, Py_ssize_t count, bint is_hard) noexcept nogil:
    """Replace log densities, TILE_ROWS apart, by responsibilities. Return their log-sum-exp."""
    cdef Py_ssize_t index, best = 0
    cdef double maximum = cells[0], total = 0, ratio
    for index in range(1, count):
        best = index if cells[index * TILE_ROWS] > maximum else best
        maximum = max(maximum, cells[index * TILE_ROWS])
    for index in range(count):
        ratio = cells[index * TILE_ROWS] - maximum
        if is_hard:
            ratio = index == best
        else:
            ratio = 0 if ratio < MIN_LOG_RATIO else exp(ratio)
        cells[index * TILE_ROWS] = ratio
        total += ratio
    if total == 1:
        return maximum
    ratio = 1 / total
    for index in range(count):
        cells[index * TILE_ROWS] *= ratio
    return maximum + log(total)
