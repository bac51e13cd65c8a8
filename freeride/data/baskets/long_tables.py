"""Reads the layout `long`: a row for each item of each basket, in any order."""

from functools import partial

import numpy as np
import pyarrow as pa

from freeride.buffers import to_arrow
from freeride.chunks import Baskets
from freeride.data.arrow_types import Ragged
from freeride.data.baskets.encoded import create_basket_data
from freeride.data.baskets.grouping import GroupBuilder, RunBlock, RunGrouper
from freeride.data.baskets.keys import KeyColumn, build_key_schema, decode_keys, find_key_runs
from freeride.data.blocks.block_set import BlockSet, measure_bytes, scan_blocks
from freeride.data.context import ReadContext
from freeride.data.diagnostics import Diagnostics
from freeride.data.dictionary.encoder import DictionaryEncoder
from freeride.data.kernels import _codes
from freeride.data.messages import format_list, quote
from freeride.data.readers.base import Batch, BatchReader
from freeride.data.tables.value_reader import ValueReader, select_decimal_mark
from freeride.dataset import Data
from freeride.errors import InputError
from freeride.passes import Group
from freeride.wording import counted

_NO_TIME = "skipped {} row| without a time"
_NO_ITEM = "skipped {} row| without an item"
_NO_QUANTITY = "skipped {} row| without a quantity above zero"
_MAX_BLOCK_ROWS = 1 << 16
#: With fewer keyed rows than this for each keyless one, keys may be only on first rows.
_KEYED_ROWS_PER_KEYLESS_ROW = 10


class _BasketBuilder(GroupBuilder[Baskets]):
    noun = "basket"

    def merge(self, rows: Ragged, item_count: int) -> tuple[np.ndarray, np.ndarray, int]:
        return _codes.remove_duplicates(*rows, item_count)

    def create_chunk(self, rows: Ragged, keys: pa.RecordBatch | None) -> Baskets:
        return Baskets(0, 0, *rows, keys)


def read_long_table(
    context: ReadContext,
    reader: BatchReader,
    key_indexes: list[int],
    item_index: int,
    quantity_index: int | None,
) -> Data:
    """Collective."""
    baskets, items, schema = group_long_table(
        context, reader, key_indexes, item_index, quantity_index, _BasketBuilder()
    )
    return create_basket_data(
        context, baskets, lambda group: group.parts[0], items, not baskets.reads, schema
    )


