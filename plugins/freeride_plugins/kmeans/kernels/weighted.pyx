"""The weighted sums of a chunk's rows, by cluster."""

from cython cimport floating
from libc.stdint cimport int32_t

import numpy as np


def sum_weighted_rows(
    const floating[:, ::1] values,
    const int32_t[::1] labels,
    const double[::1] weights,
    Py_ssize_t cluster_count,
):
    """Return, by cluster, the sums of `weights` times `values` and the sums of `weights`.

    The sums are compensated, so that the mean of copies of a row is that row within a few ulps.
    """
    cdef Py_ssize_t row, column, width = values.shape[1]
    if not values.shape[0] == labels.shape[0] == weights.shape[0]:
        raise ValueError("values, labels and weights must have the same length.")
    parts = np.zeros((cluster_count, 2, width + 1))
    cdef double[:, :, ::1] cells = parts
    cdef double* sums
    cdef double* errors
    cdef double weight
    with nogil:
        for row in range(values.shape[0]):
            sums, errors = &cells[labels[row], 0, 0], &cells[labels[row], 1, 0]
            weight = weights[row]
            for column in range(width):
                add_compensated(sums + column, errors + column, weight * values[row, column])
            add_compensated(sums + width, errors + width, weight)
    totals = parts.sum(1)
    return totals[:, :width].copy(), totals[:, width].copy()


cdef inline void add_compensated(double* total, double* error, double term) noexcept nogil:
    """Add `term` to `total`, and the rounding error of that to `error` (Knuth's two-sum)."""
    cdef double old_total = total[0], new_total = old_total + term
    cdef double rounded_term = new_total - old_total
    error[0] += (old_total - (new_total - rounded_term)) + (term - rounded_term)
    total[0] = new_total
