"""One `Sum`, `Min` or `Max` array in a pass: its strategy, its copies and its total."""

import math
import threading
from collections.abc import Sequence
from numbers import Real
from typing import Literal, NamedTuple

import numpy as np

from freeride.comm import Communicator
from freeride.errors import PluginError, ResourceError, UsageError, suggestion
from freeride.passes import ArraySpec, SumByKey
from freeride.reduction import cells
from freeride.reduction.cells import Cells
from freeride.resources import MEMORY_HEADROOM_BYTES

STRATEGIES: tuple[str, ...] = ("auto", *cells.STRATEGIES)

_UFUNCS = {"sum": np.add, "min": np.minimum, "max": np.maximum}
# Adding two fixed-point cells below the limit cannot wrap. `bound` is scaled to at most half of it.
_FIXED_POINT_LIMIT, _BOUND_BITS = 1 << 62, 61
_MIN_BOUND, _MAX_BOUND = 1e-280, 1e280
# Up to these bytes of all ranks together, every rank receives all arrays and merges them itself.
_MAX_GATHERED_BYTES = 1 << 18


class ArrayLayout(NamedTuple):
    """A validated `ArraySpec`."""

    operation: Literal["sum", "min", "max"]
    shape: tuple[int, ...]
    is_float: bool
    bound: float | None

    @property
    def scale(self) -> float:
        """The power of two by which fixed-point cells are multiplied, or 0 for other cells."""
        return math.ldexp(1, _BOUND_BITS - math.frexp(self.bound)[1]) if self.bound else 0

    @property
    def is_wide(self) -> bool:
        """Whether a cell is a float sum of several words."""
        return self.is_float and self.operation == "sum" and not self.bound

    def compute_footprint(self, strategy: str, thread_count: int = 1) -> int:
        """Return the bytes that `strategy` takes when `thread_count` threads have work."""
        copy_bytes = cells.compute_footprint(
            math.prod(self.shape), self.operation, self.is_float, strategy, self.scale
        )
        return copy_bytes * (thread_count if strategy == "replication" else 1)


class ArrayPlan(NamedTuple):
    layout: ArrayLayout
    strategy: str
    #: Of one copy, without locks.
    nbytes: int


def plan_array(layout: ArrayLayout, strategy: str, thread_count: int, memory: int) -> ArrayPlan:
    """If `strategy` would exceed `memory` by more than the headroom, a smaller one is used."""
    if strategy not in STRATEGIES:
        raise UsageError(f"There is no strategy {strategy!r}.{suggestion(strategy, STRATEGIES)}")
    nbytes, max_bytes = layout.compute_footprint("replication"), memory + MEMORY_HEADROOM_BYTES
    if strategy != "auto" and layout.compute_footprint(strategy, thread_count) <= max_bytes:
        return ArrayPlan(layout, strategy, nbytes)
    if nbytes > max_bytes:
        raise ResourceError(
            f"A reduction array of shape {layout.shape} needs {nbytes / 1e6:,.0f} MB, "
            f"but the budget leaves it {memory / 1e6:,.0f} MB. Raise --memory."
        )
    if thread_count == 1 or nbytes * thread_count <= memory:
        strategy = "replication"
    elif not layout.is_wide:
        strategy = "atomic"
    elif layout.compute_footprint("cache-sensitive-locking") <= memory:
        strategy = "cache-sensitive-locking"
    else:
        strategy = "fixed-locking"
    return ArrayPlan(layout, strategy, nbytes)


