"""The `gaussian-mixture` plugin."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np

from freeride import (
    Column,
    Data,
    InputError,
    Into,
    Matrix,
    Pass,
    Steps,
    Sum,
    UsageError,
    hookimpl,
    option,
)
from freeride_plugins._distances.validation import check_values, open_option, take_valid_rows
from freeride_plugins._moments import (
    MAX_MOMENT,
    count_moments,
    estimate_distribution,
    require_memory,
)
from freeride_plugins._moments.kernels.sums import sum_moments
from freeride_plugins.gaussian_mixture.model import Mixture
lazy from freeride_plugins.kmeans.assignment import Assigner, load_small_input
lazy from freeride_plugins.kmeans.lloyd import run_lloyd
lazy from freeride_plugins.kmeans.seeding import seed_centers

DEFAULT_K = 8
#: Added to the diagonal of each covariance.
REGULARIZATION = 1e-6
_KMEANS_MAX_PASSES, _KMEANS_TOLERANCE = 300, 1e-4


@dataclass
class GaussianMixture:
    """Fit a mixture of k Gaussians to rows of numbers.

    Expectation maximization, initialized by k-means. A pass is one E-step and one M-step.
    `freeride predict` gives each row's most likely component and its log-likelihood.
    """

    input: ClassVar = "matrix"
    result: ClassVar = Mixture
    example: ClassVar = "points.csv --k 3 -o mixture.npz"
    checks_finite: ClassVar = True
    skips_ids: ClassVar = True

    k: int | None = option(None, f"The number of components: {DEFAULT_K}, or the rows of --init.")
    covariance: Literal["full", "diagonal"] = option("full", "The form of the covariances.")
    init: str | Any = option(None, "The initial means. Default: k-means.", metavar="FILE")
    max_passes: int = option(100, "The maximum number of EM steps.")
    tolerance: float = option(1e-3, "Stop when the mean log-likelihood changes by less than this.")
    seed: int = option(0, "The random seed of k-means.")

    def __post_init__(self) -> None:
        for flag, value, minimum in [
            ("--k", 1 if self.k is None else self.k, 1),
            ("--max-passes", self.max_passes, 0),
            ("--tolerance", self.tolerance, 0),
            ("--seed", self.seed, 0),
        ]:
            if not minimum <= value < math.inf:
                raise UsageError(f"{flag} must be a number of at least {minimum}, not {value}.")

    @hookimpl
    def iterate(self, data: Data) -> Steps[Mixture]:
        mixture = yield from self._initialize(data)
        pass_count, previous, is_converged = 0, -math.inf, False
        while pass_count < self.max_passes and not is_converged:
            mixture, log_likelihood = yield from run_em_step(data, mixture)
            is_converged = bool(abs(log_likelihood - previous) < self.tolerance)
            pass_count, previous = pass_count + 1, log_likelihood
        if pass_count and not is_converged:
            data.note(f"The log-likelihood was still changing after --max-passes {pass_count}.")
        if empty_count := np.count_nonzero(mixture.weights == 0):
            data.note(f"{empty_count} of the {len(mixture.weights)} components have weight 0.")
        into = {"log_likelihood": Sum((), float)}
        totals = yield Pass(ExpectationStep(mixture, data.columns), into, title="log-likelihood")
        return replace(
            mixture,
            log_likelihood=float(totals.log_likelihood) / data.rows,
            row_count=data.rows,
            passes=pass_count,
            converged=is_converged,
        )

    def _initialize(self, data: Data) -> Steps[Mixture]:
        if not data.rows or not data.columns:
            raise InputError("The input has no rows of numbers to fit.")
        initial = None if self.init is None else open_option(data, self.init, "--init")
        k = (self.k or DEFAULT_K) if initial is None else initial.rows
        if self.k not in (None, k):
            raise UsageError(f"--k is {self.k}, but --init holds {k:,} means.")
        if not 1 <= k <= data.rows:
            raise UsageError(f"Cannot fit {k:,} components to {data.rows:,} rows. Change --k.")
        width, is_diagonal = len(data.columns), self.covariance == "diagonal"
        advice = "Lower --k" if is_diagonal else "Lower --k, use --covariance diagonal"
        require_memory(data.resources, k * count_moments(width, is_diagonal), advice)
        if initial is None:
            means = yield from _run_kmeans(data, k, self.seed)
        else:
            means = yield from take_valid_rows(initial, range(k), "--init")
        identities = np.ones((k, width)) if is_diagonal else np.tile(np.eye(width), (k, 1, 1))
        mixture = Mixture(np.full(k, 1 / k), means, identities)
        if initial is None:
            # Under identity covariances, the most likely component is the nearest center.
            mixture, _ = yield from run_em_step(data, mixture, is_hard=True)
        return mixture


def _run_kmeans(data: Data, k: int, seed: int) -> Steps[np.ndarray]:
    rows = yield from load_small_input(data, k)
    centers = yield from seed_centers(data, rows, k, seed)
    assigner = Assigner(data, rows)
    return (yield from run_lloyd(assigner, centers, _KMEANS_MAX_PASSES, _KMEANS_TOLERANCE)).centers


def run_em_step(
    data: Data, mixture: Mixture, is_hard: bool = False
) -> Steps[tuple[Mixture, float]]:
    """Return the updated mixture, and the mean log-likelihood under the given one."""
    (k, width), is_diagonal = mixture.means.shape, mixture.is_diagonal
    into = {
        "log_likelihood": Sum((), float),
        "moments": Sum((k, count_moments(width, is_diagonal)), float),
    }
    means = np.ascontiguousarray(mixture.means)
    # The moments are summed about the old means. If one moved too far, they are summed again.
    for _ in range(2):
        reducer = ExpectationStep(mixture, data.columns, means, is_hard)
        totals = yield Pass(reducer, into, title="EM step")
        estimate = estimate_distribution(totals.moments, width, is_diagonal)
        means = means + estimate.offsets
        if estimate.is_accurate(REGULARIZATION):
            break
    covariances = estimate.covariances + REGULARIZATION * (1 if is_diagonal else np.eye(width))
    weights = estimate.weights / math.fsum(estimate.weights)
    return Mixture(weights, means, covariances), float(totals.log_likelihood) / data.rows


@dataclass
class ExpectationStep:
    """Sums the log-likelihoods and, given `shifts`, each component's moments about its shift."""

    mixture: Mixture
    columns: tuple[Column, ...]
    shifts: np.ndarray | None = None
    is_hard: bool = False

    @hookimpl
    def local_reduce(self, chunk: Matrix, into: Into) -> None:
        is_diagonal, log_likelihood, moments = self.mixture.is_diagonal, 0.0, np.zeros(())
        slices = self.mixture.compute_posteriors(chunk, self.columns, self.is_hard)
        for values, weights, log_likelihoods in slices:
            if into.cancel[0]:
                return
            log_likelihood += log_likelihoods.sum()
            if self.shifts is not None:
                sums = sum_moments(values, self.shifts, weights, is_diagonal, into.cancel)
                moments = moments + sums
        if not np.abs(moments).max() < MAX_MOMENT:
            check_values(chunk.values, chunk.start, self.columns)
        into.log_likelihood.add((), log_likelihood)
        if self.shifts is not None:
            into.moments.add(..., moments)
