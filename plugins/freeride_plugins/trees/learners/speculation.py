"""Grows several levels in one scan, for an input that every pass has to read again.

As in BOAT (Gehrke, Ganti, Ramakrishnan and Loh, 1999), the scan follows a coarse tree. It defers
the rows inside a confidence interval, counts the others at the coarse leaves, and collects their
points. A node's exact AVC groups are then those of the counted rows below it plus those of the
deferred rows that reach it, as long as every split above it falls within its interval.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from freeride import Group, Groups, Into, Pass, Steps, Totals, hookimpl
from freeride_plugins.trees.dataset import BufferedRows
from freeride_plugins.trees.grower import TreeGrower
from freeride_plugins.trees.histograms import BuildAvcGroups, create_histogram_sum
from freeride_plugins.trees.kernels.row_buffer import extract_rows
from freeride_plugins.trees.kernels.scanning import scan_chunk
from freeride_plugins.trees.learners.coarse_tree import CoarseTree, RowSample, grow_coarse_tree
from freeride_plugins.trees.planner import POINT_BYTES, compute_sample_size
from freeride_plugins.trees.split_finder import SplitFinder

type HistogramsByNode = dict[int, np.ndarray]


class SpeculativeGrower:
    """Drives `grower`, starting from `sample_rows`: one in every `step` rows of the root."""

    def __init__(self, grower: TreeGrower, sample_rows: BufferedRows, step: int) -> None:
        self._grower = grower
        steps = np.full_like(grower.tree.statistics, step)
        self._sample: RowSample | None = RowSample(sample_rows, steps)

    def grow_levels(self) -> Steps[None]:
        """Split frontier nodes until none is left, or the next level is too large for one scan."""
        grower, planner = self._grower, self._grower.planner
        # The frontier's histograms may take half of the memory.
        max_node_count = planner.speculation_bytes // (2 * planner.coarse_leaf_bytes)
        unresolved: HistogramsByNode | None = {}
        while (
            unresolved is not None
            and self._sample
            and 0 < len(grower.tree.frontier) <= max_node_count
        ):
            coarse = yield from grow_coarse_tree(grower, self._sample, unresolved)
            self._sample = unresolved = None  # frees their memory for the scan
            unresolved = yield from self._resolve_levels(coarse, (yield from self._scan(coarse)))

    def _scan(self, coarse: CoarseTree) -> Steps[Totals]:
        """Run the pass over the input, which also takes a new sample of the frontier's rows."""
        dataset, tree = self._grower.dataset, self._grower.tree
        steps = np.zeros_like(tree.statistics)
        steps[tree.frontier] = _compute_sample_steps(
            tree.statistics[tree.frontier], compute_sample_size(dataset.data)
        )
        into = {
            "histograms": create_histogram_sum(dataset, len(coarse.leaves)),
            "deferred": Groups(in_memory=True),
            "sample": Groups(in_memory=True),
        }
        reducer, work = ScanCoarseTree(self._grower, coarse, steps), self._grower.rows.work
        total = yield Pass(reducer, into, work, "speculative scan", transient=["deferred"])
        self._sample = RowSample(BufferedRows(total.sample), steps)
        return total

    def _resolve_levels(self, coarse: CoarseTree, scan: Totals) -> Steps[HistogramsByNode | None]:
        """Commit exact splits level by level, as far as they confirm the coarse tree.

        Return the histograms of the nodes that still lack points, or None if one lacks too many.
        """
        grower, unresolved, max_point_count = self._grower, dict[int, np.ndarray](), 0.0
        # Maps each coarse node whose counted rows all belong to one exact node to that node.
        exact_nodes = {node: node for node in grower.tree.frontier.tolist()}
        for level_index, level in enumerate(coarse.levels):
            nodes = np.array([exact_nodes.get(node, -1) for node in level.nodes.tolist()])
            nodes[~np.isin(nodes, grower.tree.frontier)] = -1
            if nodes.max() < 0:
                break
            finder = yield from self._complete_level(coarse, level_index, nodes, scan)
            yield from finder.search_bins()
            point_counts = finder.count_points_by_slot(finder.find_unpruned_bins())
            yield from finder.search_points()

            is_resolved = finder.count_points_by_slot(finder.find_unpruned_bins()) == 0
            for slot in np.flatnonzero(~is_resolved):
                unresolved[int(nodes[slot])] = finder.histograms[slot].copy()
            max_point_count = point_counts[~is_resolved].max(initial=max_point_count)
            resolved = nodes[is_resolved]
            grower.commit_splits(resolved, finder.get_best_splits(is_resolved))
            grower.dataset.data.tally("guessed_nodes", int(np.count_nonzero(resolved >= 0)))
            for coarse_node, node in zip(level.nodes.tolist(), nodes.tolist(), strict=True):
                if node >= 0 and coarse.is_confirmed(coarse_node, grower.tree, node):
                    coarse_left = coarse.tree.nodes.left[coarse_node]
                    left = grower.tree.nodes.left[node]
                    exact_nodes |= {coarse_left: left, coarse_left + 1: left + 1}
        fits = max_point_count * POINT_BYTES <= grower.planner.speculation_bytes // 2
        return unresolved if fits else None

    def _complete_level(
        self, coarse: CoarseTree, level_index: int, nodes: np.ndarray, scan: Totals
    ) -> Steps[SplitFinder]:
        """Build the exact AVC groups of `nodes`. The slots of entries of -1 stay empty."""
        grower, level = self._grower, coarse.levels[level_index]
        slots = grower.tree.assign_slots(nodes)
        reducer = AddDeferredRows(
            BufferedRows(scan.deferred),
            grower.tree.create_router(nodes[nodes >= 0]),
            grower.dataset.encoder,
            grower.params.criterion,
            histogram_slots=slots,
            candidates=level.candidates,
            candidate_slots=slots,
            level_index=level_index,
        )
        histograms = create_histogram_sum(grower.dataset, len(nodes))
        total = yield reducer.create_pass("add deferred rows", histograms)
        leaf_slots = coarse.assign_ancestor_slots(level)[coarse.leaves]
        for slot, leaf_histogram in zip(leaf_slots, scan.histograms, strict=True):
            if slot >= 0 and nodes[slot] >= 0:
                total.histograms[slot] += leaf_histogram
        finder = grower.create_finder(nodes, total.histograms)
        finder.set_points(level.candidates, total)
        return finder


