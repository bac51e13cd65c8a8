"""The format in which values cross ranks and go to disk: a JSON header and raw buffers.

It holds None, numbers, text, bytes, lists, tuples, dicts, counters, sets, numpy arrays, Arrow data
and dataclasses of those. Unlike a pickle, reading it imports nothing and calls no stored name.
"""

import json
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from freeride.errors import InputError, PluginError

_ALIGNMENT = 64
_LENGTH_BYTES = 8
_JSON_TYPES = (type(None), bool, int, float, str)
_SEQUENCE_TYPES = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_ARROW_TYPES = (pa.Array, pa.ChunkedArray, pa.RecordBatch, pa.Table)
# The approximate size of a small Python object.
_OBJECT_BYTES = 64
# Python refuses to convert very long integers to decimal text.
_MAX_DECIMAL_BITS = 2048

type ByteBuffer = bytes | np.ndarray | pa.Buffer


class DataclassSchema(NamedTuple):
    """How a packed value describes one of its dataclasses."""

    #: `module:qualified_name`, when it was packed.
    name: str
    field_names: tuple[str, ...]


# Covers dataclasses that are defined inside a function, or were renamed since they were packed.
_registered_classes: dict[DataclassSchema, type] = {}


def estimate_size(value: object) -> int:
    """Return the approximate number of bytes that `value` holds."""
    if isinstance(value, np.ndarray):
        return value.nbytes + _OBJECT_BYTES
    if isinstance(value, _ARROW_TYPES):
        return value.get_total_buffer_size() + _OBJECT_BYTES
    if isinstance(value, str | bytes):
        return len(value) + _OBJECT_BYTES
    if isinstance(value, dict):
        return estimate_size([*value.keys(), *value.values()])
    if isinstance(value, list | tuple | set | frozenset):
        return sum(map(estimate_size, value)) + _OBJECT_BYTES
    if is_dataclass(value):
        return estimate_size([*get_field_values(value).values()])
    return _OBJECT_BYTES


def get_field_values(instance: Any) -> dict[str, Any]:
    """Return the fields of a dataclass by name. Unlike `dataclasses.asdict`, it copies nothing."""
    return {field.name: getattr(instance, field.name) for field in fields(instance)}


def pack(value: object) -> list[ByteBuffer]:
    """Return buffers to write one after another. They may share the memory of `value`."""
    packer = _Packer()
    return packer.finish(packer.encode(value))


def pack_dataclass(name: str, field_values: Mapping[str, object]) -> list[ByteBuffer]:
    """Return what `pack` gives for an instance of a dataclass with this `name` and these fields."""
    packer = _Packer()
    return packer.finish(["dataclass", name, packer.encode(dict(field_values))])


def unpack(packed: ByteBuffer) -> Any:
    """Return the value in the joined buffers of `pack`. Arrays share the memory of `packed`."""
    raw = np.frombuffer(packed, np.uint8)
    header = _read_header(lambda length: raw[:length].tobytes())
    end = _LENGTH_BYTES + len(header)
    return _decode(json.loads(header), raw[end + len(_create_padding(end)) :])


def read_schemas(read_prefix: Callable[[int], bytes]) -> set[DataclassSchema]:
    """Return the dataclasses of a packed value, given a function that reads its first bytes."""
    header = _read_header(read_prefix)
    return set(_iter_schemas(json.loads(header))) if b'"dataclass"' in header else set()


def register_dataclass(schema: DataclassSchema, cls: type) -> None:
    """Make `unpack` create a `cls` for `schema`. `can_decode(schema, cls)` must hold."""
    _registered_classes[schema] = cls


def find_dataclass(schema: DataclassSchema) -> type | None:
    """Return the class that is registered for `schema`, or else the loaded one of its name."""
    if schema in _registered_classes:
        return _registered_classes[schema]
    module_name, _, qualified_name = schema.name.partition(":")
    member: Any = sys.modules.get(module_name)
    for name in qualified_name.split("."):
        member = getattr(member, "__dict__", {}).get(name)
    return member if isinstance(member, type) and can_decode(schema, member) else None


def can_decode(schema: DataclassSchema, cls: type) -> bool:
    """Return whether `cls` has the fields of `schema`, and otherwise only optional ones."""
    if not is_dataclass(cls):
        return False
    stored_names = set(_get_current_field_names(schema, cls))
    required_names = {field.name for field in fields(cls) if field.default is not None}
    return required_names <= stored_names <= {field.name for field in fields(cls)}


def _get_current_field_names(schema: DataclassSchema, cls: Any) -> tuple[str, ...]:
    if getattr(cls, "former_fields", None) != schema.field_names:
        return schema.field_names
    return tuple(field.name for field in fields(cls))[: len(schema.field_names)]


def _read_header(read_prefix: Callable[[int], bytes]) -> bytes:
    length = int.from_bytes(read_prefix(_LENGTH_BYTES), "little")
    return read_prefix(_LENGTH_BYTES + length)[_LENGTH_BYTES:]


def _iter_schemas(node: Any) -> Iterator[DataclassSchema]:
    match node:
        case ["dataclass", name, ["dict", ["list", *field_names], field_values]]:
            yield DataclassSchema(name, tuple(field_names))
            yield from _iter_schemas(field_values)
        case [_, *children]:
            for child in children:
                yield from _iter_schemas(child)


