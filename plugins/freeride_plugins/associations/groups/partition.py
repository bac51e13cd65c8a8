"""Sorts baskets into blocks by their group, in two scans.

A block holds several small groups whole, or parts of large ones. Blocks depend only on the chunks.
"""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from freeride import (
    Baskets,
    Collect,
    Data,
    Groups,
    InputError,
    Into,
    Kept,
    Pass,
    Steps,
    Work,
    hookimpl,
)
from freeride.buffers import from_objects, to_numpy
from freeride.passes import Piece
from freeride_plugins.associations.items import are_integers

MAX_GROUPS = 100_000
# The size of baskets is their number plus that of their items.
_MAX_SMALL_GROUP_SIZE = 1 << 20
_MIN_BLOCK_SIZE, _TARGET_BLOCK_COUNT = 1 << 16, 32

#: Baskets, and the group of each.
type Part = tuple[Baskets, np.ndarray]


@dataclass
class Partition:
    #: The value of each group, ascending.
    values: pa.Array
    #: By block index, the parts of each block.
    blocks: Kept[Part]
    #: A segment is a group's baskets in one block. These arrays ascend by group and then block.
    segment_groups: np.ndarray
    segment_blocks: np.ndarray
    segment_rows: np.ndarray
    is_small: np.ndarray

    def select_group(self, data: Data, group: int) -> Data:
        """Return the baskets of `group`, with a chunk for each of its segments."""
        segments = slice(*np.searchsorted(self.segment_groups, [group, group + 1]))
        starts = np.append(0, np.cumsum(self.segment_rows[segments]))
        chunks = _GroupChunks(self.blocks, group, self.segment_blocks[segments], starts)
        return replace(data, chunks=chunks, starts=starts, keys=None)


def partition_baskets(data: Data) -> Steps[Partition]:
    """Partition `data` by the last column of its keys."""
    assert data.keys is not None
    total = yield Pass(_MeasureGroups(), {"cells": Collect()}, data, "count groups", brief=True)
    # A cell is a group's baskets in one chunk.
    chunk_values, chunk_rows, chunk_sizes = zip(*total.cells, strict=True)
    cell_values = _parse_integers(pa.concat_arrays(chunk_values))
    values = cell_values.unique().sort()
    _check_group_count(len(values))
    groups = to_numpy(pc.index_in(cell_values, values))
    rows, sizes = np.concatenate(chunk_rows), np.concatenate(chunk_sizes)

    group_sizes = np.bincount(groups, sizes, len(values)).astype(np.int64)
    is_small = group_sizes <= _MAX_SMALL_GROUP_SIZE
    # Groups of similar size become neighbours, since they can share a minimum count.
    group_rows = np.bincount(groups, rows, len(values))
    cell_starts = _compute_starts(sizes, np.lexsort((groups, group_rows[groups])))
    group_starts = _compute_starts(group_sizes, np.argsort(group_rows, kind="stable"))
    block_size = np.clip(sizes.sum() // _TARGET_BLOCK_COUNT, _MIN_BLOCK_SIZE, _MAX_SMALL_GROUP_SIZE)
    positions = np.where(is_small[groups], group_starts[groups], cell_starts)
    blocks = positions // int(block_size)

    first_cells = np.cumsum([0, *map(len, chunk_rows)])
    splitter = _SplitChunks(first_cells, groups, blocks)
    total = yield Pass(splitter, {"blocks": Groups()}, data, "split groups", brief=True)
    segments, indexes = np.unique(groups.astype(np.int64) << 32 | blocks, return_inverse=True)
    segment_rows = np.bincount(indexes, rows).astype(np.int64)
    segment_groups, segment_blocks = np.divmod(segments, 1 << 32)
    return Partition(values, total.blocks, segment_groups, segment_blocks, segment_rows, is_small)


def join_parts(parts: Sequence[Part]) -> Part:
    return Baskets.join([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def split_by_key(keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each distinct value of `keys` with its ascending indexes."""
    order = np.argsort(keys, kind="stable")
    changes = np.diff(keys[order])
    boundaries = np.flatnonzero(changes) + 1
    for rows in np.split(order, boundaries) if len(keys) else ():
        yield int(keys[rows[0]]), rows


def _compute_starts(sizes: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Return the start of each element when they are laid out in `order`."""
    starts, ordered_sizes = np.empty_like(sizes), sizes[order]
    starts[order] = np.cumsum(ordered_sizes) - ordered_sizes
    return starts


def _parse_integers(values: pa.Array) -> pa.Array:
    """Convert text to integers if no spelling is lost."""
    if pa.types.is_string(values.type) and len(values):
        encoded = values.dictionary_encode()
        texts = encoded.dictionary.to_pylist()
        if are_integers(texts):
            return from_objects(list(map(int, texts))).take(encoded.indices)
    return values


def _check_group_count(group_count: int) -> None:
    if group_count > MAX_GROUPS:
        raise InputError(f"The --group-by column must not have more than {MAX_GROUPS:,} values.")


def _encode_groups(chunk: Baskets) -> tuple[pa.Array, np.ndarray]:
    """Return the distinct groups of `chunk`, and each basket's index among them."""
    assert chunk.keys is not None
    encoded = chunk.keys.columns[-1].dictionary_encode()
    return encoded.dictionary, to_numpy(encoded.indices)


class _MeasureGroups:
    @hookimpl
    def local_reduce(self, chunk: Baskets, into: Into) -> None:
        values, cells = _encode_groups(chunk)
        _check_group_count(len(values))
        sizes = np.bincount(cells, np.diff(chunk.offsets) + 1).astype(np.int64)
        into.cells.add((values, np.bincount(cells), sizes))


@dataclass
class _SplitChunks:
    first_cells: np.ndarray
    cell_groups: np.ndarray
    cell_blocks: np.ndarray

    @hookimpl
    def local_reduce(self, chunk: Baskets, into: Into) -> None:
        cells = self.first_cells[chunk.index] + _encode_groups(chunk)[1]
        groups, chunk = self.cell_groups[cells], replace(chunk, keys=None)
        for block, rows in split_by_key(self.cell_blocks[cells]):
            into.blocks.add(block, (chunk.take(rows), groups[rows]))


class _GroupChunks(Work[Baskets]):
    def __init__(
        self, blocks: Kept[Part], group: int, block_indexes: np.ndarray, starts: np.ndarray
    ) -> None:
        self._blocks, self._group, self._starts = blocks, group, starts
        local_blocks = set(blocks.keys())
        self._block_by_chunk = {
            index: block
            for index, block in enumerate(block_indexes.tolist())
            if block in local_blocks
        }
        self.reads, self.share = blocks.reads, len(self._block_by_chunk)

    def pieces(self, selected_keys: Container[int] | None = None) -> Iterator[Piece[Baskets]]:
        for index, block in self._block_by_chunk.items():
            if selected_keys is None or index in selected_keys:
                yield Piece(index, partial(self._decode, index, self._blocks.parts(block)))

    def _decode(self, index: int, parts: Sequence[Part]) -> Baskets:
        baskets, groups = join_parts(parts)
        if np.any(groups != self._group):
            baskets = baskets.take(np.flatnonzero(groups == self._group))
        return replace(baskets, index=index, start=int(self._starts[index]))
