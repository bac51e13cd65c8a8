"""The reports of sequential patterns and rules."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from freeride.buffers import to_numpy
from freeride.formats.batches import BatchSource
from freeride.report import MAX_ROWS, Chart, Listing, Report, bars, class_colors, literal
from freeride.wording import counted
from freeride_plugins.associations.coded_table import CodedTable, take_rows
from freeride_plugins.prefixspan.database import PatternArray

_FLOW_COUNT, _BAR_COUNT = 20, 15
_MAX_FLOW_EVENTS, _MAX_NODE_LABEL_LENGTH = 6, 32

type Row = dict[str, Any]
type Events = tuple[tuple[Any, ...], ...]


def build_report(result: CodedTable) -> Report:
    is_rules, total = len(result.sides) == 2, len(result)
    noun, by = ("rule", "lift") if is_rules else ("pattern", "count")
    rows = result.top(MAX_ROWS, by).to_arrow().to_pylist()
    note = f"The {len(rows):,} of highest {by}, of {total:,} {noun}s." if len(rows) < total else ""
    listed = [{k: v for k, v in row.items() if not k.endswith("_count")} for row in rows]
    panels: list[Chart | Listing] = []
    strongest = rows if is_rules else _find_multi_event_rows(result)
    if flows := [row for row in strongest if row["count"]][:_FLOW_COUNT]:
        flow_note = (
            f"The {counted(len(flows), noun)} of highest {by} with several events, from left to "
            f"right up to event {_MAX_FLOW_EVENTS}. A band is as wide as the highest count in it."
        )
        panels.append(Chart("Flow", build_flow_diagram(flows), wide=True, note=flow_note))
    if ranked := (flows or rows)[:_BAR_COUNT]:
        names = [_format_events(_get_events(row)) for row in ranked]
        values = [row[by] for row in ranked]
        figure = (
            bars(names, values, "lift", ",.2f") if is_rules else bars(names, values, "sequences")
        )
        panels.append(Chart(f"Highest {by}", figure, wide=True))
    thresholds = result.computed_columns
    panels.append(Listing(f"{noun.capitalize()}s", listed, total, thresholds, note=note))
    facts = {f"{noun}s": f"{total:,}", "sequences": f"{result.metadata['sequences']:,}"}
    target = result.metadata["target"].capitalize()
    title = "Sequential rules" if is_rules else f"{target} sequential patterns"
    options = {name: value for name, value in result.options.items() if name != "target"}
    return Report(title, facts, panels, options, result.metadata.get("filters", ()))


def _find_multi_event_rows(patterns: CodedTable) -> list[Row]:
    def select_rows(batch: Any) -> Any:
        offsets, tokens = PatternArray.from_lists(batch["sequence"])
        event_counts = np.add.reduceat(tokens & 1, offsets[:-1])
        return take_rows(batch, np.flatnonzero((event_counts > 1) & (to_numpy(batch["count"]) > 0)))

    rows = BatchSource(lambda: map(select_rows, patterns.read_coded_batches()))
    selected = type(patterns)(rows, patterns.labels, patterns.metadata)
    return selected.top(_FLOW_COUNT).to_arrow().to_pylist()


def _get_events(row: Row) -> Events:
    events = row["sequence"] if "sequence" in row else [*row["antecedent"], row["consequent"]]
    return tuple(map(tuple, events))


def _format_events(events: Events) -> str:
    return " > ".join(" + ".join(map(str, event)) for event in events)


def build_flow_diagram(rows: Sequence[Row]) -> dict[str, Any]:
    """Return a Sankey diagram of the prefix tree of `rows`, so that each path is a pattern."""
    counts: dict[Events, int] = {}
    for row in rows:
        events = _get_events(row)[:_MAX_FLOW_EVENTS]
        for length in range(1, len(events) + 1):
            counts[events[:length]] = max(counts.get(events[:length], 0), row["count"])
    indexes = {prefix: index for index, prefix in enumerate(counts)}
    distinct_events = dict.fromkeys(prefix[-1] for prefix in counts)
    colors = dict(zip(distinct_events, class_colors(len(distinct_events)), strict=True))
    links = [prefix for prefix in counts if len(prefix) > 1]
    trace = {
        "type": "sankey",
        "node": {
            "label": [literal(_format_events(p[-1:]), _MAX_NODE_LABEL_LENGTH) for p in counts],
            "color": [colors[prefix[-1]] for prefix in counts],
            "align": "left",
            "pad": 10,
            "thickness": 14,
            "line": {"width": 0},
            "hoverinfo": "skip",
        },
        "link": {
            "source": [indexes[prefix[:-1]] for prefix in links],
            "target": [indexes[prefix] for prefix in links],
            "value": [counts[prefix] for prefix in links],
            "color": [_to_translucent(colors[prefix[-2]]) for prefix in links],
            "label": [f"{literal(_format_events(p))}: {counts[p]:,} sequences" for p in links],
            "hovertemplate": "%{label}<extra></extra>",
        },
    }
    return {"data": [trace], "layout": {"height": max(260, 80 + 26 * len(rows))}}


def _to_translucent(color: str) -> str:
    red, green, blue = bytes.fromhex(color.removeprefix("#"))
    return f"rgba({red},{green},{blue},0.35)"
