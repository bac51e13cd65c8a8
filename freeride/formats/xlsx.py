"""Excel workbook output, written one row at a time with XlsxWriter."""

import math
from collections.abc import Iterable
from datetime import date, datetime
from decimal import Decimal
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import pyarrow as pa
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from freeride.errors import UsageError
from freeride.formats.values import format_events, format_list, format_value, is_event_list

# Excel's limits. The header takes one of its 2^20 rows.
MAX_ROWS, MAX_COLUMNS, MAX_TEXT_LENGTH = 2**20 - 1, 2**14, 2**15 - 1
_MAX_DIGITS, _MIN_YEAR = 15, 1900
_SLICE_ROWS = 4096
_TEXT_COLUMN_WIDTH, _NUMBER_COLUMN_WIDTH = 32, 12
_REMEDY = "Save the result as .csv or .parquet."


def write_xlsx(
    stream: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch], row_count: int
) -> None:
    """Write `batches`, which have `row_count` rows in total, as one worksheet with a header."""
    for count, limit, unit in (row_count, MAX_ROWS, "rows"), (len(schema), MAX_COLUMNS, "columns"):
        if count > limit:
            raise UsageError(
                f"The result has {count:,} {unit}, but .xlsx holds at most {limit:,}. {_REMEDY}"
            )
    # XlsxWriter does not remove its temporary files after an error.
    with TemporaryDirectory(prefix="freeride-") as temporary_directory:
        options = {"constant_memory": True, "tmpdir": temporary_directory, "use_zip64": True}
        try:
            with Workbook(stream, options) as workbook:
                _SheetWriter(workbook).write_table(schema, batches)
        except FileCreateError as error:
            raise error.args[0] from None  # The original OSError.


def _to_cell_values(array: pa.Array) -> list[Any]:
    values = array.to_pylist()
    return list(map(format_events, values)) if is_event_list(array.type) else values


class _SheetWriter:
    def __init__(self, workbook: Workbook) -> None:
        self._sheet = workbook.add_worksheet("Result")
        # With the number format `@`, a cell remains text after the user edits it.
        self._text_format = workbook.add_format({"num_format": "@"})
        self._header_format = workbook.add_format({"num_format": "@", "bold": True})
        self._date_formats = {
            date: workbook.add_format({"num_format": "yyyy-mm-dd"}),
            datetime: workbook.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
        }

    def write_table(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        for column, field in enumerate(schema):
            is_number = pa.types.is_integer(field.type) or pa.types.is_floating(field.type)
            width = _NUMBER_COLUMN_WIDTH if is_number else _TEXT_COLUMN_WIDTH
            self._sheet.set_column(column, column, max(width, min(len(field.name), 40) + 4))
            self._write_text(0, column, field.name, self._header_format)
        row = 0
        for batch in batches:
            for start in range(0, len(batch), _SLICE_ROWS):
                columns = map(_to_cell_values, batch.slice(start, _SLICE_ROWS).columns)
                for values in zip(*columns, strict=True):
                    row += 1
                    for column, value in enumerate(values):
                        self._write_cell(row, column, value)
        self._sheet.freeze_panes(1, 0)
        if len(schema):
            self._sheet.autofilter(0, 0, row, len(schema) - 1)

    def _write_cell(self, row: int, column: int, value: Any) -> None:
        """Write `value` as text, unless Excel has a type that represents it."""
        match value:
            case None:
                pass
            case bool():
                self._sheet.write_boolean(row, column, value)
            case float() if not math.isinf(value):
                if not math.isnan(value):
                    self._sheet.write_number(row, column, value)
            case int() if abs(value) < 10**_MAX_DIGITS:
                self._sheet.write_number(row, column, value)
            case Decimal() if Decimal(f"{value:.{_MAX_DIGITS}g}") == value:
                self._sheet.write_number(row, column, float(value))
            case date() if value.year > _MIN_YEAR and not getattr(value, "tzinfo", None):
                date_format = self._date_formats[datetime if isinstance(value, datetime) else date]
                self._sheet.write_datetime(row, column, value, date_format)
            case list() if not any(isinstance(each, dict | list | tuple | None) for each in value):
                self._write_text(row, column, format_list(value), self._text_format)
            case _:
                self._write_text(row, column, format_value(value), self._text_format)

    def _write_text(self, row: int, column: int, text: str, cell_format: Any) -> None:
        # Unlike `write`, `write_string` never creates a formula, a link or a number.
        if self._sheet.write_string(row, column, text, cell_format):
            raise UsageError(
                f"Row {row + 1:,}, column {column + 1:,} exceeds the {MAX_TEXT_LENGTH:,} "
                f"characters that an .xlsx cell holds. {_REMEDY}"
            )
