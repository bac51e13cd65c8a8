"""Converts labels and weights that are given as arrays, apart from the rows."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from freeride.buffers import get_null_mask, to_arrow, to_numpy
from freeride.chunks import Column
from freeride.data.arrow_types import decode_dictionary, is_numeric_type, normalize_dtype
from freeride.data.blocks.chunk_source import RowGetter
from freeride.data.dictionary.objects import build_sorted_dictionary, merge_distinct_values
from freeride.data.kernels import _codes
from freeride.data.partitioning import RankPartitioner
from freeride.data.request import Request
from freeride.data.tables.labels import (
    are_classes,
    create_numeric_label,
    get_label_name,
    has_fraction,
    reject_categorical_option,
)
from freeride.data.tables.numbers import Role, allreduce_weight_check, check_numbers
from freeride.dataset import Local
from freeride.errors import InputError

#: Non-negative integers below this are their own codes, which needs no hashing.
_MAX_DIRECT_CODE = 1 << 16


#: The labels that decide `label_type="auto"` without a dictionary, if one has a fraction.
_SAMPLE_SIZE = 1000


class RowRange(NamedTuple):
    """The rows of the input that this rank's array of labels or weights covers."""

    first_row: int
    row_count: int

    def check_length(self, values: np.ndarray, role: Role) -> None:
        if len(values) != self.row_count:
            raise InputError(f"There are {len(values):,} {role}s for {self.row_count:,} rows.")


def allgather_row_range(
    partitioner: RankPartitioner, row_count: int, local_row_count: int
) -> RowRange:
    if not partitioner.has_local_labels:
        return RowRange(0, row_count)
    row_counts = partitioner.allgather(local_row_count, "label counts")
    return RowRange(sum(row_counts[: partitioner.rank]), local_row_count)


def allgather_weight_array(
    request: Request, partitioner: RankPartitioner, rows: RowRange
) -> RowGetter:
    """Return the getter of the values in `request.weight`."""
    get_weights = _create_number_getter(_get_part(request.weight), "weight", rows)
    weights = get_weights(rows.first_row, rows.first_row + rows.row_count)
    if partitioner.allreduce_any(rows.row_count > 0, "weighted rows"):
        allreduce_weight_check(partitioner, bool(weights.any()))
    return get_weights


def allgather_label_array(
    request: Request, partitioner: RankPartitioner, row_count: int, rows: RowRange
) -> tuple[Column, RowGetter]:
    """Return the column for the values in `request.label`, and the getter of `chunk.labels`."""
    labels = _get_part(request.label)
    names = partitioner.allgather_parts(get_label_name(labels), "label names")
    name = next((name for name in names if name != "label"), "label")
    is_categorical = partitioner.allreduce_any(_is_categorical(labels), "label type")
    if name in request.options.categorical:
        if request.label_type == "number":
            reject_categorical_option(request, name, "label")
        is_categorical = True
    is_numeric = request.label_type == "number"
    if request.label_type == "auto" and not is_categorical:
        is_numeric = partitioner.allreduce_any(_starts_with_fraction(labels), "label fractions")
    if not is_numeric:
        categories, get_codes = _allgather_classes(partitioner, labels, rows)
        column = Column(name, "category", "int32", categories)
        if is_categorical or are_classes(request, column, row_count, is_text=False):
            return column, get_codes
    return create_numeric_label(name), _create_number_getter(labels, "label", rows)


def _get_part(values: Any) -> Any:
    part = values.part if isinstance(values, Local) else values
    return () if part is None else part


def _starts_with_fraction(labels: Any) -> bool:
    is_arrow = isinstance(labels, pa.Array | pa.ChunkedArray)
    vector = labels if is_arrow else _convert_to_vector(labels, "label")
    return has_fraction(np.asarray(vector[:_SAMPLE_SIZE]))


def _create_number_getter(values: Any, role: Role, rows: RowRange) -> RowGetter:
    numbers, first_row = _convert_to_floats(values, role), rows.first_row
    rows.check_length(numbers, role)
    check_numbers(numbers, role, lambda row: f"The {role} of row {first_row + row + 1}")
    return lambda start, stop: numbers[start - first_row : stop - first_row]


