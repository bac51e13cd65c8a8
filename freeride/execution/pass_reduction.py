"""The reduction objects of one pass: filled by this rank's threads, then combined over ranks."""

import math
from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from freeride.comm import Communicator
from freeride.dataset import Data
from freeride.errors import PluginError
from freeride.execution.collectors import Collector, CollectorSpec
from freeride.execution.custom_objects import (
    ObjectReduction,
    OrderedObjectReduction,
    is_ordered_by_default,
)
from freeride.execution.hook_calls import require_hook
from freeride.execution.scheduler import ThreadContext, WorkerGroup, is_single_piece
from freeride.execution.tasks import TaskWork
from freeride.execution.worker_state import ReductionObject, WorkerState
from freeride.passes import ArraySpec, Into, Pass, Piece, Shared, SumByKey, Tasks, Totals, Work
from freeride.reduction.arrays import (
    ArrayLayout,
    ArrayPlan,
    ArrayReduction,
    compute_totals,
    get_layout,
    get_shape,
    plan_array,
)
from freeride.resources import Resources
from freeride.storage.block_cache import StorageContext
lazy from freeride.execution.keyed_sums import KeyedSumReduction

#: Any other value of `Pass.into` is a custom object.
BuiltinSpec = ArraySpec | CollectorSpec | Shared | SumByKey
_RESERVED_NAMES = frozenset(Into.__annotations__)
# The time up to which a pass counts as brief the next time that it runs.
_MAX_BRIEF_SECONDS = 0.002
_MAX_BRIEF_PASS_COUNT = 1024
# The default budget varies from run to run, so cached plans are made for this much of it.
_SMALL_PLAN_BYTES = 1 << 24
# A float sum with its lock.
_MAX_CELL_BYTES = 64


@dataclass(frozen=True)
class ExecutionContext:
    """What all passes of one run share."""

    storage: StorageContext
    resources: Resources
    strategy: str
    #: The context in which a thread calls hooks.
    hook_context: ThreadContext = nullcontext
    #: Whether an exception of `local_reduce` becomes a `PluginError`.
    wraps_errors: bool = True
    #: The signatures of the scans that were brief when they last ran. A session's runs share it.
    brief_passes: set[Hashable] = field(default_factory=set)


#: The name of each reduction object, with its layout if it is an array, or else its description.
type ObjectLayouts = tuple[tuple[str, ArrayLayout | str], ...]


class PassPlan(NamedTuple):
    arrays: dict[str, ArrayPlan]
    #: That of the largest array.
    strategy: str | None
    #: Must be equal on all ranks.
    label: str


@lru_cache(maxsize=256)
def _plan_small_pass(
    reducer_name: str, layouts: ObjectLayouts, strategy: str, thread_count: int, memory: int
) -> PassPlan | None:
    """Return the plan if more than `memory` would not change it, or else None."""
    shapes = [layout.shape for _, layout in layouts if isinstance(layout, ArrayLayout)]
    cell_count = sum(max(math.prod(shape), 1) for shape in shapes)
    if cell_count * _MAX_CELL_BYTES * thread_count > memory:
        return None
    return plan_pass(reducer_name, layouts, strategy, thread_count, memory)


