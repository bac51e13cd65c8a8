"""The steps that `run` and `predict` share: check the outputs, run the plugin, write the result."""

import gc
import json
import shlex
import sys
import time
from contextlib import redirect_stdout
from dataclasses import dataclass, fields
from typing import Any

import click

from freeride.cli import console, ranks
from freeride.cli.outputs import check_outputs
from freeride.cli.parameters import get_explicit_options
from freeride.comm import Communicator
from freeride.comm.launcher import detect_launch
from freeride.dataset import local
from freeride.driver.driver import Driver
from freeride.driver.job import create_job
from freeride.driver.system_limits import choose_allocator
from freeride.errors import UsageError
from freeride.execution.listeners import RunListener
from freeride.execution.scheduler import run_in_background
from freeride.formats import format_of, whole_file
from freeride.formats.costs import FINGERPRINT_KEY
from freeride.hookspecs import hookimpl
from freeride.plugin_metadata import get_plugin_metadata
from freeride.results import Result, TableResult, compute_fingerprint
lazy from freeride.cli.kept_columns import create_copy_job, create_empty_columns, prepend_columns
lazy from freeride.report.page import check_report_path

# A shorter run ends before a progress bar could be read, or its library imported.
_PROGRESS_DELAY_SECONDS = 0.4
_PROGRESS_INTERVAL_SECONDS = 0.09
# Python's default. A reference cycle may hold large arrays, so a job collects more than start-up.
_GC_THRESHOLD = 2000


@dataclass(frozen=True)
class _CommandOptions:
    """The parameters that the command handles itself and does not pass to the driver."""

    inputs: tuple[str, ...]
    own_files: bool
    output: str | None
    ranks: int | None
    stats: str | None
    report: str | None
    quiet: bool
    #: Only for the commands that load a result.
    plugin: str | None = None
    kept_columns: tuple[str, ...] = ()


class ConsoleProgressListener:
    def __init__(self) -> None:
        self._start_time = time.monotonic()
        self._next_draw_time = self._start_time + _PROGRESS_DELAY_SECONDS
        self._is_terminal = sys.stderr.isatty()

    @hookimpl
    def on_note(self, text: str) -> None:
        console.print_message(text)

    @hookimpl
    def on_progress(self, title: str, done_count: int, total_count: int | None) -> None:
        if self._is_terminal and (now := time.monotonic()) > self._next_draw_time:
            self._next_draw_time = now + _PROGRESS_INTERVAL_SECONDS
            console.draw_progress(title, done_count, total_count, now - self._start_time)


def run_job(plugin: Any, plugin_source: str) -> int:
    """Run `plugin`, a class or instance, with the current command's options; return the status.

    `plugin_source` is the name or file that it was loaded from, which no output may overwrite.
    """
    ctx = click.get_current_context()
    communicator: Communicator = ctx.obj
    names = [field.name for field in fields(_CommandOptions) if field.name in ctx.params]
    command = _CommandOptions(**{name: ctx.params[name] for name in names})
    options = get_explicit_options(ctx, exclude=vars(command))
    paths = command.inputs[0] if len(command.inputs) == 1 else list(command.inputs)
    source = local(paths) if command.own_files else paths
    job = create_job(plugin, source, options, shlex.join(["freeride", *sys.argv[1:]]))
    copy_job = None
    if command.kept_columns:
        copy_job = create_copy_job(job, command.kept_columns, command.inputs)
    _check_rank_count(command, communicator.size)
    if communicator.rank == 0:
        _check_formats(job.plugin, command)
        file_options = {each.name for each in ctx.command.params if each.metavar == "FILE"}
        option_paths = [str(value) for name, value in options.items() if name in file_options]
        check_outputs(
            [plugin_source, command.plugin or plugin_source, *command.inputs, *option_paths],
            [command.output, command.stats, command.report],
        )
    if command.ranks is not None and command.ranks != communicator.size:
        return ranks.launch_local_ranks(command.ranks)
    gc.freeze()
    gc.set_threshold(_GC_THRESHOLD)
    listener = RunListener(
        [] if command.quiet or communicator.rank else [ConsoleProgressListener()]
    )
    driver = Driver(job, communicator, listener)
    choose_allocator(driver.resources.budget)
    # Output that a plugin prints must not be mixed with the rows of the result.
    with redirect_stdout(sys.stderr):
        result, _ = driver.execute(to_all_ranks=False)
        if copy_job and len(result):
            copied, _ = Driver(copy_job, communicator, RunListener()).execute(to_all_ranks=False)
    if communicator.rank == 0:
        if copy_job:
            copied = copied if len(result) else create_empty_columns(command.kept_columns)
            result = prepend_columns(copied, result)
        _write_outputs(result, command, communicator, listener)
    return 0


def _check_rank_count(command: _CommandOptions, world_size: int) -> None:
    if command.own_files and command.ranks not in (None, 1):
        raise UsageError(
            "--own-files is for ranks on several hosts; --ranks would count rows twice."
        )
    if world_size > 1 and command.ranks not in (None, world_size):
        raise UsageError(f"--ranks is {command.ranks}, but the launcher started {world_size}.")
    # Without the launcher's rank count, rank 0 cannot detect that MPI failed to reach the others.
    if command.own_files and command.ranks is None and world_size == 1 and detect_launch():
        raise UsageError(
            "MPI found only one rank, so --own-files would read only this rank's files. Use the "
            "launcher of the library that `freeride info` shows, or add --ranks 1 to run alone."
        )


def _check_formats(plugin: Any, command: _CommandOptions) -> None:
    formats = getattr(get_plugin_metadata(plugin).result or TableResult, "formats", None)
    if command.output and formats:
        format_of(command.output, formats)
    if command.report:
        check_report_path(command.report)


def _write_outputs(
    result: Result, command: _CommandOptions, communicator: Communicator, listener: RunListener
) -> None:
    def poll_ranks() -> None:
        communicator.poll()
        if command.output:
            listener.emit("on_progress", title="save", done_count=0, total_count=None)

    console.clear_progress()
    run_in_background(lambda: _write_result(result, command.output), poll_ranks)
    if command.output:
        listener.emit("on_note", text=f"Saved {command.output}.")
    if command.stats:
        stats = result.stats.to_dict() | {FINGERPRINT_KEY: compute_fingerprint(result)}
        with whole_file(command.stats) as stream:
            stream.write(json.dumps(stats, indent=2).encode() + b"\n")
    if report_path := command.report:
        run_in_background(lambda: result.report(report_path), communicator.poll)
        listener.emit("on_note", text=f"Saved {report_path}.")


def _write_result(result: Result, output_path: str | None) -> None:
    if output_path:
        result.save(output_path)
    elif ranks.is_stdout_a_terminal():
        print(result.summary(), flush=True)
    else:
        with console.open_stdout() as stream:
            result.write(stream)
