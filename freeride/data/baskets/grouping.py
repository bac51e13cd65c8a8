"""Groups the rows of a long table by key, across blocks and ranks.

A run is consecutive rows with one key. Its position is the number of runs before it, and the
position of a basket is that of its first run.

1. Runs are hash-partitioned by key into buckets, and each bucket merges its runs into baskets.
2. Baskets are range-partitioned by position, and each range is sorted and split into blocks.

A `GroupBuilder` defines how runs merge, so that a sequence can take the role of a basket.
Buckets and ranges are as large as the budget allows. The resulting blocks depend on neither.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa

from freeride.data.arrow_types import Ragged
from freeride.data.blocks.block_set import BlockSet, BlockStarts, reduce_blocks
from freeride.data.blocks.slices import compute_block_bytes
from freeride.data.context import ReadContext
from freeride.data.diagnostics import DUPLICATE_ITEMS
from freeride.data.dictionary.encoder import DictionaryEncoder
from freeride.data.kernels import _codes, _runs, _vocabulary
from freeride.data.kernels._vocabulary import Vocabulary
from freeride.data.readers.base import Batch
from freeride.data.tables.value_reader import ValueBlock, ValueReader
from freeride.passes import Group, Groups, Into, Keep, Kept, Piece, Sum, Totals, Work

#: A bucket of this size is merged within the processor's cache.
BUCKET_BYTES = 1 << 20
#: Every source sends a part to every bucket, so beyond this count buckets grow instead.
_MAX_SMALL_BUCKET_COUNT = 48
#: Merging a bucket takes up to this many times its size.
_MERGE_EXPANSION = 12
#: The size that a bucket may have under any budget.
_MIN_BUCKET_LIMIT = 4 << 20
#: A smaller part costs more to handle than to copy.
_MIN_PART_BYTES = 64 << 10
_MAX_BLOCK_BYTES = 1 << 20
#: Block bounds come from a histogram of positions with at most two to this power bins.
HISTOGRAM_BITS = 17


class GroupBuilder[C](ABC):
    """Makes chunks of type C from the rows of each key, which travel as lists of int32."""

    #: What messages call a group.
    noun: ClassVar[str]
    #: The reader of the time column, if there is one.
    time_reader: ValueReader | None = None

    def read_times(self, batch: Batch) -> ValueBlock | None:
        return None

    def allgather_types(self) -> None:  # noqa: B027
        """Called between the scan and `encode`. Collective."""

    def encode(self, rows: Ragged, times: ValueBlock | None) -> Ragged:
        """Return the lists for runs that have the final item codes `rows`."""
        return rows

    @abstractmethod
    def merge(self, rows: Ragged, item_count: int) -> tuple[np.ndarray, np.ndarray, int]:
        """Normalize each key's concatenated runs. Also return the number of removed duplicates."""

    @abstractmethod
    def create_chunk(self, rows: Ragged, keys: pa.RecordBatch | None) -> C: ...


@dataclass
class RunBlock:
    """The runs of one block, with their items in provisional codes."""

    run_count: int
    packed: np.ndarray
    #: One for each item.
    times: ValueBlock | None

    @classmethod
    def from_runs(cls, keys: Ragged, items: Ragged, times: ValueBlock | None) -> Self:
        run_count = len(keys[0]) - 1
        return cls(run_count, _pack_runs(np.zeros(run_count, np.int64), keys, items), times)

    def __len__(self) -> int:
        return self.run_count


def _pack_runs(positions: np.ndarray, keys: Ragged, items: Ragged) -> np.ndarray:
    return _runs.pack_runs(positions, keys, items, np.zeros(len(positions), np.int32), 1)[0]


#: The position of the first run, and consecutive blocks.
type _BlockBatch = tuple[int, list[RunBlock]]


