"""Saves and restores the totals of one pass.

Kept values are stored by key and never by rank, so the next attempt may have any number of ranks.
"""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from freeride.checkpoint import journal
from freeride.checkpoint.compatibility import PassSignature, resolve_dataclass
from freeride.checkpoint.journal import JournalWriter, Location, Record
from freeride.errors import PluginError
from freeride.execution.collectors import AddedEntries
from freeride.passes import ArraySpec, Groups, Keep, Pass, SumByKey, Totals
from freeride.reduction.arrays import get_shape, has_float_cells
from freeride.storage.block_cache import Block, StorageContext
from freeride.storage.keyed_store import Entry, KeyedStore, Origin
from freeride.storage.shuffle import assign_key_owners
lazy from freeride.execution.keyed_sums import create_empty_schema

#: An entry's key, origin, size in memory and location.
type _IndexRow = tuple[int, Origin, int, Location]

# Of a transient value.
_NO_LOCATION: Location = "", 0, 0, 0


class PartialTotals(NamedTuple):
    """What some tasks of a pass added to its reduction objects."""

    task_keys: list[int]
    #: Arrays and custom objects, by name.
    values: dict[str, Any]
    #: The entries of collectors, by name.
    entries: dict[str, AddedEntries]


class TransientPlaceholder(KeyedStore):
    """A replayed transient total: keys with no values. The passes that read it are replayed too."""

    def iter_entries(self, keys: Iterable[int]) -> Iterator[Entry]:
        raise PluginError("Only a later pass may read a transient total; iterate may not.")


