"""Support counting without a pass, in a sample or partition that fits in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from freeride import Resources, Steps
from freeride.reduction.cells import Cells, surrender
from freeride_plugins._utils.bitmaps.basket_index import BasketIndex
from freeride_plugins._utils.bitmaps.kernels.counting import count_candidates
from freeride_plugins._utils.bitmaps.trie import CandidateTrie, TrieLevel
from freeride_plugins.apriori.itemset_trie import ItemsetTrie
from freeride_plugins.apriori.level import CountedLevel
from freeride_plugins.apriori.sparse_pairs import find_pairs_in_memory

#: A cancel flag for work outside a pass.
NOT_CANCELLED = np.zeros(1, np.int32)

_BYTES_PER_OCCURRENCE = 40
_MAX_OCCURRENCES = 1 << 30


def compute_max_occurrences(resources: Resources, fraction: float = 1) -> int:
    """Return the total basket length that can be mined in `fraction` of the working memory."""
    return min(resources.count_fitting(_BYTES_PER_OCCURRENCE, fraction), _MAX_OCCURRENCES)


@dataclass
class InMemoryCounter:
    """A `SupportCounter` over `indexes` that yields no pass."""

    trie: ItemsetTrie
    indexes: Sequence[BasketIndex]
    cancel: np.ndarray = field(default_factory=lambda: NOT_CANCELLED)

    def count_last_level(self, levels: CandidateTrie) -> np.ndarray:
        counts = Cells((len(levels[-1]),), "sum", False, "replication")
        for index in self.indexes:
            count_candidates(index, levels, counts, 0, self.cancel)
        return surrender(counts)

    def count_batch(self, candidates: TrieLevel, is_whole_level: bool) -> Steps[np.ndarray]:
        yield from ()
        return self.count_last_level([*self.trie.levels, candidates])

    def find_sparse_pairs(self) -> Steps[CountedLevel]:
        yield from ()
        return find_pairs_in_memory(self.trie, self.indexes)
