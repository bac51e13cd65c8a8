"""The parsed blocks of one rank, and the passes that run over them while an input is opened."""

import heapq
from collections.abc import Callable, Container, Iterator, Sized
from dataclasses import dataclass, field
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from freeride.data.partitioning import RankPartitioner
from freeride.dataset import MappedWork
from freeride.execution.pass_executor import PassExecutor
from freeride.hookspecs import hookimpl
from freeride.passes import Into, Pass, Piece, Totals, Work
from freeride.storage.block_cache import Block, BlockCache, StorageLevel


class BlockStarts(NamedTuple):
    #: The global index of the first row of each block of every rank, in key order.
    by_key: dict[int, int]
    row_count: int


@dataclass(eq=False)
class BlockSet[T](Work[T]):
    """This rank's blocks: those in `cached`, and the others read from `source` when needed."""

    row_counts: dict[int, int]
    source: Work[T] | None
    cache: BlockCache | None = None
    #: In memory or spilled. `ChunkSource` replaces the content of a block by its chunks.
    cached: dict[int, Block[Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.share = len(self.row_counts)
        in_memory_count = sum(block.is_in_memory for block in self.cached.values())
        self.reads = in_memory_count < self.share and (self.source is None or self.source.reads)

    def allgather_starts(self, partitioner: RankPartitioner) -> BlockStarts:
        parts = partitioner.allgather(list(self.row_counts.items()), "block row counts")
        row_counts = dict(sorted(chain.from_iterable(parts)))
        *starts, row_count = accumulate(row_counts.values(), initial=0)
        return BlockStarts(dict(zip(row_counts, starts, strict=True)), row_count)

    def pieces(self, selected_keys: Container[int] | None = None) -> Iterator[Piece[T]]:
        keys = sorted(k for k in self.row_counts if selected_keys is None or k in selected_keys)
        uncached_keys = {key for key in keys if key not in self.cached}
        # A generator, so that the parsed form of a block is freed once it has been replaced.
        cached = (
            Piece.from_chunk(k, self.cached[k].load()) for k in keys if k not in uncached_keys
        )
        if self.source is None or not uncached_keys:
            return cached
        return heapq.merge(cached, self.source.pieces(uncached_keys), key=lambda piece: piece.key)

    def release(self, key: int) -> None:
        """Remove a block that will not be read again, and release its memory."""
        if self.cache and (block := self.cached.pop(key, None)):
            self.cache.release(block)


def scan_blocks[Raw, Parsed: Sized](
    executor: PassExecutor,
    source: Work[Raw],
    parse: Callable[[Raw], Parsed],
    *,
    can_reread: bool = False,
    is_in_memory: bool = False,
    compact: Callable[[Parsed], object] | None = None,
) -> BlockSet[Parsed]:
    """Parse every block of `source`, and cache the results while they fit. Collective.

    The other blocks are parsed again when needed if `can_reread`, and otherwise spilled as
    `compact(block)`. If `source` `is_in_memory`, views of it reserve nothing.
    """
    level = StorageLevel.MEMORY_ONLY if can_reread else StorageLevel.MEMORY_AND_DISK
    cache = BlockCache(executor.context.storage, level)
    row_counts: dict[int, int] = {}
    cached: dict[int, Block[Parsed]] = {}

    def store_block(key: int, raw: Raw) -> None:
        parsed = parse(raw)
        if len(parsed):
            row_counts[key] = len(parsed)
            if block := cache.put(parsed, measure_bytes(parsed, not is_in_memory), compact):
                cached[key] = block

    executor.for_each(source, store_block, "read")
    reparsed = MappedWork(source, lambda key, raw: parse(raw)) if can_reread else None
    return BlockSet(row_counts, reparsed, cache, cached)


def measure_bytes(block: object, includes_views: bool = True) -> int:
    """Return the bytes in the arrays of `block`. A read-only numpy array counts as a view."""
    total, parts = 0, [block]
    for part in parts:
        if isinstance(part, np.ndarray):
            total += part.nbytes if includes_views or part.flags.writeable else 0
        elif isinstance(part, (list, tuple)):
            parts += part
        elif hasattr(part, "__dataclass_fields__"):
            parts += vars(part).values()
        elif isinstance(part, pa.RecordBatch):
            total += part.nbytes
    return total


@dataclass
class _FunctionReducer[T]:
    function: Callable[[T, Into], None]

    @hookimpl
    def local_reduce(self, chunk: T, into: Into) -> None:
        self.function(chunk, into)


def reduce_blocks[T](
    executor: PassExecutor,
    work: Work[T],
    local_reduce: Callable[[T, Into], None],
    title: str,
    **into: object,
) -> Totals:
    """Run an internal pass over `work` with the reduction objects `into`. Collective."""
    step = Pass(_FunctionReducer(local_reduce), into, work, title, brief=True)
    return executor.run_internal_pass(step)
