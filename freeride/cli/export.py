"""`freeride export`: converts a saved result to another format."""

import click

from freeride.cli import console
from freeride.cli.outputs import check_outputs
from freeride.cli.parameters import PLUGIN_HELP
from freeride.cli.strict import StrictCommand
from freeride.driver.api import load


@click.command("export", cls=StrictCommand)
@click.argument("result", type=click.Path())
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="FILE",
    type=click.Path(readable=False),
    help="The output file; its extension selects the format.",
)
@click.option("--plugin", metavar="FILE", help=PLUGIN_HELP)
def export_command(result: str, output: str, plugin: str | None) -> None:
    """Write a saved result in another format.

    Trees go to .dot, .sql, .pmml and .txt; rules to .pmml; tables to .csv, .jsonl and others.

    \b
    Example: freeride export tree.json -o tree.sql
    """
    check_outputs([result], [output])
    load(result, plugin).save(output)
    console.print_message(f"Saved {output}.")
