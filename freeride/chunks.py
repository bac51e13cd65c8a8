"""The kinds of chunk that `local_reduce` gets from data.

`index` numbers the chunks of the whole input from 0, and `start` is the number of a chunk's first
row. Neither depends on threads, ranks or the budget. The arrays are read-only.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa

from freeride.buffers import take_ranges, to_arrow


@dataclass(frozen=True)
class Column:
    """The name and type of a column of a table or matrix.

    A number keeps its `dtype`: float32, float64, int64 or uint64. A date is an int64 count of the
    `unit` since 1970, named as in `numpy.datetime64`. A category is an int32 index into the sorted
    `categories`, or -1 when it is missing.

    The keyword-only fields record how the column was read. A model stores its columns and its
    predictor passes them back as `expects`, so that new rows are read in the same way.
    """

    name: str
    kind: Literal["number", "date", "category"]
    dtype: str
    categories: pa.Array | None = None
    unit: str | None = None
    _: KW_ONLY
    #: Whether `categories` holds all levels of an ordered categorical, in their declared order.
    ordered: bool = False
    #: The markers that `--missing` gave.
    missing: tuple[str, ...] = ()
    #: The decimal mark that `--decimal` gave.
    decimal: str | None = None
    #: The `strptime` format of dates that were not written in ISO 8601.
    date_format: str | None = None
    #: In the basket layout `table`: the inclusive upper bound of each bin but the last.
    bin_edges: tuple[float, ...] = ()
    #: In `expects`: if false, the input may lack the column, and all its values arrive as missing.
    required: bool = True

    @property
    def has_read_settings(self) -> bool:
        """Whether a model must store more than the type and the categories of this column."""
        return any((self.ordered, self.missing, self.decimal, self.date_format, self.bin_edges))


@dataclass(frozen=True)
class Baskets:
    """Basket i is `items[offsets[i]:offsets[i + 1]]`: distinct indexes into `data.items`."""

    index: int
    start: int
    offsets: np.ndarray  # int64, from 0
    items: np.ndarray  # int32, in no particular order within a basket
    keys: pa.RecordBatch | None = None  # a row for each basket, as `data.keys` describes
    weights: np.ndarray | None = None  # int64, if the plugin has a `weight`

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def take(self, rows: np.ndarray) -> Self:
        offsets, positions = take_ranges(self.offsets, rows)
        keys = None if self.keys is None else self.keys.take(to_arrow(rows))
        items, weights = self.items[positions], _take_optional(self.weights, rows)
        return replace(self, offsets=offsets, items=items, keys=keys, weights=weights)

    @classmethod
    def join(cls, chunks: Sequence[Self]) -> Self:
        lengths = np.concatenate([np.diff(chunk.offsets) for chunk in chunks])
        items = np.concatenate([chunk.items for chunk in chunks])
        keys = [chunk.keys for chunk in chunks if chunk.keys is not None]
        weights = [chunk.weights for chunk in chunks if chunk.weights is not None]
        return cls(
            0,
            0,
            _compute_offsets(lengths),
            items,
            pa.concat_batches(keys) if keys else None,
            np.concatenate(weights) if weights else None,
        )


@dataclass(frozen=True)
class Sequences:
    """Sequence i has the events from `offsets[i]` up to `offsets[i + 1]`, in time order.

    Event j is `items[event_offsets[j]:event_offsets[j + 1]]`: indexes into `data.items`.
    """

    index: int
    start: int
    offsets: np.ndarray  # int64, from 0
    event_offsets: np.ndarray  # int64, from 0
    items: np.ndarray  # int32, distinct and ascending within an event
    times: np.ndarray | None = None  # one for each event, as `data.time` describes
    keys: pa.RecordBatch | None = None  # a row for each sequence, as `data.keys` describes

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def take(self, rows: np.ndarray) -> Self:
        offsets, events = take_ranges(self.offsets, rows)
        event_offsets, positions = take_ranges(self.event_offsets, events)
        keys = None if self.keys is None else self.keys.take(to_arrow(rows))
        arrays = offsets, event_offsets, self.items[positions], _take_optional(self.times, events)
        return type(self)(self.index, self.start, *arrays, keys)

    @classmethod
    def join(cls, chunks: Sequence[Self]) -> Self:
        lengths = np.concatenate([np.diff(chunk.offsets) for chunk in chunks])
        event_sizes = np.concatenate([np.diff(chunk.event_offsets) for chunk in chunks])
        times = [chunk.times for chunk in chunks if chunk.times is not None]
        keys = [chunk.keys for chunk in chunks if chunk.keys is not None]
        return cls(
            0,
            0,
            _compute_offsets(lengths),
            _compute_offsets(event_sizes),
            np.concatenate([chunk.items for chunk in chunks]),
            np.concatenate(times) if times else None,
            pa.concat_batches(keys) if keys else None,
        )


@dataclass(frozen=True)
class Matrix:
    """Rows of finite numbers."""

    index: int
    start: int
    values: np.ndarray  # rows by columns, C-contiguous, float32 or float64
    labels: np.ndarray | None = None  # float64, or int32 indexes into `data.label.categories`
    weights: np.ndarray | None = None  # float64, finite and not negative

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, values=self.values[rows], **_take_row_fields(self, rows))

    @classmethod
    def join(cls, chunks: Sequence[Self]) -> Self:
        values = np.concatenate([chunk.values for chunk in chunks])
        return cls(0, 0, values, **_join_row_fields(chunks))


@dataclass(frozen=True)
class Sparse:
    """Rows in CSR form: row i has the entries from `offsets[i]` up to `offsets[i + 1]`."""

    index: int
    start: int
    offsets: np.ndarray  # int64, from 0
    indices: np.ndarray  # int32 indexes into `data.columns`, ascending within a row
    values: np.ndarray  # finite, float32 or float64
    labels: np.ndarray | None = None  # as in `Matrix`
    weights: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def take(self, rows: np.ndarray) -> Self:
        offsets, entries = take_ranges(self.offsets, rows)
        arrays = offsets, self.indices[entries], self.values[entries]
        return type(self)(self.index, self.start, *arrays, **_take_row_fields(self, rows))

    @classmethod
    def join(cls, chunks: Sequence[Self]) -> Self:
        lengths = np.concatenate([np.diff(chunk.offsets) for chunk in chunks])
        indices = np.concatenate([chunk.indices for chunk in chunks])
        values = np.concatenate([chunk.values for chunk in chunks])
        return cls(0, 0, _compute_offsets(lengths), indices, values, **_join_row_fields(chunks))


@dataclass(frozen=True)
class Table:
    """One array, perhaps strided, for each of `data.columns`.

    A missing float is NaN and a missing category -1. Integers and dates have no such value, so
    `missing` holds a boolean mask for each of those columns with missing values here, or None.
    """

    index: int
    start: int
    rows: int
    columns: tuple[np.ndarray, ...]
    missing: tuple[np.ndarray | None, ...]
    labels: np.ndarray | None = None  # float64, or int32 indexes into `data.label.categories`
    weights: np.ndarray | None = None  # float64, finite and not negative

    def __len__(self) -> int:
        return self.rows

    def take(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            rows=len(rows),
            columns=tuple(column[rows] for column in self.columns),
            missing=tuple(_take_optional(mask, rows) for mask in self.missing),
            **_take_row_fields(self, rows),
        )

    @classmethod
    def join(cls, chunks: Sequence[Self]) -> Self:
        lengths = [len(chunk) for chunk in chunks]
        columns = zip(*(chunk.columns for chunk in chunks), strict=True)
        masks = zip(*(chunk.missing for chunk in chunks), strict=True)
        return cls(
            0,
            0,
            sum(lengths),
            tuple(np.concatenate(parts) for parts in columns),
            tuple(_join_masks(parts, lengths) for parts in masks),
            **_join_row_fields(chunks),
        )


type Chunk = Baskets | Sequences | Matrix | Sparse | Table


def _compute_offsets(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def _take_optional(array: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if array is None else array[rows]


def _take_row_fields(chunk: Matrix | Sparse | Table, rows: np.ndarray) -> dict[str, Any]:
    return {name: _take_optional(getattr(chunk, name), rows) for name in ("labels", "weights")}


def _join_row_fields(chunks: Sequence[Matrix | Sparse | Table]) -> dict[str, Any]:
    return {
        name: np.concatenate([getattr(chunk, name) for chunk in chunks])
        for name in ("labels", "weights")
        if getattr(chunks[0], name) is not None
    }


def _join_masks(masks: Sequence[np.ndarray | None], lengths: list[int]) -> np.ndarray | None:
    if all(mask is None for mask in masks):
        return None
    return np.concatenate(
        [
            np.zeros(length, bool) if mask is None else mask
            for mask, length in zip(masks, lengths, strict=True)
        ]
    )