def group_long_table[C](
    context: ReadContext,
    reader: BatchReader,
    key_indexes: list[int],
    item_index: int,
    quantity_index: int | None,
    builder: GroupBuilder[C],
) -> tuple[BlockSet[Group[C]], pa.Array, pa.Schema | None]:
    """Return blocks of one chunk each, the items, and any schema of the keys. Collective."""
    no_key = f"skipped {{}} row| without a {builder.noun}"
    request, diagnostics, names = context.request, context.diagnostics, reader.names.all
    key_names, item_name = [names[index] for index in key_indexes], quote(names[item_index])
    encoder = DictionaryEncoder(
        context, f"Column {item_name}", is_from_text=reader.is_from_text, can_reread=False
    )
    column_types = dict.fromkeys([*key_indexes, item_index], pa.string())
    if builder.time_reader:
        column_types[builder.time_reader.index] = builder.time_reader.source_type
    quantities = None
    if quantity_index is not None:
        select_decimal_mark(request, diagnostics, reader, [quantity_index])
        column_types[quantity_index] = pa.float64()
        quantities = ValueReader(request, diagnostics, reader, quantity_index, pa.float64())
    reader.max_block_rows = _MAX_BLOCK_ROWS
    # For each block: its bytes, its kept rows, and its rows that lack only the quantity.
    block_counts = [(0, 0, 0)]

    def parse_batch(batch: Batch) -> RunBlock:
        keys = [KeyColumn(request, reader, batch, index) for index in key_indexes]
        is_skipped = np.any([key.missing_mask for key in keys], axis=0)
        diagnostics.add_local_count(no_key, int(np.count_nonzero(is_skipped)))
        missing_quantity_count = 0
        if quantities is not None:
            block = quantities.read(batch)
            is_masked = False if block.missing_mask is None else block.missing_mask
            is_filtered = (~(block.values > 0) | is_masked) & ~is_skipped
            is_missing = (np.isnan(block.values) | is_masked) & ~is_skipped
            diagnostics.add_local_count(_NO_QUANTITY, int(np.count_nonzero(is_filtered)))
            missing_quantity_count = int(np.count_nonzero(is_missing))
            is_skipped |= is_filtered
        times = builder.read_times(batch)
        if times is not None and times.missing_mask is not None:
            no_time_count = np.count_nonzero(times.missing_mask & ~is_skipped)
            diagnostics.add_local_count(_NO_TIME, int(no_time_count))
            is_skipped |= times.missing_mask
        # Skipped rows must not add to the dictionary, so they are removed before encoding.
        rows, items = (
            np.flatnonzero(~is_skipped) if is_skipped.any() else None,
            batch.columns[item_index],
        )
        codes = encoder.encode(items if rows is None else items.take(to_arrow(rows)))
        if not codes.all():
            present = np.flatnonzero(codes)
            diagnostics.add_local_count(_NO_ITEM, len(codes) - len(present))
            codes, rows = codes[present], present if rows is None else rows[present]
        if rows is not None:
            keys, times = [key.take(rows) for key in keys], times and times.take(rows)
        starts, run_keys = find_key_runs(keys)
        runs = RunBlock.from_runs(run_keys, (np.append(starts, len(codes)), codes), times)
        block_counts.append((measure_bytes(runs), len(codes), missing_quantity_count))
        return runs

    blocks = scan_blocks(context.executor, reader.open_batches(column_types), parse_batch)
    items = encoder.allgather_items()
    builder.allgather_types()
    diagnostics.add_remark(f"grouped {item_name} by {format_list(key_names)}")
    local_counts = [*map(sum, zip(*block_counts, strict=True))]
    local_counts += map(diagnostics.get_local_count, (no_key, _NO_ITEM, _NO_TIME))
    rank_counts = context.partitioner.allgather(local_counts, "long table counts")
    total_bytes, kept_count, no_quantity_count, no_key_count, no_item_count, no_time_count = map(
        sum, zip(*rank_counts, strict=True)
    )
    grouper = RunGrouper(
        context, builder, blocks.allgather_starts(context.partitioner), total_bytes
    )
    schema = build_key_schema(reader, key_indexes) if request.keyed else None
    # Each stage is deleted as early as possible, which frees its memory or scratch space.
    buckets = grouper.partition_by_key(blocks, encoder)
    del blocks
    merged = grouper.merge_runs(buckets, len(items), keeps_keys=schema is not None)
    del buckets
    basket_count = int(merged.basket_counts.sum())
    if basket_count == kept_count > 0:
        _reject_keys_on_first_rows(
            reader.names.source, key_names, builder.noun, basket_count, no_key_count
        )
    # A quantity of zero or less is the filter that the user asked for, so it is not a loss.
    dropped_counts = {" or ".join(map(quote, key_names)): no_key_count, item_name: no_item_count}
    if quantity_index is not None:
        dropped_counts[quote(names[quantity_index])] = no_quantity_count
    if builder.time_reader:
        dropped_counts[quote(builder.time_reader.name)] = no_time_count
    _warn_about_dropped_rows(diagnostics, dropped_counts)
    return grouper.sort_baskets(merged, schema and partial(decode_keys, schema)), items, schema


def _warn_about_dropped_rows(diagnostics: Diagnostics, counts_by_column: dict[str, int]) -> None:
    causes = [
        f"{counted(count, 'row')} with a missing {column}"
        for column, count in counts_by_column.items()
        if count
    ]
    if causes:
        diagnostics.add_warning(f"Dropped {', '.join(causes)}.")


def _reject_keys_on_first_rows(
    source_name: str, key_names: list[str], noun: str, basket_count: int, no_key_count: int
) -> None:
    """Every basket has one row. A pivot table gives each key once, so other rows would be lost."""
    if no_key_count > max(1, basket_count // _KEYED_ROWS_PER_KEYLESS_ROW):
        raise InputError(
            f"{source_name}: {no_key_count:,} rows have no {format_list(key_names)}, and no {noun} "
            "has a second row. If a blank means the same as above, fill it in; otherwise remove "
            "those rows."
        )
