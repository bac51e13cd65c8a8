"""Means and covariances from sums about a shift near the data, for `pca` and `gaussian-mixture`.

The moments of one distribution are a flat array: the total weight, the weighted sum of the shifted
rows, and then the weighted sums of their products, either the diagonal or the lower triangle by
rows. Raw second moments would lose the variance of data that are far from zero.
"""

from typing import NamedTuple

import numpy as np

from freeride import Resources

#: Beyond this ratio of the squared distance from shift to mean to the variance, cancellation costs
#: more than four digits, and the pass is repeated with the mean as its shift.
MAX_CANCELLATION = 1e4
#: A chunk whose moments are not below this has a value that `check_values` rejects.
MAX_MOMENT = 1e295
_SUM_CELL_BYTES = 56
# The kernel's square, its packed copy and the matrices of the final factorization.
_THREAD_CELL_BYTES, _RESULT_CELL_BYTES = 32, 96


class Estimate(NamedTuple):
    """Each field has the leading dimensions of the moments."""

    weights: np.ndarray
    #: The mean minus the shift.
    offsets: np.ndarray
    variances: np.ndarray
    #: Population covariance matrices; for diagonal moments, the variances.
    covariances: np.ndarray

    def is_accurate(self, variance_floor: float = 0) -> bool:
        limits = MAX_CANCELLATION * (self.variances + variance_floor)
        return bool((np.square(self.offsets) <= limits).all())


def count_moments(width: int, is_diagonal: bool) -> int:
    return 1 + width + (width if is_diagonal else width * (width + 1) // 2)


def require_memory(resources: Resources, cell_count: int, advice: str) -> None:
    cell_bytes = _SUM_CELL_BYTES + _RESULT_CELL_BYTES + _THREAD_CELL_BYTES * resources.threads
    resources.require(cell_count * cell_bytes, "Computing the covariances", advice)


def estimate_distribution(moments: np.ndarray, width: int, is_diagonal: bool) -> Estimate:
    """Convert `moments`. A distribution of weight 0 gets offsets and covariances of 0."""
    weights = moments[..., :1]
    averages = moments[..., 1:] / np.where(weights > 0, weights, 1)
    offsets, products = averages[..., :width], averages[..., width:]
    if is_diagonal:
        variances = np.maximum(products - offsets * offsets, 0)
        return Estimate(weights[..., 0], offsets, variances, variances)
    rows, columns = np.tril_indices(width)
    triangle = products - offsets[..., rows] * offsets[..., columns]
    variances = np.maximum(triangle[..., rows == columns], 0)
    triangle[..., rows == columns] = variances
    covariances = np.empty((*offsets.shape, width))
    covariances[..., rows, columns] = covariances[..., columns, rows] = triangle
    return Estimate(weights[..., 0], offsets, variances, covariances)


def check_arrays(model: object, **shapes: tuple[int, ...]) -> None:
    """Raise `ValueError` unless the named fields of `model` are finite arrays of these shapes."""
    for name, shape in shapes.items():
        array = getattr(model, name)
        if array.shape != shape or array.dtype != float or not np.isfinite(array).all():
            raise ValueError(f"{name} must be a finite float64 array of shape {shape}")
        if not array.size:
            raise ValueError(f"{name} is empty")
