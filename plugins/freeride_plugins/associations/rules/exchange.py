"""Blocks of itemsets that exceed memory: a hash join of the itemsets with their subsets.

1. Each part of the itemsets is cut into blocks whose subsets fit in a table. The hashes of those
   subsets, and the hash and count of every itemset, are partitioned by hash.
2. Each partition looks up the subsets among its itemsets, and sends the counts to their blocks.

A miner reports related itemsets together, so those of a block share many of their subsets.
"""

from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from freeride import (
    Data,
    Group,
    Groups,
    Into,
    Kept,
    Pass,
    ResourceError,
    Steps,
    Sum,
    Task,
    Tasks,
    hookimpl,
)
from freeride_plugins.associations.itemset_array import ItemsetArray, rebatch_itemsets
from freeride_plugins.associations.kernels.itemset_table import SLOT_BYTES, CountTable
from freeride_plugins.associations.rules.blocks import Block, ItemsetSource

_LOAD_FACTOR = 0.7
# With its itemsets and messages, a block takes several times the size of its table.
_BLOCK_BYTES_PER_SLOT = 6 * SLOT_BYTES
_MIN_SLOT_COUNT = 8
_MAX_MESSAGES = 250_000  # The store keeps an entry in memory for each.
_MAX_BLOCKS_PER_PART = 1 << 20
# A message is one of these tags, the key of its block, and arrays.
_ITEMSETS, _COUNTS, _REQUEST = range(3)


@dataclass(frozen=True)
class _TableSpec:
    """The parameters of the table that each thread reuses."""

    item_count: int
    slot_count: int
    seed: int = 0

    @property
    def capacity(self) -> int:
        return int(_LOAD_FACTOR * self.slot_count)

    def get_empty_table(self, into: Into) -> CountTable:
        if "table" in into.workspace:
            into.workspace["table"].clear()
        else:
            into.workspace["table"] = CountTable(self.item_count, self.slot_count, self.seed)
        return into.workspace["table"]


@dataclass
class ExchangedBlocks:
    work: Kept
    table_spec: _TableSpec

    def open(self, chunk: Group, into: Into) -> Block:
        table = self.table_spec.get_empty_table(into)
        for tag, *arrays in chunk.parts:
            if tag == _ITEMSETS:
                itemsets = ItemsetArray.unpack(arrays)
            else:
                table.insert(*arrays)
        return Block(itemsets, table)


def exchange_subset_counts(
    data: Data,
    source: ItemsetSource,
    itemset_count: int,
    item_count: int,
    is_shallow: bool,
    memory_fraction: float,
) -> Steps[ExchangedBlocks]:
    """With `is_shallow`, rules need only the subsets that have one item or lack one item."""
    max_slots = data.resources.count_fitting(
        _BLOCK_BYTES_PER_SLOT, memory_fraction, per_thread=True
    )
    slot_count = 1 << max(max_slots, _MIN_SLOT_COUNT).bit_length() - 1
    # A partition holds little besides its table, which can therefore be larger.
    block_spec, partition_spec = (_TableSpec(item_count, n * slot_count) for n in (1, 4))
    partition_count = -(-itemset_count * 9 // (8 * partition_spec.capacity))
    rows_per_part = block_spec.capacity // 4
    if partition_count * (itemset_count // rows_per_part) > _MAX_MESSAGES:
        raise ResourceError(
            f"{itemset_count:,} itemsets are too many to generate rules from in this budget. "
            "Raise --min-support, --min-count or --memory, or lower --threads."
        )
    parts = data.keep(
        (is_split, part.pack(item_count))
        for is_split, read in zip((True, False), source, strict=True)
        for part in rebatch_itemsets(read(), rows_per_part)
    )
    for seed in count():
        block_spec = replace(block_spec, seed=seed)
        reducer = _RequestSubsets(block_spec, partition_count, is_shallow)
        total = yield Pass(reducer, {"messages": Groups()}, parts, "list subsets", version=1)
        keys = range(partition_count)
        tasks = Tasks(keys, beside=total.messages, keys=keys, most_loaded=0)
        into = {"blocks": Groups(), "collisions": Sum()}
        lookup = _LookUpSubsets(replace(partition_spec, seed=seed))
        total = yield Pass(lookup, into, tasks, "look up subsets")
        if not total.collisions:
            break
    return ExchangedBlocks(total.blocks, block_spec)


@dataclass
class _RequestSubsets:
    table_spec: _TableSpec
    partition_count: int
    is_shallow: bool

    @hookimpl
    def local_reduce(self, chunk: Group, into: Into) -> None:
        is_split, arrays = chunk.parts[0]
        itemsets, key = ItemsetArray.unpack(arrays), chunk.index * _MAX_BLOCKS_PER_PART
        table = self.table_spec.get_empty_table(into)
        self._send(into, _COUNTS, key, table.hash_itemsets(itemsets), itemsets.counts)
        while is_split and itemsets.size and not into.cancel[0]:
            row_count = table.request_subsets(itemsets, self.is_shallow, self.table_spec.capacity)
            if not row_count:
                raise ResourceError(
                    f"The subsets of an itemset of {itemsets.lengths[0]} items do not fit in "
                    "memory. Set --max-length or --max-consequent-length 1, or raise --memory."
                )
            block = itemsets.slice(0, row_count).pack(self.table_spec.item_count)
            into.messages.add(key % self.partition_count, (_ITEMSETS, key, *block))
            self._send(into, _REQUEST, key, table.get_requested_hashes())
            itemsets, key = itemsets.slice(row_count, itemsets.size), key + 1
            table.clear()

    def _send(self, into: Into, tag: int, key: int, *arrays: np.ndarray) -> None:
        """Partition by the high bits of the hashes `arrays[0]`, since tables use the low bits."""
        partitions = ((arrays[0] >> 40) * self.partition_count >> 24).astype(np.uint16)
        order, ends = np.argsort(partitions, kind="stable"), np.cumsum(np.bincount(partitions))
        for partition, rows in enumerate(np.split(order, ends[:-1])):
            if len(rows):
                into.messages.add(partition, (tag, key, *(array[rows] for array in arrays)))


@dataclass
class _LookUpSubsets:
    table_spec: _TableSpec

    @hookimpl
    def local_reduce(self, chunk: Task, into: Into) -> None:
        table = self.table_spec.get_empty_table(into)
        for tag, _, *arrays in chunk.parts:
            if tag == _COUNTS and not table.insert(*arrays):
                into.collisions.add(...)
                return
        for tag, key, *arrays in chunk.parts:
            if into.cancel[0]:
                return
            if tag == _ITEMSETS:
                into.blocks.add(key, (tag, *arrays))
            elif tag == _REQUEST:
                into.blocks.add(key, (_COUNTS, *arrays, table.get_counts(*arrays)))
