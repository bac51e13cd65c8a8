"""RF-read (Gehrke, Ramakrishnan and Ganti, 1998), the baseline that SPIES improves on."""

from dataclasses import dataclass

import numpy as np

from freeride import Data, Steps, hookimpl
from freeride_plugins.trees.binning import choose_bin_count, compute_quantile_edges
from freeride_plugins.trees.candidates import CandidateBins
from freeride_plugins.trees.dataset import scan_dataset
from freeride_plugins.trees.grower import TreeGrower
from freeride_plugins.trees.learners.base import TreeLearner
from freeride_plugins.trees.result import Tree
from freeride_plugins.trees.split_finder import SplitFinder


@dataclass(kw_only=True)
class RFRead(TreeLearner):
    """An exact decision tree from RainForest's full AVC groups.

    It gives the same tree as spies, with far larger reduction objects. A level takes as many passes
    as its groups need to fit in memory.
    """

    @hookimpl
    def iterate(self, data: Data) -> Steps[Tree]:
        # No bin is pruned: bins only divide the AVC groups that do not fit in memory.
        targets = yield from self.measure_targets(data)
        bin_count = choose_bin_count(data, targets.cell_width)
        dataset, _ = yield from scan_dataset(
            data, self.holdout, targets, compute_quantile_edges, bin_count
        )
        grower = self.create_grower(dataset, avoids_passes=False)
        while len(grower.tree.frontier):
            yield from grower.grow_level(_search_batch)
        return (yield from self.finish_tree(grower))


def _search_batch(grower: TreeGrower, nodes: np.ndarray) -> Steps[SplitFinder]:
    candidates = _select_fitting_bins(grower, nodes)
    finder = yield from grower.build_histograms(nodes, candidates, "build AVC groups")
    yield from finder.search_bins()
    yield from finder.search_points()
    while len(remaining := finder.find_unsearched_bins()):
        grower.dataset.data.tally("additional_steps")
        yield from grower.collect_points(finder, remaining, "build more AVC groups")
        yield from finder.search_points()
    return finder


def _select_fitting_bins(grower: TreeGrower, nodes: np.ndarray) -> CandidateBins | None:
    """Return every bin of as many of the first `nodes` as are certain to fit in memory."""
    mapper, planner = grower.dataset.bin_mapper, grower.planner
    row_counts, cells = grower.tree.row_counts[nodes], np.flatnonzero(~mapper.is_single_valued)
    point_counts = np.cumsum(row_counts) * np.count_nonzero(~mapper.is_unordered)
    # A node's values may fall into few bins, so a thread may have to sort a whole column.
    point_counts += np.maximum.accumulate(row_counts) * 3 * planner.resources.threads
    slots = np.flatnonzero(point_counts <= planner.count_fitting_points(len(nodes)))
    if not len(slots) or not len(cells):
        return None
    column_sizes = np.diff(mapper.first_cells)[mapper.cell_columns[cells]]
    bin_sizes = row_counts[slots, None] // column_sizes + 1
    bin_ids = slots[:, None] * mapper.cell_count + cells
    return CandidateBins(bin_ids.ravel(), bin_sizes.ravel(), len(nodes), mapper, planner)
