"""The panels that show a matrix with a column for each feature."""

from collections.abc import Mapping, Sequence

import numpy as np

from freeride import Model
from freeride.report import Chart, Listing, heatmap

MAX_CHART_SIZE = 40
_MAX_LISTED_COLUMNS, _MAX_LISTED_ROWS = 100, 1000
_DIVERGING_SCALE = ((0, "#4f86e6"), (0.5, "#f7f8fb"), (1, "#f08c2e"))


def get_column_names(model: Model, width: int) -> list[str]:
    return [column.name for column in model.input_columns] or [*map(str, range(1, width + 1))]


def build_heatmap(
    title: str,
    note: str,
    names: tuple[Sequence[str], Sequence[str]],
    values: np.ndarray,
    shades: np.ndarray,
    max_shade: float,
) -> Chart:
    """Chart the first rows of `values`, in the columns with the largest `shades`.

    `names` holds the names of the rows and of the columns.
    """
    row_names, column_names = names
    shades = shades[:MAX_CHART_SIZE]
    columns = np.sort(np.argsort(-np.abs(shades).max(0), kind="stable")[:MAX_CHART_SIZE])
    figure = heatmap(
        row_names[:MAX_CHART_SIZE],
        [column_names[index] for index in columns],
        shades[:, columns].round(3).tolist(),
        [[f"{value:.3g}" for value in row] for row in values[:MAX_CHART_SIZE, columns].tolist()],
        colorscale=_DIVERGING_SCALE,
        zmin=-max_shade,
        zmax=max_shade,
        textfont={"color": "#1b2333"},
    )
    if max(values.shape) > MAX_CHART_SIZE:
        note += (
            f" It shows {len(shades)} of {len(values):,} components and "
            f"{len(columns)} of {len(column_names):,} columns."
        )
    return Chart(title, figure, wide=len(columns) > 8, note=note)


def build_listing(
    title: str, statistics: Mapping[str, np.ndarray], names: Sequence[str], values: np.ndarray
) -> Listing:
    """List a row for each component: its index, its `statistics`, and its row of `values`."""
    columns = {"component": np.arange(len(values)), **statistics}
    for name, column in zip(names[:_MAX_LISTED_COLUMNS], values.T, strict=False):
        while name in columns:
            name += "_"
        columns[name] = column
    rows = [
        {name: column[index].item() for name, column in columns.items()}
        for index in range(min(len(values), _MAX_LISTED_ROWS))
    ]
    is_truncated = len(names) > _MAX_LISTED_COLUMNS
    note = f"The first {_MAX_LISTED_COLUMNS} of {len(names):,} columns." * is_truncated
    return Listing(title, rows, len(values), note=note)
