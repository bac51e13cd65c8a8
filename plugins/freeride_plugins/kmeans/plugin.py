"""The `kmeans` plugin."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from freeride import Data, InputError, Matrix, Steps, UsageError, hookimpl, option
from freeride_plugins._distances import scaling
from freeride_plugins._distances.validation import open_option, take_valid_rows
from freeride_plugins.kmeans.assignment import Assigner, load_small_input
from freeride_plugins.kmeans.clusters import Clusters
from freeride_plugins.kmeans.lloyd import Solution, can_fill_empty_cluster, run_lloyd
from freeride_plugins.kmeans.seeding import seed_centers
from freeride_plugins.kmeans.silhouette import compute_silhouette, draw_silhouette_sample

DEFAULT_K = 8
# The kernel stores center indexes in float32, which is exact up to 2^24.
MAX_K = 16_000_000
# Beyond this, a weighted sum of squared distances could overflow.
MAX_WEIGHT = 1e15


@dataclass
class KMeans:
    """Cluster rows of numbers around k centers.

    Lloyd's algorithm with k-means++ initialization. Every row is assigned to its exactly nearest
    center, and the center of an empty cluster moves to the row farthest from all other centers.
    """

    input: ClassVar = "matrix"
    result: ClassVar = Clusters
    example: ClassVar = "points.csv --k 8 -o clusters.parquet"
    checks_finite: ClassVar = True
    skips_ids: ClassVar = True

    k: int | None = option(None, f"The number of clusters: {DEFAULT_K}, or the rows of --init.")
    init: str | Any = option("kmeans++", "kmeans++, or a file of centers.", metavar="START")
    max_passes: int = option(300, "The maximum number of center updates.")
    tolerance: float = option(
        1e-4, "Stop when the centers' total squared shift is this fraction of the mean variance."
    )
    seed: int = option(0, "The random seed of kmeans++.")
    standardize: bool = option(False, scaling.STANDARDIZE_HELP)
    restarts: int = option(
        1, "Run with this many seeds from --seed on, and keep the lowest inertia."
    )
    max_k: int | None = option(
        None, "Try each k from --k (default 2) to this, and keep the highest silhouette."
    )
    silhouette_rows: int = option(2000, "With --max-k: the sample size for the silhouette.")
    weight: str | Any = option(None, "The column of row weights.", metavar="COLUMN")

    def __post_init__(self) -> None:
        if self.k is not None and not 1 <= self.k <= MAX_K:
            raise UsageError(f"--k must be from 1 to {MAX_K:,}, not {self.k}.")
        for flag, value, minimum in [
            ("--max-passes", self.max_passes, 0),
            ("--tolerance", self.tolerance, 0),
            ("--seed", self.seed, 0),
            ("--restarts", self.restarts, 1),
            ("--silhouette-rows", self.silhouette_rows, 3),
        ]:
            if value is None or not minimum <= value < math.inf:
                raise UsageError(f"{flag} must be a number of at least {minimum}, not {value}.")
        is_method_name = isinstance(self.init, str) and self.init.isidentifier()
        if self.init is None or (is_method_name and not Path(self.init).exists()):
            raise UsageError(f"--init must be kmeans++ or a file of centers, not {self.init!r}.")
        if not self._uses_plus_plus and (self.restarts > 1 or self.max_k is not None):
            raise UsageError("--restarts and --max-k need kmeans++: remove --init.")
        if self.max_k is not None and self.weight is not None:
            raise UsageError("--max-k compares unweighted silhouettes: remove it or --weight.")
        if self.max_k is not None and not 2 <= (min_k := self.k or 2) <= self.max_k:
            raise UsageError(
                f"A silhouette needs 2 <= --k <= --max-k, but they are {min_k} and {self.max_k}."
            )

    @property
    def _uses_plus_plus(self) -> bool:
        return isinstance(self.init, str) and self.init in ("kmeans++", "k-means++")

    @hookimpl
    def iterate(self, data: Data) -> Steps[Clusters]:
        if not data.rows or not data.columns:
            raise InputError("The input has no rows of numbers to cluster.")
        initial = None if self._uses_plus_plus else open_option(data, self.init, "--init")
        k_values = self._resolve_k_values(data, initial)
        if self.weight is not None:
            data = data.map(_check_weights)
        scaler = (yield from scaling.fit_scaler(data)) if self.standardize else None
        data = scaling.standardize_data(data, scaler)
        if initial is not None:
            initial = scaling.standardize_data(initial, scaler, "--init")
        metadata: dict[str, Any] = {}
        if self.max_k is None:
            solution = yield from self._fit(data, k_values[0], initial)
        else:
            solution, metadata["scores"] = yield from self._select_k(data, k_values)
        _add_convergence_notes(data, solution)
        if scaler is None:
            deviations = yield from _compute_deviations(data, solution)
            scaling.report_dominant_column(data, deviations)
            metadata["standard_deviations"] = deviations.tolist()
        else:
            solution = yield from _restore_units(data, solution, scaler, self.weight is not None)
            metadata |= scaler.to_metadata()
        if self.weight is not None:
            metadata["weights"] = solution.totals.sizes.tolist()
        return Clusters.from_solution(data.columns, solution, metadata)

    def _fit(self, data: Data, k: int, initial: Data | None = None) -> Steps[Solution]:
        """Run Lloyd's algorithm from each initialization, and return the lowest inertia."""
        rows = yield from load_small_input(data, k)
        is_weighted = self.weight is not None
        best: Solution | None = None
        for seed in range(self.seed, self.seed + self.restarts):
            if initial is None:
                centers = yield from seed_centers(data, rows, k, seed, is_weighted)
            else:
                centers = yield from take_valid_rows(initial, range(k), "--init")
            solution = yield from run_lloyd(
                Assigner(data, rows, is_weighted), centers, self.max_passes, float(self.tolerance)
            )
            if best is None or solution.inertia < best.inertia:
                best = solution
        assert best is not None
        return best

    def _select_k(self, data: Data, k_values: range) -> Steps[tuple[Solution, list[Any]]]:
        """Return the solution with the highest silhouette, and the scores of all `k_values`."""
        sample = yield from draw_silhouette_sample(data, self.silhouette_rows, self.seed)
        scores, best_silhouette = [], -math.inf
        for k in k_values:
            solution = yield from self._fit(data, k)
            silhouette = yield from compute_silhouette(sample, solution.centers)
            scores.append({"k": k, "inertia": solution.inertia, "silhouette": silhouette})
            data.note(f"k = {k}: inertia {solution.inertia:.6g}, silhouette {silhouette:.3f}")
            if silhouette > best_silhouette:
                best, best_silhouette = solution, silhouette
        data.note(f"The result has k = {len(best.centers)}, which has the highest silhouette.")
        return best, scores

    def _resolve_k_values(self, data: Data, initial: Data | None) -> range:
        default_k = DEFAULT_K if self.max_k is None else 2
        k = (self.k or default_k) if initial is None else initial.rows
        if self.k not in (None, k):
            raise UsageError(f"--k is {self.k}, but --init holds {k:,} centers.")
        flag, max_k = ("--k", k) if self.max_k is None else ("--max-k", self.max_k)
        if not 1 <= max_k <= min(data.rows, MAX_K):
            raise UsageError(
                f"Cannot make {max_k:,} clusters of {data.rows:,} rows. Change {flag}."
            )
        return range(k, max_k + 1)


