"""k-means++ initialization: on all rows of a small input, otherwise on a weighted sample.

The constants here define the initial centers for a seed, so none is a tuning parameter.
"""

from dataclasses import dataclass
from itertools import count

import numpy as np

from freeride import Collect, Data, Into, Matrix, Pass, Steps, Sum, Totals, hookimpl
from freeride_plugins._distances.kernels.targets import Targets
from freeride_plugins._distances.validation import take_valid_rows
from freeride_plugins.kmeans.assignment import assign_chunk, load_rows
from freeride_plugins.kmeans.farthest import FindFarthestRows, TopKRows
from freeride_plugins.kmeans.kernels.assignment import Assignment
from freeride_plugins.kmeans.kernels.plus_plus import choose_centers

# The input is sampled if row count * (k + 50) * (column count + 4) reaches this.
MIN_SAMPLED_SIZE = 30_000_000
SAMPLE_ROWS_PER_CENTER, EXTRA_SAMPLE_ROWS = 8, 512
# A sample can miss rows whose cost is below its threshold. It is accepted if that threshold is
# within this factor of the one that a sample for the new centers would have.
MAX_THRESHOLD_RATIO = 3
MAX_SCANS = 8


def seed_centers(
    data: Data, rows: Matrix | None, k: int, seed: int, is_weighted: bool = False
) -> Steps[np.ndarray]:
    """Return `k` initial centers, with duplicates if `data` has fewer distinct rows.

    `rows` holds all of `data` if that is already loaded. It only saves a pass.
    """
    generator, width = np.random.default_rng(seed), len(data.columns)
    if data.rows * (k + 50) * (width + 4) >= MIN_SAMPLED_SIZE:
        centers = yield from _seed_from_samples(data, k, generator, is_weighted)
    else:
        if rows is None:
            rows = yield from load_rows(data)
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        centers, _ = choose_centers(rows.values, weights, k, generator)
    return np.resize(centers, (k, width))


def _seed_from_samples(
    data: Data, k: int, generator: np.random.Generator, is_weighted: bool
) -> Steps[np.ndarray]:
    sample_size, width = SAMPLE_ROWS_PER_CENTER * k + EXTRA_SAMPLE_ROWS, len(data.columns)
    # Each thread draws a sample, and merging one takes up to three float64 copies.
    data.resources.require(
        3 * 8 * width * min(sample_size * data.resources.threads, data.rows),
        "The sample for kmeans++",
        "Use fewer --threads, give centers with --init",
    )
    if is_weighted:
        first_row = yield from _draw_weighted_row(data, int(generator.integers(2**63)))
    else:
        first_row = int(generator.integers(data.rows))
    centers = yield from take_valid_rows(data, range(first_row, first_row + 1))
    for scan_count in count(1):
        previous = Targets(centers)
        reducer = SampleRows(previous, data.columns, int(generator.integers(2**63)))
        into = {
            "leaders": TopKRows.create_empty(sample_size + 1, width),
            "sizes": Sum(len(centers), float if is_weighted else int),
        }
        totals = yield Pass(reducer, into, data, "draw centers")
        row_weights = 1.0
        if is_weighted:
            row_weights = (yield from data.take(totals.leaders.row_indexes[:sample_size])).weights
        points, weights = _compute_weighted_sample(previous, totals, sample_size, row_weights)
        centers, cost = choose_centers(points, weights, k, generator)
        is_accurate = totals.leaders.threshold * sample_size <= MAX_THRESHOLD_RATIO * cost
        if is_accurate or (scan_count >= MAX_SCANS and len(centers) <= len(previous)):
            break
    return centers


def _draw_uniforms(chunk: Matrix, seed: int) -> np.ndarray:
    """Return a number in (0, 1] for each row. It depends on the row's index, not on the chunks."""
    uniforms = np.random.Generator(np.random.PCG64(seed).advance(chunk.start)).random(len(chunk))
    return np.subtract(1, uniforms, out=uniforms)


def _draw_weighted_row(data: Data, seed: int) -> Steps[int]:
    totals = yield Pass(DrawWeightedRow(seed), {"candidates": Collect()}, data, "draw a row")
    return int(min(totals.candidates)[1])


@dataclass
class DrawWeightedRow:
    """The row with the least exponential variate / weight is drawn in proportion to its weight."""

    seed: int

    @hookimpl
    def local_reduce(self, chunk: Matrix, into: Into) -> None:
        assert chunk.weights is not None
        rows = np.flatnonzero(chunk.weights)
        if len(rows):
            variates = -np.log(_draw_uniforms(chunk, self.seed))
            keys = variates[rows] / chunk.weights[rows]
            best = int(keys.argmin())
            into.candidates.add((float(keys[best]), chunk.start + int(rows[best])))


@dataclass
class SampleRows(FindFarthestRows):
    """Samples rows by their squared distance to the centers, and counts each center's rows.

    This is priority sampling: it selects the rows with the highest distance / uniform, and so
    needs no earlier pass for the sum of the distances.
    """

    seed: int

    @hookimpl
    def local_reduce(self, chunk: Matrix, into: Into) -> None:
        if assignment := assign_chunk(chunk, self.centers, self.columns, into.cancel):
            keys, sizes = _draw_uniforms(chunk, self.seed), assignment.sizes
            np.divide(assignment.distances, keys, out=keys)
            if chunk.weights is not None:
                keys *= chunk.weights
                sizes = np.bincount(assignment.labels, chunk.weights, len(sizes))
            into.sizes.add(..., sizes)
            into.leaders = into.leaders.merge_chunk(chunk, keys)


def _compute_weighted_sample(
    centers: Targets, totals: Totals, sample_size: int, row_weights: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """Return `centers` and the sampled rows, and the row weight that each represents.

    `row_weights` are those of the sampled rows, or 1 for all.
    """
    rows = totals.leaders.values[:sample_size]
    assignment = Assignment(rows, centers, distances=True)
    assignment.run()
    labels = assignment.labels
    # The inverse of the inclusion probability, limited to the size of the row's cluster.
    weights = totals.leaders.threshold / assignment.distances
    weights = np.clip(weights, row_weights, totals.sizes[labels])
    # Rows near a center are seldom sampled, so the center represents the remaining rows.
    remainders = totals.sizes - np.bincount(labels, weights, len(centers))
    center_weights = np.maximum(remainders, np.min(row_weights, initial=totals.sizes.max()))
    return np.concatenate([centers.values, rows]), np.concatenate([center_weights, weights])
