"""Help with an example and groups of options, which lists advanced options by name only."""

import textwrap
from typing import Any

import click

from freeride.cli.arguments import find_help_flag
from freeride.cli.strict import StrictCommand
from freeride.errors import suggestion


class GroupedOption(click.Option):
    def __init__(self, *names: str, group: str, **settings: Any) -> None:
        super().__init__(names, **settings)
        self.group = group
        #: `--help` only names an advanced option; `--help-all` describes it.
        self.is_advanced = False


class GroupedCommand(StrictCommand):
    def __init__(self, *args: Any, example: str = "", **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.example = example
        self._describe_advanced = False
        self._help_all_option = click.Option(
            ["--help-all"],
            is_flag=True,
            is_eager=True,
            expose_value=False,
            callback=self._print_full_help,
            help="Describe every option.",
        )

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*super().get_params(ctx), self._help_all_option]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # A help flag is never an option's value: MPI has not been initialized for this command.
        if not ctx.resilient_parsing and (help_flag := find_help_flag(args)):
            args = [help_flag]
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            options = self._get_visible_options()
            flags = [flag for option in options for flag in option.opts + option.secondary_opts]
            hint = suggestion(error.option_name, flags)
            raise click.UsageError(f"There is no option {error.option_name!r}.{hint}") from error

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if self.example:
            with formatter.section("Example"):
                # Not wrapped, so that it can be copied.
                formatter.write(f"  {self.example}\n")
        groups: dict[str, list[GroupedOption]] = {}
        for option in self._get_visible_options():
            groups.setdefault(option.group, []).append(option)
        for title, options in groups.items():
            name_only = [
                each for each in options if each.is_advanced and not self._describe_advanced
            ]
            records = [each.get_help_record(ctx) for each in options if each not in name_only]
            with formatter.section(title):
                if records:
                    formatter.write_dl([record for record in records if record], col_max=25)
                if name_only:
                    formatter.write(_format_option_names(name_only, formatter.width))
        if not self._describe_advanced:
            formatter.write("\n--help-all describes every option.\n")

    def _get_visible_options(self) -> list[GroupedOption]:
        return [each for each in self.params if isinstance(each, GroupedOption) and not each.hidden]

    def _print_full_help(self, ctx: click.Context, _: click.Parameter, is_set: bool) -> None:
        if is_set and not ctx.resilient_parsing:
            self._describe_advanced = True
            click.echo(ctx.get_help())
            ctx.exit()


def _format_option_names(options: list[GroupedOption], width: int) -> str:
    # click's own wrapping would break a flag at its hyphens.
    lines = textwrap.wrap(
        ", ".join(option.opts[-1] for option in options),
        width,
        initial_indent="  Also: ",
        subsequent_indent=" " * 8,
        break_on_hyphens=False,
    )
    return "\n".join(lines) + "\n"
