"""The content of a trained tree or forest, and the quantities that follow from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from freeride import Column, UsageError
from freeride_plugins.trees.criteria import Criterion
from freeride_plugins.trees.ensemble import Ensemble
from freeride_plugins.trees.kernels.columns import ColumnSet
from freeride_plugins.trees.kernels.partition import RowPartition
from freeride_plugins.trees.kernels.routing import Router
from freeride_plugins.trees.keys import encode_thresholds
from freeride_plugins.trees.nodes import Nodes
from freeride_plugins.trees.splits import MAX_KEY

_COUNTS_PER_BLOCK = 1 << 16


class BaseModel(ABC):
    """What a tree and a forest have in common."""

    columns: tuple[Column, ...]
    label: Column
    ensemble: Ensemble
    confusion: np.ndarray | None
    #: What `evaluate` gives for the holdout, or None without one.
    holdout_metrics: dict[str, float] | None

    @property
    def is_regression(self) -> bool:
        return self.label.categories is None

    @cached_property
    def classes(self) -> np.ndarray:
        if self.label.categories is None:
            raise UsageError("A regression model has no classes.")
        values = self.label.categories.to_pylist()
        if isinstance(values[0], int) and max(values) >= 2**63:
            return np.array(values, np.uint64)  # numpy would infer float64 beside small values
        return np.array(values, None if isinstance(values[0], int | float) else object)

    @property
    def accuracy(self) -> float | None:
        """The accuracy on the holdout, or None without one."""
        if self.holdout_metrics:
            return self.holdout_metrics.get("accuracy")
        if self.confusion is None or not self.confusion.any():
            return None
        return float(np.trace(self.confusion) / self.confusion.sum())

    @property
    @abstractmethod
    def used_columns(self) -> np.ndarray:
        """The indexes of the columns that have a split."""

    @property
    @abstractmethod
    def importances(self) -> dict[str, float]:
        """Each column's fraction of the total impurity decrease."""

    @abstractmethod
    def get_predict_function(self, dtypes: tuple[str, ...]) -> Callable[[ColumnSet], np.ndarray]:
        """Return a function from columns of `dtypes` to values of shape (rows, outputs)."""


@dataclass(eq=False, repr=False)
class ForestModel(BaseModel):
    columns: tuple[Column, ...]
    label: Column
    ensemble: Ensemble
    column_importances: np.ndarray
    #: The options that determined the forest.
    settings: Mapping[str, Any]
    confusion: np.ndarray | None = None
    holdout_metrics: dict[str, float] | None = None
    #: What `evaluate` gives if each training row uses only the trees that did not draw it.
    oob_metrics: dict[str, float] | None = None

    def __len__(self) -> int:
        return len(self.ensemble)

    @property
    def used_columns(self) -> np.ndarray:
        return self.ensemble.used_columns

    @property
    def importances(self) -> dict[str, float]:
        names = (column.name for column in self.columns)
        return dict(zip(names, self.column_importances.tolist(), strict=True))

    @property
    def oob_score(self) -> float | None:
        """The accuracy or R2 out of bag, or None if no row is out of bag."""
        name = "r2" if self.is_regression else "accuracy"
        return None if self.oob_metrics is None else self.oob_metrics[name]

    def get_predict_function(self, dtypes: tuple[str, ...]) -> Callable[[ColumnSet], np.ndarray]:
        return self.ensemble.get_kernel(dtypes).predict


