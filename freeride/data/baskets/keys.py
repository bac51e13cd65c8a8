"""Encodes the key columns of a long table as bytes that are equal if the keys are."""

from copy import copy
from typing import Self

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from freeride.buffers import from_ragged, from_strings, to_arrow, to_numpy, to_ragged
from freeride.data.arrow_types import (
    Ragged,
    cast_to_text,
    decode_dictionary,
    get_value_type,
    has_scale,
    is_date_type,
    is_numeric_type,
    is_text_type,
    normalize_floats,
)
from freeride.data.dictionary import spellings
from freeride.data.inference.table_sample import TableSample
from freeride.data.kernels import _codes, _vocabulary
from freeride.data.messages import quote
from freeride.data.parsing import cells
from freeride.data.readers.base import Batch
from freeride.data.request import Request
from freeride.errors import InputError

#: Separates the columns of a key. No UTF-8 text holds it.
_SEPARATOR = b"\xff"
#: Personal names that equal a missing-value marker but for their case.
_PERSONAL_NAMES = ("Na", "Nan", "Nat")
_MAX_MARKER_LENGTH = max(map(len, cells.MISSING_MARKERS))
#: Whether a missing-value marker can end in each byte.
_IS_MARKER_END = np.isin(
    np.arange(256),
    [ord(end) for text in cells.MISSING_MARKERS for end in text[-1:] + text[-1:].upper()],
)


class KeyColumn:
    """One key column of a block."""

    def __init__(self, request: Request, table: TableSample, batch: Batch, index: int) -> None:
        try:
            array = _normalize_type(batch.columns[index], table.get_type(index))
        except pa.ArrowException as error:
            name = quote(table.names.all[index])
            raise InputError(
                f"{batch.locate_row(0)} on: column {name} cannot be a key: "
                f"{str(error).rstrip('.')}."
            ) from None
        if not pa.types.is_integer(array.type) or array.null_count or request.missing_markers:
            array = cast_to_text(array, fill_nulls=True)
            if table.is_from_text or request.missing_markers:
                array = _normalize_text(request, array, table.is_from_text)
        self._array = array
        self.missing_mask = np.zeros(len(array), bool)
        if is_text_type(array.type):
            self.missing_mask = np.diff(to_ragged(array)[0]) == 0
            categorical = table.names.find_all(request, request.options.categorical)
            if table.is_untyped and index not in categorical:
                self.missing_mask[_find_missing_markers(array)] = True
                self._array = _normalize_integers(array)

    def take(self, rows: np.ndarray) -> Self:
        taken = copy(self)
        taken._array = self._array.take(to_arrow(rows))
        return taken

    def __len__(self) -> int:
        return len(self._array)

    def mark_changes(self, starts: np.ndarray) -> None:
        if is_text_type(self._array.type):
            _vocabulary.mark_run_starts(*to_ragged(self._array), starts.view(np.uint8))
        else:
            numbers = to_numpy(self._array)
            starts[1:] |= numbers[1:] != numbers[:-1]

    def gather_text(self, rows: np.ndarray) -> Ragged:
        array = self._array
        if not is_text_type(array.type):
            array, rows = self.take(rows)._array.cast(pa.string()), np.arange(len(rows))
        offsets, text = to_ragged(array)
        return _codes.gather_rows(offsets.astype(np.int64), text, rows)


def _find_missing_markers(keys: pa.Array) -> np.ndarray:
    """Return the indexes of `keys` such as NA and NULL."""
    offsets, text = to_ragged(keys)
    if not len(text) or ord("0") <= text.min() <= text.max() <= ord("9"):
        return np.empty(0, np.int64)
    last_bytes = text.take(offsets[1:] - 1)
    indexes = np.flatnonzero(_IS_MARKER_END[last_bytes] & (np.diff(offsets) <= _MAX_MARKER_LENGTH))
    if not len(indexes):
        return indexes
    encoded = keys.take(to_arrow(indexes)).dictionary_encode()
    is_marker = np.array(
        [
            cells.is_missing(key) and key not in _PERSONAL_NAMES
            for key in encoded.dictionary.to_pylist()
        ]
    )
    return indexes[is_marker[to_numpy(encoded.indices)]]


