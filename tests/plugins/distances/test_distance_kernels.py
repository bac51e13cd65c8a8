import os
import subprocess
import sys

import numpy as np
import pytest
from support.distances import (
    compute_squared_distances,
    create_row_generator,
    find_neighbours,
    parametrize_distribution,
)

import freeride
from freeride.simd import get_supported_levels
from freeride_plugins._distances.kernels.targets import Targets
from freeride_plugins.kmeans.kernels.assignment import Assignment
from freeride_plugins.kmeans.kernels.pairwise import compute_pairwise_distances
from freeride_plugins.kmeans.kernels.plus_plus import choose_centers
from freeride_plugins.knn.kernels import top_k
from freeride_plugins.knn.kernels.kd_tree import KdTree
from freeride_plugins.knn.kernels.scan import scan_rows

NOT_CANCELLED = np.zeros(1, np.int32)
parametrize_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])
WIDTHS_AND_COUNTS = [(1, 1), (2, 70), (3, 9), (4, 16), (7, 33), (8, 2), (21, 37), (130, 24)]


def check_assignment(rows, centers):
    assignment = Assignment(rows, Targets(centers), distances=True, margins=True)
    assert assignment.run(NOT_CANCELLED)
    distances = compute_squared_distances(rows, centers)
    assert np.array_equal(assignment.labels, distances.argmin(1))
    assert np.array_equal(assignment.distances, distances.min(1))
    if len(centers) > 1:
        best, second = np.sqrt(np.sort(distances, axis=1)[:, :2]).T
        assert (assignment.margins <= second - best).all()


def check_buffers(buffers, k, rows, queries):
    buffers = top_k.select_nearest(buffers, k)
    indices, distances = find_neighbours(rows, queries, k)
    assert np.array_equal(buffers["row"], indices + 1000)
    assert np.array_equal(np.sqrt(buffers["distance"]), distances)


def check_scan(rows, queries, k=6):
    buffers = top_k.create_buffers(len(queries), k)
    # Scan the later rows first, so that insertion order cannot resolve ties correctly.
    assert scan_rows(rows[100:], 1100, None, Targets(queries), buffers, k, NOT_CANCELLED)
    assert scan_rows(rows[:100], 1000, None, Targets(queries), buffers, k, NOT_CANCELLED)
    check_buffers(buffers, k, rows, queries)


@parametrize_dtype
@parametrize_distribution
def test_assignment_matches_brute_force(distribution, dtype):
    generate_rows = create_row_generator(distribution)
    for width, k in WIDTHS_AND_COUNTS:
        check_assignment(generate_rows(301, width, dtype=dtype), generate_rows(k, width))


@parametrize_dtype
@parametrize_distribution
def test_scan_matches_brute_force(distribution, dtype):
    generate_rows = create_row_generator(distribution)
    for width, count in WIDTHS_AND_COUNTS:
        check_scan(generate_rows(301, width, dtype=dtype), generate_rows(count, width), count)


