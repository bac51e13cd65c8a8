"""Parquet and Arrow IPC result files, written and read one batch at a time."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
lazy import pyarrow.parquet as pq

from freeride.errors import InputError
from freeride.formats.batches import regrouped
from freeride.formats.saved import DESCRIPTION_KEY, create_format_error, decode_description
from freeride.formats.values import is_event_list

_ROW_GROUP_ROWS = 1 << 18
_READ_ERRORS = (pa.ArrowException, OSError, UnicodeDecodeError)


def write_arrow(
    stream: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch], description: bytes
) -> None:
    with pa.ipc.new_file(stream, schema.with_metadata({DESCRIPTION_KEY: description})) as writer:
        for batch in batches:
            writer.write_batch(batch)


def write_parquet(
    stream: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch], description: bytes
) -> None:
    # pyarrow cannot read a list of dictionary values back across row groups. Without the Arrow
    # schema in the file, every reader sees such a column as a plain list.
    has_dictionary_lists = any(
        (pa.types.is_list(each) and pa.types.is_dictionary(each.value_type)) or is_event_list(each)
        for each in schema.types
    )
    with pq.ParquetWriter(
        stream,
        schema.with_metadata({DESCRIPTION_KEY: description}),
        store_schema=not has_dictionary_lists,
        write_statistics=[field.name for field in schema if not pa.types.is_nested(field.type)],
    ) as writer:
        for group in regrouped(batches, _ROW_GROUP_ROWS):
            writer.write_table(pa.Table.from_batches(group))
        writer.add_key_value_metadata({DESCRIPTION_KEY: description})


class SavedTable:
    """The batches of a saved result, read on demand.

    The file stays open, so it may be deleted or replaced by a rename. If it is overwritten in
    place, reading raises `InputError`. It is not memory-mapped, since that would raise SIGBUS.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._is_parquet = path, path.suffix.lower() == ".parquet"
        try:
            self._file = pa.OSFile(str(path))
            self._initial_state = self._get_size_and_mtime()
            if self._is_parquet:
                reader = pq.ParquetFile(self._file)
                self._parquet_metadata = reader.metadata
                schema, self.rows = reader.schema_arrow, reader.metadata.num_rows
            else:
                reader = pa.ipc.open_file(self._file)
                schema, self.rows = reader.schema, reader.count_rows()
            self._column_names = schema.names
        except FileNotFoundError as error:
            raise InputError(f"Cannot read {path}: no such file.") from error
        except _READ_ERRORS as error:
            raise create_format_error(path) from error
        encoded_description = (schema.metadata or {}).get(DESCRIPTION_KEY, b"")
        self.description = decode_description(path, encoded_description)
        self.schema = schema.remove_metadata()

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return self.read()

    def read(
        self, names: Sequence[str] | None = None, coded: bool = False
    ) -> Iterator[pa.RecordBatch]:
        """Yield the columns `names`, or all. With `coded`, strings may be dictionary-encoded."""
        batches = self._read_parquet(names, coded) if self._is_parquet else self._read_arrow(names)
        try:
            for batch in batches:
                self._check_unmodified()
                batch.validate(full=True)  # Kernels do not check offsets and dictionary indices.
                yield batch.replace_schema_metadata(None)
        except _READ_ERRORS as error:
            self._check_unmodified()
            raise InputError(f"{self._path} is damaged: {error}") from error
        self._check_unmodified()

    def _read_arrow(self, names: Sequence[str] | None) -> Iterator[pa.RecordBatch]:
        field_indices = [self._column_names.index(name) for name in names or ()]
        options = pa.ipc.IpcReadOptions(included_fields=field_indices)
        reader = pa.ipc.open_file(self._file, options=options)
        for index in range(reader.num_record_batches):
            batch = reader.get_batch(index)
            self._check_unmodified()  # A different file may lack the columns.
            yield batch if names is None else batch.select(names)

    def _read_parquet(self, names: Sequence[str] | None, coded: bool) -> Iterator[pa.RecordBatch]:
        metadata = self._parquet_metadata
        string_paths = [each.path for each in metadata.schema if each.physical_type == "BYTE_ARRAY"]
        reader = pq.ParquetFile(
            self._file, metadata=metadata, read_dictionary=string_paths if coded else None
        )
        for index in range(reader.num_row_groups):
            table = reader.read_row_group(index, None if names is None else list(names))
            yield from table.to_batches()

    def _get_size_and_mtime(self) -> tuple[int, int]:
        status = os.fstat(self._file.fileno())
        return status.st_size, status.st_mtime_ns

    def _check_unmodified(self) -> None:
        if self._get_size_and_mtime() != self._initial_state:
            raise InputError(f"{self._path} was modified after it was loaded. Load it again.")
