"""Lloyd's algorithm: assign each row to its nearest center, move each center to its mean."""

import math
from dataclasses import dataclass

import numpy as np

from freeride import Data, Pass, Steps, Totals
from freeride_plugins._distances.kernels.targets import Targets
from freeride_plugins.kmeans.assignment import Assigner
from freeride_plugins.kmeans.farthest import FindFarthestRows, TopKRows


@dataclass
class Solution:
    centers: np.ndarray
    #: Those of the assignment to `centers`.
    totals: Totals
    pass_count: int
    is_converged: bool
    #: The origin of `totals.moments`; None if there was no update.
    origin: np.ndarray | None

    @property
    def row_counts(self) -> np.ndarray:
        """By cluster. With row weights, `totals.sizes` holds the sums of those instead."""
        return getattr(self.totals, "row_counts", self.totals.sizes)

    @property
    def inertia(self) -> float:
        return math.fsum(self.totals.inertias)


def run_lloyd(
    assigner: Assigner, centers: np.ndarray, max_passes: int, tolerance: float
) -> Steps[Solution]:
    """Update `centers` until their shift is within `tolerance`, at most `max_passes` times."""
    totals = yield from assigner.assign_rows(
        centers, sums=True, inertias=tolerance > 0 or max_passes == 0
    )
    max_shift = tolerance * compute_mean_variance(centers, totals) if tolerance else 0
    pass_count, is_converged, origin = 0, False, None
    while pass_count < max_passes and not is_converged:
        pass_count += 1
        previous, centers = centers, (yield from update_centers(assigner.data, centers, totals))
        is_stable = bool(np.square(centers - previous).sum() <= max_shift)
        is_last = pass_count == max_passes
        # Only a step that may be the final one needs the statistics of the result.
        origin = centers[totals.sizes.argmax()] if is_stable or is_last else None
        totals = yield from assigner.assign_rows(
            centers, sums=not is_last, inertias=is_stable or is_last, origin=origin
        )
        is_converged = is_stable and not can_fill_empty_cluster(centers, totals)
    return Solution(centers, totals, pass_count, is_converged, origin)


def update_centers(data: Data, centers: np.ndarray, totals: Totals) -> Steps[np.ndarray]:
    """Return each cluster's mean. Empty clusters get the rows farthest from the other means."""
    sizes = totals.sizes[:, None]
    if sizes.all():
        return totals.sums / sizes
    updated = np.divide(totals.sums, sizes, out=centers.copy(), where=sizes > 0)
    empty_clusters = np.flatnonzero(totals.sizes == 0)
    reducer = FindFarthestRows(Targets(updated[totals.sizes > 0]), data.columns)
    into = {"leaders": TopKRows.create_empty(len(empty_clusters), centers.shape[1])}
    farthest = (yield Pass(reducer, into, data, "fill empty clusters")).leaders
    rows = farthest.values[farthest.keys > _get_rounding_bound(farthest.values)]
    updated[empty_clusters[: len(rows)]] = rows
    return updated


def compute_mean_variance(centers: np.ndarray, totals: Totals) -> float:
    """Return the mean variance of the columns, from that within and that between the clusters."""
    has_rows = totals.sizes > 0
    sizes, row_count = totals.sizes[has_rows], totals.sizes.sum()
    means = totals.sums[has_rows] / sizes[:, None]
    shifts = sizes * np.square(means - centers[has_rows]).sum(1)
    # For a very distant center this cancels. An underestimate only causes more passes.
    within = np.maximum(totals.inertias[has_rows] * (1 - 1e-11) - shifts, 0)
    between = sizes * np.square(means - totals.sums.sum(0) / row_count).sum(1)
    return float((within + between).sum() / (row_count * centers.shape[1]))


def can_fill_empty_cluster(centers: np.ndarray, totals: Totals) -> bool:
    """Return whether a cluster is empty while some row differs from its center."""
    if totals.sizes.all():
        return False
    return bool((totals.inertias > totals.sizes * _get_rounding_bound(centers)).any())


def _get_rounding_bound(points: np.ndarray) -> np.ndarray:
    """Return the squared distance by which the mean of copies of each point may differ from it."""
    return np.square(points * 2.0**-50, dtype=float).sum(1)
