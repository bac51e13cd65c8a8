"""Finds the best splits of a batch of nodes from their AVC groups.

A node is identified here by its slot, which is its index in the batch, and a bin by the id
slot * cell_count + cell.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from freeride import Collect, Into, Kept, Pass, Steps, Task, Totals, hookimpl
from freeride_plugins.trees.binning import BinMapper
from freeride_plugins.trees.candidates import CandidateBins
from freeride_plugins.trees.kernels.histogram_search import HistogramSearch
from freeride_plugins.trees.kernels.row_buffer import RowBuffer
from freeride_plugins.trees.kernels.stop_rules import StopRules
from freeride_plugins.trees.kernels.tracker import select_best_splits
from freeride_plugins.trees.params import TreeParams
from freeride_plugins.trees.planner import Planner, split_by_cost
from freeride_plugins.trees.splits import (
    CANDIDATE_DTYPE,
    KEY_RANGE_DTYPE,
    Splits,
    concatenate_records,
)

_SEARCH_STATISTIC_NS = 3


class SplitFinder:
    """Searches the `histograms` of `nodes`, and then the points in the bins that remain."""

    def __init__(
        self,
        nodes: np.ndarray,
        histograms: np.ndarray,
        mapper: BinMapper,
        params: TreeParams,
        planner: Planner,
        column_mask: np.ndarray,
    ) -> None:
        """`column_mask` has shape (slots, columns), and is 1 for the columns to search."""
        self._column_mask = column_mask
        self.nodes, self.mapper, self.params, self._planner = nodes, mapper, params, planner
        #: The small and concise AVC groups.
        self.histograms = histograms
        #: Shape (slots, cell width).
        self.totals = np.einsum("ijk->ik", histograms[:, : mapper.first_cells[1]])
        # The partial AVC group, until it has been searched.
        self._points: tuple[CandidateBins, Kept] | None = None
        self._is_searched = np.zeros(len(nodes) * mapper.cell_count, bool)
        self._splits = Splits.create_empty(params.criterion.cell_width)
        self._best_indexes, self._max_losses = np.full(len(nodes), -1), np.full(len(nodes), np.inf)
        self._bounds = np.empty(0, CANDIDATE_DTYPE)
        self._key_ranges = [np.empty(0, KEY_RANGE_DTYPE)]

    def search_bins(self, margins: np.ndarray | None = None) -> Steps[None]:
        """Find the best splits between bins, and bound those inside, less each node's margin."""
        margins = np.zeros(len(self.nodes)) if margins is None else margins
        costs = np.tile(np.diff(self.mapper.first_cells), len(self.nodes))
        task_count = self._planner.count_tasks(_SEARCH_STATISTIC_NS * self.histograms.size)
        reducer = SearchBins(
            self.params, self.mapper, self.histograms, self.totals, margins, self._column_mask
        )
        tasks = split_by_cost(costs, task_count)
        self._bounds = yield from self._run_search(reducer, tasks, "search bins")

    def set_points(self, candidates: CandidateBins | None, total: Totals) -> None:
        """Take the points that a pass with the result `total` has collected for `candidates`."""
        self._points = (candidates, total.points) if candidates else None

    def search_points(self) -> Steps[None]:
        """Search the points from `set_points`, if any, and release them."""
        if self._points:
            (candidates, points), self._points = self._points, None
            reducer = SearchPoints(
                self.params, self.mapper, self.histograms, self.totals, candidates, self._max_losses
            )
            tasks = candidates.create_tasks(points)
            self._key_ranges.append((yield from self._run_search(reducer, tasks, "search points")))
            self._is_searched[candidates.bin_ids] = True

    @property
    def best_gains(self) -> np.ndarray:
        return np.append(self._splits.records["gain"], 0)[self._best_indexes]

    def find_unpruned_bins(self, margin_reductions: np.ndarray | float = 0) -> np.ndarray:
        """Return the unsearched bins that may hold a split as good as their node's best.

        `margin_reductions` are subtracted from the margins that `search_bins` was given.
        """
        bin_ids, max_losses = self._bounds["bin_id"], self._max_losses - margin_reductions
        is_unpruned = self._bounds["lower_bound"] <= max_losses[self.get_slots(bin_ids)]
        return np.unique(bin_ids[is_unpruned & ~self._is_searched[bin_ids]])

    def find_unsearched_bins(self) -> np.ndarray:
        """Return all non-empty, unsearched bins that can hold several values."""
        has_points = self.histograms.any(2) & ~self.mapper.is_single_valued
        return np.flatnonzero(has_points.ravel() & ~self._is_searched)

    def get_slots(self, bin_ids: np.ndarray) -> np.ndarray:
        return bin_ids // self.mapper.cell_count

    def count_points(self, bin_ids: np.ndarray) -> np.ndarray:
        cells = self.histograms.reshape(-1, self.histograms.shape[2])
        return self.params.criterion.count_rows(cells[bin_ids])

    def count_points_by_slot(self, bin_ids: np.ndarray) -> np.ndarray:
        return np.bincount(self.get_slots(bin_ids), self.count_points(bin_ids), len(self.nodes))

    def create_candidates(self, bin_ids: np.ndarray, scale: float = 1) -> CandidateBins | None:
        """Plan to collect the points of `bin_ids`, which have `scale` times the rows seen here."""
        if not len(bin_ids):
            return None
        row_counts = (self.count_points(bin_ids) * scale).astype(np.int64)
        return CandidateBins(bin_ids, row_counts, len(self.nodes), self.mapper, self._planner)

    def get_provisional_splits(self, slot_mask: np.ndarray | bool = True) -> Splits:
        """Return the best splits so far that reach `min_gain`, with slots as node numbers."""
        is_valid = (self._best_indexes >= 0) & (self.best_gains >= self.params.min_gain)
        return self._splits.take(self._best_indexes[is_valid & slot_mask])

    def get_best_splits(self, slot_mask: np.ndarray | bool = True) -> Splits:
        """Return the final splits of the nodes in `slot_mask`, which have no unpruned bins left."""
        splits, mapper = self.get_provisional_splits(slot_mask), self.mapper
        records, key_ranges = splits.records, concatenate_records(self._key_ranges)
        key_ranges = key_ranges[np.argsort(key_ranges["bin_id"])]
        for side, range_field in ("low", "max_key"), ("high", "min_key"):
            unresolved = np.flatnonzero(records[f"{side}_cell"] >= 0)
            cells = records[f"{side}_cell"][unresolved]
            keys, has_range = mapper.upper_bounds[cells], ~mapper.is_single_valued[cells]
            bin_ids = records["node"][unresolved] * mapper.cell_count + cells
            indexes = np.searchsorted(key_ranges["bin_id"], bin_ids[has_range])
            keys[has_range] = key_ranges[range_field][indexes]
            records[f"{side}_key"][unresolved] = keys
        positions: np.ndarray = records["node"]
        records["node"] = self.nodes.take(positions)
        return splits

    def _run_search(self, reducer: Any, tasks: Any, title: str) -> Steps[np.ndarray]:
        """Update the best splits from one pass, and return its records of bins."""
        total = yield Pass(reducer, {"results": Collect()}, tasks, title)
        splits, bin_records = zip(*total.results, strict=True)
        self._splits = Splits.concatenate([self._splits, *splits])
        self._best_indexes, self._max_losses = select_best_splits(
            self.params.criterion.create_kernel(), StopRules(self.params), self._splits, self.totals
        )
        return concatenate_records(bin_records)


@dataclass
class _SearchReducer:
    params: TreeParams
    mapper: BinMapper
    histograms: np.ndarray
    totals: np.ndarray

    def create_search(self) -> HistogramSearch:
        return HistogramSearch(StopRules(self.params), self.mapper, self.histograms, self.totals)


@dataclass
class SearchBins(_SearchReducer):
    margins: np.ndarray
    column_mask: np.ndarray

    @hookimpl
    def local_reduce(self, chunk: Task, into: Into) -> None:
        search, criterion = self.create_search(), self.params.criterion.create_kernel()
        start, end = chunk.value
        into.results.add(
            search.search_bins(criterion, start, end, self.margins, self.column_mask, into.cancel)
        )


@dataclass
class SearchPoints(_SearchReducer):
    candidates: CandidateBins
    max_losses: np.ndarray

    @hookimpl
    def local_reduce(self, chunk: Task, into: Into) -> None:
        group, runs = chunk.value
        if group not in into.workspace:
            into.workspace[group] = RowBuffer([block for part in chunk.parts for block in part])
        points, criterion = into.workspace[group], self.params.criterion.create_kernel()
        into.results.add(
            self.create_search().search_points(
                criterion, points, self.candidates, runs, self.max_losses, into.cancel
            )
        )
