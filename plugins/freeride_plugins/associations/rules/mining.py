"""Mines the rules of baskets: those above a minimum count, or the top k."""

import itertools
from dataclasses import replace

import numpy as np

from freeride import Data, Steps
from freeride_plugins.associations.count import Count
from freeride_plugins.associations.options import MAX_COUNT, RuleOptions
from freeride_plugins.associations.query import Algorithm, Query
from freeride_plugins.associations.rules.constraints import ItemConstraints
from freeride_plugins.associations.rules.generation import RuleGenerator
from freeride_plugins.associations.rules.result import Rules
from freeride_plugins.associations.rules.search import RuleSearch
from freeride_plugins.associations.rules.sources import create_queries, create_source
from freeride_plugins.associations.suggestions import explain_no_itemsets
from freeride_plugins.associations.top_k import (
    find_kth_count,
    find_max_tie_length,
    sum_histogram,
    truncate_histogram,
)

# A top-k probe with more itemsets than this first checks whether short rules are enough.
_MAX_PROBE_ITEMSETS = 1 << 20
# Beyond that, the ties of an explicit `--top-k` are split only into this many candidate rules.
_MAX_TIED_CANDIDATES = 1 << 34


class RuleMiner:
    def __init__(self, algorithm: Algorithm, options: RuleOptions, data: Data) -> None:
        self._algorithm, self._options, self._data = algorithm, options, data
        self._constraints = ItemConstraints.from_options(options, data.items)
        self._queries: list[Query] = []
        # Of each item, its highest count together with the included items and an anchor.
        self._item_counts = np.empty(0, np.int64)
        # The state after the last call of `_mine_itemsets`, and the histogram of the last probe.
        self._search: RuleSearch | None = None
        self._itemset_count = 0
        self._histogram = np.empty((0, 2), np.int64)

    def mine(self, min_count: int | None, top_k: int | None) -> Steps[Rules | Count]:
        """Return the rules that reach `min_count` or, if that is None, the top `top_k`."""
        data, options, constraints = self._data, self._options, self._constraints
        self._queries = yield from create_queries(
            self._algorithm, data, constraints, options.max_length
        )
        self._item_counts = np.max([query.database.item_counts for query in self._queries], axis=0)
        if min_count is None:
            yield from self._mine_top_k(top_k or 0)
        else:
            yield from self._mine_itemsets(min_count)

        def explain() -> Steps[str]:
            if constraints.is_unsatisfiable or options.max_length == 1:
                return "No rule meets the constraints on items and lengths."
            query = max(self._queries, key=lambda query: query.database.basket_count)
            query = replace(query, min_count=min_count or 1, min_length=max(options.min_length, 2))
            return (yield from explain_no_itemsets(query, "rule"))

        assert self._search is not None
        generator = RuleGenerator(self._search, data, data.items, options, constraints.notes)
        return (yield from generator.generate(top_k, {}, explain))

    def _mine_itemsets(
        self,
        min_count: int,
        max_itemsets: int | None = None,
        max_length: int = MAX_COUNT,
        max_tie_length: int = MAX_COUNT,
    ) -> Steps[bool]:
        """Load a new `_search`. Return false, leaving none, if there are over `max_itemsets`."""
        data, constraints = self._data, self._constraints
        self._search, self._itemset_count = None, 0
        items, sources = np.flatnonzero(self._item_counts >= min_count), []
        for query in () if constraints.is_unsatisfiable else self._queries:
            length = min(query.max_length or max_length, max_length)
            query = replace(
                query, min_count=min_count, max_length=length, max_tie_length=max_tie_length
            )
            query = query if max_itemsets is None else query.with_max_written(max_itemsets)
            result, result_items = yield from query.run()
            self._itemset_count += result.count
            if max_itemsets is not None and self._itemset_count > max_itemsets:
                return False
            if result.count:
                code_of = np.searchsorted(items, result_items)
                fixed_codes = np.searchsorted(items, query.database.included).tolist()
                counts = self._item_counts[items]
                source = yield from create_source(data, result, code_of, fixed_codes, items, counts)
                sources.append(source)
        self._search = RuleSearch(items, data.rows, self._options, constraints)
        self._search.criteria |= {"min_count": min_count, "max_tie_length": max_tie_length}
        yield from self._search.load(sources, data)
        return True

    def _mine_ties(self, min_count: int, max_ties: int) -> Steps[bool]:
        """Lower the threshold of the last search to `min_count`, unless too many itemsets tie."""
        untied_count = self._itemset_count
        if (yield from self._mine_itemsets(min_count, untied_count + max_ties)):
            return True
        max_itemsets = untied_count + self._options.max_extra_ties
        if self._itemset_count <= max_itemsets:
            yield from self._mine_itemsets(min_count, max_itemsets)
        if self._search is None:
            return False
        sides = self._constraints.antecedent, self._constraints.consequent
        bounds = [self._itemset_count << len(side) for side in sides if side is not None]
        if min([self._search.max_rule_count, *bounds]) > _MAX_TIED_CANDIDATES:
            self._search = None
        return self._search is not None

    def _count_top_rules(self, k: int) -> Steps[np.ndarray]:
        assert self._search is not None
        return truncate_histogram((yield from self._search.count_rules()).histogram, k)

    def _mine_top_k(self, k: int) -> Steps[None]:
        def probe(min_count: int) -> Steps[np.ndarray]:
            self._histogram = yield from self._probe(min_count, k)
            return self._histogram

        def count_results(length: int) -> Steps[int]:
            yield from self._mine_itemsets(kth_count, max_tie_length=length)
            return sum_histogram((yield from self._count_top_rules(k)))

        counts = np.sort(self._item_counts)[::-1]
        kth_count = (yield from find_kth_count(probe, k, counts[counts > 0])) or 1
        rule_count = sum_histogram(self._histogram)
        if self._search is not None and rule_count <= k + self._options.max_extra_ties:
            self._search.criteria["min_count"] = kth_count
            return
        total_count = MAX_COUNT if self._search is None else rule_count
        min_length = max(self._options.min_length, 2)
        yield from find_max_tie_length(
            self._data, count_results, k, kth_count, total_count, min_length
        )

    def _probe(self, min_count: int, k: int) -> Steps[np.ndarray]:
        """Return the truncated histogram of the rules that reach `min_count`.

        If too many itemsets tie at the count of the k-th rule, that count is still exact, but the
        histogram is incomplete and `_search` is None.
        """
        max_itemsets = max(_MAX_PROBE_ITEMSETS, k)
        if (yield from self._mine_itemsets(min_count, max_itemsets)):
            return (yield from self._count_top_rules(k))

        for length in itertools.count(max(self._options.min_length, 2)):
            if not (yield from self._mine_itemsets(min_count, max_itemsets, max_length=length)):
                break
            short_histogram = yield from self._count_top_rules(k)
            if sum_histogram(short_histogram) >= k:
                lower_bound = int(short_histogram[-1, 0])
                histogram = yield from self._probe(lower_bound + 1, k)
                if sum_histogram(histogram) >= k:
                    return histogram
                if (yield from self._mine_ties(lower_bound, max_itemsets)):
                    return (yield from self._count_top_rules(k))
                return short_histogram

        for query in self._queries:  # Fail before writing if the itemsets exceed their limit.
            yield from replace(query, min_count=min_count).count_results()
        yield from self._mine_itemsets(min_count)
        return (yield from self._count_top_rules(k))
