"""The categories, thresholds and missing-value markers of a column, as values to export."""

import math
from contextlib import suppress
from typing import Any
lazy from datetime import UTC, datetime

import numpy as np

from freeride import Column


def list_categories(column: Column) -> list[Any]:
    """Return the categories of `column`, if any. Binary ones are valid UTF-8, and are decoded."""
    values = [] if column.categories is None else column.categories.to_pylist()
    return [value.decode() if isinstance(value, bytes) else value for value in values]


def convert_to_date(threshold: float, column: Column) -> np.datetime64:
    """Return the last time that `threshold` sends left, in the unit of the date `column`."""
    unit: Any = column.unit
    return np.datetime64(math.floor(threshold), unit)


def parse_missing_markers(column: Column) -> list[Any]:
    """Return the markers of `--missing` that are values of a number or date `column`."""
    values = []
    for marker in column.missing if column.kind != "category" else ():
        with suppress(ValueError):
            values.append(
                _parse_date(marker, column) if column.kind == "date" else _parse_number(marker)
            )
    return [value for value in values if value == value]


def _parse_number(text: str) -> float:
    try:
        return int(text)
    except ValueError:
        return float(text)


def _parse_date(text: str, column: Column) -> np.datetime64:
    try:
        moment = datetime.strptime(text, column.date_format or "%Y-%m-%d")
    except ValueError:
        moment = datetime.fromisoformat(text)
    if moment.tzinfo:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    # In nanoseconds, a marker such as 9999-12-31 would overflow.
    unit: Any = "us" if column.unit == "ns" else column.unit
    return np.datetime64(moment, unit)


def require(condition: Any, message: str) -> None:
    """Check a value from a file. Its reader adds the file's name to `message`."""
    if not condition:
        raise ValueError(message)
