"""Collective operations on values."""

from collections.abc import Callable, Mapping
from typing import Literal, Protocol

import numpy as np

from freeride.errors import PluginError
from freeride.serialization import pack, unpack


class Transport(Protocol):
    """Moves bytes between ranks. A collective call raises the error of any rank that failed."""

    rank: int
    size: int
    bytes_sent: int
    #: What `Communicator.announce` was given since the last collective, or an empty string.
    announced_label: str

    def set_timeout(self, seconds: float) -> None: ...

    def poll(self) -> None: ...

    def synchronize(self, label: str) -> None: ...

    def allreduce(self, array: np.ndarray, operation: str) -> None: ...

    def allgather(self, raw: np.ndarray, label: str) -> list[np.ndarray]: ...

    def broadcast(self, raw: np.ndarray | None, root: int) -> np.ndarray: ...

    def exchange(self, outgoing: Mapping[int, np.ndarray]) -> dict[int, np.ndarray]: ...


class Communicator:
    """The ranks of a run. Without a `transport` there is one rank, and nothing is serialized."""

    def __init__(self, transport: Transport | None = None) -> None:
        self._transport = transport
        self.rank, self.size = (transport.rank, transport.size) if transport else (0, 1)

    @property
    def bytes_sent(self) -> int:
        return self._transport.bytes_sent if self._transport else 0

    def set_timeout(self, seconds: float) -> None:
        """Treat a rank as lost when no heartbeat has come from it for `seconds`."""
        if self._transport:
            self._transport.set_timeout(seconds)

    def poll(self) -> None:
        """Raise the error of a rank that has failed meanwhile. Call it often during long work."""
        if self._transport:
            self._transport.poll()

    def announce(self, label: str) -> None:
        """Name the work before the next collective. It sends nothing.

        If that work fails and the ranks' labels differ, the error is that they have diverged.
        """
        if self._transport:
            self._transport.announced_label = label

    def synchronize(self, label: str) -> None:
        """Wait for all ranks, and raise `PluginError` unless they pass the same `label`."""
        if self._transport:
            self._transport.synchronize(label)

    def allreduce(self, array: np.ndarray, operation: Literal["sum", "min", "max"]) -> None:
        if self._transport:
            if not array.flags.c_contiguous:
                raise PluginError(
                    "peers.allreduce works in place, so its array must be contiguous."
                )
            self._transport.allreduce(array, operation)

    def broadcast[T](self, value: T, root: int = 0) -> T:
        if not self._transport:
            return value
        if self.rank == root:
            self._transport.broadcast(_to_bytes(value), root)
            return value
        return unpack(self._transport.broadcast(None, root))

    def exchange[T](self, outgoing: Mapping[int, T]) -> dict[int, T]:
        """Send `outgoing[rank]` to each rank in it. Return the received values by sender."""
        if not self._transport:
            return dict(outgoing)
        packed = {rank: _to_bytes(value) for rank, value in outgoing.items() if rank != self.rank}
        incoming = {rank: unpack(raw) for rank, raw in self._transport.exchange(packed).items()}
        if self.rank in outgoing:
            incoming[self.rank] = outgoing[self.rank]
        return incoming

    def reduce[T](self, value: T, merge: Callable[[T, T], T]) -> T:
        distance = 1
        while distance < self.size:
            is_sender = self.rank % (2 * distance) == distance
            for right in self.exchange({self.rank - distance: value} if is_sender else {}).values():
                value = merge(value, right)
            distance *= 2
        return self.broadcast(value)

    def allgather[T](self, value: T) -> list[T]:
        if not self._transport:
            return [value]
        by_rank = enumerate(self._transport.allgather(_to_bytes(value), "allgather"))
        return [value if rank == self.rank else unpack(raw) for rank, raw in by_rank]

    def allgather_array(self, array: np.ndarray, label: str) -> list[np.ndarray]:
        """Return every rank's flat `array`, unserialized. All pass the same `label` and size."""
        if not self._transport:
            return [array]
        by_rank = self._transport.allgather(array.view(np.uint8), f"{label} ({array.nbytes} bytes)")
        return [raw.view(array.dtype) for raw in by_rank]


def _to_bytes(value: object) -> np.ndarray:
    return np.concatenate([np.frombuffer(buffer, np.uint8) for buffer in pack(value)])
