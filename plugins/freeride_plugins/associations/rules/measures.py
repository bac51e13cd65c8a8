"""The interestingness measures of rules, computed from their three counts.

Each measure is one division of products of counts. Those are exact up to 9e7 baskets, so a value
that equals a decimal, such as a lift of 1, is the float of that decimal.
"""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from freeride.buffers import to_numpy
from freeride_plugins.associations.kernels.fisher import compute_p_values
from freeride_plugins.associations.options import RULE_COUNT_COLUMNS


class ContingencyTable(NamedTuple):
    """The float counts of the baskets with both sides, the antecedent, the consequent, and all."""

    both: np.ndarray
    left: np.ndarray
    right: np.ndarray
    n: float

    @classmethod
    def from_rules(cls, rules: pa.RecordBatch, basket_count: int) -> Self:
        both, left, right = (to_numpy(rules[name]).astype(float) for name in RULE_COUNT_COLUMNS)
        return cls(both, left, right, float(basket_count))

    @np.errstate(divide="ignore", invalid="ignore")
    def compute_measure(self, name: str) -> np.ndarray:
        both, left, right, n = self
        match name:
            case "support":
                return both / n
            case "confidence":
                return both / left
            case "lift":
                return both * n / (left * right)
            case "leverage":
                return self._excess / (n * n)
            case "conviction":
                return _divide(left * (n - right), n * (left - both), np.inf)
            case "zhang":
                return _divide(
                    self._excess, np.maximum(both * (n - left), left * (right - both)), 0
                )
            case "jaccard":
                return both / (left + right - both)
            case "certainty":
                return _divide(self._excess, left * (n - right), 0)
            case "kulczynski":
                return both * (left + right) / (2 * left * right)
            case "cosine":
                return both / np.sqrt(left * right)
            case "odds_ratio":
                return both * (n - left - right + both) / ((left - both) * (right - both))
            case "chi_squared":
                return _divide(n * self._excess**2, left * (n - left) * right * (n - right), 0)
            case "fisher_p":
                return compute_p_values(both, left, right, int(n))
        raise KeyError(name)

    @property
    def _excess(self) -> np.ndarray:
        """n times the difference between `both` and its expected value under independence."""
        return self.both * self.n - self.left * self.right


def _divide(numerator: np.ndarray, denominator: np.ndarray, default: float) -> np.ndarray:
    return np.where(denominator == 0, default, numerator / denominator)
