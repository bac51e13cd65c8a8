"""Finds the frequent pairs among so many items that only the pairs that occur can be counted.

Each occurrence is a key, `root * item_count + item`. Keys are shuffled into groups by root, and
each group is sorted. If they would spill, a pass first counts them by hash bucket: a pair in an
infrequent bucket cannot be frequent.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal

import numpy as np

from freeride import Data, Groups, Into, Keep, Pass, Steps, Sum, Task, Tasks, Totals, hookimpl
from freeride_plugins._utils.bitmaps.basket_index import BasketIndex
from freeride_plugins._utils.bitmaps.trie import TrieLevel
from freeride_plugins.apriori.chunk_blocks import ChunkBlocks
from freeride_plugins.apriori.itemset_trie import ItemsetTrie
from freeride_plugins.apriori.kernels.candidates import OPEN
from freeride_plugins.apriori.kernels.pair_keys import write_pair_keys
from freeride_plugins.apriori.level import CountedLevel

#: Ascending distinct keys, and the count of each.
type KeyCounts = tuple[np.ndarray, np.ndarray]
type PairFilter = Literal["auto", "hash", "none"]

_KEY_BUFFER_SIZE = 1 << 19
_MAX_GROUP_KEYS = 1 << 20
# Includes the copies that sorting and counting make.
_BYTES_PER_KEY = 64
# Each block adds a part to each group, whose metadata stays in memory even if the part spills.
_BYTES_PER_PART = 300


def find_frequent_buckets(
    trie: ItemsetTrie, data: Data, scan_indexes: Callable[..., Steps[Totals]], bucket_count: int
) -> Steps[tuple[np.ndarray, int]]:
    """Return a mask of the frequent buckets, `key % bucket_count`, and their total count."""
    total = yield from scan_indexes(_count_buckets, {"buckets": Sum(bucket_count)}, "hash pairs")
    is_frequent_bucket = total.buckets >= trie.min_count
    key_count = int(total.buckets[is_frequent_bucket].sum())
    data.tally("pairs_filtered", int(total.buckets.sum()) - key_count)
    return is_frequent_bucket, key_count


def find_pairs_by_passes(
    trie: ItemsetTrie,
    data: Data,
    scan_indexes: Callable[..., Steps[Totals]],
    pair_filter: PairFilter,
) -> Steps[CountedLevel]:
    """Return level 2 of `trie`. `scan_indexes` is the method of a `Scanner` over `data`."""
    resources, item_count = data.resources, trie.encoding.item_count
    key_count, is_frequent_bucket = trie.expected_pair_occurrences, None
    bucket_count = trie.batch_size | 1
    would_spill = not resources.fits_in_cache(4 * key_count)
    is_filter_useful = would_spill and key_count < bucket_count * trie.min_count
    if pair_filter == "hash" or (pair_filter == "auto" and is_filter_useful):
        is_frequent_bucket, key_count = yield from find_frequent_buckets(
            trie, data, scan_indexes, bucket_count
        )

    max_part_count = resources.count_fitting(_BYTES_PER_PART, fraction=1 / 4)
    max_group_count = max_part_count // ChunkBlocks(data).blocks_per_rank
    group_count = min(_compute_group_count(trie, key_count), max_group_count)
    group_count = max(group_count, resources.threads * resources.ranks)
    sort_capacity = _compute_sort_capacity(trie)
    tolerance = min(max(sort_capacity // _MAX_GROUP_KEYS, 2), 8)
    while True:
        shuffle = _ShuffleKeys(group_count, is_frequent_bucket)
        total = yield from scan_indexes(shuffle, {"keys": Groups()}, "list pairs", version=1)
        # A few long baskets can contain far more pairs than expected.
        key_count = total.keys.nbytes // _select_key_type(item_count).itemsize
        required_count = min(_compute_group_count(trie, key_count), item_count, max_group_count)
        if required_count <= tolerance * group_count:
            break
        group_count = required_count
        del total

    groups = range(group_count)
    tasks = Tasks(groups, beside=total.keys, keys=groups, most_loaded=0)
    max_distinct_keys = min(key_count, item_count**2 // 2) // group_count
    sweep_count = 1 << (max_distinct_keys // (2 * sort_capacity)).bit_length()
    total = yield Pass(_CountGroups(trie, sweep_count), {"pairs": Keep()}, tasks, "level 2")
    trie.require_capacity(total.pairs.nbytes // 16)
    return _build_level(trie, total.pairs)


def find_pairs_in_memory(trie: ItemsetTrie, indexes: Sequence[BasketIndex]) -> CountedLevel:
    """Return level 2 of `trie`, counted in `indexes`."""
    group_count, results = _compute_group_count(trie, trie.expected_pair_occurrences), []
    for group in range(group_count):
        parts = (keys for index in indexes for keys in _iterate_keys(index, group, group_count))
        results.append(_find_frequent_keys(trie, parts))
        trie.require_capacity(sum(len(counts) for _, counts in results))
    return _build_level(trie, results)


def _compute_sort_capacity(trie: ItemsetTrie) -> int:
    """Return the number of keys that one thread can sort at once."""
    return trie.resources.count_fitting(_BYTES_PER_KEY, per_thread=True)


def _compute_group_count(trie: ItemsetTrie, key_count: float) -> int:
    return max(1, math.ceil(key_count / min(_compute_sort_capacity(trie), _MAX_GROUP_KEYS)))


def _select_key_type(item_count: int) -> np.dtype:
    return np.dtype(np.uint32 if item_count <= 1 << 16 else np.uint64)


def _iterate_keys(index: BasketIndex, root: int = 0, root_step: int = 1) -> Iterator[np.ndarray]:
    """Yield arrays with a key for each pair in each basket, for every `root_step`-th root."""
    item_count, suffix = len(index.offsets) - 1, 0
    buffer = np.empty(_KEY_BUFFER_SIZE + item_count, _select_key_type(item_count))
    while root < item_count:
        size, root, suffix = write_pair_keys(index, root, root_step, suffix, buffer)
        if size:
            yield buffer[:size].copy()


def _find_frequent_keys(trie: ItemsetTrie, parts: Iterable[np.ndarray]) -> KeyCounts:
    """Count the keys of `parts` in batches: one common root can have more than fit in memory.

    Such keys repeat often, so their merged counts stay small.
    """
    pending: list[np.ndarray] = []
    merged, pending_size, max_pending_size = None, 0, 2 * _compute_sort_capacity(trie)
    for part in parts:
        pending.append(part)
        pending_size += len(part)
        if pending_size > max_pending_size:
            merged, pending_size = _merge_counts(merged, _count_keys(pending, 1)), 0
    if merged is None:
        return _count_keys(pending, trie.min_count)
    keys, counts = _merge_counts(merged, _count_keys(pending, 1))
    return keys[counts >= trie.min_count], counts[counts >= trie.min_count]


def _merge_counts(left: KeyCounts | None, right: KeyCounts) -> KeyCounts:
    if left is None:
        return right
    (keys, counts), (right_keys, right_counts) = left, right
    indexes = np.searchsorted(keys, right_keys)
    is_new = keys.take(indexes, mode="clip") != right_keys
    counts[indexes[~is_new]] += right_counts[~is_new]
    indexes = indexes[is_new]
    return (
        np.insert(keys, indexes, right_keys[is_new]),
        np.insert(counts, indexes, right_counts[is_new]),
    )


def _count_keys(parts: list[np.ndarray], min_count: int) -> KeyCounts:
    """Return the keys that occur at least `min_count` times in `parts`, and clear `parts`."""
    keys = np.concatenate(parts or [np.empty(0, np.uint32)])
    parts.clear()
    keys.sort()
    # In a run of n equal keys, n - min_count + 1 equal the key at a distance of min_count - 1.
    shifted = keys[min_count - 1 :]
    repeated = shifted[shifted == keys[: len(shifted)]]
    is_run_start = np.ones(len(repeated), bool)
    np.not_equal(repeated[1:], repeated[:-1], out=is_run_start[1:])
    starts = np.flatnonzero(is_run_start)
    return repeated[starts].astype(np.int64), np.diff(starts, append=len(repeated)) + min_count - 1


def _build_level(trie: ItemsetTrie, results: Iterable[KeyCounts]) -> CountedLevel:
    """Keep the pairs that a join would generate: none with an item that is in every basket."""
    empty, item_count = np.empty(0, np.int64), trie.encoding.item_count
    keys, counts = map(np.concatenate, zip((empty, empty), *results, strict=True))
    # The root is the rarer item of a pair, so it suffices to test the other.
    states = trie.levels[0].states[keys % item_count]
    selected = np.flatnonzero(states == OPEN)
    order = selected[np.argsort(keys[selected])]
    roots, items = np.divmod(keys[order], item_count)
    level = TrieLevel.from_keys(roots << 32 | items, item_count)
    return CountedLevel.from_counts(level, counts[order])


def _count_buckets(index: BasketIndex, into: Into) -> BasketIndex:
    for keys in _iterate_keys(index):
        into.buckets.add(keys % into.buckets.size)
    return index


@dataclass(frozen=True)
class _ShuffleKeys:
    group_count: int
    is_frequent_bucket: np.ndarray | None

    def __call__(self, index: BasketIndex, into: Into) -> BasketIndex:
        for group in range(self.group_count):
            for keys in _iterate_keys(index, group, self.group_count):
                if into.cancel[0]:
                    return index
                if self.is_frequent_bucket is not None:
                    buckets = keys % len(self.is_frequent_bucket)
                    keys = keys[self.is_frequent_bucket[buckets]]
                into.keys.add(group, keys)
        return index


@dataclass(frozen=True)
class _CountGroups:
    trie: ItemsetTrie
    #: A power of two. So that its counts fit, a group is read this often, split by low key bits.
    sweep_count: int

    @hookimpl
    def local_reduce(self, chunk: Task, into: Into) -> None:
        for sweep in range(self.sweep_count):
            parts = takewhile(lambda _: not into.cancel[0], chunk.parts)
            into.pairs.add(_find_frequent_keys(self.trie, self._select_keys(parts, sweep)))

    def _select_keys(self, parts: Iterable[np.ndarray], sweep: int) -> Iterator[np.ndarray]:
        for keys in parts:
            yield keys[keys & (self.sweep_count - 1) == sweep] if self.sweep_count > 1 else keys