def _compute_sample_steps(class_counts: np.ndarray, sample_size: int) -> np.ndarray:
    """Return the step for each node and class that samples about equally many rows of each.

    The few rows of a rare class decide the splits of a nearly pure node, so all are sampled.
    """
    ascending = np.sort(class_counts, axis=None)
    remaining = sample_size - np.cumsum(ascending) + ascending
    quotas = remaining / np.arange(class_counts.size, 0, -1)
    return np.ceil(class_counts / max(quotas.max(), 1)).clip(1).astype(np.int64)


class ScanCoarseTree:
    """Stores in `deferred`, by chunk index, the deferred rows and then each level's points."""

    def __init__(self, grower: TreeGrower, coarse: CoarseTree, sample_steps: np.ndarray) -> None:
        self._rows, self._encoder = grower.rows, grower.dataset.encoder
        self._criterion, self._sample_steps = grower.params.criterion, sample_steps
        self._frontier_router = grower.tree.create_router(grower.tree.frontier, self._rows.encoder)
        self._low_router, self._high_router = (
            coarse.tree.create_router(coarse.leaves, self._rows.encoder, keys)
            for keys in coarse.get_extreme_keys()
        )
        self._leaf_slots = coarse.tree.assign_slots(coarse.leaves)
        self._levels = [
            (level.candidates, coarse.assign_ancestor_slots(level)) for level in coarse.levels
        ]

    @hookimpl
    def local_reduce(self, chunk: Any, into: Into) -> None:
        index, rows = chunk[0].index, self._frontier_router.route(self._rows.open_chunk(chunk))
        into.sample.add(index, extract_rows(rows.sample_stratified(self._sample_steps)))
        # A row is deferred unless it reaches the same leaf at both ends of the intervals.
        counted, deferred = self._low_router.compare_routes(self._high_router, rows)
        into.deferred.add(index, extract_rows(deferred))
        scan_chunk(
            counted,
            self._encoder,
            histograms=into.histograms,
            histogram_slots=self._leaf_slots,
            criterion=self._criterion,
        )
        for candidates, slots in self._levels:
            points, _ = scan_chunk(
                counted, self._encoder, candidates=candidates, candidate_slots=slots
            )
            into.deferred.add(index, points)


@dataclass
class AddDeferredRows(BuildAvcGroups):
    """Builds the AVC groups of the deferred rows, and adds the scan's points of one level."""

    level_index: int = field(kw_only=True)

    @hookimpl
    def local_reduce(self, chunk: Group, into: Into) -> None:
        super().local_reduce(chunk, into)
        if self.candidates:
            into.points.append(chunk.parts[1 + self.level_index])
