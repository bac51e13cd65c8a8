"""The ranks, threads and memory that a run may use, and how a plugin plans within them."""

from dataclasses import dataclass, replace
from typing import Self

from freeride.errors import ResourceError

#: A process takes up to 250 MB above its budget. The interpreter and its buffers leave this much.
MEMORY_HEADROOM_BYTES = 96 << 20
#: Less would multiply a plugin's passes and spill files. It fits within the headroom.
MIN_WORKING_MEMORY = 64 << 20


@dataclass(frozen=True)
class Resources:
    """What a run may use. The same on every rank, so `iterate` may plan its passes by it."""

    ranks: int
    threads: int
    #: Bytes of the budget, on each rank, for reduction objects and the plugin's own structures.
    memory: int
    #: Bytes on each rank for cached chunks, kept state and records, before they spill to scratch.
    cache: int
    #: Bytes that were free on scratch when the run began, on the rank that had the fewest.
    disk: int = 0
    #: `--memory`, of which `memory` and `cache` are parts.
    budget: int = 0
    #: Bytes on each rank to plan with: `--working-memory`, or else `memory` but at least 64 MiB.
    working_memory: int = 0
    #: Bytes that `reserve` has set aside.
    reserved_bytes: int = 0

    def __post_init__(self) -> None:
        if not self.working_memory:
            object.__setattr__(self, "working_memory", max(self.memory, MIN_WORKING_MEMORY))

    @property
    def ceiling(self) -> int:
        """The maximum size in bytes of a structure that can be neither divided nor spilled."""
        return max(self.memory + MEMORY_HEADROOM_BYTES, self.working_memory) - self.reserved_bytes

    def count_fitting(
        self, item_bytes: float, fraction: float = 1, per_thread: bool = False
    ) -> int:
        """Return how many items fit in `fraction` of the unreserved working memory; at least 1.

        With `per_thread`, every thread can hold that many at the same time.
        """
        available_bytes = (self.working_memory - self.reserved_bytes) * fraction
        copy_count = self.threads if per_thread else 1
        return max(int(available_bytes // ((item_bytes or 1) * copy_count)), 1)

    def fits_in_cache(self, nbytes: float) -> bool:
        """Return whether `nbytes` of chunks or kept values fit in the caches of all ranks."""
        return nbytes <= self.cache * self.ranks

    def require(self, nbytes: float, what: str, advice: str = "") -> None:
        """Raise `ResourceError` if `nbytes` exceed `ceiling`.

        `what` is the subject of the message, such as "One histogram". `advice` is a remedy with no
        full stop, such as "Lower --intervals".
        """
        if nbytes > self.ceiling:
            remedy = f"{advice}, or raise --memory" if advice else "Raise --memory"
            raise ResourceError(
                f"{what} needs {nbytes / 1e6:,.0f} MB, but {self.ceiling / 1e6:,.0f} MB are "
                f"available. {remedy}."
            )

    def reserve(self, nbytes: int, what: str, advice: str = "") -> Self:
        """Call `require`, then return the resources that are left without those `nbytes`."""
        self.require(nbytes, what, advice)
        return replace(self, reserved_bytes=self.reserved_bytes + nbytes)
