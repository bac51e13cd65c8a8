"""`freeride generate`: synthetic data for tests and benchmarks."""

from collections.abc import Callable
from typing import Any

import click

from freeride.cli import console
from freeride.cli.strict import StrictCommand
lazy from freeride.data.agrawal import Agrawal
lazy from freeride.data.quest import Quest

generate_command = click.Group("generate", help="Write synthetic data.")


def _add_seed_and_output_options(formats: str) -> Callable[[Any], Any]:
    add_seed = click.option(
        "--seed", default=0, show_default=True, help="The same seed gives the same file."
    )
    add_output = click.option(
        "-o",
        "--output",
        metavar="FILE",
        type=click.Path(readable=False),
        help=f"{formats}. Default: standard output.",
    )
    return lambda command: add_seed(add_output(command))


def _write_rows(generator: Any, row_count: int, output: str | None) -> None:
    if output is None:
        with console.open_stdout() as stream:
            generator.write(stream, row_count)
    else:
        generator.save(output, row_count)


@generate_command.command("quest", cls=StrictCommand)
@click.option("-D", "--rows", default=100_000, show_default=True, help="Number of baskets.")
@click.option("-T", "--basket-size", default=10.0, show_default=True, help="Mean basket length.")
@click.option("-I", "--pattern-size", default=4.0, show_default=True, help="Mean pattern length.")
@click.option("-N", "--items", default=1000, show_default=True, help="Number of distinct items.")
@click.option("-L", "--patterns", default=2000, show_default=True, help="Number of patterns.")
@_add_seed_and_output_options(".dat, .csv or .tsv")
def generate_quest(rows: int, output: str | None, **parameters: Any) -> None:
    """Market baskets by the IBM Quest model."""
    _write_rows(Quest(**parameters), rows, output)


@generate_command.command("agrawal", cls=StrictCommand)
@click.option("--rows", default=100_000, show_default=True, help="Number of rows.")
@click.option("--function", default=1, show_default=True, help="The label function, 1 to 10.")
@click.option("--perturbation", default=0.05, show_default=True, help="Noise on numeric columns.")
@_add_seed_and_output_options(".parquet, .arrow, .csv or .npy")
def generate_agrawal(rows: int, output: str | None, **parameters: Any) -> None:
    """A table of nine attributes and a `class`.

    The model is Agrawal, Imielinski and Swami's.
    """
    _write_rows(Agrawal(**parameters), rows, output)
