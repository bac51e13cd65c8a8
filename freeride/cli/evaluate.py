"""`freeride evaluate`: measures a saved result on other data."""

import click

from freeride.cli.saved_results import ResultCommand


@click.command(
    "evaluate",
    cls=ResultCommand,
    method="evaluator",
    example="freeride evaluate rules.parquet next-month.csv -o recounted.csv",
)
@click.pass_context
def evaluate_command(ctx: click.Context, /, result: str, **_: object) -> int:
    """Measure a saved result on other data.

    Patterns and rules get their counts and measures on that data.
    `freeride evaluate RESULT --help` also lists the options of that result.
    """
    return evaluate_command.run_plugin(ctx, result)
