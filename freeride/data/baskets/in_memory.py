"""Reads baskets from Python lists and from sparse matrices."""

from collections.abc import Callable, Iterable
from itertools import filterfalse
from typing import Any

import numpy as np
import pyarrow as pa

from freeride.buffers import from_objects, from_ragged, to_arrow
from freeride.chunks import Baskets
from freeride.data.baskets.encoded import create_basket_data, create_distinct_baskets
from freeride.data.blocks.block_set import BlockSet
from freeride.data.blocks.slices import SlicedWork, compute_block_bytes
from freeride.data.context import ReadContext
from freeride.data.diagnostics import DUPLICATE_ITEMS
from freeride.data.dictionary.objects import build_sorted_dictionary, merge_distinct_values
from freeride.data.kernels import _checks, _codes, _lists, _vocabulary
from freeride.data.limits import MAX_LABELS
from freeride.data.messages import format_list, quote
from freeride.data.partitioning import RankPartitioner
from freeride.data.request import Request
from freeride.dataset import Data
from freeride.errors import InputError
lazy from freeride.data.inference.text_sample import MIN_EVIDENCE_ROWS

_MAX_BLOCK_BYTES = 1 << 20
#: Block bounds are chosen among this many evenly spaced rows for each block.
_CANDIDATES_PER_BLOCK = 64


def read_lists(context: ReadContext, source: Iterable[object]) -> Data:
    """Collective."""
    partitioner, diagnostics = context.partitioner, context.diagnostics
    rows = source if type(source) is list else list(source)
    try:
        baskets, total_length = _lists.convert_to_sequences(rows)
    except TypeError as error:
        if not isinstance(row := error.args[0], int):
            raise
        raise InputError(
            f"Basket {row + 1} is {quote(rows[row])}. Each basket must be a list, tuple or set."
        ) from None
    offsets, items, labels, lookup_table = allgather_items(partitioner, baskets, total_length)
    duplicate_count, missing_count = total_length - len(items), 0
    if not context.request.options.layout and len(labels) == 2 and labels.to_pylist() == [0, 1]:
        local_shape = len(baskets), set(map(len, baskets))
        _reject_onehot_lists(
            context.request, partitioner.allgather_parts(local_shape, "list shapes")
        )
    if lookup_table.min(initial=0) < 0:
        offsets, present_items, _ = _codes.remove_duplicates(
            offsets, lookup_table[items], len(labels)
        )
        items, missing_count = present_items, len(items) - len(present_items)
        lookup_table = np.arange(len(labels), dtype=np.int32)
    counts = partitioner.allgather_parts((duplicate_count, missing_count), "removed items")
    duplicate_count, missing_count = map(sum, zip(*counts, strict=True))
    diagnostics.add_counted_remark(DUPLICATE_ITEMS, duplicate_count)
    diagnostics.add_counted_remark("skipped {} missing item", missing_count)

    def read_slice(start: int, stop: int) -> Baskets:
        codes = items[offsets[start] : offsets[stop]]
        _codes.translate_codes(codes, lookup_table, codes)  # In place: a view is read only once.
        return Baskets(0, 0, offsets[start : stop + 1] - offsets[start], codes)

    return _create_sliced_data(context, offsets, read_slice, labels)


def _reject_onehot_lists(request: Request, shapes: list[tuple[int, set[int]]]) -> None:
    """Stop at a one-hot table as lists. `shapes` has each part's row count and list lengths."""
    lengths = {length for _, part_lengths in shapes for length in part_lengths}
    row_count = sum(count for count, _ in shapes)
    if row_count >= MIN_EVIDENCE_ROWS and len(lengths) == 1 and min(lengths) > 2:
        raise request.create_ambiguity_error(
            "The lists are equally long and hold only 0 and 1",
            [
                ("each position is an item", {"layout": "onehot"}),
                ("0 and 1 are the items", {"layout": "baskets"}),
            ],
        )


def allgather_items(
    partitioner: RankPartitioner,
    baskets: list[Any],
    total_length: int,
    keeps_duplicates: bool = False,
) -> tuple[np.ndarray, np.ndarray, pa.Array, np.ndarray]:
    """Return offsets, local codes, the sorted labels, and the index there of each local code."""
    try:
        if integers := _lists.flatten_integers(baskets, total_length, keeps_duplicates):
            offsets, items, codes = integers
            labels = to_arrow(codes)
        elif strings := _lists.flatten_strings(baskets, total_length, keeps_duplicates):
            offsets, items, vocabulary = strings
            codes = _vocabulary.argsort_labels(*(text := vocabulary.get_labels()))
            labels = from_ragged(*_codes.gather_rows(*text, codes))
        else:
            offsets, items, values = _lists.flatten_labels(baskets, total_length, keeps_duplicates)
            return offsets, items, *_allgather_labels(partitioner, values)
    except (TypeError, UnicodeError) as error:
        raise InputError(f"An item must be a single value, such as text: {error}.") from None
    lookup_table = np.zeros(codes.max(initial=0) + 1, np.int32)
    if partitioner.is_local:
        labels, lookup_table[codes] = _allgather_labels(partitioner, labels.to_pylist())
    else:
        lookup_table[codes] = np.arange(len(codes))
    return offsets, items, labels, lookup_table