def _check_weights(chunk: Matrix) -> Matrix:
    if chunk.weights is not None and chunk.weights.max(initial=0) > MAX_WEIGHT:
        row = int((chunk.weights > MAX_WEIGHT).argmax())
        raise InputError(
            f"The weight of row {chunk.start + row + 1:,} is {chunk.weights[row]:g}, but may be at "
            f"most {MAX_WEIGHT:g}. Divide all weights by a constant."
        )
    return chunk


def _compute_deviations(data: Data, solution: Solution) -> Steps[np.ndarray]:
    if solution.origin is None:
        return (yield from scaling.fit_scaler(data)).deviations
    moments, total_weight = solution.totals.moments, solution.totals.sizes.sum()
    return scaling.Scaler.from_moments(moments, solution.origin, total_weight).deviations


def _restore_units(
    data: Data, solution: Solution, scaler: scaling.Scaler, is_weighted: bool
) -> Steps[Solution]:
    """Convert the centers to the input's units. `data` is standardized."""
    centers = scaler.inverse_transform(solution.centers)
    # The conversion rounds the centers, so assign again to get the sizes that `predict` gives.
    assigner = Assigner(data, None, is_weighted)
    totals = yield from assigner.assign_rows(scaler.transform(centers), sums=False, inertias=True)
    return replace(solution, centers=centers, totals=totals, origin=None)


def _add_convergence_notes(data: Data, solution: Solution) -> None:
    centers, totals = solution.centers, solution.totals
    if solution.pass_count and not solution.is_converged:
        data.note(f"The centers were still moving after --max-passes {solution.pass_count}.")
    if empty_count := np.count_nonzero(totals.sizes == 0):
        is_fillable = can_fill_empty_cluster(centers, totals)
        cause = "more passes may help" if is_fillable else "the input has too few distinct rows"
        data.note(f"{empty_count} of the {len(centers)} clusters have no rows: {cause}.")
