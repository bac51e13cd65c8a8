"""Infers the type and the decimal mark of a column from its first values or its categories."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from freeride.buffers import from_strings, to_ragged
from freeride.chunks import Column
from freeride.data.arrow_types import get_value_type, is_date_type, is_numeric_type, is_text_type
from freeride.data.inference.table_sample import TableSample
from freeride.data.messages import quote
from freeride.data.parsing import cells, dates
from freeride.data.request import Request
from freeride.errors import InputError
lazy from freeride.data.parsing import conversions

TIME_OF_DAY = pa.time64("ns")
#: A sample with at most this many distinct values is weak evidence of a type.
_MAX_WEAK_SAMPLE_SIZE = 3
#: Leading zeros are typing errors if at most one in this many distinct numbers has one.
_NUMBERS_PER_STRAY_ZERO = 20
_CATEGORY_SAMPLE_SIZE = 200

_INTEGER = re.compile(cells.INTEGER)
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def _drop_missing(request: Request, values: Iterable[str | None]) -> set[str]:
    texts = set(filter(None, values)).difference(request.missing_markers)
    return {text for text in texts if text.lower() not in cells.MISSING_MARKERS}


def get_text_sample(request: Request, table: TableSample, index: int) -> set[str]:
    """Return the distinct first values of a column of text or integers, except missing ones."""
    data_type = get_value_type(table.get_type(index))
    if not is_text_type(data_type) and not pa.types.is_integer(data_type):
        return set()
    values = table.get_first_values(index)
    return _drop_missing(request, (str(value) for value in values if value is not None))


def sample_categories(categories: pa.Array) -> list[str]:
    """Return evenly spaced values of `categories`, and the last."""
    count = len(categories)
    indexes = {*range(0, count, count // _CATEGORY_SAMPLE_SIZE + 1), *range(count)[-1:]}
    return [categories[index].as_py() for index in sorted(indexes)]


def infer_type(
    request: Request, table: TableSample, index: int, allows_categories: bool
) -> pa.DataType:
    """Return a numeric, date or time type for the column `index`, or string for categories."""
    date_format = request.options.date_format
    if date_format and dates.matches_format(get_text_sample(request, table, index), date_format):
        return pa.date32()
    if table.is_untyped:
        texts = _drop_missing(request, table.get_first_values(index))
        return _infer_text_type(texts, allows_categories)
    if table.is_from_text and table.get_type(index) == pa.string():
        texts = _drop_missing(request, table.get_first_values(index))
        return pa.date32() if _are_json_dates(texts) else pa.string()
    return _map_declared_type(table.get_type(index), allows_categories)


def infer_numeric_type(request: Request, table: TableSample, index: int) -> pa.DataType:
    """Return the type of a column in which a model has numbers. Strings may be times of day."""
    is_time = _infer_text_type(get_text_sample(request, table, index), False) == TIME_OF_DAY
    return TIME_OF_DAY if is_time else pa.float64()


def infer_time_type(request: Request, table: TableSample, index: int) -> pa.DataType:
    """Return the type of the times of an event log. Strings are parsed in a typed source too."""
    data_type = infer_type(request, table, index, allows_categories=False)
    if data_type != pa.string():
        return data_type
    texts = get_text_sample(request, table, index)
    # Invalid cells do not decide the type, so that the error names the first of them.
    valid_texts = set(filter(cells.is_value, texts))
    data_type = _infer_text_type(valid_texts, allows_categories=False)
    is_date = request.options.date_format or any(map(cells.is_date, valid_texts))
    return data_type if data_type != pa.string() else pa.date32() if is_date else pa.float64()


def infer_type_from_categories(
    request: Request, table: TableSample, index: int, categories: pa.Array
) -> pa.DataType | None:
    """Return another type for a column whose first rows were weak evidence, or else None."""
    if table.is_from_text and table.get_type(index) == pa.null() and categories.type == pa.string():
        are_dates = _are_json_dates(_drop_missing(request, sample_categories(categories)))
        return pa.date32() if are_dates else None
    if not table.is_untyped:
        return None
    if len(_drop_missing(request, table.get_first_values(index))) > _MAX_WEAK_SAMPLE_SIZE:
        return None
    texts = _drop_missing(request, sample_categories(categories))
    data_type = _infer_text_type(texts, allows_categories=True)
    if dates.matches_format(texts, request.options.date_format):
        data_type = pa.date32()
    initial_type = infer_type(request, table, index, allows_categories=True)
    return None if data_type in (pa.string(), initial_type) else data_type


def infer_non_numeric_type(array: pa.Array) -> str | None:
    """Return the type alias for a block of a column that began with nulls, unless it is numeric."""
    data_type = _map_declared_type(array.type, allows_categories=True)
    if is_numeric_type(data_type) or array.null_count == len(array):
        return None
    return "date32" if is_date_type(data_type) else str(data_type)


def are_numbers_with_stray_zeros(request: Request, categories: pa.Array, is_complete: bool) -> bool:
    """Return whether the strings `categories` are numbers of which a few have a leading zero.

    Codes differ in that many have one, or all have the same width. Unless `is_complete`,
    `categories` holds only part of the column.
    """
    if not all(map(cells.is_number, _drop_missing(request, sample_categories(categories)))):
        return False
    numbers = conversions.mask_missing(categories, request.missing_markers).drop_null()
    padded_count = conversions.count_leading_zeros(numbers)
    if _NUMBERS_PER_STRAY_ZERO * padded_count > len(numbers) or (is_complete and not padded_count):
        return False
    widths = np.diff(to_ragged(numbers)[0])
    return bool(len(widths)) and not 2 < widths.min() == widths.max()


def _are_json_dates(texts: set[str]) -> bool:
    """JSON has no date type, so its dates are strings."""
    are_dates = all(map(cells.is_date, texts)) or all(map(cells.is_non_iso_date, texts))
    return bool(texts) and are_dates


def _infer_text_type(texts: set[str], allows_categories: bool) -> pa.DataType:
    def is_dominant(values: set[str]) -> bool:
        return values == texts or cells.are_invalid_values(texts - values, len(values))

    numbers = set(filter(cells.NUMBER_PATTERN.fullmatch, texts))
    iso_dates = set(filter(cells.is_date, texts - numbers))
    if iso_dates and is_dominant(iso_dates):
        return pa.date32() if all(len(date) == 10 for date in iso_dates) else pa.timestamp("s")
    times = {text for text in texts - numbers if ":" in text and cells.is_time(text)}
    if times and is_dominant(times):
        return TIME_OF_DAY
    other_dates = set(filter(cells.is_non_iso_date, texts - numbers))
    has_evidence = other_dates == texts or len(other_dates) > _MAX_WEAK_SAMPLE_SIZE
    if other_dates and has_evidence and is_dominant(other_dates):
        return pa.date32()
    if not is_dominant(numbers) or (
        allows_categories and any(map(cells.has_leading_zero, numbers))
    ):
        return pa.string()
    return pa.int64() if all(map(_INTEGER.fullmatch, numbers)) else pa.float64()


def _map_declared_type(data_type: pa.DataType, allows_categories: bool) -> pa.DataType:
    if is_date_type(data_type):
        return data_type
    if pa.types.is_time(data_type):
        return TIME_OF_DAY
    if not allows_categories:
        data_type = get_value_type(data_type)
    elif data_type == pa.bool_():
        return pa.string()
    numeric_tests = is_numeric_type, pa.types.is_decimal, pa.types.is_duration, pa.types.is_null
    return pa.float64() if any(test(data_type) for test in numeric_tests) else pa.string()


def infer_decimal_mark(request: Request, table: TableSample, indexes: Iterable[int]) -> str | None:
    """Return the decimal mark of the columns `indexes`, or None if their first rows have none."""
    if request.options.decimal or not table.is_untyped or table.delimiter == ",":
        return request.options.decimal or "."
    samples = {index: _drop_missing(request, table.get_first_values(index)) for index in indexes}
    return find_decimal_mark(request, table, samples)


def find_stored_decimal_mark(
    request: Request, table: TableSample, columns: Sequence[tuple[int, Column]]
) -> str | None:
    """Return the `--decimal` of a model, if the first rows follow its convention.

    `columns` pairs an index in `table` with the model's column.
    """
    marks = [(index, column.decimal) for index, column in columns if column.decimal]
    if not marks:
        return None
    mark = marks[0][1]
    samples = (get_text_sample(request, table, index) for index, _ in marks)
    texts = sorted(text for sample in samples for text in sample if "." in text or "," in text)
    if conversions.parse_numbers(from_strings(texts), mark, allows_thousands=True)[0] is None:
        return None
    if mark == "," and table.delimiter == "," and not any("," in text for text in texts):
        if not texts:
            return None
        raise request.create_ambiguity_error(
            f"{table.names.source}: the model was trained with a decimal comma, and the point of "
            f"{texts[0]} is ambiguous",
            [
                ("it is a decimal point", {"decimal": "."}),
                ("it separates thousands", {"decimal": ","}),
            ],
        )
    return mark


def find_decimal_mark(
    request: Request, table: TableSample, samples: Mapping[int, Iterable[str]]
) -> str | None:
    """Return the decimal mark in `samples`, which maps column indexes to cells, or None."""
    commas, points = dict[str, int](), dict[str, int]()
    for index, sample in samples.items():
        numbers = sorted(filter(cells.is_number, sample))
        commas |= {number: index for number in numbers if "," in number}
        points |= {number: index for number in numbers if "." in number}
    # Semicolons are the delimiter in locales where a point separates thousands.
    ambiguous = points if table.delimiter == ";" and not commas else {} if points else commas
    if ambiguous and all(map(_THOUSANDS.fullmatch, ambiguous)):
        number, index = next(iter(ambiguous.items()))
        noun, mark, other_mark = ("comma", ",", ".") if commas else ("point", ".", ",")
        raise InputError(
            f"{table.names.source}: the {noun} of {number} in column "
            f"{quote(table.names.all[index])} may be a decimal mark "
            f"({request.format_option('decimal', mark)}) or a thousands separator "
            f"({request.format_option('decimal', other_mark)})."
        )
    return "." if points else "," if commas else None
