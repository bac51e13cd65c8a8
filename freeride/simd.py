"""Chooses among the builds of a kernel by the processor's vector instructions."""

import os
from collections.abc import MutableSequence
from functools import cache
from pathlib import Path

from freeride.errors import UsageError

try:
    from freeride._cpu import get_supported_levels
except ModuleNotFoundError as error:
    # This is the first compiled module that a run imports.
    error.add_note(
        f"{Path(__file__).parent} holds sources that are not compiled for this Python. "
        "Run `pip install -e .` in the clone, or leave it to use an installed freeride."
    )
    raise

__all__ = ["get_supported_levels", "use_vector_kernels", "vector_level"]


@cache
def vector_level() -> str:
    """Return the best level of this processor, or the one that `FREERIDE_VECTOR` forces."""
    supported = get_supported_levels()
    level = os.environ.get("FREERIDE_VECTOR") or supported[-1]
    if level not in supported:
        raise UsageError(
            f"FREERIDE_VECTOR is {level!r}, but this processor runs {', '.join(supported)}."
        )
    return level


def use_vector_kernels(package_path: MutableSequence[str]) -> None:
    """Make a package import its kernels' builds for this level. Call it first, with `__path__`."""
    package_path.insert(0, str(Path(package_path[0], f"_{vector_level()}")))
