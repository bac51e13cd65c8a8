"""One configuration in which to run a plugin, and a record of each of its passes."""

import copy
import threading
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, cast

import numpy as np

from freeride.comm import Communicator
from freeride.dataset import Data
from freeride.driver.budget import MIN_BUDGET
from freeride.driver.driver import Driver
from freeride.driver.job import Job
from freeride.execution.listeners import RunListener
from freeride.execution.pass_reduction import is_ordered, resolve_work
from freeride.passes import Pass, Piece, Steps, Totals, Work
from freeride.testing.snapshots import take_snapshot
from freeride.testing.thread_transport import ThreadTransport, run_on_ranks

_BARRIER_TIMEOUT_SECONDS = 2


@dataclass(frozen=True)
class Trial:
    threads: int = 1
    ranks: int = 1
    #: The number of ranks, from rank 0 on, that get no chunks.
    idle_ranks: int = 0
    order: Literal["given", "reversed", "shuffled"] = "given"
    strategy: str = "auto"
    #: Use the minimum budget, and spill all that a pass keeps.
    spills: bool = False

    def __str__(self) -> str:
        conditions = {
            f"{self.ranks} ranks": self.ranks > 1,
            f"no chunks on {self.idle_ranks} of them": self.idle_ranks,
            f"{self.threads} threads": self.threads > 1,
            f"the chunks {self.order}": self.order != "given",
            f"the strategy {self.strategy}": self.strategy != "auto",
            "the minimum memory": self.spills,
        }
        return " and ".join(text for text, holds in conditions.items() if holds) or "a second run"


@dataclass
class PassRecord:
    name: str
    #: Snapshots: the reducer before the pass, and the totals after it.
    reducer: Any
    totals: Any = None
    has_ordered_objects: bool = False


class OrderedWork(Work):
    """Pieces in a fixed order, of which each of `thread_count` threads gets at least one."""

    def __init__(self, pieces: Sequence[Piece], thread_count: int = 1) -> None:
        self._pieces, self._thread_count, self.share = pieces, thread_count, len(pieces)

    def pieces(self, selected_keys: Container[int] | None = None) -> Iterator[Piece]:
        selected = [
            piece for piece in self._pieces if selected_keys is None or piece.key in selected_keys
        ]
        barrier = threading.Barrier(min(self._thread_count, len(selected)) or 1)

        def decode_after_barrier(piece: Piece) -> object:
            with suppress(threading.BrokenBarrierError):
                barrier.wait(_BARRIER_TIMEOUT_SECONDS)
            return piece.decode()

        for piece in selected[: barrier.parties]:
            yield Piece(piece.key, partial(decode_after_barrier, piece))
        yield from selected[barrier.parties :]


@dataclass
class Recorder(RunListener):
    """Runs and records one rank's passes under `trial`. A subclass may extend `run_pass`."""

    trial: Trial
    transport: ThreadTransport
    passes: list[PassRecord] = field(default_factory=list)
    result: Any = None

    def run(self, job: Job) -> None:
        trial, settings = self.trial, job.settings
        memory = MIN_BUDGET if trial.spills else settings.memory
        settings = replace(settings, threads=trial.threads, strategy=trial.strategy, memory=memory)
        job = replace(job, plugin=copy.deepcopy(job.plugin), settings=settings)
        self._driver = Driver(job, Communicator(self.transport if trial.ranks > 1 else None), self)
        self.result, self.stats = self._driver.execute(to_all_ranks=True)

    def wrap_steps(self, steps: Steps[Any], data: Data) -> Steps[Any]:
        if self.trial.ranks > 1 and data.chunk_count:
            self._redistribute_chunks(data)
        return self._record_steps(steps, data)

    def run_pass(self, step: Pass, pieces: list[Piece]) -> Steps[Totals]:
        if self.trial.order == "reversed":
            pieces.reverse()
        elif self.trial.order == "shuffled":
            np.random.default_rng(len(self.passes)).shuffle(cast(Any, pieces))
        return (yield replace(step, over=OrderedWork(pieces, self.trial.threads)))

    def _redistribute_chunks(self, data: Data) -> None:
        """The reader would leave a small input on one rank, which would test no merge."""
        local_pieces = [Piece.from_chunk(piece.key, piece.decode()) for piece in data.pieces()]
        by_rank = self.transport.allgather_references("redistribute", local_pieces)
        pieces = sorted((piece for part in by_rank for piece in part), key=lambda piece: piece.key)
        index = self.transport.rank - self.trial.idle_ranks
        active_count = self.trial.ranks - self.trial.idle_ranks
        start, stop = (max(len(pieces) * bound // active_count, 0) for bound in (index, index + 1))
        data.chunks = OrderedWork(pieces[start:stop])
        data.reads, data.share = False, stop - start

    def _record_steps(self, steps: Steps[Any], data: Data) -> Steps[Any]:
        totals: Any = None
        while True:
            try:
                step = steps.send(totals)
            except StopIteration as stop:
                return stop.value
            if not isinstance(step, Pass):
                yield step  # The driver reports it.
            work = resolve_work(step, data, self._driver.peers)
            if self.trial.spills:
                pool = self._driver.storage.memory_pool
                pool.reserve(pool.available_bytes)
            name = f"pass {len(self.passes) + 1} ({type(step.reducer).__name__})"
            # The work that replaces `work` is no view of the input, so the default would not apply.
            step = replace(step, ordered=[key for key in step.into if is_ordered(step, key, work)])
            self.passes.append(
                PassRecord(name, take_snapshot(step.reducer), None, bool(step.ordered))
            )
            totals = yield from self.run_pass(step, list(work.pieces(None)))
            self.passes[-1].totals = take_snapshot(totals)


def run_trial[T: Recorder](
    job: Job,
    trial: Trial,
    recorders: list[T],
    create_recorder: Callable[[Trial, ThreadTransport], T],
) -> None:
    """Fill `recorders` with one for each rank. They are useful even when the run fails."""

    def run_rank(transport: ThreadTransport) -> None:
        recorder = create_recorder(trial, transport)
        all_recorders = transport.allgather_references("start", recorder)
        if transport.rank == 0:
            recorders[:] = all_recorders
        recorder.run(job)

    run_on_ranks(trial.ranks, run_rank)
