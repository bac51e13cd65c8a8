"""Phase I of Partition: collects chunks into partitions, and mines each once it is full."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from freeride import Baskets, Into, ResourceError, Resources, hookimpl
from freeride_plugins._utils.bitmaps.basket_index import ItemEncoding
from freeride_plugins._utils.bitmaps.trie import TrieLevel
from freeride_plugins.apriori.in_memory import (
    NOT_CANCELLED,
    InMemoryCounter,
    compute_max_occurrences,
)
from freeride_plugins.apriori.itemset_trie import ItemsetTrie
from freeride_plugins.apriori.level import CountedLevel
from freeride_plugins.apriori.levelwise import grow_trie
from freeride_plugins.apriori.speculation import compute_max_candidates
from freeride_plugins.apriori.trie_operations import merge_tries, recode_trie

# A partition of this size and local threshold has few false positives. Larger ones would only
# leave more baskets to be mined on one thread after the pass.
_SUFFICIENT_OCCURRENCES, _SUFFICIENT_MIN_COUNT = 1 << 22, 100


@dataclass
class LocalResults:
    """The union of the locally frequent itemsets of some partitions, and chunks not yet mined."""

    former_fields: ClassVar = ("depth", "waiting", "sets", "mined")

    #: `levels` are complete up to this length. It is lowered when they exceed memory.
    max_length: int
    pending_chunks: list[Baskets] = field(default_factory=list)
    levels: list[TrieLevel] = field(default_factory=list)
    partition_count: int = 0

    def add_results(self, other: LocalResults, max_candidates: int) -> None:
        self.max_length = min(self.max_length, other.max_length)
        self.pending_chunks += other.pending_chunks
        self.partition_count += other.partition_count
        if other.levels:
            levels = merge_tries(self.levels, other.levels) if self.levels else other.levels
            self.levels = levels[: self.max_length]
        while sum(map(len, self.levels[1:])) > max_candidates:
            self.levels.pop()
            self.max_length = len(self.levels)


class _LocalTrie(ItemsetTrie):
    """The itemsets that are frequent in one partition."""

    def find_perfect_extensions(
        self, level: CountedLevel, previous_levels: Sequence[CountedLevel]
    ) -> bool:
        return False  # A perfect extension in one partition need not be one in the others.

    def require_capacity(self, itemset_count: int) -> None:
        max_size = compute_max_candidates(self.resources) + self.encoding.item_count
        if self.size + itemset_count > max_size:
            raise ResourceError(f"A partition has more than {max_size:,} frequent itemsets.")


@dataclass(frozen=True)
class LocalMiner:
    """Mines partitions of `basket_count` baskets so as to find every itemset with `min_count`."""

    basket_count: int
    min_count: int
    item_count: int
    resources: Resources

    @property
    def thread_resources(self) -> Resources:
        working_memory = self.resources.count_fitting(1, per_thread=True)
        return replace(self.resources, threads=1, working_memory=working_memory)

    @property
    def max_candidates(self) -> int:
        return compute_max_candidates(self.thread_resources)

    @hookimpl
    def local_reduce(self, chunk: Baskets, into: Into) -> None:
        into.counts.add(chunk.items)
        into.partitions.pending_chunks.append(chunk)
        self._mine_if_full(into.partitions, into.cancel)

    @hookimpl
    def merge(self, left: LocalResults, right: LocalResults) -> LocalResults:
        left.add_results(right, self.max_candidates)
        self._mine_if_full(left, NOT_CANCELLED)
        return left

    def mine_partition(
        self,
        chunks: Sequence[Baskets],
        encoding: ItemEncoding,
        max_length: int,
        cancel: np.ndarray = NOT_CANCELLED,
    ) -> LocalResults:
        """Return the itemsets that are frequent in `chunks`, in the codes of `encoding`."""
        basket_count = sum(map(len, chunks))
        min_count = self._compute_local_min_count(basket_count)
        indexes = [encoding.build_index(chunk) for chunk in chunks]
        item_counts = np.sum([np.diff(index.offsets) for index in indexes], axis=0)
        trie = _LocalTrie(encoding, basket_count, min_count, max_length, self.thread_resources)
        trie.append_level(CountedLevel.from_item_counts(item_counts))
        try:
            list(grow_trie(InMemoryCounter(trie, indexes, cancel)))  # This counter yields no pass.
        except ResourceError:
            max_length = len(trie.levels)
        levels = [TrieLevel(level.offsets, level.items) for level in trie.levels]
        return LocalResults(max_length, levels=levels, partition_count=1)

    def _compute_local_min_count(self, partition_size: int) -> int:
        """An itemset below this count in every partition is below `min_count` overall."""
        return (self.min_count - 1) * partition_size // self.basket_count + 1

    def _has_two_partitions(self, chunks: Sequence[Baskets]) -> bool:
        basket_count = sum(map(len, chunks))
        size = basket_count + sum(len(chunk.items) for chunk in chunks)
        is_sufficient = (
            size > 2 * _SUFFICIENT_OCCURRENCES
            and self._compute_local_min_count(basket_count) > 2 * _SUFFICIENT_MIN_COUNT
        )
        max_size = compute_max_occurrences(self.thread_resources, fraction=1 / 2)
        return len(chunks) >= 2 and (is_sufficient or size > 2 * max_size)

    def _mine_if_full(self, results: LocalResults, cancel: np.ndarray) -> None:
        pending = results.pending_chunks
        if not self._has_two_partitions(pending):
            return
        # Half remains, so that the last partition is not so small that everything is frequent.
        chunks, results.pending_chunks = pending[::2], pending[1::2]
        counts = np.zeros(self.item_count, np.int64)
        for chunk in chunks:
            counts += np.bincount(chunk.items, minlength=self.item_count)
        frequent = np.flatnonzero(counts >= self._compute_local_min_count(sum(map(len, chunks))))
        rarest_first = frequent[np.argsort(counts[frequent])].astype(np.int32)
        code_of = np.full(self.item_count, -1, np.int32)
        code_of[rarest_first] = np.arange(len(frequent))
        encoding = ItemEncoding(code_of, len(frequent))
        local = self.mine_partition(chunks, encoding, results.max_length, cancel)
        local.levels = recode_trie(local.levels, rarest_first, self.item_count)
        results.add_results(local, self.max_candidates)
