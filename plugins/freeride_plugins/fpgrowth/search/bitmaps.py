"""Dense baskets: an array with a bitmap for each code, and a last row of weights as shifts."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from freeride import Baskets
from freeride_plugins.fpgrowth.kernels.bitmap_search import mine_bitmaps
from freeride_plugins.fpgrowth.kernels.matrix import allocate_bitmaps, select_columns
from freeride_plugins.fpgrowth.kernels.merging import build_merged_bitmaps
from freeride_plugins.fpgrowth.search.representation import Representation

# Joined bitmaps are compacted if their words hold fewer columns on average.
_MIN_COLUMNS_PER_WORD = 52
# The kernels ignore the weights of narrower bitmaps.
_MIN_WEIGHTED_WORDS = 3


class BitmapRepresentation(Representation):
    build_memory_factor = 3  # The bitmaps of the chunks, their concatenation and its compaction.

    def encode_chunk(self, chunk: Baskets) -> np.ndarray:
        code_of, code_count = self.database.code_of, self.database.code_count
        return _strip_padding(build_merged_bitmaps(chunk.offsets, chunk.items, code_of, code_count))

    def build_blocks(self, encoded_chunks: Sequence[np.ndarray], codes: np.ndarray) -> list[Any]:
        return [self.join_shards(encoded_chunks, range(self.database.allowed_count))]

    def split_chunk(
        self, chunk: Baskets, boundaries: Sequence[int]
    ) -> Iterator[tuple[int, np.ndarray]]:
        bitmaps = self.encode_chunk(chunk)
        for group, (start, stop) in enumerate(pairwise(boundaries)):
            cover = np.bitwise_or.reduce(bitmaps[start:stop])
            if cover.any():
                rows = np.arange(self._count_rows(stop))
                yield group, _strip_padding(select_columns(bitmaps, cover, rows))

    def join_shards(self, shards: Sequence[np.ndarray], codes: range) -> np.ndarray:
        word_count = sum(shard.shape[1] for shard in shards)
        bitmaps = allocate_bitmaps(len(shards[0]) - 1, max(word_count, _MIN_WEIGHTED_WORDS))
        np.concatenate(shards, axis=1, out=bitmaps[:, :word_count])
        # Each weight of each shard starts a word, so small shards leave most bits unused.
        used_columns = np.bitwise_or.reduce(bitmaps[:-1])
        if np.bitwise_count(used_columns).mean() < _MIN_COLUMNS_PER_WORD:
            return select_columns(bitmaps, used_columns, np.arange(len(bitmaps) - 1))
        return bitmaps

    def mine_blocks(self, blocks: Sequence[Any], codes: range, workspace: dict[str, Any]) -> None:
        [bitmaps], counts, items = blocks, self.database.counts, self.database.items
        mine_bitmaps(workspace["state"], bitmaps, counts, items, codes.start, codes.stop)

    def count_codes(self, shard: np.ndarray, required_codes: Sequence[int]) -> np.ndarray:
        counts = np.zeros(self.database.code_count, np.int64)
        bit_counts = np.bitwise_count(shard[:-1] & _intersect_rows(shard, required_codes))
        counts[: len(bit_counts)] = bit_counts @ (1 << shard[-1].astype(np.int64))
        return counts

    def project_shard(
        self, shard: np.ndarray, required_codes: Sequence[int], child: Representation, codes: range
    ) -> Iterator[np.ndarray]:
        rows = child.database.source_items
        cover = _intersect_rows(shard, required_codes) & np.bitwise_or.reduce(shard[rows[codes]])
        if cover.any():
            yield select_columns(shard, cover, rows[: self._count_rows(codes.stop)])

    def compute_max_block_bytes(self, shard_bytes: int, codes: range) -> float:
        return shard_bytes

    def estimate_shard_bytes(self, start: Any, stop: Any) -> Any:
        cumulative = self.database.cumulative_counts
        column_count = np.minimum(self.database.basket_count, cumulative[stop] - cumulative[start])
        return (self._count_rows(stop) + 1) * column_count / 8

    def estimate_block_bytes(self, start: Any, stop: Any) -> Any:
        return self.estimate_shard_bytes(start, stop)

    def estimate_replica_bytes(self, rank_count: int) -> float:
        return self.estimate_block_bytes(0, self.database.code_count)

    def estimate_costs(self) -> np.ndarray:
        return np.arange(1.0, self.database.allowed_count + 1)

    def _count_rows(self, stop: Any) -> Any:
        """Return the number of bitmaps that the codes below `stop` need."""
        return self.database.code_count if self.database.needs_full_paths else stop


def _strip_padding(bitmaps: np.ndarray) -> np.ndarray:
    """`join_shards` pads again. For a few long baskets, padding is most of the array."""
    word_count = np.flatnonzero(np.bitwise_or.reduce(bitmaps[:-1])).max(initial=0) + 1
    return np.ascontiguousarray(bitmaps[:, :word_count])


def _intersect_rows(bitmaps: np.ndarray, rows: Sequence[int]) -> np.ndarray:
    return np.bitwise_and.reduce(bitmaps[list(rows)])
