"""Converts an xlsx worksheet to a CSV scratch file, with one record for each row."""

import csv
import datetime
import io
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any
from xml.parsers import expat

lazy from openpyxl.utils import range_boundaries

from freeride.data.context import ReadContext
from freeride.data.messages import format_list, quote
from freeride.data.readers.files import InputFile, create_scratch_file, ensure_seekable
from freeride.data.request import Request
from freeride.errors import InputError, UsageError
from freeride.wording import counted
lazy from freeride.data.readers.worksheet_cells import CellParser, WorkbookReader

XML_READ_BYTES = 64 << 10


def convert_worksheet(context: ReadContext, file: InputFile) -> InputFile:
    file = ensure_seekable(context, file)
    width = 1
    with create_scratch_file(context) as ragged_file, create_scratch_file(context) as padded_file:
        ragged, padded = (
            io.TextIOWrapper(f, "utf-8", newline="") for f in (ragged_file, padded_file)
        )
        writer = csv.writer(ragged)
        for row in _iter_text_rows(context.request, file, context.run.warn):
            width = max(width, len(row))
            writer.writerow(row)
        ragged.seek(0)
        csv.writer(padded).writerows(row + [""] * (width - len(row)) for row in csv.reader(ragged))
        ragged.detach()
        padded.detach()
    return InputFile.from_scratch_file(file.name, ".xlsx", padded_file, "xlsx")


def _iter_text_rows(
    request: Request, file: InputFile, warn: Callable[[str], None]
) -> Iterator[list[str]]:
    if find_spec("openpyxl") is None:
        raise UsageError(f"Reading {file.name} needs openpyxl: pip install openpyxl.")
    with file.open() as stream, warnings.catch_warnings(action="ignore"):
        reader = WorkbookReader(stream, file.name)
        sheet = _select_sheet(request, file.name, reader.wb.worksheets)
        parser = CellParser(reader, sheet)
        for values in _fill_merged_cells(sheet, parser.iterate_rows()):
            row = [_format_cell(value, request.options.decimal or ".") for value in values]
            while row and not row[-1]:
                row.pop()
            yield row
    if parser.error_count:
        warn(
            f"{file.name} has {counted(parser.error_count, 'cell')} with an error value such as "
            "#REF! or #N/A, read as missing."
        )


def _has_values(sheet: Any) -> bool:
    sheet.reset_dimensions()  # Some programs record a wrong size.
    return any(value is not None for row in sheet.iter_rows(values_only=True) for value in row)


def _fill_merged_cells(sheet: Any, rows: Iterator[list[object]]) -> Iterator[list[object]]:
    """Copy the value of a cell that is merged over several rows into each of them."""
    merges = _find_merged_cells(sheet)
    # By column index: the value, and the last row number that it covers.
    active: dict[int, tuple[object, int]] = {}
    for number, row in enumerate(rows, 1):
        has_values = any(value is not None for value in row)
        active = {column: entry for column, entry in active.items() if number <= entry[1]}
        for column, (value, _) in active.items() if has_values else ():
            row += [None] * (column + 1 - len(row))
            row[column] = value
        active |= {index: (row[index], last) for index, last in merges[number] if index < len(row)}
        yield row


def _find_merged_cells(sheet: Any) -> defaultdict[int, list[tuple[int, int]]]:
    """Return the column index and the last row number of each merged cell, by its first row."""
    merges = defaultdict(list)

    def handle_element(tag: str, attributes: dict[str, str]) -> None:
        if tag.endswith("mergeCell"):
            column, first_row, _, last_row = range_boundaries(attributes["ref"])
            merges[first_row].append((column - 1, last_row))

    # openpyxl lists them only if it loads the entire sheet.
    parser, window = expat.ParserCreate(), b""
    with sheet._get_source() as source:
        while piece := source.read(XML_READ_BYTES):
            # They follow the cells, for each of which a callback would be slow. UTF-16 has NULs.
            window = window[-20:] + piece.replace(b"\0", b"")
            if b"mergeCell" in window:
                parser.StartElementHandler = handle_element
            parser.Parse(piece)
    parser.Parse(b"", True)
    return merges


def _select_sheet(request: Request, file_name: str, sheets: list[Any]) -> Any:
    if (name := request.options.sheet) is not None:
        for sheet in sheets:
            if sheet.title.casefold() == str(name).casefold():
                return sheet
        titles = format_list(sheet.title for sheet in sheets)
        raise InputError(f"{file_name} has no sheet {quote(name)}, only {titles}.")
    candidates = [
        sheet for sheet in sheets if sheet.sheet_state == "visible" and _has_values(sheet)
    ]
    if len(candidates) > 1:
        raise InputError(
            f"{file_name} has the sheets {format_list(sheet.title for sheet in candidates)}. "
            f"Choose one, as in {request.format_option('sheet', candidates[0].title)}."
        )
    return (candidates or sheets)[0]


def _format_cell(value: object, decimal_mark: str) -> str:
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        return str(value).replace(".", decimal_mark)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return "" if value is None else str(value)
