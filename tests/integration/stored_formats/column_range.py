"""A user plugin with a dataclass total. Do not edit: checkpoints record its file digest."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from freeride import Keep, Pass, Sum, TableResult, Zip, hookimpl


@dataclass
class Bounds:
    lower: np.ndarray
    upper: np.ndarray


class FindBounds:
    @hookimpl
    def local_reduce(self, chunk, into):
        bounds = Bounds(chunk.values.min(axis=0), chunk.values.max(axis=0))
        into.chunk_bounds.add(bounds)
        into.bounds = bounds if into.bounds is None else self.merge(into.bounds, bounds)

    @hookimpl
    def merge(self, left, right):
        return Bounds(np.minimum(left.lower, right.lower), np.maximum(left.upper, right.upper))


@dataclass
class ColumnRange:
    @hookimpl
    def iterate(self, data):
        first = yield Pass(FindBounds(), {"bounds": None, "chunk_bounds": Keep()})
        second = yield Pass(self, {"offsets": Sum(2, float)}, Zip(data, first.chunk_bounds))
        ranges = first.bounds.upper - first.bounds.lower
        return TableResult(pa.table({"range": ranges, "offset": second.offsets}))

    @hookimpl
    def local_reduce(self, chunk, into):
        rows, bounds = chunk
        into.offsets.add(..., (rows.values - bounds.lower).sum(axis=0))