@dataclass(eq=False, repr=False)
class TreeModel(BaseModel):
    """What prediction and the file formats read. `Tree` adds the methods that call them."""

    #: The feature columns, with the settings with which they were read.
    columns: tuple[Column, ...]
    label: Column
    nodes: Nodes
    criterion: str
    class_weights: np.ndarray
    #: The other options that determined the tree.
    settings: Mapping[str, Any]
    #: The ordered columns that had missing values in a node that splits on them.
    columns_with_gaps: tuple[str, ...] = ()
    #: The confusion matrix on the holdout; shape (true classes, predicted classes).
    confusion: np.ndarray | None = None
    holdout_metrics: dict[str, float] | None = None

    def __post_init__(self) -> None:
        self._routers: dict[tuple[str, ...], Router] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_routers": {}}

    def __len__(self) -> int:
        return len(self.nodes)

    @cached_property
    def depth(self) -> int:
        return len(self.nodes.list_levels()) - 1

    @property
    def leaf_count(self) -> int:
        return (len(self) + 1) // 2

    @cached_property
    def node_probabilities(self) -> np.ndarray:
        """The weighted class proportions; shape (nodes, classes)."""
        return self._criterion.compute_leaf_values(self.class_totals)

    @property
    def node_values(self) -> np.ndarray:
        """The probabilities, or for regression the mean; shape (nodes, outputs)."""
        return self.node_probabilities if self.nodes.means is None else self.nodes.means[:, None]

    @property
    def class_totals(self) -> np.ndarray:
        """The row weights, or else the row counts; shape (nodes, classes)."""
        return self.nodes.counts if self.nodes.weights is None else self.nodes.weights

    @cached_property
    def node_weights(self) -> np.ndarray:
        """The training weight of each node, with class weights."""
        return self._map_counts(self._criterion.sum_weights)

    @cached_property
    def ensemble(self) -> Ensemble:  # type: ignore[override]
        return Ensemble.from_nodes(self.nodes, self.node_weights, self.node_values)

    @cached_property
    def used_columns(self) -> np.ndarray:
        return np.flatnonzero(np.bincount(self.nodes.column + 1)[1:])

    @cached_property
    def node_classes(self) -> np.ndarray:
        """The index of the class that each node predicts. Ties go to the first."""
        return self._map_counts(self._criterion.select_classes).astype(np.int32)

    @property
    def costs(self) -> np.ndarray:
        """Each node's impurity times its fraction of the root's weight.

        For regression it excludes the impurity within the leaves, which no pruning changes.
        """
        if self.is_regression:
            costs = self.decreases.copy()
            self.nodes.sum_upward(costs)
            return costs
        root_weight = self._criterion.sum_weights(self.class_totals[0])
        return self._map_counts(self._criterion.compute_losses) / root_weight

    @cached_property
    def decreases(self) -> np.ndarray:
        """The part of each node's cost that its split removes."""
        nodes = self.nodes
        if nodes.means is not None:
            fractions, left, right = (
                self.node_weights / self.node_weights[0],
                nodes.left,
                nodes.right,
            )
            gains = (nodes.means[left] - nodes.means[right]) ** 2 * fractions[left]
            return np.where(nodes.is_split, gains * (fractions[right] / fractions), 0)
        costs = self.costs
        gains = costs - costs[nodes.left] - costs[nodes.right]
        return np.where(nodes.is_split & (gains >= 1e-14 * costs), gains, 0)

    @property
    def importances(self) -> dict[str, float]:
        """Each column's fraction of the total impurity decrease."""
        is_split = self.nodes.is_split
        sums = np.bincount(self.nodes.column[is_split], self.decreases[is_split], len(self.columns))
        fractions = (sums / (sums.sum() or 1)).tolist()
        return dict(zip((column.name for column in self.columns), fractions, strict=True))

    def pruned(self, alpha: float) -> Self:
        """Return the tree after cost-complexity pruning with a cost of `alpha` per leaf."""
        nodes = self.nodes
        mask = nodes.select_by_cost_complexity(self.costs, alpha) if alpha else nodes.is_split
        alpha = max(float(alpha), self.settings.get("ccp_alpha", 0))
        settings = {**self.settings, "ccp_alpha": alpha}
        return replace(
            self, nodes=nodes.prune(mask), settings=settings, confusion=None, holdout_metrics=None
        )

    def router(self, dtypes: tuple[str, ...]) -> Router:
        """Return the kernel that routes rows whose columns have `dtypes` to their leaves."""
        if dtypes not in self._routers:
            self._routers[dtypes] = _create_router(self.nodes, dtypes)
        return self._routers[dtypes]

    def get_predict_function(self, dtypes: tuple[str, ...]) -> Callable[[ColumnSet], np.ndarray]:
        router, values = self.router(dtypes), self.node_values
        return lambda columns: values.take(router.find_leaves(RowPartition(columns)), 0)

    @property
    def _criterion(self) -> Criterion:
        return Criterion(self.criterion, self.class_weights)

    def _map_counts(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Apply `function` to `class_totals` in blocks, which bounds its temporary arrays."""
        counts, step = self.class_totals, 1 + _COUNTS_PER_BLOCK // len(self.class_weights)
        blocks = (counts[start : start + step] for start in range(0, len(self), step))
        return np.concatenate([function(block) for block in blocks])


def _create_router(nodes: Nodes, dtypes: tuple[str, ...]) -> Router:
    keys, all_go_right = np.full(len(nodes), MAX_KEY), np.zeros(len(nodes), np.uint8)
    threshold_nodes = np.flatnonzero(np.not_equal(nodes.threshold, np.array(None)))
    columns = nodes.column[threshold_nodes]
    for dtype in set(dtypes):
        has_dtype = np.array(dtypes) == dtype
        selected = threshold_nodes[has_dtype[columns]]
        thresholds = nodes.threshold[selected].tolist()
        keys[selected], all_go_right[selected] = encode_thresholds(thresholds, dtype)
    return Router(nodes, keys, all_go_right=all_go_right)
