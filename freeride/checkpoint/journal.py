"""The append-only files of a checkpoint.

Each rank of each attempt appends packed values to its own `.values` file, and then a line to its
`.journal` that commits them. The records of a line are committed together or not at all. Nothing
is ever rewritten, so a kill can only truncate a last line, which the next attempt skips.
"""

import json
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from freeride.checkpoint import migration
from freeride.checkpoint.compatibility import PassSignature
from freeride.errors import InputError
from freeride.serialization import DataclassSchema, pack, read_schemas
from freeride.storage.spill_files import FileRange, ValueFile, create_write_error

_ADVICE = "Give --checkpoint a directory with free space."
_MAX_PENDING_BYTES = 16 << 20
# An fsync is slow however few the bytes are, so each write counts as at least this many.
_MIN_WRITE_BYTES = _MAX_PENDING_BYTES // 64

#: The stem of a `.values` file, and a value's offset, length and checksum.
type Location = tuple[str, int, int, int]


@dataclass(frozen=True)
class Record:
    """The totals of a complete pass, or what some of its tasks added to them."""

    pass_index: int
    signature: PassSignature
    is_complete: bool
    location: Location


class JournalWriter:
    """One rank's files, written in order by a background thread. Thread-safe."""

    def __init__(self, directory: Path, attempt: int, rank: int) -> None:
        self._directory, self._stem = directory, f"{attempt:04}-{rank}"
        self._lock = threading.Lock()
        self._executor = ThreadPoolExecutor(1)
        self._pending_writes: deque[tuple[Future, int]] = deque()
        self._end_offset = self._pending_bytes = 0
        try:
            stream = (directory / f"{self._stem}.values").open("xb")
        except OSError as error:
            advice = "All ranks must share that directory."
            raise create_write_error(directory, error, advice) from error
        self._values, self._descriptor = ValueFile(stream, directory, _ADVICE), stream.fileno()

    def append_value(self, value: object) -> Location:
        buffers, checksum = pack(value), xxhash.xxh3_64()
        length = sum(map(len, buffers))
        if length <= _MAX_PENDING_BYTES:
            buffers = [b"".join(buffers)]  # `value` may change before it is written.
        for buffer in buffers:
            checksum.update(buffer)
        with self._lock:
            offset, self._end_offset = self._end_offset, self._end_offset + length
            self._submit(partial(self._values.append, buffers), length)
        return self._stem, offset, length, checksum.intdigest()

    def commit(self, records: Sequence[Record]) -> None:
        line = json.dumps([*map(asdict, records)]) + "\n"
        with self._lock:
            self._submit(partial(self._sync_values, line))

    def sync(self) -> None:
        """Wait until all values are on disk."""
        with self._lock:
            self._submit(self._sync_values).result()

    def close(self) -> None:
        self._executor.shutdown()

    def _submit(self, write: Callable[[], object], nbytes: int = 0) -> Future:
        """Queue `write`, and wait until few bytes are pending. No write follows a failed one."""
        pending, nbytes = self._pending_writes, max(nbytes, _MIN_WRITE_BYTES)
        previous = pending[-1][0] if pending else None

        def write_after_previous() -> None:
            if previous is not None:
                previous.result()
            write()

        future = self._executor.submit(write_after_previous)
        pending.append((future, nbytes))
        self._pending_bytes += nbytes
        while pending and (self._pending_bytes > _MAX_PENDING_BYTES or pending[0][0].done()):
            pending[0][0].result()
            self._pending_bytes -= pending.popleft()[1]
        return future

    def _sync_values(self, journal_line: str = "") -> None:
        try:
            os.fsync(self._descriptor)
            if journal_line:
                with (self._directory / f"{self._stem}.journal").open("a") as stream:
                    stream.write(journal_line)
        except OSError as error:
            raise create_write_error(self._directory, error, _ADVICE) from error


def get_next_attempt(directory: Path) -> int:
    prefixes = (path.name.partition("-")[0] for path in directory.glob("*-*.values"))
    return 1 + max((int(prefix) for prefix in prefixes if prefix.isdigit()), default=0)


def read_records(directory: Path, next_attempt: int, discards: Mapping[str, int]) -> list[Record]:
    """Return the valid records, oldest attempt first.

    An attempt discarded the earlier records from the pass `discards[str(attempt)]` on. A pass that
    runs again may partition its values differently. So when its record is truncated, the records
    that other ranks made of later passes are skipped too.
    """
    records: list[Record] = []
    complete_count = 0
    for attempt in range(1, next_attempt):
        if (first_index := discards.get(str(attempt))) is not None:
            records = [record for record in records if record.pass_index < first_index]
            complete_count = min(complete_count, first_index)
        # Rank 0 comes first, and only it records complete passes.
        paths = sorted(directory.glob(f"{attempt:04}-*.journal"))
        for record in chain.from_iterable(map(_read_journal, paths)):
            if record.pass_index <= complete_count:
                complete_count = max(complete_count, record.pass_index + record.is_complete)
                records.append(record)
    return records


def get_file_range(directory: Path, location: Location) -> FileRange:
    return FileRange(_ChecksummedFile.from_location(directory, location), *location[1:3])


def read_value_schemas(directory: Path, location: Location) -> set[DataclassSchema]:
    """Return the dataclasses of the value at `location`. Only its header is read."""
    file, (_, offset, length, _) = _ChecksummedFile.from_location(directory, location), location
    try:
        return read_schemas(lambda count: file.read_unchecked(offset, min(count, length)).tobytes())
    except ValueError as error:
        raise file.create_damage_error() from error


def _read_journal(path: Path) -> Iterator[Record]:
    """Yield the records of `path` up to the first line that is truncated or lacks its values."""
    for line in path.read_bytes().splitlines():
        try:
            records = [*map(_parse_record, json.loads(line))]
            for record in records:
                file = _ChecksummedFile.from_location(path.parent, record.location)
                file.read(*record.location[1:3])
        except ValueError, TypeError, KeyError:
            return
        yield from records


def _parse_record(fields: dict[str, Any] | list[Any]) -> Record:
    if isinstance(fields, list):
        pass_index, description, is_complete, location = fields
        return Record(pass_index, migration.parse_signature(description), is_complete, location)
    signature = PassSignature(**fields["signature"])
    return Record(**dict[str, Any](fields, signature=signature))


@dataclass(frozen=True)
class _ChecksummedFile:
    """Opened for each read, since a job of many ranks leaves more files than may be open."""

    path: Path
    checksum: int

    @staticmethod
    def from_location(directory: Path, location: Location) -> _ChecksummedFile:
        stem, _, _, checksum = location
        return _ChecksummedFile(directory / f"{Path(stem).name}.values", checksum)

    def read(self, offset: int, length: int) -> np.ndarray:
        raw = self.read_unchecked(offset, length)
        if xxhash.xxh3_64_intdigest(raw.data) != self.checksum:
            raise self.create_damage_error()
        return raw

    def read_unchecked(self, offset: int, length: int) -> np.ndarray:
        try:
            if offset + length > self.path.stat().st_size:
                raise self.create_damage_error()
            return np.fromfile(self.path, np.uint8, length, offset=offset)
        except OSError as error:
            raise InputError(f"Cannot read {self.path}: {error.strerror}.") from error

    def create_damage_error(self) -> InputError:
        return InputError(f"{self.path} is damaged. Remove the checkpoint to start afresh.")
