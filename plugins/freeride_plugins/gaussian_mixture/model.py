"""The result of `gaussian-mixture`, and its E-step."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from freeride import Column, InputError, Matrix, Model
from freeride_plugins._distances.validation import check_values
from freeride_plugins._moments import check_arrays
from freeride_plugins.gaussian_mixture.kernels.densities import (
    compute_responsibilities,
    factorize_covariance,
)
lazy from freeride_plugins.gaussian_mixture.reports import build_report

# A slice of a chunk has this many values and responsibilities, so that it stays in the cache.
_SLICE_CELLS, _MIN_SLICE_ROWS = 1 << 16, 256
# Above this, the sum over all rows cannot overflow.
_MIN_LOG_LIKELIHOOD = -1e290


@dataclass
class Mixture(Model):
    """`predict` returns each row's most likely component, and `predict_proba` all posteriors."""

    #: Shape (k,). They sum to 1.
    weights: np.ndarray
    #: Shape (k, columns).
    means: np.ndarray
    #: Shape (k, columns, columns), or (k, columns) if they are diagonal.
    covariances: np.ndarray
    #: The mean over the training rows, under these parameters.
    log_likelihood: float = 0.0
    row_count: int = 0
    #: The number of EM steps.
    passes: int = 0
    converged: bool = False

    def __post_init__(self) -> None:
        k, width = self.means.shape
        shape = (k, width) if self.is_diagonal else (k, width, width)
        check_arrays(self, weights=(k,), means=(k, width), covariances=shape)
        if self.weights.min() < 0 or not math.isclose(self.weights.sum(), 1, rel_tol=1e-6):
            raise ValueError("weights must be non-negative and sum to 1")
        if not (self.variances > 0).all():
            raise ValueError("variances must be positive")
        factors = np.array([self._factorize(index) for index in range(k)])
        deviations = factors if self.is_diagonal else factors.diagonal(0, 1, 2)
        self._factors = factors.reshape(k, -1)
        # `math.log`, because numpy's bits depend on the processor's vector instructions.
        log_weights = [math.log(weight) if weight else -math.inf for weight in self.weights]
        log_volumes = [math.fsum(map(math.log, each)) for each in deviations]
        self._log_scales = np.subtract(log_weights, log_volumes) - width / 2 * math.log(math.tau)

    @property
    def is_diagonal(self) -> bool:
        return self.covariances.ndim == 2

    @property
    def variances(self) -> np.ndarray:
        """The diagonals of the covariances, of shape (k, columns)."""
        return self.covariances if self.is_diagonal else self.covariances.diagonal(0, 1, 2)

    @property
    def parameter_count(self) -> int:
        k, width = self.means.shape
        return k * (1 + width + (width if self.is_diagonal else width * (width + 1) // 2)) - 1

    @property
    def bic(self) -> float:
        """The Bayesian information criterion on the training rows. Lower is better."""
        penalty = self.parameter_count * math.log(self.row_count)
        return penalty - 2 * self.row_count * self.log_likelihood

    def compute_posteriors(
        self, chunk: Matrix, columns: Sequence[Column], is_hard: bool = False
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield each slice of `chunk.values` with its responsibilities and log-likelihoods."""
        means = np.ascontiguousarray(self.means)
        slice_rows = max(_SLICE_CELLS // sum(means.shape), _MIN_SLICE_ROWS)
        for start in range(0, len(chunk) or 1, slice_rows):
            values = chunk.values[start : start + slice_rows]
            responsibilities, log_likelihoods = compute_responsibilities(
                values, means, self._factors, self._log_scales, is_hard
            )
            is_valid = log_likelihoods > _MIN_LOG_LIKELIHOOD
            if not is_valid.all():
                check_values(values, chunk.start + start, columns)
                raise InputError(
                    f"Row {chunk.start + start + is_valid.argmin() + 1:,} is so far from all "
                    "components that its log-likelihood overflows. Remove it, or scale the columns."
                )
            yield values, responsibilities, log_likelihoods

    def predict_chunk(self, chunk: Matrix) -> dict[str, np.ndarray]:
        _, responsibilities, log_likelihoods = zip(
            *self.compute_posteriors(chunk, self.input_columns), strict=True
        )
        probabilities = np.concatenate(responsibilities, 1)
        return {
            "prediction": probabilities.argmax(0).astype(np.int32),
            "log_likelihood": np.concatenate(log_likelihoods),
            **{f"probability_{index}": values for index, values in enumerate(probabilities)},
        }

    def report_contents(self) -> Any:
        facts = {
            "components": f"{len(self.weights):,}",
            "rows": f"{self.row_count:,}",
            "mean log-likelihood": f"{self.log_likelihood:.6g}",
            "BIC": f"{self.bic:,.1f}",
            "iterations": f"{self.passes:,}",
            "converged": "yes" if self.converged else "no",
        }
        return build_report(self, facts, self.weights, self.means, self.variances)

    def _factorize(self, index: int) -> np.ndarray:
        if self.is_diagonal:
            return np.sqrt(self.covariances[index])
        factor = factorize_covariance(np.ascontiguousarray(self.covariances[index]))
        if factor is None:
            raise InputError(
                f"The covariance of component {index} is singular in float64: its rows lie in a "
                f"subspace, with variances up to {self.variances[index].max():.3g}. Remove columns "
                "that depend on others, scale the columns down, lower --k, or use "
                "--covariance diagonal."
            )
        return factor
