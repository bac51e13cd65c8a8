"""Finds a numeric array by name in whatever a plugin returned."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from freeride.buffers import offsets_of, to_numpy
from freeride.errors import UsageError, suggestion
from freeride.passes import Kept
from freeride.results import TableResult, as_result

#: The name of a result that is itself an array or a number.
_SCALAR_NAME = "value"
_OFFSETS_SUFFIX = ".offsets"


def find_array(name: str, results: Sequence[Any]) -> np.ndarray:
    """Return the key, attribute or column `name` of the first of `results` that has it."""
    names: list[str] = []
    for result in results:
        if isinstance(result, Kept | pa.Table):
            result = as_result(result)
        members = _get_members(result)
        if name in members:
            return _to_numeric_array(name, members[name])
        if not name.startswith("_") and _is_numeric(value := getattr(result, name, None)):
            return np.asarray(value)
        names += map(str, members)
        if isinstance(result, TableResult):
            columns = next(result.batches()).schema.names
            if name in columns or name.removesuffix(_OFFSETS_SUFFIX) in columns:
                return _read_column(result, name, name not in columns)
            names += columns
            names += [member for member in dir(result) if member not in dir(TableResult)]
    public_names = [member for member in dict.fromkeys(names) if not member.startswith("_")]
    raise UsageError(f"The result has no array {name!r}.{suggestion(name, public_names)}")


def _get_members(result: Any) -> Mapping[Any, Any]:
    if isinstance(result, Mapping):
        return result
    if _is_numeric(result) or isinstance(result, list | tuple):
        return {_SCALAR_NAME: result}
    return {
        name: member
        for name, member in getattr(result, "__dict__", {}).items()
        if _is_numeric(member)
    }


def _is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.number | int | float)


def _to_numeric_array(name: str, value: Any) -> np.ndarray:
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise UsageError(f"{name!r} does not hold numbers. Save the result to read it.")
    return array


def _read_column(table: TableResult, name: str, reads_offsets: bool) -> np.ndarray:
    """Return a column. Of a list column, return the flattened values, or else the offsets."""
    column_name = name.removesuffix(_OFFSETS_SUFFIX) if reads_offsets else name
    parts = [batch[column_name] for batch in table.batches()]
    if pa.types.is_list(parts[0].type) or pa.types.is_large_list(parts[0].type):
        bounds = [offsets_of(part) for part in parts]
        if reads_offsets:
            return np.concatenate([[0], *map(np.diff, bounds)]).cumsum()
        parts = [part.values[ends[0] : ends[-1]] for part, ends in zip(parts, bounds, strict=True)]
    elif reads_offsets:
        raise UsageError(f"{column_name!r} does not hold lists, so it has no offsets.")
    return _to_numeric_array(name, np.concatenate([_as_numpy(part) for part in parts]))


def _as_numpy(values: pa.Array) -> np.ndarray:
    is_numeric = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    return to_numpy(values) if is_numeric and not values.null_count else values.to_numpy(False)
