"""Grows one tree level by level, in passes over a `BinnedDataset`."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from freeride import Kept, Steps
from freeride_plugins.trees.candidates import CandidateBins
from freeride_plugins.trees.dataset import BinnedDataset, BufferedRows, InputRows
from freeride_plugins.trees.histograms import BuildAvcGroups, ParentHistograms, create_histogram_sum
from freeride_plugins.trees.kernels.routing import Router
from freeride_plugins.trees.kernels.sampling import mask_drawn_columns
from freeride_plugins.trees.kernels.stop_rules import StopRules
from freeride_plugins.trees.params import TreeParams
from freeride_plugins.trees.partial_tree import PartialTree
from freeride_plugins.trees.planner import Planner, count_fitting_prefix
from freeride_plugins.trees.split_finder import SplitFinder
from freeride_plugins.trees.splits import Splits


class TreeGrower:
    """Only `commit_splits` changes `tree`.

    `seed` is that of the root. Trees that share scans have no `uses_cache`, since their passes must
    be over the same work.
    """

    def __init__(
        self,
        dataset: BinnedDataset,
        params: TreeParams,
        planner: Planner,
        seed: int = 0,
        *,
        uses_cache: bool = True,
    ) -> None:
        self._uses_cache = uses_cache
        # By node, how many draws of columns have given no split.
        self._rounds = Counter[int]()
        self.dataset, self.params, self.planner = dataset, params, planner
        self._parents = ParentHistograms()
        # The node of each row of each chunk, as of the last level.
        self._partitions: Kept | None = None
        self._is_new_level = False
        tree = PartialTree.from_root(params.criterion, dataset.total, seed)
        frontier, small_leaves = self.classify_leaves(tree, np.arange(1))
        self.tree = replace(tree, frontier=frontier, small_leaves=small_leaves)
        if len(frontier):
            planner.set_cell_count(dataset.bin_mapper.cell_count)

    @property
    def rows(self) -> InputRows:
        return self.dataset.get_rows(self._partitions)

    def classify_leaves(
        self, tree: PartialTree, leaves: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the `leaves` to split by passes and those to grow in memory. Others are final."""
        stop_rules = StopRules(self.params)
        leaves = leaves[stop_rules.mask_splittable(tree.statistics[leaves], tree.depths[leaves])]
        is_small = self.planner.mask_small_nodes(tree.row_counts[leaves], tree.depths[leaves])
        return leaves[~is_small], leaves[is_small]

    def commit_splits(self, nodes: np.ndarray, splits: Splits) -> None:
        """Remove `nodes` from the frontier, and add the `splits` that some of them have."""
        tree = self.tree.extend(splits)
        large, small = self.classify_leaves(tree, np.arange(len(self.tree), len(tree)))
        remains = tree.assign_slots(nodes)[tree.frontier] < 0
        self.tree = replace(
            tree,
            frontier=np.append(tree.frontier[remains], large),
            small_leaves=np.append(tree.small_leaves, small),
        )
        self._parents = ParentHistograms()

    def grow_level(
        self, search_batch: Callable[[TreeGrower, np.ndarray], Steps[SplitFinder]]
    ) -> Steps[None]:
        """Split the whole frontier. `search_batch` completes the search for one batch of nodes."""
        level, batch_size = self.tree.frontier, self.planner.batch_size
        splits, histograms = [], dict[int, np.ndarray]()
        self._is_new_level = True
        for nodes in np.array_split(level, -(-len(level) // batch_size)):
            finder = yield from search_batch(self, nodes)
            splits.append(finder.get_best_splits())
            if len(histograms) + len(nodes) <= batch_size:
                histograms |= zip(nodes.tolist(), finder.histograms, strict=True)
        best = Splits.concatenate(splits)
        self.commit_splits(self._select_final_nodes(level, best), best)
        if len(self.tree.frontier) and len(self.tree) > 1:
            self._parents = ParentHistograms(histograms)

    def estimate_histograms(self, nodes: np.ndarray, fraction: float) -> Steps[SplitFinder]:
        """Build the histograms of `nodes` on a random `fraction` of the rows."""
        reducer = self.create_reducer(
            self.dataset.sample_rows(fraction),
            self.tree.create_router(nodes),
            histogram_slots=self.tree.assign_slots(nodes),
        )
        histograms = create_histogram_sum(self.dataset, len(nodes))
        total = yield reducer.create_pass("sampling step", histograms)
        params = replace(self.params, min_leaf=max(1, int(self.params.min_leaf * fraction)))
        return self.create_finder(nodes, total.histograms, params)

    def build_histograms(
        self, nodes: np.ndarray, candidates: CandidateBins | None, title: str
    ) -> Steps[SplitFinder]:
        """Build the exact histograms of `nodes`, and collect the points in `candidates`."""
        tree, rows, cache = self.tree, self.rows, self._choose_cache()
        scanned = self._parents.select_scanned_nodes(tree, nodes)
        distinct = np.unique(scanned)
        targets = [distinct, nodes]
        if cache:
            # Later passes start from the cache, so it needs every row that they will use.
            siblings = self._parents.select_scanned_nodes(tree, tree.frontier)
            targets = [tree.small_leaves, tree.frontier, siblings]
        slots = tree.assign_slots(distinct)
        reducer = self.create_reducer(
            rows,
            tree.create_router(np.concatenate(targets), rows.encoder),
            histogram_slots=slots,
            candidates=candidates,
            candidate_slots=tree.assign_slots(nodes),
            cache=cache,
        )
        self._is_new_level = False
        total = yield reducer.create_pass(title, create_histogram_sum(self.dataset, len(distinct)))
        if cache == "bins":
            self.dataset.cached_bins = total.cache
        elif cache == "partition":
            self._partitions = total.cache
        histograms = total.histograms
        if not np.array_equal(distinct, scanned):
            histograms = histograms.take(slots[scanned], 0)
        self._parents.subtract_siblings(tree, nodes, scanned, histograms)
        finder = self.create_finder(nodes, histograms)
        finder.set_points(candidates, total)
        return finder

    def collect_points(self, finder: SplitFinder, bin_ids: np.ndarray, title: str) -> Steps[None]:
        """Give `finder` the points of as many of the first `bin_ids` as fit in memory."""
        point_counts, rows = finder.count_points(bin_ids), self.rows
        self.planner.require_points(int(point_counts[0]))
        capacity = self.planner.count_fitting_points(len(finder.nodes))
        bin_ids = bin_ids[: count_fitting_prefix(point_counts, capacity)]
        candidates = finder.create_candidates(bin_ids)
        reducer = self.create_reducer(
            rows,
            self.tree.create_router(finder.nodes[finder.get_slots(bin_ids)], rows.encoder),
            candidates=candidates,
            candidate_slots=self.tree.assign_slots(finder.nodes),
        )
        finder.set_points(candidates, (yield reducer.create_pass(title)))

    def create_reducer(
        self, rows: InputRows | BufferedRows, router: Router, **outputs: Any
    ) -> BuildAvcGroups:
        """`outputs` are the keyword-only fields of `BuildAvcGroups`."""
        return BuildAvcGroups(rows, router, self.dataset.encoder, self.params.criterion, **outputs)

    def create_finder(
        self, nodes: np.ndarray, histograms: np.ndarray, params: TreeParams | None = None
    ) -> SplitFinder:
        params, mapper = params or self.params, self.dataset.bin_mapper
        if params.draw_count is None:
            mask = np.ones((len(nodes), len(mapper.edges)), np.uint8)
        else:
            rounds = np.array([self._rounds[node] for node in nodes.tolist()])
            seeds = self.tree.seeds[nodes]
            mask = mask_drawn_columns(seeds, rounds, params.draw_count, len(mapper.edges))
        return SplitFinder(nodes, histograms, mapper, params, self.planner, mask)

    def _select_final_nodes(self, level: np.ndarray, splits: Splits) -> np.ndarray:
        """Return the nodes of `level` that have one of `splits`, or no columns left to draw."""
        if (draw_count := self.params.draw_count) is None:
            return level
        unsplit = np.setdiff1d(level, splits.records["node"]).tolist()
        self._rounds.update(unsplit)
        round_count = len(self.dataset.data.columns) / draw_count
        return np.setdiff1d(level, [node for node in unsplit if self._rounds[node] < round_count])

    def _choose_cache(self) -> Literal["bins", "partition"] | None:
        """Only a level's first pass has anything new to cache, and only the root has all rows."""
        if not (self._is_new_level and self._uses_cache):
            return None
        if len(self.tree) > 1:
            return "partition"
        return "bins" if self.dataset.cached_bins is None else None
