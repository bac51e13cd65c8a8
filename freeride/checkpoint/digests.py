"""Short forms of values, for comparisons between ranks and between attempts."""

import json
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import is_dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from freeride.chunks import Chunk, Column
from freeride.formats.saved import encode_option
from freeride.serialization import ByteBuffer, get_field_values, pack

_MAX_SUMMARY_LENGTH = 200


def hash_buffers(buffers: Iterable[ByteBuffer]) -> bytes:
    """Return 16 bytes. They guard against mistakes; SHA-256 would be as slow as some runs."""
    hasher = xxhash.xxh3_128()
    for buffer in buffers:
        hasher.update(buffer)
    return hasher.digest()


def hash_chunk(chunk: Chunk) -> bytes:
    """Hash the content of `chunk`, but not its class name or its unused optional fields."""
    values = get_field_values(chunk)
    return hash_buffers(pack({name: value for name, value in values.items() if value is not None}))


def hash_input(
    chunk_hash_sum: np.ndarray, items: pa.Array | None, columns: Sequence[Column]
) -> str:
    """Combine the hashes of an input's chunks with the labels that their codes stand for."""
    dictionaries = [items, *(column.categories for column in columns)]
    types = [(column.name, column.kind, column.unit) for column in columns]
    labels = [repr(array.to_pylist()) for array in dictionaries if array is not None]
    return hash_buffers(pack([chunk_hash_sum, types, labels])).hex()


def summarize_option(value: object) -> Any:
    """Return a JSON value that differs whenever `value` does. A long one becomes a digest."""
    content = _to_json(value)
    text = json.dumps(content)
    return content if len(text) <= _MAX_SUMMARY_LENGTH else _format_digest("a value", text)


def _to_json(value: Any) -> Any:
    if isinstance(value, bytes | bytearray):
        return _format_digest("bytes", bytes(value))
    if is_dataclass(type(value)):
        return _to_json(get_field_values(value))
    if isinstance(value, Mapping):
        return {str(key): _to_json(member) for key, member in value.items()}
    if isinstance(value, Set):
        return sorted(map(_to_json, value), key=json.dumps)
    if isinstance(value, range):
        return str(value)
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_to_json(member) for member in value]
    if isinstance(value, pa.Table | pa.RecordBatch):
        return _to_json([value.column_names, value.columns])
    if hasattr(value, "tocsr"):
        sparse = value.tocsr()
        return _to_json([sparse.shape, sparse.indptr, sparse.indices, sparse.data])
    if hasattr(value, "__array__") and (array := np.asarray(value)).ndim:
        column_names = getattr(value, "columns", ())
        content = json.dumps(_to_json(array.tolist())) if array.dtype.hasobject else array
        return _format_digest("an array", [content, [*map(str, column_names)]])
    return encode_option(value)


def _format_digest(description: str, value: object) -> str:
    return f"{description} with digest {hash_buffers(pack(value)).hex()[:16]}"
