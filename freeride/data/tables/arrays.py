"""Reads a numeric array as a table or a matrix, without conversion to Arrow.

A `source` is None on a rank that has no part.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from freeride.buffers import to_arrow
from freeride.chunks import Chunk, Column, Matrix, Table
from freeride.data.arrow_types import normalize_dtype
from freeride.data.blocks.block_set import BlockSet, scan_blocks
from freeride.data.blocks.slices import (
    MAX_BLOCK_BYTES,
    SlicedWork,
    compute_block_bytes,
    compute_even_bounds,
)
from freeride.data.column_names import ColumnNames, check_column_count, create_positional_names
from freeride.data.context import ReadContext
from freeride.data.dictionary.encoder import DictionaryEncoder
from freeride.data.kernels import _checks
from freeride.data.limits import MAX_COLUMNS
from freeride.data.messages import format_list
from freeride.data.partitioning import RankPartitioner
from freeride.data.request import COLUMN_OPTIONS, Request
from freeride.data.sources import SliceableArray, check_dimensions
from freeride.data.tables.assembly import create_table_data
from freeride.data.tables.labels import are_classes, create_numeric_label, has_fraction
from freeride.data.tables.numbers import check_numbers
from freeride.data.tables.value_reader import get_chunk_dtype
from freeride.dataset import Data
from freeride.errors import InputError

#: Matrix rows of this size get larger blocks, to amortize updating a large reduction object.
_WIDE_ROW_BYTES, _WIDE_BLOCK_BYTES = 2048, 4 * MAX_BLOCK_BYTES
#: The rows that decide `label_type="auto"` without a dictionary, if a label has a fraction.
_SAMPLE_ROW_COUNT = 1000


@dataclass
class _ArrayBlock:
    start: int
    values: np.ndarray
    #: Provisional codes of the label column.
    label_codes: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.values)


def is_numeric_array(request: Request, source: SliceableArray | None) -> bool:
    """Return whether `read_numeric_array` can serve `request` from this rank's `source`."""
    if (
        request.reads_items
        or request.missing_markers
        or request.weight_name is not None
        or any(getattr(request.options, name) for name in COLUMN_OPTIONS)
        or any(column.kind != "number" for column in request.expects or ())
    ):
        return False
    if source is None:
        return True
    # Filling a mask converts integers to floats, and a sparse block is no view.
    is_masked, dtype = isinstance(source, np.ma.MaskedArray), np.dtype(source.dtype)
    is_copied = is_masked or hasattr(source, "tocsr")
    if request.label_name is not None and (is_copied or request.expects is not None):
        return False
    if is_masked and request.kind == "table" and dtype.kind in "iu":
        return False
    return dtype.kind in "biuf" and not _has_extra_columns(request, source)


def _has_extra_columns(request: Request, source: SliceableArray) -> bool:
    """A file like the training file of a tree still holds the label."""
    if request.kind != "table" or request.expects is None or not hasattr(source, "source_name"):
        return False
    return len(source.shape) == 2 and source.shape[1] > len(request.expects)


def read_numeric_array(context: ReadContext, source: SliceableArray | None) -> Data:
    """Collective."""
    request, partitioner, kind = context.request, context.partitioner, context.request.kind
    width, source_dtype = _allgather_shape(partitioner, source)
    name = partitioner.allgather_first(getattr(source, "source_name", None), "array name")
    name, dtype = name or "The array", get_chunk_dtype(source_dtype, kind)
    columns = _create_columns(request.expects, width, dtype.name)
    slices = _slice_array(context, source, width, dtype)
    checks_finite = source_dtype.kind == "f" and (slices.reads or not request.checks_finite)
    label, label_index = None, width
    blocks = BlockSet(slices.row_counts, slices)
    if request.label_name is not None:
        label_index = ColumnNames(name, None, width).find(request.label_name)
        if kind == "matrix" and width == 1:
            raise InputError(f"{name} has no columns of numbers.")
        label = create_numeric_label(columns[label_index].name)
        columns = columns[:label_index] + columns[label_index + 1 :]
    if label and not _allreduce_is_numeric(context, source, label_index):
        encoder = DictionaryEncoder(
            context, "The label", is_from_text=False, can_reread=True, is_bounded=False
        )
        parse = partial(_encode_label_column, name, encoder, label_index, dtype)
        is_in_memory = not slices.reads and kind == "table"
        blocks = scan_blocks(
            context.executor, slices, parse, can_reread=True, is_in_memory=is_in_memory
        )
        classes = Column(label.name, "category", "int32", encoder.allgather_categories())
        row_count = blocks.allgather_starts(partitioner).row_count
        if are_classes(request, classes, row_count, is_text=False):
            label = classes

    def finalize(block: _ArrayBlock) -> Chunk:
        values, labels = block.values, None
        if label and label.kind == "number":
            labels = _read_numeric_labels(name, label_index, block)
        elif block.label_codes is not None:
            labels = encoder.finalize_codes(block.label_codes)
        if kind == "table":
            arrays = tuple(np.require(values, dtype, "A").T)
            arrays = arrays[:label_index] + arrays[label_index + 1 :]
            return Table(0, 0, len(values), arrays, (None,) * len(arrays), labels)
        values = np.delete(values, label_index, 1) if label else values
        values = np.require(values, dtype, ("C", "A"))
        if checks_finite and not _checks.are_all_finite(values.reshape(-1)):
            row, column = np.argwhere(~np.isfinite(values))[0]
            raise InputError(
                f"{name}, row {block.start + row + 1}: column {columns[column].name} is "
                f"{values[row, column]}, but every value must be a finite number."
            )
        return Matrix(0, 0, values, labels)

    is_view = (
        isinstance(source, np.ndarray)
        and not isinstance(source, np.ma.MaskedArray)
        and source.dtype == dtype
        and (kind == "table" or source.flags.c_contiguous)
        and label is None
    )
    return create_table_data(context, blocks, finalize, columns, label, is_view)


