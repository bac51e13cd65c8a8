"""Conversion of a report's panels to Plotly figures."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

lazy from plotly.graph_objects import Figure

from freeride.errors import UsageError, suggestion
from freeride.report.contents import Chart, Diagram, Graph, Listing, Panel, Report, Scatter
from freeride.report.costs import create_costs_report
from freeride.report.figures import PALETTE, class_colors, literal
from freeride.report.linked import create_linked_figure

FONT_FAMILY = "system-ui, -apple-system, 'Segoe UI', Roboto, 'Liberation Sans', sans-serif"
_AXIS_STYLE = {
    "automargin": True,
    "gridcolor": "#e9edf3",
    "zeroline": False,
    "title": {"standoff": 10},
}
PLOTLY_TEMPLATE = {
    "layout": {
        "font": {"family": FONT_FAMILY, "size": 12, "color": "#3b4557"},
        "colorway": PALETTE,
        "paper_bgcolor": "#fff",
        "plot_bgcolor": "#fff",
        "margin": {"l": 10, "r": 10, "t": 24, "b": 10},
        "hoverlabel": {"bgcolor": "#1b2333", "bordercolor": "#1b2333", "font": {"color": "#fff"}},
        "xaxis": _AXIS_STYLE,
        "yaxis": _AXIS_STYLE,
    }
}
_MAX_PLOTTED_NODES = 2001


def require_plotly() -> None:
    if find_spec("plotly") is None:
        raise UsageError("Reports and plots need Plotly: pip install plotly")


def plot_panel(report: Report, costs: Mapping[str, Any] | None, title: str | None) -> Any:
    """Return the figure of the chart or diagram named `title`, or of the first if it is None."""
    require_plotly()
    panels = [*report.panels, *(create_costs_report(costs).panels if costs else ())]
    plottable = [panel for panel in panels if not isinstance(panel, Listing)]
    matches = [
        panel for panel in plottable if title is None or title.lower() == panel.title.lower()
    ]
    if not plottable:
        raise UsageError("This result has nothing to plot.")
    if not matches:
        titles = [panel.title for panel in plottable]
        hint = suggestion(str(title), titles)
        raise UsageError(f"There is no plot {title!r}; the plots are {titles}.{hint}")
    panel = matches[0]
    figure = Figure(_create_figure(panel, report))
    heading = {"text": literal(panel.title), "subtitle": {"text": literal(panel.note, 300)}}
    return figure.update_layout(template=PLOTLY_TEMPLATE, title=heading, margin={"t": 80})


def _create_figure(panel: Panel, report: Report) -> Any:
    match panel:
        case Chart():
            return panel.figure
        case Diagram():
            return _create_icicle_figure(panel)
        case Scatter() | Graph():
            listing = next(each for each in report.panels if isinstance(each, Listing))
            return create_linked_figure(panel, listing.rows)
    raise TypeError(f"Cannot plot a {type(panel).__name__}.")


def _create_icicle_figure(diagram: Diagram) -> dict[str, Any]:
    """Return an icicle chart in which the width of a node is proportional to its row count."""
    nodes, colors = diagram.nodes[:_MAX_PLOTTED_NODES], class_colors(len(diagram.classes))
    trace = {
        "type": "icicle",
        "ids": [str(index) for index in range(len(nodes))],
        "parents": ["" if node.parent < 0 else str(node.parent) for node in nodes],
        "labels": [literal(node.condition) for node in nodes],
        "values": [node.rows for node in nodes],
        "text": [
            f"{literal(diagram.classes[node.prediction])}: "
            f"{node.counts.get(node.prediction, 0):,} of {node.rows:,}"
            for node in nodes
        ],
        "hoverinfo": "label+text",
        "marker": {"colors": [colors[node.prediction] for node in nodes]},
        "branchvalues": "total",
        "tiling": {"orientation": "v"},
        "sort": False,
        "maxdepth": 5,
    }
    return {"data": [trace], "layout": {"height": 520}}
