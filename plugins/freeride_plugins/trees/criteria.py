"""The meaning of a node's statistics outside the kernels. `kernels.criterion` is the counterpart.

The last axis of `statistics` is always one histogram cell, in the layout of a `CellKind`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from fractions import Fraction
from typing import Self

import numpy as np

from freeride_plugins.trees.kernels.criterion import (
    BaseCriterion,
    Entropy,
    Gini,
    SquaredError,
    compute_means,
)

SQUARED_ERROR = "squared_error"
KERNEL_CRITERIA = {"gini": Gini, "entropy": Entropy, SQUARED_ERROR: SquaredError}
_MOMENT_COUNT, _SQUARES_INDEX, _SQUARES_UNIT = 7, 3, 2.0**112


class CellKind(IntEnum):
    """`kernels/cells.pxd` defines the layouts. The last two end with the row count."""

    CLASS_COUNTS = 0
    CLASS_WEIGHTS = 1
    MOMENTS = 2


def get_cell_width(kind: CellKind, class_count: int) -> int:
    if kind == CellKind.MOMENTS:
        return _MOMENT_COUNT
    return class_count + (kind == CellKind.CLASS_WEIGHTS)


@dataclass(frozen=True, eq=False)
class Criterion:
    #: A key of KERNEL_CRITERIA.
    name: str
    class_weights: np.ndarray
    #: For `create_kernel`: integers in the exact ratio of the class weights.
    integer_weights: tuple[int, ...] = ()
    kind: CellKind = CellKind.CLASS_COUNTS

    @classmethod
    def from_exact_weights(cls, name: str, weights: Sequence[Fraction], kind: CellKind) -> Self:
        """Return a criterion for training, with `weights` scaled so that the smallest is 1."""
        scale = math.lcm(*(weight.denominator for weight in weights))
        integers = tuple(int(weight * scale) for weight in weights)
        smallest = min(integers)
        return cls(name, np.array([weight / smallest for weight in integers]), integers, kind)

    @property
    def cell_width(self) -> int:
        return get_cell_width(self.kind, len(self.class_weights))

    def create_kernel(self) -> BaseCriterion:
        """Return the compiled criterion. It holds the current node, so each thread needs one."""
        kernel_class = KERNEL_CRITERIA[self.name]
        return kernel_class(self.kind, self.cell_width, self.class_weights, self.integer_weights)

    def count_rows(self, statistics: np.ndarray) -> np.ndarray:
        return statistics.sum(-1) if self.kind == CellKind.CLASS_COUNTS else statistics[..., -1]

    def sum_row_weights(self, statistics: np.ndarray) -> np.ndarray:
        """Return the weight without class weights."""
        return self._get_weights(statistics).sum(-1)

    def sum_weights(self, statistics: np.ndarray) -> np.ndarray:
        return (self._get_weights(statistics) * self.class_weights).sum(-1)

    def bound_gains(self, statistics: np.ndarray) -> np.ndarray | float:
        """Return an upper bound on the gain of each node's splits."""
        class_count = len(self.class_weights)
        if self.kind != CellKind.MOMENTS:
            return math.log2(class_count) if self.name == "entropy" else 1 - 1 / class_count
        weights = np.maximum(self.sum_row_weights(statistics), 1)
        means = compute_means(statistics)[0].astype(float)
        return np.maximum(statistics[:, _SQUARES_INDEX] * _SQUARES_UNIT / weights - means**2, 0)

    def _get_weights(self, statistics: np.ndarray) -> np.ndarray:
        if self.kind == CellKind.MOMENTS:
            return statistics[..., -2:-1]
        return statistics[..., : len(self.class_weights)]

    def compute_losses(self, statistics: np.ndarray) -> np.ndarray:
        """Return weight times impurity for each row of `statistics`. Entropy is in bits."""
        weights = statistics * self.class_weights
        totals = weights.sum(1)
        proportions = weights / np.where(totals, totals, 1)[:, None]
        if self.name == "gini":
            return (proportions * (1 - proportions)).sum(1) * totals
        logarithms = np.log2(proportions, out=np.zeros_like(proportions), where=proportions > 0)
        return -(proportions * logarithms).sum(1) * totals

    def compute_leaf_values(self, statistics: np.ndarray) -> np.ndarray:
        """Return the class probabilities for each row of `statistics`."""
        weights = statistics * self.class_weights
        return weights / weights.sum(1, keepdims=True)

    def select_classes(self, statistics: np.ndarray) -> np.ndarray:
        return select_classes(statistics * self.class_weights)


def select_classes(weights: np.ndarray) -> np.ndarray:
    """Return the index of each row's greatest weight. Ties within rounding go to the first."""
    return (weights >= weights.max(1, keepdims=True) * (1 - 1e-14)).argmax(1)
