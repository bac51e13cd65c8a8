"""Process set-up and exit: MPI initialization, signals, error reporting and the exit status."""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import click

from freeride.cli import console, ranks
from freeride.cli.arguments import is_collective_command, is_single_rank_requested
from freeride.cli.commands import root_command
from freeride.comm import Communicator, connect
from freeride.comm.launcher import detect_launch, finalize_mpi, initialize_mpi
from freeride.errors import FreerideError, LostContactError, ResourceError, UsageError
from freeride.formats.atomic import remove_temporary_files

_SIGNAL_MESSAGES = {signal.SIGINT: "Interrupted.", signal.SIGTERM: "Terminated."}
_exit_lock = threading.RLock()


def run_and_exit() -> NoReturn:
    arguments = sys.argv[1:]
    launch = None if is_single_rank_requested(arguments) else detect_launch()
    is_root = launch is None or launch.rank == 0
    _reopen_closed_streams()
    _install_signal_handlers(print_message=is_root)
    ranks.connect_to_parent(is_root, on_parent_exit=lambda: _exit(1, flush=False))
    if not is_root:
        # Otherwise every rank would print the help or the generated rows.
        sys.stdout = os.fdopen(os.open(os.devnull, os.O_WRONLY), "w", closefd=False)
    world: Any = None
    try:
        if launch and is_collective_command(arguments):
            with _use_default_signal_actions():
                world = initialize_mpi(launch)
        with connect(world) as communicator:
            status = _dispatch_command(communicator, is_root)
    except LostContactError as error:
        # The other ranks may never detect this, and finalizing MPI would wait for them.
        console.print_error(error)
        remove_temporary_files()
        world.Abort(error.exit_status)
    except FreerideError as error:
        # Connected ranks all raise the same error.
        if world is None or is_root:
            console.print_error(error)
        status = error.exit_status
    except Exception:
        console.print_message(traceback.format_exc())
        status = 1
    if world is None:
        _exit(status)
    with _use_default_signal_actions():
        finalize_mpi()
    # MPICH notifies the launcher in a C exit handler. Without that, it kills the other ranks.
    sys.exit(status)


def _reopen_closed_streams() -> None:
    """Open /dev/null for closed standard streams, so that no other file gets their descriptors.

    Standard output is opened read-only, so writing a result to it still fails.
    """
    for name, access_flags, mode in (
        ("stdin", os.O_RDONLY, "r"),
        ("stdout", os.O_RDONLY, "w"),
        ("stderr", os.O_WRONLY, "w"),
    ):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, access_flags), mode))


def _dispatch_command(communicator: Communicator, is_root: bool) -> int:
    try:
        return root_command.main(prog_name="freeride", standalone_mode=False, obj=communicator) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        if is_root:
            console.print_message(error.format_message())
        return error.exit_code
    except click.ClickException as error:
        raise UsageError(error.format_message()) from error
    except MemoryError as error:
        raise ResourceError("Out of memory. Lower --memory or --threads.") from error
    except SystemExit as error:
        # click raises it after shell completion and on a closed pipe.
        return int(error.code or 0)


def _install_signal_handlers(print_message: bool) -> None:
    """Exit on SIGINT and SIGTERM without unwinding, which could wait for a rank that has exited.

    A Python handler runs only after the main thread's current C call, so a thread also waits on
    the wakeup descriptor.
    """

    def handle_signal(signal_number: int, _frame: object = None) -> None:
        _exit_lock.acquire()
        if print_message and not ranks.has_parent():
            console.print_signal_message(_SIGNAL_MESSAGES[signal.Signals(signal_number)])
        _exit(128 + signal_number, flush=False)

    def wait_for_signal() -> None:
        while (signal_number := os.read(read_fd, 1)[0]) not in _SIGNAL_MESSAGES:
            pass
        handle_signal(signal_number)

    read_fd, write_fd = os.pipe()
    os.set_blocking(write_fd, False)
    signal.set_wakeup_fd(write_fd)
    # A signal to a process that a plugin forked must not end this one.
    os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))
    for signal_number in _SIGNAL_MESSAGES:
        signal.signal(signal_number, handle_signal)
    threading.Thread(target=wait_for_signal, daemon=True).start()


@contextmanager
def _use_default_signal_actions() -> Iterator[None]:
    """Let signals kill the process during a call that holds the GIL, when no handler can run."""
    handlers = {number: signal.signal(number, signal.SIG_DFL) for number in _SIGNAL_MESSAGES}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _exit(status: int, flush: bool = True) -> NoReturn:
    """Exit without interpreter shutdown, which would wait for kernels and free every object."""
    remove_temporary_files()
    if flush:
        with suppress(OSError):
            sys.stdout.flush()
    os._exit(status)