def _slice_array(
    context: ReadContext, source: SliceableArray | None, width: int, dtype: np.dtype
) -> SlicedWork[_ArrayBlock]:
    array = np.empty(0) if source is None else source
    row_count, row_bytes = array.shape[0], width * dtype.itemsize
    is_in_memory = isinstance(source, np.ndarray) or hasattr(source, "tocsr")
    is_wide = is_in_memory and context.request.kind == "matrix" and row_bytes >= _WIDE_ROW_BYTES
    max_bytes = _WIDE_BLOCK_BYTES if is_wide else MAX_BLOCK_BYTES
    block_rows = compute_block_bytes(row_count * row_bytes, max_bytes) // row_bytes

    def read_slice(start: int, stop: int) -> _ArrayBlock:
        rows: Any = array[start:stop]
        if isinstance(rows, np.ma.MaskedArray):
            rows = np.ma.filled(rows.astype(dtype), np.nan)
        rows = np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows)
        if not is_in_memory:
            context.executor.bytes_read.add(rows.nbytes)
        return _ArrayBlock(start, rows.reshape(stop - start, width))

    bounds = compute_even_bounds(row_count, context.request.options.chunk_rows or block_rows)
    return SlicedWork(context.partitioner, bounds, read_slice, reads=not is_in_memory)


def _allreduce_is_numeric(
    context: ReadContext, source: SliceableArray | None, label_index: int
) -> bool:
    """Return whether the request, or the first rows under `auto`, make the label numbers."""
    if context.request.label_type != "auto":
        return context.request.label_type == "number"
    sample = None
    if source is not None and source.shape[0]:
        rows = np.asarray(source[0 : min(_SAMPLE_ROW_COUNT, source.shape[0])])
        sample = rows[:, label_index] if rows.ndim == 2 else rows
    return context.partitioner.allreduce_any(has_fraction(sample), "label fractions")


def _read_numeric_labels(name: str, label_index: int, block: _ArrayBlock) -> np.ndarray:
    labels = block.values[:, label_index].astype(np.float64)
    subject = f"the label '{label_index + 1}'"
    check_numbers(labels, "label", lambda row: f"{name}, row {block.start + row + 1}: {subject}")
    return labels


def _encode_label_column(
    name: str, encoder: DictionaryEncoder, label_index: int, dtype: np.dtype, block: _ArrayBlock
) -> _ArrayBlock:
    codes = encoder.encode(to_arrow(normalize_dtype(block.values[:, label_index])))
    if not codes.all():
        row = block.start + int(codes.argmin()) + 1
        raise InputError(f"{name}, row {row}: the label '{label_index + 1}' is missing.")
    values = block.values.astype(dtype, copy=False).view()
    # `measure_bytes` does not count a read-only view of the caller's memory.
    values.setflags(write=block.values.dtype != dtype)
    return _ArrayBlock(block.start, values, codes)


def _allgather_shape(
    partitioner: RankPartitioner, source: SliceableArray | None
) -> tuple[int, np.dtype]:
    """Return the column count and the common dtype of all parts."""
    local_shape = None
    if source is not None:
        check_dimensions(source)
        dtype = np.dtype(source.dtype)
        if isinstance(source, np.ma.MaskedArray):
            dtype = get_chunk_dtype(dtype, "matrix")
        local_shape = (int(source.shape[1]) if len(source.shape) == 2 else 1, dtype.str)
    shapes = [shape for shape in partitioner.allgather_parts(local_shape, "array shapes") if shape]
    widths = sorted({width for width, _ in shapes})
    if len(widths) != 1:
        raise InputError(
            f"The ranks' parts must have one number of columns, not {format_list(widths)}."
        )
    if not 0 < widths[0] <= MAX_COLUMNS:
        raise InputError(f"The array has {widths[0]:,} columns; it may have 1 to {MAX_COLUMNS:,}.")
    return widths[0], np.result_type(*(dtype for _, dtype in shapes))


def _create_columns(expects: Sequence[Column] | None, width: int, dtype: str) -> tuple[Column, ...]:
    names = create_positional_names(width) if expects is None else [each.name for each in expects]
    check_column_count(names, width)
    return tuple(Column(name, "number", dtype) for name in names)
