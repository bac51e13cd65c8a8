"""Checks that rows hold only values whose distances are finite."""

from collections.abc import Sequence

import numpy as np

from freeride import Column, Data, InputError, Steps

#: Beyond this magnitude, a sum of squared distances could overflow.
MAX_VALUE = 1e140


def check_values(
    values: np.ndarray, start: int, columns: Sequence[Column], source: str = "the input"
) -> None:
    """Raise `InputError` for the first invalid value. `values` start at row `start` of `source`."""
    if float(values.min(initial=0)) >= -MAX_VALUE and float(values.max(initial=0)) <= MAX_VALUE:
        return
    row, column = np.argwhere(~(np.abs(values) <= np.float64(MAX_VALUE)))[0].tolist()
    value = values[row, column]
    description = "missing (NaN)" if np.isnan(value) else f"{value:g}"
    raise InputError(
        f"Row {start + row + 1:,} of {source}, column {columns[column].name!r}, is {description}. "
        f"Distances need numbers between -{MAX_VALUE:g} and {MAX_VALUE:g}: remove the row or "
        "replace the value."
    )


def open_option(data: Data, source: object, flag: str) -> Data:
    """Open `source`, the value of the option `flag`, and prefix any input error with `flag`."""
    try:
        return data.open(source)
    except InputError as error:
        error.args = (f"{flag}: {error}",)
        raise


def take_valid_rows(data: Data, rows: range, source: str = "the input") -> Steps[np.ndarray]:
    """Gather `rows` of `data` on every rank, validate them, and return them as float64."""
    row_indexes = None if len(rows) == data.rows else np.arange(rows.start, rows.stop)
    chunk = yield from data.take(row_indexes)
    check_values(chunk.values, rows.start, data.columns, source)
    return np.asarray(chunk.values, np.float64)
