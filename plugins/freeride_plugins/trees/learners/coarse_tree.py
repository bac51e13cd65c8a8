"""Estimates the next levels of a tree from a row sample, for one scan to verify.

Each estimated threshold has a confidence interval. The side of a row inside it is undecided, so the
scan defers that row. A wrong estimate costs time, and never changes the tree.
"""

from dataclasses import dataclass, field

import numpy as np

from freeride import Steps
from freeride_plugins.trees.candidates import CandidateBins
from freeride_plugins.trees.dataset import BufferedRows
from freeride_plugins.trees.grower import TreeGrower
from freeride_plugins.trees.histograms import create_histogram_sum
from freeride_plugins.trees.learners.confidence_intervals import (
    ConfidenceInterval,
    estimate_interval,
)
from freeride_plugins.trees.partial_tree import PartialTree
from freeride_plugins.trees.planner import POINT_BYTES
from freeride_plugins.trees.split_finder import SplitFinder
from freeride_plugins.trees.splits import MAX_KEY, Splits

# The margins by which bins are pruned, as multiples of a node's `loss_spread`. The first is the
# smallest that is useful; the largest that fits in memory is chosen at the end.
_MARGINS = (2, 3, 5, 8, 14)


@dataclass(frozen=True)
class RowSample:
    rows: BufferedRows
    #: One row in `steps[node, class]` was sampled, for the frontier at the time; else 0.
    steps: np.ndarray

    def get_steps(self, tree: PartialTree, nodes: np.ndarray) -> np.ndarray:
        """Return the steps of `nodes`, which are sampled leaves or their descendants."""
        nodes = nodes.copy()
        while (nodes >= len(self.steps)).any():
            is_descendant = nodes >= len(self.steps)
            nodes[is_descendant] = tree.get_parents(nodes[is_descendant])
        return self.steps[nodes]


@dataclass(eq=False)
class CoarseLevel:
    nodes: np.ndarray
    candidates: CandidateBins | None


