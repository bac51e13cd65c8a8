"""The root command. A subcommand's module is imported only when it is used."""

from importlib import import_module

import click

from freeride import __version__
from freeride.errors import suggestion
lazy from freeride.driver.plugins import get_plugin_entry_points

# The command NAME is the object `NAME_command` in the module `freeride.cli.NAME`.
COMMAND_NAMES = (
    "run",
    "predict",
    "evaluate",
    "report",
    "export",
    "generate",
    "plugins",
    "info",
    "new-plugin",
)


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMAND_NAMES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMAND_NAMES:
            module_name = cmd_name.replace("-", "_")
            return getattr(import_module(f"freeride.cli.{module_name}"), f"{module_name}_command")
        if ctx.resilient_parsing:
            return None
        hint = suggestion(cmd_name, COMMAND_NAMES)
        if cmd_name in get_plugin_entry_points():
            hint = f" Did you mean 'run {cmd_name}'?"
        raise click.UsageError(f"There is no command {cmd_name!r}.{hint}")


root_command = LazyGroup(
    "freeride",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    help="""Exact data mining, from a laptop to a cluster.

    \b
    Example: freeride run fpgrowth baskets.csv --min-support 0.01
    """,
)
click.version_option(__version__, message="freeride %(version)s")(root_command)
