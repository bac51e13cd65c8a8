"""Normalizes the arguments of `Cells.add` for its kernel."""

import math
from typing import Any

import numpy as np

UPDATE_ADVICE = (
    "A Sum, Min or Max cannot be read or assigned. For `into.total += x` write "
    "`into.total.add(..., x)`, and for `into.total[i] += x` write `into.total.add(i, x)`."
)
_ROW_TYPES = (np.dtype(np.int32), np.dtype(np.int64))


def normalize_operands(
    shape: tuple[int, ...], is_float: bool, index: Any, value: Any
) -> tuple[np.ndarray, np.ndarray, int]:
    """Return row indexes, a row of values for each, and the number of rows in the cells."""
    rows, axes = _flatten_index(shape, index)
    values = convert_values(np.asarray(value), is_float)
    selected = rows.shape + shape[axes:]
    if values.shape != selected:
        values = np.broadcast_to(values, selected)
    if rows.dtype not in _ROW_TYPES:
        rows = convert_values(rows, is_float=False)
    return rows.ravel(), values.reshape(rows.size, math.prod(shape[axes:])), math.prod(shape[:axes])


def _flatten_index(shape: tuple[int, ...], index: Any) -> tuple[np.ndarray, int]:
    """Return `index` as flat positions in the leading axes, and the number of those axes."""
    parts = index if isinstance(index, tuple) else (index,)
    if index is ... or not parts:
        return np.zeros((), np.int64), 0
    if len(parts) == 1 and shape and isinstance(parts[0], slice):
        return np.arange(*parts[0].indices(shape[0])), 1
    arrays = [np.asarray(part) for part in parts]
    if len(arrays) == 1 and arrays[0].size and arrays[0].dtype.kind in ("f" if shape else "fiu"):
        raise IndexError(
            f"add(index, value) takes the index first, and cells of shape {shape} cannot be "
            f"indexed by {arrays[0].dtype} values. To add x to all cells, write add(..., x)."
        )
    if len(arrays) <= len(shape) and all(array.dtype.kind in "iu" for array in arrays):
        if len(arrays) == 1:
            return arrays[0], 1
        if all(array.size and array.min() >= 0 for array in arrays):
            try:
                return np.asarray(np.ravel_multi_index(arrays, shape[: len(arrays)])), len(arrays)
            except ValueError:
                pass  # numpy's indexing, below, raises a clearer error
    # Any other index picks from each axis's coordinates, which broadcasting stores only once.
    positions = np.zeros_like(np.broadcast_to(np.int64(0), shape)[index])
    for length, coordinates in zip(shape, np.indices(shape, sparse=True), strict=True):
        positions = positions * length + np.broadcast_to(coordinates, shape)[index]
    return np.asarray(positions), len(shape)


def convert_values(values: np.ndarray, is_float: bool) -> np.ndarray:
    if values.size and values.dtype.kind not in ("biuf" if is_float else "biu"):
        kind = "float cells" if is_float else "integer cells; declare them with dtype float"
        raise TypeError(f"Cannot add {values.dtype} values to {kind}.")
    if not is_float and values.dtype == np.uint64 and values.max(initial=0) >= 2**63:
        raise OverflowError(f"{values.max()} does not fit in an int64.")
    return values.astype(np.float64 if is_float else np.int64, copy=False)
