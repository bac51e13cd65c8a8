"""`freeride predict`: applies a saved result to new rows."""

import click

from freeride.cli.help import GroupedOption
from freeride.cli.parameters import RESULT_GROUP
from freeride.cli.saved_results import ResultCommand

_KEEP_OPTION = GroupedOption(
    "--keep",
    "kept_columns",
    metavar="COLUMN",
    multiple=True,
    help="Copy this input column, such as an id, in front of the predictions. Repeatable.",
    group=RESULT_GROUP,
)


@click.command(
    "predict",
    cls=ResultCommand,
    method="predictor",
    extra_options=[_KEEP_OPTION],
    example="freeride predict tree.json new.csv -o classes.csv",
)
@click.pass_context
def predict_command(ctx: click.Context, /, result: str, **_: object) -> int:
    """Apply a saved result to new rows.

    A tree predicts classes, k-means assigns clusters, and rules recommend items.
    `freeride predict RESULT --help` also lists the options of that result.
    """
    return predict_command.run_plugin(ctx, result)
