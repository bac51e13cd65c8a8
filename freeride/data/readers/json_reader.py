"""Reads JSON Lines. Each line is an object, or a list that becomes the field `items`."""

import json
import re
from functools import partial

import pyarrow as pa
import pyarrow.json

from freeride.buffers import to_numpy
from freeride.data.arrow_types import is_list_type, normalize_column
from freeride.data.context import ReadContext
from freeride.data.messages import quote
from freeride.data.parsing import cells
from freeride.data.readers.base import Batch, BatchReader, ColumnTypes
from freeride.data.readers.files import InputFile
from freeride.data.readers.partitions import PartitionColumns
from freeride.data.readers.text import TextFile
from freeride.data.readers.text_blocks import Dialect, TextBlock, open_text_blocks
from freeride.data.readers.typed import TableHead, TypedReader, allgather_file_head
from freeride.dataset import MappedWork
from freeride.errors import InputError
from freeride.passes import Work

_BLOCK_BYTES = 1 << 20
_LONG_INTEGER = r"-?[0-9]{16,}"

type _JsonBlock = TextBlock[Dialect]


def open_json_lines(context: ReadContext, files: list[InputFile]) -> BatchReader:
    """Collective."""
    table = None
    if files:
        text = TextFile(context.request, files[0])
        head = text.read_head()
        table = _parse_table(TextBlock(text, _detect_dialect(text), head.offset, head.text + b"\n"))
    return _JsonReader(context, files, *allgather_file_head(context, files, table))


class _JsonReader(TypedReader):
    is_from_text = True
    can_reread = False

    def __init__(
        self,
        context: ReadContext,
        files: list[InputFile],
        head: TableHead,
        partitions: PartitionColumns,
    ) -> None:
        super().__init__(context, head)
        self._files, self._partitions = files, partitions

    def open_batches(self, column_types: ColumnTypes) -> Work[Batch]:
        blocks = open_text_blocks(self._context, self._files, _BLOCK_BYTES, _detect_dialect)
        return MappedWork(blocks, lambda key, block: self._parse_block(block, column_types))

    def _parse_block(self, block: _JsonBlock, column_types: ColumnTypes) -> Batch:
        table = self._partitions.append_to(_parse_table(block), block.text.file)
        field_names = set(table.column_names)
        if extra := self._find_extra_column(sorted(field_names)):
            offset = max(block.data.find(f'"{extra}"'.encode()), 0)
            raise InputError(
                f"{block.locate(offset)}: the field {quote(extra)} is not in the first lines. "
                "Add it there too, as null if necessary."
            )
        columns = {
            index: normalize_column(table[name]) if name in field_names else pa.nulls(len(table))
            for index in column_types
            for name in [self._header[index]]
        }
        return Batch(columns, len(table), partial(_locate_row, block))


def _detect_dialect(text: TextFile) -> Dialect:
    return Dialect("\n", has_quoting=False, data_offset=text.read_head().offset)


def _locate_row(block: _JsonBlock, row_index: int) -> str:
    line_indexes = [index for index, line in enumerate(block.data.splitlines()) if line.strip()]
    return block.locate(0, line_indexes[min(row_index, len(line_indexes) - 1)])


def _create_parse_error(block: _JsonBlock, error: Exception) -> InputError:
    """The row in pyarrow's `error` is correct for a change of type, but not for invalid syntax."""
    cause, _, row = str(error).partition(" in row ")
    for index, line in enumerate(block.data.splitlines()):
        try:
            json.loads(line.strip() or b"0")
        except ValueError, RecursionError:
            return InputError(f"{block.locate(0, index)}: {cause.rstrip('.')}.")
    location = _locate_row(block, int(row)) if row.isdecimal() else block.locate()
    return InputError(f"{location}: {cause.rstrip('.')}.")


def _parse_table(block: _JsonBlock) -> pa.Table:
    data = block.data
    if not data or data.isspace():
        return pa.table({})
    if re.match(rb"\s*\[", data):
        if re.match(rb"\s*\[\s*[{\[\r\n]", data):
            raise InputError(f"{block.locate()}: this is one JSON list, not a value on each line.")
        data = b"".join(b'{"items":%b}\n' % line for line in data.splitlines() if line.strip())

    def parse(schema: pa.Schema | None) -> pa.Table:
        options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1)
        try:
            return pyarrow.json.read_json(
                pa.BufferReader(data), options, pyarrow.json.ParseOptions(explicit_schema=schema)
            )
        except pa.ArrowException as error:
            raise _create_parse_error(block, error) from None

    table = parse(None)
    # pyarrow infers timestamps from strings for each block, so blocks could disagree.
    as_text = {pa.timestamp("s"): pa.string(), pa.list_(pa.timestamp("s")): pa.list_(pa.string())}
    if fields := [(f.name, as_text[f.type]) for f in table.schema if f.type in as_text]:
        table = parse(pa.schema(fields)).select(table.column_names)
    rounded_names = [name for name in table.column_names if _can_be_rounded(table[name])]
    if rounded_names and re.search(rf"[:,\[]\s*{_LONG_INTEGER}\s*[,\]}}]".encode(), data):
        try:
            return _restore_long_integers(table, data, rounded_names)
        except ValueError as error:
            raise _create_parse_error(block, error) from None
    return table


def _can_be_rounded(column: pa.ChunkedArray) -> bool:
    """pyarrow parses integers beyond 64 bits as floats, which would merge distinct ids."""
    if column.type not in (pa.float64(), pa.list_(pa.float64())):
        return False
    array = normalize_column(column)
    numbers = to_numpy(array.values if is_list_type(array.type) else array)
    return bool((abs(numbers) >= 2.0**53).any())


def _restore_long_integers(table: pa.Table, data: bytes, names: list[str]) -> pa.Table:
    """Replace each of the columns `names` that holds a long integer by its text in `data`."""
    lines = b",".join(line for line in data.splitlines() if line.strip())
    rows = cells.parse_json_numbers_as_text(b"[%b]" % lines)
    for name in names:
        is_list = is_list_type(table[name].type)
        data_type = pa.list_(pa.string()) if is_list else pa.string()
        column = pa.array([row.get(name) for row in rows], data_type)
        texts = column.values if is_list else column
        if any(re.fullmatch(_LONG_INTEGER, text or "") for text in texts.to_pylist()):
            table = table.set_column(table.column_names.index(name), name, column)
    return table
