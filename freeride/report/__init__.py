"""HTML reports and plots of results.

`Result.report_contents` describes a report with these classes. Figures are plain dictionaries in
Plotly's schema, so writing a report needs only Plotly's JavaScript bundle.
"""

from freeride.report.contents import (
    MAX_ROWS,
    Chart,
    Diagram,
    Graph,
    Listing,
    Node,
    Panel,
    Report,
    Scatter,
)
from freeride.report.figures import PALETTE, bars, class_colors, heatmap, literal, upright_bars

__all__ = [
    "MAX_ROWS",
    "PALETTE",
    "Chart",
    "Diagram",
    "Graph",
    "Listing",
    "Node",
    "Panel",
    "Report",
    "Scatter",
    "bars",
    "class_colors",
    "heatmap",
    "literal",
    "upright_bars",
]
