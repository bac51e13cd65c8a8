# freeride: vectorized
"""Greedy k-means++ on weighted points in memory."""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, log, sqrt
from libc.stdint cimport int64_t

from freeride_plugins._distances.kernels.exact cimport (
    BLOCK, DOUBLE_LANES, compute_block_distances, transpose_to_blocks
)
from freeride_plugins._distances.kernels.simd cimport vdouble, vmin_double

import numpy as np


def choose_centers(values, weights, Py_ssize_t k, generator):
    """Return `k` rows of `values`, or all distinct ones if fewer, and the total cost.

    A point's cost is its weight times its squared distance to the nearest chosen center. Each step
    draws a few points in proportion to their costs, and keeps the one that minimizes the total.
    """
    cdef Py_ssize_t trial_count, trial, block, best, center_count = 0, width = values.shape[1]
    cdef Py_ssize_t block_count = (len(values) + BLOCK - 1) // BLOCK
    cdef Py_ssize_t max_trials = count_trials(k - 1, k)
    cdef const double[:, ::1] quantiles = 1 - generator.random((k, max_trials))
    cdef const double[:, :, ::1] points = transpose_to_blocks(values)
    cdef const double[:, ::1] block_weights = transpose_to_blocks(weights[:, None])[:, 0]
    # The costs by block and their cumulative sums: the current ones, and those of each trial.
    cdef double[:, ::1] costs = np.full((block_count, BLOCK), INFINITY)
    cdef double[:, :, ::1] trial_costs = np.empty((max_trials, block_count, BLOCK))
    cdef double[::1] totals = np.zeros(block_count + 1)
    cdef double[:, ::1] trial_totals = np.zeros((max_trials, block_count + 1))
    cdef double[:, ::1] trial_points = np.empty((max_trials, width))
    cdef int64_t[::1] trial_indexes = np.empty(max_trials, np.int64)
    cdef int64_t[::1] center_indexes = np.empty(k, np.int64)
    cdef const double* draw_weights = &block_weights[0, 0]
    for block in range(block_count):
        totals[block + 1] = totals[block] + sum_block(&block_weights[block, 0])
    while center_count < k and totals[block_count] > 0:
        with nogil:
            trial_count, best = count_trials(center_count, k), 0
            for trial in range(trial_count):
                trial_indexes[trial] = draw_point(
                    draw_weights, &totals[0], quantiles[center_count, trial] * totals[block_count]
                )
                copy_point(&points[0, 0, 0], trial_indexes[trial], width, &trial_points[trial, 0])
            for block in range(block_count):
                for trial in range(trial_count):
                    trial_totals[trial, block + 1] = trial_totals[trial, block] + update_costs(
                        &points[block, 0, 0],
                        &trial_points[trial, 0],
                        width,
                        &block_weights[block, 0],
                        &costs[block, 0],
                        &trial_costs[trial, block, 0],
                    )
            for trial in range(trial_count):
                if trial_totals[trial, block_count] < trial_totals[best, block_count]:
                    best = trial
        costs[:], totals[:] = trial_costs[best], trial_totals[best]
        center_indexes[center_count] = trial_indexes[best]
        draw_weights, center_count = &costs[0, 0], center_count + 1
        PyErr_CheckSignals()
    return values[np.asarray(center_indexes[:center_count])].astype(float), totals[block_count]


cdef Py_ssize_t count_trials(Py_ssize_t center_count, Py_ssize_t k) noexcept nogil:
    """Later steps get more trials, since a draw seldom hits the few clusters without a center."""
    if center_count == 0:
        return 1
    return min(2 + <Py_ssize_t>(log(k) * 0.75 * sqrt(k / <double>(k - center_count))), 32)


cdef inline void copy_point(
    const double* points, Py_ssize_t point, Py_ssize_t width, double* out
) noexcept nogil:
    cdef Py_ssize_t column
    for column in range(width):
        out[column] = points[(point // BLOCK * width + column) * BLOCK + point % BLOCK]


cdef inline double update_costs(
    const double* points,
    const double* center,
    Py_ssize_t width,
    const double* weights,
    const double* costs,
    double* new_costs,
) noexcept nogil:
    """Set `new_costs` to a block's costs with `center` added, and return their sum."""
    cdef double distances[BLOCK]
    cdef int i
    compute_block_distances(points, BLOCK, center, width, distances)
    for i in range(BLOCK // DOUBLE_LANES):
        (<vdouble*>new_costs)[i] = vmin_double(
            (<vdouble*>distances)[i] * (<const vdouble*>weights)[i], (<const vdouble*>costs)[i]
        )
    return sum_block(new_costs)


cdef inline double sum_block(const double* terms) noexcept nogil:
    cdef const vdouble* parts = <const vdouble*>terms
    cdef double sums[8]
    cdef int i, step = 8 // DOUBLE_LANES
    for i in range(step):
        (<vdouble*>sums)[i] = (
            (parts[i] + parts[i + step]) + (parts[i + 2 * step] + parts[i + 3 * step])
        )
    return ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]))


cdef Py_ssize_t draw_point(
    const double* draw_weights, const double* totals, double target_sum
) noexcept nogil:
    """Return the point at which the cumulative sum of `draw_weights` reaches `target_sum`.

    `totals` holds that sum at the start of each block.
    """
    cdef Py_ssize_t point, selected = 0, block = 0
    while totals[block + 1] < target_sum or totals[block + 1] == 0:
        block += 1
    target_sum -= totals[block]
    for point in range(block * BLOCK, (block + 1) * BLOCK):
        if draw_weights[point] > 0:
            selected, target_sum = point, target_sum - draw_weights[point]
            if target_sum <= 0:
                break
    return selected
