"""`freeride report`: writes an HTML report of a saved result."""

import inspect
from collections.abc import Callable
from typing import Any

import click

from freeride.cli import console
from freeride.cli.outputs import check_outputs
from freeride.cli.parameters import PLUGIN_HELP
from freeride.cli.strict import StrictCommand
from freeride.driver.api import load
from freeride.errors import UsageError
from freeride.report.page import check_report_path


def _create_item_option[F: Callable](flag: str, description: str) -> Callable[[F], F]:
    return click.option(flag, metavar="ITEM", multiple=True, help=f"{description} Repeatable.")


def _create_threshold_option[F: Callable](measure: str, maximum: float | None) -> Callable[[F], F]:
    return click.option(
        f"--min-{measure}",
        metavar="NUMBER",
        type=click.FloatRange(0, maximum),
        help=f"Only rows with at least this {measure}.",
    )


@click.command("report", cls=StrictCommand)
@click.argument("result_path", metavar="RESULT", type=click.Path())
@click.option(
    "-o",
    "--output",
    default="report.html",
    metavar="FILE",
    type=click.Path(readable=False),
    help="Default: report.html.",
)
@click.option(
    "--stats",
    metavar="FILE",
    type=click.Path(readable=False),
    help="Show the statistics that `run --stats` wrote. A tree file has none.",
)
@_create_item_option("--include", "Only rows that contain this item.")
@_create_item_option("--exclude", "Only rows without this item.")
@_create_item_option("--antecedent", "Only rules with this item in the antecedent.")
@_create_item_option("--consequent", "Only rules with this item in the consequent.")
@_create_threshold_option("support", 1)
@_create_threshold_option("confidence", 1)
@_create_threshold_option("lift", None)
@click.option("--plugin", metavar="FILE", help=PLUGIN_HELP)
def report_command(
    result_path: str, output: str, stats: str | None, plugin: str | None, **options: Any
) -> None:
    """Write an offline HTML report of a saved result.

    A page holds up to 100,000 rows. Filter a larger result of itemsets or rules with the options.

    \b
    Example: freeride report rules.parquet --consequent jam --min-lift 2 -o report.html
    """
    check_report_path(output)
    check_outputs([result_path, stats or result_path], [output])
    result = load(result_path, plugin)
    if filters := {name: value for name, value in options.items() if value not in (None, ())}:
        supported = inspect.signature(result.filter).parameters if hasattr(result, "filter") else ()
        if flags := [f"--{name.replace('_', '-')}" for name in filters if name not in supported]:
            raise UsageError(f"The result in {result_path} has no filter {', '.join(flags)}.")
        result = result.filter(**filters)
        for note in result.notes:
            console.print_message(note)
    result.report(output, stats=stats)
    console.print_message(f"Saved {output}.")
