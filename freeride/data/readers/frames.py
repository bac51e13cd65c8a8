"""Reads columns in memory: data frames, Arrow data, mappings, and arrays of mixed content.

A `source` is None on a rank that has no part.
"""

from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
lazy import polars as pl

from freeride.buffers import to_arrow
from freeride.data.arrow_types import normalize_dtype
from freeride.data.blocks.slices import SlicedWork, compute_even_bounds
from freeride.data.column_names import (
    create_positional_names,
    get_requested_keys,
    normalize_column_name,
)
from freeride.data.context import ReadContext
from freeride.data.messages import quote
from freeride.data.readers.base import Batch, BatchReader, ColumnTypes
from freeride.data.readers.typed import (
    HEAD_ROWS,
    TableHead,
    TypedReader,
    allgather_head,
    create_batch,
    iter_tables,
)
from freeride.data.request import Request
from freeride.data.sources import SliceableArray, check_dimensions
from freeride.dataset import MappedWork
from freeride.errors import InputError
from freeride.passes import Piece, Work

_SOURCE_NAME = "The data"
_FRAME_LIBRARIES = ("pandas", "polars")


def open_frame(context: ReadContext, source: Any) -> BatchReader:
    """Collective."""
    partitioner = context.partitioner
    # A subclass, such as a GeoDataFrame, is defined in another package.
    packages = (base.__module__.partition(".")[0] for base in type(source).__mro__)
    library = next((name for name in packages if name in _FRAME_LIBRARIES), "")
    if library == "polars" and hasattr(source, "collect_batches"):
        return _open_stream(context, _run_lazy_frame(partitioner.assign_to_first_rank(source)))
    is_materialized = isinstance(source, pa.Table | pa.RecordBatch | pa.Array | pa.ChunkedArray)
    if hasattr(source, "__arrow_c_stream__") and not library and not is_materialized:
        # Ranks that each ran a query might get its rows in different orders.
        return _open_stream(context, partitioner.assign_to_first_rank(source))
    table = numeric_labels = None
    try:
        if source is not None:
            table, numeric_labels = _convert_frame(context.request, source, library)
    except (pa.ArrowException, OverflowError) as error:
        cause = "; ".join(map(str, error.args))
        raise InputError(f"Each column must hold values of one plain type: {cause}.") from None
    reader = _TableReader(context, allgather_head(partitioner, _SOURCE_NAME, table), table)
    reader.item_labels = partitioner.allgather_first(numeric_labels, "column labels")
    return reader


def _run_lazy_frame(frame: Any) -> Any:
    """Return the rows of a polars LazyFrame as a stream."""
    if frame is None:
        return None
    try:
        frame.collect_schema()
        return frame.collect_batches()
    except (pl.exceptions.PolarsError, OSError) as error:
        raise InputError(f"The query failed: {str(error).partition('\n')[0]}") from None


def _convert_frame(request: Request, source: Any, library: str) -> tuple[pa.Table, pa.Array | None]:
    """Return the columns of `source`, and their labels if those are integers."""
    if isinstance(source, pa.Array | pa.ChunkedArray):
        return pa.Table.from_arrays([source], ["1"]), None
    if library and hasattr(source, "to_frame"):
        source = source.to_frame()
    # The Arrow stream of a pandas frame would include the index as a column.
    if library != "pandas" and not isinstance(source, Mapping):
        return pa.table(source), None
    entries = list(source.items())
    if library == "pandas":
        column_keys = {normalize_column_name(str(label)) for label, _ in entries}
        index_keys = get_requested_keys(request) - column_keys
        for level, name in enumerate(source.index.names):
            if isinstance(name, str) and normalize_column_name(name) in index_keys:
                entries.append((name, source.index.get_level_values(level).to_series()))
    labels = [label for label, _ in entries]
    arrays = [_coerce_column(request, label, values) for label, values in entries]
    table = pa.Table.from_arrays(arrays, list(map(str, labels)))
    are_integers = labels and all(isinstance(label, int | np.integer) for label in labels)
    return table, to_arrow(np.array(labels, np.int64)) if are_integers else None


def _coerce_column(request: Request, label: object, values: Any) -> pa.Array | pa.ChunkedArray:
    """Also accept mixed types in an unused column, with missing markers, or in a long table."""
    try:
        return _convert_column(label, values)
    except InputError:
        if not isinstance(values, Collection):
            raise
    options, key = request.options, normalize_column_name(str(label))
    requested_keys = get_requested_keys(request)
    is_unselected = (
        options.columns
        and key not in requested_keys
        and not any(map(str.isdecimal, requested_keys))
    )
    if is_unselected or key in map(normalize_column_name, options.ignore):
        return pa.nulls(len(values))
    if any(map(_is_item_collection, values)):  # Such as frozensets, or pandas' own arrays.
        values = [list(value) if _is_item_collection(value) else value for value in values]
    elif (
        options.basket or options.sequence
    ):  # Spreadsheets give codes such as 536365 and C536379 two types.
        scalar = str | int | float | np.number
        values = [str(v) if isinstance(v, scalar) and v == v else v for v in values]
    else:
        values = [None if type(v) is str and v in request.missing_markers else v for v in values]
    return _convert_column(label, values)


def _is_item_collection(value: object) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | bytes | Mapping)


