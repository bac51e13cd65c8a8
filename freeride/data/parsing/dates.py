"""Parses dates that are not written in ISO 8601."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import lru_cache
lazy from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from freeride.buffers import from_strings, to_numpy
from freeride.data.parsing import cells
lazy from freeride.data.parsing import conversions

#: The formats that are tried without `--date-format`.
KNOWN_FORMATS = (
    *(
        separator.join(fields.split())
        for fields in ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d")
        for separator in "/.-"
    ),
    *(
        f"%d{separator}{month}{separator}{year}"
        for separator in " -"
        for month in ("%b", "%B")
        for year in ("%Y", "%y")
    ),
    "%b %d, %Y",
    "%B %d, %Y",
)
_TIME_DIRECTIVE = re.compile("%[HIMSfpzcXTR]")
_TIME_SUFFIX = r"[T ]([0-9]{1,2}:[0-9]{2}[0-9:.]*(?: ?[AaPp][Mm])?)(?: ?UTC|Z)?$"
_FIELD_NAMES = {"d": "day", "m": "month", "b": "month", "B": "month", "y": "year", "Y": "year"}
_MICROSECONDS = {"D": 86_400 * 10**6, "s": 10**6, "ms": 1000, "us": 1}
_INVALID = np.iinfo(np.int64).min


def is_date_in_format(cell: str, date_format: str) -> bool:
    if not _TIME_DIRECTIVE.search(date_format):
        cell = re.sub(_TIME_SUFFIX, "", cell)
    return _parse_microseconds(cell, date_format) != _INVALID


def matches_format(sample: Collection[str], date_format: str | None) -> bool:
    """Return whether most cells of `sample` are dates in `date_format`."""
    if date_format is None:
        return False
    return 2 * sum(is_date_in_format(cell, date_format) for cell in sample) > len(sample)


def describe_format(date_format: str) -> str:
    """Return the order of the fields in words, such as `day, month, year`."""
    return ", ".join(_FIELD_NAMES[letter] for letter in re.findall("%(.)", date_format))


def parse_dates(
    text: pa.Array, date_formats: Iterable[str]
) -> tuple[dict[str, np.ndarray], int | None]:
    """Parse the strings `text` in each of `date_formats`. A null gives an undefined value.

    Return the microseconds since 1970 for each format that fits every row. If there is none, also
    return the first row at which no format is left.
    """
    is_present = to_numpy(text.is_valid())
    first_cell = text[int(is_present.argmax())].as_py()
    results, invalid_row = {}, int(is_present.argmax())
    for date_format in date_formats:
        if is_date_in_format(first_cell, date_format):
            values = _parse_column(text.fill_null(first_cell), date_format)
            is_invalid = values == _INVALID
            if is_invalid.any():
                invalid_row = max(invalid_row, int(is_invalid.argmax()))
            else:
                results[date_format] = values
    return results, None if results else invalid_row


def parse_markers(markers: Iterable[str], date_format: str | None) -> list[int]:
    """Return the nanoseconds since 1970 of the missing-value `markers` that are dates."""
    values = []
    for marker in markers:
        if date_format and is_date_in_format(marker, date_format):
            values.append(int(_parse_column(from_strings([marker]), date_format)[0]))
        elif cells.is_date(marker):
            with suppress(ValueError):
                moment = datetime.fromisoformat(marker.removesuffix("UTC").rstrip())
                values.append(_count_microseconds(moment))
    return [1000 * value for value in values]


def find_coarsest_unit(microseconds: np.ndarray) -> tuple[str, int]:
    """Return the coarsest unit that represents all values exactly, and its microseconds."""
    return next(entry for entry in _MICROSECONDS.items() if not (microseconds % entry[1]).any())


def _parse_column(text: pa.Array, date_format: str) -> np.ndarray:
    """A format without time directives allows a time of day after each date.

    That time is parsed by a vectorized kernel, which leaves few distinct strings for `strptime`.
    Arrow's own `strptime` accepts 30 February and lacks `%f`.
    """
    times = None
    if not _TIME_DIRECTIVE.search(date_format):
        has_time = pc.match_substring_regex(text, _TIME_SUFFIX)
        if has_time.true_count:
            time_text = pc.replace_substring_regex(text, f"^.*?{_TIME_SUFFIX}", r"\1")
            times, is_valid = conversions.parse_times(pc.if_else(has_time, time_text, "0:00"))
            if times is None:
                return np.where(to_numpy(is_valid), 0, _INVALID)
            text = pc.replace_substring_regex(text, _TIME_SUFFIX, "")
    encoded = text.dictionary_encode()
    distinct = [_parse_microseconds(cell, date_format) for cell in encoded.dictionary.to_pylist()]
    values = np.array(distinct, np.int64)[to_numpy(encoded.indices)]
    if times is not None:
        values += np.where(values == _INVALID, 0, to_numpy(times.view(pa.int64())) // 1000)
    return values


@lru_cache(maxsize=1 << 14)
def _parse_microseconds(cell: str, date_format: str) -> int:
    try:
        moment = datetime.strptime(cell, date_format)
    except ValueError, re.PatternError:
        return _INVALID
    return _count_microseconds(moment)


def _count_microseconds(moment: datetime) -> int:
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (moment - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)
