"""The hooks of algorithms and listeners, and the collective operations of `global_reduce`."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, Protocol

import pluggy
lazy import numpy as np

lazy from freeride.metrics import PassStats, Stats
lazy from freeride.passes import Into, Kept, Steps
lazy from freeride.resources import Resources

hookspec = pluggy.HookspecMarker("freeride")
hookimpl = pluggy.HookimplMarker("freeride")


class Peers(Protocol):
    """The ranks of a run. Every rank calls the same methods in the same order.

    Values are sent as `freeride.serialization` describes. When a rank fails, the next call raises
    its error on all the others.
    """

    @property
    def rank(self) -> int: ...

    @property
    def size(self) -> int: ...

    def broadcast[T](self, value: T, root: int = 0) -> T:
        """Return the `value` of the rank `root`."""

    def allgather[T](self, value: T) -> list[T]:
        """Return every rank's `value`, in rank order."""

    def reduce[T](self, value: T, merge: Callable[[T, T], T]) -> T:
        """Return all ranks' values, merged pairwise in rank order."""

    def allreduce(self, array: np.ndarray, operation: Literal["sum", "min", "max"]) -> None:
        """Combine a contiguous array over all ranks, in place."""

    def partition(self, values: Mapping[int, Any], in_memory: bool = False) -> Kept:
        """Move the values of each key to one rank, as `Groups` does, for a later pass."""


class Hooks(Protocol):
    """An implementation may leave out the arguments that it does not need."""

    @hookspec
    def iterate(self, data: Any) -> Steps[Any]:
        """Yield a `Pass`, receive its totals, repeat, and return the result.

        Runs identically on every rank, so it may depend only on totals, `data` and the options.
        """

    @hookspec
    def local_reduce(self, chunk: Any, into: Into) -> None:
        """Fold one chunk or task into the reduction objects.

        Runs on any thread, in any order. `self` and `chunk` are read-only.
        """

    @hookspec
    def merge(self, left: Any, right: Any) -> Any:
        """Return two copies of a custom object combined. It may change and return `left`."""

    @hookspec
    def global_reduce(self, local: Any, peers: Peers) -> Any:
        """Return the total of a custom object, given this rank's. The default is a merge tree."""


class ListenerHooks(Protocol):
    """The events of a run on one rank. A listener implements any of them, with any arguments."""

    @hookspec
    def on_run_start(self, plugin: Any, resources: Resources) -> None:
        """Called before the input is opened."""

    @hookspec
    def on_pass_start(self, title: str) -> None:
        """Called for each pass that `iterate` yields."""

    @hookspec
    def on_progress(self, title: str, done_count: int, total_count: int | None) -> None:
        """Called as a pass or the reading of an input starts, and then every 50 ms.

        The counts are of this rank's pieces. `total_count` is None where it is not known.
        """

    @hookspec
    def on_pass_end(self, stats: PassStats) -> None:
        """Called with this rank's costs, after a pass that succeeded."""

    @hookspec
    def on_note(self, text: str) -> None:
        """Called for each note and warning."""

    @hookspec
    def on_run_end(self, stats: Stats | None, error: BaseException | None) -> None:
        """Called with the costs of all ranks, or else with the `error` that ended the run."""
