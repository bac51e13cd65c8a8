"""Messages, errors and the progress bar on standard error, and access to standard output."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import BinaryIO

lazy from rich import progress
lazy from rich.console import Console

from freeride.errors import FreerideError, ResourceError
from freeride.wording import visible

_ERASE_LINE_AND_SHOW_CURSOR = "\r\x1b[K\x1b[?25h"
_progress_bar: progress.Progress | None = None


def print_message(text: str) -> None:
    clear_progress()
    print("\n".join(map(visible, text.split("\n"))), file=sys.stderr, flush=True)


def print_error(error: FreerideError) -> None:
    print_message(f"{error.details}Error: {error}")


def print_signal_message(text: str) -> None:
    """Write `text` unbuffered, because a signal handler may have interrupted a `print`."""
    prefix = _ERASE_LINE_AND_SHOW_CURSOR if _progress_bar else ""
    with suppress(OSError):
        os.write(2, f"{prefix}{text}\n".encode())


@contextmanager
def open_stdout() -> Iterator[BinaryIO]:
    """Yield binary standard output, and convert write errors to `ResourceError`."""
    try:
        yield sys.stdout.buffer
        sys.stdout.flush()
    except BrokenPipeError:
        pass  # The reader, such as `head`, needs no more output.
    except OSError as error:
        raise ResourceError(f"Cannot write to standard output: {error.strerror}.") from error


def draw_progress(title: str, completed: int, total: int | None, elapsed_seconds: float) -> None:
    """Draw this rank's progress in the pass `title`, and the time since the run started."""
    global _progress_bar
    if _progress_bar is None:
        _progress_bar = progress.Progress(
            # Padded, so that the bar does not move between passes.
            progress.TextColumn("{task.description:22}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TextColumn("{task.fields[run_time]}", style="progress.elapsed"),
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        _progress_bar.start()
    # A task's total cannot be reset to unknown, so each redraw creates a new task.
    for task_id in _progress_bar.task_ids:
        _progress_bar.remove_task(task_id)
    # The bar is indeterminate until a piece completes, or short passes would all show 0 %.
    _progress_bar.add_task(
        visible(title),
        total=total if completed else None,
        completed=completed,
        run_time=timedelta(seconds=int(elapsed_seconds)),
    )


def clear_progress() -> None:
    global _progress_bar
    if _progress_bar is not None:
        _progress_bar.stop()
        _progress_bar = None
