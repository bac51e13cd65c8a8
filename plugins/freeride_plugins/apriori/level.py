"""A level of the trie with the count and state of each itemset."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from freeride_plugins._utils.bitmaps.trie import TrieLevel
from freeride_plugins.apriori.kernels.candidates import INFREQUENT, OPEN, PERFECT, filter_frequent

#: An itemset's item, count and state, and its entry in the next level's `offsets`.
BYTES_PER_ITEMSET = 21


@dataclass(frozen=True)
class CountedLevel(TrieLevel):
    """Only `OPEN` itemsets are joined. `INFREQUENT` ones are treated as absent."""

    counts: np.ndarray  # int64
    states: np.ndarray  # uint8

    @classmethod
    def from_counts(cls, level: TrieLevel, counts: np.ndarray) -> Self:
        """Return the itemsets of `level` with `counts`, all of them open."""
        return cls(level.offsets, level.items, counts, np.full(len(level), OPEN, np.uint8))

    @classmethod
    def from_item_counts(cls, counts: np.ndarray) -> Self:
        return cls.from_counts(TrieLevel.from_item_count(len(counts)), counts)

    @classmethod
    def from_frequent(cls, candidates: TrieLevel, counts: np.ndarray, min_count: int) -> Self:
        """Return the `candidates` whose `counts` reach `min_count`."""
        offsets, items, counts = filter_frequent(candidates, counts, min_count)
        return cls.from_counts(TrieLevel(offsets, items), counts)

    def concatenate_batch(self, batch: CountedLevel) -> Self:
        """Return this level followed by `batch`, whose itemsets extend later parents."""
        level = TrieLevel(self.offsets + batch.offsets, np.concatenate([self.items, batch.items]))
        return self.from_counts(level, np.concatenate([self.counts, batch.counts]))

    def with_states(self, is_frequent: np.ndarray | bool, is_perfect: np.ndarray | bool) -> Self:
        states = np.full(len(self), OPEN, np.uint8)
        np.copyto(states, PERFECT, where=is_perfect)
        np.copyto(states, INFREQUENT, where=np.logical_not(is_frequent))
        return replace(self, states=states)
