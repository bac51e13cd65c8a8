"""The `knn` plugin."""

from dataclasses import dataclass
from typing import Any, ClassVar

from freeride import Data, InputError, Kept, Steps, UsageError, hookimpl, option
from freeride_plugins._distances import scaling
from freeride_plugins._distances.validation import open_option, take_valid_rows
from freeride_plugins.knn import planner
from freeride_plugins.knn.ids import read_ids
from freeride_plugins.knn.metrics import Metric, map_to_euclidean
from freeride_plugins.knn.neighbours import Neighbours
from freeride_plugins.knn.records import RecordBuilder
from freeride_plugins.knn.search import RowIndex, search_batch


@dataclass
class Knn:
    """Find each query's k nearest rows, and classify it by their vote.

    The search is exact. Ties between rows go to the lowest index, and ties between classes to the
    first in sorted order.
    """

    input: ClassVar = "matrix"
    result: ClassVar = Neighbours
    example: ClassVar = "table.csv --queries new.csv --k 5 --label class"
    checks_finite: ClassVar = True
    skips_ids: ClassVar = True

    queries: str | Any = option(None, "The rows to find neighbours for.", metavar="FILE")
    k: int = option(5, "The number of neighbours of each query.")
    label: str | Any = option(None, "The column to classify the queries by.", metavar="COLUMN")
    id: str | int | None = option(None, "The column that identifies the rows.", metavar="COLUMN")
    metric: Metric = option("euclidean", "The distance; cosine is 1 - cosine similarity.")
    standardize: bool = option(False, scaling.STANDARDIZE_HELP)
    exclude_self: bool = option(
        False, "Find the neighbours of each input row among the others. Needs no --queries."
    )

    def __post_init__(self) -> None:
        if self.queries is None and not self.exclude_self:
            raise UsageError(
                "knn needs --queries or --exclude-self (in Python, queries= or exclude_self=True)."
            )
        if self.k is None or self.k < 1:
            raise UsageError(f"--k must be at least 1, not {self.k}.")
        if self.metric not in ("euclidean", "cosine"):
            raise UsageError(f"--metric must be one of euclidean, cosine, not {self.metric!r}.")

    @property
    def id_column(self) -> str | None:
        return None if self.id is None else str(self.id)

    @hookimpl
    def iterate(self, data: Data) -> Steps[Neighbours]:
        if not data.columns:
            raise InputError("The input has no columns of numbers.")
        classes = data.label.categories if data.label else None
        builder = RecordBuilder(self.k, len(classes or ()), self.metric, bool(self.exclude_self))
        if builder.search_k > data.rows:
            exclusion = ", one of which is excluded" if self.exclude_self else ""
            raise UsageError(
                f"--k is {self.k:,}, but the input has only {data.rows:,} rows{exclusion}."
            )
        queries = data if self.queries is None else open_option(data, self.queries, "--queries")
        ids = None
        if self.id_column is not None:
            ids = yield from read_ids(data, self.id_column, queries, self.queries)
        scaler = (yield from scaling.fit_scaler(data)) if self.standardize else None
        parts = yield from self._search(data, queries, scaler, builder)
        return Neighbours.from_parts(parts, builder, classes, ids, scaler)

    def _search(
        self, data: Data, queries: Data, scaler: scaling.Scaler | None, builder: RecordBuilder
    ) -> Steps[list[Kept]]:
        """Return the records of each batch of `queries`."""
        batch_size = planner.compute_batch_size(data, builder.search_k)
        is_loaded = planner.should_load_input(data, queries.rows, builder.search_k)
        if queries is not data and (is_loaded or queries.rows <= batch_size):
            data.stop_caching()
        query_source = "the input" if queries is data else "--queries"
        data = self._transform(data, scaler, "the input")
        queries = self._transform(queries, scaler, query_source)
        index = None
        if is_loaded:
            index = RowIndex((yield from data.take()), data.columns, queries.rows)
        parts = []
        for start in range(0, queries.rows, batch_size):
            rows = range(start, min(start + batch_size, queries.rows))
            batch = yield from take_valid_rows(queries, rows, query_source)
            records, sample = yield from search_batch(data, index, batch, start, builder)
            parts.append(records)
        if parts and scaler is None and self.metric == "euclidean":
            scaling.report_dominant_column(data, scaling.Scaler.from_rows(sample).deviations)
        return parts

    def _transform(self, data: Data, scaler: scaling.Scaler | None, source: str) -> Data:
        return map_to_euclidean(scaling.standardize_data(data, scaler, source), self.metric, source)