class ArrayReduction:
    """The cells for the threads of one rank."""

    def __init__(self, plan: ArrayPlan) -> None:
        self._layout, self.strategy, self.nbytes = plan
        self._copies: dict[int, Cells] = {}
        self._lock = threading.Lock()

    @staticmethod
    def from_spec(spec: ArraySpec, strategy: str, thread_count: int, memory: int) -> ArrayReduction:
        return ArrayReduction(plan_array(get_layout(spec), strategy, thread_count, memory))

    def create_handle(self, worker_index: int) -> Cells:
        """Return the cells of a worker. It allocates its own replica, for memory locality."""
        index, layout = worker_index if self.strategy == "replication" else 0, self._layout
        with self._lock:
            if index not in self._copies:
                self._copies[index] = Cells(
                    layout.shape, layout.operation, layout.is_float, self.strategy, layout.scale
                )
            return self._copies[index]

    def compute_total(self, communicator: Communicator) -> np.ndarray:
        """Merge the threads' copies and then the ranks'. This consumes the cells."""
        words = self.merge_copies()
        if communicator.size > 1 and self._layout.is_float and self._layout.operation == "sum":
            words = communicator.reduce(words, lambda left, right: self.merge(left.copy(), right))
        elif communicator.size > 1:
            communicator.allreduce(words, self._layout.operation)
        return self.decode(words)

    def merge_copies(self) -> np.ndarray:
        """Consume the cells, and return this rank's total as words."""
        if not self._copies:
            self.create_handle(0)
        words = self._pop_words()
        while self._copies:
            self.merge(words, self._pop_words())
        return words

    def merge(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Merge the words `right` into `left`, and return it."""
        if self._layout.is_wide:
            cells.merge_float_sums(left, right)
            return left
        _UFUNCS[self._layout.operation](left, right, out=left)
        return self._check_range(left)

    def decode(self, words: np.ndarray) -> np.ndarray:
        """Return the array that `words` represent."""
        layout = self._layout
        if not layout.is_float:
            return words.reshape(layout.shape)
        values = np.empty(layout.shape)
        if layout.bound:
            np.divide(words, layout.scale, out=values.reshape(-1))
        else:
            cells.to_floats(words, values.reshape(-1))
        return values

    def _pop_words(self) -> np.ndarray:
        replica = self._copies.popitem()[1]
        if replica._has_overflowed:
            raise self._create_bound_error()
        return self._check_range(cells.surrender(replica))

    def _check_range(self, words: np.ndarray) -> np.ndarray:
        if self._layout.bound and words.size:
            magnitude = max(int(words.max()), -int(words.min()))
            if magnitude >= _FIXED_POINT_LIMIT:
                raise self._create_bound_error()
        return words

    def _create_bound_error(self) -> PluginError:
        return PluginError(
            f"A Sum of shape {self._layout.shape} got NaN, or terms whose magnitudes add up to "
            f"more than its bound={self._layout.bound!r} in one cell. Raise the bound, or omit it."
        )


def compute_totals(
    arrays: Sequence[ArrayReduction], communicator: Communicator, label: str
) -> list[np.ndarray]:
    """Return the total of each array. Collective, and `label` must be equal on all ranks.

    The small arrays share one collective with the label and the ranks' error status.
    """
    if communicator.size == 1:
        return [array.compute_total(communicator) for array in arrays]
    remaining_bytes, small_arrays = _MAX_GATHERED_BYTES // communicator.size, []
    for array in arrays:
        if array.nbytes <= remaining_bytes:
            remaining_bytes -= array.nbytes
            small_arrays.append(array)
    words = np.concatenate([np.zeros(0, np.int64), *(each.merge_copies() for each in small_arrays)])
    first, *others = communicator.allgather_array(words, label)
    totals, end = {}, 0
    for array in small_arrays:
        start, end = end, end + array.nbytes // words.itemsize
        total = first[start:end].copy()
        for other in others:
            array.merge(total, other[start:end])
        totals[array] = array.decode(total)
    return [totals[each] if each in totals else each.compute_total(communicator) for each in arrays]


def get_layout(spec: ArraySpec) -> ArrayLayout:
    """Validate `spec`, or raise `PluginError`."""
    is_float, bound = has_float_cells(spec), spec.bound
    if bound is not None:
        if not is_float or spec.operation != "sum":
            raise PluginError(f"Only a Sum with dtype float takes a bound, unlike {spec}.")
        if not (isinstance(bound, Real) and _MIN_BOUND <= float(bound) <= _MAX_BOUND):
            raise PluginError(f"bound must be from {_MIN_BOUND} to {_MAX_BOUND}, not {bound!r}.")
    return ArrayLayout(spec.operation, get_shape(spec), is_float, bound)


def has_float_cells(spec: ArraySpec | SumByKey) -> bool:
    if spec.dtype is int or spec.dtype is float:
        return spec.dtype is float
    dtype = np.dtype(spec.dtype)
    if dtype not in (np.int64, np.float64):
        raise PluginError(f"The cells of a reduction array are int64 or float64, not {dtype}.")
    return dtype.kind == "f"


def get_shape(spec: ArraySpec | SumByKey) -> tuple[int, ...]:
    """Return the shape of `spec` as a tuple, or raise `PluginError` if it is invalid."""
    lengths = spec.shape if isinstance(spec.shape, (tuple, list)) else (spec.shape,)
    for length in lengths:
        if not isinstance(length, (int, np.integer)) or length < 0:
            raise PluginError(f"The shape of {spec} must be made of integers from 0 up.")
    return tuple(map(int, lengths))


def count_cells(spec: ArraySpec | SumByKey) -> int:
    return math.prod(get_shape(spec))
