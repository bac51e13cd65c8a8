"""The cells of a node's histogram: the bins of all columns, concatenated.

A bin is what the SPIES paper and `--intervals` call an interval, or else one category.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from freeride import Column, Data
from freeride_plugins.trees.keys import decode_keys, encode_keys
from freeride_plugins.trees.splits import MAX_KEY

#: Bin indexes have 16 bits, and isolating a frequent value takes two bins.
MAX_BIN_COUNT = 30_000
#: Maps a column's sorted sample of keys, its dtype and a bin count to its bin edges.
type BinningStrategy = Callable[[np.ndarray, str, int], np.ndarray]


class BinMapper:
    """An edge is the greatest key of a bin. A column's last cell holds its missing values."""

    def __init__(self, columns: Sequence[Column], edges: Sequence[np.ndarray | None]) -> None:
        #: By column; None for an unordered one. The last bin of a column has no edge.
        self.edges = edges
        self.is_float = [column.dtype.startswith("float") for column in columns]
        self.is_unordered = np.array([column_edges is None for column_edges in edges], bool)
        upper_bounds = [
            np.zeros(len(column.categories or ()) + 1, np.uint64)
            if column_edges is None
            else np.append(column_edges, [MAX_KEY, MAX_KEY])
            for column, column_edges in zip(columns, edges, strict=True)
        ]
        cell_counts = [len(bounds) for bounds in upper_bounds]
        self.cell_count = sum(cell_counts)
        self.first_cells = np.append(0, np.cumsum(cell_counts))
        self.cell_columns = np.repeat(np.arange(len(columns)), cell_counts)
        self.upper_bounds = np.concatenate(upper_bounds)
        #: The cells that can hold only one value, so that no split lies inside them.
        self.is_single_valued = self.is_unordered[self.cell_columns]
        self.is_single_valued[1:] |= np.diff(self.upper_bounds) == 1
        self.is_single_valued[self.first_cells[:-1]] = self.is_unordered
        self.is_single_valued[self.first_cells[1:] - 1] = True


def choose_bin_count(data: Data, cell_width: int) -> int:
    """More bins leave fewer points to collect, but make every node's histogram larger.

    A bin's lower bound is loose by about rows / bins², in rows. Even where no column separates the
    classes, the best split saves a few rows' loss, so a square root lets the bounds prune there.
    """
    bin_bytes = 8 * cell_width * max(len(data.columns), 1)
    max_count = min(2048, (1 << 20) // bin_bytes, data.resources.count_fitting(bin_bytes, 1 / 32))
    return max(16, min(math.isqrt(2 * data.rows), max_count))


def compute_quantile_edges(sample: np.ndarray, dtype: str, bin_count: int) -> np.ndarray:
    """Cut bins of equal counts. A value that is frequent enough to fill a bin gets its own."""
    distinct = _deduplicate_sorted(sample)
    if len(distinct) <= bin_count:
        return _merge_edges(distinct, distinct)
    step = len(sample) // bin_count
    indexes = np.arange(1, bin_count) * len(sample) // bin_count
    is_frequent = sample[step:] == sample[:-step]
    return _merge_edges(sample[indexes], _deduplicate_sorted(sample[step:][is_frequent]))


def compute_equal_width_edges(sample: np.ndarray, dtype: str, bin_count: int) -> np.ndarray:
    values = decode_keys(sample, dtype)
    values = values[np.isfinite(values)]
    if len(_deduplicate_sorted(values)) <= bin_count:
        return compute_quantile_edges(sample, dtype, bin_count)
    low, high = values[[0, -1]].tolist()
    if values.dtype.kind == "f":
        fractions = np.arange(1, bin_count) / bin_count
        edges = low * (1 - fractions) + high * fractions
    else:
        integers = [low + (high - low) * i // bin_count for i in range(1, bin_count)]
        edges = np.array(integers, values.dtype)
    return _merge_edges(encode_keys(edges), sample[:0])


def _deduplicate_sorted(values: np.ndarray) -> np.ndarray:
    is_last = values[:-1] != values[1:]
    return np.append(values[:-1][is_last], values[-1:])


def _merge_edges(edges: np.ndarray, isolated_keys: np.ndarray) -> np.ndarray:
    """Return `edges` with those that give each of `isolated_keys` a bin of its own."""
    edges = np.concatenate([edges, isolated_keys, isolated_keys - np.uint64(1)])
    edges = _deduplicate_sorted(np.sort(edges))
    return edges[edges != MAX_KEY]