@dataclass
class CoarseTree:
    #: The exact tree, extended by the estimated splits, whose statistics are estimates too.
    tree: PartialTree
    levels: list[CoarseLevel] = field(default_factory=list)
    #: By node with an estimated split, parents first.
    intervals: dict[int, ConfidenceInterval] = field(default_factory=dict)

    @property
    def leaves(self) -> np.ndarray:
        nodes = np.concatenate([level.nodes for level in self.levels])
        return nodes[~self.tree.nodes.is_split[nodes]]

    def get_extreme_keys(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the threshold keys at the low ends of all intervals, and at the high ends."""
        low_keys, high_keys = self.tree.threshold_keys.copy(), self.tree.threshold_keys.copy()
        for node, interval in self.intervals.items():
            low_keys[node], high_keys[node] = interval.low_key, interval.high_key
        return low_keys, high_keys

    def assign_ancestor_slots(self, level: CoarseLevel) -> np.ndarray:
        """Return for each node the slot in `level` of itself or of its ancestor, or -1."""
        slots = self.tree.assign_slots(level.nodes)
        for node in self.intervals:
            if slots[node] >= 0:
                left = self.tree.nodes.left[node]
                slots[left : left + 2] = slots[node]
        return slots

    def is_confirmed(self, node: int, exact_tree: PartialTree, exact_node: int) -> bool:
        """Return whether `exact_node` routes every row that was not deferred as `node` did."""
        coarse, exact = self.tree.nodes, exact_tree.nodes
        if node not in self.intervals or coarse.column[node] != exact.column[exact_node]:
            return False
        split = exact_tree.splits.records[exact.left[exact_node] // 2]
        if split["subset_size"]:
            return np.array_equal(coarse.subset(node), exact.subset(exact_node))
        has_missing = split["missing_side"] >= 0
        if has_missing and coarse.missing_left[node] != exact.missing_left[exact_node]:
            return False
        max_key = MAX_KEY if split["low_key"] == MAX_KEY else split["high_key"] - 1
        interval = self.intervals[node]
        return bool(interval.low_key <= max_key and split["low_key"] <= interval.high_key)


def grow_coarse_tree(
    grower: TreeGrower, sample: RowSample, exact_histograms: dict[int, np.ndarray]
) -> Steps[CoarseTree]:
    """Estimate as many levels below the frontier as one scan has the memory to verify.

    `exact_histograms` has those of some frontier nodes. The scan collects the points of at least
    one of them, which guarantees progress.
    """
    planner, coarse, nodes = grower.planner, CoarseTree(grower.tree), grower.tree.frontier
    budget = _ByteBudget(planner.speculation_bytes - len(nodes) * planner.coarse_leaf_bytes)
    large_nodes, estimates = nodes, []
    while len(nodes):
        is_exact = np.array([node in exact_histograms for node in nodes.tolist()])
        steps = sample.get_steps(coarse.tree, nodes)
        histograms = yield from _scan_sample(grower, sample, coarse.tree, nodes, large_nodes)
        histograms *= steps[:, None]
        for slot in np.flatnonzero(is_exact):
            histograms[slot], steps[slot] = exact_histograms[nodes[slot]], 1
        finder = grower.create_finder(nodes, histograms)
        yield from finder.search_bins()
        splits = finder.get_provisional_splits()
        records, slots = splits.records, splits.records["node"].copy()
        intervals = [estimate_interval(finder, split, steps[split["node"]]) for split in records]

        # Select the nodes whose points are collected, so that their splits can be resolved.
        spreads = np.zeros(len(nodes))
        spreads[slots] = [interval.loss_spread for interval in intervals]
        spreads[is_exact] = 0
        yield from finder.search_bins(_MARGINS[-1] * spreads)
        estimate = _LevelEstimate(finder, spreads, np.ones(len(nodes), bool))
        estimate.is_selected = budget.allocate(estimate.compute_bytes(_MARGINS[0]), is_exact)
        estimates.append(estimate)

        # Among those, select the nodes that defer rows, so that their children can be counted.
        records["node"] = nodes[slots]
        records["low_key"] = np.array([interval.best_key for interval in intervals], np.uint64)
        sizes = planner.row_bytes * np.array([interval.row_count for interval in intervals], float)
        is_useful = estimate.is_selected[slots] & _has_large_child(grower, coarse.tree, splits)
        sizes = np.where(is_useful, sizes + planner.coarse_leaf_bytes, np.inf)
        selected = np.flatnonzero(budget.allocate(sizes, is_exact[slots]))
        coarse.intervals |= {int(nodes[slots[index]]): intervals[index] for index in selected}

        first_child, coarse.tree = len(coarse.tree), coarse.tree.extend(splits.take(selected))
        nodes = np.arange(first_child, len(coarse.tree))
        large_nodes, _ = grower.classify_leaves(coarse.tree, nodes)

    totals = [sum(level.compute_bytes(margin).sum() for level in estimates) for margin in _MARGINS]
    margin = _MARGINS[sum(total - totals[0] <= budget.free_bytes for total in totals[1:])]
    for level in estimates:
        candidates = level.finder.create_candidates(level.find_bins(margin))
        coarse.levels.append(CoarseLevel(level.finder.nodes, candidates))
    return coarse


@dataclass
class _LevelEstimate:
    """One level, whose `finder` has searched with the largest margin."""

    finder: SplitFinder
    loss_spreads: np.ndarray
    is_selected: np.ndarray

    def find_bins(self, margin: float) -> np.ndarray:
        bin_ids = self.finder.find_unpruned_bins((_MARGINS[-1] - margin) * self.loss_spreads)
        slots = self.finder.get_slots(bin_ids)
        return bin_ids[self.is_selected[slots]]

    def compute_bytes(self, margin: float) -> np.ndarray:
        """Return the size of each node's points at `margin`."""
        return POINT_BYTES * self.finder.count_points_by_slot(self.find_bins(margin))


@dataclass
class _ByteBudget:
    free_bytes: float

    def allocate(self, sizes: np.ndarray, has_priority: np.ndarray) -> np.ndarray:
        """Grant `sizes` greedily, by priority and then smallest first. Return a mask of them."""
        is_granted = np.zeros(len(sizes), bool)
        for index in np.lexsort((sizes, ~has_priority)):
            if sizes[index] <= self.free_bytes:
                is_granted[index] = True
                self.free_bytes -= sizes[index]
        return is_granted


def _scan_sample(
    grower: TreeGrower,
    sample: RowSample,
    tree: PartialTree,
    nodes: np.ndarray,
    large_nodes: np.ndarray,
) -> Steps[np.ndarray]:
    """Return the sample's histograms of `nodes`. Those outside `large_nodes` stay empty."""
    router, slots = tree.create_router(large_nodes), tree.assign_slots(nodes)
    reducer = grower.create_reducer(sample.rows, router, histogram_slots=slots)
    histograms = create_histogram_sum(grower.dataset, len(nodes))
    return (yield reducer.create_pass("count the sample", histograms)).histograms


def _has_large_child(grower: TreeGrower, tree: PartialTree, splits: Splits) -> np.ndarray:
    """Return for each of `splits` whether a child would join the frontier."""
    extended = tree.extend(splits)
    large_nodes, _ = grower.classify_leaves(extended, np.arange(len(tree), len(extended)))
    return np.bincount((large_nodes - len(tree)) // 2, minlength=len(splits)) > 0