class _BatchedBlocks(Work[_BlockBatch]):
    """Batches of consecutive blocks with at least `min_run_count` runs. Can be read only once."""

    def __init__(
        self, blocks: BlockSet[RunBlock], starts: dict[int, int], min_run_count: int
    ) -> None:
        self._blocks, self._starts, self._min_run_count = blocks, starts, min_run_count
        self.reads = blocks.reads

    def pieces(self, selected_keys: Container[int] | None = None) -> Iterator[Piece[_BlockBatch]]:
        batch: list[Piece[RunBlock]] = []
        batch_start = batch_stop = 0
        for piece in self._blocks.pieces():
            start = self._starts[piece.key]
            if batch and (start != batch_stop or batch_stop - batch_start >= self._min_run_count):
                yield Piece(batch[0].key, partial(self._consume, batch))
                batch = []
            batch_start = batch_start if batch else start
            batch_stop = start + self._blocks.row_counts[piece.key]
            batch.append(piece)
        if batch:
            yield Piece(batch[0].key, partial(self._consume, batch))

    def _consume(self, batch: list[Piece[RunBlock]]) -> _BlockBatch:
        """Release the blocks, so that the buckets can use their memory."""
        for piece in batch:
            self._blocks.release(piece.key)
        return self._starts[batch[0].key], [piece.decode() for piece in batch]


