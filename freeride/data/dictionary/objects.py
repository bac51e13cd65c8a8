"""Merges the distinct values of Python lists or label arrays, which keep their Python type."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from freeride.buffers import from_objects


def merge_distinct_values(parts: Iterable[pa.Array]) -> list[Any]:
    """Return the union of `parts`, in order of first occurrence. Lists become tuples."""
    values = (value for part in parts for value in part.to_pylist())
    return list(dict.fromkeys(tuple(value) if type(value) is list else value for value in values))


def build_sorted_dictionary(
    all_values: list[Any], local_values: Iterable[Hashable]
) -> tuple[pa.Array, np.ndarray]:
    """Return the distinct `all_values` sorted, and the index there of each local value, or -1."""
    sorted_values = sorted(all_values)
    codes = {value: code for code, value in enumerate(sorted_values)}
    local_codes = np.array([codes.get(value, -1) for value in local_values], np.int32)
    return from_objects(sorted_values), local_codes