def _allgather_labels(
    partitioner: RankPartitioner, local_values: list[Any]
) -> tuple[pa.Array, np.ndarray]:
    """Return the sorted labels of all parts, and the index there of each local value, or -1."""
    values = list(filterfalse(_is_missing, local_values))
    try:
        if partitioner.is_local:
            values = merge_distinct_values(partitioner.allgather(from_objects(values), "items"))
        return build_sorted_dictionary(values, local_values)
    except (TypeError, ValueError, OverflowError, pa.ArrowException) as error:
        examples = {type(value): value for value in values}.values()
        cause = f"these differ: {format_list(examples)}" if len(examples) > 1 else error
        raise InputError(f"Items must be of one plain type, such as str or int; {cause}.") from None


def _is_missing(value: object) -> bool:
    if type(value) is str:
        return not value
    # NaN and NaT differ from themselves, and comparing pandas' NA returns NA.
    is_equal = value == value
    return value is None or type(is_equal) not in (bool, np.bool_) or not is_equal


def read_sparse_matrix(context: ReadContext, source: Any) -> Data:
    """Read each row as a basket of its positive cells. `source` may be None. Collective."""
    if source is not None and len(source.shape) != 2:
        raise InputError(f"A sparse matrix of baskets has two dimensions, not {source.shape}.")
    local_width = 0 if source is None else source.shape[1]
    width = max(context.partitioner.allgather_parts(local_width, "matrix widths"))
    if width > MAX_LABELS:
        raise InputError(f"The matrix has {width:,} columns; the limit is {MAX_LABELS:,} items.")
    matrix: Any = None if source is None else source.tocsr()
    pointers = np.zeros(1, np.int64) if source is None else matrix.indptr

    def read_slice(start: int, stop: int) -> Baskets:
        offsets = np.subtract(pointers[start : stop + 1], pointers[start], dtype=np.int64)
        entries = slice(pointers[start], pointers[stop])
        items, values = (
            np.ascontiguousarray(matrix.indices[entries], np.int32),
            matrix.data[entries],
        )
        if len(items) != offsets[-1] or (offsets[1:] < offsets[:-1]).any():
            raise InputError("The sparse matrix is corrupt: its row pointers are out of order.")
        if not len(items) or (
            values.min() > 0 and _checks.are_baskets_ascending(offsets, items, width)
        ):
            return Baskets(0, 0, offsets, items)
        if not 0 <= items.min() <= items.max() < width:
            raise InputError("The sparse matrix is corrupt: a column index is out of range.")
        if not values.min() >= 0:
            # Duplicate entries of a cell are summed, so a negative one can cancel a positive one.
            block = matrix[start:stop].copy()
            block.sum_duplicates()
            offsets, values = block.indptr.astype(np.int64), block.data
            items = block.indices.astype(np.int32)
        return create_distinct_baskets(offsets, np.where(values > 0, items, -1), width)

    return _create_sliced_data(context, pointers, read_slice, to_arrow(np.arange(width)))


def compute_block_bounds(offsets: np.ndarray) -> list[int]:
    """Return the row indexes that divide the baskets into blocks of similar size."""
    row_count = len(offsets) - 1
    total_bytes = 4 * int(offsets[-1]) + 8 * row_count
    block_count = total_bytes // compute_block_bytes(total_bytes, _MAX_BLOCK_BYTES)
    if block_count < 2:
        return [0, row_count]
    # Subsample the rows, so that the time does not grow with their number.
    rows = np.arange(0, row_count, max(row_count // (_CANDIDATES_PER_BLOCK * block_count), 1))
    byte_offsets = 4 * offsets[rows].astype(np.int64) + 8 * rows
    targets = np.arange(block_count) * (total_bytes // block_count)
    starts = rows[np.searchsorted(byte_offsets, targets, "right") - 1]
    return [*sorted(set(starts.tolist())), row_count]


def _create_sliced_data(
    context: ReadContext,
    offsets: np.ndarray,
    read_slice: Callable[[int, int], Baskets],
    items: pa.Array,
) -> Data:
    slices = SlicedWork(context.partitioner, compute_block_bounds(offsets), read_slice)
    blocks = BlockSet(slices.row_counts, slices)
    return create_basket_data(context, blocks, lambda baskets: baskets, items, is_view=True)
