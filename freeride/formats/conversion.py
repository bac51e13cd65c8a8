"""Conversion of a plugin's return value to an Arrow table."""

import dataclasses
from collections import Counter, OrderedDict
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa

from freeride.buffers import to_column


def convert_to_table(value: Any) -> pa.Table:
    if isinstance(value, SimpleNamespace) or dataclasses.is_dataclass(value):
        value = vars(value)
    if value is None:
        return pa.table({})
    if isinstance(value, Mapping):
        return _convert_mapping(value)
    if isinstance(value, set | frozenset):
        value = sorted(value, key=_get_sort_key)
    if hasattr(value, "columns") and hasattr(value, "__arrow_c_stream__"):
        return pa.table(value).replace_schema_metadata(None).unify_dictionaries()
    if isinstance(value, np.ndarray) and value.dtype.names:
        return pa.table({name: _convert_column(value[name]) for name in value.dtype.names})
    if isinstance(value, np.ndarray) and value.ndim == 2:
        return pa.table({str(number): column for number, column in enumerate(value.T, 1)})
    if not _is_column(value):
        return pa.table({"value": _convert_column([value])})
    if isinstance(value, list | tuple) and value and isinstance(value[0], tuple):
        names = getattr(value[0], "_fields", None) or map(str, range(1, len(value[0]) + 1))
        columns = map(_convert_column, zip(*value, strict=True))
        return pa.table(dict(zip(names, columns, strict=True)))
    column = _convert_column(value)
    if pa.types.is_struct(column.type):
        return pa.Table.from_struct_array(column)
    return pa.table({"value": column})


def _convert_mapping(mapping: Mapping[Any, Any]) -> pa.Table:
    """Convert named columns, named values of mixed types (one row), or else key-value pairs."""
    values = list(mapping.values())
    if not isinstance(mapping, Counter) and all(isinstance(key, str) for key in mapping):
        if all(map(_is_column, values)) and len(set(map(len, values))) <= 1:
            return pa.table({name: _convert_column(value) for name, value in mapping.items()})
        if len(set(map(type, values))) > 1:
            return pa.table({name: _convert_column([value]) for name, value in mapping.items()})
    # The insertion order of a merged mapping depends on the numbers of threads and ranks.
    keys = list(mapping) if isinstance(mapping, OrderedDict) else sorted(mapping, key=_get_sort_key)
    values = [mapping[key] for key in keys]
    return pa.table({"key": _convert_column(keys), "value": _convert_column(values)})


def _get_sort_key(value: Any) -> tuple[Any, ...]:
    """Order values ascending, then NaN, then None; order collections by their elements."""
    if isinstance(value, frozenset):
        return 0, sorted(map(_get_sort_key, value))
    if isinstance(value, tuple):
        return 0, list(map(_get_sort_key, value))
    return (2,) if value is None else (1,) if value != value else (0, value)


def _is_column(value: Any) -> bool:
    is_sized = hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0
    return is_sized and not isinstance(value, str | bytes | Mapping)


def _convert_column(values: Any) -> pa.Array:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if getattr(values, "ndim", 0) == 1:
        return to_column(values)
    if isinstance(values, set | frozenset):
        values = sorted(values, key=_get_sort_key)
    return pa.array([_convert_cell(value) for value in values])


def _convert_cell(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Counter):
        return {key: value[key] for key in sorted(value, key=_get_sort_key)}
    return sorted(value, key=_get_sort_key) if isinstance(value, set | frozenset) else value
