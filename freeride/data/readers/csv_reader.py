"""Reads delimited text that has the same fields on every line, with pyarrow.

A block is first parsed directly into the inferred types. If that fails it is parsed as strings, and
if that fails too, the csv module rewrites it or locates the invalid line.
"""

import csv
import io
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import cycle, islice

import pyarrow as pa
import pyarrow.csv

from freeride.data.arrow_types import cast_to_text, is_numeric_type, normalize_column
from freeride.data.column_names import ColumnNames, normalize_column_name
from freeride.data.context import ReadContext
from freeride.data.diagnostics import BLANK_ROWS
from freeride.data.inference.delimiters import sample_records
from freeride.data.inference.headers import HeaderLayout, infer_header_layout
from freeride.data.inference.text_sample import (
    RecordSample,
    is_blank_row,
    iter_csv_rows,
    iter_nonblank_rows,
    measure_used_width,
)
from freeride.data.kernels import _checks, _lines
from freeride.data.messages import format_list
from freeride.data.parsing import cells
from freeride.data.readers.base import Batch, BatchReader, ColumnTypes
from freeride.data.readers.files import InputFile
from freeride.data.readers.partitions import PartitionColumns, allgather_file_names
from freeride.data.readers.text import TextFile
from freeride.data.readers.text_blocks import (
    Dialect,
    TextBlock,
    compute_text_block_bytes,
    open_text_blocks,
    report_delimiter,
)
from freeride.data.request import Request
from freeride.dataset import MappedWork
from freeride.errors import InputError
from freeride.passes import Work
from freeride.wording import counted

_BLOCK_BYTES = 1 << 20
#: Each column of a block costs a few calls, so wide tables get larger blocks.
_BLOCK_BYTES_PER_COLUMN = 32 << 10


@dataclass(frozen=True)
class CsvDialect(Dialect):
    field_count: int
    #: The field of this file that holds each column.
    field_indexes: list[int]
    #: Whether spaces precede quotes, which pyarrow would read as part of the field.
    has_padded_quotes: bool
    #: The header line as written, or b"" if that could also be a row of data.
    header_line: bytes


type CsvBlock = TextBlock[CsvDialect]


def open_csv(context: ReadContext, files: list[InputFile], sample: RecordSample) -> CsvReader:
    """`sample` is from the first file of the input. Collective."""
    return CsvReader(context, files, sample, allgather_file_names(context.partitioner, files))


