"""A pass over tasks that commits its progress as it goes.

Each worker fills its own reduction objects for an interval, logs them with the tasks that they
cover, and merges them into those of the pass. No worker or rank waits for another.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from freeride.checkpoint.pass_log import PartialTotals, PassLog
from freeride.comm import Communicator
from freeride.dataset import Data
from freeride.execution.collectors import Collector
from freeride.execution.custom_objects import ObjectReduction
from freeride.execution.pass_reduction import ExecutionContext, PassReduction, is_ordered
from freeride.execution.worker_state import WorkerState
from freeride.passes import ArraySpec, Pass, Piece, Sum, SumByKey, Work
from freeride.reduction.arrays import ArrayReduction, count_cells

# A commit interval is a quarter of the pass so far, within these bounds.
MIN_INTERVAL_SECONDS, MAX_INTERVAL_SECONDS = 0.2, 30
_MAX_CELL_COUNT = 1 << 16


def is_resumable(step: Pass, work: Work) -> bool:
    """A float sum would be rounded once too often, and a large array costs too much to log."""
    if any(
        isinstance(spec, SumByKey) or is_ordered(step, name, work)
        for name, spec in step.into.items()
    ):
        return False  # Their partial totals have no form that could be merged later.
    arrays = [spec for spec in step.into.values() if isinstance(spec, ArraySpec)]
    has_float_sum = any(
        isinstance(spec, Sum) and np.dtype(spec.dtype).kind == "f" for spec in arrays
    )
    has_large_array = any(count_cells(spec) > _MAX_CELL_COUNT for spec in arrays)
    return not (isinstance(work.base, Data) or has_float_sum or has_large_array)


@dataclass(frozen=True)
class _Complement:
    excluded_keys: set[int]

    def __contains__(self, key: object) -> bool:
        return key not in self.excluded_keys


class ResumableReduction(PassReduction):
    """Skips the tasks in `log`. It adds to them only with `commits_progress`."""

    def __init__(
        self, log: PassLog, work: Work, context: ExecutionContext, commits_progress: bool
    ) -> None:
        super().__init__(log.step, work, context)
        self._log, self._start_time = log, time.monotonic()
        self._commits_progress = commits_progress
        # By the worker's index: its state, and when to commit it.
        self._intervals: dict[int, tuple[WorkerState, float]] = {}
        self._merge_lock = threading.Lock()
        partials = log.replay_partial_totals()
        self._selected_keys = _Complement({key for done in partials for key in done.task_keys})
        for partial in partials:
            self._merge_values(partial)
            for name, target in self._objects.items():
                if isinstance(target, Collector):
                    target.restore(partial.entries.get(name, []))

    def reduce_locally(self, on_poll: Callable[[], None]) -> None:
        # Ranks that have diverged must not commit anything.
        self.context.storage.communicator.synchronize(self.plan.label)
        super().reduce_locally(on_poll)
        for worker_index in list(self._intervals):
            self._merge_values(self._end_interval(worker_index))

    def _create_worker(self, index: int) -> Callable[[Piece], None]:
        def process(piece: Piece) -> None:
            state, deadline = self._intervals.get(index) or self._begin_interval(index)
            state.process(piece)
            # A cancelled kernel returns early, with part of its task undone.
            if time.monotonic() >= deadline and not self.workers.cancel_flag[0]:
                partial = self._end_interval(index)
                if self._commits_progress:
                    self._log.commit_partial_totals(partial)
                self._merge_values(partial)

        return process

    def _begin_interval(self, worker_index: int) -> tuple[WorkerState, float]:
        objects, context = dict(self._objects), self.context
        for name, spec in self.step.into.items():
            if isinstance(spec, ArraySpec):
                objects[name] = ArrayReduction.from_spec(
                    spec, "replication", 1, context.resources.memory
                )
            elif isinstance(objects.get(name), ObjectReduction):
                objects[name] = ObjectReduction(name, spec, self.step.reducer, context.storage)
        now = time.monotonic()
        seconds = min(max((now - self._start_time) / 4, MIN_INTERVAL_SECONDS), MAX_INTERVAL_SECONDS)
        state = WorkerState(self.step, objects, worker_index, self.workers.cancel_flag)
        self._intervals[worker_index] = state, now + seconds
        return self._intervals[worker_index]

    def _end_interval(self, worker_index: int) -> PartialTotals:
        state, _ = self._intervals.pop(worker_index)
        partial = PartialTotals(state.processed_keys, {}, {})
        for name, target in state.objects.items():
            if isinstance(target, ArrayReduction):
                partial.values[name] = target.compute_total(Communicator())
            elif isinstance(target, ObjectReduction):
                partial.values[name] = target.merge_copies()
            elif isinstance(target, Collector) and not target.store.is_optional:
                partial.entries[name] = state.collector_handles[name].added_entries
        return partial

    def _merge_values(self, partial: PartialTotals) -> None:
        with self._merge_lock:
            for name, value in partial.values.items():
                target = self._objects[name]
                if isinstance(target, ArrayReduction):
                    target.create_handle(0).add(..., value)
                elif isinstance(target, ObjectReduction):
                    target.copies[0] = target.merge(target.copies.get(0), value)
