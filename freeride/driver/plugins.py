"""Finds a plugin's class by name or path, importing no other, and validates what it declares."""

import sys
from dataclasses import fields, is_dataclass
from functools import cache, lru_cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import get_args

from freeride.dataset import InputKind
from freeride.driver.plugin_files import get_file_digest, load_plugin_file
from freeride.driver.settings import Settings
from freeride.errors import FreerideError, PluginError, UsageError, suggestion
from freeride.execution.hook_calls import get_implemented_hooks, wrap_load_error
from freeride.plugin_metadata import get_plugin_metadata

# A field may take the name of an input option, and then replaces it, but not one of these.
_RESERVED_FIELD_NAMES = frozenset(
    {field.name for field in fields(Settings)}
    | {"comm", "data", "listeners", "plugin"}
    | {
        "help",
        "help_all",
        "inputs",
        "kept_columns",
        "output",
        "own_files",
        "quiet",
        "ranks",
        "report",
        "stats",
    }
)


@cache
def get_plugin_entry_points() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group="freeride.plugins")}


def load_plugin(name: str | Path) -> type:
    """Return the class of an installed plugin, or the one in a `.py` file."""
    if str(name).endswith(".py"):
        return load_plugin_file(Path(name))
    return _load_installed_plugin(str(name).lower().replace("_", "-"))


@lru_cache(maxsize=256)
def get_plugin_name(cls: type) -> str:
    """Return the name under which `cls` is installed, or else its own."""
    for name, entry in get_plugin_entry_points().items():
        if getattr(sys.modules.get(entry.module), entry.attr or "", None) is cls:
            return name
    return cls.__name__


def get_plugin_identity(cls: type) -> str:
    """Return a checkpoint's name for the plugin, which changes when its code may have."""
    name, digest = get_plugin_name(cls), get_file_digest(cls)
    if digest is not None:
        return f"{name} (file digest {digest:08x})"
    package = get_plugin_entry_points()[name].dist if name in get_plugin_entry_points() else None
    # The bundled plugins declare their changes pass by pass, in `Pass.version`.
    if package is None or package.name == "freeride-mining":
        return name
    return f"{name} {package.version}"


@lru_cache(maxsize=256)
def check_plugin_class(cls: type) -> None:
    name = cls.__name__
    if not is_dataclass(cls):
        raise PluginError(f"{name} must be a dataclass: its fields are its options.")
    if "iterate" not in get_implemented_hooks(cls):
        raise PluginError(f"{name} has no iterate hook. Add `@hookimpl def iterate(self, data)`.")
    kind = get_plugin_metadata(cls).input
    kinds = get_args(InputKind.__value__)
    if kind not in kinds:
        raise PluginError(f"{name}.input is {kind!r}, not one of {', '.join(kinds)}.")
    for field in fields(cls):
        if field.name in _RESERVED_FIELD_NAMES:
            raise PluginError(f"{name}.{field.name} has the name of a run option.")


@cache
def _load_installed_plugin(name: str) -> type:
    entries = {
        known.lower().replace("_", "-"): entry for known, entry in get_plugin_entry_points().items()
    }
    if name not in entries:
        raise UsageError(
            f"There is no plugin {name!r}.{suggestion(name, entries)} "
            f"Installed: {', '.join(sorted(entries))}."
        )
    try:
        return entries[name].load()
    except FreerideError:
        raise
    except (Exception, SystemExit) as error:
        raise wrap_load_error(error, name) from error
