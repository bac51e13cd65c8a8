"""Reads a scipy sparse matrix as CSR chunks, and converts dense chunks to them."""

from typing import Any

import numpy as np

from freeride.chunks import Matrix, Sparse
from freeride.data.blocks.block_set import BlockSet
from freeride.data.blocks.slices import SlicedWork, compute_block_bytes
from freeride.data.context import ReadContext
from freeride.data.kernels import _checks
from freeride.data.messages import format_list
from freeride.data.sparse.columns import NumberedColumns, create_columns, reject_column_options
from freeride.data.tables.assembly import create_table_data
from freeride.data.tables.value_reader import get_chunk_dtype
from freeride.dataset import Data
from freeride.errors import InputError

_ENTRY_BYTES, _ROW_BYTES = 12, 8


def compress_data(data: Data) -> Data:
    """Return `data` with `Sparse` chunks. The chunk of an input without rows is always dense."""
    columns: object = data.columns
    is_sparse = data.rows and isinstance(columns, NumberedColumns)
    return data if is_sparse else data.map(_compress_chunk)


def _compress_chunk(chunk: Matrix) -> Sparse:
    rows, indices = np.nonzero(chunk.values)
    offsets = np.searchsorted(rows, np.arange(len(chunk) + 1))
    arrays = offsets, indices.astype(np.int32), chunk.values[rows, indices]
    return Sparse(chunk.index, chunk.start, *arrays, chunk.labels, chunk.weights)


def read_scipy_matrix(context: ReadContext, source: Any) -> Data:
    """`source` is None on a rank that has no part. Collective."""
    request = context.request
    reject_column_options(request, "a sparse matrix")
    if request.label_name is not None:
        raise InputError("The labels of a sparse matrix must be an array, not a column.")
    width, dtype = _allgather_shape(context, source)
    columns = create_columns(width, dtype.name)
    matrix: Any = None if source is None else source.tocsr()
    pointers = np.zeros(1, np.int64) if source is None else matrix.indptr
    if (pointers[1:] < pointers[:-1]).any() or (
        source is not None and pointers[-1] > len(matrix.data)
    ):
        raise InputError("The sparse matrix is corrupt: its row pointers are out of order.")

    def read_slice(start: int, stop: int) -> Sparse:
        entries = slice(pointers[start], pointers[stop])
        offsets = np.subtract(pointers[start : stop + 1], pointers[start], dtype=np.int64)
        indices, values = matrix.indices[entries], matrix.data[entries]
        if len(indices) and not 0 <= indices.min() <= indices.max() < width:
            raise InputError("The sparse matrix is corrupt: a column index is out of range.")
        indices = np.ascontiguousarray(indices, np.int32)
        if len(indices) and not _checks.are_baskets_ascending(offsets, indices, width):
            block = matrix[start:stop].copy()
            block.sum_duplicates()
            offsets, indices = block.indptr.astype(np.int64), block.indices.astype(np.int32)
            values = block.data
        values = np.require(values, dtype, ("C", "A"))
        if not _checks.are_all_finite(values):
            entry = int(np.isfinite(values).argmin())
            row = start + int(np.searchsorted(offsets, entry, "right"))
            raise InputError(
                f"The sparse matrix, row {row}: column {indices[entry] + 1} is {values[entry]}, "
                "but every value must be a finite number."
            )
        return Sparse(0, 0, offsets, indices, values)

    slices = SlicedWork(context.partitioner, _compute_bounds(pointers), read_slice)
    return create_table_data(
        context, BlockSet(slices.row_counts, slices), lambda block: block, columns, None
    )


def _allgather_shape(context: ReadContext, source: Any) -> tuple[int, np.dtype]:
    """Return the column count and the chunk dtype that all parts share."""
    if source is not None and (len(source.shape) != 2 or source.dtype.kind not in "biuf"):
        raise InputError(
            "A sparse matrix must have two dimensions and real numbers, not the shape "
            f"{source.shape} and {source.dtype}."
        )
    local_shape = None if source is None else (int(source.shape[1]), source.dtype.str)
    shapes = list(filter(None, context.partitioner.allgather_parts(local_shape, "matrix shapes")))
    widths, expects = sorted({width for width, _ in shapes}), context.request.expects
    if len(widths) != 1:
        raise InputError(
            f"The ranks' parts must have one number of columns, not {format_list(widths)}."
        )
    if expects is not None and len(expects) != widths[0]:
        raise InputError(f"The matrix has {widths[0]:,} columns, but it needs {len(expects):,}.")
    return widths[0], get_chunk_dtype(np.result_type(*(dtype for _, dtype in shapes)), "matrix")


def _compute_bounds(pointers: np.ndarray) -> list[int]:
    """Return the row indexes that divide a CSR matrix into blocks of similar size."""
    row_count = len(pointers) - 1
    byte_offsets = _ENTRY_BYTES * pointers.astype(np.int64) + _ROW_BYTES * np.arange(row_count + 1)
    total_bytes = int(byte_offsets[-1])
    targets = np.arange(0, total_bytes, compute_block_bytes(total_bytes))
    return sorted({*np.searchsorted(byte_offsets, targets).tolist(), row_count})
