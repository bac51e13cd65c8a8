"""The exception and warning classes, and spelling suggestions for their messages."""

from collections.abc import Iterable
lazy from difflib import get_close_matches

# Accepts one wrong letter of three. difflib's default, 0.6, would match `where` with `sheet`.
_MIN_SIMILARITY = 0.65


class FreerideError(Exception):
    """The base of all errors. The message is for the user; `details` may hold a traceback."""

    exit_status = 1

    def __init__(self, message: str, details: str = "") -> None:
        super().__init__(message)
        self.details = details


class UsageError(FreerideError, ValueError):
    """An option is unknown, out of range or in conflict with another."""

    exit_status = 2


class InputError(FreerideError, ValueError):
    """The input cannot be read. The message names the file, the line and the cause."""

    exit_status = 2


class PluginError(FreerideError):
    """A plugin violated the contract, or one of its hooks raised."""


class ResourceError(FreerideError):
    """The job does not fit in memory, on disk or under a stated limit."""


class CommunicationError(FreerideError):
    """MPI is unavailable, or communication between the ranks failed."""


class LostContactError(CommunicationError):
    """A rank stopped responding. Only the rank that detected it raises this; abort the job."""


class DataWarning(UserWarning):
    """Part of the input was dropped, or is unknown to the model that it was given to."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return " Did you mean ...?" with the name in `known` that resembles `word`, or else ""."""
    # The dashes that all flags share must not count as similarity.
    names = {name.removeprefix("--"): name for name in known}
    matches = get_close_matches(word.removeprefix("--"), names, n=1, cutoff=_MIN_SIMILARITY)
    return f" Did you mean {names[matches[0]]!r}?" if matches else ""
