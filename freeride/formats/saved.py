"""The extension of a result file, and the JSON description that Parquet and Arrow results embed."""

import json
import math
import os
from collections.abc import Collection, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from freeride.errors import InputError, UsageError

#: The key of the description in Parquet and Arrow schema metadata.
DESCRIPTION_KEY = b"freeride"
FORMAT_VERSION = 1
_MAX_OPTION_LENGTH = 1000
# Far below the recursion limit, so that recursive functions can process any loaded description.
_MAX_DESCRIPTION_DEPTH = 100


class Description(NamedTuple):
    plugin: str
    options: Mapping[str, Any]
    metadata: Mapping[str, Any]
    costs: Mapping[str, Any] | None


def format_of(path: str | Path, formats: Collection[str]) -> str:
    """Return the lower-case extension of the output `path`, which must be in `formats`.

    Also checks that the format's optional package is installed, so that a run can fail early.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in formats:
        raise UsageError(f"Cannot write {path}: the formats are {', '.join(formats)}.")
    if suffix == ".xlsx" and find_spec("xlsxwriter") is None:
        raise UsageError(f"Cannot write {path} without XlsxWriter: pip install xlsxwriter")
    return suffix


def create_format_error(path: Path) -> InputError:
    return InputError(
        f"{path} is not a result that freeride saved as .parquet, .arrow, .json or .npz."
    )


def read_json_object(path: str | Path) -> dict[str, Any]:
    """Return the JSON object in the file `path`, or an empty one if it has other content."""
    try:
        return _parse_json_object(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def encode_description(description: Description) -> bytes:
    plugin, options, metadata, costs = description
    document = {
        "version": FORMAT_VERSION,
        "plugin": plugin,
        "options": {name: encode_option(value) for name, value in options.items()},
        "metadata": dict(metadata),
        "costs": costs,
    }
    if _is_too_deep(document):
        raise UsageError(
            f"Cannot save the result: its metadata has over {_MAX_DESCRIPTION_DEPTH} levels."
        )
    return json.dumps(document).encode()


def decode_description(path: Path, encoded: bytes) -> Description:
    """Parse and validate the description `encoded`, which was read from the file `path`."""
    document = _parse_json_object(encoded)
    if "version" not in document or _is_too_deep(document):
        raise create_format_error(path)
    if (version := document["version"]) != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version!r}; this freeride reads {FORMAT_VERSION}."
        )
    field_types: dict[str, Any] = {
        "plugin": str,
        "options": dict,
        "metadata": dict,
        "costs": dict | None,
    }
    for name, field_type in field_types.items():
        if not isinstance(document.setdefault(name), field_type):
            raise InputError(f"{path} is damaged: its {name!r} is missing or has the wrong type.")
    return Description(**{name: document[name] for name in field_types})


def encode_option(value: Any) -> Any:
    """Convert an option's `value` to JSON types. Arrays and long collections are only described."""
    shape = getattr(value, "shape", None)
    if shape == ():
        value = value.item()
    elif shape is not None:
        return f"<{type(value).__name__} of shape {tuple(shape)}>"
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping) and len(value) <= _MAX_OPTION_LENGTH:
        return {str(key): encode_option(element) for key, element in value.items()}
    if isinstance(value, list | tuple) and len(value) <= _MAX_OPTION_LENGTH:
        return [encode_option(element) for element in value]
    return f"<{type(value).__name__}>" if hasattr(value, "__len__") else str(value)


def _parse_json_object(encoded: bytes) -> dict[str, Any]:
    try:
        document = json.loads(encoded)
    except ValueError, RecursionError:
        return {}
    return document if isinstance(document, dict) else {}


def _is_too_deep(value: Any, depth: int = 0) -> bool:
    if not isinstance(value, dict | list | tuple):
        return False
    elements = value.values() if isinstance(value, dict) else value
    return depth > _MAX_DESCRIPTION_DEPTH or any(_is_too_deep(each, depth + 1) for each in elements)
