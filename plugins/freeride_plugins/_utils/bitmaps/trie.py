"""A prefix tree of itemsets, stored as one pair of flat arrays for each length."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np


@dataclass(frozen=True)
class TrieLevel:
    """The itemsets of one length, in lexicographic order.

    Itemset p of the previous level is extended by each of `items[offsets[p]:offsets[p + 1]]`.
    The key of an itemset is `p << 32 | item`.
    """

    former_fields: ClassVar = ("first", "item")

    offsets: np.ndarray  # int64
    items: np.ndarray  # int32

    def __len__(self) -> int:
        return len(self.items)

    @staticmethod
    def from_item_count(item_count: int) -> TrieLevel:
        """Return the first level. It holds every item, so that an item is its own index."""
        return TrieLevel(np.array([0, item_count]), np.arange(item_count, dtype=np.int32))

    @staticmethod
    def from_keys(keys: np.ndarray, parent_count: int) -> TrieLevel:
        """Invert `compute_keys`. `keys` must ascend."""
        offsets = np.searchsorted(keys, np.arange(parent_count + 1) << 32)
        return TrieLevel(offsets, keys.astype(np.int32))

    def repeat_for_children(self, parent_values: np.ndarray) -> np.ndarray:
        """Return, for each itemset, its parent's entry of `parent_values`."""
        return np.repeat(parent_values, np.diff(self.offsets))

    def compute_keys(self, parent_indexes: np.ndarray | None = None) -> np.ndarray:
        """Return each itemset's key, after renumbering the parents to `parent_indexes`."""
        if parent_indexes is None:
            parent_indexes = np.arange(len(self.offsets) - 1)
        return self.repeat_for_children(parent_indexes << 32) | self.items

    def find_keys(self, keys: np.ndarray) -> np.ndarray:
        """Return the index of the itemset with each of `keys`, or -1."""
        level_keys = self.compute_keys()
        if not len(level_keys):
            return np.full(len(keys), -1)
        indexes = np.searchsorted(level_keys, keys).clip(max=len(level_keys) - 1)
        return np.where(level_keys[indexes] == keys, indexes, -1)

    def take(self, indexes: np.ndarray) -> TrieLevel:
        """Return the itemsets at the ascending `indexes`."""
        return TrieLevel(np.searchsorted(indexes, self.offsets), self.items[indexes])


#: The levels of a trie. The last holds the candidates to count, and the others their prefixes.
type CandidateTrie = Sequence[TrieLevel]
