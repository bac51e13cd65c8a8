"""Parses text that pyarrow's CSV parser could not convert.

A `parse_` function returns the values, or None if a cell is invalid, and the mask of valid cells.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from freeride.buffers import from_strings, get_null_mask, to_numpy
from freeride.data.arrow_types import cast_to_text
from freeride.data.parsing import cells

_TIME_UNITS = ("s", "ms", "us", "ns")
_DATE_TYPES = (
    pa.date32(),
    *(pa.timestamp(unit, zone) for unit in _TIME_UNITS for zone in (None, "UTC")),
)


def mask_missing(text: pa.Array, markers: Sequence[str]) -> pa.Array:
    """Trim `text`, and replace the standard markers and `markers` with nulls."""
    text = pc.utf8_trim(text.cast(pa.string()), characters=cells.PADDING)
    is_missing = pc.is_in(pc.utf8_lower(text), value_set=from_strings(list(cells.MISSING_MARKERS)))
    if markers:
        is_missing = pc.or_(is_missing, pc.is_in(text, value_set=from_strings(markers)))
    return pc.if_else(is_missing, pa.nulls(len(text), pa.string()), text)


def parse_numbers(
    text: pa.Array, decimal: str, allows_thousands: bool
) -> tuple[pa.Array | None, pa.Array]:
    text = pc.replace_substring(text, "\u2212", "-")
    if allows_thousands:
        mark = "[,' \xa0\u202f]" if decimal == "." else "[.' \xa0\u202f]"
        grouped = rf"^[-+]?[1-9][0-9]{{0,2}}({mark}[0-9]{{3}})+([{decimal}][0-9]*)?$"
        ungrouped = pc.replace_substring_regex(text, mark, "")
        text = pc.if_else(pc.match_substring_regex(text, grouped), ungrouped, text)
    is_valid = pc.match_substring_regex(text, f"^{cells.NUMBER.format(f'[{decimal}]')}$")
    if is_valid.false_count:
        return None, is_valid
    text = pc.utf8_ltrim(pc.replace_substring(text, ",", "."), characters="+")
    return _cast_to_first_type(text, (pa.int64(), pa.float64())), is_valid


def find_cells_with_marks(text: pa.Array) -> list[str]:
    """Return up to 200 distinct cells that contain a point or a comma."""
    return pc.unique(text.filter(pc.match_substring_regex(text, "[.,]")))[:200].to_pylist()


def count_leading_zeros(text: pa.Array) -> int:
    """Return how many cells are integers with a leading zero."""
    return pc.match_substring_regex(text, f"^{cells.ZERO_PADDED_INTEGER}$").true_count


def are_integers(text: pa.Array) -> bool:
    return not pc.match_substring_regex(text, f"^{cells.INTEGER}$").false_count


def parse_iso_dates(text: pa.Array) -> tuple[pa.Array | None, pa.Array]:
    is_valid = pc.match_substring_regex(text, f"^{cells.DATE}$")
    text = pc.replace_substring_regex(text, " ?UTC$", "Z") if _has_utc_suffix(text) else text
    dates = None if is_valid.false_count else _cast_to_first_type(text, _DATE_TYPES)
    if dates is None and not is_valid.false_count:
        # A day that does not exist, or times with and without a zone: find the first by bisection.
        valid_length, invalid_length = 0, len(text)
        while invalid_length - valid_length > 1:
            middle = (valid_length + invalid_length) // 2
            fits = _cast_to_first_type(text[:middle], _DATE_TYPES) is not None
            valid_length, invalid_length = (
                (middle, invalid_length) if fits else (valid_length, middle)
            )
        is_valid = pc.not_equal(text, text[valid_length])
    return dates, is_valid


def _has_utc_suffix(text: pa.Array) -> bool:
    return pc.ends_with(text, "UTC").true_count > 0


def parse_booleans(text: pa.Array) -> tuple[pa.Array | None, pa.Array]:
    is_valid = pc.match_substring_regex(text, "^(true|false)$", ignore_case=True)
    return None if is_valid.false_count else pc.starts_with(text, "t", ignore_case=True), is_valid


def parse_times(text: pa.Array) -> tuple[pa.Array | None, pa.Array]:
    """The values are nanoseconds since midnight."""
    is_valid = pc.match_substring_regex(text, f"^{cells.TIME}$")
    if is_valid.false_count:
        return None, is_valid
    *fields, meridiem = pc.extract_regex(text, f"^{cells.TIME}$").flatten()
    hour, minute, second = (
        to_numpy(pc.utf8_lpad(cast_to_text(field, True), 1, "0").cast(pa.float64()))
        for field in fields
    )
    is_am, is_pm = (to_numpy(pc.starts_with(meridiem, mark, ignore_case=True)) for mark in "ap")
    hour = np.where(is_am | is_pm, hour % 12 + 12 * is_pm, hour)
    ticks = np.rint(((hour * 60 + minute) * 60 + second) * 1e9).astype(np.int64)
    return pa.array(ticks, pa.time64("ns"), mask=get_null_mask(text)), is_valid


def _cast_to_first_type(text: pa.Array, data_types: Sequence[pa.DataType]) -> pa.Array | None:
    for data_type in data_types:
        try:
            return text.cast(data_type)
        except pa.ArrowInvalid:
            pass
    return None


def find_invalid_cells(text: pa.Array, is_valid: pa.Array) -> tuple[int, list[str], int]:
    """Return the first invalid row, the distinct invalid cells, and the distinct valid count."""
    is_invalid = pc.invert(is_valid)
    invalid_cells = pc.unique(text.filter(is_invalid)).to_pylist()
    return (
        pc.indices_nonzero(is_invalid)[0].as_py(),
        invalid_cells,
        len(pc.unique(text.filter(is_valid))),
    )
