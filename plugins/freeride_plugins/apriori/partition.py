"""Partition (Savasere, Omiecinski and Navathe, 1995)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from freeride import Baskets, Data, Pass, Steps, Sum, UsageError, option
from freeride_plugins._utils.bitmaps.trie import TrieLevel
from freeride_plugins.apriori.chunk_blocks import ChunkBlocks
from freeride_plugins.apriori.in_memory import InMemoryCounter
from freeride_plugins.apriori.level import CountedLevel
from freeride_plugins.apriori.levelwise import LevelwiseMiner, grow_trie
from freeride_plugins.apriori.local_mining import LocalMiner, LocalResults
from freeride_plugins.apriori.scanner import Scanner
from freeride_plugins.apriori.search_trie import SearchTrie
from freeride_plugins.apriori.trie_operations import append_frequent_levels, recode_trie
from freeride_plugins.associations import Search, SearchResult
from freeride_plugins.associations.validation import check_positive_integer


@dataclass(kw_only=True)
class Partition(LevelwiseMiner):
    """Frequent itemsets and rules in two passes, however long the itemsets are.

    A frequent itemset is frequent in at least one partition of the data. The first pass mines
    partitions that fit in memory, and the second counts the union of their results.
    """

    partitions: int = option(1, "The minimum number of partitions.", metavar="N")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive_integer("partitions", self.partitions)
        if self.partitions is None:
            raise UsageError("--partitions must be an integer of at least 1, not None.")

    def search(self, search: Search) -> Steps[SearchResult]:
        data, trie = search.data, SearchTrie(search)
        # Phase I: find the locally frequent itemsets of each partition.
        miner, local = yield from self._get_local_results(search)
        if not local.partition_count and self.partitions == 1:
            # All baskets fit in one partition, whose local counts are the global counts.
            data.tally("partitions")
            indexes = [trie.encoding.build_index(chunk) for chunk in local.pending_chunks]
            yield from grow_trie(InMemoryCounter(trie, indexes))
            return (yield from trie.report_itemsets())

        # Merge phase: the global candidates are the union of the local results.
        candidates = self._collect_global_candidates(miner, local, trie)
        data.tally("partitions", candidates.partition_count)

        # Phase II: count the global candidates in all partitions.
        yield from _count_global_candidates(candidates.levels, trie, data)
        if len(trie.levels) == candidates.max_length and trie.can_grow:
            data.note(
                "Too many itemsets are frequent in some partition, so those of over "
                f"{len(trie.levels)} items take more passes. Raise --memory for larger partitions."
            )
            yield from grow_trie(Scanner(trie, data, ChunkBlocks(data), caches_indexes=True))
        return (yield from trie.report_itemsets())

    def count_items(self, data: Data) -> Steps[tuple[np.ndarray, Any]]:
        """Run phase I in the pass that counts the items, if the threshold is already known."""
        min_count = self.count_among(data.rows)
        if min_count is None:
            return (yield from super().count_items(data))
        return (yield from self._mine_partitions(data, min_count))

    def _mine_partitions(
        self, data: Data, min_count: int
    ) -> Steps[tuple[np.ndarray, tuple[LocalMiner, LocalResults]]]:
        item_count = len(data.items or ())
        max_length = (self.max_length or item_count) + (self.target != "frequent")
        miner = LocalMiner(data.rows, min_count, item_count, data.resources)
        into = {"counts": Sum(item_count), "partitions": LocalResults(max_length)}
        total = yield Pass(miner, into, ChunkBlocks(data), "mine partitions")
        return total.counts, (miner, total.partitions)

    def _get_local_results(self, search: Search) -> Steps[tuple[LocalMiner, LocalResults]]:
        """Return the results of `count_items`, unless it mined at another threshold."""
        if search.first is not None:
            miner, local = search.first
            if miner.min_count == search.min_count or not local.partition_count:
                return replace(miner, min_count=search.min_count), local
        _, (miner, local) = yield from self._mine_partitions(search.data, search.min_count)
        return miner, local

    def _collect_global_candidates(
        self, miner: LocalMiner, local: LocalResults, trie: SearchTrie
    ) -> LocalResults:
        """Mine the pending chunks of `local`, and return all results in the codes of `trie`."""
        encoding, union = trie.encoding, LocalResults(trie.max_depth)
        if local.levels:
            levels = recode_trie(local.levels, encoding.code_of, encoding.item_count)
            recoded = replace(local, pending_chunks=[], levels=levels)
            union.add_results(recoded, miner.max_candidates)
        missing_count = self.partitions - local.partition_count
        for chunks in _split_round_robin(local.pending_chunks, missing_count):
            results = miner.mine_partition(chunks, encoding, union.max_length)
            union.add_results(results, miner.max_candidates)
        return union


def _split_round_robin(chunks: list[Baskets], partition_count: int) -> Iterator[list[Baskets]]:
    """Yield partitions of interleaved baskets, which are similar even if the file is sorted."""
    if partition_count <= 1:
        yield chunks
        return
    baskets = Baskets.join(chunks)
    for start in range(min(partition_count, len(baskets))):
        yield [baskets.take(np.arange(start, len(baskets), partition_count))]


def _count_global_candidates(
    levels: Sequence[TrieLevel], trie: SearchTrie, data: Data
) -> Steps[None]:
    """Count `levels` in one pass, and append their frequent itemsets to `trie`."""
    if len(levels) < 2:
        return
    data.tally("candidates", sum(map(len, levels[1:])))
    tries = [levels[:depth] for depth in range(2, len(levels) + 1)]
    scanner = Scanner(trie, data, ChunkBlocks(data))
    counts = yield from scanner.count_tries(tries, "count candidates")
    candidates = list(map(CountedLevel.from_counts, levels[1:], counts, strict=True))
    append_frequent_levels(trie, candidates)
