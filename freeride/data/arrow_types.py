"""Predicates on Arrow types, and casts to the few types that the readers handle."""

from typing import Any

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from freeride.buffers import from_ragged, from_strings, get_null_mask, to_arrow, to_numpy

#: The offsets of each row, and the bytes or codes of all rows.
type Ragged = tuple[np.ndarray, np.ndarray]

_TEXT_TYPE_IDS = {pa.string().id, pa.large_string().id, pa.string_view().id}
_UUID_TYPES = (pa.uuid(), pa.binary(16))


def is_text_type(data_type: pa.DataType) -> bool:
    return data_type.id in _TEXT_TYPE_IDS


def is_numeric_type(data_type: pa.DataType) -> bool:
    is_number = pa.types.is_integer(data_type) or pa.types.is_floating(data_type)
    return is_number or data_type == pa.bool_()


def is_date_type(data_type: pa.DataType) -> bool:
    return pa.types.is_date(data_type) or pa.types.is_timestamp(data_type)


def is_list_type(data_type: pa.DataType) -> bool:
    return pa.types.is_nested(data_type) and hasattr(data_type, "value_type")


def has_scale(data_type: pa.DataType) -> bool:
    """Return whether the text of a value depends on the unit or the scale of `data_type`."""
    return pa.types.is_temporal(data_type) or pa.types.is_decimal(data_type)


def get_value_type(data_type: pa.DataType) -> pa.DataType:
    """Return the type of the values of a dictionary type, or else `data_type`."""
    return data_type.value_type if pa.types.is_dictionary(data_type) else data_type


def is_encoded_type(data_type: pa.DataType) -> bool:
    """Return whether `data_type` only encodes another type, to which `normalize_array` casts."""
    data_type = get_value_type(data_type)
    return bool(pa.types.is_run_end_encoded(data_type) or pa.types.is_float16(data_type))


def decode_dictionary(array: pa.Array) -> pa.Array:
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array


def normalize_column(column: pa.ChunkedArray) -> pa.Array:
    """Combine the chunks of `column`, and apply `normalize_array`."""
    return normalize_array(column.chunk(0) if column.num_chunks == 1 else column.combine_chunks())


def normalize_array(array: pa.Array) -> pa.Array:
    """Cast the types that pyarrow lacks kernels for: views, UUIDs, run ends and float16."""
    if pa.types.is_run_end_encoded(array.type):
        rows = np.arange(array.offset, array.offset + len(array))
        run_indices = np.searchsorted(to_numpy(array.run_ends), rows, "right")
        return normalize_array(array.values).take(to_arrow(run_indices))
    if pa.types.is_float16(array.type):
        return array.cast(pa.float32())
    if array.type in _UUID_TYPES:
        return _format_uuids(array.cast(pa.binary(16)))
    if pa.types.is_dictionary(array.type) and (
        array.type.value_type == pa.string_view() or is_encoded_type(array.type)
    ):
        dictionary, ordered = normalize_array(array.dictionary), array.type.ordered
        return pa.DictionaryArray.from_arrays(array.indices, dictionary, ordered=ordered)
    if array.type == pa.binary_view():
        return array.cast(pa.large_binary())
    return array.cast(pa.large_string()) if array.type == pa.string_view() else array


def _format_uuids(array: pa.Array) -> pa.Array:
    start, count = 16 * array.offset, len(array)
    raw = memoryview(array.buffers()[1] or b"")[start : start + 16 * count]
    digits = np.frombuffer(raw.hex().encode(), np.uint8).reshape(count, 32)
    text = np.ascontiguousarray(np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1))
    strings = from_ragged(36 * np.arange(count + 1), text.ravel())
    null_mask = get_null_mask(array)
    validity = None if null_mask is None else to_arrow(~null_mask).buffers()[1]
    return pa.Array.from_buffers(pa.string(), count, [validity, *strings.buffers()[1:]])


def normalize_floats(array: pa.Array) -> pa.Array:
    """Replace NaN with null and -0.0 with 0.0, so that floats can be labels."""
    if not pa.types.is_floating(array.type):
        return array
    return pa.array(to_numpy(array) + 0, mask=to_numpy(array.is_null(nan_is_null=True)))


def cast_to_text(array: pa.Array, fill_nulls: bool = False) -> pa.Array:
    """Return a string or large string array. With `fill_nulls`, a null becomes ""."""
    if pa.types.is_dictionary(array.type):
        return cast_to_text(array.dictionary_decode(), fill_nulls)
    if pa.types.is_floating(array.type):
        array = _format_floats(array)
    elif array.type not in (pa.string(), pa.large_string()):
        array = array.cast(pa.string())
    if fill_nulls and array.null_count:
        return array.fill_null(from_strings([""]).cast(array.type)[0])
    return array


def _format_floats(array: pa.Array) -> pa.Array:
    """Format integral values as integers: pandas stores ids with missing values as floats."""
    numbers = to_numpy(array)
    is_integral = (numbers == np.floor(numbers)) & (abs(numbers) < np.float64(2**63))
    integers = to_arrow(np.where(is_integral, numbers, 0).astype(np.int64)).cast(pa.string())
    if (null_mask := get_null_mask(array)) is not None:
        is_integral &= ~null_mask
    if is_integral.all():
        return integers
    return pc.if_else(to_arrow(is_integral), integers, array.cast(pa.string()))


def normalize_dtype(values: Any) -> Any:
    """Cast a numpy or pandas column that Arrow cannot encode: intervals, periods, rare floats."""
    dtype: Any = getattr(values, "dtype", None)
    name = str(getattr(getattr(dtype, "categories", None), "dtype", dtype))
    if name.startswith(("interval", "period")):
        if hasattr(dtype, "categories"):  # Renaming keeps the order of the categories.
            categorical = getattr(values, "cat", values)
            return categorical.rename_categories(dtype.categories.astype("string"))
        return values.astype("string")
    if isinstance(dtype, np.dtype) and not dtype.isnative:
        return normalize_dtype(values.astype(dtype.newbyteorder("=")))
    float_type = {"float16": np.float32, "float128": np.float64}.get(name)
    return values.astype(float_type) if float_type else values
