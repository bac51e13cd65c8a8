"""Columns that are stored as directory names, such as `year=2024/`."""

from collections.abc import Iterable
from pathlib import PurePath
from urllib.parse import unquote

import pyarrow as pa

from freeride.buffers import from_objects
from freeride.data.column_names import get_requested_keys, normalize_column_name
from freeride.data.parsing import cells
from freeride.data.partitioning import RankPartitioner
from freeride.data.readers.files import InputFile
from freeride.data.request import Request

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def allgather_file_names(partitioner: RankPartitioner, files: list[InputFile]) -> list[str]:
    parts = partitioner.allgather_parts([file.name for file in files], "file names")
    return [name for part in parts for name in part]


class PartitionColumns:
    """The keys in all `paths`, except `stored_names`. A constant key must be requested."""

    def __init__(self, request: Request, paths: list[str], stored_names: Iterable[str]) -> None:
        partitions = list(map(_parse_partition, paths))
        requested_keys, stored_names = get_requested_keys(request), set(stored_names)
        self._file_indexes = {path: index for index, path in enumerate(paths)}
        self._columns: dict[str, pa.Array] = {}
        for key in partitions[0] if partitions else ():
            values = [partition[key] for partition in partitions if key in partition]
            is_useful = len(set(values)) > 1 or normalize_column_name(key) in requested_keys
            if is_useful and len(values) == len(paths) and key not in stored_names:
                self._columns[key] = _parse_values(values)
        self.names = list(self._columns)

    def get_texts(self, name: str) -> list[str]:
        """Return the value of the column `name` for each file, with "" for a null."""
        return ["" if value is None else str(value) for value in self._columns[name].to_pylist()]

    def repeat_value(self, name: str, file: InputFile, row_count: int) -> pa.Array:
        return pa.repeat(self._columns[name][self._file_indexes[file.name]], row_count)

    def append_to(self, table: pa.Table, file: InputFile) -> pa.Table:
        """Return `table`, which holds rows of `file`, with the partition columns."""
        for name in self.names:
            table = table.append_column(name, self.repeat_value(name, file, len(table)))
        return table


def _parse_partition(path: str) -> dict[str, str]:
    pairs = (directory.partition("=") for directory in PurePath(path).parts[:-1])
    return {unquote(key): unquote(value) for key, equals, value in pairs if key and equals}


def _parse_values(values: list[str]) -> pa.Array:
    are_integers = all(v == _HIVE_NULL or cells.CANONICAL_INTEGER.fullmatch(v) for v in values)
    parse = int if are_integers else str
    return from_objects([None if value == _HIVE_NULL else parse(value) for value in values])
