"""Column statistics: `--standardize`, and the note that suggests it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from freeride import Column, Data, Into, Matrix, Pass, Steps, Sum, hookimpl
from freeride_plugins._distances.kernels.scaling import standardize_rows, sum_moments
from freeride_plugins._distances.validation import check_values

STANDARDIZE_HELP = "Scale each column to mean 0 and standard deviation 1."
# A column dominates if it has this fraction of the total variance, and this multiple of the median
# standard deviation.
MIN_DOMINANT_FRACTION, MIN_DOMINANT_RATIO = 0.5, 10


@dataclass(frozen=True)
class Scaler:
    """Each column's mean and population standard deviation. A constant column is only shifted."""

    means: np.ndarray
    deviations: np.ndarray

    @classmethod
    def from_moments(cls, moments: np.ndarray, origin: np.ndarray, total_weight: float) -> Self:
        """`moments` comes from `sum_moments`. An `origin` among the rows limits cancellation."""
        offsets, mean_squares = moments / total_weight
        return cls(origin + offsets, np.sqrt(np.maximum(mean_squares - offsets * offsets, 0)))

    @classmethod
    def from_rows(cls, rows: np.ndarray) -> Self:
        origin = rows[0].astype(float)
        return cls.from_moments(sum_moments(rows, origin), origin, len(rows))

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> Self:
        return cls(*(np.array(metadata[key], float) for key in ("means", "standard_deviations")))

    def to_metadata(self) -> dict[str, Any]:
        return {"means": self.means.tolist(), "standard_deviations": self.deviations.tolist()}

    @property
    def _scales(self) -> np.ndarray:
        return np.where(self.deviations > 0, self.deviations, 1.0)

    def transform(self, rows: np.ndarray) -> np.ndarray:
        return standardize_rows(rows, self.means, self._scales)

    def inverse_transform(self, rows: np.ndarray) -> np.ndarray:
        return rows * self._scales + self.means


def fit_scaler(data: Data) -> Steps[Scaler]:
    """Compute the statistics of all rows of `data`, and validate them."""
    first_row = yield from data.take(None if data.rows == 1 else np.arange(1))
    check_values(first_row.values, 0, data.columns)
    origin = first_row.values[0].astype(np.float64)
    into = {"moments": Sum((2, len(origin)), float)}
    if first_row.weights is not None:
        into["weight"] = Sum((), float)
    totals = yield Pass(SumMoments(origin, data.columns), into, data, "column statistics")
    return Scaler.from_moments(totals.moments, origin, getattr(totals, "weight", data.rows))


def sum_chunk_moments(chunk: Matrix, origin: np.ndarray) -> np.ndarray:
    """Return `sum_moments` of `chunk`, weighted if it has weights."""
    if chunk.weights is None:
        return sum_moments(chunk.values, origin)
    offsets = chunk.values - origin
    weighted = offsets * chunk.weights[:, None]
    return np.array([weighted.sum(0), (weighted * offsets).sum(0)])


@dataclass
class SumMoments:
    origin: np.ndarray
    columns: tuple[Column, ...]

    @hookimpl
    def local_reduce(self, chunk: Matrix, into: Into) -> None:
        check_values(chunk.values, chunk.start, self.columns)
        into.moments.add(..., sum_chunk_moments(chunk, self.origin))
        if chunk.weights is not None:
            into.weight.add(..., chunk.weights.sum())


def standardize_data(data: Data, scaler: Scaler | None, source: str = "the input") -> Data:
    """Return a view of `data` that `scaler` transforms, or `data` itself if that is None."""
    if scaler is None:
        return data

    def transform_chunk(chunk: Matrix) -> Matrix:
        check_values(chunk.values, chunk.start, data.columns, source)
        return replace(chunk, values=scaler.transform(chunk.values))

    return data.map(transform_chunk)


def report_dominant_column(data: Data, deviations: np.ndarray) -> None:
    """Add a note if one column's scale determines the distances, given their `deviations`."""
    ascending = np.sort(deviations[deviations > 0])
    if len(ascending) < 2:
        return
    largest, median = ascending[-1], ascending[(len(ascending) - 1) // 2]
    fraction = 1 / np.square(ascending / largest).sum()
    if fraction >= MIN_DOMINANT_FRACTION and largest >= MIN_DOMINANT_RATIO * median:
        data.note(
            f"Column {data.columns[deviations.argmax()].name!r} dominates the distances, with "
            f"about {fraction:.0%} of the variance. If the columns have different units, add "
            "--standardize (in Python, standardize=True)."
        )
