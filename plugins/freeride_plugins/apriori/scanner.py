"""Support counting by passes over the baskets, each chunk of which becomes a `BasketIndex`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from freeride import Data, Group, Into, Keep, Pass, Steps, Sum, Totals, Work, hookimpl
from freeride_plugins._utils.bitmaps.basket_index import (
    BYTES_PER_OCCURRENCE,
    BasketIndex,
    ItemEncoding,
)
from freeride_plugins._utils.bitmaps.kernels.counting import count_candidates
from freeride_plugins._utils.bitmaps.trie import CandidateTrie, TrieLevel
from freeride_plugins.apriori.itemset_trie import ItemsetTrie
from freeride_plugins.apriori.level import CountedLevel
from freeride_plugins.apriori.sparse_pairs import (
    PairFilter,
    find_frequent_buckets,
    find_pairs_by_passes,
)

#: Reduces one index into a pass's objects, and returns the part of it that later passes need.
type IndexReducer = Callable[[BasketIndex, Into], BasketIndex]

# For a level of more batches, spilling the indexes is faster than rebuilding them in each pass.
_MAX_BATCHES_WITHOUT_SPILL = 4


@dataclass
class Scanner:
    """A `SupportCounter` over `work`: chunks of `data`, or the indexes that a pass cached."""

    trie: ItemsetTrie
    data: Data
    work: Work
    #: Whether to keep the indexes, so that later passes need not sort the baskets again.
    caches_indexes: bool = False
    #: Selects the rows of each chunk.
    row_slice: slice | None = None
    pair_filter: PairFilter = "auto"
    _is_frequent_bucket: np.ndarray | None = None
    _has_indexes: bool = False
    _batch_count: int = 0

    def count_batch(self, candidates: TrieLevel, is_whole_level: bool) -> Steps[np.ndarray]:
        if self.pair_filter != "hash" or len(self.trie.levels) > 1:
            return (yield from self._count_selected(candidates, is_whole_level))
        selected = yield from self._filter_pairs(candidates)
        counts = np.zeros(len(candidates), np.int64)
        counts[selected] = yield from self._count_selected(
            candidates.take(selected), is_whole_level
        )
        return counts

    def find_sparse_pairs(self) -> Steps[CountedLevel]:
        return find_pairs_by_passes(self.trie, self.data, self.scan_indexes, self.pair_filter)

    def count_tries(self, tries: Sequence[CandidateTrie], title: str) -> Steps[list[np.ndarray]]:
        """Return the counts of the last level of each of `tries`, from one pass."""
        ends = np.cumsum([len(levels[-1]) for levels in tries]).tolist()
        into, brief = {"counts": Sum(ends[-1])}, self.trie.is_brief_pass(ends[-1])
        count = _CountCandidates(tries)
        total = yield from self.scan_indexes(count, into, title, brief=brief, version=1)
        return np.split(total.counts, ends[:-1])

    def scan_indexes(
        self,
        reduce_index: IndexReducer,
        into: dict[str, Any],
        title: str,
        *,
        shrinks_indexes: bool = False,
        **pass_options: Any,
    ) -> Steps[Totals]:
        """Run a pass that calls `reduce_index` for each chunk."""
        should_cache = self.caches_indexes and self._should_cache(shrinks_indexes)
        reducer = _ScanIndexes(reduce_index, self.trie.encoding, self.row_slice, should_cache)
        into = into | {"stores": Keep()} if should_cache else into
        total = yield Pass(reducer, into, self.work, title, **pass_options)
        if should_cache:
            self.work, self._has_indexes = total.stores, True
        return total

    def run_count_pass(self, candidates: TrieLevel, is_whole_level: bool) -> Steps[np.ndarray]:
        """Count at least one candidate, in bitmaps."""
        self._batch_count = 0 if is_whole_level else self._batch_count + 1
        total = yield from self.scan_indexes(
            _CountCandidates([[*self.trie.levels, candidates]], is_whole_level),
            {"counts": Sum(len(candidates))},
            f"level {len(self.trie.levels) + 1}",
            shrinks_indexes=is_whole_level,
            brief=self.trie.is_brief_pass(len(candidates)),
        )
        return total.counts

    def _count_selected(self, candidates: TrieLevel, is_whole_level: bool) -> Steps[np.ndarray]:
        self.data.tally("candidates", len(candidates))
        if not len(candidates):
            return np.empty(0, np.int64)
        return (yield from self.run_count_pass(candidates, is_whole_level))

    def _filter_pairs(self, pairs: TrieLevel) -> Steps[np.ndarray]:
        """Return the indexes of the `pairs` whose hash bucket is frequent."""
        item_count = self.trie.encoding.item_count
        if self._is_frequent_bucket is None:
            # With a bucket for each pair, the filter would cost as much as counting them.
            bucket_count = min(self.trie.batch_size, item_count**2 // 4) | 1
            self._is_frequent_bucket, _ = yield from find_frequent_buckets(
                self.trie, self.data, self.scan_indexes, bucket_count
            )
        keys = pairs.repeat_for_children(np.arange(item_count) * item_count) + pairs.items
        return np.flatnonzero(self._is_frequent_bucket[keys % len(self._is_frequent_bucket)])

    def _should_cache(self, shrinks_indexes: bool) -> bool:
        # The old and new indexes must both fit: rebuilding one is faster than reading it from disk.
        nbytes = 2 * BYTES_PER_OCCURRENCE * self.trie.occurrence_count
        fits = self.trie.resources.fits_in_cache(nbytes)
        if self._has_indexes:
            return fits and shrinks_indexes
        return fits or self._batch_count > _MAX_BATCHES_WITHOUT_SPILL


@dataclass(frozen=True)
class _ScanIndexes:
    reduce_index: IndexReducer
    encoding: ItemEncoding
    row_slice: slice | None
    should_cache: bool

    @hookimpl
    def local_reduce(self, chunk: Any, into: Into) -> None:
        baskets = chunk.parts[0] if isinstance(chunk, Group) else chunk
        if self.row_slice:
            baskets = baskets.take(np.arange(len(baskets))[self.row_slice])
        index = baskets if isinstance(baskets, BasketIndex) else self.encoding.build_index(baskets)
        index = self.reduce_index(index, into)
        if self.should_cache:
            into.stores.add(index)


@dataclass(frozen=True)
class _CountCandidates:
    tries: Sequence[CandidateTrie]
    #: Transaction reduction: drop the baskets that can contain no longer candidate.
    shrinks_index: bool = False

    def __call__(self, index: BasketIndex, into: Into) -> BasketIndex:
        first_cell = 0
        for trie in self.tries:
            offsets, suffixes = count_candidates(index, trie, into.counts, first_cell, into.cancel)
            first_cell += len(trie[-1])
        if not self.shrinks_index:
            return index
        items = index.items if len(suffixes) else index.items[:0].copy()
        return replace(index, items=items, offsets=offsets, suffixes=suffixes.copy())
