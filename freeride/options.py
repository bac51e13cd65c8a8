"""A dataclass field is at once a Python keyword and a command-line option."""

from collections.abc import Callable
from dataclasses import field
from typing import Any


def option(
    default: Any,
    help: str,
    *,
    metavar: str | None = None,
    parse: Callable[[str], Any] | None = None,
    group: str | None = None,
) -> Any:
    """Return a field with help text, listed in `--help` under `group`.

    The annotation determines how the command line parses it: `bool` is a flag, `Literal` a choice,
    `Sequence[T]` may be repeated, and `int` and `float` are numbers. Of a union the first member
    counts, and anything else is text. `parse` replaces that parser.
    """
    metadata = {"help": help, "metavar": metavar, "parse": parse, "group": group}
    return field(default=default, metadata=metadata)
