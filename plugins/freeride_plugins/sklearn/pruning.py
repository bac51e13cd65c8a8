"""The stop rules that only scikit-learn has.

None of them changes which split of a node is best, so each is applied by pruning a grown tree.
"""

import heapq
from dataclasses import replace

import numpy as np

from freeride_plugins.trees import Tree


def apply_stop_rules(
    tree: Tree,
    min_weight_fraction: float,
    min_decrease: float,
    max_leaf_count: int | None,
    ccp_alpha: float,
) -> Tree:
    """Remove the splits that the three rules forbid, and then prune with `ccp_alpha`."""
    nodes, weights = tree.nodes, tree.node_weights
    has_min_weight = weights >= min_weight_fraction * weights[0]
    keeps_split = nodes.is_split & has_min_weight[nodes.left] & has_min_weight[nodes.right]
    keeps_split &= tree.decreases + np.finfo(float).eps >= min_decrease
    if max_leaf_count is not None:
        keeps_split = _select_best_first(tree, keeps_split, max_leaf_count - 1)
    result = replace(tree, nodes=nodes.prune(keeps_split)).pruned(ccp_alpha)
    result.plugin, result.stats, result.notes = tree.plugin, tree.stats, tree.notes
    result.options = {**tree.options, "ccp_alpha": ccp_alpha}
    return result


def _select_best_first(tree: Tree, is_allowed: np.ndarray, split_count: int) -> np.ndarray:
    """Mask `split_count` splits, each time that of the leaf with the greatest impurity decrease."""
    is_selected, heap = np.zeros(len(tree), bool), [(0.0, 0)]
    while heap and split_count:
        _, node = heapq.heappop(heap)
        if is_allowed[node]:
            is_selected[node], split_count, left = True, split_count - 1, tree.nodes.left[node]
            for child in left, left + 1:
                heapq.heappush(heap, (-tree.decreases[child], child))
    return is_selected
