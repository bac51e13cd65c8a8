"""Builds the histograms of nodes by scanning rows, or by subtraction from a parent.

A histogram array has shape (slots, cells, cell width), where a slot is a node's index in the pass.
"""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

import numpy as np

from freeride import Into, Keep, Kept, Pass, Peers, Sum, hookimpl
from freeride_plugins.trees.candidates import CandidateBins
from freeride_plugins.trees.criteria import Criterion
from freeride_plugins.trees.dataset import BinnedDataset, BufferedRows, InputRows
from freeride_plugins.trees.kernels.binning import BinEncoder
from freeride_plugins.trees.kernels.routing import Router
from freeride_plugins.trees.kernels.scanning import scan_chunk
from freeride_plugins.trees.partial_tree import PartialTree


def create_histogram_sum(dataset: BinnedDataset, slot_count: int) -> Sum:
    return Sum((slot_count, dataset.bin_mapper.cell_count, len(dataset.total)))


@dataclass
class BuildAvcGroups:
    """Routes rows, and builds the totals `histograms`, `points` and `cache`. Each is optional."""

    rows: InputRows | BufferedRows
    router: Router
    encoder: BinEncoder
    criterion: Criterion
    _: KW_ONLY
    #: By node, the slot of its histogram or -1.
    histogram_slots: np.ndarray | None = None
    candidates: CandidateBins | None = None
    #: By node, its slot in `candidates` or -1.
    candidate_slots: np.ndarray | None = None
    #: What to keep of each chunk for later passes.
    cache: Literal["bins", "partition"] | None = None

    def create_pass(self, title: str, histograms: Sum | None = None) -> Pass:
        into: dict[str, object] = {} if histograms is None else {"histograms": histograms}
        if self.candidates:
            into["points"] = []
        if self.cache:
            into["cache"] = Keep(optional=True)
        return Pass(self, into, self.rows.work, title, transient=["points"], version=1)

    @hookimpl
    def local_reduce(self, chunk: Any, into: Into) -> None:
        points, cached = scan_chunk(
            self.rows.open_chunk(chunk),
            self.encoder,
            router=self.router,
            histograms=None if self.histogram_slots is None else into.histograms,
            histogram_slots=self.histogram_slots,
            criterion=self.criterion,
            candidates=self.candidates,
            candidate_slots=self.candidate_slots,
            cache=self.cache,
        )
        if self.candidates:
            into.points.append(points)
        if self.cache:
            into.cache.add(cached)

    @hookimpl
    def merge(self, left: list[Any], right: list[Any]) -> list[Any]:
        left.extend(right)
        return left

    @hookimpl
    def global_reduce(self, local: list[Any], peers: Peers) -> Kept | None:
        return self.candidates.shuffle_points(local, peers) if self.candidates else None


@dataclass
class ParentHistograms:
    """The histograms of the previous level, so that only the smaller of two siblings is scanned."""

    by_node: dict[int, np.ndarray] = field(default_factory=dict)

    def select_scanned_nodes(self, tree: PartialTree, nodes: np.ndarray) -> np.ndarray:
        """Return for each of `nodes` itself, or a smaller sibling to subtract from their parent."""
        if not self.by_node:
            return nodes
        siblings, row_counts = ((nodes - 1) ^ 1) + 1, tree.row_counts
        has_parent = [parent in self.by_node for parent in tree.get_parents(nodes).tolist()]
        is_smaller = 2 * row_counts[siblings] + (siblings > nodes) <= 2 * row_counts[nodes]
        return np.where(is_smaller & has_parent, siblings, nodes)

    def subtract_siblings(
        self, tree: PartialTree, nodes: np.ndarray, scanned: np.ndarray, histograms: np.ndarray
    ) -> None:
        """Turn the `histograms` of the `scanned` nodes into those of `nodes`, in place."""
        slots = np.flatnonzero(scanned != nodes)
        for slot, parent in zip(slots, tree.get_parents(nodes[slots]), strict=True):
            np.subtract(self.by_node[parent], histograms[slot], out=histograms[slot])
