"""`freeride.run`, `freeride.open_dataset` and `freeride.load`."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from freeride.chunks import Chunk
from freeride.dataset import Data, InputKind
from freeride.driver.datasets import Dataset
from freeride.driver.plugins import get_plugin_entry_points, get_plugin_name, load_plugin
from freeride.driver.session import Session
from freeride.errors import DataWarning, InputError, UsageError
from freeride.formats import get_saved_plugin_name
from freeride.hookspecs import hookimpl
from freeride.passes import Into, Pass, Steps
from freeride.plugin_metadata import LabelType, get_plugin_metadata
from freeride.results import Result, TableResult


def run(
    plugin: Any,
    data: Any = None,
    *,
    comm: Any = None,
    listeners: Iterable[object] = (),
    **options: Any,
) -> Any:
    """Run a plugin on some data and return its result. Prints nothing.

    `plugin` is an installed name, the path of a `.py` file, a class or an instance. `options` are
    the plugin's, the input options and the run options, named as on the command line.

    With `comm`, an mpi4py communicator, every rank of it makes the same call and gets the whole
    result. Without it the run stays in this process, even under a launcher.

    `listeners` are objects with any of the hooks of `freeride.hookspecs.ListenerHooks`.
    """
    with Session(comm, listeners=listeners) as session:
        return session.run(plugin, data, **options)


def open_dataset(
    source: Any, input: InputKind = "matrix", *, comm: Any = None, **options: Any
) -> Dataset:
    """Read and parse `source` once, and return a context manager to pass as the data of runs.

    `input` is that of the plugins that will run. `options` are the input options, the run options,
    and `label`, `task` and `weight`. They are the defaults of those runs. A run that needs other
    chunks, such as with another label, parses `source` again, and the dataset then keeps those.
    """
    dataset = Dataset(source, options)
    run(_DatasetOpener(input), dataset, comm=comm)
    return dataset


_LABEL_TYPES: dict[str, LabelType] = {
    "auto": "auto",
    "classification": "class",
    "regression": "number",
}


@dataclass
class _DatasetOpener:
    """Reads every chunk once, which validates and caches it."""

    input: InputKind
    label: Any = None
    task: str = "auto"
    weight: Any = None

    def __post_init__(self) -> None:
        for name, choices in ("input", get_args(InputKind.__value__)), ("task", [*_LABEL_TYPES]):
            if (value := getattr(self, name)) not in choices:
                raise UsageError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")

    @property
    def label_type(self) -> LabelType:
        return _LABEL_TYPES[self.task]

    @property
    def skips_ids(self) -> bool:
        return self.input in ("table", "matrix")

    @hookimpl
    def iterate(self, data: Data) -> Steps[None]:
        yield Pass(self, {}, title="read")

    @hookimpl
    def local_reduce(self, chunk: Chunk, into: Into) -> None:
        pass


def load(path: str | Path, plugin: Any = None) -> Any:
    """Open a saved result. No code in the file is run, and the file names none to run.

    `plugin` is the `.py` file or the class of the plugin that saved it, if that is not installed.
    """
    name = get_saved_plugin_name(Path(path))
    if plugin is None and name in get_plugin_entry_points():
        plugin = name
    if isinstance(plugin, str | Path):
        plugin = load_plugin(plugin)
    result_class = get_plugin_metadata(plugin).result
    if isinstance(plugin, type) and name not in ("", plugin.__name__, get_plugin_name(plugin)):
        # Not an error, so that a renamed class still opens its files.
        message = f"{path} was saved by the plugin {name!r}, not by {plugin.__name__!r}."
        warnings.warn(message, DataWarning, stacklevel=2)
    if not (isinstance(result_class, type) and issubclass(result_class, Result)):
        if Path(path).suffix.lower() == ".npz":
            raise InputError(
                f"{path} was saved by the plugin {name!r}. To open it, install that plugin or add "
                "--plugin FILE.py (in Python, plugin=). Its `result` must be the model's class."
            )
        result_class = TableResult
    result = result_class.load(Path(path))
    result.file_name = Path(path).name
    return result
