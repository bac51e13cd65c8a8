"""A plugin with its input and options."""

from dataclasses import MISSING, dataclass, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

from freeride.data.request import InputOptions
from freeride.dataset import Local
from freeride.driver.datasets import Dataset, DatasetState
from freeride.driver.keywords import get_options, require_keywords, take_keywords
from freeride.driver.plugins import check_plugin_class, load_plugin
from freeride.driver.settings import Settings
from freeride.errors import UsageError, suggestion
from freeride.execution.hook_calls import wrap_hook_error

# Both are immutable, and validating them takes a noticeable part of a tiny run.
_DEFAULT_INPUT_OPTIONS, _DEFAULT_SETTINGS = InputOptions(), Settings()


@dataclass(frozen=True)
class Job:
    plugin: Any
    source: object
    input_options: InputOptions
    settings: Settings
    #: The command line as typed, or empty for a call from Python.
    command: str = ""
    #: Set if `source` was passed as a result of `open_dataset`.
    dataset: DatasetState | None = None

    @property
    def input_names(self) -> list[str]:
        """The names of the input's files, without directories, or the type of data in memory."""
        source = self.source.part if isinstance(self.source, Local) else self.source
        members: Any = source if isinstance(source, list | tuple) else [source]
        if members and all(isinstance(member, str | PathLike) for member in members):
            return [Path(member).name or str(member) for member in members]
        return [] if source is None else [f"{type(source).__name__} in memory"]

    @property
    def plugin_options(self) -> dict[str, Any]:
        return _get_option_values(self.plugin)

    @property
    def options(self) -> dict[str, Any]:
        """The options that determine the result."""
        return self.plugin_options | _get_option_values(self.input_options)

    @property
    def option_defaults(self) -> dict[str, Any]:
        options = *fields(self.plugin), *fields(self.input_options)
        return {field.name: field.default for field in options if field.default is not MISSING}


def create_job(plugin: Any, source: Any, options: dict[str, Any], command: str = "") -> Job:
    """Split `options` into the plugin's, the input's and the run's, and validate them."""
    if isinstance(plugin, str | Path):
        plugin = load_plugin(plugin)
    cls = plugin if isinstance(plugin, type) else type(plugin)
    check_plugin_class(cls)
    dataset = source._state if isinstance(source, Dataset) else None
    if dataset:
        source, options = dataset.source, dataset.merge_options(plugin, options)
    remaining, option_classes = dict(options), (cls, InputOptions, Settings)
    plugin_options, input_options, settings = (
        take_keywords(option_class, remaining) for option_class in option_classes
    )
    if "ranks" in remaining:
        raise UsageError("From Python, start the ranks with mpiexec and pass comm=MPI.COMM_WORLD.")
    if remaining:
        name = next(iter(remaining))
        known = [name for option_class in option_classes for name in get_options(option_class)]
        raise UsageError(f"{cls.__name__} has no option {name!r}.{suggestion(name, known)}")
    if plugin is cls:
        require_keywords(cls, plugin_options)
    try:
        if plugin is cls:
            plugin = cls(**plugin_options)
        elif plugin_options:
            plugin = replace(plugin, **plugin_options)
    except (Exception, SystemExit) as error:
        raise wrap_hook_error(error, cls, "__post_init__")  # noqa: B904
    return Job(
        plugin,
        source,
        InputOptions(**input_options) if input_options else _DEFAULT_INPUT_OPTIONS,
        Settings(**settings) if settings else _DEFAULT_SETTINGS,
        command,
        dataset,
    )


def _get_option_values(instance: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in fields(instance) if field.init}
