"""Reads the layout `onehot`: a column for each item, with a flag in the rows that contain it."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from freeride.buffers import from_objects, from_ragged, get_null_mask, to_numpy
from freeride.chunks import Baskets
from freeride.data.arrow_types import cast_to_text, is_numeric_type
from freeride.data.baskets.encoded import create_basket_data
from freeride.data.blocks.block_set import scan_blocks
from freeride.data.context import ReadContext
from freeride.data.diagnostics import BLANK_ROWS
from freeride.data.inference.layouts import reject_id_columns
from freeride.data.kernels import _codes
from freeride.data.kernels._vocabulary import Vocabulary
from freeride.data.messages import quote
from freeride.data.parsing import cells
from freeride.data.readers.base import Batch, BatchReader
from freeride.data.readers.csv_reader import (
    CsvBlock,
    CsvReader,
    create_field_count_error,
    locate_csv_row,
)
from freeride.data.request import Request
from freeride.dataset import Data
from freeride.errors import InputError
lazy from freeride.data.baskets.lines import parse_block_lines

#: The flag of a cell that means neither absent (0) nor present (1).
_INVALID = 2
_CACHE_LINE_BYTES = 64


def read_onehot(context: ReadContext, reader: BatchReader) -> Data:
    """Collective."""
    request, diagnostics, names = context.request, context.diagnostics, reader.names
    indexes = names.select_columns(request, diagnostics)
    if _accepts_quantities(request):
        reject_id_columns(request, reader, indexes)
    labels = names.all if reader.item_labels is None else reader.item_labels.to_pylist()
    indexes.sort(key=labels.__getitem__)
    diagnostics.add_remark("read each column as an item")

    def convert_flags(
        flags: np.ndarray, locate_row: Callable[[int], str], get_cell: Callable[[int, int], object]
    ) -> Baskets:
        if flags.max(initial=0) >= _INVALID:
            row, item = np.argwhere(flags >= _INVALID)[0].tolist()
            name = names.all[indexes[item]]
            raise _create_flag_error(request, locate_row(row), name, get_cell(row, item))
        return Baskets(0, 0, *_codes.convert_mask_to_csr(flags))

    def parse_text(block: CsvBlock) -> Baskets:
        vocabulary, field_count = Vocabulary(), block.dialect.field_count
        lines = parse_block_lines(block, vocabulary, keep_cells=True)
        diagnostics.add_local_count(BLANK_ROWS, lines.blank_row_count)
        texts = from_ragged(*vocabulary.get_labels()).to_pylist()
        widths = np.diff(lines.offsets)
        for row in np.flatnonzero(widths != field_count)[:1].tolist():
            raise create_field_count_error(
                locate_csv_row(block, row), int(widths[row]), field_count
            )
        fields = [block.dialect.field_indexes[index] for index in indexes]
        codes = lines.codes.reshape(-1, field_count)
        return convert_flags(
            _parse_flags(request, texts).take(codes).take(fields, axis=1),
            partial(locate_csv_row, block),
            lambda row, item: texts[codes[row, fields[item]]],
        )

    def parse_batch(batch: Batch) -> Baskets:
        # With a stride of an odd number of cache lines, the cells of a row do not evict each other.
        stride = (batch.row_count // _CACHE_LINE_BYTES + 1 | 1) * _CACHE_LINE_BYTES
        flags = np.empty((len(indexes), stride), np.uint8)[:, : batch.row_count]
        for item, index in enumerate(indexes):
            flags[item] = _convert_to_flags(request, batch.columns[index])
        return convert_flags(
            flags.T, batch.locate_row, lambda row, item: batch.columns[indexes[item]][row].as_py()
        )

    if isinstance(reader, CsvReader) and not request.basket_columns:
        blocks = scan_blocks(context.executor, reader.open_blocks(), parse_text)
    else:
        batches = reader.open_batches(dict.fromkeys(indexes, pa.bool_()))
        blocks = scan_blocks(context.executor, batches, parse_batch, can_reread=reader.can_reread)
    items = from_objects([labels[index] for index in indexes])
    return create_basket_data(context, blocks, lambda baskets: baskets, items)


def _accepts_quantities(request: Request) -> bool:
    """In a table that was only detected as one-hot, a number other than 0 or 1 is an error."""
    return request.options.layout == "onehot"


def _create_flag_error(request: Request, location: str, name: str, value: object) -> InputError:
    advice = ""
    if cells.is_number(str(value).strip()) and not _accepts_quantities(request):
        advice = f" If it is a quantity, add {request.format_option('layout', 'onehot')}."
    return InputError(
        f"{location}: {quote(value)} in column {quote(name)} is not 0/1, true/false, yes/no or "
        f"blank.{advice} If the column is no item, add {request.format_option('ignore', [name])}."
    )


def _parse_flags(request: Request, texts: list[str | None]) -> np.ndarray:
    def parse_flag(text: str) -> int:
        if text in request.missing_markers or cells.is_missing(text):
            return 0
        if _accepts_quantities(request) and cells.is_number(text):
            number = float(text.replace(",", "."))
            return number > 0 and number not in cells.parse_numbers(request.missing_markers)
        flag = cells.FLAG_LETTERS.get(text.lower(), cells.parse_flag(text))
        return _INVALID if flag is None else flag

    return np.array([parse_flag(cells.normalize_text(text or "")) for text in texts], np.uint8)


def _convert_to_flags(request: Request, array: pa.Array) -> np.ndarray:
    null_mask = get_null_mask(array)
    if array.null_count == len(array) or pa.types.is_nested(array.type):
        return np.full(len(array), 0 if array.null_count == len(array) else _INVALID, np.uint8)
    if array.type == pa.bool_():
        flags = to_numpy(array).view(np.uint8)
    elif is_numeric_type(array.type):
        values = to_numpy(array)
        if _accepts_quantities(request):
            flags = (values > 0).view(np.uint8)
        else:
            flags = np.where(values == 1, 1, _INVALID * ((values != 0) & (values == values)))
        for marker in cells.parse_numbers(request.missing_markers):
            flags[values == marker] = 0
    else:
        encoded = cast_to_text(array, fill_nulls=True).dictionary_encode()
        flags = _parse_flags(request, encoded.dictionary.to_pylist())[to_numpy(encoded.indices)]
    return flags if null_mask is None else flags * ~null_mask
