"""Sparse baskets: prefix paths with an index by code. Their shards are delta-encoded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from freeride import Baskets
from freeride_plugins._utils.allocation import allocate
from freeride_plugins.fpgrowth.kernels.delta_encoding import decode_paths, encode_by_group
from freeride_plugins.fpgrowth.kernels.path_cursors import PathCursors
from freeride_plugins.fpgrowth.kernels.path_search import PathSearch
from freeride_plugins.fpgrowth.kernels.paths import (
    PATH_PADDING,
    count_entries,
    filter_paths,
    index_paths,
    write_paths,
)
from freeride_plugins.fpgrowth.search.representation import Representation

# About this many codes are written to shards at once, unless a single basket needs more.
_MAX_BATCH_CODES = 1 << 25
_ENTRY_BYTES = 4


@dataclass(frozen=True)
class PathBlock:
    """Paths as described in kernels/paths.pxd, with the equivalent of an FP-tree's node links.

    The paths of `codes[i]` begin at the offsets `entries[starts[i]:starts[i + 1]]`.
    """

    paths: np.ndarray
    codes: np.ndarray
    starts: np.ndarray
    entries: np.ndarray


class PathRepresentation(Representation):
    build_memory_factor = 1.5  # Blocks are mined in place, without concatenation.

    def encode_chunk(self, chunk: Baskets) -> np.ndarray:
        sort = not self.database.needs_full_paths
        return self._build_paths(chunk.offsets, chunk.items, sort)

    def build_blocks(self, encoded_chunks: Sequence[np.ndarray], codes: np.ndarray) -> list[Any]:
        non_empty = (paths for paths in encoded_chunks if len(paths) > PATH_PADDING)
        return [self._build_block(paths, codes) for paths in non_empty]

    def split_chunk(
        self, chunk: Baskets, boundaries: Sequence[int]
    ) -> Iterator[tuple[int, np.ndarray]]:
        database, group_count = self.database, len(boundaries) - 1
        group_of = np.full(database.code_count + 1, group_count, np.int32)
        groups = np.repeat(np.arange(group_count), np.diff(boundaries))
        group_of[boundaries[0] + 1 : boundaries[-1] + 1] = groups
        for offsets in self._split_offsets(chunk, boundaries):
            paths = self._build_paths(offsets, chunk.items, sort=True)[:-PATH_PADDING]
            if len(paths):
                shards = encode_by_group(paths, database.needs_full_paths, group_of, group_count)
                yield from ((group, shard) for group, shard in enumerate(shards) if len(shard))

    def join_shards(self, shards: Sequence[np.ndarray], codes: range) -> PathBlock:
        code_array = np.arange(codes.start, codes.stop, dtype=np.int32)
        return self._build_block(self._decode_shards(shards), code_array)

    def mine_blocks(self, blocks: Sequence[Any], codes: range, workspace: dict[str, Any]) -> None:
        counts, items = self.database.counts, self.database.items
        if "paths" not in workspace:
            workspace["paths"] = PathSearch(workspace["state"])
        workspace["paths"].mine_paths(PathCursors(blocks), counts, items, codes.start, codes.stop)

    def count_codes(self, shard: np.ndarray, required_codes: Sequence[int]) -> np.ndarray:
        baskets = self._select_baskets(shard, required_codes)
        return np.bincount(baskets.items, minlength=self.database.code_count)

    def project_shard(
        self, shard: np.ndarray, required_codes: Sequence[int], child: Representation, codes: range
    ) -> Iterator[np.ndarray]:
        baskets = self._select_baskets(shard, required_codes)
        return (projected for _, projected in child.split_chunk(baskets, [codes.start, codes.stop]))

    def compute_max_block_bytes(self, shard_bytes: int, codes: range) -> float:
        entry_bytes = self._compute_entry_bytes(codes.start, codes.stop)
        return shard_bytes * self._code_type.itemsize + entry_bytes

    def estimate_shard_bytes(self, start: Any, stop: Any) -> Any:
        database = self.database
        density = database.occurrence_count / database.basket_count / database.code_count
        # The fraction of deltas that exceed one byte, if the codes of a path are uniform.
        escaped_fraction = np.exp(-255 * density)
        bytes_per_code = 1 + escaped_fraction * self._code_type.itemsize
        return self._estimate_path_size(start, stop) * bytes_per_code

    def estimate_block_bytes(self, start: Any, stop: Any) -> Any:
        path_bytes = self._estimate_path_size(start, stop) * self._code_type.itemsize
        return path_bytes + self._compute_entry_bytes(start, stop)

    def estimate_replica_bytes(self, rank_count: int) -> float:
        path_size = self.database.occurrence_count + self.database.basket_count
        entry_bytes = self._compute_entry_bytes(0, self.database.allowed_count)
        return path_size * self._code_type.itemsize + entry_bytes / rank_count

    def estimate_costs(self) -> np.ndarray:
        return np.diff(self._cumulative_base_sizes[: self.database.allowed_count + 1])

    @cached_property
    def _code_type(self) -> np.dtype:
        return np.dtype(np.uint16 if self.database.code_count < 1 << 16 else np.uint32)

    @cached_property
    def _cumulative_base_sizes(self) -> np.ndarray:
        """Element i estimates the total length of the conditional bases of the codes below i."""
        database, cumulative = self.database, self.database.cumulative_counts
        occurrences = cumulative[-1] if database.needs_full_paths else cumulative[:-1]
        path_lengths = database.length_dispersion * occurrences / database.basket_count + 2
        return np.cumsum(np.append(0, database.counts * path_lengths))

    def _estimate_path_size(self, start: Any, stop: Any) -> Any:
        """Estimate the total length of the paths that the group `start` to `stop` needs."""
        database, base_sizes = self.database, self._cumulative_base_sizes
        occurrences = database.cumulative_counts[-1 if database.needs_full_paths else stop]
        return np.minimum(occurrences + database.basket_count, base_sizes[stop] - base_sizes[start])

    def _compute_entry_bytes(self, start: Any, stop: Any) -> Any:
        cumulative = self.database.cumulative_counts
        return _ENTRY_BYTES * (cumulative[stop] - cumulative[start])

    def _split_offsets(self, chunk: Baskets, boundaries: Sequence[int]) -> Iterator[np.ndarray]:
        """Yield the offsets of batches of baskets that stay small when copied to their groups."""
        lengths, cumulative = np.diff(chunk.offsets), self.database.cumulative_counts
        fraction = (cumulative[boundaries[-1]] - cumulative[boundaries[0]]) / cumulative[-1]
        copy_size = min(fraction * (lengths @ lengths), (len(boundaries) - 1) * len(chunk.items))
        ends = np.linspace(0, len(chunk.items), int(copy_size // _MAX_BATCH_CODES) + 2)
        rows = sorted(set(np.searchsorted(chunk.offsets, ends.astype(np.int64)).tolist()))
        return (chunk.offsets[start : stop + 1] for start, stop in pairwise(rows))

    def _build_paths(self, offsets: np.ndarray, items: np.ndarray, sort: bool) -> np.ndarray:
        paths = np.empty(offsets[-1] - offsets[0] + len(offsets) + PATH_PADDING, self._code_type)
        size = write_paths(offsets, items, self.database.code_of, paths, sort)
        paths.resize(size + PATH_PADDING, refcheck=False)
        paths[size:] = 0
        return paths

    def _decode_shards(self, shards: Sequence[np.ndarray]) -> np.ndarray:
        start = sum(map(len, shards))
        paths = allocate(start + PATH_PADDING, self._code_type)
        paths[start:] = 0
        for shard in shards:
            start = decode_paths(shard, paths[:start])
        return paths[start:]

    def _build_block(self, paths: np.ndarray, codes: np.ndarray) -> PathBlock:
        """Index `paths` by those of `codes` that occur in them."""
        full_paths = self.database.needs_full_paths
        entry_counts = count_entries(paths[:-PATH_PADDING], full_paths, self.database.code_count)
        codes = codes[entry_counts[codes] > 0]
        starts = np.ones(len(codes) + 1, np.uint32)  # Entry 0 is a dummy.
        starts[1:] += np.cumsum(entry_counts[codes], dtype=np.uint32)
        cursors = np.zeros(len(entry_counts) + 1, np.uint32)
        cursors[1:][codes] = starts[:-1]
        entries = allocate(int(starts[-1]) + PATH_PADDING, np.uint32)
        entries[-PATH_PADDING:] = 0
        index_paths(paths[:-PATH_PADDING], full_paths, cursors, entries)
        return PathBlock(paths, codes, starts, entries)

    def _select_baskets(self, shard: np.ndarray, required_codes: Sequence[int]) -> Baskets:
        is_required = np.zeros(self.database.code_count, np.uint8)
        is_required[list(required_codes)] = 1
        paths = self._decode_shards([shard])[:-PATH_PADDING]
        return Baskets(0, 0, *filter_paths(paths, is_required, len(required_codes)))
