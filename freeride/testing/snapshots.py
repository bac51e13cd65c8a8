"""Plain copies of results and of a plugin's state, and the first difference between two."""

import io
import math
import random
import threading
from collections import deque
from collections.abc import Iterable, Mapping
from functools import cached_property
from inspect import isroutine
from types import ModuleType
from typing import Any

import numpy as np
import pyarrow as pa

from freeride.passes import Kept, Work
from freeride.results import Result, TableResult

_SCALAR_TYPES = (type(None), bool, int, float, complex, str, bytes)
_LOCK_TYPES = type(threading.Lock()), type(threading.RLock())
_MISSING = type("Missing", (), {"__repr__": lambda self: "absent"})()


class Attributes(dict[str, Any]):
    """An object's state."""


def take_snapshot(value: Any, has_ended: bool = False, ancestor_ids: tuple[int, ...] = ()) -> Any:
    """Copy `value` as dicts, lists, arrays and scalars. `Kept` needs `has_ended`."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, _SCALAR_TYPES):
        return value
    if id(value) in ancestor_ids:
        return None

    def copy_member(member: Any) -> Any:
        return take_snapshot(member, has_ended, (*ancestor_ids, id(value)))

    match value:
        case np.ndarray():
            return copy_member(value.tolist()) if value.dtype.hasobject else np.array(value)
        case pa.Array() | pa.ChunkedArray():
            return value if isinstance(value, pa.ChunkedArray) else pa.chunked_array([value])
        case Mapping():
            return {key: copy_member(member) for key, member in value.items()}
        case list() | tuple() | deque():
            return [copy_member(member) for member in value]
        case set() | frozenset():
            return frozenset(value)
        case Kept() if has_ended:
            return _copy_kept(value, copy_member)
        case Result() if has_ended:
            return copy_member(_get_contents(value))
        case Work() | Result() | type() | ModuleType():
            return None
        case np.random.Generator():
            return repr(value.bit_generator.state)
        case np.random.RandomState() | random.Random():
            return copy_member(value.__getstate__())
    if hasattr(value, "__arrow_c_stream__") and hasattr(value, "shape"):
        stream = pa.chunked_array(value) if len(value.shape) == 1 else pa.table(value)
        return stream if len(value.shape) == 1 else _get_columns(stream)
    if state := _get_state(value):
        if (
            ancestor_ids
            and not has_ended
            and any(isinstance(member, _LOCK_TYPES) for member in state.values())
        ):
            return None  # Threads share it on purpose. The results show whether that does harm.
        return Attributes({name: copy_member(member) for name, member in state.items()})
    if isinstance(value, bytearray):
        return bytes(value)
    # A decimal or a date compares by value; a lock or a compiled object shows nothing.
    by_value = any("__eq__" in vars(cls) for cls in type(value).__mro__[:-1])
    return value if by_value and not isroutine(value) else None


def _get_columns(table: pa.Table) -> dict[str, Any]:
    return dict(zip(table.column_names, table.columns, strict=True))


def _copy_kept(kept: Kept, copy_member: Any) -> Any:
    values = list(kept)
    batches = values and all(isinstance(member, pa.RecordBatch) for member in values)
    return copy_member(pa.Table.from_batches(values) if batches else values)


def _get_contents(result: Result) -> Any:
    if isinstance(result, TableResult):
        return {"rows": result.to_arrow(), "metadata": result.metadata}
    text = io.BytesIO()
    result.write(text)
    return text.getvalue().splitlines()


def _get_state(value: Any) -> dict[str, Any]:
    """Return the attributes, with containers on the class but without cached properties."""
    state, cached = {}, set()
    for cls in reversed(type(value).__mro__):
        for name, member in vars(cls).items():
            if isinstance(member, cached_property):
                cached.add(name)
            elif name in getattr(cls, "__slots__", ()):
                state[name] = getattr(value, name, None)
            elif isinstance(member, list | dict | set | np.ndarray):
                state[name] = member
    state |= getattr(value, "__dict__", {})
    return {
        name: member for name, member in state.items() if name not in cached and name[:2] != "__"
    }


def find_difference(
    path: str, expected: Any, actual: Any, rtol: float = 0, atol: float = 0
) -> str | None:
    """Return text such as `result['counts'][3] is 5, not 4`, or None. NaN equals NaN."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        form = "{}.{}" if isinstance(expected, Attributes) else "{}[{!r}]"
        pairs = (
            (form.format(path, key), expected.get(key, _MISSING), actual.get(key, _MISSING))
            for key in expected | actual
        )
        return _find_first_difference(pairs, rtol, atol)
    if isinstance(expected, pa.ChunkedArray) and isinstance(actual, pa.ChunkedArray):
        if expected.equals(actual):
            return None
        expected, actual = expected.to_pylist(), actual.to_pylist()
    if isinstance(expected, list) and isinstance(actual, list):
        if len(expected) != len(actual):
            return f"{path} has {len(actual):,} members, not {len(expected):,}"
        positions = enumerate(zip(expected, actual, strict=True))
        return _find_first_difference(
            ((f"{path}[{position}]", *pair) for position, pair in positions), rtol, atol
        )
    if isinstance(expected, np.ndarray) and isinstance(actual, np.ndarray):
        return _find_array_difference(path, expected, actual, rtol, atol)
    if isinstance(expected, float) and isinstance(actual, float):
        same = math.isclose(expected, actual, rel_tol=rtol, abs_tol=atol) or (
            math.isnan(expected) and math.isnan(actual)
        )
    else:
        same = (
            not isinstance(expected, np.ndarray)
            and not isinstance(actual, np.ndarray)
            and expected == actual
        )
    return None if same else f"{path} is {_format_value(actual)}, not {_format_value(expected)}"


def _find_first_difference(
    pairs: Iterable[tuple[str, Any, Any]], rtol: float, atol: float
) -> str | None:
    return next(filter(None, (find_difference(*pair, rtol, atol) for pair in pairs)), None)


def _find_array_difference(
    path: str, expected: np.ndarray, actual: np.ndarray, rtol: float, atol: float
) -> str | None:
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        return f"{path} is {actual.dtype} {actual.shape}, not {expected.dtype} {expected.shape}"
    if expected.tobytes() == actual.tobytes():
        return None
    floats = expected.dtype.kind in "fc"
    same = (
        np.isclose(expected, actual, rtol, atol, equal_nan=True)
        if floats
        else np.asarray(expected == actual)
    )
    if same.all():
        return None
    position = np.unravel_index(same.argmin(), same.shape)
    index = f"[{', '.join(map(str, position))}]" if position else ""
    return f"{path}{index} is {actual[position].item()!r}, not {expected[position].item()!r}"


def _format_value(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."
