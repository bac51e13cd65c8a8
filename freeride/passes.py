"""What `iterate` yields: a pass, the work that it runs over and the objects that it fills."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from types import SimpleNamespace
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import numpy.typing as npt


@dataclass(frozen=True)
class Pass:
    """One generalized reduction.

    `into` maps names to `Sum`, `Min`, `Max`, `Keep`, `Groups`, `Records` or an empty custom object,
    of which each thread gets a copy. `over` is the run's data by default; a plain sequence means
    `Tasks`. `title` labels the pass in progress bars and statistics. `brief` promises that no
    piece takes long, so that a single one is reduced without waking a thread. `transient` names
    the kept totals that only the next few passes read, and that a checkpoint need not save.
    Raise `version` when the totals change their meaning, so that older checkpoints recompute them.
    `ordered` names custom objects that are to merge in a fixed order, as small ones with floats do.
    """

    reducer: Any
    into: Mapping[str, Any]
    over: Work | Tasks | Sequence[Any] | None = None
    title: str = ""
    brief: bool = False
    transient: Sequence[str] = ()
    version: int = 0
    ordered: Sequence[str] = ()


class Into(SimpleNamespace):
    """One thread's handles on a pass's reduction objects, by name."""

    #: One int32, set when the run is to stop. A long kernel polls it and returns early.
    cancel: np.ndarray
    #: The thread's own dictionary, for buffers that it reuses until the pass ends.
    workspace: dict[str, Any]


class Totals(SimpleNamespace):
    """A pass's reduction objects, by name, combined over all threads and ranks."""


#: The type of `iterate`, and of any part of it that is called with `yield from`.
type Steps[T] = Generator[Pass, Totals, T]
#: The relative cost of each task or key, for load balancing.
type Costs = Sequence[float] | np.ndarray
type KeyCosts = Costs | Mapping[Any, float]


@dataclass(frozen=True)
class ArraySpec:
    """An array of int64 or float64 cells, updated by `add(index, value)`. Its total is an array."""

    operation: ClassVar[Literal["sum", "min", "max"]]
    shape: int | tuple[int, ...] = ()
    dtype: npt.DTypeLike = int
    #: Of a float `Sum`: a limit on the sum of the magnitudes of each cell's terms. The cells are
    #: then fixed-point, with a resolution of at most `bound` / 2^60, and as fast as integers.
    bound: float | None = None


class Sum(ArraySpec):
    """Cells that add up. A float sum has the same bits in whatever order its terms come."""

    operation = "sum"


class Min(ArraySpec):
    """Cells that keep the minimum of the values added."""

    operation = "min"


class Max(ArraySpec):
    """Cells that keep the maximum of the values added."""

    operation = "max"


@dataclass(frozen=True)
class SumByKey:
    """Sums for any number of integer or text keys, updated by `add(keys, values=1)`.

    Each key has cells of this `shape` and `dtype`, as in a `Sum`. The total is a `Kept` of record
    batches with the columns `key` and `value`, sorted by key. It is partitioned over the ranks, and
    goes to scratch beyond the memory budget.
    """

    shape: int | tuple[int, ...] = ()
    dtype: npt.DTypeLike = int


@dataclass(frozen=True)
class Keep:
    """State for later passes. `add(value)` stores it by the current chunk, on this rank.

    What exceeds the memory budget goes to scratch or, if `optional`, is dropped.
    """

    optional: bool = False


@dataclass(frozen=True)
class Groups:
    """An exchange by key. `add(key, value)` sends a value to the one rank that owns the key.

    Keys are all integers or all text. They are spread over the ranks by `costs[key]`, or else by
    their bytes. With `in_memory`, the plugin has counted the values in `resources.memory`, and
    they never go to scratch.
    """

    costs: KeyCosts | None = None
    in_memory: bool = False


@dataclass(frozen=True)
class Records:
    """Output rows. `add(batch)` takes an Arrow record batch or a mapping of names to columns.

    They come out in task order, and go to scratch beyond the memory budget. More than `limit`
    rows, or than the disk holds, stop the run with an error that ends in `advice`.
    """

    limit: int | None = None
    advice: str = ""


@dataclass(frozen=True)
class Collect:
    """A list in memory. `add(value)` appends; the total is all ranks' values in chunk order."""


@dataclass(frozen=True)
class Shared:
    """One thread-safe object for all threads of a rank, such as a bound for pruning.

    It has no total. It may save work, but must not change the result.
    """

    value: Any


