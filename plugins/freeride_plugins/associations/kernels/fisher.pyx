"""Fisher's exact test, one-sided: the upper tail of the hypergeometric distribution."""

from libc.math cimport M_PI, exp, lgamma, log, log1p
from libc.stdint cimport int64_t

import numpy as np

cdef enum:
    TABLE_SIZE = 1024

# log(n!) - log((n/e)^n). Subtracting the second term keeps the values small, so that the result
# has as many significant digits for a billion baskets as for ten.
cdef double remainders[TABLE_SIZE]


cdef void fill_remainders() noexcept:
    cdef int n
    for n in range(1, TABLE_SIZE):
        remainders[n] = lgamma(n + 1) - n * log(n) + n


fill_remainders()


cdef inline double get_remainder(double n) noexcept nogil:
    if n < TABLE_SIZE:
        return remainders[<int> n]
    return log(2 * M_PI * n) / 2 + (1 - 1 / (30 * n * n)) / (12 * n)


cdef inline double compute_cell_term(double observed, double expected) noexcept nogil:
    cdef double excess = observed - expected
    if observed == 0:
        return expected
    return observed * log1p(excess / expected) - excess + get_remainder(observed)


cdef double compute_table_probability(
    double both, double left, double right, double n
) noexcept nogil:
    return exp(
        get_remainder(left) + get_remainder(n - left)
        + get_remainder(right) + get_remainder(n - right)
        - get_remainder(n)
        - compute_cell_term(both, left * right / n)
        - compute_cell_term(left - both, left * (n - right) / n)
        - compute_cell_term(right - both, (n - left) * right / n)
        - compute_cell_term(n - left - right + both, (n - left) * (n - right) / n)
    )


cdef double compute_upper_tail(double both, double left, double right, double n) noexcept nogil:
    """Return P(X >= `both`). `both` must exceed the mean, so that the terms decrease."""
    cdef double first = compute_table_probability(both, left, right, n), term = 1, total = 1
    while first > 0 and term > total * 1e-17:
        term *= (left - both) * (right - both) / ((both + 1) * (n - left - right + both + 1))
        total += term
        both += 1
    return first * total


cdef double compute_p_value(
    int64_t both, int64_t left, int64_t right, int64_t total
) noexcept nogil:
    if both <= max(left + right - total, 0):
        return 1
    if <double> both * total > <double> left * right:
        return compute_upper_tail(both, left, right, total)
    return 1 - compute_upper_tail(left - both + 1, left, total - right, total)


def compute_p_values(
    const double[::1] both, const double[::1] left, const double[::1] right, int64_t total
):
    values = np.empty(len(both))
    cdef double[::1] p = values
    cdef Py_ssize_t i
    with nogil:
        for i in range(p.shape[0]):
            p[i] = compute_p_value(<int64_t> both[i], <int64_t> left[i], <int64_t> right[i], total)
    return values
