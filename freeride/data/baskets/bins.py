"""The bins of numeric columns in the layout `table`, and the labels of their items."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from freeride.buffers import from_strings
from freeride.chunks import Column
from freeride.data.arrow_types import is_text_type

#: The label of a bin. The groups are its edges, or None where it is unbounded.
BIN_LABEL = re.compile(r"\((?:-inf|([^\s,]+)), (?:([^\s,]+)\]|inf\))")


@dataclass(frozen=True)
class Bins:
    """Bin i holds the values above `edges[i - 1]`, up to and including `edges[i]`."""

    edges: np.ndarray
    labels: list[str]

    @classmethod
    def from_values(cls, column: Column, values: np.ndarray) -> Bins:
        """Return one bin for each of the sorted, distinct `values`."""
        return cls(values, _format_values(values, column.unit))

    @classmethod
    def from_edges(cls, column: Column) -> Bins:
        edges = np.array(column.bin_edges, column.dtype)
        bounds = ["-inf", *_format_values(edges, column.unit)]
        labels = [f"({lower}, {upper}]" for lower, upper in pairwise(bounds)]
        return cls(edges, [*labels, f"({bounds[-1]}, inf)"])

    def find_indexes(self, values: np.ndarray) -> np.ndarray:
        edges = self.edges
        # The float32 0.7 is below the float64 0.7, but both belong in the bin that ends at 0.7.
        if {edges.dtype.name, values.dtype.name} == {"float32", "float64"}:
            with np.errstate(over="ignore"):
                edges, values = edges.astype(np.float32), values.astype(np.float32)
        return np.searchsorted(edges, values)


def compute_quantile_edges(sample: np.ndarray, bin_count: int) -> tuple[float, ...]:
    sample = np.sort(sample)
    ranks = (np.arange(1, bin_count) * len(sample) - 1) // bin_count
    edges = np.unique(sample[ranks])
    # No value is above the maximum, so the last edge moves to the value below it.
    if edges[-1] == sample[-1] > sample[0]:
        below_maximum = sample[np.searchsorted(sample, sample[-1]) - 1]
        edges = np.unique([*edges[:-1], below_maximum])
    return tuple(edges.tolist())


def _format_values(values: np.ndarray, unit: str | None) -> list[str]:
    if unit:
        return list(map(str, values.astype(f"M8[{unit}]")))
    return [str(value + 0).removesuffix(".0") for value in values]  # -0.0 + 0 is 0.0.


class RecoveredColumn(Column):
    """A column inferred from item labels. Its position in the training input is unknown."""


def recover_columns(items: pa.Array) -> tuple[Column, ...] | None:
    """Infer the columns of rules that store no schema. Return None unless all are `name=value`.

    A label names both edges of its bin, so each bin that occurs in `items` is recovered exactly.
    """
    if not len(items) or not is_text_type(items.type) or "=" not in items[0].as_py():
        return None
    values_by_name = defaultdict[str, list[str]](list)
    for item in items.to_pylist():
        name, _, value = item.partition("=")
        if not name or not value:
            return None
        values_by_name[name].append(value)
    return tuple(_recover_column(name, values) for name, values in values_by_name.items())


def _recover_column(name: str, labels: Sequence[str]) -> Column:
    matches = [match for match in map(BIN_LABEL.fullmatch, labels) if match]
    edge_texts = [text for match in matches for text in match.groups() if text]
    if len(matches) == len(labels) and edge_texts:
        for dtype in "int64", "uint64", "float64", "float32", "datetime64":
            with suppress(ValueError, OverflowError):
                column = _create_binned_column(name, np.array(edge_texts, dtype))
                if set(labels) <= set(Bins.from_edges(column).labels):
                    return column
    return RecoveredColumn(name, "category", "int32", from_strings(sorted(labels)))


def _create_binned_column(name: str, edges: np.ndarray) -> Column:
    edges = np.unique(edges)
    if edges.dtype.kind != "M":
        return RecoveredColumn(name, "number", edges.dtype.name, bin_edges=tuple(edges.tolist()))
    unit, ticks = np.datetime_data(edges.dtype)[0], tuple(edges.view(np.int64).tolist())
    return RecoveredColumn(name, "date", "int64", unit=unit, bin_edges=ticks)
