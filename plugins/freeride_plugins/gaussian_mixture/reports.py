"""The report of `gaussian-mixture`: weights, and the means relative to the whole input."""

import numpy as np

from freeride import Model
from freeride.report import Chart, Report, bars
from freeride_plugins._moments.reports import (
    MAX_CHART_SIZE,
    build_heatmap,
    build_listing,
    get_column_names,
)

_MAX_Z_SCORE = 3


def build_report(
    model: Model,
    facts: dict[str, str],
    weights: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
) -> Report:
    columns = get_column_names(model, means.shape[1])
    order = np.argsort(-weights, kind="stable")
    names = [f"component {index}" for index in order]
    offsets = means - np.average(means, 0, weights)
    total_variances = np.average(variances + np.square(offsets), 0, weights)
    z_scores = offsets / np.sqrt(total_variances)
    largest = weights[order[:MAX_CHART_SIZE]].tolist()
    note = f"The {MAX_CHART_SIZE} largest components." * (len(names) > MAX_CHART_SIZE)
    mean_note = "Numbers are means. Colours show their distance from the column's mean."
    panels = [
        Chart("Weights", bars(names[:MAX_CHART_SIZE], largest, "weight", ".1%"), note=note),
        build_heatmap(
            "Means", mean_note, (names, columns), means[order], z_scores[order], _MAX_Z_SCORE
        ),
        build_listing("Component means", {"weight": weights}, columns, means),
        build_listing("Standard deviations", {}, columns, np.sqrt(variances)),
    ]
    return Report("Gaussian mixture", facts, panels)
