"""Brute-force oracles for distances, and numerically difficult inputs."""

import numpy as np
import pytest

# Each function takes a random generator and a shape.
DISTRIBUTIONS = {
    "uniform": lambda random, shape: random.random(shape),
    "ties": lambda random, shape: random.integers(3, size=shape) * 1.0,
    "near ties": lambda random, shape: random.integers(3, size=shape) + random.random(shape) * 1e-7,
    "offset": lambda random, shape: random.random(shape) + 1e9,
    "far clusters": lambda random, shape: (
        random.integers(3, size=(shape[0], 1)) * 1e5 + random.random(shape)
    ),
    "many magnitudes": lambda random, shape: (
        random.normal(size=shape) * 10.0 ** random.integers(-30, 30, (shape[0], 1))
    ),
    "outliers": lambda random, shape: (
        random.random(shape) * np.where(random.random((shape[0], 1)) < 0.02, 1e37, 1)
    ),
    "tiny": lambda random, shape: random.random(shape) * 1e-41,
    "equal": lambda random, shape: np.full(shape, 0.1),
}
parametrize_distribution = pytest.mark.parametrize("distribution", DISTRIBUTIONS)


def create_row_generator(distribution):
    """Return a function of a row count and a width that draws new rows from `distribution`."""
    random = np.random.default_rng(1)
    return lambda *shape, dtype=float: DISTRIBUTIONS[distribution](random, shape).astype(dtype)


def compute_squared_distances(rows, targets):
    """Return an array of shape (row count, target count), summed in the kernels' order."""
    squares = (rows[:, None].astype(float) - targets.astype(float)) ** 2
    grouped_width = rows.shape[1] // 8 * 8
    p = [sum(squares[..., column] for column in range(i, grouped_width, 8)) for i in range(8)]
    total = ((p[0] + p[4]) + (p[2] + p[6])) + ((p[1] + p[5]) + (p[3] + p[7]))
    return sum((squares[..., column] for column in range(grouped_width, rows.shape[1])), total)


def find_neighbours(rows, queries, k):
    """Return the indices and the distances of each query's `k` nearest `rows`."""
    distances = compute_squared_distances(queries, rows)
    indices = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return indices, np.sqrt(np.take_along_axis(distances, indices, 1))


def standardize(rows, reference):
    """Return `rows` as z-scores of the columns of `reference`. Constant ones are only shifted."""
    reference = reference.astype(float)
    return (rows - reference.mean(0)) / np.where(np.ptp(reference, 0) > 0, reference.std(0), 1)
