"""The reduction objects that collect values: `Collect`, `Keep`, `Groups` and `Records`."""

from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa

from freeride.buffers import to_column
from freeride.errors import ResourceError
from freeride.metrics import AtomicCounter
from freeride.passes import Collect, Groups, Keep, Records
from freeride.storage.block_cache import StorageContext, StorageLevel
from freeride.storage.keyed_store import Entry, KeyedStore, Origin, normalize_key
from freeride.storage.shuffle import shuffle

CollectorSpec = Collect | Keep | Groups | Records
#: Entries, each with its number of rows.
type AddedEntries = list[tuple[Entry, int]]


class Collector:
    """Fills one store from all threads of a rank."""

    def __init__(self, spec: CollectorSpec, storage: StorageContext) -> None:
        self._spec = spec
        advice = spec.advice if isinstance(spec, Records) else ""
        self.store = KeyedStore(storage, _get_storage_level(spec), advice)
        self._row_count = AtomicCounter()

    def create_handle(self, worker_index: int) -> CollectorHandle:
        return _HANDLE_TYPES[type(self._spec)](self)

    def add(self, key: int, origin: Origin, value: object, row_count: int) -> Entry | None:
        self._check_limit(self._row_count.add(row_count))
        # A list is never spilled or sent in rounds, so its size need not be estimated.
        return self.store.add(key, origin, value, 0 if isinstance(self._spec, Collect) else None)

    def restore(self, entries: AddedEntries) -> None:
        """Insert entries that an earlier attempt saved in a checkpoint."""
        for entry, row_count in entries:
            self._row_count.add(row_count)
            self.store.insert(entry)

    def compute_total(self) -> KeyedStore | list[Any]:
        if isinstance(self._spec, Collect):
            return list(self.store)
        if isinstance(self._spec, Groups):
            shuffle(self.store, self._spec.costs)
        self.store.finalize(self._row_count.total)
        self._check_limit(self.store.rows)
        return self.store

    def _check_limit(self, row_count: int) -> None:
        spec = self._spec
        if isinstance(spec, Records) and spec.limit is not None and row_count > spec.limit:
            raise ResourceError(
                f"There are more than {spec.limit:,} results. {spec.advice}".strip()
            )


def _get_storage_level(spec: CollectorSpec) -> StorageLevel:
    match spec:
        case Collect() | Groups(in_memory=True):
            return StorageLevel.PINNED
        case Keep(optional=True):
            return StorageLevel.MEMORY_ONLY
    return StorageLevel.MEMORY_AND_DISK


class CollectorHandle:
    """One thread's `into.<name>`. It tags values with the current piece, to order them later."""

    def __init__(self, collector: Collector) -> None:
        self._collector = collector
        self.added_entries: AddedEntries = []
        self.begin_piece(0)

    def begin_piece(self, piece_key: int) -> None:
        self._piece_key, self._value_count = piece_key, 0

    def __iadd__(self, value: object) -> NoReturn:
        raise TypeError("This reduction object has no `+=`. Call its `add` method.")

    def _store(self, key: int, value: object, row_count: int = 1) -> None:
        origin = self._piece_key, self._value_count
        if entry := self._collector.add(key, origin, value, row_count):
            self.added_entries.append((entry, row_count))
        self._value_count += 1


class KeepHandle(CollectorHandle):
    def add(self, value: object) -> None:
        self._store(self._piece_key, value)


class GroupsHandle(CollectorHandle):
    def add(self, key: int | str, value: object) -> None:
        self._store(normalize_key(key), value)


class RecordsHandle(CollectorHandle):
    def add(self, batch: pa.RecordBatch | Mapping[str, Any]) -> None:
        if isinstance(batch, Mapping):
            columns = [_convert_column(name, values) for name, values in batch.items()]
            batch = pa.RecordBatch.from_arrays(columns, [*batch])
        self._store(self._piece_key, batch, batch.num_rows)


def _convert_column(name: str, values: Any) -> pa.Array:
    if isinstance(values, np.ndarray) and values.ndim > 1:
        raise ValueError(
            f"The column {name!r} of Records has the shape {values.shape}, but a column has one "
            "dimension. Add each `array[:, i]` as a column, or `list(array)` for a list per row."
        )
    return to_column(values)


_HANDLE_TYPES: dict[type, type[CollectorHandle]] = {
    Collect: KeepHandle,
    Keep: KeepHandle,
    Groups: GroupsHandle,
    Records: RecordsHandle,
}
