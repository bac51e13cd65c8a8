"""Reads a basket from each row: from its cells, or from one cell that holds a list of items."""

from itertools import accumulate

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from freeride.buffers import from_strings, get_null_mask, to_numpy
from freeride.data.arrow_types import (
    cast_to_text,
    decode_dictionary,
    is_list_type,
    is_numeric_type,
    is_text_type,
    normalize_array,
    normalize_floats,
)
from freeride.data.baskets.encoded import BasketBlock, create_encoded_data
from freeride.data.blocks.block_set import scan_blocks
from freeride.data.context import ReadContext
from freeride.data.diagnostics import DUPLICATE_ITEMS
from freeride.data.dictionary.encoder import DictionaryEncoder
from freeride.data.kernels import _codes
from freeride.data.messages import quote
from freeride.data.parsing.list_literals import (
    has_bracketed_lists,
    parse_list_literal,
    split_bracketed_list,
)
from freeride.data.readers.base import Batch, BatchReader
from freeride.dataset import Data
from freeride.errors import InputError, UsageError


def read_row_baskets(context: ReadContext, reader: BatchReader, list_index: int | None) -> Data:
    """`list_index` is the column of lists, or None if each cell is an item. Collective."""
    request, diagnostics, names = context.request, context.diagnostics, reader.names
    separator, is_bracketed = request.options.item_separator, False
    if list_index is None:
        if request.options.item:
            raise UsageError(f"Column {quote(request.options.item)} does not hold lists.")
        indexes = names.select_columns(request, diagnostics)
    else:
        request.reject_options(("columns",), "a column of lists")
        indexes = [list_index]
        if separator:
            is_bracketed = has_bracketed_lists(reader.get_first_values(list_index), separator)
        if len(names.all) > 1:
            diagnostics.add_remark(f"read the lists in {quote(names.all[list_index])}")
    is_from_text = reader.is_from_text or bool(separator)
    encoder = DictionaryEncoder(
        context, names.source, is_from_text=is_from_text, can_reread=reader.can_reread
    )

    def parse_batch(batch: Batch) -> BasketBlock:
        arrays = list(batch.columns.values())
        if list_index is None:
            codes = encoder.encode(_concatenate_columns(arrays, batch))
            codes = codes.reshape(len(arrays), batch.row_count).T.ravel()
            offsets = np.arange(batch.row_count + 1) * len(arrays)
        else:
            offsets, values = _flatten_lists(arrays[0], batch, separator, is_bracketed)
            codes = encoder.encode(values)
        # Shifting makes the code of a missing item negative, which the kernel removes.
        offsets, codes, duplicate_count = _codes.remove_duplicates(offsets, codes - 1, len(encoder))
        diagnostics.add_local_count(DUPLICATE_ITEMS, duplicate_count)
        return BasketBlock(offsets, codes + 1)

    blocks = scan_blocks(
        context.executor,
        reader.open_batches(dict.fromkeys(indexes, pa.string())),
        parse_batch,
        can_reread=reader.can_reread,
        compact=BasketBlock.compact,
    )
    return create_encoded_data(context, blocks, encoder)


def _flatten_lists(
    lists: pa.Array, batch: Batch, separator: str | None, is_bracketed: bool
) -> tuple[np.ndarray, pa.Array]:
    """Return the offsets and values of a column of lists, in which a null is an empty list."""
    offsets = np.zeros(len(lists) + 1, np.int64)
    if lists.type == pa.null():
        return offsets, pa.nulls(0)
    if separator and not pa.types.is_nested(lists.type):
        if is_bracketed:
            texts = cast_to_text(lists, fill_nulls=True).to_pylist()
            return _concatenate_lists([split_bracketed_list(text, separator) for text in texts])
        lists = pc.split_pattern(cast_to_text(lists), separator)
    elif is_text_type(lists.type):
        return _parse_list_literals(lists.to_pylist(), batch)
    elif not is_list_type(lists.type):
        raise InputError(f"{batch.locate_row(0)}: the column of lists holds {lists.type} here.")
    lengths = lists.value_lengths()
    counts, null_mask = to_numpy(lengths), get_null_mask(lengths)
    np.cumsum(counts if null_mask is None else np.where(null_mask, 0, counts), out=offsets[1:])
    return offsets, normalize_array(lists.flatten())


def _parse_list_literals(texts: list[str | None], batch: Batch) -> tuple[np.ndarray, pa.Array]:
    lists = []
    for row, text in enumerate(texts):
        items = parse_list_literal(text.strip()) if text and text.strip() else []
        if items is None:
            raise InputError(f"{batch.locate_row(row)}: {quote(text)} is not a list of items.")
        lists.append(items)
    return _concatenate_lists(lists)


def _concatenate_lists(lists: list[list[str]]) -> tuple[np.ndarray, pa.Array]:
    offsets = np.array([0, *accumulate(map(len, lists))])
    return offsets, from_strings([item for items in lists for item in items])


def _concatenate_columns(arrays: list[pa.Array], batch: Batch) -> pa.Array:
    """Return the values of all `arrays`, cast to a common type."""
    arrays = list(map(decode_dictionary, arrays))
    types = {array.type for array in arrays if array.null_count < len(array)} or {pa.null()}
    if len(types) > 1 and all(map(is_numeric_type, types)):
        # pandas converts a padded column of integers to floats.
        types = {pa.int64() if any(map(pa.types.is_integer, types)) else pa.float64()}
    data_type = types.pop() if len(types) == 1 else pa.string()
    try:
        arrays = [
            pa.nulls(len(array), data_type)
            if array.null_count == len(array)
            else normalize_floats(array).cast(data_type)
            for array in arrays
        ]
    except pa.ArrowException as error:
        location = batch.locate_row(0)
        raise InputError(f"{location} on: the items must be of one type: {error}.") from None
    return pa.concat_arrays(arrays or [pa.nulls(0)])
