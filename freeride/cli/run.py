"""`freeride run PLUGIN`: a command whose options are the plugin's dataclass fields."""

import shlex
from contextlib import suppress

import click
from click.shell_completion import CompletionItem

from freeride.cli.help import GroupedCommand, GroupedOption
from freeride.cli.job import run_job
from freeride.cli.parameters import create_field_options, create_job_parameters
from freeride.cli.plugins import get_description, summarize_plugin
from freeride.driver.plugins import check_plugin_class, get_plugin_entry_points, load_plugin
from freeride.errors import FreerideError
from freeride.plugin_metadata import get_plugin_metadata

_EXAMPLE_FILES = {
    "baskets": "baskets.csv",
    "sequences": "sequences.spmf",
    "table": "table.csv",
    "matrix": "points.csv",
}


class PluginGroup(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            flag = error.option_name
            raise click.UsageError(f"Name the plugin first: freeride run PLUGIN {flag}") from error

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if not ctx.resilient_parsing:
            return _create_plugin_command(cmd_name)
        # Shell completion must neither print errors nor execute a plugin file.
        if cmd_name in get_plugin_entry_points():
            with suppress(FreerideError):
                return _create_plugin_command(cmd_name)
        return GroupedCommand(cmd_name, params=create_job_parameters(None))

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Plugins"):
            formatter.write_dl(
                [(name, summarize_plugin(name)[1]) for name in sorted(get_plugin_entry_points())]
            )

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = [name for name in sorted(get_plugin_entry_points()) if name.startswith(incomplete)]
        return (
            [CompletionItem(name, help=summarize_plugin(name)[1]) for name in names]
            or super().shell_complete(ctx, incomplete)
            or [CompletionItem(incomplete, "file")]
        )


run_command = PluginGroup(
    "run",
    subcommand_metavar="PLUGIN INPUT... [OPTIONS]",
    options_metavar="",
    help="""Run a plugin on files, directories, globs or stdin (-).

    PLUGIN is an installed name or a .py file. `freeride run PLUGIN --help` lists its options.
    """,
)


def _create_plugin_command(name: str) -> GroupedCommand:
    plugin = load_plugin(name)
    check_plugin_class(plugin)
    metadata = get_plugin_metadata(plugin)
    input_kind = metadata.input
    plugin_options = create_field_options(plugin, "Plugin options")
    field_names = {option.name for option in plugin_options}
    job_parameters = create_job_parameters(input_kind)
    # `example` may be an option field instead of the class variable.
    example = None if "example" in field_names else metadata.example
    example = example or _format_required_arguments(input_kind, plugin_options)
    return GroupedCommand(
        name,
        params=[
            *plugin_options,
            *(each for each in job_parameters if each.name not in field_names),
        ],
        callback=lambda **_: run_job(plugin, plugin_source=name),
        help=get_description(plugin),
        example=f"freeride run {shlex.quote(name)} {example}",
    )


def _format_required_arguments(input_kind: str, options: list[GroupedOption]) -> str:
    required = (f"{each.opts[0]} {each.metavar or 'VALUE'}" for each in options if each.required)
    return " ".join([_EXAMPLE_FILES[input_kind], *required])
