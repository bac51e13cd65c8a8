"""Runs a plugin on one rank: opens the input, then runs each pass that `iterate` yields."""

import time
import warnings
from collections import Counter
from collections.abc import Container, Generator, Hashable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from freeride.comm import Communicator
from freeride.data import open_input
from freeride.data.request import Request
from freeride.dataset import Data
from freeride.driver import result_collection, system_limits
from freeride.driver.budget import DefaultBudget, compute_max_threads, divide_budget
from freeride.driver.datasets import DatasetState, ParsedInput, summarize_arrays
from freeride.driver.job import Job, create_job
from freeride.driver.keywords import get_options
from freeride.driver.plugins import get_plugin_identity, get_plugin_name
from freeride.driver.settings import Settings
from freeride.errors import DataWarning, InputError, PluginError, ResourceError, UsageError
from freeride.execution import blas_threads
from freeride.execution.hook_calls import require_hook, wrap_hook_error
from freeride.execution.listeners import RunListener
from freeride.execution.pass_executor import PassExecutor
from freeride.execution.pass_reduction import ExecutionContext, PassReduction, resolve_work
from freeride.metrics import PassStats, RankStats, Stats, combine_run_stats
from freeride.model import Model, record_schema
from freeride.passes import Kept, Pass, Steps, Totals, Work
from freeride.plugin_metadata import get_plugin_metadata
from freeride.resources import Resources
from freeride.results import Result, as_result
from freeride.storage.block_cache import StorageContext
from freeride.storage.keyed_store import KeyedStore
from freeride.storage.memory_pool import MemoryPool
from freeride.storage.spill_files import get_default_scratch_directory, get_free_disk_bytes
lazy from freeride.checkpoint.checkpointer import (
    Checkpointer,
    ReplayAbandonedError,
    open_checkpoint,
)
lazy from freeride.checkpoint.manifest import JobDescription
lazy from freeride.driver.call_validation import check_same_call
lazy from freeride.driver.substeps import (
    check_view,
    materialize_view,
    require_weights,
    stream_records,
)

_MAX_MESSAGE_BYTES = 32 << 20
# Warnings name the first caller outside this package.
_PACKAGE_PREFIX = str(Path(__file__).parents[1])


@dataclass
class SessionState:
    """What a run learns for the later runs of its session."""

    process_limits: tuple[system_limits.ProcessLimits, ...] = ()
    brief_passes: set[Hashable] = field(default_factory=set)