def _normalize_integers(keys: pa.Array) -> pa.Array:
    """Replace `7.0` with `7`: pandas writes floats in each file whose column has a gap."""
    if b".0" not in to_ragged(keys)[1].tobytes():
        return keys
    encoded = keys.dictionary_encode()
    labels, codes = spellings.strip_zero_fractions(to_ragged(encoded.dictionary))
    return from_ragged(*labels).take(to_arrow(codes)).take(encoded.indices)


def _normalize_type(array: pa.Array, first_type: pa.DataType) -> pa.Array:
    """Return integers, or text that is the same in every file. `first_type` is the first file's."""
    array, first_type = decode_dictionary(array), get_value_type(first_type)
    is_scaled = has_scale(first_type) or has_scale(array.type)
    if is_scaled and first_type not in (array.type, pa.null()):
        if array.null_count < len(array) and array.cast(first_type).cast(array.type) != array:
            raise pa.ArrowInvalid(f"it holds {array.type} here, and {first_type} in the first file")
        array = array.cast(first_type)
    if pa.types.is_integer(array.type):
        return array
    return cast_to_text(normalize_floats(array))


def _normalize_text(request: Request, array: pa.Array, is_from_text: bool) -> pa.Array:
    offsets, text = to_ragged(array)
    markers = request.missing_markers
    if not markers and not len(
        _vocabulary.find_unnormalized_labels(offsets.astype(np.int64), text)
    ):
        return array
    encoded = array.dictionary_encode()
    keys = [
        cells.normalize_text(key) if is_from_text else key for key in encoded.dictionary.to_pylist()
    ]
    return from_strings(["" if key in markers else key for key in keys]).take(encoded.indices)


def find_key_runs(columns: list[KeyColumn]) -> tuple[np.ndarray, Ragged]:
    """Return the rows at which the key changes, and the concatenated key at each."""
    is_start = np.zeros(len(columns[0]), bool)
    is_start[:1] = True
    for column in columns:
        column.mark_changes(is_start)
    starts = np.flatnonzero(is_start)
    parts = [column.gather_text(starts) for column in columns]
    if len(parts) == 1:
        return starts, parts[0]
    separator = from_ragged(np.arange(2), _SEPARATOR, pa.binary())[0]
    arrays = [from_ragged(*part, pa.binary()) for part in parts]
    offsets, text = to_ragged(pc.binary_join_element_wise(*arrays, separator))
    return starts, (offsets.astype(np.int64), text)


def build_key_schema(table: TableSample, indexes: list[int]) -> pa.Schema:
    """Return the key types. Numbers and dates of a typed source keep theirs; others are text."""

    def get_key_type(data_type: pa.DataType) -> pa.DataType:
        data_type = get_value_type(data_type)
        type_tests = is_numeric_type, pa.types.is_decimal, is_date_type
        return (
            data_type
            if not table.is_from_text and any(test(data_type) for test in type_tests)
            else pa.string()
        )

    return pa.schema(
        (table.names.all[index], get_key_type(table.get_type(index))) for index in indexes
    )


def decode_keys(schema: pa.Schema, keys: Ragged) -> pa.RecordBatch:
    """Split the concatenated `keys` from `find_key_runs` into columns."""
    fields = pc.split_pattern(from_ragged(*keys, pa.binary()), _SEPARATOR).values
    fields, width = fields.cast(pa.string()), len(schema)
    try:
        columns = [
            fields.take(to_arrow(np.arange(index, len(fields), width))).cast(data_type)
            for index, data_type in enumerate(schema.types)
        ]
    except pa.ArrowInvalid as error:
        raise InputError(f"A key column must have one type throughout: {error}.") from None
    return pa.RecordBatch.from_arrays(columns, schema=schema)
