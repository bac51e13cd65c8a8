"""Connects a trie to a `Search`: initializes it with the frequent items and reports its results."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from freeride import Into, Pass, Steps, Sum, Task, Tasks, hookimpl
from freeride_plugins._utils.bitmaps.basket_index import ItemEncoding
from freeride_plugins.apriori.itemset_trie import ItemsetTrie, compute_root_offsets
from freeride_plugins.apriori.kernels.reporting import ItemsetReporter, SubsumptionMarker
from freeride_plugins.apriori.level import CountedLevel
from freeride_plugins.associations import Search, SearchResult

_ITEMSETS_PER_TASK = 1 << 14


class SearchTrie(ItemsetTrie):
    def __init__(self, search: Search) -> None:
        item_count = len(search.counts)
        code_of = np.where(search.code_of < 0, -1, item_count - 1 - search.code_of)
        super().__init__(
            ItemEncoding(code_of.astype(np.int32), item_count),
            search.data.rows,
            search.min_count,
            # The next level decides whether an itemset is closed or maximal.
            search.max_length + (search.target != "frequent"),
            search.data.resources,
        )
        self._search = search
        self.append_level(CountedLevel.from_item_counts(search.counts[::-1].copy()))

    def append_level(self, level: CountedLevel) -> None:
        super().append_level(level)
        if self._search.target == "frequent" and not self._search.top_k:
            self._search.check_limit(sum(map(len, self.levels[self._search.min_length - 1 :])))

    def report_itemsets(self) -> Steps[SearchResult]:
        search, tasks, subsumed = self._search, self._plan_tasks(), None
        if search.target != "frequent":
            marker = _MarkSubsumed(self.levels, self.basket_count, search.target == "maximal")
            total = yield Pass(marker, {"marks": Sum(self.size + 1)}, tasks, "condense")
            subsumed = (total.marks > 0).view(np.uint8)
            del total
        reporter = _ReportItemsets(self.levels, self.basket_count, search, subsumed)
        return (yield from search.report(reporter, tasks, "report"))

    def _plan_tasks(self) -> Tasks:
        """Return ranges of roots with about equal numbers of descendants."""
        cumulative_sizes = np.zeros(self.encoding.item_count + 1, np.int64)
        for offsets in compute_root_offsets(self.levels):
            cumulative_sizes += offsets
        _, starts = np.unique(cumulative_sizes[:-1] // _ITEMSETS_PER_TASK, return_index=True)
        boundaries = [*starts.tolist(), self.encoding.item_count]
        return Tasks(list(pairwise(boundaries)), np.diff(cumulative_sizes[boundaries]))


@dataclass(frozen=True)
class _MarkSubsumed:
    levels: Sequence[CountedLevel]
    basket_count: int
    maximal: bool

    @hookimpl
    def local_reduce(self, chunk: Task, into: Into) -> None:
        marker = SubsumptionMarker(into.marks, self.maximal, into.cancel)
        marker.traverse_roots(self.levels, self.basket_count, *chunk.value)


@dataclass(frozen=True)
class _ReportItemsets:
    levels: Sequence[CountedLevel]
    basket_count: int
    search: Search
    subsumed: np.ndarray | None

    @hookimpl
    def local_reduce(self, chunk: Task, into: Into) -> None:
        with self.search.sink(into) as sink:
            reporter = ItemsetReporter(sink, self.subsumed)
            reporter.traverse_roots(self.levels, self.basket_count, *chunk.value)