@pytest.mark.parametrize("k", [1, 20, 45])
@parametrize_distribution
def test_initial_bounds_exclude_no_neighbour(distribution, k):
    generate_rows = create_row_generator(distribution)
    for width in 3, 21:
        rows, queries = generate_rows(700, width, dtype=np.float32), generate_rows(25, width)
        buffers = top_k.create_buffers(len(queries), k)
        # After a few rows the buffers are partly filled, and still have no bound.
        assert scan_rows(
            rows[: k // 2 + 1], 1000, None, Targets(queries), buffers, k, NOT_CANCELLED
        )
        assert scan_rows(
            rows[k // 2 + 1 :], 1001 + k // 2, None, Targets(queries), buffers, k, NOT_CANCELLED
        )
        check_buffers(buffers, k, rows, queries)


@parametrize_dtype
def test_pairwise_distances_match_brute_force(dtype):
    random = np.random.default_rng(4)
    for width, k in WIDTHS_AND_COUNTS:
        rows, centers = random.random((9, width), dtype), random.random((k, width))
        expected = np.sqrt(compute_squared_distances(rows, centers)).astype(dtype)
        assert np.array_equal(compute_pairwise_distances(rows, centers, NOT_CANCELLED), expected)


@pytest.mark.parametrize("width", [2, 19])
def test_plus_plus_matches_naive_implementation(width):
    random, k = np.random.default_rng(5), 9
    points, weights = random.random((150, width)), random.integers(1, 9, 150) * 1.0
    trials = [1] + [2 + int(np.log(k) * 0.75 * (k / (k - step)) ** 0.5) for step in range(1, k)]
    quantiles = 1 - np.random.default_rng(6).random((k, trials[-1]))
    pair_costs = compute_squared_distances(points, points) * weights
    costs, chosen = np.full(150, np.inf), []
    for step in range(k):
        cumulative_costs = np.cumsum(costs if step else weights)
        drawn = np.searchsorted(
            cumulative_costs, quantiles[step, : trials[step]] * cumulative_costs[-1]
        )
        chosen.append(drawn[np.minimum(pair_costs[drawn], costs).sum(1).argmin()])
        costs = np.minimum(pair_costs[chosen[-1]], costs)
    centers, cost = choose_centers(points, weights, k, np.random.default_rng(6))
    assert np.array_equal(centers, points[chosen])
    assert cost == pytest.approx(costs.sum())


@pytest.mark.parametrize("width", [1, 2, 5, 11])
@pytest.mark.parametrize("k", [3, 40])
@parametrize_distribution
def test_kd_tree_matches_brute_force(distribution, width, k):
    generate_rows = create_row_generator(distribution)
    rows, queries = generate_rows(600 + 15 * width**2, width), generate_rows(20, width)
    buffers = top_k.create_buffers(len(queries), k)
    KdTree(rows[7:], 1007, None).search(queries, buffers, k, NOT_CANCELLED)
    KdTree(rows[:0], 1000, None).search(queries, buffers, k, NOT_CANCELLED)
    KdTree(rows[:7], 1000, None).search(queries, buffers, k, NOT_CANCELLED)
    check_buffers(buffers, k, rows, queries)


@parametrize_dtype
@pytest.mark.parametrize("target_scale", [1e-170, 1e-50, 1e-20, 1, 1e20, 1e45, 1e139])
def test_rows_and_targets_of_different_scales(dtype, target_scale):
    random = np.random.default_rng(2)
    targets = random.uniform(-1, 1, (25, 13)) * target_scale
    for scale in [1e-170, 1e-40, 1e-10, 1e10, 1e38] + [1e139] * (dtype is np.float64):
        rows = (random.uniform(-1, 1, (150, 13)) * scale).astype(dtype)
        check_assignment(rows, targets)
        check_scan(rows, targets)


@pytest.mark.parametrize("spread", [1e-3, 1e-4, 1e-5, 1e-6, 1e-7])
@pytest.mark.parametrize("width", [3, 12, 100])
def test_near_ties_at_each_rounding_error(width, spread):
    random = np.random.default_rng(3)
    near_duplicates = np.repeat(random.normal(size=(40, width)), 8, axis=0)
    near_duplicates += random.normal(size=near_duplicates.shape) * spread
    others = random.normal(size=(48, width))
    check_assignment(others, near_duplicates)
    check_scan(random.permutation(near_duplicates), others)


def test_cancelled_kernel_stops():
    rows, cancel = np.ones((100, 2)), np.ones(1, np.int32)
    buffers = top_k.create_buffers(100, 1)
    assert not Assignment(rows, Targets(rows)).run(cancel)
    scan_rows(rows, 0, None, Targets(rows), buffers, 1, cancel)
    KdTree(rows, 0, None).search(rows, buffers, 1, cancel)
    assert np.array_equal(buffers, top_k.create_buffers(100, 1))


OTHER_LEVELS = [level for level in get_supported_levels() if level != freeride.vector_level()]


@pytest.mark.parametrize("level", OTHER_LEVELS)
def test_other_vector_levels_pass_these_tests(level):
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "not other_vector_levels"]
    env = os.environ | {"FREERIDE_VECTOR": level}
    process = subprocess.run(command, env=env, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