def plan_pass(
    reducer_name: str, layouts: ObjectLayouts, strategy: str, thread_count: int, memory: int
) -> PassPlan:
    """Divide `memory` among the arrays by their cells."""
    arrays = {name: layout for name, layout in layouts if isinstance(layout, ArrayLayout)}
    cell_counts = {name: max(math.prod(layout.shape), 1) for name, layout in arrays.items()}
    total_count = sum(cell_counts.values())
    plans = {
        name: plan_array(layout, strategy, thread_count, memory * cell_counts[name] // total_count)
        for name, layout in arrays.items()
    }
    largest = max(plans.values(), key=lambda plan: plan.nbytes, default=None)
    objects = ", ".join(f"{name}={_describe_layout(layout)}" for name, layout in layouts)
    return PassPlan(plans, largest.strategy if largest else None, f"{reducer_name} into {objects}")


class PassReduction:
    def __init__(self, step: Pass, work: Work, context: ExecutionContext) -> None:
        self.step, self.work, self.context = step, work, context
        resources, storage = context.resources, context.storage
        layouts = tuple(
            (name, get_layout(spec) if isinstance(spec, ArraySpec) else describe_spec(spec))
            for name, spec in step.into.items()
        )
        # Only a scan's time is predictable: a task can stand for any amount of work.
        self._signature: tuple[object, ...] | None = None
        if is_single_piece(work) and isinstance(work, Data):
            input_size = work.rows, len(work.columns)
            self._signature = type(step.reducer), step.title, layouts, input_size
        is_brief = step.brief or self._signature in context.brief_passes
        self.workers = WorkerGroup(work, resources.threads, is_brief, context.hook_context)
        key = type(step.reducer).__name__, layouts, context.strategy, self.workers.size or 1
        small_plan = _plan_small_pass(*key, min(resources.memory, _SMALL_PLAN_BYTES))
        self.plan = small_plan or plan_pass(*key, resources.memory)
        self._selected_keys: Container[int] | None = None
        self._arrays = {name: ArrayReduction(plan) for name, plan in self.plan.arrays.items()}
        self._objects: dict[str, ReductionObject] = {}
        for name, spec in step.into.items():
            if name in self._arrays:
                self._objects[name] = self._arrays[name]
            elif isinstance(spec, CollectorSpec):
                self._objects[name] = Collector(spec, storage)
            elif isinstance(spec, SumByKey):
                table_count = sum(isinstance(other, SumByKey) for other in step.into.values())
                memory = resources.working_memory // table_count
                self._objects[name] = KeyedSumReduction(spec, storage, resources.threads, memory)
            elif not isinstance(spec, Shared):
                cls = OrderedObjectReduction if is_ordered(step, name, work) else ObjectReduction
                self._objects[name] = cls(name, spec, step.reducer, storage)

    @property
    def nbytes(self) -> int:
        """The size of one copy of the arrays and custom objects."""
        sized_types = ArrayReduction, ObjectReduction
        return sum(each.nbytes for each in self._objects.values() if isinstance(each, sized_types))

    def reduce_locally(self, on_poll: Callable[[], None]) -> None:
        self.workers.run(self._create_worker, on_poll, self._selected_keys)
        if self._signature is not None:
            brief_passes, stats = self.context.brief_passes, self.workers.worker_stats[0]
            if len(brief_passes) >= _MAX_BRIEF_PASS_COUNT:
                brief_passes.clear()
            if stats.reading_seconds + stats.reducing_seconds < _MAX_BRIEF_SECONDS:
                brief_passes.add(self._signature)
            else:
                brief_passes.discard(self._signature)

    def reduce_inline(self, cancel_flag: np.ndarray) -> None:
        """Like `reduce_locally`, but on the calling thread and under the caller's `cancel_flag`."""
        worker = WorkerState(self.step, self._objects, 0, cancel_flag)
        for piece in self.work.pieces():
            worker.process(piece)

    def reduce_globally(self, on_poll: Callable[[], None] = lambda: None) -> Totals:
        communicator, arrays = self.context.storage.communicator, self._arrays
        array_totals = iter(compute_totals([*arrays.values()], communicator, self.plan.label))
        totals = Totals()
        for name, target in self._objects.items():
            if isinstance(target, ArrayReduction):
                setattr(totals, name, next(array_totals))
            elif isinstance(target, Collector | ObjectReduction):
                setattr(totals, name, target.compute_total())
            else:
                setattr(totals, name, target.compute_total(on_poll))
        return totals

    def _create_worker(self, index: int) -> Callable[[Piece], None]:
        cancel_flag, wraps_errors = self.workers.cancel_flag, self.context.wraps_errors
        return WorkerState(self.step, self._objects, index, cancel_flag, wraps_errors).process


def resolve_work(step: Pass, default: Work | None, communicator: Communicator) -> Work:
    """Validate `step`, and return this rank's share of what it runs over. Collective."""
    _validate_pass(step)
    over: object = default if step.over is None else step.over
    if isinstance(over, Data):
        return over
    if isinstance(over, Sequence | np.ndarray):
        over = Tasks(over)  # type: ignore[arg-type]
    if isinstance(over, Tasks):
        return TaskWork(over, communicator)
    if not isinstance(over, Work):
        raise PluginError(
            f"A Pass runs over data, tasks or something kept, not a {type(over).__name__}."
        )
    return over


def is_ordered(step: Pass, name: str, work: Work) -> bool:
    """Return whether `step.into[name]` is a custom object that merges in a fixed order."""
    spec = step.into[name]
    if isinstance(spec, BuiltinSpec):
        return False
    return name in step.ordered or (isinstance(work.base, Data) and is_ordered_by_default(spec))


def describe_spec(spec: object) -> str:
    """Return `Sum[3, 4]`, `Keep` and so on for a value of `Pass.into`, or `object`."""
    if isinstance(spec, ArraySpec):
        return _describe_layout(get_layout(spec))
    if isinstance(spec, SumByKey):
        return f"SumByKey{list(get_shape(spec))}"
    return type(spec).__name__ if isinstance(spec, BuiltinSpec) else "object"


def _describe_layout(layout: ArrayLayout | str) -> str:
    if isinstance(layout, str):
        return layout
    bound = f" bound {float(layout.bound)!r}" if layout.bound else ""
    return f"{layout.operation.title()}{list(layout.shape)}{bound}"


def _validate_pass(step: Pass) -> None:
    require_hook(step.reducer, "local_reduce", "a Pass")
    if not isinstance(step.into, Mapping) or not all(isinstance(name, str) for name in step.into):
        raise PluginError("A Pass's `into` must map names to objects, as in {'counts': Sum(10)}.")
    for name, spec in step.into.items():
        if name in _RESERVED_NAMES:
            raise PluginError(f"into.{name} belongs to the runtime; choose another name.")
        if isinstance(spec, type) and issubclass(spec, BuiltinSpec):
            raise PluginError(f"into[{name!r}] is a class; write {spec.__name__}(...).")
    for name in step.ordered:
        if name not in step.into or isinstance(step.into[name], BuiltinSpec):
            raise PluginError(f"ordered={step.ordered!r} must list custom objects of `into`.")
