"""AprioriTid (Agrawal and Srikant, 1994): each level is counted in the previous level's lists."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, cast

import numpy as np

from freeride import Baskets, Data, Group, Groups, Into, Keep, Pass, Resources, Steps, Sum, hookimpl
from freeride_plugins._utils.bitmaps.basket_index import BasketIndex, ItemEncoding
from freeride_plugins._utils.bitmaps.trie import CandidateTrie, TrieLevel
from freeride_plugins.apriori.chunk_blocks import ChunkBlocks
from freeride_plugins.apriori.itemset_trie import compute_root_offsets
from freeride_plugins.apriori.kernels.tid_lists import (
    TILE_BASKETS,
    build_next_lists,
    build_pair_lists,
    count_in_lists,
)
from freeride_plugins.apriori.levelwise import LevelwiseMiner, grow_trie
from freeride_plugins.apriori.scanner import Scanner
from freeride_plugins.apriori.search_trie import SearchTrie
from freeride_plugins.associations import Search, SearchResult

#: The root and row length of each tile, and the rows of all tiles. See kernels/tid_lists.pyx.
type TidLists = tuple[np.ndarray, np.ndarray, np.ndarray]

# Lists can grow a thousandfold, so they are split into parts that can spill separately.
_MAX_PART_BYTES = 1 << 20
_KEY_MULTIPLIER, _KEY_MODULUS = 1_000_003, 1 << 62


@dataclass(kw_only=True)
class AprioriTid(LevelwiseMiner):
    """Frequent itemsets and rules, reading the input once.

    Later passes count in lists of the frequent itemsets that each basket contains. The lists can be
    far larger than the input; what exceeds the memory budget spills to scratch.
    """

    def count_items(self, data: Data) -> Steps[tuple[np.ndarray, Any]]:
        into = {"counts": Sum(len(data.items or ())), "baskets": Keep()}
        total = yield Pass(_CountAndKeep(), into, ChunkBlocks(data), "count items", brief=True)
        return total.counts, total.baskets

    def search(self, search: Search) -> Steps[SearchResult]:
        trie = SearchTrie(search)
        yield from grow_trie(_ListScanner(trie, search.data, search.first, caches_indexes=True))
        return (yield from trie.report_itemsets())


class _CountAndKeep:
    @hookimpl
    def local_reduce(self, chunk: Baskets, into: Into) -> None:
        into.counts.add(chunk.items)
        into.baskets.add(chunk)


class _ListScanner(Scanner):
    """Its `work` is the lists of level `list_depth`. Those of level 1 are the baskets."""

    list_depth = 1

    def run_count_pass(self, candidates: TrieLevel, is_whole_level: bool) -> Steps[np.ndarray]:
        trie, levels = self.trie, self.trie.levels
        if len(levels) == 1:
            return (yield from super().run_count_pass(candidates, is_whole_level=False))
        into: dict[str, Any] = {"counts": Sum(len(candidates))}
        root_sizes, can_grow = None, False
        if self.list_depth < len(levels):
            root_sizes = _compute_root_sizes(levels[:-1]), _compute_root_sizes(levels)
            can_grow = self.list_depth == 1 or bool(np.any(root_sizes[1] > root_sizes[0]))
            into["lists"] = Groups() if can_grow else Keep()
        reducer = _CountInLists(
            trie.encoding, [*levels, candidates], root_sizes, can_grow, trie.resources
        )
        brief = trie.is_brief_pass(len(candidates))
        total = yield Pass(reducer, into, self.work, f"level {len(levels) + 1}", brief)
        if root_sizes is not None:
            self.work, self.list_depth = total.lists, len(levels)
        return total.counts


@dataclass(frozen=True)
class _CountInLists:
    encoding: ItemEncoding
    levels: CandidateTrie
    #: If the lists are one level behind: each root's itemsets in that level and in the next.
    root_sizes: tuple[np.ndarray, np.ndarray] | None
    #: Whether the new lists can be larger than the old, so that they are split under new keys.
    can_grow: bool
    resources: Resources

    @hookimpl
    def local_reduce(self, chunk: Group, into: Into) -> None:
        for part in chunk.parts:
            for index, tid_lists in enumerate(self._update_lists(part, into.cancel)):
                count_in_lists(tid_lists, self.levels, into.counts, into.cancel)
                if self.can_grow:
                    key = (chunk.index * _KEY_MULTIPLIER + index) % _KEY_MODULUS
                    into.lists.add(key, tid_lists)
                elif self.root_sizes is not None:
                    into.lists.add(tid_lists)

    def _update_lists(
        self, part: Baskets | BasketIndex | TidLists, cancel: np.ndarray
    ) -> Iterator[TidLists]:
        """Yield the lists of the candidates' parents for the baskets of `part`."""
        if self.root_sizes is None:
            yield cast(TidLists, part)
            return
        old_sizes, new_sizes = self.root_sizes
        if isinstance(part, tuple):
            roots, word_counts, bitmaps = part
            offsets = np.append(0, np.cumsum(old_sizes[roots] * word_counts))
            for start, stop in self._split_tiles(8 * new_sizes[roots] * word_counts):
                rows = bitmaps[offsets[start] : offsets[stop]]
                old_lists = roots[start:stop], word_counts[start:stop], rows
                yield build_next_lists(old_lists, self.levels[:-1], new_sizes, cancel)
        else:
            index = part if isinstance(part, BasketIndex) else self.encoding.build_index(part)
            tiles = roots, _, basket_counts = plan_tiles(index, self.levels)
            for start, stop in self._split_tiles(new_sizes[roots] * (basket_counts // 8 + 8)):
                yield build_pair_lists(index, self.levels, *(array[start:stop] for array in tiles))

    def _split_tiles(self, tile_bytes: np.ndarray) -> Iterable[tuple[int, int]]:
        """Return the range of tiles for each part; none if all tiles are empty."""
        self.resources.require(
            int(tile_bytes.max(initial=0)) * self.resources.threads,  # A tile cannot be split.
            f"Listing the itemsets of {len(self.levels) - 1} items in each basket",
            "Run apriori, which keeps no lists",
        )
        part_bytes = min(self.resources.count_fitting(1, per_thread=True), _MAX_PART_BYTES)
        total_bytes = int(tile_bytes.sum())
        if not self.can_grow or total_bytes <= 2 * part_bytes:
            return [(0, len(tile_bytes))] if total_bytes else []
        part_offsets = np.arange(0, total_bytes, part_bytes)
        starts = np.searchsorted(np.cumsum(tile_bytes), part_offsets, "right")
        return pairwise([*np.unique(starts).tolist(), len(tile_bytes)])


def plan_tiles(
    index: BasketIndex, levels: CandidateTrie
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the root, the first suffix and the basket count of each tile."""
    tile_counts = -(-np.diff(index.offsets) // TILE_BASKETS) * (np.diff(levels[1].offsets) > 0)
    roots = np.repeat(np.arange(len(tile_counts)), tile_counts)
    first_tiles = np.cumsum(tile_counts) - tile_counts
    starts = index.offsets[roots] + (np.arange(len(roots)) - first_tiles[roots]) * TILE_BASKETS
    return roots, starts, np.minimum(index.offsets[roots + 1] - starts, TILE_BASKETS)


def _compute_root_sizes(levels: Sequence[TrieLevel]) -> np.ndarray:
    """Return the number of itemsets of the last level below each root."""
    *_, offsets = compute_root_offsets(levels)
    return np.diff(offsets)
