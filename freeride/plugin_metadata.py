"""The attributes through which a plugin declares its input and its result."""

from dataclasses import dataclass, fields
from typing import Any, Literal

from freeride.chunks import Column

type LabelType = Literal["class", "number", "auto"]


@dataclass(frozen=True)
class PluginMetadata:
    """Each field is an optional attribute of a plugin. docs/hooks.md describes them."""

    input: Literal["baskets", "sequences", "table", "matrix", "sparse"] = "matrix"
    result: type | None = None
    example: str | None = None
    label: Any = None
    label_type: LabelType = "class"
    task: str | None = None
    weight: Any = None
    id_column: str | None = None
    expects: tuple[Column, ...] | None = None
    training_label: Any = None
    keyed: bool = False
    key_columns: tuple[str, ...] = ()
    checks_finite: bool = False
    skips_ids: bool = False


_NAMES = [field.name for field in fields(PluginMetadata)]


def get_plugin_metadata(plugin: object) -> PluginMetadata:
    """Return what a plugin class or instance declares."""
    return PluginMetadata(
        **{name: getattr(plugin, name) for name in _NAMES if hasattr(plugin, name)}
    )
