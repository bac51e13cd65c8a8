"""Encoding of table cells: as JSON for reports, and as HTML for notebooks."""

import html
import math
from collections.abc import Mapping, Sequence
from itertools import accumulate
from numbers import Integral, Real
from typing import Any

from freeride.formats.values import choose_list_separator, format_value
from freeride.wording import clipped, visible

_MAX_TEXT_LENGTH, _MAX_LIST_LENGTH = 1000, 200
# Notebooks would typeset the text between two dollar signs.
_NO_TEX_ATTRIBUTE = 'class="tex2jax_ignore mathjax_ignore"'


def encode_rows(rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return `rows` as JSON-safe `columns`, in which text is an index into `labels`.

    A column's kind is number, text or items. `labels` are for display; `originals` has the exact
    text of each label that differs from it, by index. Lists of lists are flattened, and their
    column has `eventStarts`: for each row, the index at which each inner list but the first starts.
    """
    label_indices: dict[str, int] = {}
    labels: list[str] = []

    def encode_label(value: Any) -> int:
        text = value if type(value) is str else format_value(value)
        index = label_indices.setdefault(text, len(labels))
        if index == len(labels):
            labels.append(_format_for_display(value))
        return index

    columns = []
    for name in rows[0] if rows else ():
        values: list[Any] = [row.get(name) for row in rows]
        nesting = {}
        value_types: set[type] = set(map(type, values)) - {type(None)}
        if bool not in value_types and all(issubclass(each, Real) for each in value_types):
            kind, values = "number", [*map(_encode_number, values)]
        elif all(issubclass(each, list | tuple) for each in value_types):
            if any(values) and all(map(_is_event_list, values)):
                nesting["eventStarts"] = [[*accumulate(map(len, value[:-1]))] for value in values]
                values = [[item for event in value for item in event] for value in values]
            kind, values = "items", [[*map(encode_label, value or ())] for value in values]
        else:
            kind, values = "text", [*map(encode_label, values)]
        columns.append(
            {
                "name": visible(name),
                "originalName": str(name),
                "kind": kind,
                "values": values,
                **nesting,
            }
        )
    originals = {index: text for text, index in label_indices.items() if text != labels[index]}
    return {"columns": columns, "labels": labels, "originals": originals}


def _is_event_list(value: Any) -> bool:
    return value is not None and all(isinstance(event, list) and event for event in value)


def format_html_text(text: str) -> str:
    return f"<pre {_NO_TEX_ATTRIBUTE}>{html.escape(text)}</pre>"


def format_html_table(caption: str, rows: Sequence[Mapping[str, Any]], row_count: int) -> str:
    def format_row(tag: str, values: Any) -> str:
        texts = (html.escape(_format_for_display(value)) for value in values)
        return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts) + "</tr>"

    head = format_row("th", rows[0]) if rows else ""
    body = "".join(format_row("td", row.values()) for row in rows)
    footer = f"<p>... and {row_count - len(rows):,} more</p>" if row_count > len(rows) else ""
    return (
        f"<div {_NO_TEX_ATTRIBUTE}><p><strong>{html.escape(visible(caption))}</strong></p>"
        f"<table><thead>{head}</thead><tbody>{body}</tbody></table>{footer}</div>"
    )


def _encode_number(value: Any) -> int | float | str | None:
    """Encode `value` as a string if JavaScript would round it or JSON cannot represent it."""
    if value is None:
        return None
    if not isinstance(value, float) and isinstance(value, Integral):
        return int(value) if abs(int(value)) < 2**53 else str(value)
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return None if math.isnan(value) else float(value)


def _format_for_display(value: Any) -> str:
    if isinstance(value, list | tuple):
        omitted_count = len(value) - _MAX_LIST_LENGTH
        footer = [f"and {omitted_count:,} more"] * (omitted_count > 0)
        return choose_list_separator(value).join(
            [*map(_format_for_display, value[:_MAX_LIST_LENGTH]), *footer]
        )
    if isinstance(value, float):
        return f"{value:.6g}"
    return "" if value is None else clipped(value, _MAX_TEXT_LENGTH)
