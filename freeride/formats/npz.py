"""The `.npz` file of a `Model`: a ZIP archive of `.npy` arrays and one JSON description."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from freeride.errors import InputError, PluginError
from freeride.formats.saved import (
    Description,
    create_format_error,
    decode_description,
    encode_description,
)

_DESCRIPTION_MEMBER = "freeride.json"


def write_npz(stream: BinaryIO, description: Description, arrays: Mapping[str, np.ndarray]) -> None:
    """Write the archive. `ZipInfo` has a fixed timestamp, so equal content gives equal bytes."""
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DESCRIPTION_MEMBER), encode_description(description))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_description(path: Path) -> Description:
    with _open_archive(path) as archive:
        if _DESCRIPTION_MEMBER not in archive.namelist():
            raise create_format_error(path)
        return decode_description(path, archive.read(_DESCRIPTION_MEMBER))


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    arrays = {}
    with _open_archive(path) as archive:
        for name in archive.namelist():
            if name != _DESCRIPTION_MEMBER:
                with archive.open(name) as member:
                    array = np.lib.format.read_array(member, allow_pickle=False)
                arrays[name.removesuffix(".npy")] = array
    return arrays


def encode_value(name: str, value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Return the JSON form of `value`, and add its arrays to `arrays` under names from `name`."""
    is_numpy = isinstance(value, np.ndarray | np.generic)
    if is_numpy and not value.dtype.hasobject and not hasattr(value, "mask"):
        arrays[name] = np.asarray(value)
        return {"array" if isinstance(value, np.ndarray) else "scalar": name}
    if value is None or isinstance(value, str | int | float):
        return value
    if type(value) in (list, tuple, dict):
        elements = value.items() if isinstance(value, dict) else value
        encoded = [
            encode_value(f"{name}.{index}", element, arrays)
            for index, element in enumerate(elements)
        ]
        return {type(value).__name__: encoded}
    kind = f"an array of {value.dtype}" if isinstance(value, np.ndarray) else type(value).__name__
    raise PluginError(
        f"Cannot save the model's field {name}, which is {kind}. A field may hold None, numbers, "
        "text, numpy arrays without Python objects, and lists, tuples and dicts of those."
    )


def decode_value(encoded: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """Invert `encode_value`."""
    if not isinstance(encoded, dict):
        return encoded
    [(tag, content)] = encoded.items()
    if tag in ("array", "scalar"):
        return arrays[content] if tag == "array" else arrays[content][()]
    container_types: dict[str, type] = {"list": list, "tuple": tuple, "dict": dict}
    return container_types[tag](decode_value(element, arrays) for element in content)


@contextmanager
def _open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        MemoryError,
        OverflowError,
        RuntimeError,
        ValueError,
    ) as error:
        raise InputError(f"{path} is damaged, or is not a saved model: {error}.") from error
