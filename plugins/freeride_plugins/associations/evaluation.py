"""Measures itemsets and rules on other baskets, and finds the baskets that contain given items."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from freeride import (
    Baskets,
    Column,
    Data,
    Into,
    Pass,
    Records,
    Steps,
    TableResult,
    hookimpl,
    match_categories,
    option,
)
from freeride.buffers import to_arrow
from freeride.formats.batches import BatchSource, regrouped
from freeride_plugins.associations.inputs.keys import prepend_keys
from freeride_plugins.associations.inputs.stored import apply_item_labels, get_expected_columns
from freeride_plugins.associations.inputs.weights import repeat_baskets
from freeride_plugins.associations.items import find_items
from freeride_plugins.associations.itemset_array import ItemsetArray, recode_and_sort
from freeride_plugins.associations.limits import IN_MEMORY_ROW_BYTES
from freeride_plugins.associations.options import WEIGHT_HELP, to_item_tuple
from freeride_plugins.associations.projection import CountItems, find_baskets_with
from freeride_plugins.associations.recount import recount_itemsets

# A rule is counted as three itemsets, each with its nodes in a trie.
_COUNTED_ROW_BYTES = 8 * IN_MEMORY_ROW_BYTES
_BATCH_ROWS = 1 << 16


@dataclass
class Evaluator:
    """Counts the rows of a result in other baskets."""

    input: ClassVar = "baskets"

    table: Any = field(repr=False)  # an `Itemsets` or a `Rules`
    weight: str | Any = option(None, WEIGHT_HELP, metavar="COLUMN")
    baskets_with: Sequence[str] = option(
        (), "Instead, list the baskets that contain all these items.", metavar="ITEM"
    )

    def __post_init__(self) -> None:
        self.baskets_with = to_item_tuple(self.baskets_with)

    @property
    def keyed(self) -> bool:
        return bool(self.baskets_with)

    @property
    def expects(self) -> tuple[Column, ...] | None:
        return get_expected_columns(self.table)

    @hookimpl
    def iterate(self, data: Data) -> Steps[TableResult]:
        data = apply_item_labels(self.table, data)
        if self.baskets_with:
            return (yield from _list_baskets(data, self.baskets_with))
        if self.weight is not None:
            data = yield from repeat_baskets(data)
        return (yield from self.measure(data, (yield from CountItems().run(data))))

    def measure(self, data: Data, item_counts: np.ndarray) -> Steps[Any]:
        table = self.table
        item_of = match_categories(table.labels, data.items)
        if len(table) and data.rows and not np.any(item_of >= 0):
            data.warn("The input has none of the items of this result, so every count is 0.")
        records = []
        max_rows = data.resources.count_fitting(_COUNTED_ROW_BYTES)
        for batches in regrouped(table.read_coded_batches(), max_rows):
            batch = yield from _recount(pa.concat_batches(batches), data, item_of, item_counts)
            starts = range(0, len(batch), _BATCH_ROWS)
            records.append(data.keep(batch.slice(start, _BATCH_ROWS) for start in starts))
        rows = BatchSource(lambda: (batch for kept in records for batch in kept), len(table))
        metadata = {key: value for key, value in table.metadata.items() if key != "sorted_by"}
        metadata |= {"baskets": data.rows, "evaluated": True, "complete": False}
        result = type(table)(rows, table.labels, metadata, records)
        result.plugin, result.options = table.plugin, table.options
        return result


def _recount(
    batch: pa.RecordBatch, data: Data, item_of: np.ndarray, item_counts: np.ndarray
) -> Steps[pa.RecordBatch]:
    """Return `batch` with its counts in `data`, whose item for the code i is `item_of[i]`."""
    codes = np.arange(len(item_of), dtype=np.int32)
    names = [field.name for field in batch.schema if pa.types.is_list(field.type)]
    sides = [ItemsetArray.from_batches([batch.select([name, "count"])], codes) for name in names]
    if len(sides) == 2:
        sides.insert(0, _join_sides(sides[0], sides[1], codes))
    estimates = np.append(item_counts, 0)[item_of]
    counted = yield from recount_itemsets(ItemsetArray.concatenate(sides), data, item_of, estimates)
    counts = map(to_arrow, np.split(counted.counts, len(sides)))
    return pa.RecordBatch.from_arrays([*batch.select(names).columns, *counts], batch.schema.names)


def _join_sides(left: ItemsetArray, right: ItemsetArray, codes: np.ndarray) -> ItemsetArray:
    interleaved_rows = np.arange(2 * left.size).reshape(2, -1).T.ravel()
    both = ItemsetArray.concatenate([left, right]).take(interleaved_rows)
    offsets = both.offsets[::2].copy()
    return ItemsetArray(offsets, recode_and_sort(offsets, both.items, codes), left.counts)


def _list_baskets(data: Data, names: Sequence[Any]) -> Steps[TableResult]:
    items, notes = find_items(data.items, names)
    for note in notes:
        data.warn(note)
    schema = prepend_keys(data.keys or (), pa.schema([("row", pa.int64())]))
    if notes:
        return TableResult(BatchSource(tuple), schema=schema)
    total = yield Pass(_ListBaskets(items, schema), {"rows": Records()}, data, "find baskets")
    return TableResult(total.rows, schema=schema)


@dataclass
class _ListBaskets:
    items: Sequence[int]
    schema: pa.Schema

    @hookimpl
    def local_reduce(self, chunk: Baskets, into: Into) -> None:
        rows = find_baskets_with(self.items, chunk)
        keys = [] if chunk.keys is None else chunk.keys.take(to_arrow(rows)).columns
        into.rows.add(pa.record_batch([*keys, to_arrow(chunk.start + rows)], schema=self.schema))
