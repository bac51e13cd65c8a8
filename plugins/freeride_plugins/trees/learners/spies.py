"""SPIES (Jin and Agrawal, 2003): statistical pruning of intervals for enhanced scalability."""

import math
from dataclasses import dataclass

import numpy as np

from freeride import Data, Steps, UsageError, hookimpl, option
from freeride_plugins.trees.binning import (
    MAX_BIN_COUNT,
    choose_bin_count,
    compute_equal_width_edges,
    compute_quantile_edges,
)
from freeride_plugins.trees.candidates import CandidateBins
from freeride_plugins.trees.criteria import CellKind
from freeride_plugins.trees.dataset import scan_dataset
from freeride_plugins.trees.grower import TreeGrower
from freeride_plugins.trees.learners.base import TreeLearner
from freeride_plugins.trees.learners.speculation import SpeculativeGrower
from freeride_plugins.trees.planner import compute_sample_size, is_out_of_core
from freeride_plugins.trees.result import Tree
from freeride_plugins.trees.split_finder import SplitFinder


@dataclass(kw_only=True)
class Spies(TreeLearner):
    """An exact decision tree from interval histograms, on data of any size.

    Only the intervals that might hold a node's best split are searched value by value. The options
    for intervals and the sample change the cost, never the tree.
    """

    intervals: int | None = option(
        None, "Intervals for each numeric column; by default, from the table's shape.", metavar="N"
    )
    equal_width: bool = option(False, "Intervals of equal width, not of equal counts.")
    sample: float = option(
        0.0, "Prune intervals first on this fraction of the rows; 0 waits for exact counts."
    )
    delta: float = option(0.001, "The probability that the sample prunes an interval falsely.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.intervals is not None and not 1 <= self.intervals <= MAX_BIN_COUNT:
            raise UsageError(f"--intervals must be 1 to {MAX_BIN_COUNT:,}, not {self.intervals}.")
        if not 0 <= self.sample <= 1:
            raise UsageError(f"--sample is a fraction from 0 to 1, not {self.sample}.")
        if not 0 < self.delta <= 1:
            raise UsageError(f"--delta must be above 0 and at most 1, not {self.delta}.")

    @hookimpl
    def iterate(self, data: Data) -> Steps[Tree]:
        targets = yield from self.measure_targets(data)
        bin_count = self.intervals or choose_bin_count(data, targets.cell_width)
        strategy = compute_equal_width_edges if self.equal_width else compute_quantile_edges
        # A coarse tree is grown on all columns of a sample that is stratified by class.
        is_plain = targets.kind == CellKind.CLASS_COUNTS and self.max_features is None
        speculates = is_plain and is_out_of_core(data) and not self.sample
        step = 1 + data.rows // compute_sample_size(data) if speculates else None
        dataset, row_sample = yield from scan_dataset(
            data, self.holdout, targets, strategy, bin_count, step
        )
        is_tuned = self.intervals is not None or self.sample > 0 or self.equal_width
        grower = self.create_grower(dataset, avoids_passes=not is_tuned)
        speculation = SpeculativeGrower(grower, row_sample, step) if row_sample and step else None
        del row_sample  # `speculation` releases it when it takes the next sample
        while len(grower.tree.frontier):
            if speculation:
                yield from speculation.grow_levels()
            if len(grower.tree.frontier):
                yield from grower.grow_level(self.search_batch)
        del speculation
        return (yield from self.finish_tree(grower))

    def search_batch(self, grower: TreeGrower, nodes: np.ndarray) -> Steps[SplitFinder]:
        data = grower.dataset.data

        # Sampling step
        is_sampled, candidates = yield from self.prune_by_sample(grower, nodes)
        data.tally("sampled_nodes", is_sampled.sum())
        data.tally("deferred_nodes", len(nodes) - is_sampled.sum())

        # Completion step
        finder = yield from grower.build_histograms(nodes, candidates, "completion step")
        yield from finder.search_bins()
        yield from finder.search_points()

        # Additional step, for nodes that were pruned falsely or not sampled
        is_incomplete = finder.count_points_by_slot(finder.find_unpruned_bins()) > 0
        data.tally("false_prunings", (is_sampled & is_incomplete).sum())
        yield from _search_unpruned_bins(grower, finder)
        return finder

    def prune_by_sample(
        self, grower: TreeGrower, nodes: np.ndarray
    ) -> Steps[tuple[np.ndarray, CandidateBins | None]]:
        """Return a mask of the `nodes` that Hoeffding's bound prunes, and their unpruned bins."""
        if not self.sample:
            return np.zeros(len(nodes), bool), None
        finder = yield from grower.estimate_histograms(nodes, self.sample)
        criterion = grower.params.criterion
        sample_sizes = np.maximum(criterion.count_rows(finder.totals), 1)
        epsilon = criterion.bound_gains(finder.totals) * np.sqrt(
            -math.log(self.delta) / (2 * sample_sizes)
        )
        yield from finder.search_bins(epsilon * criterion.sum_weights(finder.totals))
        bin_ids = finder.find_unpruned_bins()
        slots = finder.get_slots(bin_ids)
        # One more row for each bin, since the sample may have missed all of its rows.
        point_counts = np.bincount(slots, finder.count_points(bin_ids) + 1, len(nodes))
        point_counts = point_counts / self.sample
        # A margin above the best gain prunes nothing. Such nodes wait for exact counts, as do those
        # whose points do not fit.
        capacity = grower.planner.count_fitting_points(len(nodes))
        is_pruned = (finder.best_gains > epsilon) & (point_counts <= capacity)
        is_pruned &= np.cumsum(point_counts * is_pruned) <= capacity
        return is_pruned, finder.create_candidates(bin_ids[is_pruned[slots]], 1 / self.sample)


def search_exactly(grower: TreeGrower, nodes: np.ndarray) -> Steps[SplitFinder]:
    """Run the steps of SPIES on `nodes` without a sample."""
    finder = yield from grower.build_histograms(nodes, None, "completion step")
    yield from finder.search_bins()
    yield from _search_unpruned_bins(grower, finder)
    return finder


def _search_unpruned_bins(grower: TreeGrower, finder: SplitFinder) -> Steps[None]:
    while len(remaining := finder.find_unpruned_bins()):
        grower.dataset.data.tally("additional_steps")
        yield from grower.collect_points(finder, remaining, "additional step")
        yield from finder.search_points()
