"""The pass that finds the rows farthest from their nearest centers."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from freeride import Column, Into, Matrix, hookimpl
from freeride_plugins._distances.kernels.targets import Targets
from freeride_plugins.kmeans.assignment import assign_chunk


@dataclass
class TopKRows:
    """The `k` rows with the highest positive keys, highest first. Ties go to the lowest index."""

    former_fields: ClassVar = "most", "keys", "numbers", "values"

    k: int
    keys: np.ndarray
    row_indexes: np.ndarray
    values: np.ndarray

    @classmethod
    def create_empty(cls, k: int, width: int) -> TopKRows:
        # Concatenation promotes float32 to the dtype of the rows.
        return cls(k, np.empty(0), np.empty(0, np.int64), np.empty((0, width), np.float32))

    @property
    def threshold(self) -> float:
        """An upper bound on the keys of the excluded rows."""
        return float(self.keys[-1]) if len(self.keys) == self.k else 0

    def merge_chunk(self, chunk: Matrix, keys: np.ndarray) -> TopKRows:
        threshold = self.threshold
        if not threshold and len(keys) > self.k:
            threshold = np.partition(keys, -self.k)[-self.k]
        rows = np.flatnonzero(keys >= threshold if threshold else keys)
        return self.merge(TopKRows(self.k, keys[rows], chunk.start + rows, chunk.values[rows]))

    def merge(self, other: TopKRows) -> TopKRows:
        keys = np.concatenate([self.keys, other.keys])
        row_indexes = np.concatenate([self.row_indexes, other.row_indexes])
        # Complex numbers sort as pairs, and a stable sort is fast on nearly sorted input.
        order = np.argsort(row_indexes * 1j - keys, kind="stable")[: self.k]
        values = np.concatenate([self.values, other.values])
        return TopKRows(self.k, keys[order], row_indexes[order], values.take(order, 0))


@dataclass
class FindFarthestRows:
    """Fills a `TopKRows` named `leaders`, the name under which checkpoints store it."""

    centers: Targets
    columns: tuple[Column, ...]

    @hookimpl
    def local_reduce(self, chunk: Matrix, into: Into) -> None:
        if assignment := assign_chunk(chunk, self.centers, self.columns, into.cancel):
            keys = assignment.distances
            if chunk.weights is not None:
                keys = np.where(chunk.weights > 0, keys, 0)
            into.leaders = into.leaders.merge_chunk(chunk, keys)

    @hookimpl
    def merge(self, left: TopKRows, right: TopKRows) -> TopKRows:
        return left.merge(right)
