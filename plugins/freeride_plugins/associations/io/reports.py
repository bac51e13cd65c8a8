"""The reports of itemsets and rules."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from freeride.buffers import offsets_of
from freeride.report import (
    MAX_ROWS,
    Chart,
    Graph,
    Listing,
    Panel,
    Report,
    Scatter,
    bars,
    upright_bars,
)
from freeride.wording import counted
from freeride_plugins.associations.coded_table import CodedTable

_BAR_COUNT, _GRAPH_RULE_COUNT = 15, 20
_MEASURES = ("support", "confidence", "lift")
# Above this ratio of the highest support to the lowest, the support axis is logarithmic.
_MAX_LINEAR_RATIO = 20
_FILTER_ADVICE = "To see the others, use the filter options of freeride report."

Row = dict[str, Any]


def build_report(result: CodedTable) -> Report:
    report = (_build_rule_report if len(result.sides) == 2 else _build_itemset_report)(result)
    hidden_options = ("target",) if result.options.get("significance") else ("target", "correction")
    report.options = {
        name: value for name, value in result.options.items() if name not in hidden_options
    }
    report.filters = result.metadata.get("filters", ())
    return report


def _build_itemset_report(itemsets: CodedTable) -> Report:
    total, target = len(itemsets), itemsets.metadata["target"]
    lengths: Counter[int] = Counter()
    for batch in itemsets.read_coded_batches():
        lengths.update(dict(enumerate(np.bincount(np.diff(offsets_of(batch["items"]))).tolist())))
    lengths = +lengths
    rows = _get_top_rows(itemsets, MAX_ROWS, "count")
    facts = {"itemsets": f"{total:,}", "baskets": f"{itemsets.metadata['baskets']:,}"}
    note = f"The {len(rows):,} most frequent of {total:,} itemsets. {_FILTER_ADVICE}"
    listing = Listing("Itemsets", rows, total, ["support"], note=note * (len(rows) < total))
    panels: list[Panel] = [listing]
    if rows:
        facts |= {
            "longest": counted(max(lengths), "item"),
            "highest support": f"{rows[0]['support']:.1%}",
        }
        distinct_lengths, counts = zip(*sorted(lengths.items()), strict=True)
        by_length = upright_bars(distinct_lengths, counts, "items", "itemsets")
        by_length["data"][0] |= {"texttemplate": "%{y:,}", "textposition": "auto"}
        panels[:0] = [_build_count_chart("Most frequent", rows), Chart("By length", by_length)]
        multi_item_rows = [row for row in rows if len(row["items"]) > 1]
        if multi_item_rows and multi_item_rows[:_BAR_COUNT] != rows[:_BAR_COUNT]:
            panels.insert(1, _build_count_chart("Most frequent together", multi_item_rows))
    return Report(f"{target.capitalize()} itemsets", facts, panels)


def _build_count_chart(title: str, rows: Sequence[Row]) -> Chart:
    names = [" + ".join(map(str, row["items"])) for row in rows[:_BAR_COUNT]]
    return Chart(title, bars(names, [row["count"] for row in rows[:_BAR_COUNT]], "baskets"))


def _build_rule_report(rules: CodedTable) -> Report:
    total = len(rules)
    if total <= MAX_ROWS:
        rows, note = _get_top_rows(rules, MAX_ROWS, "lift"), ""
    else:
        count = MAX_ROWS // len(_MEASURES)
        selected = {
            (tuple(row["antecedent"]), tuple(row["consequent"])): row
            for by in reversed(_MEASURES)
            for row in _get_top_rows(rules, count, by)
        }
        rows = sorted(selected.values(), key=lambda row: -row["lift"])
        note = (
            f"{len(rows):,} of {total:,} rules: the {count:,} best by each of lift, confidence "
            f"and support. {_FILTER_ADVICE}"
        )
    facts = {"rules": f"{total:,}", "baskets": f"{rules.metadata['baskets']:,}"}
    panels: list[Panel] = [Listing("Rules", rows, total, _MEASURES, note=note)]
    if rows:
        for name, number_format in zip(_MEASURES, (".1%", ".1%", ",.2f"), strict=True):
            facts[f"highest {name}"] = format(max(row[name] for row in rows), number_format)
        supports = [row["support"] for row in rows]
        log_x = max(supports) > _MAX_LINEAR_RATIO * min(supports)
        scatter_note = f"{note} Click a dot to list its rules.".lstrip()
        graph_note = f"Up to {_GRAPH_RULE_COUNT} of highest lift. Larger dots have more support."
        panels[:0] = [
            Scatter("Support and confidence", *_MEASURES, log_x, note=scatter_note),
            Graph(
                "Strongest rules",
                left="antecedent",
                right="consequent",
                color="lift",
                size="support",
                count=_GRAPH_RULE_COUNT,
                note=graph_note,
            ),
        ]
    return Report("Association rules", facts, panels)


def _get_top_rows(result: CodedTable, count: int, by: str) -> list[Row]:
    """Return the `count` best rows, without the counts of a rule's sides."""
    table = result.top(count, by).to_arrow()
    names = [name for name in table.column_names if not name.endswith("_count")]
    return table.select(names).to_pylist()
