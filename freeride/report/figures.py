"""Plotly figures that several reports share."""

import colorsys
import html
from collections.abc import Sequence
from typing import Any

from freeride.wording import clipped

PALETTE = (
    *("#2f6fde", "#f08c2e", "#1fa387", "#d9486b", "#8560d0"),
    *("#d4b106", "#35b0d8", "#9a6a4f", "#e583c4", "#7d9b2f"),
)
_BLUE_SCALE = ((0, "#f5f8fe"), (1, PALETTE[0]))
_MAX_AXIS_LABEL_LENGTH, _MAX_HOVER_LABEL_LENGTH = 36, 120
# The label of a bar may be a list of items, which truncation would misrepresent.
_MAX_BAR_LABEL_LENGTH = 2000
_MAX_ANNOTATED_CELLS, _MAX_TICKS = 200, 15


def literal(label: object, most: int = _MAX_HOVER_LABEL_LENGTH) -> str:
    """Truncate `label` to `most` characters, and escape Plotly's tags, templates and TeX."""
    text = html.escape(clipped(label, most), quote=False)
    return text.replace("$", "&#36;").replace("%{", "&#37;{")


def class_colors(count: int) -> list[str]:
    """Return `count` colors: `PALETTE`, then hues that are a golden angle apart."""
    rgb_colors = (
        colorsys.hls_to_rgb(i * 0.382 % 1, 0.38 + i % 3 * 0.14, 0.55) for i in range(count)
    )
    hex_colors = [
        "#" + bytes(round(255 * channel) for channel in color).hex() for color in rgb_colors
    ]
    return [*PALETTE, *hex_colors][:count]


def bars(
    labels: Sequence[object], values: Sequence[float], unit: str, number_format: str = ","
) -> dict[str, Any]:
    """Return a horizontal bar chart, first label on top. `number_format` is a format spec."""
    texts = [format(value, number_format) for value in values]
    trace = {
        "type": "bar",
        "orientation": "h",
        "x": list(values),
        "y": list(range(len(labels))),
        "text": texts,
        "textposition": "auto",
        "textangle": 0,
        "hovertext": [
            f"{literal(label, _MAX_BAR_LABEL_LENGTH)}: {text}"
            for label, text in zip(labels, texts, strict=True)
        ],
        "hoverinfo": "text",
        "marker": {"color": PALETTE[0], "cornerradius": 3},
    }
    tick_format = {"tickformat": "~%"} if number_format.endswith("%") else {}
    layout = {
        "xaxis": {"title": {"text": literal(unit)}, **tick_format},
        "yaxis": _create_labeled_axis(labels) | {"autorange": "reversed"},
        "height": max(220, 80 + 24 * len(labels)),
    }
    return {"data": [trace], "layout": layout}


def upright_bars(
    places: Sequence[float], heights: Sequence[float], across: str, up: str
) -> dict[str, Any]:
    """Return vertical bars at the x values `places`. `across` and `up` are the axis titles."""
    trace = {"type": "bar", "x": list(places), "y": list(heights), "marker": {"color": PALETTE[0]}}
    has_integer_ticks = len(places) <= _MAX_TICKS and all(position % 1 == 0 for position in places)
    ticks = {"tickvals": list(places)} if has_integer_ticks else {}
    layout = {
        "xaxis": {"title": {"text": literal(across)}, **ticks},
        "yaxis": {"title": {"text": literal(up)}},
        "bargap": 0.1,
        "height": 300,
    }
    return {"data": [trace], "layout": layout}


def heatmap(
    rows: Sequence[object],
    columns: Sequence[object],
    shades: Sequence[Sequence[float]],
    texts: Sequence[Sequence[str]],
    **style: Any,
) -> dict[str, Any]:
    """Return a heatmap of `shades`, annotated with `texts` if small. `style` sets trace keys."""
    column_labels = [literal(column) for column in columns]
    trace = {
        "type": "heatmap",
        "z": shades,
        "text": [[literal(text) for text in text_row] for text_row in texts],
        "texttemplate": "%{text}" if len(rows) * len(columns) <= _MAX_ANNOTATED_CELLS else "",
        "hovertext": [
            [
                f"{row_label}, {column_label}: {literal(text)}"
                for column_label, text in zip(column_labels, text_row, strict=True)
            ]
            for row_label, text_row in zip(map(literal, rows), texts, strict=True)
        ],
        "hoverinfo": "text",
        "colorscale": _BLUE_SCALE,
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
    }
    layout = {
        "xaxis": _create_labeled_axis(columns),
        "yaxis": _create_labeled_axis(rows) | {"autorange": "reversed"},
        "height": max(260, 110 + (28 if len(rows) < 16 else 18) * len(rows)),
    }
    return {"data": [trace | style], "layout": layout}


def _create_labeled_axis(labels: Sequence[object]) -> dict[str, Any]:
    """Use numeric positions, so that Plotly neither merges equal labels nor parses dates."""
    return {
        "tickvals": list(range(len(labels))),
        "ticktext": [literal(label, _MAX_AXIS_LABEL_LENGTH) for label in labels],
        "showgrid": False,
        "ticks": "",
        "ticklabelstandoff": 6,
        "ticklabeloverflow": "allow",
    }