class RunGrouper[C]:
    """`run_starts` and `total_bytes` cover all ranks. Each public method is collective."""

    def __init__(
        self,
        context: ReadContext,
        builder: GroupBuilder[C],
        run_starts: BlockStarts,
        total_bytes: int,
    ) -> None:
        self._builder = builder
        self._context, self._executor, self._total_bytes = context, context.executor, total_bytes
        self._starts, self._run_count = run_starts
        #: The histogram bin of a position is `position >> _bin_shift`.
        self._bin_shift = max(self._run_count.bit_length() - HISTOGRAM_BITS, 0)
        thread_bytes = context.resources.memory // (_MERGE_EXPANSION * context.resources.threads)
        self._max_bucket_bytes = max(thread_bytes, _MIN_BUCKET_LIMIT)

    def _compute_bucket_count(self, total_bytes: int) -> int:
        small_count = min(total_bytes // BUCKET_BYTES, _MAX_SMALL_BUCKET_COUNT)
        count = max(small_count, total_bytes // self._max_bucket_bytes)
        return count + self._context.partitioner.rank_count

    def partition_by_key(
        self, blocks: BlockSet[RunBlock], encoder: DictionaryEncoder
    ) -> Kept[np.ndarray]:
        """Consume `blocks`, and return buckets of packed runs with final item codes."""
        bucket_count = self._compute_bucket_count(self._total_bytes)

        def partition_batch(batch: _BlockBatch, into: Into) -> None:
            (start, run_blocks), parts = batch, []
            for runs in run_blocks:
                _, keys, (offsets, codes) = _runs.unpack_runs(runs.packed)
                positions, start = np.arange(start, start + len(runs)), start + len(runs)
                buckets = _vocabulary.hash_to_buckets(*keys, bucket_count)
                items = self._builder.encode((offsets, encoder.finalize_codes(codes)), runs.times)
                parts.append(_runs.pack_runs(positions, keys, items, buckets, bucket_count))
            _send_parts(parts, into)

        batch_bytes = min(bucket_count * _MIN_PART_BYTES, 2 * self._max_bucket_bytes)
        min_run_count = int(batch_bytes / max(self._total_bytes, 1) * self._run_count)
        batches = _BatchedBlocks(blocks, self._starts, min_run_count)
        return self._shuffle(batches, partition_batch, f"hash {self._builder.noun}s")

    def merge_runs(self, buckets: Kept[np.ndarray], item_count: int, keeps_keys: bool) -> Totals:
        """Return packed `baskets`, and the histograms `basket_counts` and `byte_counts`."""

        def merge_bucket(bucket: Group[np.ndarray], into: Into) -> None:
            positions, keys, runs = _runs.unpack_runs(np.concatenate(bucket.parts))
            vocabulary = Vocabulary()
            order, bounds = _codes.group_by_key(vocabulary.add(*keys), len(vocabulary))
            offsets, items = _codes.gather_rows(*runs, order)
            offsets, items, duplicates = self._builder.merge((offsets[bounds], items), item_count)
            self._context.diagnostics.add_local_count(DUPLICATE_ITEMS, duplicates)
            starts = bounds[:-1]
            first_runs = order[starts]
            positions = positions[first_runs]
            keys = vocabulary.get_labels() if keeps_keys else (np.zeros_like(offsets), keys[1])
            into.baskets.add(_pack_runs(positions, keys, (offsets, items)))
            bins = positions >> self._bin_shift
            into.basket_counts.add(bins)
            into.byte_counts.add(bins, 8 + 4 * np.diff(offsets) + np.diff(keys[0]))

        histogram = Sum((self._run_count >> self._bin_shift) + 1)
        into = {"baskets": Keep(), "basket_counts": histogram, "byte_counts": histogram}
        return reduce_blocks(
            self._executor, buckets, merge_bucket, f"group {self._builder.noun}s", **into
        )

    def sort_baskets(
        self, merged: Totals, decode_keys: Callable[[Ragged], pa.RecordBatch] | None
    ) -> BlockSet[Group[C]]:
        """Consume `merged.baskets`, and return blocks that are each a group with one part."""
        byte_offsets = np.cumsum(merged.byte_counts)
        total_bytes, shift = int(byte_offsets[-1]), self._bin_shift
        block_bytes = compute_block_bytes(total_bytes, _MAX_BLOCK_BYTES)
        bin_blocks = (byte_offsets // block_bytes).astype(np.int32)
        blocks_per_range = int(bin_blocks[-1]) // self._compute_bucket_count(total_bytes) + 1
        bin_ranges = bin_blocks // blocks_per_range

        def partition_by_position(group: Group[np.ndarray], into: Into) -> None:
            positions, keys, items = _runs.unpack_runs(group.parts[0])
            ranges = bin_ranges[positions >> shift]
            range_count = int(bin_ranges[-1]) + 1
            _send_parts([_runs.pack_runs(positions, keys, items, ranges, range_count)], into)

        def sort_range(group: Group[np.ndarray], into: Into) -> None:
            positions, keys, items = _runs.unpack_runs(np.concatenate(group.parts))
            order = np.argsort(positions)
            block_indexes = bin_blocks[positions[order] >> shift]
            for rows in np.split(order, np.flatnonzero(np.diff(block_indexes)) + 1):
                key_columns = decode_keys(_codes.gather_rows(*keys, rows)) if decode_keys else None
                chunk = self._builder.create_chunk(_codes.gather_rows(*items, rows), key_columns)
                first_bin = int(positions[rows[0]]) >> shift
                into.groups.add(int(bin_blocks[first_bin]), chunk)

        groups = self._shuffle(
            vars(merged).pop("baskets"), partition_by_position, f"order {self._builder.noun}s"
        )
        groups = self._shuffle(groups, sort_range, f"sort {self._builder.noun}s")
        row_counts = np.bincount(bin_blocks, merged.basket_counts)
        return BlockSet({key: int(row_counts[key]) for key in groups.keys()}, groups)  # noqa: SIM118

    def _shuffle[T](self, work: Work[T], send: Callable[[T, Into], None], title: str) -> Kept:
        return reduce_blocks(self._executor, work, send, title, groups=Groups()).groups


def _send_parts(parts_by_source: list[list[np.ndarray]], into: Into) -> None:
    """Concatenate copies, so that a part that stays in memory does not pin the shared buffer."""
    for target, parts in enumerate(zip(*parts_by_source, strict=True)):
        packed = np.concatenate(parts)
        if len(packed):
            into.groups.add(target, packed)
