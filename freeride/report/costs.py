"""The report section for the costs that `freeride.formats.costs` summarizes."""

from collections.abc import Mapping
from typing import Any

from freeride.errors import InputError
from freeride.report.contents import Chart, Report
from freeride.report.figures import PALETTE, bars, literal

_BYTE_LABELS = {
    "bytes_read": "read",
    "bytes_spilled": "spilled",
    "bytes_communicated": "communicated",
    "peak_memory": "peak memory",
}
_PHASE_COLORS = {
    "reading": PALETTE[2],
    "local reduction": PALETTE[0],
    "waiting": "#c3cad6",
    "communication": PALETTE[1],
    "between passes": PALETTE[4],
}


def create_costs_report(costs: Mapping[str, Any]) -> Report:
    try:
        facts = {"time": _format_duration(costs["seconds"])}
        facts |= {name: f"{costs[name]:,}" for name in ("passes", "ranks", "threads")}
        facts |= {title: _format_size(costs[name]) for name, title in _BYTE_LABELS.items()}
        return Report("What the run cost", facts, [_create_pass_chart(costs)])
    except (ValueError, KeyError, TypeError, OverflowError) as error:
        raise InputError("The costs saved with this result are damaged.") from error


def _create_pass_chart(costs: Mapping[str, Any]) -> Chart:
    titles, rows = ["open the input"], [[costs["opening_seconds"], 0, 0, 0, 0]]
    for title, seconds, reading, reducing, communication in costs["bars"]:
        waiting = max(seconds - reading - reducing - communication, 0)
        titles.append(title)
        rows.append([reading, reducing, waiting, communication, 0])
    titles.append("between passes")
    rows.append([0, 0, 0, 0, max(costs["seconds"] - sum(map(sum, rows)), 0)])
    figure = bars(titles, [sum(row) for row in rows], "seconds")
    figure["data"] = [
        {
            "type": "bar",
            "orientation": "h",
            "name": name,
            "x": list(seconds),
            "marker": {"color": color},
            "hovertext": [
                f"{literal(title)}<br>{name}: {_format_duration(each)}"
                for title, each in zip(titles, seconds, strict=True)
            ],
            "hoverinfo": "text",
        }
        for (name, color), seconds in zip(
            _PHASE_COLORS.items(), zip(*rows, strict=True), strict=True
        )
    ]
    legend = {"orientation": "h", "traceorder": "normal", "x": 0, "y": 1, "yanchor": "bottom"}
    figure["layout"] |= {"barmode": "stack", "legend": legend, "height": 130 + 18 * len(rows)}
    note = "The time of an average worker. Communication includes merging the threads' copies."
    return Chart("Pass by pass", figure, wide=True, note=note)


def _format_duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:,.1f} s"


def _format_size(byte_count: int) -> str:
    power = min((len(str(byte_count)) - 1) // 3, 4)
    size, unit = byte_count / 1000**power, ("B", "kB", "MB", "GB", "TB")[power]
    return f"{size:.1f} {unit}" if power and size < 100 else f"{size:,.0f} {unit}"
