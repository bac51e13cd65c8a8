"""The search that a miner is asked to run, and the pass in which it reports the itemsets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from freeride import (
    Into,
    Steps,
    Task,
    hookimpl,
)
from freeride_plugins.associations.itemset_array import choose_code_type
from freeride_plugins.associations.kernels.sink import Sink
from freeride_plugins.associations.reporting import ResultRequest, SearchResult
from freeride_plugins.associations.writer import ItemsetWriter

_ROWS_PER_TASK = 1 << 17
# No search of one chunk takes long with so few frequent items.
_MAX_BRIEF_ITEMS = 12


@dataclass(eq=False, kw_only=True)
class Search(ResultRequest):
    """A request for the sets of codes that at least `min_count` baskets of `data` contain.

    Codes number the frequent items by descending count. There is at least one. A miner ends by
    returning the result of `report` or `report_levels`.
    """

    #: The code of each item of the data, or -1 for an item to skip (int32).
    code_of: np.ndarray
    #: The count of each code (int64).
    counts: np.ndarray
    #: The mean number of items in a basket, frequent or not.
    basket_length: float
    #: Shorter and longer itemsets are not reported. Both are from 1 to the number of codes.
    min_length: int
    max_length: int
    #: One of the miner's `targets`. Closed and maximal itemsets are defined over all the codes.
    target: Literal["frequent", "closed", "maximal"]
    #: A byte for each code: itemsets that contain it are not reported. Zero for frequent itemsets.
    forbidden: np.ndarray
    #: The data's item for each code, and then the included items, which the sink adds to each set.
    items: np.ndarray
    #: The second value that the miner's `count_items` returned.
    first: Any = None

    @property
    def noun(self) -> str:
        return "itemsets"

    @property
    def is_brief(self) -> bool:
        return len(self.counts) <= _MAX_BRIEF_ITEMS and self.data.chunk_count == 1

    @property
    def code_type(self) -> np.dtype:
        return choose_code_type(len(self.items))

    @cached_property
    def output_codes(self) -> np.ndarray:
        """The index of each of `items` in label order, which is its code in the result."""
        codes = np.empty(len(self.items), np.int32)
        codes[np.argsort(self.items)] = np.arange(len(self.items))
        return codes

    def sink(self, into: Into) -> Sink:
        """Return this thread's sink, for a `with` block in the `local_reduce` of `report`."""
        if "sink" not in into.workspace:
            into.workspace["sink"] = Sink(ItemsetWriter(self, into), into.cancel)
        return into.workspace["sink"]

    def report_levels(self, levels: Sequence[tuple[np.ndarray, np.ndarray]]) -> Steps[SearchResult]:
        """Report `levels`, the same on every rank: pairs of a matrix of codes and row counts."""
        tasks = [
            (level, start)
            for level, (itemsets, _) in enumerate(levels)
            if self.min_length <= itemsets.shape[1] <= self.max_length
            for start in range(0, len(itemsets), _ROWS_PER_TASK)
        ]
        return (yield from self.report(_ReportLevels(self, levels), tasks, "report"))


@dataclass
class _ReportLevels:
    search: Search
    levels: Sequence[tuple[np.ndarray, np.ndarray]]

    @hookimpl
    def local_reduce(self, chunk: Task, into: Into) -> None:
        level, start = chunk.value
        itemsets, counts = (array[start : start + _ROWS_PER_TASK] for array in self.levels[level])
        with self.search.sink(into) as sink:
            sink.report_rows(
                np.ascontiguousarray(itemsets, np.int32), np.ascontiguousarray(counts, np.int64)
            )
