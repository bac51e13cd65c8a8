"""Chooses the cost of a leaf in cost-complexity pruning on a holdout."""

from dataclasses import dataclass

import numpy as np

from freeride import Collect, Into, Pass, Steps, Table, hookimpl
from freeride_plugins.trees.kernels.columns import ColumnSet
from freeride_plugins.trees.kernels.partition import RowPartition
from freeride_plugins.trees.kernels.routing import Router
from freeride_plugins.trees.model import TreeModel
from freeride_plugins.trees.prediction import get_dtypes

_CANDIDATE_COUNT = 64


def choose_ccp_alpha(tree: TreeModel, holdout: float, has_weights: bool) -> Steps[float]:
    """Return the candidate with the least squared error of numbers or probabilities."""
    nodes, decreases = tree.nodes, tree.decreases[tree.decreases > 0]
    if not len(decreases):
        return 0.0
    center = tree.node_values[0] * tree.is_regression
    class_weights = None if tree.is_regression else tree.class_weights
    router = tree.router(get_dtypes(tree.columns))
    reducer = SumHoldout(router, holdout, has_weights, center[0], class_weights)
    total = yield Pass(reducer, {"sums": Collect()}, title="choose --ccp-alpha")
    values, costs = tree.node_values - center, tree.costs
    weights, sums = np.zeros(len(tree)), np.zeros(values.shape)
    for cells, cell_weights, cell_sums in total.sums:
        np.add.at(weights, cells // values.shape[1], cell_weights)
        np.add.at(sums.reshape(-1), cells, cell_sums)
    nodes.sum_upward(weights)
    nodes.sum_upward(sums)
    # The squared error of each node as a leaf, less a constant for each row.
    terms = weights[:, None] * values
    terms -= 2 * sums
    errors = (values * terms).sum(1)

    def compute_error(alpha: float) -> float:
        keeps_split = nodes.select_by_cost_complexity(costs, alpha)
        reached = np.concatenate(nodes.list_levels(keeps_split))
        is_split = keeps_split[reached]
        leaves = reached[~is_split]
        return float(errors[leaves].sum())

    # Descending, so that the smallest tree wins a tie. Few digits make the value easy to type.
    grid = np.geomspace(2 * decreases.max(), decreases.min() / 2, _CANDIDATE_COUNT)
    return min((float(f"{alpha:.3g}") for alpha in grid), key=compute_error)


@dataclass
class SumHoldout:
    """Sums the weights and the weighted targets of the holdout by leaf and output."""

    router: Router
    holdout: float
    has_weights: bool
    center: float
    #: None for regression.
    class_weights: np.ndarray | None

    @hookimpl
    def local_reduce(self, chunk: Table, into: Into) -> None:
        leaves = self.router.find_leaves(RowPartition(ColumnSet(chunk), self.holdout, True))
        rows = np.flatnonzero(leaves >= 0)
        cells, labels = leaves[rows].astype(np.int64), np.asarray(chunk.labels)[rows]
        weights = np.asarray(chunk.weights)[rows] if self.has_weights else np.ones(len(rows))
        if self.class_weights is None:
            targets = weights * (labels - self.center)
        else:
            cells = cells * len(self.class_weights) + labels
            weights = targets = weights * self.class_weights[labels]
        distinct, groups = np.unique(cells, return_inverse=True)
        into.sums.add((distinct, np.bincount(groups, weights), np.bincount(groups, targets)))
