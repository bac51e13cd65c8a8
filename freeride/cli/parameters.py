"""Conversion of dataclass fields to click options."""

from collections.abc import Container
from dataclasses import MISSING
from typing import Any

import click
from click.shell_completion import CompletionItem

from freeride.cli.help import GroupedOption
from freeride.data.request import InputOptions
from freeride.driver.keywords import Option, get_options
from freeride.driver.settings import Settings
from freeride.errors import suggestion
from freeride.reduction.arrays import STRATEGIES

RESULT_GROUP = "Options of this result"
PLUGIN_HELP = "The .py file of the plugin that saved the result, if it is not installed."
_INPUT_GROUP, _RUN_GROUP = "Input options", "Run options"
# Input options that do not apply to an input kind. They are hidden but still parsed, so that the
# readers can explain why they do not apply.
_BASKET_OPTIONS = {"layout", "basket", "item", "item_separator", "quantity", "bins"}
_SEQUENCE_OPTIONS = {"sequence", "time"}
_HIDDEN_OPTIONS = {
    "baskets": _SEQUENCE_OPTIONS,
    "sequences": {"basket", "item_separator", "bins", "columns"},
    "table": _BASKET_OPTIONS | _SEQUENCE_OPTIONS,
    "matrix": _BASKET_OPTIONS | _SEQUENCE_OPTIONS | {"categorical"},
}
# Of the options that all plugins share, `--help` describes these and only names the rest.
_COMMON_RUN_OPTIONS = {"output", "report", "threads", "ranks", "memory"}
_COMMON_INPUT_OPTIONS = {
    "baskets": {"layout", "basket", "item"},
    "sequences": {"layout", "sequence", "time", "item"},
    "table": {"categorical", "columns", "ignore", "missing"},
    "matrix": {"columns", "ignore", "header", "no_header"},
}
# The shell completes an option with one of these metavars from the file system.
_COMPLETION_TYPES = {"FILE": "file", "DIR": "dir"}
_METAVARS: dict[type, str] = {int: "N", float: "X"}
_MAX_RANKS = 1024


class SuggestingChoice(click.Choice):
    def get_invalid_choice_message(self, value: Any, ctx: click.Context | None) -> str:
        hint = suggestion(str(value), map(str, self.choices))
        return super().get_invalid_choice_message(value, ctx) + hint


def create_field_options(cls: type, group: str) -> list[GroupedOption]:
    """Create an option for each field of the dataclass `cls`, by default in the help `group`."""
    return [_create_field_option(option, group) for option in get_options(cls).values()]


def create_job_parameters(input_kind: str | None) -> list[click.Parameter]:
    """Create the parameters that `run` and `predict` share. `input_kind` is None if unknown."""
    options = [
        *create_field_options(InputOptions, _INPUT_GROUP),
        _create_option("-o", "--output", metavar="FILE", help="Save in the extension's format."),
        _create_option("--report", metavar="FILE", help="Write an HTML report of the result."),
        _create_option(
            "--ranks",
            type=click.IntRange(1, _MAX_RANKS),
            metavar="N",
            help="Start N local MPI ranks.",
        ),
        *create_field_options(Settings, _RUN_GROUP),
        _create_option(
            "--own-files",
            is_flag=True,
            help="Each rank reads its own part of the input from the given paths.",
        ),
        _create_option("--stats", metavar="FILE", help="Write the run's statistics as JSON."),
        _create_option("--quiet", is_flag=True, help="Print no progress and no notes."),
    ]
    common_names = _COMMON_RUN_OPTIONS | _COMMON_INPUT_OPTIONS.get(input_kind or "", {"ignore"})
    for option in options:
        option.hidden = option.name in _HIDDEN_OPTIONS.get(input_kind or "", ())
        option.is_advanced = option.name not in common_names
        if option.name == "strategy":
            option.type = SuggestingChoice(STRATEGIES)
    inputs = click.Argument(
        ["inputs"], nargs=-1, required=True, metavar="INPUT...", type=click.Path(readable=False)
    )
    return [inputs, *options]


def get_explicit_options(ctx: click.Context, exclude: Container[str]) -> dict[str, Any]:
    """Return only the options on the command line, so that the dataclasses supply the defaults."""
    names = (each.name for each in ctx.command.params if isinstance(each, click.Option))
    return {
        name: ctx.params[name]
        for name in names
        if name
        and name not in exclude
        and ctx.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
    }


def _create_option(*names: str, group: str = _RUN_GROUP, **settings: Any) -> GroupedOption:
    if completion_type := _COMPLETION_TYPES.get(settings.get("metavar", "")):
        settings["shell_complete"] = lambda ctx, _, text: [CompletionItem(text, completion_type)]
    return GroupedOption(*names, group=group, **settings)


def _create_field_option(option: Option, default_group: str) -> GroupedOption:
    metadata, default = option.field.metadata, option.field.default
    help_text = metadata.get("help", "")
    group = metadata.get("group") or default_group
    if option.kind is bool:
        flag = f"{option.flag}/--no-{option.flag[2:]}" if default is True else option.flag
        return _create_option(flag, option.field.name, is_flag=True, help=help_text, group=group)
    if default is not MISSING and isinstance(default, str | int | float):
        help_text = f"{help_text} [default: {default}]".strip()
    choice = SuggestingChoice(option.choices, case_sensitive=False) if option.choices else None
    return _create_option(
        option.flag,
        option.field.name,
        type=metadata.get("parse") or choice or option.kind,
        multiple=option.repeatable,
        required=option.required,
        metavar=metadata.get("metavar") or (None if choice else _METAVARS.get(option.kind)),
        help=help_text,
        group=group,
    )
