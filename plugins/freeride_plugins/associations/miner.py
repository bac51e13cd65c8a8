"""The base class of the itemset miners."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from freeride import Data, Steps, TableResult, UsageError, hookimpl
from freeride.buffers import take
from freeride.formats.batches import BatchSource
from freeride_plugins.associations.count import Count
from freeride_plugins.associations.inputs.stored import describe_input
from freeride_plugins.associations.items import find_items
from freeride_plugins.associations.itemsets import Itemsets
from freeride_plugins.associations.limits import compute_result_limit, get_limit_advice
from freeride_plugins.associations.options import MiningOptions
from freeride_plugins.associations.projection import CountItems, ProjectedDatabase
from freeride_plugins.associations.query import Query
from freeride_plugins.associations.reporting import SearchResult
from freeride_plugins.associations.search import Search
from freeride_plugins.associations.top_k import MAX_EXTRA_TIES, find_max_tie_length
lazy from freeride_plugins.associations.groups.mining import mine_groups
lazy from freeride_plugins.associations.groups.result import GroupedResult
lazy from freeride_plugins.associations.inputs import item_table
lazy from freeride_plugins.associations.inputs.weights import repeat_baskets
lazy from freeride_plugins.associations.rules.mining import RuleMiner
lazy from freeride_plugins.associations.rules.result import Rules
lazy from freeride_plugins.associations.suggestions import explain_no_itemsets


class ResultLoader(TableResult):
    """Loads a miner's saved result as `Count`, `Itemsets`, `Rules` or `GroupedResult`."""

    formats: ClassVar = Itemsets.formats

    @classmethod
    def restore(cls, records: Any, metadata: Mapping[str, Any]) -> Any:
        if "group_by" in metadata:
            return GroupedResult.restore(records, metadata)
        if "count" in metadata:
            return Count.restore(records, metadata)
        return (Rules if metadata.get("target") == "rules" else Itemsets).restore(records, metadata)


@dataclass(kw_only=True)
class ItemsetMiner(MiningOptions):
    input: ClassVar = "baskets"
    result: ClassVar = ResultLoader
    example: ClassVar = "baskets.csv --min-support 0.01 --target rules"
    #: The targets that `search` supports. Rules need only the frequent itemsets.
    targets: ClassVar[tuple[str, ...]] = ("frequent",)
    #: Whether `search` prunes by `sink.min_count`, so that too low a threshold costs it little.
    prunes_as_it_goes: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.target not in (*self.targets, "rules"):
            raise UsageError(
                f"{type(self).__name__} does not find {self.target} sets: use fpgrowth."
            )

    def search(self, search: Search) -> Steps[SearchResult]:
        """Run the algorithm. It may be called several times in a run, so it keeps no state."""
        raise NotImplementedError

    def count_items(self, data: Data) -> Steps[tuple[np.ndarray, Any]]:
        """Run the first pass. Return each item's count, and any value for `search.first`."""
        return (yield from CountItems().run(data)), None

    @property
    def key_columns(self) -> tuple[str, ...]:
        return () if self.group_by is None else (str(self.group_by),)

    @hookimpl
    def iterate(self, data: Data) -> Steps[TableResult]:
        item_labels = None
        if self.item_table is not None:
            item_labels = item_table.read_item_labels(
                self.item_table, self.item_key, self.item_label
            )
            yield from item_table.check_unchanged(data, item_labels)
            data = item_table.relabel_items(data, item_labels)
        if self.weight is not None:
            data = yield from repeat_baskets(data)
        if self.group_by is None:
            result = yield from self._mine(data)
        else:
            result = yield from mine_groups(data, ItemsetMiner._mine, self)
        if not self.count_only:
            result.metadata |= describe_input(data, item_labels)
        return result

    def _mine(self, data: Data) -> Steps[TableResult]:
        min_count, top_k = self.choose_threshold(data)
        if self.target == "rules":
            return (yield from RuleMiner(self, self, data).mine(min_count, top_k))

        query = yield from self._create_query(data, min_count or 1)
        if top_k:
            query = replace(query, min_count=(yield from query.find_kth_count(top_k)) or 1)
        elif self.top_k and self.target != "maximal":  # With --rank-by, beside a threshold.
            top_k = self.top_k
            kth_count = yield from query.find_kth_count(top_k, lower_bound=query.min_count)
            query = replace(query, min_count=kth_count or query.min_count)
        elif self.top_k:  # Which itemsets are maximal depends on the threshold.
            query = replace(query, count_only=False)
        if top_k and self.target == "frequent":  # Only these can tie in exponential numbers.
            result, items = yield from _run_top_k(query, top_k, self.max_extra_ties)
        else:
            result, items = yield from query.run()
        if query.count_only:
            return Count(result.count)
        if not result.count:
            data.note((yield from explain_no_itemsets(query)))
        metadata = {
            "target": self.target,
            "baskets": data.rows,
            "min_count": query.min_count,
            "complete": self.target == "frequent" and self.min_length == 1 and not self.include,
        }
        rows = BatchSource(result.read_batches, result.count)
        itemsets = Itemsets(rows, take(data.items, items), metadata, result.records)
        if self.top_k and not top_k:
            itemsets = itemsets.select_best(self.top_k, "count")
        if self.count_only:
            return Count(len(itemsets))
        is_sorted = self.sort or self.top_k or top_k
        return itemsets.sort_within(data.resources, self.sort) if is_sorted else itemsets

    def _create_query(self, data: Data, min_count: int) -> Steps[Query]:
        assert self.target != "rules"
        included, include_notes = find_items(data.items, self.include)
        excluded, exclude_notes = find_items(data.items, self.exclude)
        for note in include_notes + exclude_notes:
            data.note(note)
        if include_notes:
            database = ProjectedDatabase.create_empty(data)
        else:
            database = yield from ProjectedDatabase.project(data, included, self.count_items)
        limit = compute_result_limit(self.max_results, data.resources, self.target)
        return Query(
            self,
            database,
            min_count,
            self.target,
            self.min_length,
            self.max_length,
            excluded,
            count_only=self.count_only,
            limit=None if self.count_only else limit,
            advice=get_limit_advice(self.target),
        )


def _run_top_k(query: Query, k: int, max_extra_ties: int) -> Steps[tuple[SearchResult, np.ndarray]]:
    """Run `query`, whose `min_count` is that of the k-th itemset, with a bound on the ties."""
    result, items = yield from query.with_max_written(k + MAX_EXTRA_TIES).run()
    if result.count <= k + MAX_EXTRA_TIES:
        return result, items
    if result.count <= k + max_extra_ties:
        return (yield from query.run())

    def count_results(length: int) -> Steps[int]:
        return replace(query, max_tie_length=length).count_results()

    data, min_length = query.database.data, max(query.min_length, len(query.database.included))
    length = yield from find_max_tie_length(
        data, count_results, k, query.min_count, result.count, min_length
    )
    return (yield from replace(query, max_tie_length=length).run())
