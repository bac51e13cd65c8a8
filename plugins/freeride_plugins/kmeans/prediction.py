"""Plugins that compare new rows with fitted centers."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

import freeride
from freeride import Column, Data, Into, Keep, Matrix, Pass, Records, Steps, TableResult, hookimpl
from freeride.buffers import to_numpy
from freeride_plugins._distances.kernels.targets import Targets
from freeride_plugins._distances.scaling import Scaler, standardize_data
from freeride_plugins._distances.validation import check_values
from freeride_plugins.kmeans.assignment import assign_chunk, compute_max_serial_rows
from freeride_plugins.kmeans.kernels.assignment import Assignment
from freeride_plugins.kmeans.kernels.pairwise import compute_pairwise_distances


@dataclass
class NearestCenter:
    """Label each row with its nearest center."""

    input: ClassVar = "matrix"
    result: ClassVar = TableResult
    checks_finite: ClassVar = True

    centers: np.ndarray
    expects: tuple[Column, ...]
    #: Applied to the rows. `centers` is already standardized.
    scaler: Scaler | None = None

    def __post_init__(self) -> None:
        check_values(self.centers, 0, self.expects, "the centers")

    @hookimpl
    def iterate(self, data: Data) -> Steps[TableResult]:
        data.stop_caching()
        reducer = LabelRows(Targets(self.centers), self.expects)
        totals = yield Pass(reducer, {"rows": Records()}, standardize_data(data, self.scaler))
        schema = pa.schema({"prediction": pa.int32(), "distance": pa.float64()})
        return TableResult(totals.rows, schema=schema)

    def predict_column(self, name: str, data: Any, **options: Any) -> np.ndarray:
        """Return the result column `name` for `data`. `options` are those of `freeride.run`."""
        names = [column.name for column in self.expects]
        max_rows = compute_max_serial_rows(*self.centers.shape)
        needs_reader = options or any(column.missing for column in self.expects)
        if not needs_reader and (rows := freeride.plain_rows(data, names, max_rows)) is not None:
            rows = np.ascontiguousarray(rows)
            if self.scaler is not None:
                check_values(rows, 0, self.expects)
                rows = self.scaler.transform(rows)
            assignment = Assignment(rows, Targets(self.centers), distances=True)
            if assignment.run():
                return _to_columns(assignment)[name]
        result = freeride.run(self, data, **options)
        return np.concatenate([to_numpy(batch[name]) for batch in result.batches()])


def _to_columns(assignment: Assignment) -> dict[str, np.ndarray]:
    return {"prediction": assignment.labels, "distance": np.sqrt(assignment.distances)}


@dataclass
class LabelRows:
    centers: Targets
    columns: tuple[Column, ...]

    @hookimpl
    def local_reduce(self, chunk: Matrix, into: Into) -> None:
        if assignment := assign_chunk(chunk, self.centers, self.columns, into.cancel):
            into.rows.add(_to_columns(assignment))


@dataclass
class CenterDistances:
    """Compute each row's distance to each center."""

    centers: np.ndarray
    expects: tuple[Column, ...]

    @hookimpl
    def iterate(self, data: Data) -> Steps[np.ndarray]:
        data.stop_caching()
        totals = yield Pass(self, {"distances": Keep()})
        return np.concatenate(list(totals.distances))

    @hookimpl
    def local_reduce(self, chunk: Matrix, into: Into) -> None:
        check_values(chunk.values, chunk.start, self.expects)
        into.distances.add(compute_pairwise_distances(chunk.values, self.centers, into.cancel))
