# freeride: vectorized
"""Column moments and row scaling, in float64 and with the same bits at every vector level."""

from cython cimport floating
from libc.math cimport fabs, sqrt

from freeride_plugins._distances.kernels.exact cimport compute_squared_distance

import numpy as np

# Short rows are summed side by side, in at least this many accumulators, to fill the vectors.
cdef Py_ssize_t MIN_ACCUMULATORS = 128


def sum_moments(const floating[:, ::1] rows, const double[::1] origin):
    """Return the column sums of `rows - origin` and of its squares, in shape (2, width)."""
    cdef Py_ssize_t i, start = 0, width = origin.shape[0], size = rows.shape[0] * width
    cdef Py_ssize_t period = (MIN_ACCUMULATORS + width - 1) // width * width
    _check_width(rows.shape[1], width)
    result = np.zeros((2, width))
    cdef double[:, ::1] totals = result, accumulators = np.zeros((3, period))
    cdef double* sums = &accumulators[0, 0]
    cdef double* squares = &accumulators[1, 0]
    cdef double* origins = &accumulators[2, 0]
    cdef const floating* values = &rows[0, 0]
    cdef double delta
    with nogil:
        for i in range(period):
            origins[i] = origin[i % width]
        while start < size:
            for i in range(min(period, size - start)):
                delta = values[start + i] - origins[i]
                sums[i] += delta
                squares[i] += delta * delta
            start += period
        for i in range(period):
            totals[0, i % width] += sums[i]
            totals[1, i % width] += squares[i]
    return result


def standardize_rows(
    const floating[:, ::1] rows, const double[::1] means, const double[::1] scales
):
    """Return `(rows - means) / scales`."""
    cdef Py_ssize_t row, column, width = rows.shape[1]
    _check_width(width, means.shape[0])
    _check_width(width, scales.shape[0])
    result = np.empty((rows.shape[0], width))
    cdef double[:, ::1] out = result
    with nogil:
        for row in range(rows.shape[0]):
            for column in range(width):
                out[row, column] = (rows[row, column] - means[column]) / scales[column]
    return result


def normalize_rows(const floating[:, ::1] rows):
    """Return the finite `rows` scaled to length 1. A row of zeros becomes NaN."""
    cdef Py_ssize_t row, column, width = rows.shape[1]
    cdef const double[::1] zeros = np.zeros(width)
    cdef double peak, factor
    result = np.empty((rows.shape[0], width))
    cdef double[:, ::1] out = result
    with nogil:
        for row in range(rows.shape[0]):
            # Dividing by the peak prevents underflow, and makes exact multiples of a row equal.
            peak = 0
            for column in range(width):
                peak = max(peak, fabs(rows[row, column]))
            for column in range(width):
                out[row, column] = rows[row, column] / peak
            factor = 1 / sqrt(compute_squared_distance(&out[row, 0], &zeros[0], width))
            for column in range(width):
                out[row, column] *= factor
    return result


cdef _check_width(Py_ssize_t width, Py_ssize_t expected):
    if width != expected:
        raise ValueError(f"rows has {width} columns; expected {expected}.")