def _convert_column(label: object, values: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if hasattr(values, "sparse"):
        values = values.sparse.to_dense()
    values = normalize_dtype(values)
    try:
        if type(values) is np.ndarray:
            return to_arrow(values)
        # NaN already means a missing float, and converting it to null would cost a scan.
        dtype = getattr(values, "dtype", None)
        return pa.array(values, from_pandas=not isinstance(dtype, np.dtype) or dtype.kind != "f")
    except (pa.ArrowException, OverflowError, TypeError) as error:
        raise InputError(
            f"Column {quote(label)} must hold values of one plain type: {error.args[0]}."
        ) from None


class _TableReader(TypedReader):
    is_in_memory = True

    def __init__(self, context: ReadContext, head: TableHead, table: pa.Table | None) -> None:
        super().__init__(context, head)
        self._table = pa.table({}) if table is None else table

    def open_batches(self, column_types: ColumnTypes) -> Work[Batch]:
        table, row_count = self._table, len(self._table)
        if row_count:
            table = table.select(self.match_columns(_SOURCE_NAME, table.column_names, column_types))

        def read_slice(start: int, stop: int) -> Batch:
            return create_batch(_SOURCE_NAME, column_types, start, table.slice(start, stop - start))

        bounds = compute_even_bounds(row_count, self.compute_block_rows(row_count))
        return SlicedWork(self._context.partitioner, bounds, read_slice)


def open_array(context: ReadContext, source: SliceableArray | None) -> BatchReader:
    """Collective."""
    name = getattr(source, "source_name", "The array")
    head = table = None
    if source is not None:
        check_dimensions(source)
        if np.dtype(source.dtype).hasobject:
            # Converting all rows at once gives each column one type.
            head = table = _convert_array(_read_rows(source, 0, source.shape[0]))
        else:
            head = _convert_array(_read_rows(source, 0, HEAD_ROWS))
    has_header = source is not None and bool(source.dtype.names)
    table_head = allgather_head(context.partitioner, name, head, has_header)
    return _ArrayReader(context, table_head, name, source, table)


class _ArrayReader(TypedReader):
    """`table` holds all of `source` if that is an array of objects, and is otherwise None."""

    def __init__(
        self,
        context: ReadContext,
        head: TableHead,
        name: str,
        source: SliceableArray | None,
        table: pa.Table | None,
    ) -> None:
        super().__init__(context, head)
        self._name, self._table = name, table
        self._source = np.empty(0) if source is None else source
        if not self.names.has_header:
            self.item_labels = to_arrow(np.arange(len(self.names.all)))

    def open_batches(self, column_types: ColumnTypes) -> Work[Batch]:
        row_count = self._source.shape[0]
        reads = not isinstance(self._source, np.ndarray) and self._table is None

        def read_slice(start: int, stop: int) -> tuple[int, np.ndarray | pa.Table]:
            if self._table is not None:
                return start, self._table.slice(start, stop - start)
            rows = _read_rows(self._source, start, stop)
            self._context.executor.bytes_read.add(rows.nbytes * reads)
            return start, rows

        def convert_block(key: int, block: tuple[int, np.ndarray | pa.Table]) -> Batch:
            start, rows = block
            table = _convert_array(rows) if isinstance(rows, np.ndarray) else rows
            indexes = self.match_columns(self._name, table.column_names, column_types)
            return create_batch(self._name, column_types, start, table.select(indexes))

        bounds = compute_even_bounds(row_count, self.compute_block_rows(row_count))
        slices = SlicedWork(self._context.partitioner, bounds, read_slice, reads)
        return MappedWork(slices, convert_block)


def _read_rows(source: SliceableArray, start: int, stop: int) -> np.ndarray:
    rows = source[start:stop]
    rows = rows.toarray() if hasattr(rows, "toarray") else rows
    return rows if isinstance(rows, np.ma.MaskedArray) else np.asarray(rows)


def _convert_array(rows: np.ndarray) -> pa.Table:
    if names := list(rows.dtype.names or ()):
        columns = [rows[name] for name in names]
    else:
        columns = [rows] if rows.ndim == 1 else list(rows.T)
        names = create_positional_names(len(columns))
    return pa.Table.from_arrays(list(map(_convert_column, names, columns, strict=True)), names)


def _open_stream(context: ReadContext, source: object) -> BatchReader:
    """Collective."""
    batches: Iterable[pa.RecordBatch] = ()
    head = None
    if source is not None:
        try:
            reader = pa.RecordBatchReader.from_stream(source)
        except pa.ArrowException as error:
            raise InputError(f"The stream does not hold a table: {error}.") from None
        remaining = _iter_stream(reader)
        first = list(islice(filter(len, remaining), 1))
        batches, head = chain(first, remaining), pa.Table.from_batches(first, reader.schema)
    return _StreamReader(context, allgather_head(context.partitioner, _SOURCE_NAME, head), batches)


def _iter_stream(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    try:
        yield from reader
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"The stream failed: {str(error).partition('\n')[0]}") from None


class _StreamReader(TypedReader, Work[tuple[int, pa.Table]]):
    """Reads `batches`, which can be iterated only once."""

    can_reread, reads = False, True

    def __init__(
        self, context: ReadContext, head: TableHead, batches: Iterable[pa.RecordBatch]
    ) -> None:
        super().__init__(context, head)
        self._batches = batches

    def open_batches(self, column_types: ColumnTypes) -> Work[Batch]:
        copy_batch = partial(self._copy_batch, _SOURCE_NAME, column_types)
        return MappedWork(self, lambda key, block: copy_batch(*block))

    def pieces(
        self, selected_keys: Container[int] | None = None
    ) -> Iterator[Piece[tuple[int, pa.Table]]]:
        block_rows = self.compute_block_rows()
        for index, table in enumerate(iter_tables(self._batches, block_rows)):
            key = self._context.partitioner.get_block_key(index)
            yield Piece.from_chunk(key, (index * block_rows, table))
