"""Converts top-k buffers to the rows of the result."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from freeride import UsageError
from freeride.buffers import to_arrow, to_lists
from freeride_plugins.knn.kernels import top_k
from freeride_plugins.knn.metrics import Metric, convert_distances


@dataclass(frozen=True)
class RecordBuilder:
    k: int
    #: 0 if the input has no label.
    class_count: int
    metric: Metric
    #: Whether row i is left out of the neighbours of query i.
    excludes_self: bool

    @property
    def search_k(self) -> int:
        """The number of rows to find for each query."""
        return self.k + self.excludes_self

    def build_batch(self, buffers: np.ndarray, first_query: int) -> pa.RecordBatch:
        """Return a row for each of `buffers`, which this sorts in place."""
        nearest, query_count = top_k.select_nearest(buffers, self.search_k), len(buffers)
        query_indexes = np.arange(first_query, first_query + query_count)
        if self.excludes_self:
            nearest = _remove_self(nearest, query_indexes)
        distances = convert_distances(nearest["distance"], self.metric)
        offsets = np.arange(query_count + 1, dtype=np.int32) * self.k
        columns = {
            "query": to_arrow(query_indexes),
            "indices": to_lists(offsets, to_arrow(nearest["row"].ravel())),
            "distances": to_lists(offsets, to_arrow(distances.ravel())),
        }
        if self.class_count:
            labels = top_k.find_majority_labels(nearest["label"], self.class_count)
            columns["prediction"] = to_arrow(labels)
        return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))

    def build_empty_batch(self) -> pa.RecordBatch:
        return self.build_batch(top_k.create_buffers(0, self.search_k), 0)


def _remove_self(nearest: np.ndarray, query_indexes: np.ndarray) -> np.ndarray:
    """Return `nearest` without each query's own row."""
    is_self = nearest["row"] == query_indexes[:, None]
    # Earlier duplicates may have displaced the row itself. The last of them is then removed.
    is_self[:, -1] |= ~is_self.any(1)
    self_distances: np.ndarray = nearest["distance"][is_self]
    mismatches = query_indexes[self_distances > 0]
    if len(mismatches):
        raise UsageError(
            f"--exclude-self needs each query to be the input row of the same number, but row "
            f"{mismatches[0] + 1:,} differs. Omit --queries to search for every input row."
        )
    return nearest[~is_self].reshape(len(nearest), nearest.shape[1] - 1)
