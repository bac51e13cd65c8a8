"""The time, memory and I/O that a run took."""

import threading
from dataclasses import asdict, dataclass, field
from typing import Any

from freeride.resources import Resources
from freeride.simd import vector_level


@dataclass
class PassStats:
    """One pass, as the slowest rank saw it; bytes are summed over the ranks."""

    title: str
    seconds: float = 0.0
    #: Of `seconds`, the part after the local reduction: waiting for other ranks, and merging.
    global_seconds: float = 0.0
    #: The mean wall-clock time that a worker spent in getting and decoding pieces.
    reading_seconds: float = 0.0
    #: The mean wall-clock time that a worker spent in `local_reduce`.
    reducing_seconds: float = 0.0
    #: The global reduction on the rank that reached it last, and so waited for no other.
    communication_seconds: float = 0.0
    pieces: int = 0
    #: Whether it ran over the input, and not over tasks or something kept.
    scan: bool = False
    #: Whether its totals came from a checkpoint.
    resumed: bool = False
    strategy: str | None = None
    reduction_bytes: int = 0
    bytes_read: int = 0
    bytes_communicated: int = 0


@dataclass
class RankStats:
    seconds: float
    opening_seconds: float
    #: The CPU time of its workers, which shows how evenly the work was distributed.
    work_seconds: float
    bytes_read: int
    bytes_spilled: int
    bytes_communicated: int
    peak_memory: int


@dataclass
class Stats:
    """Bytes are summed over the ranks; `seconds` and `peak_memory` are the highest rank's."""

    passes: int
    #: The passes that ran over the input or a part of it.
    scans: int
    passes_resumed: int
    seconds: float
    #: Of `seconds`, the reading and parsing that opening the input took, before any pass.
    opening_seconds: float
    bytes_read: int
    bytes_spilled: int
    bytes_communicated: int
    reduction_bytes: int
    peak_memory: int
    threads: int
    ranks: int
    memory: int
    vector_level: str
    #: The update strategies that the passes' arrays used.
    strategies: list[str]
    tallies: dict[str, int]
    #: The names of the input's files, or the type of data in memory.
    inputs: list[str]
    by_pass: list[PassStats] = field(repr=False)
    by_rank: list[RankStats] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


class AtomicCounter:
    """A count that any thread may add to."""

    def __init__(self) -> None:
        self.total = 0
        self._lock = threading.Lock()

    def add(self, amount: int) -> int:
        """Add `amount`, and return the new total."""
        with self._lock:
            self.total += amount
            return self.total


def combine_run_stats(
    stats_by_rank: list[tuple[RankStats, list[PassStats]]],
    resources: Resources,
    tallies: dict[str, int],
    input_names: list[str],
) -> Stats:
    """Return the run's costs, given each rank's own costs and those of its passes."""
    ranks = [rank for rank, _ in stats_by_rank]
    histories = [history for _, history in stats_by_rank]
    passes = (
        histories[0]
        if len(ranks) == 1
        else [*map(_combine_pass_stats, zip(*histories, strict=True))]
    )
    return Stats(
        passes=len(passes),
        scans=sum(stats.scan for stats in passes),
        passes_resumed=sum(stats.resumed for stats in passes),
        seconds=max(rank.seconds for rank in ranks),
        opening_seconds=max(rank.opening_seconds for rank in ranks),
        bytes_read=sum(rank.bytes_read for rank in ranks),
        bytes_spilled=sum(rank.bytes_spilled for rank in ranks),
        bytes_communicated=sum(rank.bytes_communicated for rank in ranks),
        reduction_bytes=sum(stats.reduction_bytes for stats in passes),
        peak_memory=max(rank.peak_memory for rank in ranks),
        threads=resources.threads,
        ranks=len(ranks),
        memory=resources.budget,
        vector_level=vector_level(),
        strategies=sorted({stats.strategy for stats in passes if stats.strategy}),
        tallies=tallies,
        inputs=input_names,
        by_pass=passes,
        by_rank=ranks,
    )


def _combine_pass_stats(by_rank: tuple[PassStats, ...]) -> PassStats:
    return PassStats(
        title=by_rank[0].title,
        seconds=max(stats.seconds for stats in by_rank),
        global_seconds=max(stats.global_seconds for stats in by_rank),
        reading_seconds=sum(stats.reading_seconds for stats in by_rank) / len(by_rank),
        reducing_seconds=sum(stats.reducing_seconds for stats in by_rank) / len(by_rank),
        communication_seconds=min(stats.communication_seconds for stats in by_rank),
        pieces=sum(stats.pieces for stats in by_rank),
        scan=by_rank[0].scan,
        resumed=by_rank[0].resumed,
        strategy=by_rank[0].strategy,
        reduction_bytes=by_rank[0].reduction_bytes,
        bytes_read=sum(stats.bytes_read for stats in by_rank),
        bytes_communicated=sum(stats.bytes_communicated for stats in by_rank),
    )