class Driver:
    """One run on one rank. It is also the `Context` of `Data`."""

    def __init__(
        self,
        job: Job,
        communicator: Communicator,
        listener: RunListener,
        state: SessionState | None = None,
    ) -> None:
        self._start_time = time.perf_counter()
        self._job, self.peers, self._listener = job, communicator, listener
        self._state = state or SessionState()
        # The job whose `iterate` is running: `job`, or that of a sub-step.
        self._active_job = job
        self._notes: list[str] = []
        self._tallies: Counter[str] = Counter()
        self._pass_stats: list[PassStats] = []
        self._opening_seconds = 0.0
        self._checkpointer: Checkpointer | None = None
        self._default_budget: DefaultBudget | None = None
        communicator.set_timeout(job.settings.timeout)
        scratch = Path(job.settings.scratch or get_default_scratch_directory())
        self.resources = self._allreduce_resources(scratch)
        shared_pool = self._default_budget.pool if self._default_budget else None
        memory_pool = MemoryPool(self.resources.cache, shared_pool)
        message_bytes = min(self.resources.memory // 8, _MAX_MESSAGE_BYTES)
        self.storage = StorageContext(communicator, memory_pool, scratch, message_bytes)
        # The command line sets those variables before numpy loads, which is cheaper.
        is_limited = job.command and blas_threads.is_limited_by_environment()
        hook_context = nullcontext if is_limited else blas_threads.limit_blas_threads
        context = ExecutionContext(
            self.storage,
            self.resources,
            job.settings.strategy,
            hook_context,
            brief_passes=self._state.brief_passes,
        )
        self.executor = PassExecutor(context, listener)

    def execute(self, to_all_ranks: bool) -> tuple[Any, Stats]:
        """Return what `iterate` returned, and the costs of the run.

        With `to_all_ranks` every rank gets all of it. Otherwise only rank 0 does, as a `Result`.
        """
        try:
            result, stats = self._run_job(to_all_ranks)
        except BaseException as error:
            self._listener.emit("on_run_end", stats=None, error=error)
            raise
        self._listener.emit("on_run_end", stats=stats, error=None)
        return result, stats

    def _run_job(self, to_all_ranks: bool) -> tuple[Any, Stats]:
        job = self._job
        try:
            self._listener.emit("on_run_start", plugin=job.plugin, resources=self.resources)
            if self.peers.size > 1:
                check_same_call(self.peers, job)
            if job.settings.checkpoint is None:
                result = self._iterate(self._open_main_input())
            else:
                result = self._iterate_with_checkpoint(Path(job.settings.checkpoint), to_all_ranks)
            if self.peers.size > 1:
                result_collection.collect_stores(result, to_all_ranks)
        except MemoryError as error:
            raise ResourceError("Out of memory. Lower --memory or --threads.") from error
        finally:
            if self._default_budget:
                self._default_budget.close()
        stats = self._allgather_stats()
        if not to_all_ranks and self.peers.rank == 0:
            result = as_result(result)
        if isinstance(result, Result):
            _set_provenance(result, job)
            result.stats, result.notes = stats, tuple(self._notes)
        return result, stats

    def note(self, text: str) -> None:
        self._notes.append(text)
        self._listener.emit("on_note", text=text)

    def warn(self, text: str) -> None:
        self.note(text)
        if not self._job.command and self.peers.rank == 0:
            warnings.warn(text, DataWarning, skip_file_prefixes=(_PACKAGE_PREFIX,))

    def tally(self, name: str, amount: int) -> None:
        self._tallies[name] += int(amount)

    def keep[T](self, values: Iterable[T]) -> Kept[T]:
        store: KeyedStore[T] = KeyedStore(self.storage)
        for key, value in enumerate(values):
            if key % self.peers.size == self.peers.rank:
                store.add(key, (key, 0), value)
            self.peers.poll()
        store.finalize(len(store.keys()))
        return store

    def open_like(self, source: object, data: Data) -> Data:
        return self._open_input(source, self._create_request().match_to(data))

    def open_column(self, name: str, source: object, data: Data) -> Data:
        request = self._create_request()
        if source is None:
            source = self._active_job.source
            if isinstance(source, Work):
                raise PluginError(
                    f"A sub-step on chunks or records cannot read the column {name!r} again. "
                    "Give data.run a path or a table instead."
                )
        else:
            request = request.match_to(data)
        for member in source if isinstance(source, list | tuple) else [source]:
            # Opening it again would wait for another writer.
            if isinstance(member, str | Path) and Path(member).is_fifo():
                raise InputError(f"{member} is a pipe.")
        return self._open_input(source, request.select_column(name))

    def run_substep(self, plugin: Any, source: object, options: dict[str, Any]) -> Steps[Any]:
        for name in sorted(options.keys() & get_options(Settings)):
            raise PluginError(f"data.run takes no {name}=: a sub-step has the run's settings.")
        job, parent_job = create_job(plugin, source, options), self._active_job
        request = Request.from_plugin(job.plugin, job.input_options, "")
        if isinstance(source, KeyedStore):
            data = self._open_input(stream_records(source), request)
        elif isinstance(source, Work) and isinstance(base := source.base, Data):
            check_view(type(job.plugin).__name__, request, self._create_request(), base)
            # A view keeps the sub-step's `stop_caching` from reaching the caller's input.
            is_whole = source is base
            data = (
                base.map(lambda chunk: chunk)
                if is_whole
                else (yield from materialize_view(source, base))
            )
            if request.weight is None and self._create_request().weight is not None:
                data = data.map(lambda chunk: replace(chunk, weights=None))
            elif request.weight is not None:
                data = data.map(require_weights)
        else:
            data = self._open_input(source, request)
        self._active_job = job
        try:
            result = yield from _forward_steps(job.plugin, data)
        finally:
            self._active_job = parent_job
        if isinstance(result, Result):
            _set_provenance(result, job)
        return result

    def _allreduce_resources(self, scratch: Path) -> Resources:
        """Return the minimum of each resource over the ranks, so that all plan alike."""
        settings = self._job.settings
        if not self._state.process_limits:
            self._state.process_limits = system_limits.allgather_process_limits(self.peers)
        detected = system_limits.detect_rank_resources(self._state.process_limits, self.peers.rank)
        if detected.is_pinned and settings.threads is None:
            self.note(
                "This rank is bound to one core, so each runs one thread. To use more, give the "
                "launcher --bind-to none, or srun --cpus-per-task."
            )
        budget = settings.memory_bytes
        if not budget:
            self._default_budget = DefaultBudget(detected.memory)
            budget = self._default_budget.nbytes
        threads = settings.threads or min(detected.threads, compute_max_threads(budget))
        disk = get_free_disk_bytes(scratch)
        limits = np.array([threads, budget, disk, settings.working_memory_bytes])
        self.peers.allreduce(limits, "min")
        threads, budget, disk, working_memory = limits.tolist()
        memory, cache = divide_budget(budget)
        return Resources(self.peers.size, threads, memory, cache, disk, budget, working_memory)

    def _create_request(self) -> Request:
        job = self._active_job
        return Request.from_plugin(job.plugin, job.input_options, job.command)

    def _open_main_input(self) -> Data:
        if self._job.source is None:
            return Data(_MissingInput(), np.zeros(1, np.int64), self)
        if self._job.dataset:
            return self._open_dataset(self._job.dataset, self._create_request())
        return self._open_input(self._job.source, self._create_request())

    def _open_dataset(self, dataset: DatasetState, request: Request) -> Data:
        if parsed := dataset.allreduce_parsed(request, self.peers):
            for text in parsed.notes:
                self.note(text)
            data = replace(parsed.data, context=self)
            if self._checkpointer:
                self._checkpointer.verify_input(data, dataset.source)
        else:
            note_count = len(self._notes)
            data = self._open_input(dataset.source, request)
            notes, placement = tuple(self._notes[note_count:]), (self.peers.rank, self.peers.size)
            dataset.store(ParsedInput(request, data, notes, placement, summarize_arrays(request)))
        # A view keeps this run's `stop_caching` from reaching the later runs.
        return data.map(lambda chunk: chunk)

    def _open_input(self, source: object, request: Request) -> Data:
        start_time = time.perf_counter()
        data = open_input(source, request, self.executor, self)
        self._opening_seconds += time.perf_counter() - start_time
        if self._checkpointer:
            self._checkpointer.verify_input(data, source)
        return data

    def _iterate_with_checkpoint(self, directory: Path, is_returned: bool) -> Any:
        job = self._job
        identity = get_plugin_identity(job.plugin.__class__)
        description = JobDescription(identity, job.options, job.option_defaults)
        has_budget = job.settings.memory is not None
        with open_checkpoint(
            directory, description, job.plugin, self.executor, has_budget
        ) as checkpointer:
            self._checkpointer = checkpointer
            data = self._open_main_input()
            self.resources = checkpointer.resources
            note_count, input_count = len(self._notes), checkpointer.input_count
            while True:
                try:
                    result = self._iterate(data)
                    break
                except ReplayAbandonedError:
                    checkpointer.rewind(input_count)
                    del self._notes[note_count:], self._pass_stats[:]
                    self._tallies.clear()
            # A result that is only written out need not outlive the checkpoint.
            if is_returned:
                result_collection.detach_stores(result)
            return result

    def _iterate(self, data: Data) -> Any:
        self._active_job, plugin = self._job, self._job.plugin
        steps = self._listener.wrap_steps(_start_steps(plugin, data), data)
        totals: Any = None
        while isinstance(step := _get_next_step(plugin, steps, totals), Pass):
            # Only the plugin decides how long the last pass's totals live.
            del totals
            totals = self._run_pass(step, data)
            del step
        return _finish_result(step.value, plugin, data)

    def _run_pass(self, step: Pass, data: Data) -> Totals:
        work = resolve_work(step, data, self.peers)
        title = step.title or type(step.reducer).__name__
        stats = PassStats(title, scan=isinstance(work.base, Data))
        self._pass_stats.append(stats)
        self._listener.emit("on_pass_start", title=title)
        if self._checkpointer:
            totals = self._checkpointer.run_pass(step, work, stats)
        else:
            reduction = PassReduction(step, work, self.executor.context)
            totals = self.executor.run_reduction(reduction, stats)
        self._listener.emit("on_pass_end", stats=stats)
        return totals

    def _allgather_stats(self) -> Stats:
        rank_stats = RankStats(
            seconds=time.perf_counter() - self._start_time,
            opening_seconds=self._opening_seconds,
            work_seconds=self.executor.work_seconds,
            bytes_read=self.executor.bytes_read.total,
            bytes_spilled=self.storage.spilled_bytes.total,
            bytes_communicated=self.peers.bytes_sent,
            peak_memory=system_limits.get_peak_memory(),
        )
        stats_by_rank = self.peers.allgather((rank_stats, self._pass_stats))
        resources, tallies = self.executor.context.resources, dict(self._tallies)
        return combine_run_stats(stats_by_rank, resources, tallies, self._job.input_names)


def _start_steps(plugin: object, data: Data) -> Steps[Any]:
    iterate = require_hook(plugin, "iterate", "a plugin")
    try:
        steps = iterate(data)
    except BaseException as error:
        raise wrap_hook_error(error, plugin, "iterate")  # noqa: B904
    if not isinstance(steps, Generator):
        name = type(plugin).__name__
        raise PluginError(f"{name}.iterate must be a generator: `total = yield Pass(...)`.")
    return steps


def _get_next_step(plugin: object, steps: Steps[Any], totals: Any) -> Pass | StopIteration:
    """Send `totals` to the `steps` of `plugin`. At their end, return what holds the result."""
    try:
        step: object = steps.send(totals)
    except StopIteration as stop:
        return stop.with_traceback(None)
    except BaseException as error:
        raise wrap_hook_error(error, plugin, "iterate")  # noqa: B904
    if not isinstance(step, Pass):
        hint = " Call it with `yield from`." if isinstance(step, Generator) else ""
        raise PluginError(
            f"{type(plugin).__name__}.iterate yielded a {type(step).__name__}, not a Pass.{hint}"
        )
    return step


def _forward_steps(plugin: object, data: Data) -> Steps[Any]:
    """Yield the passes of `plugin`, with `data` as their default work."""
    steps, totals = _start_steps(plugin, data), None
    while isinstance(step := _get_next_step(plugin, steps, totals), Pass):
        del totals
        totals = yield replace(step, over=data if step.over is None else step.over)
        del step
    return _finish_result(step.value, plugin, data)


def _finish_result(result: Any, plugin: object, data: Data) -> Any:
    for model in result_collection.find_instances(result, Model):
        record_schema(model, get_plugin_metadata(plugin).input, data)
    return result


def _set_provenance(result: Result, job: Job) -> None:
    result.plugin = result.plugin or get_plugin_name(job.plugin.__class__)
    result.options = result.options or job.plugin_options


class _MissingInput(Work):
    def pieces(self, selected_keys: Container[int] | None = None) -> NoReturn:
        raise UsageError("This plugin reads data, but none was given.")
