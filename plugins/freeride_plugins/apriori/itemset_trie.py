"""The trie of frequent itemsets, and the generation of its next candidates.

Items are numbered by ascending count, so a root is the rarest item of all itemsets below it. Those
are counted in bitmaps over only the baskets that contain the root.

An itemset with the same count as its prefix remains a leaf. Its last item is a perfect extension:
adding it changes no count below the prefix, so those supersets are reported without being counted.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from freeride import Resources
from freeride_plugins._utils.bitmaps.basket_index import ItemEncoding
from freeride_plugins._utils.bitmaps.trie import TrieLevel
from freeride_plugins.apriori.kernels.candidates import OPEN, generate_candidates
from freeride_plugins.apriori.level import BYTES_PER_ITEMSET, CountedLevel

_MAX_BATCH_SIZE = 1 << 23
# However much of the working memory the trie takes, it leaves batches of this size.
_FULL_TRIE_BATCH_SIZE = 1 << 20
# Up to this many pairs are always counted in a triangular array.
_SMALL_TRIANGLE_SIZE = 1 << 18
_MAX_BRIEF_PASS_BITS = 1 << 30


@dataclass
class ItemsetTrie:
    """`levels` have exact counts among `basket_count` baskets, and lack no frequent itemset."""

    encoding: ItemEncoding
    basket_count: int
    min_count: int
    max_depth: int
    resources: Resources
    levels: list[CountedLevel] = field(default_factory=list)

    @property
    def can_grow(self) -> bool:
        open_count = np.count_nonzero(self.levels[-1].states == OPEN)
        return len(self.levels) < self.max_depth and bool(open_count > 1)

    @property
    def size(self) -> int:
        return sum(map(len, self.levels))

    @property
    def occurrence_count(self) -> int:
        """The total length of the baskets, counting only the trie's items."""
        return int(self.levels[0].counts.sum())

    @property
    def batch_size(self) -> int:
        """The number of candidates that one pass may count."""
        counter_bytes = 8 * (1 + self.resources.threads)
        remaining = self._reserve_memory(self.size)
        return max(
            min(remaining.count_fitting(counter_bytes), _MAX_BATCH_SIZE),
            min(self.resources.count_fitting(counter_bytes), _FULL_TRIE_BATCH_SIZE),
            len(self.levels[-1]),
        )

    @property
    def expected_pair_occurrences(self) -> float:
        """The number of pairs in all baskets together, if all baskets had the same length."""
        return self.occurrence_count**2 / (2 * max(self.basket_count, 1))

    @property
    def needs_sparse_pairs(self) -> bool:
        """Whether level 2 is next, and listing the pairs that occur beats a triangular array."""
        triangle_size = self.encoding.item_count**2 // 2
        if len(self.levels) > 1 or triangle_size <= _SMALL_TRIANGLE_SIZE:
            return False
        # Each batch of the triangle reads every item, whereas listing writes every pair once.
        pair_occurrences = self.expected_pair_occurrences
        max_batch_count = max(pair_occurrences / max(self.occurrence_count, 1), 4)
        return triangle_size > min(2 * pair_occurrences, max_batch_count * self.batch_size)

    def generate_batches(self) -> Iterator[tuple[TrieLevel, bool]]:
        """Yield the next level's candidates in batches, each with whether it is the only one."""
        start, parent_count = 0, len(self.levels[-1])
        while start < parent_count:
            offsets, items, stop = generate_candidates(self.levels, start, self.batch_size)
            yield TrieLevel(offsets, items), stop - start == parent_count
            start = stop

    def is_brief_pass(self, candidate_count: int) -> bool:
        """Return `Pass.brief`. Counting reads at most a bit of each basket for each itemset."""
        return (self.size + candidate_count) * self.basket_count < _MAX_BRIEF_PASS_BITS

    def find_perfect_extensions(
        self, level: CountedLevel, previous_levels: Sequence[CountedLevel]
    ) -> np.ndarray | bool:
        """Return a mask of the itemsets of `level` that have the same count as their prefix."""
        if not previous_levels:
            return level.counts == self.basket_count
        return level.counts == level.repeat_for_children(previous_levels[-1].counts)

    def append_level(self, level: CountedLevel) -> None:
        self.require_capacity(len(level))
        is_perfect = self.find_perfect_extensions(level, self.levels)
        self.levels.append(level.with_states(level.counts >= self.min_count, is_perfect))

    def require_capacity(self, itemset_count: int) -> None:
        """Raise `ResourceError` unless the trie can hold `itemset_count` more itemsets."""
        self._reserve_memory(self.size + itemset_count)

    def _reserve_memory(self, itemset_count: int) -> Resources:
        return self.resources.reserve(
            itemset_count * BYTES_PER_ITEMSET,
            f"The trie of frequent itemsets of up to {len(self.levels) + 1} items",
            "Raise --min-count or --min-support, set --max-length, run fpgrowth, which does not "
            "keep the itemsets in memory",
        )


def compute_root_offsets(levels: Sequence[TrieLevel]) -> Iterator[np.ndarray]:
    """Yield, for each of `levels`, the offsets at which each root's descendants start."""
    offsets = np.arange(len(levels[0]) + 1)
    yield offsets
    for level in levels[1:]:
        offsets = level.offsets[offsets]
        yield offsets
