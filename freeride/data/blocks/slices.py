"""Divides a source whose row count is known into blocks."""

from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial

from freeride.data.partitioning import RankPartitioner
from freeride.passes import Piece, Work

#: The bounds keep blocks small enough to balance the load, and large enough to amortize a task.
MIN_BLOCK_BYTES, MAX_BLOCK_BYTES = 256 << 10, 4 << 20
_TARGET_BLOCK_COUNT = 8


def compute_block_bytes(total_bytes: int, max_bytes: int = MAX_BLOCK_BYTES) -> int:
    return min(max(total_bytes // _TARGET_BLOCK_COUNT, MIN_BLOCK_BYTES), max_bytes)


def compute_even_bounds(row_count: int, rows_per_block: int) -> list[int]:
    return [*range(0, row_count, max(rows_per_block, 1)), row_count]


class SlicedWork[T](Work[T]):
    """This rank's blocks: block i is `read_slice(bounds[i], bounds[i + 1])`.

    `read_slice` runs on a worker, or on the prefetch thread if it `reads`.
    """

    def __init__(
        self,
        partitioner: RankPartitioner,
        bounds: Sequence[int],
        read_slice: Callable[[int, int], T],
        reads: bool = False,
    ) -> None:
        self._ranges = {
            partitioner.get_block_key(index): (bounds[index], bounds[index + 1])
            for index in partitioner.get_block_range(len(bounds) - 1)
        }
        self._read_slice, self.reads, self.share = read_slice, reads, len(self._ranges)

    @property
    def row_counts(self) -> dict[int, int]:
        return {key: stop - start for key, (start, stop) in self._ranges.items()}

    def pieces(self, selected_keys: Container[int] | None = None) -> Iterator[Piece[T]]:
        for key, row_range in self._ranges.items():
            if selected_keys is None or key in selected_keys:
                read = partial(self._read_slice, *row_range)
                yield Piece.from_chunk(key, read()) if self.reads else Piece(key, read)