@dataclass
class PassLog:
    directory: Path
    writer: JournalWriter
    storage: StorageContext
    pass_index: int
    step: Pass
    signature: PassSignature
    #: Returns the keys of this rank's pieces.
    get_local_keys: Callable[[], Container[int]]
    #: Those of earlier attempts.
    records: list[Record]
    # Of the entries that are saved already, so that none is written twice.
    _locations: dict[tuple[str, int, Origin], Location] = field(default_factory=dict)

    @property
    def is_complete(self) -> bool:
        return any(record.is_complete for record in self.records)

    def select_records(self) -> list[Record]:
        """Return the records that a replay reads."""
        return [record for record in self.records if record.is_complete][:1] or self.records

    def can_decode(self, packages: Container[str]) -> bool:
        """Return whether the logged values fit today's classes in `packages`. Collective."""
        communicator = self.storage.communicator
        is_decodable = np.array([self._check_records(packages)], np.int64)
        communicator.allreduce(is_decodable, "min")
        return bool(is_decodable[0])

    def save_totals(self, totals: Totals) -> Record | None:
        """Write `totals`, and return on rank 0 the record that is to commit them. Collective."""
        communicator = self.storage.communicator
        values = dict(vars(totals))
        stores = {
            name: values.pop(name) for name in vars(totals) if isinstance(values[name], KeyedStore)
        }
        local_indexes = {name: self._save_store(name, store) for name, store in stores.items()}
        if communicator.rank and self._locations:
            self.writer.sync()
        indexes_by_rank = communicator.exchange({0: local_indexes}).values()
        if communicator.rank:
            return None
        indexes = {
            name: (
                store.rows,
                store.nbytes,
                [row for rank in indexes_by_rank for row in rank[name]],
            )
            for name, store in stores.items()
        }
        return self._append_record((values, indexes), is_complete=True)

    def replay_totals(self) -> Totals:
        values, indexes = self._load(self.select_records()[0])
        for name in indexes.keys() & self.step.into:
            spec, (row_count, nbytes, index) = self.step.into[name], indexes[name]
            local_keys = (
                self._local_keys if isinstance(spec, Keep) else self._assign_keys(index, spec)
            )
            store_type = TransientPlaceholder if name in self.step.transient else KeyedStore
            store = values[name] = store_type(self.storage)
            for row in index:
                if row[0] in local_keys:
                    store.insert(self._load_entry(name, row))
            store.rows, store.nbytes, store.share = row_count, nbytes, len(store.keys())
            if isinstance(spec, SumByKey) and not row_count:
                store.schema = create_empty_schema(get_shape(spec), has_float_cells(spec))
        return Totals(**{name: values[name] for name in self.step.into if name in values})

    def commit_partial_totals(self, partial: PartialTotals) -> None:
        indexes = {
            name: [(self._save_entry(name, entry), row_count) for entry, row_count in entries]
            for name, entries in partial.entries.items()
        }
        content = partial.task_keys, partial.values, indexes
        self.writer.commit([self._append_record(content, is_complete=False)])

    def replay_partial_totals(self) -> list[PartialTotals]:
        """Return the tasks that earlier attempts finished, with this rank's share of the totals."""
        communicator, into = self.storage.communicator, self.step.into
        finished_keys: set[int] = set()
        partials = []
        for record_index, record in enumerate(self.records):
            task_keys, values, indexes = self._load(record)
            if not finished_keys.isdisjoint(task_keys):
                continue
            finished_keys.update(task_keys)
            is_owner = record_index % communicator.size == communicator.rank
            entries = {
                name: [
                    (self._load_entry(name, row), row_count)
                    for row, row_count in index
                    # Kept state must be on the rank of its piece.
                    if (row[0] in self._local_keys if isinstance(into[name], Keep) else is_owner)
                ]
                for name, index in indexes.items()
            }
            partials.append(PartialTotals(task_keys, values if is_owner else {}, entries))
        return partials

    @cached_property
    def _local_keys(self) -> Container[int]:
        return self.get_local_keys()

    def _check_records(self, packages: Container[str]) -> bool:
        """Check the records, and the entries that they refer to."""
        communicator = self.storage.communicator

        def resolve_schemas(location: Location) -> bool:
            schemas = journal.read_value_schemas(self.directory, location)
            return all(resolve_dataclass(schema, packages) for schema in schemas)

        locations: list[Location] = []
        for record in self.select_records():
            if not resolve_schemas(record.location):
                return False
            *_, values, indexes = self._load(record)
            if not self._has_declared_dtypes(values):
                return False
            for name, index in indexes.items():
                rows = index[2] if record.is_complete else [row for row, _ in index]
                if name in self.step.into and name not in self.step.transient:
                    locations += [row[3] for row in rows]
        # Every rank may come to read any entry, so each resolves the classes of all.
        for location in locations:
            if location == _NO_LOCATION or not resolve_schemas(location):
                return False
            communicator.poll()
        return True

    def _has_declared_dtypes(self, values: Mapping[str, Any]) -> bool:
        return all(
            values[name].dtype == np.dtype(spec.dtype)
            for name, spec in self.step.into.items()
            if isinstance(spec, ArraySpec)
        )

    def _assign_keys(self, index: list[_IndexRow], spec: object) -> set[int]:
        """Return the keys that a shuffle would assign to this rank."""
        communicator, sizes = self.storage.communicator, Counter[int]()
        for key, _, nbytes, _ in index:
            sizes[key] += nbytes
        costs = spec.costs if isinstance(spec, Groups) else None
        owners = assign_key_owners(sizes, costs, communicator.size)
        return {key for key, rank in owners.items() if rank == communicator.rank}

    def _save_store(self, name: str, store: KeyedStore) -> list[_IndexRow]:
        if name in self.step.transient:
            # A replay needs the keys, to distribute the state that a later pass keeps by them.
            return [(key, (0, 0), size, _NO_LOCATION) for key, size in store.get_sizes().items()]
        index = []
        for entry in store.iter_entries([] if store.is_optional else store.keys()):
            index.append(self._save_entry(name, entry))
            self.storage.communicator.poll()
        return index

    def _save_entry(self, name: str, entry: Entry) -> _IndexRow:
        identity = name, entry.key, entry.origin
        if identity not in self._locations:
            self._locations[identity] = self.writer.append_value(entry.block.load())
        return entry.key, entry.origin, entry.block.nbytes, self._locations[identity]

    def _load_entry(self, name: str, row: _IndexRow) -> Entry:
        key, origin, nbytes, location = row
        self._locations[name, key, origin] = location
        return Entry(key, origin, Block(nbytes, journal.get_file_range(self.directory, location)))

    def _append_record(self, content: object, is_complete: bool) -> Record:
        location = self.writer.append_value(content)
        return Record(self.pass_index, self.signature, is_complete, location)

    def _load(self, record: Record) -> Any:
        return journal.get_file_range(self.directory, record.location).load()
