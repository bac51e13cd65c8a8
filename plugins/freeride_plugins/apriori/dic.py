"""Dynamic itemset counting (Brin, Motwani, Ullman and Tsur, 1997)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from freeride import Data, Steps, UsageError, option
from freeride_plugins.apriori.chunk_blocks import ChunkBlocks
from freeride_plugins.apriori.itemset_trie import ItemsetTrie
from freeride_plugins.apriori.levelwise import LevelwiseMiner
from freeride_plugins.apriori.scanner import Scanner
from freeride_plugins.apriori.search_trie import SearchTrie
from freeride_plugins.apriori.speculation import (
    FrequencyPredicate,
    SpeculativeCandidates,
    compute_sample_min_count,
)
from freeride_plugins.associations import Search, SearchResult
from freeride_plugins.associations.validation import check_positive_integer

_MAX_STOPS = 255
_Z_SCORE = 1


@dataclass(kw_only=True)
class Dic(LevelwiseMiner):
    """Frequent itemsets and rules, starting candidates partway through the data.

    The data is read cyclically, in segments. At the stop after each, counting starts for itemsets
    whose subsets are all estimated to be frequent, and ends for those counted in every segment.
    """

    stops: int = option(4, "The number of stops in one cycle through the data.", metavar="N")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive_integer("stops", self.stops)
        if self.stops is None or self.stops > _MAX_STOPS:
            raise UsageError(f"--stops must be from 1 to {_MAX_STOPS}, not {self.stops}.")

    def search(self, search: Search) -> Steps[SearchResult]:
        data, trie = search.data, SearchTrie(search)
        candidates = SpeculativeCandidates(trie, data, self.stops)
        segments = cycle(_split_into_segments(trie, data, self.stops))
        segment_sizes: list[int] = []
        while (yield from candidates.update_levels(self._build_predicate(trie, segment_sizes))):
            scanner, basket_count = next(segments)
            yield from candidates.count_segment(scanner, f"stop {len(segment_sizes) + 1}")
            segment_sizes.append(basket_count)
        data.tally("baskets_counted", sum(segment_sizes))
        return (yield from trie.report_itemsets())

    def _build_predicate(
        self, trie: ItemsetTrie, segment_sizes: Sequence[int]
    ) -> FrequencyPredicate:
        """Estimate an itemset to be frequent if it is so in the segments counted for it."""
        thresholds = np.full(self.stops + 1, math.inf)  # indexed by the remaining segments
        for counted in range(1, self.stops):
            sample_size = sum(segment_sizes[-counted:])
            bound = compute_sample_min_count(
                trie.min_count, trie.basket_count, sample_size, _Z_SCORE
            )
            thresholds[self.stops - counted] = max(bound, min(2, trie.min_count))
        return lambda levels, remaining: levels[-1].counts >= thresholds.take(remaining)


def _split_into_segments(trie: ItemsetTrie, data: Data, count: int) -> list[tuple[Scanner, int]]:
    """Return a scanner and the basket count for each of `count` segments.

    Segments are interleaved, so that each is a representative sample even of a sorted file.
    """
    chunk_sizes, segments = np.diff(data.starts), []
    for start in range(count):
        if data.chunk_count >= 2 * count:
            scanner = Scanner(trie, data, ChunkBlocks(data, range(start, data.chunk_count, count)))
            row_counts = chunk_sizes[start::count]
        else:
            scanner = Scanner(trie, data, data, row_slice=slice(start, None, count))
            row_counts = -((start - chunk_sizes) // count)
        segments.append((scanner, int(row_counts.sum())))
    return segments
