"""The level-wise loop of Apriori: generate candidates, count them, keep the frequent ones."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from freeride import Steps
from freeride_plugins._utils.bitmaps.trie import TrieLevel
from freeride_plugins.apriori.itemset_trie import ItemsetTrie
from freeride_plugins.apriori.level import CountedLevel
from freeride_plugins.associations import ItemsetMiner


@dataclass(kw_only=True)
class LevelwiseMiner(ItemsetMiner):
    targets: ClassVar = ("frequent", "closed", "maximal")


class SupportCounter(Protocol):
    """Counts the next level of `trie`: by passes (`Scanner`) or in memory (`InMemoryCounter`)."""

    trie: ItemsetTrie

    def count_batch(self, candidates: TrieLevel, is_whole_level: bool) -> Steps[np.ndarray]:
        """Return the count of each of `candidates`."""

    def find_sparse_pairs(self) -> Steps[CountedLevel]:
        """Return the frequent pairs, without generating their candidates."""


def grow_trie(counter: SupportCounter) -> Steps[None]:
    """Append levels to `counter.trie` until it holds all frequent itemsets."""
    while counter.trie.can_grow:
        counter.trie.append_level((yield from find_next_level(counter)))


def find_next_level(counter: SupportCounter) -> Steps[CountedLevel]:
    """Return the frequent itemsets that are one item longer than the longest of `counter.trie`."""
    trie, level = counter.trie, None
    if trie.needs_sparse_pairs:
        return (yield from counter.find_sparse_pairs())
    for candidates, is_whole_level in trie.generate_batches():
        counts = yield from counter.count_batch(candidates, is_whole_level)
        batch = CountedLevel.from_frequent(candidates, counts, trie.min_count)
        level = batch if level is None else level.concatenate_batch(batch)
        trie.require_capacity(len(level))
    assert level is not None
    return level
