"""Converts between column values and keys, the uint64 values that the kernels compare.

The key of a category is its code.
"""

import math
import sys
from collections.abc import Sequence

import numpy as np

from freeride import Column
from freeride_plugins.trees.splits import MAX_KEY

_SIGN_BIT = np.uint64(1 << 63)
# Up to this magnitude, the midpoint of two integers is exact in float64.
_MAX_EXACT_INTEGER = 2**51


def is_unordered(column: Column) -> bool:
    """Return whether `column` is split by subsets of categories, and not by thresholds."""
    return column.kind == "category" and not column.ordered


def encode_keys(values: np.ndarray) -> np.ndarray:
    """Return the keys of float64, int64 or uint64 `values`."""
    if values.dtype.kind == "f":
        bits = (values + 0.0).view(np.uint64)
        return np.where(bits >= _SIGN_BIT, ~bits, bits ^ _SIGN_BIT)
    return values.view(np.uint64) ^ _SIGN_BIT if values.dtype.kind == "i" else values


def decode_keys(keys: np.ndarray, dtype: str) -> np.ndarray:
    """Invert `encode_keys` for a column of `dtype`. Both float types are decoded to float64."""
    if dtype.startswith("float"):
        return np.where(keys >= _SIGN_BIT, keys ^ _SIGN_BIT, ~keys).view(np.float64)
    return (keys ^ _SIGN_BIT).view(np.int64) if dtype == "int64" else keys


def compute_thresholds(records: np.ndarray, dtypes: Sequence[str]) -> np.ndarray:
    """Return each split's threshold; None for a subset, or if only missing values go right."""
    thresholds = np.full(len(records), None)
    has_threshold = (records["subset_size"] == 0) & (records["low_key"] != MAX_KEY)
    for dtype in set(dtypes):
        has_dtype = np.array(dtypes) == dtype
        indexes = np.flatnonzero(has_dtype[records["column"]] & has_threshold)
        low_keys, high_keys = records["low_key"][indexes], records["high_key"][indexes]
        thresholds[indexes] = _compute_midpoints(low_keys, high_keys, dtype)
    return thresholds


def encode_thresholds(thresholds: Sequence[float], dtype: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the greatest key of `dtype` within each threshold, and a mask where there is none."""
    if dtype.startswith("float"):
        floats = [
            rounded if (rounded := float(exact)) <= exact else math.nextafter(rounded, -math.inf)
            for exact in thresholds
        ]
        return encode_keys(np.array(floats, float)), np.zeros(len(floats), bool)
    limits = np.iinfo("int64" if dtype == "int64" else "uint64")
    min_value, max_value = limits.min, limits.max
    floors = [math.floor(min(max(exact, min_value), max_value)) for exact in thresholds]
    is_below_range = np.array([exact < min_value for exact in thresholds], bool)
    return encode_keys(np.array(floors, limits.dtype)), is_below_range


def _compute_midpoints(low_keys: np.ndarray, high_keys: np.ndarray, dtype: str) -> np.ndarray:
    """Return Python numbers: the midpoint, or the lower value if no float lies between the two."""
    low, high = decode_keys(low_keys, dtype), decode_keys(high_keys, dtype)
    if dtype == "int32":
        return ((low + high) // 2).astype(object)
    with np.errstate(over="ignore", invalid="ignore"):
        middle = (low.astype(float) + high) / 2
    if low.dtype.kind == "f":
        # An infinite neighbour counts as the largest float, so that the threshold is finite.
        finite_low = np.maximum(low, -sys.float_info.max)
        finite_high = np.minimum(high, sys.float_info.max)
        middle = np.where(np.isfinite(middle), middle, finite_low / 2 + finite_high / 2)
        return np.where((low < middle) & (middle < high), middle, low).astype(object)
    thresholds = middle.astype(object)
    for index in np.flatnonzero((low < -_MAX_EXACT_INTEGER) | (high > _MAX_EXACT_INTEGER)):
        exact_low, exact_high = int(low[index]), int(high[index])
        midpoint = (exact_low + exact_high) / 2
        thresholds[index] = midpoint if exact_low < midpoint < exact_high else exact_low
    return thresholds
