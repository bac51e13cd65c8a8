"""Converts labels and row weights to the integers that the kernels sum, and their sums back.

Integer sums do not depend on the order of rows. `kernels/cells.pxd` has the limits on them.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from freeride import Data, InputError, Into, Max, Min, Pass, Steps, Sum, Table, hookimpl
from freeride_plugins.trees.criteria import CellKind, get_cell_width
from freeride_plugins.trees.kernels.criterion import compute_means
from freeride_plugins.trees.kernels.sampling import draw_bootstrap
from freeride_plugins.trees.nodes import Nodes

# A bootstrap sample multiplies a weight by less than 2**4.
_TOTAL_WEIGHT_BITS = 48
_VALUE_BITS = 61
# The squares of larger labels overflow in impurities and metrics.
_MAX_LABEL = 1e150


@dataclass(frozen=True)
class TargetEncoder:
    """A number y becomes `(round(y * 2**value_exponent) - value_center) * 2**value_shift`."""

    kind: CellKind
    class_count: int
    has_weights: bool = False
    weight_exponent: int = 0
    value_exponent: int = 0
    value_center: int = 0
    value_shift: int = 0
    #: If set, each weight is multiplied by the row's count in this bootstrap sample.
    bootstrap_seed: int | None = None

    @property
    def cell_width(self) -> int:
        return get_cell_width(self.kind, self.class_count)

    def encode(self, chunk: Table) -> np.ndarray:
        """Return the labels of `chunk` in the form that `ColumnSet` takes."""
        labels = np.asarray(chunk.labels)
        if self.kind == CellKind.CLASS_COUNTS:
            return labels
        targets = np.empty((len(labels), 2), np.int64)
        if self.has_weights:
            weights = np.asarray(chunk.weights)
            scaled = np.rint(np.ldexp(weights, self.weight_exponent))
            targets[:, 1] = np.maximum(scaled, weights > 0)
            labels = np.where(weights > 0, labels, 0)
        else:
            targets[:, 1] = 1 << self.weight_exponent
        if self.kind == CellKind.MOMENTS:
            labels = np.rint(np.ldexp(labels, self.value_exponent)).astype(np.int64)
            labels = (labels - self.value_center) << self.value_shift
        targets[:, 0] = labels
        if self.bootstrap_seed is not None:
            row_numbers = np.arange(chunk.start, chunk.start + len(labels))
            targets[:, 1] *= draw_bootstrap(self.bootstrap_seed, row_numbers)
        return targets

    def encode_gain(self, gain: float) -> float:
        """Return a decrease in impurity in the units of the kernels."""
        with np.errstate(over="ignore"):
            return float(np.ldexp(gain, 2 * (self.value_exponent + self.value_shift)))

    def decode_nodes(self, nodes: Nodes) -> Nodes:
        """Return `nodes`, whose `counts` are histogram cells, with counts, weights and means."""
        cells = nodes.counts
        if self.kind == CellKind.CLASS_COUNTS:
            return nodes
        means, weights = None, cells[:, :-1]
        if self.kind == CellKind.MOMENTS:
            integers, fractions = compute_means(cells)
            fractions += integers & ((1 << self.value_shift) - 1)
            integers = (integers >> self.value_shift) + self.value_center
            means = integers + np.ldexp(fractions, -self.value_shift).astype(np.longdouble)
            means = np.ldexp(means, -self.value_exponent).astype(float)
            weights = cells[:, -2:-1]
        weights = np.ldexp(weights.astype(float), -self.weight_exponent)
        return replace(nodes, counts=cells[:, -1:].copy(), weights=weights, means=means)


def measure_targets(
    data: Data, class_count: int, *, has_weights: bool, uses_bootstrap: bool = False
) -> Steps[TargetEncoder]:
    """Return the encoder for `data`. A `class_count` of 0 means that the label is a number."""
    if class_count and not has_weights:
        kind = CellKind.CLASS_WEIGHTS if uses_bootstrap else CellKind.CLASS_COUNTS
        return TargetEncoder(kind, class_count)
    into = {
        "weight": Sum((), float),
        "fractional_count": Sum(()),
        "low": Min((), float),
        "high": Max((), float),
    }
    total = yield Pass(MeasureTargets(has_weights), into, title="measure labels", brief=True)
    weight, low, high = float(total.weight), float(total.low), float(total.high)
    if not 0 < weight < math.inf:
        raise InputError(
            f"The weights sum to {weight:g}, but must have a finite sum above zero. Check --weight."
        )
    # The spare bit allows for weights that are rounded up.
    weight_exponent = _TOTAL_WEIGHT_BITS - 1 - math.frexp(weight)[1]
    if class_count:
        # Small integers take the faster paths of the criteria.
        exponent = weight_exponent if total.fractional_count else min(weight_exponent, 0)
        return TargetEncoder(CellKind.CLASS_WEIGHTS, class_count, True, exponent)
    if (magnitude := max(-low, high)) > _MAX_LABEL:
        raise InputError(f"A label has the magnitude {magnitude:g}; the limit is {_MAX_LABEL:g}.")
    exponent = _VALUE_BITS - 1 - math.frexp(magnitude)[1]
    min_value, max_value = round(math.ldexp(low, exponent)), round(math.ldexp(high, exponent))
    center = (min_value + max_value) // 2
    shift = _VALUE_BITS - max(max_value - center, 1).bit_length()
    return TargetEncoder(CellKind.MOMENTS, 0, has_weights, weight_exponent, exponent, center, shift)


@dataclass
class MeasureTargets:
    has_weights: bool

    @hookimpl
    def local_reduce(self, chunk: Table, into: Into) -> None:
        labels: Any = chunk.labels
        if self.has_weights:
            weights = np.asarray(chunk.weights)
            labels = labels[weights > 0]
            into.weight.add(..., weights.sum())
            into.fractional_count.add(..., np.count_nonzero(weights != np.rint(weights)))
        else:
            into.weight.add(..., float(len(labels)))
        if len(labels):
            into.low.add(..., float(labels.min()))
            into.high.add(..., float(labels.max()))
