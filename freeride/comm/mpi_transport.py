"""Moves bytes between ranks over MPI, such that no failure leaves a rank waiting.

Every transfer starts with the same all-gather of a slot from each rank: its status, and its message
if that fits. A rank that fails joins the next one with its error, whichever transfer the others
were about to make. Nothing that can fail, such as packing, allocating or a plugin's hook, runs
between that all-gather and the transfer of a larger message.
"""

import json
import os
import struct
import time
import traceback
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from types import TracebackType
from typing import Any, NoReturn, Self

import numpy as np
from mpi4py import MPI

from freeride import errors
from freeride.comm.heartbeat import Heartbeat
from freeride.errors import FreerideError, LostContactError, PluginError, UsageError

# Some libraries refuse messages of 2^31 elements.
SEGMENT_BYTES = 1 << 30
_DATA_TAG, _FAILURE_TAG = 1, 2
_OPERATIONS = {"sum": MPI.SUM, "min": MPI.MIN, "max": MPI.MAX}
_UFUNCS = {"sum": np.add, "min": np.minimum, "max": np.maximum}
# A slot starts with the checksum of a label, or -1 after an error, and the length of the message.
_HEADER = struct.Struct("=qq")
_FAILED = -1
# Every collective moves all slots, so they shrink as the number of ranks grows.
_MAX_SLOT_BYTES, _MAX_TOTAL_SLOT_BYTES = 8000, 1 << 16
_EMPTY_MESSAGE = np.zeros(0, np.uint8)
_MAX_SLEEP_SECONDS = 0.001
_MAX_DETAILS_LENGTH = 20_000


