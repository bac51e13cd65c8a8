"""The `pca` plugin and its model."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from freeride import (
    Collect,
    Column,
    Data,
    InputError,
    Into,
    Matrix,
    Model,
    Pass,
    Steps,
    Sum,
    Task,
    UsageError,
    hookimpl,
    option,
)
from freeride_plugins._distances.scaling import STANDARDIZE_HELP
from freeride_plugins._distances.validation import check_values, take_valid_rows
from freeride_plugins._moments import (
    MAX_MOMENT,
    Estimate,
    check_arrays,
    count_moments,
    estimate_distribution,
    require_memory,
)
from freeride_plugins._moments.kernels.sums import project_rows, sum_moments
lazy from freeride_plugins.pca.reports import build_report

# Loadings that are equal but for rounding are a tie, which the first column wins.
_TIE_TOLERANCE = 1e-9


@dataclass
class PrincipalComponents(Model):
    """`predict` returns `(rows - mean) / scale @ components.T`."""

    #: Shape (columns,).
    mean: np.ndarray
    #: Shape (columns,): the standard deviations with `standardize`, and otherwise ones.
    scale: np.ndarray
    #: Shape (k, columns): orthonormal axes, each with its largest loading positive.
    components: np.ndarray
    #: Shape (k,), descending: the sample variance along each component.
    explained_variance: np.ndarray
    #: The sum of the scaled columns' sample variances.
    total_variance: float
    row_count: int

    def __post_init__(self) -> None:
        k, width = self.components.shape
        check_arrays(
            self, mean=(width,), scale=(width,), components=(k, width), explained_variance=(k,)
        )
        if not (self.scale > 0).all():
            raise ValueError("scale must be positive")

    @property
    def explained_variance_ratio(self) -> np.ndarray:
        """Each component's fraction of the total variance; 0 if all columns are constant."""
        return self.explained_variance / (self.total_variance or 1)

    def predict_chunk(self, chunk: Matrix) -> dict[str, np.ndarray]:
        check_values(chunk.values, chunk.start, self.input_columns)
        axes = np.ascontiguousarray(self.components / self.scale)
        projections = project_rows(chunk.values, np.ascontiguousarray(self.mean), axes)
        return {f"component_{index}": values for index, values in enumerate(projections)}

    def report_contents(self) -> Any:
        ratios = self.explained_variance_ratio
        return build_report(self, self.components, self.explained_variance, ratios, self.row_count)


@dataclass
class PCA:
    """Find the directions of largest variance in rows of numbers.

    Exact principal component analysis: one scan sums the covariance matrix, whose eigenvectors are
    the components. `freeride predict` projects rows onto them.
    """

    input: ClassVar = "matrix"
    result: ClassVar = PrincipalComponents
    example: ClassVar = "points.csv --k 2 -o pca.npz"
    checks_finite: ClassVar = True
    skips_ids: ClassVar = True

    k: int | None = option(None, "The number of components. Default: one for each column.")
    standardize: bool = option(False, STANDARDIZE_HELP)

    def __post_init__(self) -> None:
        if self.k is not None and self.k < 1:
            raise UsageError(f"--k must be at least 1, not {self.k}.")

    @hookimpl
    def iterate(self, data: Data) -> Steps[PrincipalComponents]:
        width = len(data.columns)
        if data.rows < 2 or not width:
            raise InputError(f"A variance needs 2 rows of numbers, but the input has {data.rows}.")
        if self.k is not None and self.k > width:
            raise UsageError(f"--k is {self.k}, but the input has only {width} columns.")
        require_memory(data.resources, count_moments(width, False), "Use fewer --columns")
        [shift] = yield from take_valid_rows(data, range(1))
        estimate = yield from _estimate_covariance(data, shift)
        if not estimate.is_accurate():
            shift = shift + estimate.offsets
            estimate = yield from _estimate_covariance(data, shift)
        is_scaled = self.standardize & (estimate.variances > 0)
        scale = np.where(is_scaled, np.sqrt(estimate.variances), 1.0)
        covariance = estimate.covariances / scale / scale[:, None] * (data.rows / (data.rows - 1))
        # In a pass, LAPACK runs on one thread of one rank, so its bits depend on neither count.
        reducer = Decompose(covariance, self.k or width)
        totals = yield Pass(reducer, {"axes": Collect()}, [0], "eigenvectors")
        [(variances, components)] = totals.axes
        total_variance = float(np.trace(covariance))
        if not total_variance:
            data.note("All columns are constant, so the components are arbitrary.")
        mean = shift + estimate.offsets
        return PrincipalComponents(mean, scale, components, variances, total_variance, data.rows)


def _estimate_covariance(data: Data, shift: np.ndarray) -> Steps[Estimate]:
    into = {"moments": Sum(count_moments(len(shift), False), float)}
    totals = yield Pass(SumMoments(shift, data.columns), into, title="covariances")
    return estimate_distribution(totals.moments, len(shift), False)


@dataclass
class SumMoments:
    shift: np.ndarray
    columns: tuple[Column, ...]

    @hookimpl
    def local_reduce(self, chunk: Matrix, into: Into) -> None:
        [moments] = sum_moments(chunk.values, self.shift[None], None, False, into.cancel)
        if not np.abs(moments).max() < MAX_MOMENT:
            check_values(chunk.values, chunk.start, self.columns)
        into.moments.add(..., moments)


@dataclass
class Decompose:
    covariance: np.ndarray
    k: int

    @hookimpl
    def local_reduce(self, chunk: Task, into: Into) -> None:
        eigenvalues, eigenvectors = np.linalg.eigh(self.covariance)
        variances = np.maximum(eigenvalues[::-1][: self.k], 0)
        components = eigenvectors.T[::-1][: self.k]
        magnitudes = np.abs(components)
        is_largest = magnitudes >= magnitudes.max(1, keepdims=True) - _TIE_TOLERANCE
        signs = np.sign(components[np.arange(self.k), is_largest.argmax(1)])
        # Adding 0 replaces -0.0.
        into.axes.add((variances, np.ascontiguousarray(components * signs[:, None] + 0.0)))
