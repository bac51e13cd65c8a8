"""`predict --keep`: copies columns of the input in front of the predictions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import pyarrow as pa

from freeride.buffers import take, to_arrow, to_numpy
from freeride.chunks import Column, Table
from freeride.dataset import Data
from freeride.driver.job import Job
from freeride.errors import InputError, UsageError
from freeride.formats.batches import BatchSource
from freeride.hookspecs import hookimpl
from freeride.passes import Into, Kept, Pass, Records, Steps
from freeride.plugin_metadata import get_plugin_metadata
from freeride.results import TableResult


class CopiedColumns(TableResult):
    """Stores category codes, and yields their values."""

    def __init__(self, codes: Kept, columns: Sequence[Column]) -> None:
        super().__init__(codes, schema=pa.schema((each.name, pa.int32()) for each in columns))
        self._categories = [column.categories for column in columns]

    def batches(self) -> Iterator[pa.RecordBatch]:
        for batch in super().batches():
            pairs = zip(self._categories, map(to_numpy, batch.columns), strict=True)
            yield pa.RecordBatch.from_arrays(
                [_decode_values(*pair) for pair in pairs], batch.schema.names
            )


@dataclass
class CopyColumns:
    """Return the input, all of whose columns are read as categories."""

    input: ClassVar = "table"

    #: The order of the output. Columns that were selected by number come last.
    order: Sequence[str]

    @hookimpl
    def iterate(self, data: Data) -> Steps[CopiedColumns]:
        data.stop_caching()
        positions = {name: index for index, name in enumerate(self.order)}
        columns = sorted(
            enumerate(data.columns), key=lambda pair: positions.get(pair[1].name, len(self.order))
        )
        reducer = CollectCodes({column.name: index for index, column in columns})
        totals = yield Pass(reducer, {"codes": Records()}, title="copy columns")
        return CopiedColumns(totals.codes, [column for _, column in columns])


@dataclass
class CollectCodes:
    column_indexes: dict[str, int]

    @hookimpl
    def local_reduce(self, chunk: Table, into: Into) -> None:
        into.codes.add({name: chunk.columns[index] for name, index in self.column_indexes.items()})


def create_copy_job(job: Job, names: Sequence[str], inputs: Sequence[str]) -> Job:
    """Return the job that reads the columns `names` from the `inputs` of the prediction `job`."""
    if (kind := get_plugin_metadata(job.plugin).input) not in ("matrix", "table"):
        raise UsageError(f"--keep copies columns of rows, but this result predicts for {kind}.")
    for name in inputs:
        if name == "-" or Path(name).is_fifo():
            raise UsageError(f"--keep reads the input twice, but {name} is a pipe. Save it first.")
    # As categories, ids keep their leading zeros and all their digits.
    options = replace(job.input_options, columns=names, categorical=names, ignore=())
    settings = replace(job.settings, checkpoint=None)
    return replace(job, plugin=CopyColumns(names), input_options=options, settings=settings)


def create_empty_columns(names: Sequence[str]) -> TableResult:
    """Return the copy of an input without rows, which only a predictor accepts."""
    return TableResult(pa.schema((name, pa.string()) for name in names).empty_table())


def prepend_columns(copied: TableResult, predictions: TableResult) -> TableResult:
    """Return the rows of `predictions`, each with its row of `copied` in front."""
    if len(copied) != len(predictions):
        raise InputError(
            f"The columns of --keep have {len(copied):,} rows, but there are {len(predictions):,} "
            "predictions. If the first row is a header, add --header; if it is data, --no-header."
        )
    left_schema, right_schema = (next(each.batches()).schema for each in (copied, predictions))
    # A file of earlier predictions has a column of the same name.
    names = list(left_schema.names)
    for index, name in enumerate(names):
        while name in right_schema.names or name in names[:index] + names[index + 1 :]:
            name = names[index] = f"input_{name}"

    def join_batches() -> Iterator[pa.RecordBatch]:
        left_batches = copied.batches()
        left = next(left_batches)
        for right in predictions.batches():
            while len(right):
                while not len(left):
                    left = next(left_batches)
                row_count = min(len(left), len(right))
                columns = [*left.slice(0, row_count).columns, *right.slice(0, row_count).columns]
                yield pa.RecordBatch.from_arrays(columns, names + right.schema.names)
                left, right = left.slice(row_count), right.slice(row_count)

    records = BatchSource(join_batches, len(predictions))
    schema = pa.schema([*zip(names, left_schema.types, strict=True), *right_schema])
    result = TableResult(records, predictions.metadata, schema)
    result.plugin, result.options = predictions.plugin, predictions.options
    result.stats, result.notes = predictions.stats, predictions.notes
    return result


def _decode_values(categories: pa.Array, codes: np.ndarray) -> pa.Array:
    if codes.min(initial=0) >= 0:
        return take(categories, codes)
    # The code -1 is a missing value.
    validity = to_arrow(codes >= 0).buffers()[1]
    indexes = pa.Array.from_buffers(pa.int32(), len(codes), [validity, pa.py_buffer(codes)])
    return categories.take(indexes)
