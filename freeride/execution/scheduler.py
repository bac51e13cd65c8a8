"""Runs one rank's share of a pass: each worker takes the next piece when it is idle."""

import time
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue

import numpy as np

from freeride.errors import InputError
from freeride.execution import thread_pool
from freeride.execution.prefetch import Prefetcher, SynchronizedIterator
from freeride.passes import Piece, Work

_POLL_INTERVAL_SECONDS = 0.05
# How long a failed run waits for kernels that do not poll the cancel flag.
_CANCEL_TIMEOUT_SECONDS = 3

#: Returns, for a worker's index, the function that processes each of that worker's pieces.
type WorkerFactory = Callable[[int], Callable[[Piece], None]]
#: Returns a context that a thread is in for as long as it works on a pass.
type ThreadContext = Callable[[], AbstractContextManager[None]]


@dataclass
class WorkerStats:
    piece_count: int = 0
    cpu_seconds: float = 0.0
    #: Wall-clock time spent in getting and decoding pieces, and in processing them.
    reading_seconds: float = 0.0
    reducing_seconds: float = 0.0


class WorkerGroup:
    """The workers of one pass. The calling thread polls, or processes a single brief piece."""

    def __init__(
        self,
        work: Work,
        thread_count: int,
        is_brief: bool = False,
        thread_context: ThreadContext = nullcontext,
    ) -> None:
        self._work = work
        # Waking a thread on another core can take longer than all the rest of a tiny run.
        self._runs_inline = is_brief and is_single_piece(work)
        # The calling thread enters that context itself.
        self._thread_context = nullcontext if self._runs_inline else thread_context
        self.size = thread_count if work.share is None else min(thread_count, work.share)
        self.cancel_flag = np.zeros(1, np.int32)
        self.worker_stats = [WorkerStats() for _ in range(self.size)]
        # Each with the key of the piece that failed, or None if reading it did.
        self._failures: list[tuple[int | None, BaseException]] = []

    @property
    def piece_count(self) -> int:
        """The number of pieces that have been processed."""
        return sum(stats.piece_count for stats in self.worker_stats)

    def run(
        self,
        create_worker: WorkerFactory,
        on_poll: Callable[[], None],
        selected_keys: Container[int] | None = None,
    ) -> None:
        """Process the selected pieces. `on_poll` is called every 50 ms and may raise to cancel."""
        source_type = Prefetcher if self._work.reads else SynchronizedIterator
        source = source_type(self._work.pieces(selected_keys))
        run_worker = partial(self._run_worker, source, create_worker)
        if self._runs_inline:
            run_worker(0)
        else:
            self._run_threads(source, run_worker, on_poll)
        if self._failures:
            raise self._select_error()

    def _run_threads(
        self,
        source: SynchronizedIterator,
        run_worker: Callable[[int], None],
        on_poll: Callable[[], None],
    ) -> None:
        completions: SimpleQueue[None] = SimpleQueue()
        running_count = 0
        try:
            for index in range(self.size):
                thread_pool.submit(partial(run_worker, index), partial(completions.put, None))
                running_count += 1
            while running_count and not self._failures:
                try:
                    completions.get(timeout=_POLL_INTERVAL_SECONDS)
                    running_count -= 1
                except Empty:
                    on_poll()
        finally:
            self.cancel_flag[0] = running_count > 0
            source.close()
            with suppress(Empty):
                for _ in range(running_count):
                    completions.get(timeout=_CANCEL_TIMEOUT_SECONDS)

    def _run_worker(
        self, source: SynchronizedIterator, create_worker: WorkerFactory, index: int
    ) -> None:
        stats, process, piece = self.worker_stats[index], None, None
        start_cpu_time, last_time = time.thread_time(), time.perf_counter()

        def measure_interval() -> float:
            nonlocal last_time
            start_time, last_time = last_time, time.perf_counter()
            return last_time - start_time

        def decode(piece: Piece) -> object:
            chunk = piece.decode()
            stats.reading_seconds += measure_interval()
            return chunk

        try:
            with self._thread_context():
                while not self.cancel_flag[0] and (piece := source.take()):
                    process = process or create_worker(index)
                    process(Piece(piece.key, partial(decode, piece)))
                    stats.reducing_seconds += measure_interval()
                    piece = None
                    stats.piece_count += 1
        except BaseException as error:
            self._failures.append((None if piece is None else piece.key, error))
        stats.cpu_seconds = time.thread_time() - start_cpu_time

    def _select_error(self) -> BaseException:
        """Return the earliest error or, among input errors, the one nearest the input's start."""
        earliest_error = self._failures[0][1]
        if not isinstance(earliest_error, InputError):
            return earliest_error
        failures = [failure for failure in self._failures if isinstance(failure[1], InputError)]
        return min(failures, key=lambda failure: (failure[0] is None, failure[0]))[1]


def is_single_piece(work: Work) -> bool:
    """Return whether this rank's share of `work` is one piece that is in memory."""
    return work.share == 1 and not work.reads


def run_in_background(job: Callable[[], None], on_poll: Callable[[], None]) -> None:
    """Run one long `job` on a worker, while this thread polls and can be interrupted."""
    run_for_each([0], lambda key: job(), 1, on_poll)


def run_for_each(
    keys: Sequence[int], job: Callable[[int], None], thread_count: int, on_poll: Callable[[], None]
) -> None:
    """Call `job(key)` for each of `keys` on the workers, while this thread polls."""
    WorkerGroup(_KeyWork(keys), thread_count).run(lambda _: lambda piece: job(piece.key), on_poll)


class _KeyWork(Work[None]):
    def __init__(self, keys: Sequence[int]) -> None:
        self._keys, self.share = keys, len(keys)

    def pieces(self, selected_keys: Container[int] | None = None) -> Iterator[Piece[None]]:
        return (Piece.from_chunk(key, None) for key in self._keys)
