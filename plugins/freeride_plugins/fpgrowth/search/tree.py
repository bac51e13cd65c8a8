"""Baskets as an FP-tree: paths that share their prefixes, a header table and node links."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from freeride import Baskets
from freeride_plugins._utils.allocation import allocate
from freeride_plugins.fpgrowth.kernels.fp_tree import (
    NODE,
    fill_slots,
    insert_baskets,
    insert_tree,
    link_tree,
)
from freeride_plugins.fpgrowth.kernels.tree_search import TreeSearch
from freeride_plugins.fpgrowth.search.database import ConditionalDatabase
from freeride_plugins.fpgrowth.search.paths import PathRepresentation

#: Node indexes have 32 bits, and arrays grow to twice their size.
MAX_TREE_SIZE = 1 << 29
# A node of an `FPTree` and its link.
_BYTES_PER_NODE = NODE.itemsize + 4


@dataclass(frozen=True)
class FPTree:
    """Node 0 is the root. As a link, 0 is the end of the list."""

    #: The code, parent and count of each node, in preorder.
    nodes: np.ndarray
    #: The header table: the first node of each code.
    heads: np.ndarray
    #: The node links: for each node, the next one with the same code.
    links: np.ndarray

    @classmethod
    def from_unlinked_nodes(cls, nodes: np.ndarray, code_count: int) -> Self:
        return cls(*link_tree(nodes, code_count))

    def count_nodes(self, codes: np.ndarray) -> int:
        """Return the number of nodes that have one of `codes`."""
        return int(np.bincount(self.nodes["code"][1:], minlength=len(self.heads))[codes].sum())


@dataclass
class TreeBuilder:
    """An FP-tree that accepts more paths. The arrays are described in kernels/fp_tree.pxd."""

    nodes: np.ndarray = field(default_factory=lambda: np.array([(-1, 0, 0)], NODE))
    first_children: np.ndarray = field(default_factory=lambda: np.zeros(1, np.int32))
    slots: np.ndarray = field(default_factory=lambda: np.zeros(1, np.int32))
    size: int = 1
    #: An upper bound on the number of leaves, and so of used slots.
    max_leaf_count: int = 0

    @property
    def unlinked_nodes(self) -> np.ndarray:
        """The nodes, each of which counts only the baskets that end at it."""
        return self.nodes[: self.size]

    def insert_baskets(
        self, chunk: Baskets, database: ConditionalDatabase, max_size: int = MAX_TREE_SIZE
    ) -> None:
        """Insert the baskets of `chunk`, but no more once `size` exceeds `max_size`."""
        self._reserve(len(chunk.items), len(chunk))
        self.size = insert_baskets(
            self, chunk.offsets, chunk.items, database.code_of, database.code_count, max_size
        )

    def insert_tree(self, unlinked_nodes: np.ndarray) -> None:
        self._reserve(len(unlinked_nodes), int(np.count_nonzero(unlinked_nodes["count"])))
        self.size = insert_tree(self, unlinked_nodes)

    def _reserve(self, node_count: int, path_count: int) -> None:
        """Grow the arrays to hold `path_count` more paths with `node_count` more nodes."""
        if self.size + node_count > len(self.nodes):
            capacity = 2 * (self.size + node_count)
            self.nodes = _grow_array(self.nodes[: self.size].view(np.uint8), capacity, NODE)
            children = self.first_children[: self.size].view(np.uint8)
            self.first_children = _grow_array(children, capacity, np.dtype(np.int32))
        self.max_leaf_count = min(self.max_leaf_count, self.size) + path_count
        if 3 * self.max_leaf_count > 2 * len(self.slots):
            self.slots = np.zeros(2 << self.max_leaf_count.bit_length(), np.int32)
            fill_slots(self)


class TreeRepresentation(PathRepresentation):
    """Blocks are FP-trees. Shards are paths, which take a byte where a node takes sixteen."""

    def join_shards(self, shards: Sequence[np.ndarray], codes: range) -> Any:
        builder = TreeBuilder()
        database = replace(self.database, code_of=np.arange(self.database.code_count, dtype="i4"))
        for shard in shards:
            builder.insert_baskets(self._select_baskets(shard, ()), database)
        return FPTree.from_unlinked_nodes(builder.unlinked_nodes, database.code_count)

    def mine_blocks(self, blocks: Sequence[Any], codes: range, workspace: dict[str, Any]) -> None:
        [tree] = blocks or [self.join_shards([], codes)]  # Shards omit baskets of one item.
        counts, items = self.database.counts, self.database.items
        if "trees" not in workspace:
            workspace["trees"] = TreeSearch(workspace["state"])
        workspace["trees"].mine_tree(tree, counts, items, codes.start, codes.stop)

    def compute_max_block_bytes(self, shard_bytes: int, codes: range) -> float:
        return _BYTES_PER_NODE * shard_bytes

    def estimate_block_bytes(self, start: Any, stop: Any) -> Any:
        return _BYTES_PER_NODE * self.estimate_shard_bytes(start, stop)


def _grow_array(used_bytes: np.ndarray, capacity: int, dtype: np.dtype) -> np.ndarray:
    """Copy bytes, because numpy copies structured values one field at a time."""
    array = allocate(capacity, dtype)
    array.view(np.uint8)[: len(used_bytes)] = used_bytes
    return array
