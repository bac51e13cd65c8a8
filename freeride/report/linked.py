"""The figures of `Scatter` and `Graph` panels.

`plot()` needs complete figures. A page takes only their styles from here, and computes the
coordinates in `assets/linked.js` whenever its filters change.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from freeride.report.contents import Graph, Scatter
from freeride.report.figures import literal

type Row = Mapping[str, Any]

_COLOR_SCALE = ((0, "#a9c8f5"), (0.3, "#4f86e6"), (0.65, "#8a4fc7"), (1, "#e0344f"))
_HEIGHT, _MAX_SVG_POINTS = 440, 5000
_LAYOUT_ITERATIONS, _EDGE_SEGMENTS = 8, 11


def create_linked_figure(panel: Scatter | Graph, rows: Sequence[Row]) -> dict[str, Any]:
    """Return the figure of `panel` for `rows`, which may be empty."""
    rows = sorted(rows, key=lambda row: -row[panel.color])
    if isinstance(panel, Scatter):
        return _create_scatter_figure(panel, rows[::-1])  # The last points are drawn on top.
    return _create_graph_figure(panel, rows)


def _create_scatter_figure(panel: Scatter, rows: Sequence[Row]) -> dict[str, Any]:
    trace = _create_row_trace(rows, panel.color, [panel.x, panel.y], size=7, opacity=0.85)
    trace |= {"x": [row[panel.x] for row in rows], "y": [row[panel.y] for row in rows]}
    if len(rows) > _MAX_SVG_POINTS:
        trace["type"] = "scattergl"
    x_scale = {"type": "log", "dtick": "D2"} if panel.log_x else {"type": "linear"}
    layout = {
        "xaxis": {"title": {"text": literal(panel.x)}, "tickformat": ".3~r", **x_scale},
        "yaxis": {"title": {"text": literal(panel.y)}, "tickformat": ".3~r"},
        "height": _HEIGHT,
    }
    return {"data": [trace], "layout": layout}


def _create_graph_figure(panel: Graph, all_rows: Sequence[Row]) -> dict[str, Any]:
    rows = all_rows[: panel.count]
    sides = [[row[name] for row in rows] for name in (panel.left, panel.right)]
    row_positions, (left, right) = _compute_graph_layout(sides)
    xs: list[float | None] = []
    ys: list[float | None] = []
    steps = [step / _EDGE_SEGMENTS for step in range(_EDGE_SEGMENTS + 1)]
    for item_lists, item_positions, x in zip(sides, (left, right), (-1, 1), strict=True):
        for items, start in zip(item_lists, row_positions, strict=True):
            for item in items:
                rise = item_positions[item] - start
                xs += [*(x * step for step in steps), None]
                ys += [*(start + rise * step**2 * (3 - 2 * step) for step in steps), None]
    line = {"color": "rgba(110, 125, 150, 0.4)", "width": 1}
    edges = {"type": "scatter", "mode": "lines", "x": xs, "y": ys, "line": line}
    max_size = max((row[panel.size] for row in rows), default=0) or 1
    sizes = [6 + 11 * math.sqrt(row[panel.size] / max_size) for row in rows]
    points = _create_row_trace(
        rows, panel.color, [panel.size], size=sizes, opacity=1, showscale=False
    )
    points |= {"x": [0] * len(rows), "y": row_positions}
    if rows:  # The color range of a `Scatter` of the same rows.
        points["marker"] |= {"cmin": all_rows[-1][panel.color], "cmax": rows[0][panel.color]}
    headings = {"tickvals": [-1, 0, 1], "ticktext": ["if", "rule", "then"], "side": "top"}
    layout = {
        "xaxis": {"range": [-1.08, 1.08], "showgrid": False, "fixedrange": True, **headings},
        "yaxis": _create_item_axis(left),
        "yaxis2": _create_item_axis(right) | {"overlaying": "y", "side": "right"},
        "showlegend": False,
        "height": min(max(_HEIGHT, 15 * max(len(left), len(right))), 4 * _HEIGHT),
    }
    items = [_create_item_trace(left, -1), _create_item_trace(right, 1) | {"yaxis": "y2"}]
    return {"data": [edges | {"hoverinfo": "skip"}, points, *items], "layout": layout}


def _compute_graph_layout(
    sides: Sequence[Sequence[Sequence[Any]]],
) -> tuple[list[float], list[dict[Any, float]]]:
    """Return the vertical positions of the rows, and of the items of each of `sides`.

    The barycenter heuristic reduces crossings: rows and items move towards their neighbours.
    """
    row_positions = _distribute(dict(enumerate(range(len(sides[0])))))
    for _ in range(_LAYOUT_ITERATIONS):
        item_positions = []
        for item_lists in sides:
            neighbours: dict[Any, list[float]] = {}
            for row, items in enumerate(item_lists):
                for item in items:
                    neighbours.setdefault(item, []).append(row_positions[row])
            item_positions.append(_distribute({k: fmean(v) for k, v in neighbours.items()}))
        barycenters = dict.fromkeys(range(len(row_positions)), 0.0)
        for item_lists, positions in zip(sides, item_positions, strict=True):
            for row, items in enumerate(item_lists):
                barycenters[row] += fmean([positions[item] for item in items] or [0.5])
        row_positions = _distribute(barycenters)
    return [row_positions[row] for row in range(len(row_positions))], item_positions


def _distribute[Key](sort_keys: Mapping[Key, float]) -> dict[Key, float]:
    """Return evenly spaced positions between 0 and 1, in ascending order of `sort_keys`."""
    order = sorted(sort_keys, key=lambda key: round(sort_keys[key], 9))
    return {key: (index + 0.5) / len(order) for index, key in enumerate(order)}


def _create_row_trace(
    rows: Sequence[Row], color: str, measures: Sequence[str], **marker: Any
) -> dict[str, Any]:
    def format_row(row: Row) -> str:
        item_lists = (value for value in row.values() if isinstance(value, list | tuple))
        items = " → ".join(" + ".join(map(literal, each)) for each in item_lists)
        values = ", ".join(f"{literal(name)} {row[name]:.4g}" for name in (*measures, color))
        return f"{items}<br>{values}"

    colors = {
        "color": [row[color] for row in rows],
        "colorscale": _COLOR_SCALE,
        "colorbar": {"title": {"text": literal(color)}, "thickness": 10, "outlinewidth": 0},
        "showscale": True,
    }
    hover = {"hovertext": [*map(format_row, rows)], "hoverinfo": "text"}
    return {"type": "scatter", "mode": "markers", "marker": colors | marker, **hover}


def _create_item_trace(positions: Mapping[Any, float], x: int) -> dict[str, Any]:
    return {
        "type": "scatter",
        "mode": "markers",
        "x": [x] * len(positions),
        "y": list(positions.values()),
        "marker": {"color": "#4a556b", "size": 7},
        "hovertext": [*map(literal, positions)],
        "hoverinfo": "text",
    }


def _create_item_axis(positions: Mapping[Any, float]) -> dict[str, Any]:
    ticks = {"tickvals": [*positions.values()], "ticktext": [literal(x, 24) for x in positions]}
    return {"range": [1, 0], "showgrid": False, "fixedrange": True, **ticks}
