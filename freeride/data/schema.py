"""The stored form of a model's columns, and the matching of new values to their categories."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any
lazy from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from freeride.buffers import from_objects
from freeride.chunks import Column
from freeride.data.arrow_types import cast_to_text, is_text_type
from freeride.data.parsing import cells

#: From coarse to fine.
DATE_UNITS = ("D", "s", "ms", "us", "ns")
_DTYPES = {"number": ("float32", "float64", "int64", "uint64"), "date": ("int64",)}
# JSON has no infinite numbers, so they are stored as strings.
_INFINITIES: dict[Any, str] = {math.inf: "Infinity", -math.inf: "-Infinity"}


def encode_column(column: Column) -> dict[str, Any]:
    """Return `column`, without its name, as a JSON object. Fields at their default are omitted."""
    encoded: dict[str, Any] = {"kind": column.kind, "type": column.dtype}
    if column.categories is not None:
        values = column.categories.to_pylist()
        if not all(isinstance(value, str | int | float) for value in values):
            values = column.categories.cast(pa.string()).to_pylist()
        encoded["type"] = str(column.categories.type).removeprefix("large_")
        encoded["categories"] = _encode_values(values)
    optional = {
        "unit": column.unit,
        "ordered": column.ordered,
        "missing": list(column.missing),
        "decimal": column.decimal,
        "date_format": column.date_format,
        "bin_edges": _encode_values(column.bin_edges),
    }
    return encoded | {key: value for key, value in optional.items() if value}


def decode_column(name: str, encoded: Mapping[str, Any]) -> Column:
    """Invert `encode_column`. Raise `ValueError` if `encoded` is invalid."""
    try:
        return _decode_column(name, encoded)
    except KeyError as error:
        raise ValueError(f"{error} is missing or unknown in column {name!r}") from error
    except (TypeError, AttributeError, OverflowError, pa.ArrowException) as error:
        raise ValueError(f"column {name!r} is invalid: {error}") from error


def encode_schema(columns: Iterable[Column]) -> list[dict[str, Any]]:
    """Return `columns`, with their names, as a JSON array."""
    return [{"name": column.name, **encode_column(column)} for column in columns]


def decode_schema(encoded: Any) -> tuple[Column, ...]:
    """Invert `encode_schema`. Raise `ValueError` if `encoded` is invalid."""
    if not isinstance(encoded, list) or not all(isinstance(entry, dict) for entry in encoded):
        raise ValueError("the schema is not a list of objects")
    return tuple(decode_column(entry.get("name"), entry) for entry in encoded)


class CategoryMatcher:
    """Matches values of any type to `categories`. Its lookup tables serve many calls.

    Equal text matches first. Otherwise a value matches the one category that denotes the same
    number, boolean, date or trimmed text: `2.0` matches `2`, and `TRUE` matches `True`. Text with
    a leading zero, such as `02134`, matches the number 2134, but the text `2134` only if all
    `categories` have five digits.
    """

    def __init__(self, categories: pa.Array) -> None:
        self._texts = cast_to_text(categories).to_pylist()
        self._exact_codes = {text: code for code, text in enumerate(self._texts)}
        # Codes of one width, such as zip codes, lose their zeros in a spreadsheet or a data frame.
        is_text = is_text_type(categories.type)
        self._keeps_zeros = is_text and not _are_fixed_width_codes(self._texts)
        self._key_tables: dict[bool, dict[Any, int]] = {}

    def match(self, values: pa.Array) -> np.ndarray:
        """Return the int32 index in `categories` of each of `values`, or -1."""
        texts = cast_to_text(values, fill_nulls=True).to_pylist()
        keeps_zeros = self._keeps_zeros and is_text_type(values.type)
        codes = [self._exact_codes.get(text, -1) for text in texts]
        for index, text in enumerate(texts):
            if codes[index] < 0:
                key = _compute_match_key(text, keeps_zeros)
                codes[index] = self._get_key_table(keeps_zeros).get(key, -1)
        return np.array(codes, np.int32)

    def _get_key_table(self, keeps_zeros: bool) -> dict[Any, int]:
        """Return the code for each match key, or -1 for a key that several categories share."""
        if keeps_zeros not in self._key_tables:
            table: dict[Any, int] = {}
            for code, text in enumerate(self._texts):
                key = _compute_match_key(text, keeps_zeros)
                table[key] = -1 if key in table else code
            self._key_tables[keeps_zeros] = table
        return self._key_tables[keeps_zeros]


def match_categories(values: pa.Array, categories: pa.Array) -> np.ndarray:
    """Return the int32 index in `categories` of each of `values`, or -1. See `CategoryMatcher`."""
    return CategoryMatcher(categories).match(values)


def _are_fixed_width_codes(texts: Sequence[str]) -> bool:
    is_numeric = len(texts) > 1 and all(map(str.isdecimal, texts))
    return is_numeric and len({*map(len, texts)}) == 1 and any(map(cells.has_leading_zero, texts))


def _compute_match_key(text: str, keep_leading_zeros: bool) -> Any:
    """Return a key that is equal for all spellings of one value."""
    text = cells.normalize_text(text)
    if cells.is_boolean(text):
        return int(text.lower() == "true")
    try:
        if cells.is_number(text):
            # Between strings, a leading zero or an exponent marks a code: 007 or 1E3.
            is_code = keep_leading_zeros and re.search(r"^0[0-9]|^[0-9]+[eE][0-9]", text)
            return text if is_code or "," in text else Decimal(text)
        if cells.is_date(text):
            moment = datetime.fromisoformat(text.removesuffix("UTC").rstrip())
            return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    except ValueError, InvalidOperation:
        pass
    return text


def _decode_column(name: str, encoded: Mapping[str, Any]) -> Column:
    _require(isinstance(name, str), "a column's name is not text")
    kind, dtype, categories = encoded["kind"], encoded["type"], None
    if kind == "category":
        _require(
            _is_distinct_list(encoded["categories"]), f"{name!r} needs a list of different values"
        )
        dtype, categories = "int32", _decode_categories(encoded["categories"], dtype)
    else:
        _require(dtype in _DTYPES[kind], f"the type of {name!r} is unknown")
    unit, missing = encoded.get("unit"), encoded.get("missing", [])
    ordered, decimal = encoded.get("ordered", False), encoded.get("decimal")
    date_format = encoded.get("date_format")
    edges = tuple(map(_decode_number, encoded.get("bin_edges", ())))
    validity = {
        "unit": unit in (DATE_UNITS if kind == "date" else (None,)),
        "order": ordered is False or (ordered is True and kind == "category"),
        "list of missing values": isinstance(missing, list) and {*map(type, missing)} <= {str},
        "decimal mark": decimal in (None, ".", ","),
        "date format": isinstance(date_format, str | None),
        "list of bin edges": {*map(type, edges)} <= {int, float} and [*edges] == sorted({*edges}),
    }
    for field, is_valid in validity.items():
        _require(is_valid, f"the {field} of {name!r} is unknown")
    return Column(
        name,
        kind,
        dtype,
        categories,
        unit,
        ordered=ordered,
        missing=tuple(missing),
        decimal=decimal,
        date_format=date_format,
        bin_edges=edges,
    )


def _decode_categories(values: list[Any], type_name: str) -> pa.Array:
    data_type = _parse_arrow_type(type_name)
    if pa.types.is_floating(data_type):
        values = [*map(_decode_number, values)]
    # Arrow would infer int64, which the upper half of uint64 overflows.
    categories = pa.array(values, data_type) if data_type == pa.uint64() else from_objects(values)
    return categories if categories.type == data_type else categories.cast(data_type)


def _parse_arrow_type(name: str) -> pa.DataType:
    """Extend `pa.type_for_alias` to the types that have parameters."""
    if zoned := re.fullmatch(r"timestamp\[(\w+), tz=(.+)\]", name):
        return pa.timestamp(*zoned.groups())
    if decimal := re.fullmatch(r"(decimal(?:32|64|128|256))\((\d+), (-?\d+)\)", name):
        return getattr(pa, decimal[1])(int(decimal[2]), int(decimal[3]))
    if width := re.fullmatch(r"fixed_size_binary\[(\d+)\]", name):
        return pa.binary(int(width[1]))
    return pa.type_for_alias(name)


def _encode_values(values: Sequence[Any]) -> list[Any]:
    return [_INFINITIES.get(value, value) for value in values]


def _decode_number(value: Any) -> Any:
    return float(value) if value in _INFINITIES.values() else value


def _is_distinct_list(values: Any) -> bool:
    return (
        isinstance(values, list)
        and all(isinstance(value, str | int | float) for value in values)
        and len({*values}) == len(values)
    )


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise ValueError(message)
