"""Validation of output paths before a run."""

import glob
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from freeride.errors import UsageError
from freeride.formats.atomic import check_writable


def check_outputs(inputs: Sequence[str], outputs: Iterable[str | None]) -> None:
    """Raise `UsageError` if one of `outputs` is not writable, or would overwrite another file.

    The other files are the rest of `outputs`, and those that `inputs` match.
    """
    used_paths = {Path(name).resolve() for name in inputs}
    for name in (name for name in outputs if name is not None):
        if name == "-":
            raise UsageError("Cannot write -: name a file, or /dev/stdout.")
        path = Path(name).resolve()
        if path in used_paths or (path.is_file() and any(_is_read(path, each) for each in inputs)):
            raise UsageError(f"Cannot write {name}: this command also reads or writes that file.")
        check_writable(name)
        used_paths.add(path)


def _is_read(path: Path, source: str) -> bool:
    """Return whether reading `source`, a directory or glob, would include the file `path`."""
    matches = [source] if os.path.exists(source) else glob.glob(source, recursive=True)  # noqa: PTH110, PTH207
    for match in (Path(name).resolve() for name in matches):
        # In a directory, readers skip hidden files and marker files.
        if path.is_relative_to(match) and not any(
            part[0] in "._" for part in path.relative_to(match).parts
        ):
            return True
    return False