class Piece[T = Any](NamedTuple):
    """A chunk whose input has been read. A worker calls `decode` to get the chunk."""

    key: int
    decode: Callable[[], T]

    @staticmethod
    def from_chunk[ChunkT](key: int, chunk: ChunkT) -> Piece[ChunkT]:
        """Return a piece that needs no decoding."""
        return Piece(key, lambda: chunk)


class Work[T = Any](ABC):
    """What a pass can run over: chunks of type `T`. Each rank has its own share of them."""

    #: Whether `pieces` waits for input, so that a thread should run it ahead of the workers.
    reads: bool = False
    #: How many pieces this rank has, where that is known.
    share: int | None = None
    #: Whether it may cache the pieces that it reads, for later passes.
    caches: bool = True

    @property
    def base(self) -> Work:
        """The work that this is a view of, or itself."""
        return self

    @abstractmethod
    def pieces(self, selected_keys: Container[int] | None = None, /) -> Iterator[Piece[T]]:
        """Read this rank's pieces: those with a key in `selected_keys`, or all if it is None."""


@dataclass(frozen=True)
class Group[T = Any]:
    """The chunk of a pass over `Kept`: the values under one key, in the order of their sources."""

    #: The key: an integer, or the text that was given to `Groups`.
    index: Any
    parts: Sequence[T]


class Kept[T = Any](Work[Group[T]]):
    """The total of `Keep`, `Groups`, `Records` or `SumByKey`: values by key, on several ranks.

    It lives for as long as something refers to it.
    """

    #: Rows of records, or else values, on all ranks.
    rows: int
    #: Their bytes on all ranks.
    nbytes: int

    @abstractmethod
    def keys(self) -> list[int]:
        """Return the keys on this rank, ascending."""

    @abstractmethod
    def parts(self, key: int, most_loaded: float = math.inf) -> Sequence[T]:
        """Return this rank's values of `key`; above `most_loaded` bytes, as a lazy sequence."""

    @abstractmethod
    def __iter__(self) -> Iterator[T]:
        """Yield all ranks' values in key order. Inside `iterate`, every rank must read them all."""


@dataclass(frozen=True)
class Task[T = Any]:
    """The chunk of a pass over `Tasks`. `parts` is the kept group that the task asked for."""

    index: int
    value: T
    parts: Sequence[Any] = ()


@dataclass(frozen=True)
class Tasks:
    """Work that is not data, such as the items to mine. Records keep the order of `values`.

    `costs` balances the ranks and starts large tasks first. With `beside`, task i runs on the rank
    that holds the group `keys[i]` and gets its parts, read once for all the tasks that share it.
    Of a group above `most_loaded` bytes, a part is instead read each time that it is used.
    """

    values: Sequence[Any]
    costs: Costs | None = None
    beside: Kept | None = None
    keys: Sequence[int] = ()
    most_loaded: float = math.inf


class Zip(Work):
    """Work together with what earlier passes over it kept.

    The chunk is a tuple: the work's chunk, then each kept value, or None where there is none.
    """

    def __init__(self, work: Work, *kept: Kept) -> None:
        self._work, self._kept = work, kept
        self.reads = work.reads or any(state.reads for state in kept)
        self.share = work.share

    @property
    def base(self) -> Work:
        return self._work.base

    def pieces(self, selected_keys: Container[int] | None = None) -> Iterator[Piece]:
        for piece in self._work.pieces(selected_keys):
            yield self._with_state(piece)

    def _with_state(self, piece: Piece) -> Piece:
        state = [next(iter(kept.parts(piece.key)), None) for kept in self._kept]
        return Piece(piece.key, lambda: (piece.decode(), *state))


class Joined(Work):
    """Each `count` consecutive chunks of a rank as one chunk, under the key of the first.

    It suits a kernel with a high cost for each chunk. The batches depend on the number of ranks.
    """

    def __init__(self, work: Work, count: int) -> None:
        self._work, self._count = work, max(count, 1)
        self.reads = work.reads
        self.share = work.share and -(-work.share // self._count)

    @property
    def base(self) -> Work:
        return self._work.base

    def pieces(self, selected_keys: Container[int] | None = None) -> Iterator[Piece]:
        pieces = self._work.pieces(selected_keys)
        while batch := list(islice(pieces, self._count)):
            yield batch.pop() if len(batch) == 1 else Piece(batch[0].key, partial(_join, batch))


def _join(pieces: list[Piece]) -> Any:
    chunks = [piece.decode() for piece in pieces]
    pieces.clear()  # So that they are freed as soon as they are copied.
    return type(chunks[0]).join(chunks)
