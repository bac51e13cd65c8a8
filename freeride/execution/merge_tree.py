"""Merges the values of a pass's pieces in an order that depends only on the pieces' keys.

The keys are the leaves of a binary tree. Two siblings merge as soon as both are there, so
consecutive keys leave a logarithmic number of nodes.
"""

import threading
from collections.abc import Callable

lazy import xxhash

#: Values by the level of their node, from 0 for a leaf, and its index in that level.
type Nodes[T] = dict[tuple[int, int], T]


class MergeTree[T]:
    def __init__(self, merge: Callable[[T, T], T]) -> None:
        self._merge = merge
        self.nodes: Nodes[T] = {}
        self._lock = threading.Lock()

    def add(self, key: int | str, value: T) -> None:
        """Thread-safe."""
        index = xxhash.xxh3_64_intdigest(key.encode()) if isinstance(key, str) else int(key) + 2**63
        with self._lock:
            self._insert(self.nodes, 0, index, value)

    def merge_nodes(self, left: Nodes[T], right: Nodes[T]) -> Nodes[T]:
        """Insert the nodes of another rank, `right`, into `left`."""
        for (level, index), value in right.items():
            self._insert(left, level, index, value)
        return left

    def compute_root(self, nodes: Nodes[T]) -> T:
        """Merge all `nodes`. One without a sibling moves up a level."""
        while len(nodes) > 1:
            level = min(nodes)[0]
            for index in sorted(index for node_level, index in nodes if node_level == level):
                self._insert(nodes, level + 1, index >> 1, nodes.pop((level, index)))
        return nodes.popitem()[1]

    def _insert(self, nodes: Nodes[T], level: int, index: int, value: T) -> None:
        while True:
            # A plugin's own `Work` may use the same key on several ranks.
            if (level, index) in nodes:
                value = self._merge(nodes.pop((level, index)), value)
            if (level, index ^ 1) not in nodes:
                break
            sibling = nodes.pop((level, index ^ 1))
            value = self._merge(sibling, value) if index & 1 else self._merge(value, sibling)
            level, index = level + 1, index >> 1
        nodes[level, index] = value
