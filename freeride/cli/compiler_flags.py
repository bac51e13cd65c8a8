"""Compiler and linker arguments for a host program that embeds freeride."""

import sys
import sysconfig
from pathlib import Path

from freeride.errors import FreerideError

_EMBED_DIRECTORY = Path(__file__).parents[1] / "embed"


def get_compile_flags() -> list[str]:
    return [f"-I{_EMBED_DIRECTORY / 'include'}"]


def get_fortran_sources() -> list[str]:
    return [str(_EMBED_DIRECTORY / "include" / "freeride.f90")]


def get_link_flags() -> list[str]:
    if sys.platform != "linux":
        raise FreerideError("C and Fortran hosts can embed freeride only on Linux.")
    library = _EMBED_DIRECTORY / f"libfreeride{sysconfig.get_config_var('EXT_SUFFIX')}"
    python_library = _find_python_library()
    return [str(library), str(python_library), f"-Wl,-rpath,{python_library.parent}"]


def _find_python_library() -> Path:
    name = f"libpython{sysconfig.get_config_var('LDVERSION')}.so.1.0"
    # A relocated Python installation still reports the LIBDIR of its build.
    for directory in sysconfig.get_config_var("LIBDIR"), Path(sys.base_prefix, "lib"):
        if Path(directory, name).exists():
            return Path(directory, name)
    raise FreerideError(
        f"This Python has no {name}. Install the package that provides it (Debian's "
        "libpython3-dev, conda-forge's libpython), or use a Python that was configured with "
        "--enable-shared."
    )
