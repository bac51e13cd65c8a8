"""Calls `local_reduce` on one worker's pieces."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from freeride.errors import PluginError
from freeride.execution.collectors import Collector, CollectorHandle
from freeride.execution.custom_objects import ObjectReduction, OrderedObjectReduction
from freeride.execution.hook_calls import require_hook, wrap_hook_error
from freeride.passes import Into, Pass, Piece, Shared, Task
from freeride.reduction.arrays import ArrayReduction
lazy from freeride.execution.keyed_sums import KeyedSumReduction

type ReductionObject = ArrayReduction | Collector | ObjectReduction | KeyedSumReduction


class WorkerState:
    """One worker's handles on `objects`, the reduction objects of `step`."""

    def __init__(
        self,
        step: Pass,
        objects: Mapping[str, ReductionObject],
        worker_index: int,
        cancel_flag: np.ndarray,
        wraps_errors: bool = True,
    ) -> None:
        self.objects, self._wraps_errors = objects, wraps_errors
        self.processed_keys: list[int] = []
        self._reducer, self._worker_index = step.reducer, worker_index
        self._local_reduce = require_hook(step.reducer, "local_reduce", "a Pass")
        self._handles: dict[str, Any] = {
            name: target.create_handle(worker_index) for name, target in objects.items()
        } | {name: spec.value for name, spec in step.into.items() if isinstance(spec, Shared)}
        self._into = Into(cancel=cancel_flag, workspace={}, **self._handles)
        self.collector_handles = {
            name: handle
            for name, handle in self._handles.items()
            if isinstance(handle, CollectorHandle)
        }
        self._ordered_objects = {
            name: target
            for name, target in objects.items()
            if isinstance(target, OrderedObjectReduction)
        }

    def process(self, piece: Piece) -> None:
        chunk = piece.decode()
        for handle in self.collector_handles.values():
            handle.begin_piece(piece.key)
        try:
            self._local_reduce(chunk, self._into)
        except BaseException as error:
            if not self._wraps_errors:
                raise
            location = f" on {'task' if isinstance(chunk, Task) else 'chunk'} {piece.key}"
            raise wrap_hook_error(error, self._reducer, "local_reduce", location)  # noqa: B904
        for name, handle in self._handles.items():
            if getattr(self._into, name) is not handle:
                self._replace_copy(name)
        for name, target in self._ordered_objects.items():
            self._handles[name] = target.finish_piece(self._worker_index, piece.key)
            setattr(self._into, name, self._handles[name])
        self.processed_keys.append(piece.key)

    def _replace_copy(self, name: str) -> None:
        """Accept an assignment such as `into.total += 1`, which replaces an immutable object."""
        target = self.objects.get(name)
        if not isinstance(target, ObjectReduction):
            raise PluginError(
                f"{type(self._reducer).__name__}.local_reduce assigned to into.{name}, "
                f"which would lose the update. Call into.{name}.add(...)."
            )
        self._handles[name] = target.copies[self._worker_index] = getattr(self._into, name)
