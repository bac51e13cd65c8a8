"""Values by integer or text key, distributed over the ranks: kept state, groups and records."""

import math
import operator
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from freeride.errors import PluginError
from freeride.passes import Group, Kept, Piece
from freeride.storage.block_cache import Block, BlockCache, StorageContext, StorageLevel

#: The key of the piece that added a value, and the value's index among those that it added.
type Origin = tuple[int, int]
#: The arguments of `KeyedStore.add`.
type Item[T] = tuple[int, Origin, T]


class Entry[T = Any](NamedTuple):
    key: int
    origin: Origin
    block: Block[T]

    def load_item(self) -> Item[T]:
        return self.key, self.origin, self.block.load()


@dataclass(frozen=True)
class _LazyValues(Sequence):
    """Loads a value each time that it is accessed."""

    blocks: list[Block]

    def __len__(self) -> int:
        return len(self.blocks)

    def __getitem__(self, index: Any) -> Any:
        selected = self.blocks[index]
        return _LazyValues(selected) if isinstance(index, slice) else selected.load()


class KeyedStore[T = Any](Kept[T]):
    """The implementation of `Kept`. The values of a key are ordered by their origin."""

    #: The columns of a total of records that has none. `TableResult` reads it.
    schema: pa.Schema | None = None

    def __init__(
        self,
        context: StorageContext,
        level: StorageLevel = StorageLevel.MEMORY_AND_DISK,
        advice: str = "",
    ) -> None:
        self.context = context
        self._cache = BlockCache(context, level, advice)
        self._entries: dict[int, list[Entry[T]]] = {}
        self._is_distributed = context.communicator.size > 1
        self.rows = self.nbytes = 0

    @property
    def is_optional(self) -> bool:
        """Whether values that do not fit in memory are dropped."""
        return self._cache.level is StorageLevel.MEMORY_ONLY

    def add(self, key: int, origin: Origin, value: T, nbytes: int | None = None) -> Entry[T] | None:
        """Store `value` on this rank. Return its entry, or None if it was dropped."""
        block = self._cache.put(value, nbytes)
        if block is None:
            return None
        entry = Entry(key, origin, block)
        self.insert(entry)
        return entry

    def insert(self, entry: Entry[T]) -> None:
        if not entry.block.is_in_memory:
            self.reads = True
        self._entries.setdefault(entry.key, []).append(entry)

    def pop_entries(self, key: int) -> Iterator[Entry[T]]:
        """Remove the entries of `key` one by one, releasing the memory of each."""
        entries = self._entries.pop(key)
        while entries:
            entry = entries.pop()
            self._cache.release(entry.block)
            yield entry

    def copy_external_values(self) -> None:
        """Copy the values that are in another file, such as a checkpoint's, into this store."""
        for key in self.keys():
            for entry in self._entries.pop(key):
                if self._cache.is_external(entry.block):
                    self.add(*entry.load_item())
                else:
                    self.insert(entry)
            self.context.communicator.poll()

    def finalize(self, local_row_count: int) -> None:
        """Set `rows`, `nbytes` and `share` once the store is full. Collective."""
        totals = np.array([local_row_count, sum(self.get_sizes().values())])
        self.context.communicator.allreduce(totals, "sum")
        self.rows, self.nbytes = totals.tolist()
        self.share = len(self._entries)

    def get_sizes(self) -> dict[int, int]:
        """Return the bytes of each key on this rank."""
        return {key: sum(entry.block.nbytes for entry in self._entries[key]) for key in self.keys()}

    def iter_entries(self, keys: Iterable[int]) -> Iterator[Entry[T]]:
        for key in keys:
            yield from sorted(self._entries.get(key, ()), key=operator.attrgetter("origin"))

    def keys(self) -> list[int]:
        return sort_keys(self._entries)

    def parts(self, key: int, most_loaded: float = math.inf) -> Sequence[T]:
        blocks = [entry.block for entry in self.iter_entries([key])]
        if sum(block.nbytes for block in blocks) > most_loaded:
            return _LazyValues(blocks)
        return [block.load() for block in blocks]

    def pieces(self, selected_keys: Container[int] | None = None) -> Iterator[Piece[Group[T]]]:
        for key in self.keys():
            if selected_keys is None or key in selected_keys:
                yield Piece.from_chunk(key, Group(key, self.parts(key)))

    def __iter__(self) -> Iterator[T]:
        if self._is_distributed:
            return (value for _, _, value in self._gather_items(to_all_ranks=True))
        return (entry.block.load() for entry in self.iter_entries(self.keys()))

    def collect(self, to_all_ranks: bool) -> None:
        """Copy all values to rank 0, or to every rank, so that reading them is local."""
        if self._is_distributed:
            local_keys = set(self._entries)
            for key, origin, value in self._gather_items(to_all_ranks):
                if key not in local_keys:
                    self.add(key, origin, value)
            self._is_distributed = False

    def _gather_items(self, to_all_ranks: bool) -> Iterator[Item[T]]:
        """Yield the items of all ranks in order, in rounds of about `max_message_bytes`."""
        communicator = self.context.communicator
        local_entries = list(self.iter_entries(self.keys()))
        local_index = [
            (entry.key, entry.origin, entry.block.nbytes, communicator.rank)
            for entry in local_entries
        ]
        index = sorted(row for rows in communicator.allgather(local_index) for row in rows)
        ends, max_bytes = accumulate(row[2] for row in index), self.context.max_message_bytes
        sent_count = 0
        for _, rows in groupby(index, lambda _: next(ends) // max_bytes):
            count = sum(row[3] == communicator.rank for row in rows)
            batch = [entry.load_item() for entry in local_entries[sent_count : sent_count + count]]
            sent_count += count
            if to_all_ranks:
                batches = communicator.allgather(batch)
            else:
                batches = list(communicator.exchange({0: batch}).values())
            items = (item for received in batches for item in received)
            yield from sorted(items, key=lambda item: item[:2])


def normalize_key(key: Any) -> Any:
    """Return `key` as a Python string or integer."""
    return str(key) if isinstance(key, str) else operator.index(key)


def sort_keys(keys: Iterable[int]) -> list[int]:
    try:
        return sorted(keys)
    except TypeError:
        raise PluginError("A Groups got both integer and text keys. Convert one kind.") from None
