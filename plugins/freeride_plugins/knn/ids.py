"""`--id`: reads the column that identifies the rows."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from freeride import Data, InputError, Steps, Table

_STREAM_ERROR = "--id reads its input twice, so it needs a file or a table, not a stream."


@dataclass(frozen=True)
class RowIds:
    rows: pa.Array
    #: None if the queries have no such column.
    queries: pa.Array | None

    def append_columns(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Return the records `batch` with the columns `query_id` and `ids`."""
        if self.queries is not None:
            batch = batch.append_column("query_id", self.queries.take(batch["query"]))
        indices = batch["indices"]
        ids = pa.ListArray.from_arrays(indices.offsets, self.rows.take(indices.values))
        return batch.append_column("ids", ids)


def read_ids(data: Data, name: str, queries: Data, query_source: object) -> Steps[RowIds]:
    """Read the column `name` of `data`, and of `queries`, which were opened from `query_source`."""
    try:
        column = data.open_column(name)
    except InputError as error:
        raise InputError(f"{error} {_STREAM_ERROR}") from error
    row_ids = yield from _load_column(column, data.rows)
    if queries is data:
        return RowIds(row_ids, row_ids)
    if name.isdecimal():  # In queries without ids, that position would be a feature.
        return RowIds(row_ids, None)
    try:
        column = data.open_column(name, query_source)
    except InputError as error:
        data.note(f"The result has no query_id: {error}")
        return RowIds(row_ids, None)
    return RowIds(row_ids, (yield from _load_column(column, queries.rows)))


def _load_column(data: Data, row_count: int) -> Steps[pa.Array]:
    if data.rows != row_count:
        raise InputError(_STREAM_ERROR)
    data.resources.require(16 * row_count, "The column of --id", "Omit --id")
    data.stop_caching()
    table: Table = yield from data.take()
    [column], [values], [missing_mask] = data.columns, table.columns, table.missing
    if column.categories is not None:
        return column.categories.take(pa.array(values, mask=values < 0))
    if column.kind == "date":
        values = values.astype(np.dtype(f"datetime64[{column.unit}]"))
    return pa.array(values, mask=missing_mask, from_pandas=True)
