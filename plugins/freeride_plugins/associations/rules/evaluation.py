"""Evaluates rules, with the leave-one-out hit rate of their recommendations and of popularity.

Each item of each basket of two or more items is hidden in turn. That trial is a hit if the item is
among the n recommended for the rest of the basket.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from freeride import Baskets, Data, Into, Pass, Steps, Sum, hookimpl, match_categories, option
from freeride.buffers import take_ranges
from freeride.wording import counted
from freeride_plugins.associations.evaluation import Evaluator
from freeride_plugins.associations.limits import IN_MEMORY_ROW_BYTES
from freeride_plugins.associations.rules.recommend import RecommendationIndex
from freeride_plugins.associations.validation import check_choice, check_positive_integer

_MAX_ITEMS_PER_CALL = 1 << 18


@dataclass
class RuleEvaluator(Evaluator):
    """Counts rules in other baskets, and measures the hit rate of their recommendations."""

    n: int = option(5, "Recommendations in each trial of the hit rate; 0 skips it.", metavar="N")
    by: str = option("confidence", "The column that ranks the rules.", metavar="COLUMN")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive_integer("n", self.n or None)
        check_choice("by", self.by, self.table.sortable_columns)

    def measure(self, data: Data, item_counts: np.ndarray) -> Steps[Any]:
        hit_rates = None
        if self.n:
            hit_rates = yield from _measure_hit_rates(
                self.table, data, item_counts, self.n, self.by
            )
        result = yield from super().measure(data, item_counts)
        if hit_rates:
            result.hit_rate, result.popularity_hit_rate = hit_rates
        return result


def _measure_hit_rates(
    rules: Any, data: Data, item_counts: np.ndarray, n: int, by: str
) -> Steps[tuple[float, float] | None]:
    """Return the hit rates of `rules` and of popularity, or None if there is no trial."""
    nbytes = len(rules) * IN_MEMORY_ROW_BYTES
    data.resources.require(nbytes, f"The hit rate of {len(rules):,} rules", "Skip it with --n 0")
    index = rules.get_index(by)
    code_of = match_categories(data.items, rules.labels)
    code_of[~index.is_in_a_rule[code_of]] = -1
    popularity_ranks = np.argsort(np.argsort(-item_counts, kind="stable"))
    reducer = _CountHits(index, code_of, popularity_ranks, min(n, len(code_of) + len(rules.labels)))
    into = {"trials": Sum(), "hits": Sum(), "popularity_hits": Sum()}
    total = yield Pass(reducer, into, data, "hit rate")
    trial_count = int(total.trials)
    if not trial_count:
        data.note("There is no hit rate, because no basket has two items.")
        return None
    rates = int(total.hits) / trial_count, int(total.popularity_hits) / trial_count
    data.note(
        f"Hit rate of {counted(n, 'recommendation')} over {counted(trial_count, 'hidden item')}: "
        f"{rates[0]:.1%} by the rules, {rates[1]:.1%} by popularity."
    )
    return rates


@dataclass
class _CountHits:
    index: RecommendationIndex
    #: The rules' code of each item, or -1 if no rule contains it.
    code_of: np.ndarray
    popularity_ranks: np.ndarray
    n: int

    @hookimpl
    def local_reduce(self, chunk: Baskets, into: Into) -> None:
        chunk = chunk.take(np.flatnonzero(np.diff(chunk.offsets) > 1))
        rows = np.repeat(np.arange(len(chunk)), np.diff(chunk.offsets))
        into.trials.add(..., len(rows))

        # The more popular items of the same basket are not recommended, so they take no rank.
        ranks = np.sort(rows << 32 | self.popularity_ranks[chunk.items]) & 0xFFFFFFFF
        positions = np.arange(len(rows)) - chunk.offsets[rows]
        into.popularity_hits.add(..., np.count_nonzero(ranks - positions < self.n))

        is_known = self.code_of[chunk.items] >= 0
        rows, items = rows[is_known], chunk.items[is_known]
        offsets = np.searchsorted(rows, np.arange(len(chunk) + 1))
        costs = np.cumsum(np.diff(offsets)[rows] + self.n)
        boundaries = np.flatnonzero(np.diff(costs // _MAX_ITEMS_PER_CALL)) + 1
        for hidden in np.split(np.arange(len(rows)), boundaries):
            if into.cancel[0]:
                return
            trial_offsets, indexes = take_ranges(offsets, rows[hidden])
            visible = indexes[indexes != np.repeat(hidden, np.diff(trial_offsets))]
            trial_offsets -= np.arange(len(trial_offsets))
            result_offsets, codes, _ = self.index.trie.recommend(
                trial_offsets, items[visible], self.code_of, self.n, into.cancel
            )
            expected = np.repeat(self.code_of[items[hidden]], np.diff(result_offsets))
            into.hits.add(..., np.count_nonzero(codes == expected))
