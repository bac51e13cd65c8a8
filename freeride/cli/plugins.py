"""`freeride plugins`."""

import inspect

import click

from freeride.driver.plugins import get_plugin_entry_points, load_plugin
from freeride.errors import FreerideError
from freeride.plugin_metadata import get_plugin_metadata


@click.command("plugins")
def plugins_command() -> None:
    """List the installed plugins."""
    name_width = max(map(len, get_plugin_entry_points()), default=0)
    for name in sorted(get_plugin_entry_points()):
        input_kind, summary = summarize_plugin(name)
        click.echo(f"{name:{name_width}}  {input_kind:9}  {summary}")


def summarize_plugin(name: str) -> tuple[str, str]:
    """Return the input kind and one-line description of the installed plugin `name`.

    For a plugin that fails to load, return "broken" and the error, so that others are still listed.
    """
    try:
        plugin = load_plugin(name)
    except FreerideError as error:
        return "broken", str(error)
    return get_plugin_metadata(plugin).input, get_description(plugin).partition("\n")[0]


def get_description(plugin: type) -> str:
    docstring = inspect.getdoc(plugin) or ""
    # A dataclass without a docstring gets its signature as one.
    return "" if docstring.startswith(f"{plugin.__name__}(") else docstring
