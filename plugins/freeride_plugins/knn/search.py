"""The passes of `knn`: over the input's chunks for all queries, or over slices of the queries."""

from dataclasses import dataclass

import numpy as np

from freeride import Collect, Column, Data, Into, Kept, Matrix, Pass, Records, Steps, Task, hookimpl
from freeride_plugins._distances.kernels.targets import Targets
from freeride_plugins._distances.validation import check_values
from freeride_plugins.knn import planner
from freeride_plugins.knn.kernels import top_k
from freeride_plugins.knn.kernels.kd_tree import KdTree
from freeride_plugins.knn.kernels.scan import scan_rows
from freeride_plugins.knn.records import RecordBuilder

# The search also samples this many rows for the column statistics, which saves a pass.
MAX_SAMPLE_ROWS = 512


class RowIndex:
    """Searches `rows` by a k-d tree or a scan, whichever is faster for `query_count` queries."""

    def __init__(self, rows: Matrix, columns: tuple[Column, ...], query_count: int) -> None:
        self.rows, self._columns, self._tree = rows, columns, None
        if planner.is_kd_tree_faster(len(rows), len(columns), query_count):
            check_values(rows.values, rows.start, columns)
            self._tree = KdTree(rows.values, rows.start, rows.labels)

    def search(
        self, queries: np.ndarray | Targets, buffers: np.ndarray, k: int, cancel: np.ndarray
    ) -> None:
        """Push the rows into `buffers`. Only a scan converts an array of `queries` to `Targets`."""
        rows = self.rows
        if self._tree is not None:
            values = queries.values if isinstance(queries, Targets) else queries
            self._tree.search(values, buffers, k, cancel)
            return
        targets = queries if isinstance(queries, Targets) else Targets(queries)
        if not scan_rows(rows.values, rows.start, rows.labels, targets, buffers, k, cancel):
            check_values(rows.values, rows.start, self._columns)


def search_batch(
    data: Data, index: RowIndex | None, queries: np.ndarray, start: int, builder: RecordBuilder
) -> Steps[tuple[Kept, np.ndarray]]:
    """Return the records of `queries`, numbered from `start`, and evenly spaced rows of `data`.

    `index` holds `data`, if that is loaded.
    """
    k, sample_step = builder.search_k, -(-data.rows // MAX_SAMPLE_ROWS)
    reducer: EmitRecords | SearchQueries
    if index is None:
        search = SearchChunks(Targets(queries), k, data.columns, sample_step)
        totals = yield Pass(search, {"buffers": None, "sample": Collect()}, data, "search")
        reducer = EmitRecords(builder, start, totals.buffers)
        sample = np.concatenate(totals.sample)
    else:
        reducer = SearchQueries(builder, start, index, queries)
        sample = index.rows.values[::sample_step].copy()
    tasks = planner.split_queries(data, len(queries), k)
    is_brief = planner.is_brief_search(data, len(queries), k)
    return (yield Pass(reducer, {"rows": Records()}, tasks, "neighbours", is_brief)).rows, sample


@dataclass
class SearchChunks:
    """Pushes each chunk's rows into the thread's top-k buffers."""

    queries: Targets
    k: int
    columns: tuple[Column, ...]
    sample_step: int

    @hookimpl
    def local_reduce(self, chunk: Matrix, into: Into) -> None:
        if into.buffers is None:
            into.buffers = top_k.create_buffers(len(self.queries), self.k)
        index = RowIndex(chunk, self.columns, len(self.queries))
        index.search(self.queries, into.buffers, self.k, into.cancel)
        if len(sample := chunk.values[-chunk.start % self.sample_step :: self.sample_step]):
            into.sample.add(sample.copy())

    @hookimpl
    def merge(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        left = np.require(left, requirements="W")
        top_k.merge_buffers(left, right, self.k)
        return left


@dataclass
class EmitRecords:
    """Converts a slice of the merged `buffers` to records."""

    builder: RecordBuilder
    first_query: int
    buffers: np.ndarray

    @hookimpl
    def local_reduce(self, chunk: Task[slice], into: Into) -> None:
        buffers = self.buffers[chunk.value].copy()
        into.rows.add(self.builder.build_batch(buffers, self.first_query + chunk.value.start))


@dataclass
class SearchQueries:
    """Searches the loaded input for a slice of `queries`, and emits their records."""

    builder: RecordBuilder
    first_query: int
    index: RowIndex
    queries: np.ndarray

    @hookimpl
    def local_reduce(self, chunk: Task[slice], into: Into) -> None:
        queries, k = self.queries[chunk.value], self.builder.search_k
        buffers = top_k.create_buffers(len(queries), k)
        self.index.search(queries, buffers, k, into.cancel)
        into.rows.add(self.builder.build_batch(buffers, self.first_query + chunk.value.start))
