"""What must be known about the command line before it is parsed: whether to initialize MPI.

Parsing loads a plugin or a result, which can fail on one rank only. The ranks must already be
connected then, or the others would wait forever.
"""

from collections.abc import Sequence
from itertools import pairwise, takewhile

_HELP_FLAGS = ("-h", "--help", "--help-all")


def find_help_flag(arguments: Sequence[str]) -> str | None:
    return next((each for each in _get_options(arguments) if each in _HELP_FLAGS), None)


def is_single_rank_requested(arguments: Sequence[str]) -> bool:
    options = _get_options(arguments)
    return "--ranks=1" in options or ("--ranks", "1") in pairwise(options)


def is_collective_command(arguments: Sequence[str]) -> bool:
    """Return whether all ranks of a launcher execute the command in `arguments` together."""
    match [each for each in arguments if each != "--"]:
        case ["run" | "predict" | "evaluate", _, *_] | ["info", "--mpi", *_]:
            return find_help_flag(arguments) is None
    return False


def _get_options(arguments: Sequence[str]) -> list[str]:
    return list(takewhile(lambda argument: argument != "--", arguments))
