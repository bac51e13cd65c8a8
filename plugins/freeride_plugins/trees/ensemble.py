"""Any number of trees as flat arrays, whose prediction is the mean of their leaf values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from freeride_plugins.trees.kernels.columns import ColumnSet
from freeride_plugins.trees.kernels.ensemble import EnsembleKernel
from freeride_plugins.trees.keys import encode_keys, encode_thresholds
from freeride_plugins.trees.nodes import Nodes
from freeride_plugins.trees.splits import MAX_KEY

#: A float64 holds every integer below this.
MAX_EXACT_FLOAT = 2.0**53


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The arrays are by node, tree after tree, and mean what they do in `Nodes`."""

    #: The index of each tree's root, followed by the number of nodes.
    tree_offsets: np.ndarray
    column: np.ndarray
    #: int32, counted from the tree's root.
    left: np.ndarray
    #: float64; NaN where there is none.
    threshold: np.ndarray
    #: int16: what an integer threshold has lost by rounding to float64.
    threshold_error: np.ndarray
    missing_left: np.ndarray
    subset_offsets: np.ndarray
    subset_codes: np.ndarray
    #: The training weight.
    weights: np.ndarray
    #: Shape (leaves, outputs): class probabilities, or one number.
    values: np.ndarray

    def __len__(self) -> int:
        return len(self.tree_offsets) - 1

    @classmethod
    def from_nodes(cls, nodes: Nodes, weights: np.ndarray, values: np.ndarray) -> Self:
        """Return an ensemble of one tree. `weights` and `values` are by node."""
        thresholds, errors = nodes.threshold.astype(float), np.zeros(len(nodes), np.int16)
        for node in np.flatnonzero(np.abs(thresholds) >= MAX_EXACT_FLOAT):
            if isinstance(nodes.threshold[node], int):
                errors[node] = nodes.threshold[node] - int(thresholds[node])
        return cls(
            np.array([0, len(nodes)]),
            nodes.column,
            nodes.left.astype(np.int32),
            thresholds,
            errors,
            nodes.missing_left,
            nodes.subset_offsets,
            nodes.subset_codes,
            weights,
            values[~nodes.is_split],
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        def join(name: str) -> np.ndarray:
            arrays = [getattr(part, name) for part in parts]
            if name.endswith("offsets"):
                return np.cumsum(np.concatenate([[0], *map(np.diff, arrays)]))
            return np.concatenate(arrays)

        return cls(*map(join, cls.__dataclass_fields__))

    @cached_property
    def used_columns(self) -> np.ndarray:
        return np.flatnonzero(np.bincount(self.column + 1)[1:])

    @cached_property
    def depth(self) -> int:
        """The depth of the deepest leaf."""
        return sum(1 for _ in self.generate_levels())

    def generate_levels(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield for each depth the split nodes of all trees, and their left children."""
        nodes = roots = self.tree_offsets[:-1]
        is_split = self.column[nodes] >= 0
        while is_split.any():
            nodes, roots = nodes[is_split], roots[is_split]
            left = roots + self.left[nodes]
            yield nodes, left
            nodes, roots = np.append(left, left + 1), np.tile(roots, 2)
            is_split = self.column[nodes] >= 0

    @cached_property
    def base_values(self) -> np.ndarray:
        """For each output, the mean over the trees of the weighted mean of their leaves."""
        is_leaf, roots = self.column < 0, self.tree_offsets[:-1]
        root_weights = np.repeat(self.weights[roots], np.diff(self.tree_offsets))
        fractions = self.weights[is_leaf] / root_weights[is_leaf] / len(self)
        deviations = self.values - self.values[0]
        deviations *= fractions[:, None]
        return self.values[0] + deviations.sum(0)

    def get_kernel(self, dtypes: tuple[str, ...]) -> EnsembleKernel:
        """Return the kernel for rows whose columns have `dtypes`."""
        if dtypes not in self._kernels:
            self._kernels[dtypes] = EnsembleKernel(self, *self._encode_thresholds(dtypes))
        return self._kernels[dtypes]

    def explain(
        self, kernel: EnsembleKernel, columns: ColumnSet, outputs: np.ndarray, cancel: np.ndarray
    ) -> np.ndarray:
        """Return for each row the SHAP values of its entry in `outputs`, and then the base."""
        base = self.base_values
        sums = kernel.explain(columns, outputs, base, *self._quadrature, self.depth, cancel)
        return np.column_stack([sums / len(self), base[outputs]])

    def __getstate__(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def _kernels(self) -> dict[tuple[str, ...], EnsembleKernel]:
        return {}

    @cached_property
    def _quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        """The Gauss-Legendre rule on [0, 1] that is exact for the columns of any path."""
        point_count = min(self.depth, len(self.used_columns)) // 2 + 1
        points, weights = np.polynomial.legendre.leggauss(point_count)
        return (points + 1) / 2, weights / 2

    def _encode_thresholds(self, dtypes: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
        keys = np.full(len(self.column), MAX_KEY)
        all_go_right = np.zeros(len(keys), np.uint8)
        threshold_nodes = np.flatnonzero(~np.isnan(self.threshold))
        columns = self.column[threshold_nodes]
        for dtype in set(dtypes):
            has_dtype = np.array(dtypes) == dtype
            nodes = threshold_nodes[has_dtype[columns]]
            values = self.threshold[nodes]
            if dtype.startswith("float"):
                is_plain = self.threshold_error[nodes] == 0
                plain = values[is_plain]
            else:
                is_signed = dtype == "int64"
                is_plain = (np.abs(values) < MAX_EXACT_FLOAT) & (is_signed | (values >= 0))
                plain = np.floor(values[is_plain]).astype(np.int64 if is_signed else np.uint64)
            keys[nodes[is_plain]], nodes = encode_keys(plain), nodes[~is_plain]
            errors = self.threshold_error[nodes].tolist()
            pairs = zip(self.threshold[nodes].tolist(), errors, strict=True)
            exact = [int(value) + error if error else value for value, error in pairs]
            keys[nodes], all_go_right[nodes] = encode_thresholds(exact, dtype)
        return keys, all_go_right