def _create_padding(length: int) -> bytes:
    return bytes(-length % _ALIGNMENT)


def _is_plain_numpy(value: object) -> bool:
    """Return whether `value` is fully described by its bytes, which a masked array is not."""
    if not isinstance(value, np.ndarray | np.generic):
        return False
    return not value.dtype.hasobject and not hasattr(value, "mask")


class _Packer:
    def __init__(self) -> None:
        self._buffers: list[ByteBuffer] = []
        self._length = 0

    def finish(self, root: object) -> list[ByteBuffer]:
        header = json.dumps(root, separators=(",", ":")).encode()
        header = len(header).to_bytes(_LENGTH_BYTES, "little") + header
        return [header, _create_padding(len(header)), *self._buffers]

    def encode(self, value: Any) -> object:
        """Return a JSON scalar as it is, and any other value as a list that starts with a tag."""
        if type(value) is int and value.bit_length() > _MAX_DECIMAL_BITS:
            return ["int", hex(value)]
        if type(value) in _JSON_TYPES:
            return value
        if _is_plain_numpy(value):
            tag = "array" if isinstance(value, np.ndarray) else "scalar"
            # Through an array, since the dtype of an empty numpy string has no size.
            descriptor = np.lib.format.dtype_to_descr(np.asarray(value).dtype)
            raw = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
            return [tag, self._append_buffer(raw), self.encode(descriptor), value.shape]
        if isinstance(value, bytes):
            return ["bytes", self._append_buffer(value)]
        if isinstance(value, _ARROW_TYPES):
            return self._encode_arrow(value)
        if isinstance(value, dict):
            tag = "counter" if isinstance(value, Counter) else "dict"
            return [tag, self.encode(list(value)), self.encode(list(value.values()))]
        if type(value) in _SEQUENCE_TYPES.values():
            return [type(value).__name__, *map(self.encode, value)]
        cls = type(value)
        if is_dataclass(cls):
            name, field_values = f"{cls.__module__}:{cls.__qualname__}", get_field_values(value)
            register_dataclass(DataclassSchema(name, tuple(field_values)), cls)
            return ["dataclass", name, self.encode(field_values)]
        raise PluginError(
            f"A {cls.__qualname__} cannot be sent to another rank or stored. Use numbers, "
            "text, lists, dicts, sets, numpy arrays, Arrow data, or a dataclass of those."
        )

    def _encode_arrow(self, value: Any) -> object:
        arrow_type = next(cls for cls in _ARROW_TYPES if isinstance(value, cls))
        if arrow_type is pa.Array:
            value = pa.RecordBatch.from_arrays([value], [""])
        elif arrow_type is pa.ChunkedArray:
            value = pa.Table.from_arrays([value], [""])
        stream = pa.BufferOutputStream()
        with pa.ipc.new_stream(stream, value.schema) as writer:
            writer.write(value)
        return ["arrow", self._append_buffer(stream.getvalue()), arrow_type.__name__]

    def _append_buffer(self, buffer: ByteBuffer) -> tuple[int, int]:
        """Return the start and end offsets of `buffer`, counted from the end of the header."""
        start, padding = self._length, _create_padding(len(buffer))
        self._buffers += [buffer, padding]
        self._length += len(buffer) + len(padding)
        return start, start + len(buffer)


def _decode(node: Any, raw: np.ndarray) -> Any:
    match node:
        case [("array" | "scalar") as tag, [start, end], descriptor, shape]:
            dtype = np.lib.format.descr_to_dtype(_decode(descriptor, raw))
            array = np.frombuffer(raw[start:end], dtype).reshape(shape)
            return array if tag == "array" else array[()]
        case ["int", digits]:
            return int(digits, 16)
        case ["bytes", [start, end]]:
            return raw[start:end].tobytes()
        case ["arrow", [start, end], type_name]:
            reader = pa.ipc.open_stream(pa.py_buffer(raw[start:end]))
            is_batch = type_name in ("Array", "RecordBatch")
            columns = reader.read_next_batch() if is_batch else reader.read_all()
            return columns.column(0) if type_name.endswith("Array") else columns
        case [("dict" | "counter") as tag, keys, values]:
            mapping = dict(zip(_decode(keys, raw), _decode(values, raw), strict=True))
            return mapping if tag == "dict" else Counter(mapping)
        case ["dataclass", name, field_values]:
            return _create_instance(name, _decode(field_values, raw))
        case [tag, *children]:
            return _SEQUENCE_TYPES[tag](_decode(child, raw) for child in children)
    return node


def _create_instance(name: str, stored_values: dict[str, object]) -> object:
    """Create a dataclass instance without running any of its code."""
    schema = DataclassSchema(name, tuple(stored_values))
    cls = find_dataclass(schema)
    if cls is None:
        raise InputError(f"A stored value needs the dataclass {name}, which is not loaded.")
    values = dict(zip(_get_current_field_names(schema, cls), stored_values.values(), strict=True))
    instance: Any = object.__new__(cls)
    for field in fields(instance):
        object.__setattr__(instance, field.name, values.get(field.name))
    return instance
