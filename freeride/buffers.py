"""Conversions between numpy and Arrow through their buffers.

pyarrow's own `pa.array` and `Array.to_numpy` import pandas, which takes longer than a small run.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

# Up to these index counts, `take` with numpy is faster than importing `pyarrow.compute`.
_MAX_NUMPY_TAKE_VALUES, _MAX_NUMPY_TAKE_LISTS = 100_000, 10_000
_VALIDITY_BUFFER, _DATA_BUFFER = 0, 1


def to_arrow(values: np.ndarray) -> pa.Array:
    """Convert a one-dimensional array. Contiguous numbers in native byte order are not copied.

    In arrays of other than numbers and booleans, None, NaN and NaT become null.
    """
    if values.dtype.kind == "b":
        bitmap = pa.py_buffer(np.packbits(values, bitorder="little"))
        return pa.Array.from_buffers(pa.bool_(), len(values), [None, bitmap], 0)
    if values.dtype.kind not in "iuf":
        return pa.array(values, from_pandas=True)
    if not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="))
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer], 0)


def from_ragged(offsets: np.ndarray, text: Any, kind: pa.DataType | None = None) -> pa.Array:
    """Build an array of type `kind` (default: string) from `offsets` into the bytes `text`."""
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(text)]
    return pa.Array.from_buffers(kind or pa.string(), len(offsets) - 1, buffers)


def from_strings(strings: Sequence[str]) -> pa.Array:
    """Build a string array from Python strings."""
    encoded = [string.encode() for string in strings]
    offsets = np.fromiter(accumulate(map(len, encoded), initial=0), np.int64, len(encoded) + 1)
    return from_ragged(offsets, b"".join(encoded))


def from_objects(values: Sequence[Any]) -> pa.Array:
    """Build an array from Python objects of one type. None and NaN become null."""
    value_types = set(map(type, values))
    if value_types <= {str}:
        return from_strings(values)
    if value_types == {int} and (integers := np.array(values)).dtype.kind in "iu":
        return to_arrow(integers)
    return pa.array(values, from_pandas=True)


def to_column(values: Any) -> pa.Array:
    """Convert anything that `pa.array` accepts, with `to_arrow` for numbers and booleans."""
    if isinstance(values, pa.Array):
        return values
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "biuf":
        return to_arrow(values)
    return pa.array(values)


def to_numpy(values: pa.Array) -> np.ndarray:
    """Return a view of numbers, or a copy of booleans. Values at null indices are undefined."""
    if pa.types.is_boolean(values.type):
        return _unpack_bitmap(values, _DATA_BUFFER)
    type_code = "f" if pa.types.is_floating(values.type) else str(values.type)[0]
    return _get_view(values, np.dtype(f"{type_code}{values.type.byte_width}"), len(values))


def get_null_mask(values: pa.Array) -> np.ndarray | None:
    """Return a boolean array that is true at the nulls of `values`, or None if it has none."""
    if not values.null_count:
        return None
    if values.null_count == len(values):  # The null type has no validity bitmap.
        return np.ones(len(values), bool)
    return ~_unpack_bitmap(values, _VALIDITY_BUFFER)


def to_lists(offsets: np.ndarray, values: pa.Array) -> pa.Array:
    """Build a list array whose list i is `values[offsets[i]:offsets[i + 1]]`.

    `offsets` is int32 for a list array, or int64 for a large list array.
    """
    list_type = pa.list_ if offsets.dtype == np.int32 else pa.large_list
    buffers = [None, pa.py_buffer(offsets)]
    return pa.Array.from_buffers(list_type(values.type), len(offsets) - 1, buffers, 0, 0, [values])


def to_ragged(values: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return views of the offsets and the bytes of a string or binary array."""
    return offsets_of(values), np.frombuffer(values.buffers()[2] or b"", np.uint8)


def offsets_of(values: pa.Array) -> np.ndarray:
    """Return the `len(values) + 1` offsets of a list, string or binary array."""
    dtype = np.dtype(np.int64 if str(values.type).startswith("large_") else np.int32)
    return _get_view(values, dtype, len(values) + 1) if len(values) else np.zeros(1, dtype)


def take(values: pa.Array, rows: np.ndarray) -> pa.Array:
    """Return `values.take(rows)`, without importing `pyarrow.compute` if `rows` is short."""
    if len(rows) > _MAX_NUMPY_TAKE_VALUES or values.null_count:
        return values.take(to_arrow(rows))
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return to_arrow(to_numpy(values)[rows])
    if pa.types.is_list(values.type) and len(rows) <= _MAX_NUMPY_TAKE_LISTS:
        offsets, indices = take_ranges(offsets_of(values), rows)
        return to_lists(offsets, take(values.values, indices))
    if not (pa.types.is_string(values.type) or pa.types.is_large_string(values.type)):
        return values.take(to_arrow(rows))
    source_offsets, text = to_ragged(values)
    offsets, indices = take_ranges(source_offsets, rows)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text[indices])]
    return pa.Array.from_buffers(values.type, len(rows), buffers, 0)


def take_ranges(offsets: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Select the lists at the indices `rows` from a ragged array with `offsets`.

    Returns the offsets of the selection, and the source index of each of its elements.
    """
    starts = offsets[rows]
    lengths = offsets[rows + 1] - starts
    new_offsets = np.zeros(len(rows) + 1, offsets.dtype)
    np.cumsum(lengths, out=new_offsets[1:])
    return new_offsets, np.repeat(starts - new_offsets[:-1], lengths) + np.arange(new_offsets[-1])


def _get_view(values: pa.Array, dtype: np.dtype, count: int) -> np.ndarray:
    if not count:
        return np.empty(0, dtype)
    byte_offset = values.offset * dtype.itemsize
    return np.frombuffer(values.buffers()[_DATA_BUFFER], dtype, count, byte_offset)


def _unpack_bitmap(values: pa.Array, buffer_index: int) -> np.ndarray:
    if not len(values):
        return np.empty(0, bool)
    byte_offset, bit_offset = divmod(values.offset, 8)
    bitmap = np.frombuffer(values.buffers()[buffer_index], np.uint8)[byte_offset:]
    bits = np.unpackbits(bitmap, count=bit_offset + len(values), bitorder="little")
    return bits[bit_offset:].view(bool)
