"""Reads checkpoints of format version 1.

Their journals and values are used in place. Only `run.json` is rewritten.
"""

import glob
import json
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from freeride.checkpoint.compatibility import PassSignature
from freeride.checkpoint.digests import hash_buffers
from freeride.chunks import Baskets, Chunk, Matrix, Table
from freeride.dataset import Local
from freeride.serialization import pack_dataclass

_CHUNK_SCHEMAS = {
    Baskets: ("Baskets", "index", "start", "offsets", "items", "keys"),
    Matrix: ("Matrix", "index", "start", "values", "labels"),
    Table: ("Table", "index", "start", "rows", "columns", "missing", "labels"),
}
_DESCRIPTION = re.compile(r"(.*?) into (.*?)(?: over (\d+) tasks)?", re.DOTALL)
_OBJECT = re.compile(r"(.*?)=(\w+)(?:\[([\d\s]*)\])?(?:, |$)", re.DOTALL)


def migrate_manifest(content: dict[str, Any]) -> dict[str, Any]:
    """Return the version 2 form of `run.json`. An input's digest is replaced once it is read."""
    inputs = [{"version": 1, "digest": digest} for digest in content["inputs"]]
    # Version 1 had no minimum working memory, and a replay must plan as its first attempt did.
    resources = content["resources"] | {"working_memory": content["resources"]["memory"]}
    return content | {"version": 2, "resources": resources, "inputs": inputs, "discards": {}}


def parse_signature(description: str) -> PassSignature:
    """Parse a description such as `Count into counts=Sum[3 4], rest=Keep over 2 tasks`."""
    match = _DESCRIPTION.fullmatch(description)
    if match is None:
        raise ValueError(f"{json.dumps(description)} does not describe a pass")
    reducer_name, object_list, task_count = match.groups()
    objects = {}
    for object_match in _OBJECT.finditer(object_list):
        name, kind, shape = object_match.groups()
        if shape is not None:
            objects[name] = f"{kind}{[*map(int, shape.split())]}"
        else:
            objects[name] = kind if kind in ("Keep", "Groups", "Records", "list") else "object"
    return PassSignature(objects, int(task_count) if task_count else None, reducer_name)


def adapt_signature(
    logged: PassSignature, current: PassSignature, is_complete: bool
) -> PassSignature:
    """Return a version 1 signature in the terms of the `current` one, where its totals allow.

    The totals of a complete pass may include objects that are no longer used, and a custom list
    may stand for a `Collect`, which version 1 lacked.
    """
    objects = {}
    for name, kind in logged.objects.items():
        if kind == "list":
            is_collect = is_complete and current.objects.get(name) == "Collect"
            kind = "Collect" if is_collect else "object"
        if name in current.objects or not is_complete:
            objects[name] = kind
    return replace(logged, objects=objects, title=current.title)


def hash_chunk_v1(chunk: Chunk) -> bytes:
    """Hash `chunk` with the class name and the fields that it had in version 1."""
    class_name, *field_names = _CHUNK_SCHEMAS[type(chunk)]
    values = {name: getattr(chunk, name) for name in field_names}
    return hash_buffers(pack_dataclass(f"freeride.chunks:{class_name}", values))


def is_unmodified_since(source: object, timestamp: float) -> bool:
    """Return whether `source` names regular files, all last modified before `timestamp`.

    Version 1 has only a digest of the parsed input. When that differs, this distinguishes a file
    that is now parsed differently from one that has changed.
    """
    paths = list(_iter_paths(source.part if isinstance(source, Local) else source))
    return bool(paths) and all(
        (path.is_file() or path.is_dir()) and path.stat().st_mtime <= timestamp for path in paths
    )


def _iter_paths(source: object) -> Iterator[Path]:
    for pattern in source if isinstance(source, list | tuple) else [source]:
        if not isinstance(pattern, str | os.PathLike):
            return
        path = Path(pattern).expanduser()
        matches = [] if os.path.lexists(path) else glob.glob(str(path), recursive=True)  # noqa: PTH207
        for match in map(Path, matches or [str(path)]):
            yield match
            yield from match.rglob("*")
