"""Formatting of rows as an aligned text table."""

import math
import os
import shutil
import unicodedata
from collections.abc import Container, Mapping, Sequence
from typing import Any

from freeride.formats.values import choose_list_separator
from freeride.wording import visible

_MAX_COLUMN_WIDTH, _MIN_TEXT_WIDTH = 48, 20
_SEPARATOR = "  "
# The Unicode categories of combining marks and joiners.
_ZERO_WIDTH_CATEGORIES = ("Mn", "Me", "Cf")


def get_terminal_width() -> float:
    """Return the width of standard output, which is infinite unless it is a terminal."""
    return shutil.get_terminal_size().columns if os.isatty(1) else math.inf


def format_table(
    rows: Sequence[Mapping[str, Any]],
    max_width: float = math.inf,
    minor_columns: Sequence[str] = (),
) -> list[str]:
    """Return a header line and a line for each row, with numbers right-aligned.

    To fit `max_width`, it drops `minor_columns`, then truncates text, then drops the last columns.
    An additional line names the dropped columns.
    """
    names = list(rows[0]) if rows else []
    cells = {name: [visible(name), *(_format_value(row[name]) for row in rows)] for name in names}
    widths = {name: min(max(map(_measure_width, cells[name])), _MAX_COLUMN_WIDTH) for name in names}
    numeric_columns = {name for name in names if isinstance(rows[0][name], int | float)}
    widths = _fit_widths(widths, max_width, minor_columns, numeric_columns)
    columns = [
        [_pad_cell(cell, width, align_right=name in numeric_columns) for cell in cells[name]]
        for name, width in widths.items()
    ]
    lines = [_SEPARATOR.join(line).rstrip() for line in zip(*columns, strict=True)]
    if dropped_names := [visible(name) for name in names if name not in widths]:
        lines.append(
            _truncate_text(f"Too wide to show: {', '.join(dropped_names)}", int(max_width))
        )
    return lines


def _fit_widths(
    widths: dict[str, int],
    max_width: float,
    minor_columns: Sequence[str],
    numeric_columns: Container[str],
) -> dict[str, int]:
    widths = dict(widths)
    excess = sum(widths.values()) + len(_SEPARATOR) * (len(widths) - 1) - max_width
    for name in minor_columns:
        if excess > 0 and name in widths:
            excess -= widths.pop(name) + len(_SEPARATOR)
    for limit in range(_MAX_COLUMN_WIDTH - 1, _MIN_TEXT_WIDTH - 1, -1):
        for name in widths:
            if excess > 0 and widths[name] > limit and name not in numeric_columns:
                widths[name], excess = limit, excess - 1
    while excess > 0 and len(widths) > 1:
        excess -= widths.popitem()[1] + len(_SEPARATOR)
    return widths


def _pad_cell(text: str, width: int, align_right: bool) -> str:
    text = _truncate_text(text, width)
    padding = " " * (width - _measure_width(text))
    return padding + text if align_right else text + padding


def _format_value(value: Any) -> str:
    if isinstance(value, list):
        return choose_list_separator(value).join(map(_format_value, value[:_MAX_COLUMN_WIDTH]))
    if isinstance(value, float):
        return f"{value:.6g}"
    return "" if value is None else visible(value)


def _truncate_text(text: str, max_width: int) -> str:
    if _measure_width(text) <= max_width:
        return text
    text = text[:max_width]
    while text and _measure_width(text) > max_width - 3:
        text = text[:-1]
    return text + "..."


def _measure_width(text: str) -> int:
    wide_count = sum(unicodedata.east_asian_width(char) in "WF" for char in text)
    zero_width_count = sum(unicodedata.category(char) in _ZERO_WIDTH_CATEGORIES for char in text)
    return len(text) + wide_count - zero_width_count