class CsvReader(BatchReader):
    is_untyped = is_from_text = True
    can_reread = False

    def __init__(
        self,
        context: ReadContext,
        files: list[InputFile],
        sample: RecordSample,
        all_file_names: list[str],
    ) -> None:
        request, options = context.request, context.request.options
        self._context, self._files = context, files
        self._blocks: Work[CsvBlock] | None = None
        # The header does not hold the names of partition columns.
        keys = set(map(normalize_column_name, PartitionColumns(request, all_file_names, ()).names))
        names = [n for n in request.requested_names if normalize_column_name(n) not in keys]
        self._layout = layout = infer_header_layout(request, sample, names)
        header, body, width = layout.header, layout.body, layout.width
        # A delimiter at the end of every line adds no column.
        if width > 1 and body and not any(row[-1] for row in [header or [""], *body]):
            width -= 1
        self._stored_names = ColumnNames(sample.head.name, header and header[:width], width)
        self._partitions = PartitionColumns(request, all_file_names, self._stored_names.all)
        self.names = ColumnNames(sample.head.name, header and header[:width], width)
        self.names.all += self._partitions.names
        self.delimiter = sample.delimiter
        self.header_line_number = sample.line_numbers[layout.title_count] if header else None
        self._first_values = list(zip(*body, strict=True))[:width]
        for name in self._partitions.names if body else ():
            values = dict.fromkeys(self._partitions.get_texts(name))
            self._first_values.append(tuple(islice(cycle(values), len(body))))
        data_rows = layout.sample.rows[layout.first_data_index :]
        self._has_short_rows = any(len(row) < width for row in data_rows)
        # A writer omits trailing empty cells always or never. Otherwise a short row is damage.
        omits_cells = self._has_short_rows and all(row[-1] for row in data_rows)
        is_table = request.kind != "baskets" or bool(options.layout or options.item)
        self._pads_rows = options.header or (layout.has_header and omits_cells and is_table)

    def get_type(self, index: int) -> pa.DataType:
        return pa.string()

    def get_first_values(self, index: int) -> list[str]:
        return list(self._first_values[index]) if self._first_values else []

    def open_blocks(self) -> Work[CsvBlock]:
        """Return this rank's blocks of unparsed text. Collective."""
        if self._blocks is None:
            self._report_layout()
            context, layout = self._context, self._layout
            block_bytes = compute_text_block_bytes(self._files, _BLOCK_BYTES)
            block_bytes = max(layout.width * _BLOCK_BYTES_PER_COLUMN, block_bytes)
            # A bound method would make a reference cycle, and the blocks would outlive the run.
            is_local = context.partitioner.is_local
            detect = partial(_detect_dialect, context.request, is_local, layout, self._stored_names)
            self._blocks = open_text_blocks(context, self._files, block_bytes, detect)
        return self._blocks

    def _report_layout(self) -> None:
        options, diagnostics = self._context.request.options, self._context.diagnostics
        layout = self._layout
        report_delimiter(options, diagnostics, self.delimiter)
        diagnostics.add_counted_remark("skipped {} line| above the table", layout.title_count)
        if layout.has_dash_row:
            diagnostics.add_remark("skipped 1 row of dashes below the header")
        if not layout.has_header and not options.no_header:
            diagnostics.add_remark("found no header")
        if self._pads_rows and self._has_short_rows:
            diagnostics.add_warning(
                f"{self.names.source} has rows with fewer fields than its header. "
                "Their last cells were read as missing."
            )

    def open_batches(self, column_types: ColumnTypes) -> Work[Batch]:
        stored_count = len(self._stored_names.all)
        stored_types = {i: data_type for i, data_type in column_types.items() if i < stored_count}

        def parse_block(key: int, block: CsvBlock) -> Batch:
            batch = self._parse_block(block, stored_types)
            for index in sorted(column_types.keys() - stored_types.keys()):
                name, file = self.names.all[index], block.text.file
                values = self._partitions.repeat_value(name, file, batch.row_count)
                batch.columns[index] = cast_to_text(values, fill_nulls=True)
            batch.columns = {index: batch.columns[index] for index in column_types}
            return batch

        return MappedWork(self.open_blocks(), parse_block)

    def _parse_block(self, block: CsvBlock, column_types: ColumnTypes) -> Batch:
        data, dialect = block.data, block.dialect
        string_types = dict.fromkeys(column_types, pa.string())
        line_count, empty_count, blank_count, header_offset = _lines.count_lines(
            data, ord(dialect.delimiter), dialect.header_line
        )
        needs_rewrite = blank_count or dialect.has_padded_quotes or (empty_count and b'"' in data)
        table = None
        if not needs_rewrite and not (dialect.delimiter == " " and b"\t" in data):
            table = self._parse_with_arrow(data, dialect, column_types)
            if table is None and column_types != string_types:
                table = self._parse_with_arrow(data, dialect, string_types)
        if table is None or len(table) + empty_count < line_count:
            _reject_stray_quote(block)
        if header_offset >= 0 and (table is None or set(table.schema.types) == {pa.string()}):
            # Concatenated files repeat the header, which would be read as a row of categories.
            raise InputError(
                f"{block.locate(header_offset)}: the header is repeated. Remove this line, or give "
                "the parts as separate files; if the first line is data too, add "
                f"{self._context.request.format_option('no_header')}."
            )
        if table is None:
            data, empty_count = self._rewrite_block(block)
            table = self._parse_with_arrow(data, dialect, column_types)
        if table is None:
            table = self._parse_with_arrow(data, dialect, string_types)
        if table is None:
            raise InputError(f"{block.locate()}: the lines from here on are not well-formed CSV.")
        self._context.diagnostics.add_local_count(BLANK_ROWS, empty_count)
        # If no column is selected, the table has one that was read only to count the rows.
        columns = dict(zip(column_types, map(normalize_column, table.columns), strict=False))
        return Batch(columns, table.num_rows, partial(locate_csv_row, block))

    @cached_property
    def _null_values(self) -> list[str]:
        """Only the markers in the sample, since pyarrow builds a table of them for each column."""
        sampled = {cell for cell in set().union(*self._first_values) if cells.is_missing(cell)}
        markers = {"", "NA", *sampled, *self._context.request.missing_markers}
        return [*markers, *(f" {marker}" for marker in markers)]

    def _parse_with_arrow(
        self, data: bytes, dialect: CsvDialect, column_types: ColumnTypes
    ) -> pa.Table | None:
        """Return the selected columns of `data`, or None if pyarrow cannot parse it."""
        types = _select_field_types(data, dialect, column_types) or {"0": pa.string()}
        if not data:
            return pa.Table.from_arrays([pa.nulls(0, each) for each in types.values()], list(types))
        names = list(map(str, range(dialect.field_count)))
        try:
            # The one block ends with a record, so pyarrow need not look for quoted line breaks.
            return pa.csv.read_csv(
                pa.BufferReader(data),
                pa.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
                pa.csv.ParseOptions(delimiter=dialect.delimiter, quote_char=b'"' in data and '"'),
                pa.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=types,
                    include_columns=list(types),
                    null_values=self._null_values,
                    decimal_point=self.decimal_mark or ".",
                ),
            )
        except pa.ArrowInvalid:
            return None

    def _rewrite_block(self, block: CsvBlock) -> tuple[bytes, int]:
        """Return `block` as standard CSV, and the number of blank rows that were removed."""
        delimiter, width = block.dialect.delimiter, block.dialect.field_count
        output, blank_count, short_count = io.StringIO(), 0, 0
        writer = csv.writer(output, delimiter=delimiter)
        for line_index, _, row in iter_csv_rows(block.data.decode(), delimiter):
            if is_blank_row(row):
                blank_count += 1
            elif len(row) >= min(width, len(self._stored_names.all)) and is_blank_row(row[width:]):
                writer.writerow(row if len(row) == width else [*row, ""][:width])
            elif len(row) < width and self._pads_rows:
                writer.writerow(row + [""] * (width - len(row)))
                short_count += 1
            else:
                count = len(row) if len(row) < width else measure_used_width(row)
                error = create_field_count_error(block.locate(0, line_index), count, width)
                if count < width and self._layout.has_header:
                    option = self._context.request.format_option("header")
                    raise InputError(f"{error} If rows omit trailing empty cells, add {option}.")
                raise error
        self._context.diagnostics.add_local_count("padded {} short row", short_count)
        return output.getvalue().encode(), blank_count


