"""Columns that describe a basket and are not items: a plugin's `key_columns` and `weight`.

The readers deliver them as the last key columns. `attach_attributes` then moves the weight out.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from freeride.buffers import to_arrow, to_numpy, to_ragged
from freeride.chunks import Baskets
from freeride.data.baskets.keys import KeyColumn, build_key_schema, decode_keys, find_key_runs
from freeride.data.blocks.block_set import BlockSet, reduce_blocks
from freeride.data.context import ReadContext
from freeride.data.kernels import _vocabulary
from freeride.data.messages import format_list, quote
from freeride.data.readers.base import Batch, BatchReader, ColumnTypes
from freeride.dataset import Data, MappedWork
from freeride.errors import InputError, UsageError
from freeride.passes import Group, Groups, Into, Work
from freeride.storage.block_cache import Block, BlockCache, StorageLevel

_BASKETS_PER_BUCKET = 1 << 18


def read_with_row_keys(context: ReadContext, reader: BatchReader, read: Callable[[], Data]) -> Data:
    """Call `read`, which makes a basket of each row of `reader`, and add the keys. Collective."""
    indexes = list(map(reader.names.find, context.request.basket_columns))
    schema, open_batches = build_key_schema(reader, indexes), reader.open_batches
    cache = BlockCache(context.storage, StorageLevel.MEMORY_AND_DISK)
    blocks: dict[int, Block[pa.RecordBatch] | None] = {}
    row_counts: dict[int, int] = {}

    def open_without_keys(column_types: ColumnTypes) -> Work[Batch]:
        def remove_keys(key: int, batch: Batch) -> Batch:
            if batch.row_count and key not in blocks:
                blocks[key] = cache.put(_read_keys(context, reader, batch, indexes, schema))
                row_counts[key] = batch.row_count
            return replace(batch, columns={index: batch.columns[index] for index in column_types})

        # Flags in text have more spellings than the parser's booleans.
        text_types = {i: pa.string() for i, each in column_types.items() if each == pa.bool_()}
        all_types = {**column_types, **text_types, **dict.fromkeys(indexes, pa.string())}
        return MappedWork(open_batches(all_types), remove_keys)

    # Every layout then passes the key columns on in its own scan, so a stream is read only once.
    reader.open_batches = open_without_keys  # type: ignore[method-assign]
    try:
        data = read()
    finally:
        del reader.open_batches
    starts_by_key = BlockSet[Any](row_counts, None).allgather_starts(context.partitioner).by_key
    block_keys, starts = list(starts_by_key), np.array(list(starts_by_key.values()))

    def add_keys(chunk: Baskets) -> Baskets:
        if not len(chunk):
            return replace(chunk, keys=pa.RecordBatch.from_pylist([], schema))
        index = int(np.searchsorted(starts, chunk.start, "right")) - 1
        block = blocks[block_keys[index]]
        assert block is not None
        assert cache is not None  # The reference keeps the blocks' memory reserved.
        return replace(chunk, keys=block.load().slice(chunk.start - starts[index], len(chunk)))

    return replace(data.map(add_keys), keys=schema)


def _read_keys(
    context: ReadContext, reader: BatchReader, batch: Batch, indexes: list[int], schema: pa.Schema
) -> pa.RecordBatch:
    columns = [KeyColumn(context.request, reader, batch, index) for index in indexes]
    for name, column in zip(schema.names, columns, strict=True):
        for row in np.flatnonzero(column.missing_mask)[:1].tolist():
            raise InputError(f"{batch.locate_row(row)}: column {quote(name)} has no value.")
    starts, keys = find_key_runs(columns)
    runs = np.repeat(np.arange(len(starts)), np.diff(starts, append=batch.row_count))
    return decode_keys(schema, keys).take(to_arrow(runs))


def check_one_weight_per_basket(context: ReadContext, data: Data) -> None:
    """The weight of a long table is part of its key, so another weight would split a basket."""
    assert data.keys is not None
    *key_names, weight_name = data.keys.names
    bucket_count = data.rows // _BASKETS_PER_BUCKET + 1

    def partition(chunk: Baskets, into: Into) -> None:
        assert chunk.keys is not None
        texts = [column.cast(pa.string()) for column in chunk.keys.columns[:-1]]
        keys = pc.binary_join_element_wise(*texts, "\x1f") if len(texts) > 1 else texts[0]
        offsets, text = to_ragged(keys)
        buckets = _vocabulary.hash_to_buckets(offsets.astype(np.int64), text, bucket_count)
        order = np.argsort(buckets)
        changes = np.diff(buckets[order])
        boundaries = np.flatnonzero(changes) + 1
        for rows in np.split(order, boundaries):
            if len(rows):
                into.buckets.add(int(buckets[rows[0]]), keys.take(to_arrow(rows)))

    def find_duplicate(bucket: Group[pa.Array], into: Into) -> None:
        encoded = pa.concat_arrays(bucket.parts).dictionary_encode()
        counts = np.bincount(to_numpy(encoded.indices))
        if counts.max() > 1:
            key = encoded.dictionary[int(counts.argmax())].as_py().split("\x1f")
            raise InputError(
                f"The rows with {format_list(key_names)} = {format_list(key)} differ in "
                f"{quote(weight_name)}, but a basket has one weight. A quantity of an item is no "
                f"weight: use {context.request.format_option('quantity', weight_name)} for that."
            )

    total = reduce_blocks(context.executor, data, partition, "hash keys", buckets=Groups())
    reduce_blocks(context.executor, total.buckets, find_duplicate, "check weights")


def attach_attributes(context: ReadContext, data: Data) -> Data:
    """Give the chunks of `data` their `weights`, and only the keys that the plugin asked for."""
    request = context.request
    if request.basket_columns and data.keys is None:
        raise UsageError(
            f"The input has no columns, so {format_list(request.basket_columns)} cannot be read. "
            "Give a table or a data frame."
        )
    names = [] if data.keys is None else data.keys.names
    stop = len(names) - (request.weight_name is not None)
    kept = list(range(0 if request.keyed else stop - len(request.key_columns), stop))
    array = None
    if request.weight is not None and request.weight_name is None:
        array = _convert_weights(np.asarray(request.weight), "The weights")
        if array.shape != (data.rows,):
            raise InputError(f"There are {array.size:,} weights for {data.rows:,} baskets.")

    def convert(chunk: Baskets) -> Baskets:
        weights = None if array is None else array[chunk.start : chunk.start + len(chunk)]
        if chunk.keys is None:
            return replace(chunk, weights=weights)
        if stop < len(names):
            weights = _convert_weights(chunk.keys[stop], f"The weights in {quote(names[stop])}")
        return replace(chunk, keys=chunk.keys.select(kept) if kept else None, weights=weights)

    schema = pa.schema([data.keys.field(index) for index in kept]) if data.keys and kept else None
    return replace(data.map(convert), keys=schema)


def _convert_weights(values: np.ndarray | pa.Array, subject: str) -> np.ndarray:
    problem = f"{subject} must be integers of at least 0"
    try:
        if isinstance(values, np.ndarray):
            numbers = values.astype(float)
        else:
            numbers = to_numpy(values.cast(pa.float64(), safe=False))
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(f"{problem}: {error}.") from None
    is_valid = (numbers >= 0) & (numbers < 2.0**63) & (numbers == np.floor(numbers))
    for value in numbers[~is_valid][:1]:
        raise InputError(f"{problem}, not {value:g}.")
    return numbers.astype(np.int64)
