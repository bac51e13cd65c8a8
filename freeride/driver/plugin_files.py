"""A plugin in a `.py` file. Like a script, it may import the modules beside it."""

import importlib
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType

from freeride.errors import PluginError, UsageError
from freeride.execution.hook_calls import get_implemented_hooks, wrap_load_error
from freeride.plugin_metadata import get_plugin_metadata

_DIGEST_ATTRIBUTE = "__freeride_digest__"
# The files that the last plugin imported from its directory, by module. Another plugin may have
# its own under those names.
_sibling_modules: dict[str, Path] = {}


def load_plugin_file(path: Path) -> type:
    """Execute the file at `path`, and return the one plugin class that it defines."""
    if not path.is_file():
        raise UsageError(f"{path}: no such plugin file.")
    module = _execute_file(path)
    classes = [value for value in vars(module).values() if isinstance(value, type)]
    own_classes = [cls for cls in classes if cls.__module__ == module.__name__]
    plugins = [cls for cls in own_classes if "iterate" in get_implemented_hooks(cls)]
    leaves = [cls for cls in plugins if not any(cls in other.__mro__[1:] for other in plugins)]
    # A model's file also holds the plugin that predicts with it, which declares no result.
    leaves = [cls for cls in leaves if get_plugin_metadata(cls).result] or leaves
    if len(leaves) != 1:
        names = ", ".join(cls.__name__ for cls in leaves) or "none"
        raise PluginError(f"{path} must define one class with an iterate hook; it has {names}.")
    return leaves[0]


def get_file_digest(cls: type) -> int | None:
    """Return the digest of the plugin's file and of the sibling files that it imported."""
    return getattr(sys.modules.get(cls.__module__), _DIGEST_ATTRIBUTE, None)


def _execute_file(path: Path) -> ModuleType:
    # A name of its own, so that a file called random.py shadows no module.
    name = f"freeride_file_{path.stem.replace('.', '_')}"
    origin = str(path.absolute())
    spec = ModuleSpec(name, SourceFileLoader(name, origin), origin=origin)
    module = sys.modules[name] = module_from_spec(spec)
    module.__file__ = origin
    try:
        # Not by an import, whose cache misses an edit of equal length within a second.
        source = path.read_bytes()
        with _allow_imports_from(path.resolve().parent):
            exec(compile(source, origin, "exec", dont_inherit=True), vars(module))
        sources = [source, *(file.read_bytes() for file in sorted(_sibling_modules.values()))]
    except (Exception, SystemExit) as error:
        raise wrap_load_error(error, str(path)) from error
    setattr(module, _DIGEST_ATTRIBUTE, zlib.crc32(b"".join(sources)))
    return module


@contextmanager
def _allow_imports_from(directory: Path) -> Iterator[None]:
    while _sibling_modules:
        sys.modules.pop(_sibling_modules.popitem()[0], None)
    loaded_names = set(sys.modules)
    # Last, so that nothing in the directory shadows an installed module.
    sys.path.append(str(directory))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        del sys.path[-1 - sys.path[::-1].index(str(directory))]
        for name in sys.modules.keys() - loaded_names:
            file = Path(getattr(sys.modules[name], "__file__", None) or "")
            package = name.partition(".")[0]
            if package not in loaded_names and (
                file.parent == directory or file.is_relative_to(directory / package)
            ):
                _sibling_modules[name] = file