class MpiTransport:
    """Enter it for each run, which is collective, and `close` it after the last."""

    def __init__(self, comm: object) -> None:
        if not isinstance(comm, MPI.Intracomm) or comm == MPI.COMM_NULL:
            raise UsageError(f"comm must be an mpi4py intracommunicator, not {comm!r}.")
        _require_running_mpi()
        self._host_comm, self._comm = comm, comm
        self.rank, self.size = comm.rank, comm.size
        self.bytes_sent, self.announced_label = 0, ""
        # False while a request is pending and once an error is shared: no collective can follow.
        self._is_usable = False
        slot_bytes = min(_MAX_SLOT_BYTES, _MAX_TOTAL_SLOT_BYTES // self.size)
        self._slot_bytes = max(slot_bytes // _HEADER.size, 1) * _HEADER.size
        self._max_message_bytes = self._slot_bytes - _HEADER.size

    def __enter__(self) -> Self:
        _require_running_mpi()
        self.bytes_sent, self.announced_label = 0, ""
        if not self._is_usable:
            # A duplicate keeps our messages apart from the host's.
            self._comm, request = self._host_comm.Idup()
            _wait_for_requests([request], use_backoff=True, on_poll=lambda: None)
            self._slots = np.zeros((self.size, self._slot_bytes), np.uint8)
            self._headers = self._slots[:, : _HEADER.size].view(np.int64)
            self._messages = self._slots[:, _HEADER.size :]
        self._heartbeat = Heartbeat(self._comm)
        if self._is_usable:
            # With no timeout: the host's own work may delay a rank for any time.
            self.synchronize("start")
        self._is_usable = True
        return self

    def __exit__(
        self, error_type: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if isinstance(error, LostContactError):
            self._is_usable = False
        elif self._is_usable:
            self._allgather_slots("finish", error=error)
            self._heartbeat.stop()

    def close(self) -> None:
        if self._is_usable and not MPI.Is_finalized():
            self._comm.Free()
        self._is_usable = False

    def set_timeout(self, seconds: float) -> None:
        self._heartbeat.set_timeout(seconds)

    def poll(self) -> None:
        self._heartbeat.poll()
        if self._comm.Iprobe(tag=_FAILURE_TAG):
            self.synchronize("failure notification")

    def synchronize(self, label: str) -> None:
        self._allgather_slots(label)

    def allreduce(self, array: np.ndarray, operation: str) -> None:
        label, values = f"{operation} of {array.size} {array.dtype.str}", array.reshape(-1)
        if array.nbytes <= self._max_message_bytes:
            self._allgather_slots(label, values.view(np.uint8))
            by_rank = self._messages[:, : array.nbytes].view(array.dtype)
            _UFUNCS[operation].reduce(by_rank, dtype=array.dtype, out=values)
        else:
            self.synchronize(label)
            for segment in _split_segments(values):
                self._wait([self._comm.Iallreduce(MPI.IN_PLACE, segment, _OPERATIONS[operation])])
        self.bytes_sent += array.nbytes * (self.size > 1)

    def allgather(self, raw: np.ndarray, label: str) -> list[np.ndarray]:
        lengths = self._allgather_slots(label, raw)
        self.bytes_sent += len(raw) * (self.size - 1)
        if max(lengths) <= self._max_message_bytes:
            return [self._messages[rank, :length].copy() for rank, length in enumerate(lengths)]
        offsets = [*accumulate(lengths, initial=0)]
        joined = np.empty(offsets[-1], np.uint8)
        by_rank = [joined[start:stop] for start, stop in pairwise(offsets)]
        by_rank[self.rank][:] = raw
        self.synchronize("allgather")
        for index, segment in enumerate(_split_segments(joined)):
            bounds = np.clip(np.array(offsets) - index * SEGMENT_BYTES, 0, len(segment))
            layout = np.diff(bounds).tolist(), bounds[:-1].tolist()
            self._wait([self._comm.Iallgatherv(MPI.IN_PLACE, (segment, layout, MPI.BYTE))])
        return by_rank

    def broadcast(self, raw: np.ndarray | None, root: int) -> np.ndarray:
        message = _EMPTY_MESSAGE if raw is None else raw
        length = self._allgather_slots(f"broadcast from {root}", message)[root]
        # MPI relays a broadcast along a tree, so each copy costs one rank one send.
        self.bytes_sent += length - len(message)
        if length <= self._max_message_bytes:
            return self._messages[root, :length].copy()
        if raw is None:
            raw = np.empty(length, np.uint8)
        self.synchronize("broadcast")
        self._wait([self._comm.Ibcast(segment, root) for segment in _split_segments(raw)])
        return raw

    def exchange(self, outgoing: Mapping[int, np.ndarray]) -> dict[int, np.ndarray]:
        send_sizes, receive_sizes = np.zeros((2, self.size), np.int64)
        for rank, raw in outgoing.items():
            send_sizes[rank] = len(raw)
        self.synchronize("exchange sizes")
        self._wait([self._comm.Ialltoall(send_sizes, receive_sizes)])
        senders = np.flatnonzero(receive_sizes).tolist()
        incoming = {rank: np.empty(receive_sizes[rank], np.uint8) for rank in senders}
        self.synchronize("exchange")
        receives = _start_transfers(self._comm.Irecv, incoming)
        self._wait(receives + _start_transfers(self._comm.Isend, outgoing))
        self.bytes_sent += int(send_sizes.sum())
        return incoming

    def _allgather_slots(
        self, label: str, message: np.ndarray = _EMPTY_MESSAGE, error: BaseException | None = None
    ) -> list[int]:
        """Raise the error of any failed rank. Otherwise return the length of each `message`.

        Those that fit are in `_messages` until the next call.
        """
        # The notification makes ranks that are busy with a long pass join this all-gather.
        others = [] if error is None else [rank for rank in range(self.size) if rank != self.rank]
        notifications = [self._comm.Isend(b"", rank, _FAILURE_TAG) for rank in others]
        label = label or "an untitled step"
        checksum = zlib.crc32(label.encode()) if error is None else _FAILED
        _HEADER.pack_into(self._slots.data, self.rank * self._slot_bytes, checksum, len(message))
        if 0 < len(message) <= self._max_message_bytes:
            self._messages[self.rank, : len(message)] = message
        self._wait([self._comm.Iallgather(MPI.IN_PLACE, self._slots)], use_backoff=True)
        checksums, lengths = self._headers.T.tolist()
        if _FAILED in checksums:
            self._raise_first_error(error, notifications)
        if checksums.count(checksum) != self.size:
            labels = self._allgather_error_reports(label)
            self._disconnect()
            raise _create_divergence_error(labels)
        self.announced_label = ""
        return lengths

    def _raise_first_error(
        self, error: BaseException | None, notifications: list[MPI.Request]
    ) -> NoReturn:
        own_report = None if error is None else _describe_error(error)
        by_rank = self._allgather_error_reports([self.announced_label, own_report])
        labels, reports = zip(*by_rank, strict=True)
        failed_ranks = [rank for rank, report in enumerate(reports) if report]
        for rank in failed_ranks:
            if rank != self.rank:
                self._comm.Recv(bytearray(), rank, _FAILURE_TAG)
        MPI.Request.Waitall(notifications)
        self._disconnect()
        if len(set(labels) - {""}) > 1:
            raise _create_divergence_error(labels) from error
        if error is not None and failed_ranks[0] == self.rank:
            raise error
        class_name, message, details = reports[failed_ranks[0]]
        if class_name == "KeyboardInterrupt":
            raise KeyboardInterrupt
        raise getattr(errors, class_name)(message, details)

    def _allgather_error_reports(self, report: object) -> list[Any]:
        """Return every rank's `report`, a JSON value. The transport is unusable afterwards."""
        self._is_usable = False
        encoded = json.dumps(report).encode()
        lengths = np.empty(self.size, np.intc)
        self._comm.Allgather(np.array([len(encoded)], np.intc), lengths)
        joined = np.empty(lengths.sum(), np.uint8)
        self._comm.Allgatherv(encoded, (joined, lengths.tolist()))
        return [json.loads(part.tobytes()) for part in np.split(joined, lengths.cumsum()[:-1])]

    def _wait(self, requests: list[MPI.Request], use_backoff: bool = False) -> None:
        self._is_usable = False
        _wait_for_requests(requests, use_backoff=use_backoff, on_poll=self._heartbeat.poll)
        self._is_usable = True

    def _disconnect(self) -> None:
        self._heartbeat.stop()
        self._comm.Free()


def _create_divergence_error(labels: Sequence[str]) -> PluginError:
    """Name the first two ranks whose `labels` differ and are not empty."""
    first = next(rank for rank, label in enumerate(labels) if label)
    other = next(rank for rank, label in enumerate(labels) if label not in ("", labels[first]))
    return PluginError(
        f"The ranks diverged: rank {first} is at '{labels[first]}' but rank {other} at "
        f"'{labels[other]}'. Every rank must get the same options, and iterate must yield the same "
        "passes on each."
    )


def _require_running_mpi() -> None:
    if not MPI.Is_initialized() or MPI.Is_finalized():
        # Any other call would abort the host.
        raise UsageError("comm cannot be used: MPI has not been initialized, or has ended.")


def _wait_for_requests(
    requests: list[MPI.Request], *, use_backoff: bool, on_poll: Callable[[], None]
) -> None:
    """Poll `requests` until all complete, calling `on_poll` each time.

    MPI_Waitall busy-waits. With `use_backoff`, sleep up to 1 ms between polls.
    """
    start_time = time.monotonic()
    try:
        while not MPI.Request.Testall(requests):
            on_poll()
            elapsed_seconds = time.monotonic() - start_time
            if use_backoff and elapsed_seconds > _MAX_SLEEP_SECONDS:
                time.sleep(min(elapsed_seconds / 20, _MAX_SLEEP_SECONDS))
            else:
                os.sched_yield()
    except MPI.Exception as error:
        cause = str(error).splitlines()[0]
        raise LostContactError(f"Lost contact with another rank: {cause}") from error


def _start_transfers(
    operation: Callable[[np.ndarray, int, int], MPI.Request], buffers: Mapping[int, np.ndarray]
) -> list[MPI.Request]:
    return [
        operation(segment, rank, _DATA_TAG)
        for rank, raw in buffers.items()
        for segment in _split_segments(raw)
    ]


def _split_segments(array: np.ndarray) -> Iterator[np.ndarray]:
    length = SEGMENT_BYTES // array.itemsize
    return (array[start : start + length] for start in range(0, len(array), length))


def _describe_error(error: BaseException) -> tuple[str, str, str]:
    """Return the class name, message and details with which other ranks raise `error`."""
    if isinstance(error, KeyboardInterrupt):
        return "KeyboardInterrupt", "", ""
    if isinstance(error, FreerideError):
        cls = next(base for base in type(error).__mro__ if base.__module__ == errors.__name__)
        return cls.__name__, str(error), error.details[-_MAX_DETAILS_LENGTH:]
    details = "".join(traceback.format_exception(error))
    return "FreerideError", f"{type(error).__name__}: {error}", details[-_MAX_DETAILS_LENGTH:]
