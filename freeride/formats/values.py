"""The text of values in spreadsheet cells, and of lists of events."""

import json
from collections.abc import Sequence
from typing import Any

lazy import pyarrow as pa

EVENT_SEPARATOR = " > "


def is_event_list(data_type: pa.DataType) -> bool:
    """Return whether `data_type` is that of sequential patterns: lists of lists of labels."""
    return (
        pa.types.is_list(data_type)
        and pa.types.is_list(data_type.value_type)
        and pa.types.is_dictionary(data_type.value_type.value_type)
    )


def choose_list_separator(values: Sequence[Any]) -> str:
    """Return what separates `values` on a screen, so that the levels of nested lists differ."""
    return EVENT_SEPARATOR if values and isinstance(values[0], list | tuple) else " | "


def format_list(values: Sequence[Any], escaped: str = "|") -> str:
    """Join `values` with `|` as in CSV, with a backslash before each character of `escaped`."""
    escapes = {ord(char): f"\\{char}" for char in f"\\{escaped}"}
    return "|".join(format_value(value).translate(escapes) for value in values)


def format_events(events: Sequence[Sequence[Any]] | None) -> str | None:
    if events is None:
        return None
    return EVENT_SEPARATOR.join(format_list(event or (), "|>") for event in events)


def format_value(value: Any) -> str:
    """Return `value` as text without loss. Nested values become JSON, as in the text formats."""
    if isinstance(value, bool | bytes | dict | list | tuple):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value)
