"""The report file: HTML with embedded data, scripts and styles, which loads no other resource."""

import base64
import hashlib
import html
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

lazy from plotly.io.json import to_json_plotly
lazy from plotly.offline import get_plotlyjs

from freeride.formats import format_of, whole_file
from freeride.formats.saved import encode_option
from freeride.report.cells import encode_rows
from freeride.report.contents import Chart, Diagram, Graph, Listing, Panel, Report, Scatter
from freeride.report.costs import create_costs_report
from freeride.report.figures import class_colors
from freeride.report.linked import create_linked_figure
from freeride.report.plots import FONT_FAMILY, PLOTLY_TEMPLATE, require_plotly
from freeride.wording import clipped, visible

FORMATS = (".html", ".htm")
_ASSETS = files("freeride.report") / "assets"
_SCRIPT_NAMES = (
    *("elements.js", "rows.js", "export.js", "filters.js", "listing.js"),
    *("chart.js", "linked.js", "diagram.js", "page.js"),
)
# The conditions of a diagram share this many characters, but each gets at least the minimum.
_MAX_DIAGRAM_TEXT_LENGTH, _MIN_CONDITION_LIMIT = 50_000_000, 500
_NO_COSTS_MESSAGE = (
    "This file does not store the costs of its run. To see them, run with --stats FILE and give "
    "the same option to freeride report, or run with --report FILE."
)


def check_report_path(path: str | Path) -> None:
    """Raise `UsageError` unless `path` has an HTML extension and Plotly is installed."""
    format_of(path, FORMATS)
    require_plotly()


def write_page(
    path: str | Path,
    report: Report,
    costs: Mapping[str, Any] | None,
    plugin: str,
    options: Mapping[str, Any],
    notes: Sequence[str],
    file_name: str,
) -> None:
    data = {
        "sources": _format_sources(costs, file_name),
        "filters": [visible(each) for each in report.filters],
        "plugin": visible(plugin),
        "options": _format_options(options if report.options is None else report.options),
        "notes": [visible(note) for note in notes],
        "result": _encode_section(report),
        "costs": _encode_section(create_costs_report(costs)) if costs else None,
        "noCosts": _NO_COSTS_MESSAGE,
        "template": PLOTLY_TEMPLATE,
    }
    page_script = "\n".join((_ASSETS / name).read_text("utf-8") for name in _SCRIPT_NAMES)
    scripts = [get_plotlyjs(), f'"use strict";\n{page_script}']
    page = Template((_ASSETS / "page.html").read_text("utf-8")).substitute(
        title=html.escape(visible(report.title)),
        version=version("freeride-mining"),
        font=FONT_FAMILY,
        style=(_ASSETS / "page.css").read_text("utf-8"),
        # Without `<`, the data cannot close its script element.
        data=to_json_plotly(data, engine="json").replace("<", "\\u003c"),
        hashes=" ".join(map(_hash_script, scripts)),
        scripts="\n".join(f"<script>{script}</script>" for script in scripts),
    )
    with whole_file(path) as stream:
        stream.write(page.encode())


def _hash_script(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


def _format_sources(costs: Mapping[str, Any] | None, file_name: str) -> list[tuple[str, str]]:
    """Return the names of the run's input and of the result file, where they are known."""
    sources = [("Input", (costs or {}).get("input")), ("Result file", file_name)]
    return [(title, clipped(name, 300)) for title, name in sources if name]


def _format_options(options: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return the name and text of each option that is set, except those that hold row data."""
    formatted = []
    for name, option_value in options.items():
        value = encode_option(option_value)
        if isinstance(value, list) and len(value) <= 10 and name != "label":
            value = ", ".join(map(str, value))
        if not isinstance(value, list) and value is not False and value not in (None, "", {}):
            formatted.append((visible(name).replace("_", "-"), clipped(value, 80)))
    return formatted


def _encode_section(report: Report) -> dict[str, Any]:
    return {
        "title": visible(report.title),
        "facts": [(visible(name), visible(value)) for name, value in report.facts.items()],
        "panels": [
            {"title": visible(panel.title), "note": visible(panel.note), **_encode_panel(panel)}
            for panel in report.panels
        ],
    }


def _encode_panel(panel: Panel) -> dict[str, Any]:
    match panel:
        case Chart():
            return {"kind": "chart", "figure": panel.figure, "wide": panel.wide}
        case Scatter() | Graph():
            kind = "scatter" if isinstance(panel, Scatter) else "graph"
            return {"kind": kind, "figure": create_linked_figure(panel, []), "fields": vars(panel)}
        case Listing():
            return {
                "kind": "listing",
                **encode_rows(panel.rows),
                "total": len(panel.rows) if panel.total is None else panel.total,
                "thresholds": panel.thresholds,
                "wide": True,
            }
        case Diagram():
            return _encode_diagram(panel)
    raise TypeError(f"A report cannot show a {type(panel).__name__}.")


def _encode_diagram(diagram: Diagram) -> dict[str, Any]:
    max_length = max(_MAX_DIAGRAM_TEXT_LENGTH // (len(diagram.nodes) or 1), _MIN_CONDITION_LIMIT)
    nodes = [
        (parent, clipped(condition, max_length), prediction, rows, [*counts.items()], is_truncated)
        for parent, condition, prediction, rows, counts, is_truncated in diagram.nodes
    ]
    return {
        "kind": "diagram",
        "classes": [clipped(name, 200) for name in diagram.classes],
        "colors": class_colors(len(diagram.classes)),
        "nodes": nodes,
        "wide": True,
    }
