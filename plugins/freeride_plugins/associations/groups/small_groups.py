"""The pass that mines the small groups of each block, on one thread.

A run costs a few milliseconds however small its input. So where the options allow, groups with the
same minimum count share one run as a bundle, in which each group has its own copy of each item.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from freeride import (
    Baskets,
    Collect,
    Data,
    Group,
    Groups,
    InlineRun,
    Into,
    Max,
    Pass,
    ResourceError,
    Resources,
    Shared,
    Steps,
    Totals,
    hookimpl,
)
from freeride.buffers import offsets_of, take, to_arrow, to_numpy
from freeride_plugins.associations.coded_table import take_rows
from freeride_plugins.associations.count import Count
from freeride_plugins.associations.groups.partition import Part, Partition, join_parts, split_by_key
from freeride_plugins.associations.itemset_array import recode_lists
from freeride_plugins.associations.limits import get_limit_advice
from freeride_plugins.associations.options import MEASURES, MiningOptions
from freeride_plugins.associations.reporting import ResultCounter

#: Mines the data with the options. Returns `Itemsets`, `Rules` or a `Count`.
type Miner = Callable[[Any, Data], Steps[Any]]

# Whether a bundle fits decides the order of its rows, so this must not depend on the run.
_BUNDLE_RESOURCES = Resources(1, 1, 64 << 20, 0)
_MAX_BUNDLE_RESULTS = 1 << 19


@dataclass
class GroupSummary:
    """A group's result without its rows."""

    group: int
    row_count: int
    notes: list[str]
    metadata: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_result(cls, group: int, result: Any, notes: list[str]) -> GroupSummary:
        if isinstance(result, Count):
            return cls(group, result.count, notes)
        return cls(group, len(result), notes, result.metadata)


def check_total_results(options: MiningOptions, row_count: int) -> None:
    if not options.count_only and row_count > (options.max_results or row_count):
        advice = get_limit_advice(options.target)
        raise ResourceError(f"There are more than {options.max_results:,} results. {advice}")


def mine_small_groups(
    data: Data, partition: Partition, mine: Miner, options: MiningOptions
) -> Steps[Totals]:
    """Return `summaries`, a batch in `rows` for each non-empty one, and `is_used` for each item.

    The batches hold indexes into `data.items`. A group without a summary remains to be mined.
    """
    assert data.items is not None
    resources = data.resources
    has_enough_groups = np.count_nonzero(partition.is_small) > resources.ranks * resources.threads
    reducer = _MineBlocks(data, mine, options, partition.is_small, bool(has_enough_groups))
    into = {
        "rows": Groups(),
        "summaries": Collect(),
        "is_used": Max(len(data.items)),
        "counter": Shared(ResultCounter()),
        "bundle_slots": Shared(
            threading.Semaphore(resources.count_fitting(_BUNDLE_RESOURCES.memory))
        ),
    }
    return (yield Pass(reducer, into, partition.blocks, "mine groups"))


def _can_bundle(options: MiningOptions) -> bool:
    """Whether only the minimum count depends on the group, and no option names an item."""
    has_threshold = options.min_support is not None or options.min_count is not None
    names = options.include, options.exclude, options.antecedent, options.consequent
    needs_group = options.top_k, options.count_only, options.min_lift, options.significance
    return has_threshold and not (any(names) or any(needs_group) or options.sort in MEASURES)


@dataclass
class _MineBlocks:
    data: Data
    mine: Miner
    options: MiningOptions
    is_small: np.ndarray
    #: If false, there are too few groups to keep the threads busy with one each.
    mines_single_groups: bool

    @hookimpl
    def local_reduce(self, chunk: Group[Part], into: Into) -> None:
        baskets, groups = join_parts(chunk.parts)
        can_bundle, get_min_count = _can_bundle(self.options), cache(self.options.count_among)
        bundles: dict[int | None, dict[int, np.ndarray]] = {}
        for group, rows in split_by_key(groups):
            if self.is_small[group]:
                min_count = get_min_count(len(rows)) if can_bundle else None
                bundles.setdefault(min_count, {})[group] = rows
        for min_count, rows_by_group in bundles.items():
            if min_count and len(rows_by_group) > 1:
                with into.bundle_slots:
                    if self._mine_bundle(baskets, rows_by_group, min_count, into):
                        continue
            for group, rows in rows_by_group.items() if self.mines_single_groups else ():
                self._mine_group(baskets.take(rows), group, into)

    def _mine_group(self, baskets: Baskets, group: int, into: Into) -> None:
        # With only the group's own items, no step takes time in proportion to all items.
        items, codes = np.unique(baskets.items, return_inverse=True)
        run, labels = InlineRun(self.data.resources, into.cancel), take(self.data.items, items)
        data = run.create_data(replace(baskets, items=codes.astype(np.int32)), labels)
        try:
            result = run.execute(self.mine(self.options, data), data)
        except ResourceError:
            return  # It is repeated with all the memory.
        if not isinstance(result, Count) and len(result):
            item_of = items[to_numpy(pc.index_in(result.labels, labels))]
            batch = pa.concat_batches(list(result.read_coded_batches()))
            into.rows.add(group, self._accept_rows(batch, item_of, into))
        into.summaries.add(GroupSummary.from_result(group, result, run.notes))

    def _mine_bundle(
        self, baskets: Baskets, rows_by_group: dict[int, np.ndarray], min_count: int, into: Into
    ) -> bool:
        """Return false if the bundle has too many results."""
        sizes = list(map(len, rows_by_group.values()))
        baskets = baskets.take(np.concatenate(list(rows_by_group.values())))
        first_rows = np.cumsum([0, *sizes])
        occurrence_counts = np.diff(baskets.offsets[first_rows])
        members = np.repeat(np.arange(len(sizes)), occurrence_counts)
        pairs, codes = np.unique(members << 32 | baskets.items, return_inverse=True)
        run = InlineRun(_BUNDLE_RESOURCES, into.cancel)
        data = run.create_data(replace(baskets, items=codes.astype(np.int32)), to_arrow(pairs))
        options = replace(
            self.options, min_support=None, min_count=min_count, max_results=_MAX_BUNDLE_RESULTS
        )
        try:
            result = run.execute(self.mine(options, data), data)
        except ResourceError:
            return False

        member_of, item_of = np.divmod(to_numpy(result.labels), 1 << 32)
        batch = pa.concat_batches(list(result.read_coded_batches()))
        starts = offsets_of(batch[0])[:-1]
        first_codes = to_numpy(batch[0].values).take(starts)
        row_members = member_of[first_codes].astype(np.min_scalar_type(len(sizes)))
        batch = take_rows(batch, np.argsort(row_members, kind="stable"))
        batch, start = self._accept_rows(batch, item_of, into), 0
        row_counts = np.bincount(row_members, minlength=len(sizes)).tolist()
        for group, size, row_count in zip(rows_by_group, sizes, row_counts, strict=True):
            if row_count:
                # A copy, because a slice of lists would be stored with all of their items.
                into.rows.add(group, pa.concat_batches([batch.slice(start, row_count)]))
            metadata = result.metadata | {"baskets": size}
            into.summaries.add(GroupSummary(group, row_count, [], metadata))
            start += row_count
        return True

    def _accept_rows(
        self, batch: pa.RecordBatch, item_of: np.ndarray, into: Into
    ) -> pa.RecordBatch:
        check_total_results(self.options, into.counter.add(len(batch)))
        into.is_used.add(item_of)
        return recode_lists(batch, item_of.astype(np.int32))