def _detect_dialect(
    request: Request, is_local: bool, first_layout: HeaderLayout, names: ColumnNames, text: TextFile
) -> CsvDialect:
    """Return the dialect of `text`, given the layout and the column `names` of the first file."""
    layout, head = first_layout, first_layout.sample.head
    if is_local or text.file.name != names.source:
        head = text.read_head()
        if not first_layout.is_valid_for(head):
            sample = sample_records(request, head, first_layout.sample.delimiter)
            requested_names = [name for name in first_layout.header or ["1"] if name]
            layout = infer_header_layout(request, sample, requested_names)
    delimiter, offsets = layout.sample.delimiter, layout.sample.offsets
    field_indexes = _match_fields(first_layout, names, layout) if layout.sample.rows else []
    header_line = b""
    if layout.has_header and layout.width > 1:
        header_line = head.text[: offsets[layout.title_count + 1] - head.offset].splitlines()[-1]
    return CsvDialect(
        delimiter,
        has_quoting=True,
        data_offset=offsets[layout.first_data_index],
        field_count=layout.width,
        field_indexes=field_indexes,
        has_padded_quotes=b'"' in head.text and f'{delimiter} "'.encode() in head.text,
        header_line=header_line,
    )


def _match_fields(
    first_layout: HeaderLayout, names: ColumnNames, layout: HeaderLayout
) -> list[int]:
    """Return the field in `layout` of each column of the first file."""
    if layout is first_layout:
        return list(range(len(names.all)))
    layouts = layout, first_layout
    keys, expected_keys = (list(map(normalize_column_name, each.header or ())) for each in layouts)
    if (keys, layout.width) == (expected_keys, first_layout.width):
        return list(range(len(names.all)))
    if keys and sorted(keys) == sorted(expected_keys) and len(set(keys)) == len(keys):
        indexes = {key: index for index, key in enumerate(keys)}
        return [indexes[key] for key in expected_keys[: len(names.all)]]
    actual, expected = (
        f"the columns {format_list(each.header)}"
        if each.header
        else f"{counted(each.width, 'column')} and no header"
        for each in layouts
    )
    raise InputError(f"{layout.sample.head.name} has {actual}, but {names.source} has {expected}.")


def _select_field_types(
    data: bytes, dialect: CsvDialect, column_types: ColumnTypes
) -> dict[str, pa.DataType]:
    """Return types by field name. A field with a cell such as 007 or 0x10 must stay text."""
    delimiter = ord(dialect.delimiter)
    types = {dialect.field_indexes[index]: each for index, each in column_types.items()}
    if any(map(is_numeric_type, types.values())) and _checks.can_have_leading_zeros(
        data, delimiter
    ):
        has_zeros = _lines.find_leading_zero_columns(data, delimiter, dialect.field_count)
        types |= {index: pa.string() for index in types if has_zeros[index]}
    return {str(index): data_type for index, data_type in types.items()}


def _reject_stray_quote(block: CsvBlock) -> None:
    if (offset := _lines.find_stray_quote(block.data, ord(block.dialect.delimiter))) >= 0:
        raise InputError(
            f"{block.locate(offset)}: a quote opens, and closes only within a field of a later "
            'line. If it is part of the text, quote the field and double it, as in """a".'
        )


def create_field_count_error(location: str, field_count: int, expected_count: int) -> InputError:
    fields = counted(field_count, "field")
    return InputError(f"{location}: {fields}, but the table has {expected_count}.")


def locate_csv_row(block: CsvBlock, row_index: int) -> str:
    rows = iter_nonblank_rows(block.data.decode(), block.dialect.delimiter)
    return block.locate(0, next((line for line, _, _ in islice(rows, row_index, None)), 0))
