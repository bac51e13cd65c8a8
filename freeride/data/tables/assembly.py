"""Creates the `Data` of a table or a matrix from its blocks."""

from collections.abc import Callable

import numpy as np

from freeride.chunks import Chunk, Column, Matrix, Table
from freeride.data.blocks.block_set import BlockSet
from freeride.data.blocks.chunk_source import ChunkSource, EmptyInput, RowGetter
from freeride.data.context import ReadContext
from freeride.data.request import Request
from freeride.dataset import Data
lazy from freeride.data.tables.label_arrays import (
    allgather_label_array,
    allgather_row_range,
    allgather_weight_array,
)


def create_table_data[T](
    context: ReadContext,
    blocks: BlockSet[T],
    finalize: Callable[[T], Chunk],
    columns: tuple[Column, ...],
    label: Column | None,
    is_view: bool = False,
) -> Data:
    """`label` is the label column, if the source has one. See `ChunkSource`. Collective."""
    request, partitioner = context.request, context.partitioner
    starts = blocks.allgather_starts(partitioner)
    getters: dict[str, RowGetter] = {}
    has_label_array = label is None and request.label is not None
    has_weight_array = request.weight is not None and request.weight_name is None
    if has_label_array or has_weight_array:
        rows = allgather_row_range(partitioner, starts.row_count, sum(blocks.row_counts.values()))
        if has_label_array:
            label, getters["labels"] = allgather_label_array(
                request, partitioner, starts.row_count, rows
            )
        if has_weight_array:
            getters["weights"] = allgather_weight_array(request, partitioner, rows)
    chunks: ChunkSource[T] | EmptyInput
    if starts.row_count:
        chunks = ChunkSource(context, blocks, starts, finalize, is_view, getters)
    else:
        chunks = EmptyInput(partitioner.rank, _create_empty_chunk(request, columns, label))
    return Data(chunks, chunks.starts, context.run, columns=columns, label=label)


def _create_empty_chunk(
    request: Request, columns: tuple[Column, ...], label: Column | None
) -> Chunk:
    labels = None if label is None else np.empty(0, label.dtype)
    weights = None if request.weight is None else np.empty(0)
    if request.kind == "matrix":
        return Matrix(0, 0, np.empty((0, len(columns)), columns[0].dtype), labels, weights)
    arrays = tuple(np.empty(0, column.dtype) for column in columns)
    return Table(0, 0, 0, arrays, (None,) * len(arrays), labels, weights)
