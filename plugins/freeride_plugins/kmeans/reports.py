"""The report of k-means: cluster sizes, and the centers relative to the column means."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from freeride.report import Chart, Report, bars, heatmap
from freeride.report.tables import first_rows

_MAX_CLUSTERS, _MAX_COLUMNS = 40, 40
_DIVERGING_SCALE = ((0, "#4f86e6"), (0.5, "#f7f8fb"), (1, "#f08c2e"))
# The color range is fixed, so that a small cluster of outliers cannot fade all other cells.
_MAX_Z_SCORE = 3


class ClusterSummary(Protocol):
    """The members of `Clusters` that a report reads."""

    @property
    def centers(self) -> np.ndarray: ...
    @property
    def columns(self) -> Sequence[str]: ...
    @property
    def sizes(self) -> np.ndarray: ...
    @property
    def weights(self) -> np.ndarray: ...
    @property
    def inertia(self) -> float: ...
    @property
    def metadata(self) -> Mapping[str, Any]: ...

    def batches(self) -> Iterator[pa.RecordBatch]: ...


def build_report(clusters: ClusterSummary) -> Report:
    sizes = clusters.sizes
    largest = np.argsort(-sizes, kind="stable")[:_MAX_CLUSTERS]
    names = [f"cluster {index}" for index in largest]
    note = f"The {len(largest)} largest of {len(sizes):,} clusters." * (len(largest) < len(sizes))
    facts = {
        "clusters": f"{len(sizes):,}",
        "rows": f"{sizes.sum():,.0f}",
        "inertia": _format_number(clusters.inertia),
        "iterations": f"{clusters.metadata['passes']:,}",
        "converged": "yes" if clusters.metadata["converged"] else "no",
    }
    panels = [
        Chart("Cluster sizes", bars(names, sizes[largest].tolist(), "rows"), note=note),
        _build_profile_chart(clusters, largest, names),
        first_rows(clusters.batches, "Centers"),
    ]
    return Report("k-means clusters", facts, panels)


def _build_profile_chart(
    clusters: ClusterSummary, cluster_indices: np.ndarray, names: list[str]
) -> Chart:
    centers, columns, sizes = clusters.centers, clusters.columns, clusters.weights
    offsets = centers - np.average(centers, 0, sizes)
    # The offsets of a constant column are the rounding error of its mean.
    offsets[np.abs(offsets) <= 1e-12 * np.abs(centers)] = 0
    has_deviations = "standard_deviations" in clusters.metadata
    deviations = np.array(clusters.metadata["standard_deviations"] if has_deviations else 1.0)
    z_scores = offsets / np.where(deviations > 0, deviations, np.inf)
    explained_variances = np.average(np.square(z_scores), 0, sizes)
    column_indices = np.sort(np.argsort(-explained_variances, kind="stable")[:_MAX_COLUMNS])
    cells = np.ix_(cluster_indices, column_indices)
    figure = heatmap(
        names,
        [columns[index] for index in column_indices],
        (z_scores[cells] * has_deviations).round(3).tolist(),
        [[*map(_format_number, center)] for center in centers[cells].tolist()],
        colorscale=_DIVERGING_SCALE,
        zmin=-_MAX_Z_SCORE,
        zmax=_MAX_Z_SCORE,
        showscale=has_deviations,
        colorbar={
            "title": {"text": "standard deviations from the mean", "side": "top"},
            "orientation": "h",
            "thickness": 10,
            "outlinewidth": 0,
            "dtick": 1,
        },
        textfont={"color": "#1b2333"},
    )
    if has_deviations:
        note = "Numbers are centers. Colours show their distance from the column's mean."
        figure["layout"]["height"] += 60
        for texts, scores in zip(figure["data"][0]["hovertext"], z_scores[cells], strict=True):
            for index, score in enumerate(scores):
                texts[index] += f"<br>{score:+.2f} standard deviations"
    else:
        note = "Colours need standard deviations, which this result lacks. Run kmeans again."
    if len(column_indices) < len(columns):
        note += f" The {_MAX_COLUMNS} of {len(columns):,} columns in which the centers differ most."
    return Chart("Center profiles", figure, wide=len(column_indices) > 8, note=note)


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e10 else f"{value:.3g}"
