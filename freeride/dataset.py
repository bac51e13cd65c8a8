"""The `data` that `iterate` gets: the schema of the whole input, and views of its chunks."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, Protocol

import numpy as np
import pyarrow as pa

from freeride.chunks import Chunk, Column, Matrix
from freeride.errors import UsageError
from freeride.hookspecs import hookimpl
from freeride.passes import Into, Keep, Kept, Pass, Piece, Steps, Work
from freeride.resources import Resources

type InputKind = Literal["baskets", "sequences", "table", "matrix", "sparse"]


@dataclass(frozen=True)
class Local:
    """Data of which each rank holds its own part already."""

    part: Any


def local(part: Any) -> Local:
    """Declare that `part` is this rank's own rows, not a copy of the whole input."""
    return Local(part)


def plain_rows(source: Any, names: Sequence[str], most_rows: int) -> np.ndarray | None:
    """Return a small array or pandas frame with exactly the columns `names` as floats, or None.

    `most_rows` is the maximum row count, and the result is float32 or float64.

    Such rows need no reading, so a predictor can give them to its kernel without starting a run.
    """
    shape: Any = getattr(source, "shape", ()) if hasattr(source, "__array__") else ()
    if shape[1:] != (len(names),) or not 0 < shape[0] <= most_rows:
        return None
    if hasattr(source, "iloc") and list(source.columns) == list(names):
        source = _convert_exactly(source)
    is_floats = type(source) is np.ndarray and source.dtype in (np.float32, np.float64)
    return source if is_floats and source.flags.aligned else None


def _convert_exactly(frame: Any) -> np.ndarray | None:
    """Return the numbers of a pandas `frame` as float64, or None if that would round them."""
    kinds = {each.kind if isinstance(each, np.dtype) else "O" for each in frame.dtypes}
    if not kinds <= set("fiu"):
        return None
    values = frame.to_numpy(np.float64)
    return values if kinds == {"f"} or not (np.abs(values) >= 2**53).any() else None


class Context(Protocol):
    """The services of the run behind `Data`."""

    resources: Resources

    def note(self, text: str) -> None: ...

    def warn(self, text: str) -> None: ...

    def tally(self, name: str, amount: int) -> None: ...

    def keep[T](self, values: Iterable[T]) -> Kept[T]: ...

    def open_like(self, source: object, data: Data) -> Data: ...

    def open_column(self, name: str, source: object, data: Data) -> Data: ...

    def run_substep(self, plugin: Any, source: object, options: dict[str, Any]) -> Steps[Any]: ...


