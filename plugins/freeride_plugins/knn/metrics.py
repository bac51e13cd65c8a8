"""Reduces each metric to a Euclidean search.

For rows of length 1, the cosine distance is half the squared Euclidean distance.
"""

from dataclasses import replace
from typing import Literal

import numpy as np

from freeride import Data, InputError, Matrix
from freeride_plugins._distances.kernels.scaling import normalize_rows
from freeride_plugins._distances.validation import check_values

type Metric = Literal["euclidean", "cosine"]


def map_to_euclidean(data: Data, metric: Metric, source: str) -> Data:
    """Return a view of `data` whose Euclidean distances have the order of `metric`."""
    if metric == "euclidean":
        return data

    def normalize_chunk(chunk: Matrix) -> Matrix:
        check_values(chunk.values, chunk.start, data.columns, source)
        values = normalize_rows(chunk.values)
        if len(zero_rows := np.flatnonzero(np.isnan(values[:, 0]))):
            raise InputError(
                f"Row {chunk.start + zero_rows[0] + 1:,} of {source} is a zero vector, which has "
                "no cosine distance. Remove the row, or use --metric euclidean."
            )
        return replace(chunk, values=values)

    return data.map(normalize_chunk)


def convert_distances(squared_distances: np.ndarray, metric: Metric) -> np.ndarray:
    """Convert the squared Euclidean distances of the mapped rows to `metric`."""
    if metric == "euclidean":
        return np.sqrt(squared_distances)
    return np.minimum(squared_distances / 2, 2)