def _convert_to_floats(values: Any, role: Role) -> np.ndarray:
    """Return contiguous float64, with NaN for a missing value."""
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        values = _convert_to_vector(values, role)
        if values.dtype.kind in "biuf":
            return np.require(values, np.float64, ("C", "A"))
        values = _convert_to_arrow(values, role)
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    values = decode_dictionary(values)
    if pa.types.is_decimal(values.type):
        values = values.cast(pa.string())
    elif not is_numeric_type(values.type) and values.type != pa.null():
        raise InputError(f"The {role}s must be numbers, not {values.type}.")
    values = values.cast(pa.float64(), safe=False)
    mask = get_null_mask(values)
    return to_numpy(values) if mask is None else np.where(mask, np.nan, to_numpy(values))


def _convert_to_arrow(vector: np.ndarray, role: Role) -> pa.Array:
    try:
        return pa.array(vector, from_pandas=True)
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(f"The {role}s must be of one plain type: {error}.") from None


def _allgather_classes(
    partitioner: RankPartitioner, labels: Any, rows: RowRange
) -> tuple[pa.Array, RowGetter]:
    """Return the sorted distinct `labels` of all ranks, and the getter of their codes."""
    codes, values, value_codes = _encode_locally(labels)
    rows.check_length(codes, "label")
    first_row = rows.first_row
    parts = [values]
    if partitioner.has_local_labels:
        parts = partitioner.allgather(values, "label values")
    categories, final_codes = build_sorted_dictionary(
        merge_distinct_values(parts), values.to_pylist()
    )
    types = {part.type for part in parts if len(part)} or {values.type}
    if len(types) == 1 and categories.type not in types:
        categories = categories.cast(types.pop())
    lookup_table = np.zeros(value_codes[-1] + 1 if len(value_codes) else 0, np.int32)
    lookup_table[value_codes] = final_codes

    def get_labels(start: int, stop: int) -> np.ndarray:
        result = np.empty(stop - start, np.int32)
        _codes.translate_codes(codes[start - first_row : stop - first_row], lookup_table, result)
        return result

    return categories, get_labels


def _is_categorical(labels: object) -> bool:
    """Return whether the type of `labels` declares them to be classes."""
    if isinstance(labels, pa.Array | pa.ChunkedArray):
        return pa.types.is_dictionary(labels.type)
    return hasattr(getattr(labels, "dtype", None), "categories")


def _encode_locally(labels: Any) -> tuple[np.ndarray, pa.Array, np.ndarray]:
    """Return a code for each of `labels`, the distinct values, and their ascending codes."""
    if not isinstance(labels, pa.Array | pa.ChunkedArray):
        labels = _convert_to_vector(labels, "label")
        if labels.dtype.kind in "biu" and len(labels) and labels.min() >= 0:
            max_label = int(labels.max())
            if max_label < _MAX_DIRECT_CODE:
                codes = labels.view(np.uint8) if labels.itemsize == 1 else labels
                if codes.dtype not in (np.uint8, np.int32, np.int64):
                    codes = codes.astype(np.int32)
                codes = np.ascontiguousarray(codes)
                used_codes = _codes.find_present_codes(codes, max_label + 1)
                return codes, to_arrow(used_codes.astype(labels.dtype)), used_codes
        labels = _convert_to_arrow(labels, "label")
    if pa.types.is_dictionary(labels.type):
        labels = labels.cast(labels.type.value_type)
    if isinstance(labels, pa.ChunkedArray):
        labels = labels.combine_chunks()
    _reject_missing(to_numpy(labels.is_null(nan_is_null=True)), "label")
    encoded = labels.dictionary_encode()
    return to_numpy(encoded.indices), encoded.dictionary, np.arange(len(encoded.dictionary))


def _convert_to_vector(labels: Any, role: Role) -> np.ndarray:
    if isinstance(labels, np.ma.MaskedArray):
        _reject_missing(np.ma.getmaskarray(labels), role)
    labels = normalize_dtype(labels)
    has_mixed_types = isinstance(labels, list | tuple) and len(set(map(type, labels))) > 1
    vector = np.asarray(labels, object if has_mixed_types else None)
    if not vector.dtype.isnative:
        vector = vector.astype(vector.dtype.newbyteorder("="))
    if vector.ndim == 2 and vector.shape[1] == 1:
        vector = vector[:, 0]
    if vector.ndim != 1:
        raise InputError(f"The {role}s must be one value a row, not the shape {vector.shape}.")
    return vector


def _reject_missing(missing_mask: np.ndarray, role: Role) -> None:
    if missing_mask.any():
        raise InputError(f"The {role} of row {missing_mask.argmax() + 1} is missing.")
