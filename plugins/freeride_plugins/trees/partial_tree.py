"""A tree that is still growing."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from freeride_plugins.trees.criteria import Criterion
from freeride_plugins.trees.kernels.binning import BinEncoder
from freeride_plugins.trees.kernels.routing import Router
from freeride_plugins.trees.kernels.sampling import derive_seeds
from freeride_plugins.trees.nodes import Nodes
from freeride_plugins.trees.splits import Splits


@dataclass(frozen=True)
class PartialTree:
    """Nodes keep their numbers as the tree is extended."""

    criterion: Criterion
    splits: Splits
    #: Shape (nodes, cell width).
    statistics: np.ndarray
    depths: np.ndarray
    #: Each node's seed for drawing columns, which depends on its path and not on its number.
    seeds: np.ndarray
    #: The leaves that are still to be split by passes over the input.
    frontier: np.ndarray
    #: The leaves whose subtrees are to be grown in memory.
    small_leaves: np.ndarray

    def __len__(self) -> int:
        return len(self.depths)

    @classmethod
    def from_root(cls, criterion: Criterion, statistics: np.ndarray, seed: int) -> Self:
        """Return a tree of one leaf, which is not yet in the frontier."""
        splits, no_nodes = Splits.create_empty(len(statistics)), np.empty(0, np.int64)
        depths, seeds = np.zeros(1, np.int64), np.array([seed], np.uint64)
        return cls(criterion, splits, statistics[None], depths, seeds, no_nodes, no_nodes)

    def extend(self, splits: Splits) -> Self:
        """Return the tree with the children of `splits` appended. The frontier is unchanged."""
        parents = splits.records["node"]
        child_depths = self.depths[parents] + 1
        return replace(
            self,
            splits=Splits.concatenate([self.splits, splits]),
            statistics=np.concatenate([self.statistics, splits.child_statistics]),
            depths=np.append(self.depths, np.repeat(child_depths, 2)),
            seeds=np.append(self.seeds, derive_seeds(self.seeds[parents], 2)),
        )

    @cached_property
    def row_counts(self) -> np.ndarray:
        return self.criterion.count_rows(self.statistics)

    @cached_property
    def nodes(self) -> Nodes:
        return Nodes.from_splits(self.statistics[0], self.splits, self.criterion)

    @cached_property
    def threshold_keys(self) -> np.ndarray:
        """By node, the greatest key among the training rows that go left."""
        keys = np.zeros(len(self), np.uint64)
        keys[self.splits.records["node"]] = self.splits.records["low_key"]
        return keys

    def get_parents(self, nodes: np.ndarray) -> np.ndarray:
        return self.splits.records["node"][(nodes - 1) // 2]

    def assign_slots(self, nodes: np.ndarray) -> np.ndarray:
        """Return each node's index in `nodes`, or -1. An entry of -1 leaves its slot unused."""
        slots = np.full(len(self) + 1, -1)
        slots[nodes] = np.arange(len(nodes))
        return slots[:-1]

    def create_router(
        self,
        targets: np.ndarray,
        encoder: BinEncoder | None = None,
        threshold_keys: np.ndarray | None = None,
    ) -> Router:
        """Return a router to the leaves `targets`. Chunks with cached bins need their `encoder`."""
        keys = self.threshold_keys if threshold_keys is None else threshold_keys
        bins = None if encoder is None else encoder.encode_thresholds(self.nodes.column, keys)
        return Router(self.nodes, keys, targets, threshold_bins=bins)
