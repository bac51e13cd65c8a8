"""The random choices of a forest, as hashes, so that they do not depend on the order of work."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

import numpy as np


cdef enum:
    MAX_BOOTSTRAP_COUNT = 15

# The distribution function of Poisson(1), times 2 ** 52.
cdef uint64_t[MAX_BOOTSTRAP_COUNT] POISSON_BOUNDS
cdef double probability = 0.36787944117144233, cumulative = 0
cdef Py_ssize_t outcome
for outcome in range(MAX_BOOTSTRAP_COUNT):
    cumulative += probability
    POISSON_BOUNDS[outcome] = <uint64_t>(cumulative * 2.0 ** 52)
    probability /= outcome + 1


def derive_seeds(const uint64_t[::1] seeds, Py_ssize_t count):
    """Return `count` seeds for each of `seeds`; shape (seeds, count)."""
    result = np.empty((len(seeds), count), np.uint64)
    cdef uint64_t[:, ::1] derived = result
    cdef Py_ssize_t i, j
    for i in range(seeds.shape[0]):
        for j in range(count):
            derived[i, j] = derive_seed(seeds[i], j)
    return result


def draw_bootstrap(uint64_t seed, const int64_t[::1] row_numbers):
    """Return how often each of `row_numbers` is in the bootstrap sample of `seed`."""
    result = np.empty(len(row_numbers), np.uint8)
    cdef uint8_t[::1] counts = result
    cdef uint64_t draw
    cdef Py_ssize_t i, j, count
    with nogil:
        for i in range(row_numbers.shape[0]):
            draw, count = derive_seed(seed, row_numbers[i]) >> 12, 0
            for j in range(4):  # without branches, which would be mispredicted
                count += draw >= POISSON_BOUNDS[j]
            while count < MAX_BOOTSTRAP_COUNT and draw >= POISSON_BOUNDS[count]:
                count += 1
            counts[i] = count
    return result


def mask_drawn_columns(
    const uint64_t[::1] seeds,
    const int64_t[::1] rounds,
    Py_ssize_t draw_count,
    Py_ssize_t column_count,
):
    """Mask the `draw_count` columns of each node's round; shape (nodes, columns)."""
    result = np.zeros((len(seeds), column_count), np.uint8)
    cdef uint8_t[:, ::1] mask = result
    cdef int32_t[::1] columns
    cdef Py_ssize_t node, i, start
    for node in range(seeds.shape[0]):
        columns, start = np.arange(column_count, dtype=np.int32), rounds[node] * draw_count
        for i in range(min(start + draw_count, column_count)):
            mask[node, draw_column(&columns[0], column_count, seeds[node], i)] = i >= start
    return result
