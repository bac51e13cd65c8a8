"""Mines only the itemsets that the requested rules are made of.

If a side allows only a few named items, each rule contains one of them: its anchor. One search for
each anchor, among the baskets that contain it and the included items, finds the itemsets to split.
Their subsets without those items may be far more frequent, so these are counted, not mined.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, combinations

import numpy as np

from freeride import Data, Kept, Steps
from freeride_plugins.associations.itemset_array import ItemsetArray, rebatch_itemsets
from freeride_plugins.associations.limits import IN_MEMORY_ROW_BYTES, compute_result_limit
from freeride_plugins.associations.projection import ProjectedDatabase
from freeride_plugins.associations.query import Algorithm, Query
from freeride_plugins.associations.reporting import SearchResult
from freeride_plugins.associations.rules.blocks import ItemsetSource
from freeride_plugins.associations.rules.constraints import ItemConstraints
lazy from freeride_plugins.associations.recount import recount_itemsets

_MAX_ANCHORS = 8  # Each costs its own passes over the data.
_MAX_MEMORY_MULTIPLE = 64  # The itemsets that `exchange` accepts, relative to the working memory.
_ADVICE = (
    "That is too many to generate rules from. "
    "Raise --min-support or --min-count, set --max-length, or raise --memory."
)


def create_queries(
    algorithm: Algorithm, data: Data, constraints: ItemConstraints, max_length: int | None
) -> Steps[list[Query]]:
    """Return a query for each anchor, or a single query if there are no anchors."""
    included, resources = constraints.included, data.resources
    sides = [
        side
        for side in (constraints.consequent, constraints.antecedent)
        if side is not None and len(side) <= _MAX_ANCHORS and not set(side) & set(included)
    ]
    anchors = [item for item in min(sides, key=len, default=[]) if item not in constraints.excluded]
    max_itemsets = min(
        _MAX_MEMORY_MULTIPLE * resources.count_fitting(IN_MEMORY_ROW_BYTES),
        compute_result_limit(None, resources, "frequent"),
    )
    queries = []
    for index in range(len(anchors) or 1):
        fixed_items = [*included, *anchors[index : index + 1]]
        database = yield from ProjectedDatabase.project(data, fixed_items, algorithm.count_items)
        query = Query(algorithm, database, 1, max_length=max_length, advice=_ADVICE)
        excluded = [*constraints.find_unusable_items(), *anchors[:index]]
        queries.append(replace(query, excluded=excluded, limit=max_itemsets >> len(fixed_items)))
    return queries


def create_source(
    data: Data,
    result: SearchResult,
    code_of: np.ndarray,
    fixed_codes: list[int],
    items: np.ndarray,
    item_counts: np.ndarray,
) -> Steps[ItemsetSource]:
    """Recode the itemsets of `result` with `code_of`, and count their subsets that it lacks.

    The new code i is the data's item `items[i]`, with the count `item_counts[i]`. Every itemset
    contains the `fixed_codes`.
    """

    def read_itemsets() -> Iterator[ItemsetArray]:
        return ItemsetArray.stream(result.read_batches(), code_of, data.resources.threads)

    kept = []
    if fixed_codes:
        subsets = (
            part.remove_items(removed)
            for part in read_itemsets()
            for size in range(len(fixed_codes))
            for removed in combinations(fixed_codes, size + 1)
        )
        rows_per_pass = data.resources.count_fitting(IN_MEMORY_ROW_BYTES, 0.5)
        for part in rebatch_itemsets(subsets, rows_per_pass):
            part = yield from recount_itemsets(part, data, items, item_counts)
            kept.append(data.keep([part.pack(len(items))]))
    return ItemsetSource(read_itemsets, partial(_unpack_all, kept))


def _unpack_all(kept: Iterable[Kept]) -> Iterator[ItemsetArray]:
    return map(ItemsetArray.unpack, chain(*kept))
