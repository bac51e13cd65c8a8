"""The base of the commands that run a plugin which a saved result provides."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from freeride.cli.help import GroupedCommand, GroupedOption
from freeride.cli.job import run_job
from freeride.cli.parameters import (
    PLUGIN_HELP,
    RESULT_GROUP,
    create_field_options,
    create_job_parameters,
)
from freeride.driver.api import load
from freeride.plugin_metadata import get_plugin_metadata

_PLUGIN_KEY = "freeride.result_plugin"
_PLUGIN_OPTION = GroupedOption("--plugin", metavar="FILE", help=PLUGIN_HELP, group=RESULT_GROUP)


class ResultCommand(GroupedCommand):
    """If the first argument is the result file, also accepts the options of its plugin.

    `method` names the method of the result that returns that plugin. `extra_options` are the
    command's own.
    """

    def __init__(
        self,
        *arguments: Any,
        method: str,
        extra_options: Sequence[click.Option] = (),
        **keywords: Any,
    ) -> None:
        super().__init__(*arguments, **keywords)
        self._method, self._own_options = method, [*extra_options, _PLUGIN_OPTION]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        plugin_options, input_kind = [], None
        if args and Path(args[0]).is_file() and not ctx.resilient_parsing:
            plugin = ctx.meta[_PLUGIN_KEY] = self._load_plugin(args[0], _find_plugin_file(args))
            # The fields without help text hold the result.
            option_names = {field.name for field in fields(plugin) if "help" in field.metadata}
            options = create_field_options(type(plugin), RESULT_GROUP)
            plugin_options = [option for option in options if option.name in option_names]
            input_kind = get_plugin_metadata(plugin).input
        result_argument = click.Argument(["result"], type=click.Path())
        self.params = [
            result_argument,
            *plugin_options,
            *self._own_options,
            *create_job_parameters(input_kind),
        ]
        return super().parse_args(ctx, args)

    def run_plugin(self, ctx: click.Context, path: str) -> int:
        plugin = ctx.meta.get(_PLUGIN_KEY) or self._load_plugin(path, ctx.params["plugin"])
        return run_job(plugin, plugin_source=path)

    def _load_plugin(self, path: str, plugin_file: str | None) -> Any:
        return getattr(load(path, plugin_file), self._method)()


def _find_plugin_file(args: Sequence[str]) -> str | None:
    """Return the value of --plugin, which is needed before the other options are known."""
    parser = click.Command(None, params=[_PLUGIN_OPTION], add_help_option=False)
    settings: dict[str, Any] = {"ignore_unknown_options": True, "allow_extra_args": True}
    return parser.make_context(None, list(args), **settings).params["plugin"]
