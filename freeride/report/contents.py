"""The components of a report. All strings are plain text, except in figures: see `literal`."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

#: The number of rows up to which a page should hold a whole result.
MAX_ROWS = 100_000


@dataclass
class Panel:
    title: str
    _: KW_ONLY
    #: A sentence under the title, which should state what the panel omits.
    note: str = ""


@dataclass
class Chart(Panel):
    #: A Plotly figure, or a mapping with its `data` and `layout`.
    figure: Any
    #: Whether the chart takes the full page width instead of half.
    wide: bool = False


@dataclass
class Listing(Panel):
    """A table that can be searched, sorted, and filtered by list element."""

    rows: Sequence[Mapping[str, Any]]
    #: The total row count, if `rows` is a subset.
    total: int | None = None
    #: The numeric columns for which the page offers a minimum.
    thresholds: Sequence[str] = ()


@dataclass
class Scatter(Panel):
    """A dot for each row of the report's first `Listing` that passes the page's filters.

    `x`, `y` and `color` name columns of finite numbers. Clicking a dot shows its rows.
    """

    x: str
    y: str
    color: str
    log_x: bool = False


@dataclass
class Graph(Panel):
    """Like `Scatter`, but joins the `count` rows of highest `color` to their items.

    `left` and `right` name list columns; `color` and `size`, columns of finite numbers.
    """

    left: str
    right: str
    color: str
    size: str
    count: int = 20


class Node(NamedTuple):
    #: The index of the parent, which precedes this node; -1 for the root.
    parent: int
    #: The split condition that leads from the parent to this node.
    condition: str
    #: The index of the class that it predicts.
    prediction: int
    rows: int
    #: Row counts by class index. Rare classes may be omitted.
    counts: Mapping[int, int]
    #: Whether it has children that are not shown.
    cut: bool = False


@dataclass
class Diagram(Panel):
    """A classification tree with collapsible nodes."""

    classes: Sequence[str]
    nodes: Sequence[Node]


@dataclass
class Report:
    title: str
    #: Summary values, by name.
    facts: Mapping[str, str] = field(default_factory=dict)
    #: The first chart or diagram is the one that `plot()` returns.
    panels: Sequence[Panel] = ()
    #: The options to list under the title. Default: all options of the run.
    options: Mapping[str, Any] | None = None
    #: Descriptions of the filters that selected these rows from the run's result.
    filters: Sequence[str] = ()
