"""Compares the inertia of the k-means++ initialization with scikit-learn's. Nothing is timed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import freeride
from benchmarks.harness import MarkdownTable, is_selected

SEEDS = range(20)
PASSES = 20


def generate_inputs() -> dict[str, tuple[np.ndarray, int]]:
    generator = np.random.default_rng(1)

    def generate_blobs(sizes: list[int], spread: float, width: int = 8) -> np.ndarray:
        centers = generator.normal(0, spread, (len(sizes), width))
        return np.repeat(centers, sizes, 0) + generator.normal(size=(sum(sizes), width))

    bulk = generate_blobs([4000] * 10, 5)
    mixed_scales = [
        bulk,
        generate_blobs([2000], 1e7),
        generate_blobs([2000], 1e4),
        generate_blobs([3] * 8, 200),
    ]
    return {
        "uniform, 16 columns": (generator.random((40_000, 16)), 32),
        "uniform, 2 columns": (generator.random((80_000, 2)), 16),
        "lognormal": (generator.lognormal(0, 1.5, (80_000, 4)), 30),
        "50 separate blobs": (generate_blobs([800] * 50, 5, 16), 50),
        "50 overlapping blobs": (generate_blobs([800] * 50, 1.2, 32), 50),
        "blobs of 200 to 10,000 rows": (generate_blobs([10_000 // n for n in range(1, 51)], 8), 50),
        "ten far blobs of 5 rows": (np.concatenate([bulk, generate_blobs([5] * 10, 300)]), 20),
        "far blobs of 3 rows behind farther ones": (np.concatenate(mixed_scales), 20),
    }


def measure_inertia(rows: np.ndarray, **start: Any) -> tuple[float, float, int]:
    """Return the initial inertia, the final inertia and the scan count of the initialization."""
    first = freeride.run("kmeans", rows, max_passes=0, **start)
    last = freeride.run("kmeans", rows, max_passes=PASSES, init=first.centers)
    scans = sum(each.title == "draw centers" for each in first.stats.by_pass)
    return first.inertia, last.inertia, scans


def main(filters: Sequence[str]) -> None:
    from sklearn.cluster import kmeans_plusplus

    columns = "Rows", "k", "Scans", "At the start", f"After {PASSES} passes"
    report = MarkdownTable("Mean inertia over that of scikit-learn's start", *columns)
    for name, (rows, k) in generate_inputs().items():
        if is_selected(name, filters):
            freeride_result = np.mean([measure_inertia(rows, k=k, seed=seed) for seed in SEEDS], 0)
            starts = (kmeans_plusplus(rows, k, random_state=seed)[0] for seed in SEEDS)
            peer_result = np.mean([measure_inertia(rows, init=centers) for centers in starts], 0)
            ratios = (f"{ratio:.3f}" for ratio in freeride_result[:2] / peer_result[:2])
            report.add_row(name, k, float(freeride_result[2]), *ratios)