@dataclass(eq=False)
class Data(Work):
    """A whole input. All its attributes are the same on every rank."""

    chunks: Work
    #: The number of each chunk's first row, and then the number of rows.
    starts: np.ndarray
    context: Context = field(repr=False)
    #: Of baskets or sequences: the label of each item code, sorted.
    items: pa.Array | None = None
    #: Of a table, a matrix or the basket layout `table`: its columns, without the label.
    columns: tuple[Column, ...] = ()
    #: The column that the plugin's `label` option chose, as categories or as float64.
    label: Column | None = None
    #: Of a long table or event log, for a `keyed` plugin: the columns of each chunk's `keys`.
    keys: pa.Schema | None = None
    #: Of sequences with times: their column, of int64 or float64 numbers or of dates.
    time: Column | None = None
    #: The fields of the last line that `--skip-rows` skipped, if they could be a row of numbers.
    _skipped_row: tuple[str, ...] = field(default=(), repr=False)
    #: Whether `skips_ids` left out a column.
    _has_dropped_ids: bool = field(default=False, repr=False)

    def __post_init__(self) -> None:
        self.reads, self.share = self.chunks.reads, self.chunks.share

    @property
    def rows(self) -> int:
        return int(self.starts[-1])

    @property
    def chunk_count(self) -> int:
        return len(self.starts) - 1

    @property
    def resources(self) -> Resources:
        return self.context.resources

    def pieces(self, selected_keys: Container[int] | None = None) -> Iterator[Piece]:
        return self.chunks.pieces(selected_keys)

    def note(self, text: str) -> None:
        """Report `text` on standard error and in `result.notes`."""
        self.context.note(text)

    def warn(self, text: str) -> None:
        """Add a note about dropped or unseen data. In Python it is also a `DataWarning`."""
        self.context.warn(text)

    def tally(self, name: str, amount: int = 1) -> None:
        """Add `amount` to the plugin's counter `name` in `stats.tallies`."""
        self.context.tally(name, amount)

    def keep[T](self, values: Iterable[T]) -> Kept[T]:
        """Store `values` for later passes under the keys 0, 1, ... All ranks pass the same."""
        return self.context.keep(values)

    def open(self, source: object) -> Data:
        """Open another input of this kind, such as queries, with its columns matched to these."""
        return self.context.open_like(source, self)

    def open_column(self, name: str, source: object = None) -> Data:
        """Read the column `name` of the run's input again, or that of `source`, as a table."""
        return self.context.open_column(name, source, self)

    def run(self, plugin: Any, source: object = None, /, **options: Any) -> Steps[Any]:
        """Run the passes of another plugin as part of this run, and return its result.

        `source` is this input by default. It may be a `sample` or `slice` of it, the total of a
        `Records` or a `SumByKey`, or any input of `freeride.run`.
        """
        return self.context.run_substep(plugin, self if source is None else source, options)

    def stop_caching(self) -> None:
        """Declare that at most one more pass reads this input, so no more chunks are cached."""
        self.chunks.caches = False

    def slice(self, chunks: Container[int]) -> Work:
        """Return a view of the chunks whose indexes are in `chunks`."""
        return MappedWork(self, lambda key, chunk: chunk, chunks)

    def sample(self, fraction: float, seed: int = 0) -> Work:
        """Return a view of each row with probability `fraction`. `index` and `start` stay."""

        def sample_rows(key: int, chunk: Chunk) -> Chunk:
            draws = np.random.default_rng([seed, chunk.index]).random(len(chunk))
            return chunk.take(np.flatnonzero(draws < fraction))

        return MappedWork(self, sample_rows)

    def map(self, function: Callable[[Any], Chunk]) -> Data:
        """Return this input with `function` applied to each chunk whenever a pass reads it.

        `function` must keep the `index`, `start` and row count of the chunk, so it filters baskets
        by emptying them.
        """
        return replace(self, chunks=MappedWork(self.chunks, lambda key, chunk: function(chunk)))

    def take(self, rows: np.ndarray | None = None) -> Steps[Any]:
        """Run a pass that gives every rank `rows`, or all rows, as one chunk in that order."""
        if rows is None:
            return (yield from _collect_rows(None, self))
        sorted_rows, inverse = np.unique(np.asarray(rows, np.int64), return_inverse=True)
        chunk_indexes = set((np.searchsorted(self.starts, sorted_rows, "right") - 1).tolist()) or {
            0
        }
        return (yield from _collect_rows(sorted_rows, self.slice(chunk_indexes))).take(inverse)

    def draw(self, count: int, seed: int = 0) -> Steps[Any]:
        """Run a pass that draws `count` distinct rows: an array from a matrix, or else a chunk."""
        if count > self.rows:
            raise UsageError(f"Cannot draw {count} rows from an input of {self.rows}.")
        rows = np.random.default_rng(seed).choice(self.rows, count, replace=False)
        chunk = yield from self.take(rows)
        return chunk.values if isinstance(chunk, Matrix) else chunk


class MappedWork[Source, Mapped](Work[Mapped]):
    """A view of `work` that applies `function(key, chunk)` to each chunk, on a worker.

    With `keys`, it has only the pieces with those keys.
    """

    def __init__(
        self,
        work: Work[Source],
        function: Callable[[int, Source], Mapped],
        keys: Container[int] | None = None,
    ) -> None:
        self._work, self._function, self._keys = work, function, keys
        self.reads = work.reads
        self.share = work.share if keys is None else None

    @property
    def base(self) -> Work:
        return self._work.base

    def pieces(self, selected_keys: Container[int] | None = None) -> Iterator[Piece[Mapped]]:
        for piece in self._work.pieces(selected_keys if self._keys is None else self._keys):
            if selected_keys is None or piece.key in selected_keys:
                yield Piece(piece.key, partial(self._decode, piece))

    def _decode(self, piece: Piece[Source]) -> Mapped:
        return self._function(piece.key, piece.decode())


def _collect_rows(sorted_rows: np.ndarray | None, over: Work) -> Steps[Any]:
    total = yield Pass(_RowCollector(sorted_rows), {"rows": Keep()}, over, "take rows", brief=True)
    parts = list(total.rows)
    return type(parts[0]).join(parts)


@dataclass
class _RowCollector:
    sorted_rows: np.ndarray | None

    @hookimpl
    def local_reduce(self, chunk: Chunk, into: Into) -> None:
        if self.sorted_rows is not None:
            start, stop = np.searchsorted(self.sorted_rows, [chunk.start, chunk.start + len(chunk)])
            chunk = chunk.take(self.sorted_rows[start:stop] - chunk.start)
        into.rows.add(chunk)
