"""The report of `pca`: explained variances and loadings."""

import numpy as np

from freeride import Model
from freeride.report import Chart, Report, bars
from freeride_plugins._moments.reports import (
    MAX_CHART_SIZE,
    build_heatmap,
    build_listing,
    get_column_names,
)


def build_report(
    model: Model, loadings: np.ndarray, variances: np.ndarray, ratios: np.ndarray, row_count: int
) -> Report:
    columns = get_column_names(model, loadings.shape[1])
    names = [f"component {index}" for index in range(len(loadings))]
    facts = {
        "components": f"{len(loadings):,}",
        "columns": f"{len(columns):,}",
        "rows": f"{row_count:,}",
        "variance explained": f"{ratios.sum():.1%}",
    }
    figure = bars(names[:MAX_CHART_SIZE], ratios[:MAX_CHART_SIZE].tolist(), "variance", ".1%")
    note = f"The first {MAX_CHART_SIZE} components." * (len(names) > MAX_CHART_SIZE)
    statistics = {"variance": variances, "ratio": ratios}
    loading_note = "The coefficient of each column in each component."
    panels = [
        Chart("Explained variance", figure, note=note),
        build_heatmap("Loadings", loading_note, (names, columns), loadings, loadings, 1),
        build_listing("Components", statistics, columns, loadings),
    ]
    return Report("Principal components", facts, panels)
