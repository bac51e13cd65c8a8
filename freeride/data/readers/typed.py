"""The base of the readers whose sources declare Arrow types."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse
from typing import Any, NamedTuple

import pyarrow as pa
lazy import pandas as pd

from freeride.buffers import from_strings
from freeride.data.arrow_types import is_encoded_type, is_list_type, normalize_column
from freeride.data.blocks.slices import compute_block_bytes
from freeride.data.column_names import ColumnNames, get_requested_keys, normalize_column_name
from freeride.data.context import ReadContext
from freeride.data.limits import MAX_COLUMNS
from freeride.data.messages import format_list, quote
from freeride.data.partitioning import RankPartitioner
from freeride.data.readers.base import Batch, BatchReader, ColumnTypes
from freeride.errors import InputError
from freeride.formats.batches import regrouped
lazy from freeride.data.readers.files import InputFile
lazy from freeride.data.readers.partitions import PartitionColumns, allgather_file_names

HEAD_ROWS = 200
#: The estimated size of a value of variable width, and of each value in a list.
_VARIABLE_VALUE_BYTES = 16
#: A block has at least this many rows, unless those exceed this many bytes.
_MIN_BLOCK_ROWS, _MAX_SHORT_BLOCK_BYTES = 2048, 16 << 20
#: Common types that need no decoding. Wide tables make the full check slow.
_PLAIN_TYPE_IDS = {pa.float64().id, pa.float32().id, pa.bool_().id, pa.string().id}


class TableHead(NamedTuple):
    """The first rows of the input."""

    source_name: str
    table: pa.Table
    has_header: bool


def allgather_head(
    partitioner: RankPartitioner, source_name: str, table: pa.Table | None, has_header: bool = True
) -> TableHead:
    """Return the head of the first part that has rows. `table` is None on a rank without a part."""
    local_head = None if table is None else (source_name, table.slice(0, HEAD_ROWS), has_header)
    heads = filter(None, partitioner.allgather_parts(local_head, "first rows"))
    return TableHead(*max(heads, key=lambda head: len(head[1]) > 0))


def allgather_file_head(
    context: ReadContext, files: list[InputFile], table: pa.Table | None
) -> tuple[TableHead, PartitionColumns]:
    """Return the head and the partition columns. `table` is the first rows of `files[0]`."""
    paths = allgather_file_names(context.partitioner, files)
    partitions = PartitionColumns(
        context.request, paths, () if table is None else table.column_names
    )
    if table is not None:
        table = partitions.append_to(table, files[0])
    return allgather_head(context.partitioner, files[0].name if files else "", table), partitions


class TypedReader(BatchReader):
    def __init__(self, context: ReadContext, head: TableHead) -> None:
        self._context = context
        source_name, table, has_header = head
        requested_keys = get_requested_keys(context.request)
        self._index_names = [
            name
            for name in _get_index_names(table.schema)
            if normalize_column_name(name) not in requested_keys
        ]
        if names := list(filterfalse(_is_unnamed_index, self._index_names)):
            context.diagnostics.add_remark(f"skipped the pandas index {format_list(names)}")
        if self._index_names:
            table = table.drop_columns(self._index_names)
        self._head = decode_table(table)
        self._header = header = self._head.column_names
        if len(header) > MAX_COLUMNS:
            raise InputError(
                f"{source_name} has {len(header):,} columns; the limit is {MAX_COLUMNS:,}."
            )
        has_names = has_header and any(header)
        self.names = ColumnNames(source_name, header if has_names else None, len(header))

    def get_type(self, index: int) -> pa.DataType:
        return self._head.schema.field(index).type

    def get_first_values(self, index: int) -> list[Any]:
        return self._head.column(index).to_pylist()

    def compute_block_rows(self, source_rows: int = 1 << 40) -> int:
        """Return the row count of a block, for a source with `source_rows` rows."""
        row_bytes = sum(map(_estimate_value_bytes, self._head.schema.types))
        row_bytes = row_bytes + int(_VARIABLE_VALUE_BYTES * self._estimate_list_length()) or 1
        min_rows = min(_MIN_BLOCK_ROWS, _MAX_SHORT_BLOCK_BYTES // row_bytes + 1)
        rows = min(compute_block_bytes(source_rows * row_bytes) // row_bytes, self.max_block_rows)
        return self._context.request.options.chunk_rows or max(rows, min_rows)

    def _estimate_list_length(self) -> float:
        """Return the mean number of values in all the lists of a row."""
        lists = (column for column in self._head.columns if is_list_type(column.type))
        value_count = sum(len(chunk.flatten()) for column in lists for chunk in column.chunks)
        return value_count / max(len(self._head), 1)

    def match_columns(self, name: str, header: Sequence[str], indexes: Iterable[int]) -> list[int]:
        """Return where the file or part `name`, which has `header`, holds the columns `indexes`."""
        if list(header) == self._header:
            return list(indexes)
        names = ColumnNames(name, header, len(header))
        matches = [names.find(self._header[index], by_number=False) for index in indexes]
        if extra := self._find_extra_column(each for each in header if each not in self.names):
            raise InputError(
                f"{name} has a column {quote(extra)}, but {self.names.source} has not."
            )
        return matches

    def _find_extra_column(self, header: Iterable[str]) -> str | None:
        """Return a name in `header` that the head lacks, unless the run names its columns."""
        request = self._context.request
        if request.options.item or request.expects is not None:
            return None
        known = {*self._header, *self._index_names}
        extras = (name for name in header if name and name not in known)
        return next(filterfalse(_is_unnamed_index, extras), None)

    def _copy_batch(
        self, name: str, column_types: ColumnTypes, start: int, table: pa.Table
    ) -> Batch:
        """Like `create_batch`, but copy numbers, so that a cached block does not pin `table`."""
        table = table.select(self.match_columns(name, table.column_names, column_types))
        batch = create_batch(name, column_types, start, table)
        for index, column in batch.columns.items():
            if pa.types.is_primitive(column.type):
                batch.columns[index] = pa.concat_arrays([column])
        return batch


def create_batch(name: str, column_types: ColumnTypes, start: int, table: pa.Table) -> Batch:
    """`table` holds the selected columns, from the row index `start` of the source `name`."""
    arrays = map(normalize_column, decode_table(table).columns)
    columns = dict(zip(column_types, arrays, strict=False))
    return Batch(columns, table.num_rows, lambda row: f"{name}, row {start + row + 1}")


def iter_tables(batches: Iterable[pa.RecordBatch], row_count: int) -> Iterator[pa.Table]:
    """Yield tables of `row_count` rows. The last may have fewer."""
    return map(pa.Table.from_batches, regrouped(batches, row_count))


def _is_unnamed_index(name: str) -> bool:
    return name.startswith("__index_level_")


def _get_index_names(schema: pa.Schema) -> list[str]:
    """Return the columns of `schema` that pandas saved from an index."""
    try:
        # A RangeIndex is stored as an object, without a column.
        names = {name for name in schema.pandas_metadata["index_columns"] if isinstance(name, str)}
    except ValueError, TypeError, KeyError, RecursionError:
        names = set()
    return [name for name in schema.names if name in names or _is_unnamed_index(name)]


def decode_table(table: pa.Table) -> pa.Table:
    """Convert the columns whose Arrow type only encodes another: periods, runs and float16."""
    for index, data_type in enumerate(table.schema.types):
        if data_type.id in _PLAIN_TYPE_IDS:
            continue
        field = table.field(index)
        if (frequency := _get_period_frequency(field)) is not None:
            column = _format_periods(table.column(index), field.name, frequency)
        elif is_encoded_type(field.type):
            column = normalize_column(table.column(index))
        else:
            continue
        table = table.set_column(index, field.name, column)
    return table


def _get_period_frequency(field: pa.Field) -> str | None:
    """pandas' extension type is a plain int64 with metadata, until pandas has registered it."""
    if field.metadata is None and not isinstance(field.type, pa.BaseExtensionType):
        return None
    if getattr(field.type, "extension_name", None) == "pandas.period":
        return str(field.type.freq)
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") != b"pandas.period":
        return None
    try:
        return str(json.loads(metadata[b"ARROW:extension:metadata"])["freq"])
    except ValueError, TypeError, KeyError, RecursionError:
        return ""


def _format_periods(column: pa.ChunkedArray, name: str, frequency: str) -> pa.Array:
    """Return periods as the text that they have in a data frame, such as 2024-01."""
    ordinals = column.cast(pa.int64()).combine_chunks().dictionary_encode()
    try:
        periods = pd.PeriodIndex.from_ordinals(ordinals.dictionary.to_numpy(), freq=frequency)
    except (ImportError, ValueError) as error:
        raise InputError(
            f"Column {quote(name)} holds pandas periods, and pandas must decode them: {error}."
        ) from None
    return from_strings(list(map(str, periods))).take(ordinals.indices)


def _estimate_value_bytes(data_type: pa.DataType) -> int:
    if pa.types.is_primitive(data_type) and data_type != pa.null():
        return max(data_type.bit_width // 8, 1)
    return _VARIABLE_VALUE_BYTES
