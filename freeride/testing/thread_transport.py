"""Ranks as threads of this process, so that a check needs no MPI and no importable plugin.

Only the transport is replaced. Values are packed and unpacked as they are between real ranks.
"""

import threading
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from freeride.errors import PluginError

_UFUNCS: dict[str, np.ufunc] = {"sum": np.add, "min": np.minimum, "max": np.maximum}


class ThreadTransport:
    """A `Transport` through `slots`, a list with an element for each rank."""

    def __init__(self, rank: int, slots: list[Any], barrier: threading.Barrier) -> None:
        self.rank, self.size = rank, len(slots)
        self._slots, self._barrier = slots, barrier
        self.bytes_sent, self.announced_label = 0, ""

    def allgather_references[T](self, label: str, value: T) -> list[T]:
        """Return every rank's `value` itself, not a copy."""
        self._slots[self.rank] = label, value
        self._barrier.wait()
        labels, values = zip(*self._slots, strict=True)
        self._barrier.wait()
        for rank, other in enumerate(labels):
            if other != labels[0]:
                raise PluginError(
                    f"The ranks diverged: rank 0 is at '{labels[0]}' but rank {rank} at '{other}'."
                )
        return list(values)

    def set_timeout(self, seconds: float) -> None:
        """A thread cannot be lost."""

    def poll(self) -> None:
        if self._barrier.broken:
            raise threading.BrokenBarrierError

    def synchronize(self, label: str) -> None:
        self.allgather_references(label, None)

    def allreduce(self, array: np.ndarray, operation: str) -> None:
        label = f"{operation} of {array.size} {array.dtype}"
        arrays = self.allgather_references(label, array.flatten())
        array.reshape(-1)[:] = _UFUNCS[operation].reduce(arrays)

    def allgather(self, raw: np.ndarray, label: str) -> list[np.ndarray]:
        return [each.copy() for each in self.allgather_references(label, raw.copy())]

    def broadcast(self, raw: np.ndarray | None, root: int) -> np.ndarray:
        return np.array(self.allgather_references(f"broadcast from {root}", raw)[root])

    def exchange(self, outgoing: Mapping[int, np.ndarray]) -> dict[int, np.ndarray]:
        by_sender = enumerate(self.allgather_references("exchange", outgoing))
        return {rank: messages[self.rank] for rank, messages in by_sender if self.rank in messages}


def run_on_ranks(rank_count: int, function: Callable[[ThreadTransport], None]) -> None:
    """Call `function` on each rank, and raise the first error. This thread is rank 0."""
    barrier = threading.Barrier(rank_count)
    slots: list[Any] = [None] * rank_count
    errors: list[BaseException] = []

    def run_rank(rank: int) -> None:
        transport = ThreadTransport(rank, slots, barrier)
        try:
            function(transport)
            transport.synchronize("finish")
        except BaseException as error:
            errors.append(error)
            barrier.abort()

    threads = [
        threading.Thread(target=run_rank, args=(rank,), daemon=True)
        for rank in range(1, rank_count)
    ]
    for thread in threads:
        thread.start()
    run_rank(0)
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]
