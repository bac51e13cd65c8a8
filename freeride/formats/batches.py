"""Streams of record batches: re-reading, regrouping and ordered parallel mapping."""

from collections.abc import Callable, Iterable, Iterator, Sized
from functools import partial
from itertools import chain
from typing import Self
lazy from concurrent.futures import ThreadPoolExecutor

lazy import pyarrow as pa

# Below this, submitting a batch to a thread costs more than it saves.
_MIN_PARALLEL_ROWS = 10_000


class BatchSource:
    """Batches that can be iterated repeatedly, usable as the records of a `TableResult`.

    Each iteration calls `read`. Without `row_count`, the constructor iterates once to count.
    """

    def __init__(
        self, read: Callable[[], Iterable[pa.RecordBatch]], row_count: int | None = None
    ) -> None:
        self._read = read
        #: The total row count, named as in `Kept`.
        self.rows = sum(map(len, read())) if row_count is None else row_count

    @classmethod
    def from_batches(cls, batches: Iterable[pa.RecordBatch], row_count: int | None = None) -> Self:
        """Load `batches` into memory. The returned source can be pickled."""
        return cls(partial(iter, list(batches)), row_count)

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return iter(self._read())


def regrouped(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[list[pa.RecordBatch]]:
    """Yield lists of slices of `batches` with `rows` rows each; the last list may have fewer."""
    group: list[pa.RecordBatch] = []
    remaining_rows = rows
    for batch in batches:
        while len(batch) >= remaining_rows:
            yield [*group, batch.slice(0, remaining_rows)]
            batch, group, remaining_rows = batch.slice(remaining_rows), [], rows
        if len(batch):
            group.append(batch)
            remaining_rows -= len(batch)
    if group:
        yield group


def map_ahead[Batch: Sized, Output](
    function: Callable[[Batch], Output], batches: Iterable[Batch], threads: int
) -> Iterator[Output]:
    """Yield `function(batch)` in order, using `threads` threads from the first large batch on.

    `function` should release the GIL. The read-ahead distance does not depend on timing, so
    iterating `batches` may be a collective operation.
    """
    batches = iter(batches)
    for batch in batches:
        if threads > 1 and len(batch) >= _MIN_PARALLEL_ROWS:
            with ThreadPoolExecutor(threads) as pool:
                yield from pool.map(function, chain([batch], batches), buffersize=2 * threads)
        else:
            yield function(batch)
