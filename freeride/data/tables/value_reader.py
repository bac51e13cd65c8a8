"""Converts the blocks of a column of numbers, dates or times."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from freeride.buffers import get_null_mask, to_numpy
from freeride.chunks import Column
from freeride.data.arrow_types import (
    cast_to_text,
    decode_dictionary,
    is_date_type,
    is_numeric_type,
    is_text_type,
    normalize_floats,
)
from freeride.data.diagnostics import Diagnostics
from freeride.data.inference import column_types
from freeride.data.messages import format_list, quote
from freeride.data.parsing import cells, dates
from freeride.data.readers.base import Batch, BatchReader
from freeride.data.request import Request
from freeride.data.schema import DATE_UNITS
from freeride.data.tables.identifiers import IntegerIdDetector
from freeride.errors import InputError
lazy from freeride.data.parsing import conversions

#: A decimal type with more digits can hold integers that float64 rounds.
_FLOAT_DIGITS = 15
_NANOSECONDS: dict[str | None, int] = dict(
    zip(DATE_UNITS, (86_400 * 10**9, 10**9, 10**6, 10**3, 1), strict=True)
)
_MISSING_VALUES = "found {} missing value"


@dataclass
class ValueBlock:
    """Numbers or dates. A missing float is NaN; other types use `missing_mask`."""

    values: np.ndarray
    missing_mask: np.ndarray | None = None
    unit: str | None = None
    #: For dates that are not in ISO 8601: the values under each other format that fits the block.
    alternatives: tuple[tuple[str, np.ndarray], ...] = ()

    def take(self, rows: np.ndarray) -> ValueBlock:
        """Return the `rows`, of which none may be missing."""
        alternatives = tuple((name, values[rows]) for name, values in self.alternatives)
        return ValueBlock(self.values[rows], None, self.unit, alternatives)


def get_chunk_dtype(dtype: np.dtype, kind: str) -> np.dtype:
    """Return the dtype in which a chunk of the input `kind` holds numbers of `dtype`."""
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    if kind == "matrix":
        return np.dtype(np.float64)
    return np.dtype(np.uint64 if dtype.kind == "u" and dtype.itemsize == 8 else np.int64)


def _merge_masks(mask: np.ndarray | None, other: np.ndarray) -> np.ndarray | None:
    if not other.any():
        return mask
    return other if mask is None else other | mask


def select_decimal_mark(
    request: Request, diagnostics: Diagnostics, reader: BatchReader, indexes: Iterable[int]
) -> None:
    """Set `reader.decimal_mark` from the numeric columns `indexes`."""
    reader.decimal_mark = column_types.infer_decimal_mark(request, reader, indexes)
    if reader.decimal_mark == "," and not request.options.decimal:
        diagnostics.add_remark("read commas as decimal marks")


class ValueReader:
    """Reads the column `index` as `data_type`.

    If `allows_categories`, a block of another type adds to `revised_types` instead of raising.
    """

    def __init__(
        self,
        request: Request,
        diagnostics: Diagnostics,
        reader: BatchReader,
        index: int,
        data_type: pa.DataType,
        allows_categories: bool = False,
        *,
        expected: Column | None = None,
        allows_leading_zeros: bool = False,
    ) -> None:
        self._request, self._diagnostics, self._reader = request, diagnostics, reader
        self.index, self.name, self.data_type = index, reader.names.all[index], data_type
        self._subject = f"column {quote(self.name)}"
        self._allows_categories, self._expected = allows_categories, expected
        self._allows_leading_zeros = allows_leading_zeros
        self._is_date, self._is_time = is_date_type(data_type), pa.types.is_time(data_type)
        declared_type = reader.get_type(index)
        self._is_type_unknown = (
            allows_categories and declared_type == pa.null() and is_numeric_type(data_type)
        )
        #: The aliases of the types that blocks had instead of `data_type`.
        self.revised_types: set[str] = set()
        #: The dtypes, or the date units, of the blocks.
        self.block_types: set[str] = set()
        #: For each block, the date formats that fit all its rows.
        self.block_formats: set[tuple[str, ...]] = set()
        self.id_detector: IntegerIdDetector | None = None
        needs_sample = self._is_date or not (allows_categories or is_numeric_type(declared_type))
        sample = column_types.get_text_sample(request, reader, index) if needs_sample else set()
        self._is_boolean = bool(sample) and all(map(cells.is_boolean, sample))
        self._date_formats = self._select_date_formats(sample) if self._is_date else ()
        self._tries_iso = not sample or not self._date_formats
        date_format = request.options.date_format or (expected.date_format if expected else None)
        markers = request.missing_markers
        self._number_markers = cells.parse_numbers(markers)
        self._date_markers = dates.parse_markers(markers if self._is_date else (), date_format)
        #: The type to request from `BatchReader.open_batches`.
        self.source_type = data_type if self._tries_iso and not self._is_boolean else pa.string()

    def _select_date_formats(self, sample: set[str]) -> tuple[str, ...]:
        """Return the candidate formats, given the first cells. ISO 8601 needs none."""
        stored = self._expected.date_format if self._expected else None
        for date_format in self._request.options.date_format, stored:
            if date_format and (not sample or dates.matches_format(sample, date_format)):
                return (date_format,)
        if any(map(cells.is_date, sample)):
            return ()
        return (stored,) if stored else dates.KNOWN_FORMATS

    def read(self, batch: Batch) -> ValueBlock:
        block = self._convert(batch)
        if self.id_detector and self._diagnostics.is_counting:
            self.id_detector.add(block.values, block.missing_mask)
        return block

    def _convert(self, batch: Batch) -> ValueBlock:
        array = decode_dictionary(batch.columns[self.index])
        if self._is_type_unknown and (alias := column_types.infer_non_numeric_type(array)):
            self.revised_types.add(alias)
            array = None
        elif is_text_type(array.type) or (self._is_date and is_numeric_type(array.type)):
            text = cast_to_text(normalize_floats(array))
            text = conversions.mask_missing(text, self._request.missing_markers)
            if self._date_formats and text.null_count < len(text):
                iso_dates = conversions.parse_iso_dates(text)[0] if self._tries_iso else None
                if iso_dates is None:
                    return self._parse_formatted_dates(text, batch)
            array = self._parse_text(text, batch)
        if array is None or array.null_count == len(array):
            self._diagnostics.add_local_count(_MISSING_VALUES, batch.row_count)
            return ValueBlock(np.zeros(batch.row_count, np.int64), np.ones(batch.row_count, bool))
        block = (self._convert_dates if self._is_date else self._convert_numbers)(array, batch)
        self.block_types.add(block.unit or block.values.dtype.char)
        if block.missing_mask is not None:
            self._diagnostics.add_local_count(_MISSING_VALUES, int(block.missing_mask.sum()))
            if block.values.dtype.kind == "f":
                return ValueBlock(np.where(block.missing_mask, np.nan, block.values))
        return block

    def _parse_formatted_dates(self, text: pa.Array, batch: Batch) -> ValueBlock:
        """Keep every format that fits, since only a later block may tell day from month."""
        results, invalid_row = dates.parse_dates(text, self._date_formats)
        if invalid_row is not None:
            raise self._create_cell_error(batch.locate_row(invalid_row), text[invalid_row].as_py())
        unit, microseconds = dates.find_coarsest_unit(next(iter(results.values())))
        parsed = tuple((name, values // microseconds) for name, values in results.items())
        self.block_types.add(unit)
        self.block_formats.add(tuple(results))
        self._diagnostics.add_local_count(_MISSING_VALUES, text.null_count)
        return ValueBlock(parsed[0][1], get_null_mask(text), unit, parsed[1:])

    def _convert_decimals(self, array: pa.Array, batch: Batch) -> pa.Array:
        if array.type.scale == 0 and array.type.precision > _FLOAT_DIGITS:
            with suppress(pa.ArrowInvalid):
                return array.cast(pa.int64())
            if self._allows_categories and self._reader.can_reread:
                self.revised_types.add("string")
            elif self._allows_categories:
                option = self._request.format_option("categorical", [self.name])
                raise InputError(
                    f"{batch.locate_row(0)}: {self._subject} holds integers beyond 64 bits. Add "
                    f"{option} to keep them distinct."
                )
        return array.cast(pa.string()).cast(pa.float64())

    def _convert_numbers(self, array: pa.Array, batch: Batch) -> ValueBlock:
        if pa.types.is_decimal(array.type):
            array = self._convert_decimals(array, batch)
        elif pa.types.is_duration(array.type):
            # In seconds, so that sources with different units agree.
            ticks_per_second = 1000 ** (DATE_UNITS.index(array.type.unit) - 1)
            ticks = array.view(pa.int64())
            return ValueBlock(to_numpy(ticks) / ticks_per_second, get_null_mask(ticks))
        elif pa.types.is_time(array.type):
            nanoseconds = array.cast(pa.time64("ns")).view(pa.int64())
            return ValueBlock(to_numpy(nanoseconds) / 3.6e12, get_null_mask(nanoseconds))
        elif not is_numeric_type(array.type):
            raise self._create_type_error(array, batch, "numbers")
        values, mask = to_numpy(array), get_null_mask(array)
        if self._number_markers:
            mask = _merge_masks(mask, np.isin(values, self._number_markers))
        return ValueBlock(values.astype(get_chunk_dtype(values.dtype, "table"), copy=False), mask)

    def _convert_dates(self, array: pa.Array, batch: Batch) -> ValueBlock:
        if not is_date_type(array.type):
            raise self._create_type_error(array, batch, "dates")
        unit = {pa.date32(): "D", pa.date64(): "ms"}.get(array.type) or array.type.unit
        values = to_numpy(array.view(pa.int32() if unit == "D" else pa.int64()))
        values, mask = values.astype(np.int64, copy=False), get_null_mask(array)
        for marker in self._date_markers:
            ticks, remainder = divmod(marker, _NANOSECONDS[unit])
            if not remainder:
                mask = _merge_masks(mask, values == ticks)
        return ValueBlock(values, mask, unit)

    def _create_type_error(self, array: pa.Array, batch: Batch, expected: str) -> InputError:
        location = batch.locate_row(0)
        return InputError(f"{location}: {self._subject} holds {array.type}, not {expected}.")

    def _parse_text(self, text: pa.Array, batch: Batch) -> pa.Array | None:
        """Return the values in `text`, or None if the column must be read as categories."""
        request, reader = self._request, self._reader
        rejects_zeros = self._allows_categories and not self._allows_leading_zeros
        if self._is_date:
            values, is_valid = conversions.parse_iso_dates(text)
        elif self._is_time:
            values, is_valid = conversions.parse_times(text)
        elif self._is_boolean:
            values, is_valid = conversions.parse_booleans(text)
        elif rejects_zeros and conversions.count_leading_zeros(text):
            self.revised_types.add("string")
            return None
        else:
            mark = reader.decimal_mark
            if mark is None:
                samples = {self.index: conversions.find_cells_with_marks(text)}
                mark = column_types.find_decimal_mark(request, reader, samples) or "."
            values, is_valid = conversions.parse_numbers(text, mark, bool(request.options.decimal))
        if values is None:
            row, invalid_cells, valid_count = conversions.find_invalid_cells(text, is_valid)
            # A short block, such as a last line of totals, has too few numbers to decide by.
            sample = {c for c in reader.get_first_values(self.index) if cells.is_value(str(c))}
            valid_count = max(valid_count, len(sample))
            if not self._allows_categories or cells.are_invalid_values(invalid_cells, valid_count):
                raise self._create_cell_error(batch.locate_row(row), invalid_cells[0])
        # Integers beyond 64 bits are ids, which float64 would merge.
        elif not (
            self._allows_categories
            and values.type == pa.float64()
            and conversions.are_integers(text)
        ):
            return values
        self.revised_types.add("string")
        return None

    def _create_cell_error(self, location: str, cell: str) -> InputError:
        request, option = self._request, self._request.format_option
        remedies = []
        if not cells.is_formatted_number(cell) and not cells.is_non_iso_date(cell):
            remedies.append(f"{option('missing', [cell])} if it means missing")
        elif is_numeric_type(self.data_type) and re.fullmatch(r"[-+]?[0-9]+([.,'\s][0-9]+)+", cell):
            marks = f"{option('decimal', '.')} or {option('decimal', ',')}"
            remedies.append(f"{marks} to name the decimal mark")
        if self._is_date and len(re.findall("[0-9]", cell)) > 3:
            remedies.append(f"{option('date_format', 'FORMAT')} with its strptime format")
        if self._allows_categories:
            remedies.append(f"{option('categorical', [self.name])} if the column holds labels")
        if not (request.options.quantity or request.options.time) and request.expects is None:
            remedies.append(f"{option('ignore', [self.name])} to leave it out")
        return InputError(
            f"{location}: {quote(cell)} in {self._subject} is not {self._describe_valid_cell()}. "
            f"Correct it{', or add ' * bool(remedies)}{'; or '.join(remedies)}."
        )

    def _describe_valid_cell(self) -> str:
        if len(self._date_formats) == 1:
            return f"a date in the format {self._date_formats[0]}"
        if self._date_formats:
            return "a date in a format that fits the whole column"
        if self._is_boolean:
            return "true or false"
        if self._is_time:
            return "a time such as 23:59"
        return "a date such as 2024-12-31" if self._is_date else "a plain number"

    def build_column(self, block_types: set[str], block_formats: set[tuple[str, ...]]) -> Column:
        """Return the column, given the `block_types` and `block_formats` of all ranks."""
        if self._is_date:
            unit = max(block_types, key=DATE_UNITS.index, default="D")
            column = self._expected or Column(self.name, "date", "int64", unit=unit)
            if block_formats:
                column = replace(column, date_format=self._resolve_date_format(block_formats))
        else:
            dtype = np.result_type(*block_types or ["float64"]).name
            decimal = self._request.options.decimal
            column = self._expected or Column(self.name, "number", dtype, decimal=decimal)
            column = replace(column, dtype=dtype)
        if self._is_time:
            self._diagnostics.add_remark(f"read {quote(column.name)} as hours since midnight")
        if self._allows_leading_zeros:
            self._diagnostics.add_remark(f"ignored leading zeros in {quote(column.name)}")
        return column

    def _resolve_date_format(self, block_formats: set[tuple[str, ...]]) -> str:
        """Return the one format that fits every block."""
        candidates = [
            date_format
            for date_format in self._date_formats
            if all(date_format in formats for formats in block_formats)
        ]
        subject = f"{self._reader.names.source}: the dates in {self._subject}"
        if not candidates:
            found = format_list(sorted({formats[0] for formats in block_formats}))
            raise InputError(f"{subject} mix the formats {found}. Write them in one format.")
        # "May" is both the short and the full name of a month.
        if len({date_format.replace("%B", "%b") for date_format in candidates}) > 1:
            choices = [(dates.describe_format(name), {"date_format": name}) for name in candidates]
            raise self._request.create_ambiguity_error(f"{subject} fit several formats", choices)
        return candidates[0]

    def finalize(self, block: ValueBlock, column: Column) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the values of `block` in the dtype and unit of `column`, and their mask."""
        if block.alternatives:
            values = dict(block.alternatives).get(column.date_format or "", block.values)
            block = replace(block, values=values)
        values = block.values
        if block.unit and block.unit != column.unit:
            values = self._convert_unit(block, column)
        values = values.astype(column.dtype, copy=False)
        if block.missing_mask is not None and values.dtype.kind == "f":
            return np.where(block.missing_mask, np.nan, values), None
        return values, block.missing_mask

    def _convert_unit(self, block: ValueBlock, column: Column) -> np.ndarray:
        source_unit, target_unit = _NANOSECONDS[block.unit], _NANOSECONDS[column.unit]
        if source_unit < target_unit:
            return block.values // (target_unit // source_unit)
        factor, max_value = source_unit // target_unit, np.iinfo(np.int64).max
        overflows = (block.values > max_value // factor) | (block.values < -(max_value // factor))
        if block.missing_mask is not None:
            overflows &= ~block.missing_mask
        if overflows.any() and self._request.expects is None:
            raise InputError(
                f"In {self._subject}, some times have the unit {column.unit}, and other dates are "
                "too far from 1970 for that unit. Give the column one unit throughout."
            )
        # For a model, such a date is outside the range of its training data either way.
        return np.where(overflows, np.sign(block.values) * max_value, block.values * factor)
