"""Distinguishes a lost rank from a slow one: each rank sends heartbeats to the next."""

import math
import time

from mpi4py import MPI

from freeride.errors import LostContactError

_TAG = 3
_HEARTBEAT, _LAST_HEARTBEAT = b"\0", b"\1"
_INTERVAL_SECONDS = 0.5


class Heartbeat:
    def __init__(self, comm: MPI.Intracomm) -> None:
        self._comm = comm
        self._previous_rank = (comm.rank - 1) % comm.size
        self._next_rank = (comm.rank + 1) % comm.size
        self._pending_sends: list[MPI.Request] = []
        self._last_poll_time = time.monotonic()
        self._silent_seconds = 0.0
        self._timeout = math.inf

    def set_timeout(self, seconds: float) -> None:
        self._timeout, self._silent_seconds = seconds, 0.0

    def poll(self) -> None:
        """Send and receive heartbeats if they are due. Raise after `timeout` seconds of silence."""
        now = time.monotonic()
        if now - self._last_poll_time < _INTERVAL_SECONDS:
            return
        # A long gap between polls does not count: the other rank was probably as busy.
        self._silent_seconds += min(now - self._last_poll_time, 2 * _INTERVAL_SECONDS)
        self._last_poll_time = now
        self._pending_sends = [request for request in self._pending_sends if not request.Test()]
        if not self._pending_sends:
            self._send(_HEARTBEAT)
        while self._comm.Iprobe(self._previous_rank, _TAG):
            self._receive()
            self._silent_seconds = 0.0
        if self._silent_seconds > self._timeout:
            raise LostContactError(
                f"Rank {self._comm.rank} has received no heartbeat from rank "
                f"{self._previous_rank} for {self._timeout:g} seconds. "
                "Check its host and link, or raise --timeout."
            )

    def stop(self) -> None:
        """Receive the heartbeats that are still in transit. Collective."""
        self._send(_LAST_HEARTBEAT)
        while self._receive() != _LAST_HEARTBEAT:
            pass
        MPI.Request.Waitall(self._pending_sends)

    def _send(self, message: bytes) -> None:
        self._pending_sends.append(self._comm.Isend(message, self._next_rank, _TAG))

    def _receive(self) -> bytearray:
        message = bytearray(1)
        self._comm.Recv(message, self._previous_rank, _TAG)
        return message
