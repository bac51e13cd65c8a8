"""Translates a request for itemsets with constraints into the `Search` that a miner runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Protocol, Self

import numpy as np

from freeride import Data, Steps
from freeride_plugins.associations.projection import ProjectedDatabase
from freeride_plugins.associations.reporting import SearchResult
from freeride_plugins.associations.search import Search
from freeride_plugins.associations.top_k import find_kth_count, truncate_histogram
from freeride_plugins.associations.writer import create_itemset_batch


class Algorithm(Protocol):
    """The part of `ItemsetMiner` that its subclasses implement."""

    prunes_as_it_goes: ClassVar[bool]

    def count_items(self, data: Data) -> Steps[tuple[np.ndarray, Any]]: ...

    def search(self, search: Search) -> Steps[SearchResult]: ...


@dataclass(frozen=True)
class Query:
    """The fields are those of `Search`, except that lengths count the included items."""

    algorithm: Algorithm
    database: ProjectedDatabase
    min_count: int
    target: Literal["frequent", "closed", "maximal"] = "frequent"
    min_length: int = 1
    max_length: int | None = None
    excluded: Sequence[int] = ()
    count_only: bool = False
    top_k: int = 0
    limit: int | None = None
    advice: str = ""
    max_tie_length: int | None = None
    max_written: int | None = None

    def run(self) -> Steps[tuple[SearchResult, np.ndarray]]:
        """Return the miner's result, and the data's item for each code in it, ascending."""
        search, result = self._create_search(), SearchResult()
        if self.database.basket_count >= self.min_count and self.is_satisfiable():
            if search.min_length <= search.max_length:
                result = yield from self.algorithm.search(search)
            if self._is_included_itemset_a_result(search):
                self._add_included_itemset(search, result)
        return result, np.sort(search.items)

    def count_results(self) -> Steps[int]:
        result, _ = yield from replace(self, count_only=True).run()
        return result.count

    def with_max_written(self, max_written: int) -> Self:
        """Return a query that only counts past `max_written` itemsets, instead of failing."""
        limit = self.limit if self.limit is not None and self.limit < max_written else None
        return replace(self, max_written=max_written, limit=limit)

    def find_kth_count(
        self,
        k: int,
        upper_bound: int | None = None,
        max_probes: int | None = None,
        lower_bound: int = 1,
    ) -> Steps[int | None]:
        """Return the count of the k-th itemset, or `lower_bound` if fewer itemsets reach that."""

        def probe(min_count: int) -> Steps[np.ndarray]:
            result, _ = yield from replace(self, min_count=min_count, top_k=k, limit=None).run()
            return result.histogram

        counts, included_count = self.get_item_counts(), len(self.database.included)
        min_added = self.min_length - included_count
        if min_added > len(counts) or not self.is_satisfiable():
            return lower_bound
        if min_added > 0:
            upper_bound = min(int(counts[min_added - 1]), upper_bound or self.database.basket_count)
        is_each_item_a_result = (
            self.target == "frequent" and min_added <= 1 and self.max_length != included_count
        )
        if is_each_item_a_result and k <= len(counts):
            lower_bound = max(int(counts[k - 1]), lower_bound)
        return (yield from find_kth_count(probe, k, counts, lower_bound, upper_bound, max_probes))

    def is_satisfiable(self) -> bool:
        included = self.database.included
        is_too_long = self.max_length is not None and len(included) > self.max_length
        return not (is_too_long or (included and set(included) & set(self.excluded)))

    def get_item_counts(self) -> np.ndarray:
        """Return the counts of the items that may join the included ones, descending."""
        counts = np.delete(self.database.item_counts, [*self.database.included, *self.excluded])
        return np.sort(counts[counts > 0])[::-1]

    def _create_search(self) -> Search:
        counts, included = self.database.item_counts, list(self.database.included)
        is_excluded = np.zeros(len(counts), np.uint8)
        is_excluded[list(self.excluded)] = 1
        is_usable = counts >= self.min_count
        is_usable[included] = False
        if self.target == "frequent":
            is_usable[list(self.excluded)] = False
        items = np.flatnonzero(is_usable)
        items = items[np.argsort(-counts[items], kind="stable")]
        code_of = np.full(len(counts), -1, np.int32)
        code_of[items] = np.arange(len(items))
        return Search(
            data=self.database.data,
            code_of=code_of,
            counts=counts[items],
            basket_length=int(counts.sum()) / max(self.database.basket_count, 1),
            min_count=self.min_count,
            min_length=max(self.min_length - len(included), 1),
            max_length=min(len(items), (self.max_length or len(counts)) - len(included)),
            target=self.target,
            forbidden=is_excluded[items],
            items=np.concatenate([items, np.array(included, np.int64)]),
            first=self.database.first_pass_state,
            count_only=self.count_only,
            top_k=self.top_k,
            limit=self.limit,
            advice=self.advice,
            max_tie_length=self.max_tie_length and self.max_tie_length - len(included),
            max_written=self.max_written,
        )

    def _is_included_itemset_a_result(self, search: Search) -> bool:
        length = len(self.database.included)
        if not self.min_length <= length <= (self.max_length or length):
            return False
        if self.target == "frequent" or not len(search.counts):
            return True
        return self.target == "closed" and search.counts[0] < self.database.basket_count

    def _add_included_itemset(self, search: Search, result: SearchResult) -> None:
        """Add the included items alone, which are the empty itemset to the miner."""
        result.count += 1
        search.check_limit(result.count)
        codes = np.sort(search.output_codes[len(search.counts) :]).astype(search.code_type)
        offsets = np.array([0, len(codes)], np.int32)
        counts = np.array([self.database.basket_count], np.int64)
        result.records.insert(0, [create_itemset_batch(offsets, codes, counts)])
        if self.top_k:
            histogram = np.vstack([result.histogram, [counts[0], 1]])
            result.histogram = truncate_histogram(histogram, self.top_k)
