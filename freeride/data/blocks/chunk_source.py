"""Finalizes blocks into numbered chunks, which stay in memory while they fit."""

import threading
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from freeride.chunks import Baskets, Chunk, Matrix, Sequences, Sparse, Table
from freeride.data.blocks.block_set import BlockSet, BlockStarts, measure_bytes
from freeride.data.context import ReadContext
from freeride.passes import Piece, Work
from freeride.storage.block_cache import BlockCache, StorageLevel

#: Returns the labels or weights of the rows from a start index to a stop index of the whole input.
type RowGetter = Callable[[int, int], np.ndarray]


class _ChunkRange(NamedTuple):
    """A chunk's `index` and `start` in the input, and its rows within its block."""

    chunk_index: int
    start: int
    block_start: int
    block_stop: int


class _FinalizedBlock(list[Chunk]):
    """The chunks of one block."""


class ChunkSource[T](Work[Chunk]):
    """This rank's chunks of an input.

    `finalize` converts a block to a chunk of all its rows. It may reuse the block's arrays, since
    it sees a cached block only once. If `is_view`, its result takes no memory of its own.
    `getters` supplies the fields `labels` and `weights`, where they are not part of the blocks.
    """

    def __init__(
        self,
        context: ReadContext,
        blocks: BlockSet[T],
        block_starts: BlockStarts,
        finalize: Callable[[T], Chunk],
        is_view: bool = False,
        getters: Mapping[str, RowGetter] | None = None,
    ) -> None:
        self._blocks, self._finalize = blocks, finalize
        self._is_view, self._getters = is_view, getters or {}
        self._cache = BlockCache(context.storage, StorageLevel.MEMORY_ONLY)
        self._ranges: dict[int, list[_ChunkRange]] = {}
        self._locks = {key: threading.Lock() for key in blocks.row_counts}
        starts = [0]
        row_counts = np.diff([*block_starts.by_key.values(), block_starts.row_count]).tolist()
        for key, row_count in zip(block_starts.by_key, row_counts, strict=True):
            rows_per_chunk = context.request.options.chunk_rows or row_count or 1
            for start in range(0, row_count, rows_per_chunk):
                stop = min(start + rows_per_chunk, row_count)
                if key in blocks.row_counts:
                    chunk_range = _ChunkRange(len(starts) - 1, starts[-1], start, stop)
                    self._ranges.setdefault(key, []).append(chunk_range)
                starts.append(starts[-1] + stop - start)
        #: As in `Data.starts`.
        self.starts = np.array(starts, np.int64)
        self.reads, self.share = blocks.reads, sum(map(len, self._ranges.values()))

    def pieces(self, selected_keys: Container[int] | None = None) -> Iterator[Piece[Chunk]]:
        block_keys = {
            key
            for key, ranges in self._ranges.items()
            if selected_keys is None or any(each.chunk_index in selected_keys for each in ranges)
        }
        for block in self._blocks.pieces(block_keys):
            shared_chunks = _FinalizedBlock()
            for position, (chunk_index, *_) in enumerate(self._ranges[block.key]):
                if selected_keys is None or chunk_index in selected_keys:
                    yield Piece(
                        chunk_index, partial(self._get_chunk, block, shared_chunks, position)
                    )

    def _get_chunk(self, piece: Piece[T], shared_chunks: _FinalizedBlock, position: int) -> Chunk:
        """The first worker that needs a chunk of the block fills `shared_chunks` for the others."""
        with self._locks[piece.key]:
            block = self._blocks.cached.get(piece.key)
            if block and type(block.content) is _FinalizedBlock:
                return block.content[position]
            if not shared_chunks:
                all_rows = self._finalize(piece.decode())
                shared_chunks.extend(
                    self._slice(all_rows, each) for each in self._ranges[piece.key]
                )
                if block and block.is_in_memory:
                    block.content = shared_chunks
                else:
                    self._cache_chunks(piece.key, shared_chunks, all_rows)
            return shared_chunks[position]

    def _cache_chunks(self, key: int, chunks: _FinalizedBlock, all_rows: Chunk) -> None:
        nbytes = 0 if self._is_view else measure_bytes(all_rows)
        # Class codes are computed for each chunk. Numbers are views of the caller's array.
        nbytes += 4 * len(all_rows) if "labels" in self._getters else 0
        # A view is always cached: slicing it may have changed its source in place.
        if (self.caches or not nbytes) and (block := self._cache.put(chunks, nbytes)):
            self._blocks.cached[key] = block

    def _slice(self, all_rows: Chunk, chunk_range: _ChunkRange) -> Chunk:
        index, start, block_start, block_stop = chunk_range
        rows, row_count = slice(block_start, block_stop), block_stop - block_start
        if isinstance(all_rows, Baskets):
            offsets = all_rows.offsets[block_start : block_stop + 1]
            items = _create_view(all_rows.items, slice(offsets[0], offsets[-1]))
            offsets = _create_view(offsets - offsets[0] if offsets[0] else offsets)
            return Baskets(index, start, offsets, items, all_rows.keys and all_rows.keys[rows])
        if isinstance(all_rows, Sequences):
            is_whole = row_count == len(all_rows)
            chunk = all_rows if is_whole else all_rows.take(np.arange(block_start, block_stop))
            arrays = chunk.offsets, chunk.event_offsets, chunk.items
            offsets, event_offsets, items = map(_create_view, arrays)
            times = None if chunk.times is None else _create_view(chunk.times)
            return Sequences(index, start, offsets, event_offsets, items, times, chunk.keys)
        labels, weights = (
            self._slice_field(all_rows, name, chunk_range) for name in ("labels", "weights")
        )
        if isinstance(all_rows, Matrix):
            return Matrix(index, start, _create_view(all_rows.values, rows), labels, weights)
        if isinstance(all_rows, Sparse):
            offsets = all_rows.offsets[block_start : block_stop + 1]
            entries = slice(offsets[0], offsets[-1])
            indices = _create_view(all_rows.indices, entries)
            values = _create_view(all_rows.values, entries)
            offsets = _create_view(offsets - offsets[0])
            return Sparse(index, start, offsets, indices, values, labels, weights)
        columns = tuple(_create_view(column, rows) for column in all_rows.columns)
        missing = tuple(_slice_mask(mask, rows) for mask in all_rows.missing)
        return Table(index, start, row_count, columns, missing, labels, weights)

    def _slice_field(
        self, all_rows: Chunk, name: str, chunk_range: _ChunkRange
    ) -> np.ndarray | None:
        """Return the `labels` or `weights` of a chunk."""
        _, start, block_start, block_stop = chunk_range
        if name in self._getters:
            return _create_view(self._getters[name](start, start + block_stop - block_start))
        values = getattr(all_rows, name)
        return None if values is None else _create_view(values, slice(block_start, block_stop))


def _create_view(array: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
    """Return a read-only view: `array` may be the caller's, or cached for later passes."""
    view = array[rows]
    view.setflags(write=False)
    return view


def _slice_mask(mask: np.ndarray | None, rows: slice) -> np.ndarray | None:
    return _create_view(mask, rows) if mask is not None and mask[rows].any() else None


class EmptyInput(Work[Chunk]):
    """An input without rows. Rank 0 has its one chunk, `empty_chunk`."""

    def __init__(self, rank: int, empty_chunk: Chunk) -> None:
        self._empty_chunk, self.share = empty_chunk, int(rank == 0)
        self.starts = np.zeros(2, np.int64)

    def pieces(self, selected_keys: Container[int] | None = None) -> Iterator[Piece[Chunk]]:
        if self.share and (selected_keys is None or 0 in selected_keys):
            yield Piece.from_chunk(0, replace(self._empty_chunk))
