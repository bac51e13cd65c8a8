"""Splits as the kernels report them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from freeride.buffers import take_ranges

SPLIT_DTYPE = np.dtype(
    [
        # The node that is split. A negative number -1 - (2j + side) is a child of split j here.
        ("node", np.int64),
        ("column", np.int64),
        # Orders the splits of one column. For a threshold: the rows with a value that go left.
        ("position", np.int64),
        # Where missing values go: 1 left, 0 right, and -1 if the node has none.
        ("missing_side", np.int64),
        # The keys on both sides of a threshold. `low_key` is MAX_KEY if only missing values go
        # right.
        ("low_key", np.uint64),
        ("high_key", np.uint64),
        # The histogram cells that hold those keys, while the keys are unknown; else -1.
        ("low_cell", np.int64),
        ("high_cell", np.int64),
        ("subset_size", np.int64),
        ("gain", np.float64),
    ]
)
MAX_KEY = np.uint64(2**64 - 1)
#: A bin that may hold a split whose loss is as low as `lower_bound`.
CANDIDATE_DTYPE = np.dtype([("bin_id", np.int64), ("lower_bound", np.float64)])
KEY_RANGE_DTYPE = np.dtype([("bin_id", np.int64), ("min_key", np.uint64), ("max_key", np.uint64)])


@dataclass(frozen=True)
class Splits:
    """If these are all splits of a tree, the children of split j are nodes 2j + 1 and 2j + 2."""

    #: Of SPLIT_DTYPE.
    records: np.ndarray
    #: Of the children; shape (splits, 2, cell width).
    statistics: np.ndarray
    #: The category codes that go left, split after split.
    subsets: np.ndarray

    def __len__(self) -> int:
        return len(self.records)

    @classmethod
    def create_empty(cls, cell_width: int) -> Self:
        statistics = np.empty((0, 2, cell_width), np.int64)
        return cls(np.empty(0, SPLIT_DTYPE), statistics, np.empty(0, np.int32))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join `parts`, and resolve negative node numbers to positions in the result."""
        records = concatenate_records([part.records for part in parts])
        lengths = [len(part) for part in parts]
        offsets, nodes = np.repeat(np.cumsum(lengths) - lengths, lengths), records["node"]
        nodes[:] = np.where(nodes < 0, 2 * offsets - nodes, nodes)
        statistics = np.concatenate([part.statistics for part in parts])
        return cls(records, statistics, np.concatenate([part.subsets for part in parts]))

    @property
    def child_statistics(self) -> np.ndarray:
        """Shape (children, cell width)."""
        return self.statistics.reshape(-1, self.statistics.shape[2])

    @property
    def subset_offsets(self) -> np.ndarray:
        return np.append(0, np.cumsum(self.records["subset_size"]))

    def take(self, indexes: np.ndarray) -> Self:
        subsets = self.subsets
        if len(subsets):
            subsets = subsets[take_ranges(self.subset_offsets, indexes)[1]]
        return type(self)(self.records.take(indexes), self.statistics[indexes], subsets)


def concatenate_records(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Concatenate structured arrays as plain words, which is much faster than field by field."""
    return np.concatenate([array.view(np.int64) for array in arrays]).view(arrays[0].dtype)
