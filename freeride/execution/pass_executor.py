"""Runs and times the passes of one rank, for the driver and for the readers."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace

from freeride.execution.listeners import RunListener
from freeride.execution.pass_reduction import (
    ExecutionContext,
    PassReduction,
    resolve_work,
)
from freeride.execution.scheduler import WorkerGroup
from freeride.metrics import AtomicCounter, PassStats
from freeride.passes import Pass, Totals, Work
from freeride.storage.memory_pool import trim_allocators

# A shorter pass has touched too little memory for a trim to pay.
_MIN_SECONDS_FOR_TRIM = 0.05


class PassExecutor:
    """Each method that runs something is collective."""

    def __init__(self, context: ExecutionContext, listener: RunListener) -> None:
        self.context, self._listener = context, listener
        self.communicator = context.storage.communicator
        #: Readers add to it, from any thread.
        self.bytes_read = AtomicCounter()
        #: The CPU time of all workers so far.
        self.work_seconds = 0.0

    def run_reduction(self, reduction: PassReduction, stats: PassStats) -> Totals:
        """Run a pass, and fill `stats` with its costs."""
        communicator, workers = self.communicator, reduction.workers
        start_time = time.perf_counter()
        initial_bytes_read, initial_bytes_sent = self.bytes_read.total, communicator.bytes_sent
        communicator.announce(reduction.plan.label)
        poll = self._start_polling(stats.title, workers, reduction.work)
        with reduction.context.hook_context():
            reduction.reduce_locally(poll)
            local_seconds = time.perf_counter() - start_time
            totals = reduction.reduce_globally(poll)
        self._finish_pass(workers, local_seconds)
        stats.seconds = time.perf_counter() - start_time
        stats.global_seconds = stats.communication_seconds = stats.seconds - local_seconds
        for worker in workers.worker_stats:
            stats.reading_seconds += worker.reading_seconds / workers.size
            stats.reducing_seconds += worker.reducing_seconds / workers.size
        stats.pieces, stats.strategy = workers.piece_count, reduction.plan.strategy
        stats.reduction_bytes = reduction.nbytes
        stats.bytes_read = self.bytes_read.total - initial_bytes_read
        stats.bytes_communicated = communicator.bytes_sent - initial_bytes_sent
        return totals

    def run_internal_pass(self, step: Pass) -> Totals:
        """Run a pass that is not a plugin's: it is neither counted nor checkpointed.

        An exception of its `local_reduce` is raised as it is.
        """
        work = resolve_work(step, None, self.communicator)
        context = replace(self.context, hook_context=nullcontext, wraps_errors=False)
        return self.run_reduction(PassReduction(step, work, context), PassStats(step.title))

    def for_each[T](self, work: Work[T], visit: Callable[[int, T], None], title: str) -> None:
        """Call `visit(key, chunk)` for each of this rank's pieces, on the workers."""
        start_time = time.perf_counter()
        workers = WorkerGroup(work, self.context.resources.threads, is_brief=True)
        workers.run(
            lambda index: lambda piece: visit(piece.key, piece.decode()),
            self._start_polling(title, workers, work),
        )
        self._finish_pass(workers, time.perf_counter() - start_time)
        self.communicator.synchronize(title)

    def _start_polling(self, title: str, workers: WorkerGroup, work: Work) -> Callable[[], None]:
        """Report the start of a pass, and return the function to call while it runs."""

        def report_progress() -> None:
            self._listener.emit(
                "on_progress", title=title, done_count=workers.piece_count, total_count=work.share
            )

        def poll() -> None:
            self.communicator.poll()
            report_progress()

        report_progress()
        return poll

    def _finish_pass(self, workers: WorkerGroup, seconds: float) -> None:
        self.work_seconds += sum(worker.cpu_seconds for worker in workers.worker_stats)
        if self.context.storage.memory_pool.was_exhausted and seconds > _MIN_SECONDS_FOR_TRIM:
            trim_allocators()
