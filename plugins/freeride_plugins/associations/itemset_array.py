"""Itemsets in memory as three flat arrays, and their conversion to and from Arrow lists."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from freeride import InputError
from freeride.buffers import offsets_of, take_ranges, to_arrow, to_lists, to_numpy
from freeride.formats.batches import map_ahead, regrouped
lazy from freeride_plugins.associations.kernels import itemset_table

_BATCH_ROWS = 1 << 15


def choose_code_type(item_count: int) -> np.dtype:
    """Return the narrowest type for the codes of `item_count` items."""
    return np.dtype("i1" if item_count <= 1 << 7 else "i2" if item_count <= 1 << 15 else "i4")


def unpack_lists(lists: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets, starting at 0, and the codes of a list column."""
    offsets = offsets_of(lists)
    codes = to_numpy(lists.values)[offsets[0] : offsets[-1]]
    return offsets - offsets[0] if offsets[0] else offsets, codes


def recode_lists(batch: pa.RecordBatch, code_of: np.ndarray) -> pa.RecordBatch:
    """Replace each code of the list columns by its entry in `code_of`, an increasing map."""
    columns = batch.columns
    for index, column in enumerate(columns):
        if pa.types.is_list(column.type):
            offsets, codes = unpack_lists(column)
            columns[index] = to_lists(offsets, to_arrow(code_of.take(codes)))
    return pa.RecordBatch.from_arrays(columns, batch.schema.names)


def recode_and_sort(offsets: np.ndarray, codes: np.ndarray, item_of: np.ndarray) -> np.ndarray:
    """Return `item_of[codes]` as int32, ascending within each row."""
    items = np.empty(len(codes), np.int32)
    offsets, item_of = offsets.astype(np.int64, copy=False), item_of.astype(np.int32, copy=False)
    if not itemset_table.recode_and_sort(offsets, codes, item_of, items):
        raise InputError("An itemset contains the same item twice.")
    return items


class ItemsetArray(NamedTuple):
    """Itemset i is `items[offsets[i]:offsets[i + 1]]`, ascending, with the count `counts[i]`."""

    offsets: np.ndarray  # int64
    items: np.ndarray  # int32
    counts: np.ndarray  # int64

    @classmethod
    def from_codes(
        cls, offsets: np.ndarray, codes: np.ndarray, item_of: np.ndarray, counts: np.ndarray
    ) -> ItemsetArray:
        offsets = offsets.astype(np.int64, copy=False)
        return cls(offsets, recode_and_sort(offsets, codes, item_of), counts)

    @classmethod
    def from_batches(cls, batches: Iterable[pa.RecordBatch], item_of: np.ndarray) -> ItemsetArray:
        """Read batches of two columns: lists of codes, and counts."""
        item_of = item_of.astype(np.int32, copy=False)
        return cls.concatenate(
            [
                cls.from_codes(*unpack_lists(batch[0]), item_of, to_numpy(batch[1]))
                for batch in batches
            ]
        )

    @classmethod
    def stream(
        cls, batches: Iterable[pa.RecordBatch], item_of: np.ndarray, threads: int
    ) -> Iterator[ItemsetArray]:
        """Like `from_batches`, but yield parts of equal size."""
        item_of, groups = item_of.astype(np.int32), regrouped(batches, _BATCH_ROWS)
        parts = (pa.concat_batches(group) if len(group) > 1 else group[0] for group in groups)
        return map_ahead(lambda batch: cls.from_batches([batch], item_of), parts, threads)

    @classmethod
    def concatenate(cls, parts: Sequence[ItemsetArray]) -> ItemsetArray:
        if len(parts) == 1:
            return parts[0]
        starts = np.cumsum([0, *(len(part.items) for part in parts)])
        ends = [part.offsets[1:] + start for part, start in zip(parts, starts, strict=False)]
        return cls(
            np.concatenate([np.zeros(1, np.int64), *ends]),
            np.concatenate([np.empty(0, np.int32), *(part.items for part in parts)]),
            np.concatenate([np.empty(0, np.int64), *(part.counts for part in parts)]),
        )

    @property
    def size(self) -> int:
        return len(self.counts)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self)

    def slice(self, start: int, stop: int) -> ItemsetArray:
        offsets = self.offsets[start : stop + 1]
        items = self.items[offsets[0] : offsets[-1]]
        return ItemsetArray(offsets - offsets[0], items, self.counts[start:stop])

    def take(self, rows: np.ndarray) -> ItemsetArray:
        offsets, indexes = take_ranges(self.offsets, rows)
        return ItemsetArray(offsets, self.items[indexes], self.counts[rows])

    def clear_rows(self, mask: np.ndarray) -> ItemsetArray:
        """Return the same rows, of which those in `mask` have no items."""
        offsets = np.append(0, np.cumsum(self.lengths * ~mask))
        return ItemsetArray(offsets, self.items[np.repeat(~mask, self.lengths)], self.counts)

    def to_lists(self) -> pa.Array:
        return to_lists(self.offsets.astype(np.int32), to_arrow(self.items))

    def pack(self, item_count: int) -> tuple[np.ndarray, ...]:
        """Return lengths, items and counts in their narrowest types, for spilling."""
        lengths = self.lengths
        maximums = lengths.max(initial=0), item_count, self.counts.max(initial=0)
        arrays, dtypes = (lengths, self.items, self.counts), map(np.min_scalar_type, maximums)
        return tuple(map(np.ndarray.astype, arrays, dtypes, strict=True))

    @classmethod
    def unpack(cls, arrays: Sequence[np.ndarray]) -> ItemsetArray:
        lengths, items, counts = arrays
        offsets = np.append(0, np.cumsum(lengths, dtype=np.int64))
        return cls(offsets, items.astype(np.int32), counts.astype(np.int64))

    def remove_items(self, items: Sequence[int]) -> ItemsetArray:
        """Remove `items`, which every itemset must contain. Itemsets left empty are dropped."""
        offsets = self.offsets - len(items) * np.arange(self.size + 1)
        rows = np.flatnonzero(np.diff(offsets))
        other_items = self.items[~np.isin(self.items, items)]
        return ItemsetArray(np.append(0, offsets[rows + 1]), other_items, self.counts[rows])


def build_count_table(parts: Sequence[ItemsetArray], item_count: int) -> itemset_table.CountTable:
    slot_count = itemset_table.compute_slot_count(sum(part.size for part in parts))
    for seed in count():
        table = itemset_table.CountTable(item_count, slot_count, seed)
        if all(table.insert(table.hash_itemsets(part), part.counts) for part in parts):
            break
    return table


def rebatch_itemsets(parts: Iterable[ItemsetArray], row_count: int) -> Iterator[ItemsetArray]:
    """Yield the same itemsets in parts of `row_count` rows. The last may have fewer."""
    pending: list[ItemsetArray] = []
    remaining_rows = row_count
    for part in parts:
        while part.size >= remaining_rows:
            pending = [ItemsetArray.concatenate([*pending, part.slice(0, remaining_rows)])]
            part, remaining_rows = part.slice(remaining_rows, part.size), row_count
            yield pending.pop()
        pending.append(part)
        remaining_rows -= part.size
    if remaining_rows < row_count:
        yield ItemsetArray.concatenate(pending)
