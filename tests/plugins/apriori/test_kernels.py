"""The kernels of the Apriori family, against naive implementations and textbook examples."""

import os
import signal
import subprocess
import sys
from itertools import combinations

import numpy as np
import pytest
from support.itemset_oracle import BruteForceOracle

from freeride import Baskets, Resources
from freeride.reduction.cells import Cells, surrender
from freeride.simd import get_supported_levels
from freeride_plugins._utils.bitmaps.basket_index import ItemEncoding
from freeride_plugins._utils.bitmaps.kernels.counting import count_candidates
from freeride_plugins._utils.bitmaps.trie import TrieLevel
from freeride_plugins.apriori.apriori_tid import plan_tiles
from freeride_plugins.apriori.in_memory import NOT_CANCELLED
from freeride_plugins.apriori.itemset_trie import ItemsetTrie
from freeride_plugins.apriori.kernels.candidates import generate_candidates
from freeride_plugins.apriori.kernels.tid_lists import build_next_lists, build_pair_lists
from freeride_plugins.apriori.level import CountedLevel
from freeride_plugins.apriori.sparse_pairs import find_pairs_in_memory
from freeride_plugins.apriori.trie_operations import merge_tries, recode_trie


def compute_downward_closure(itemsets):
    return {
        subset
        for items in itemsets
        for length in range(1, len(items) + 1)
        for subset in combinations(items, length)
    }


def with_zero_counts(level):
    return CountedLevel.from_counts(level, np.zeros(len(level), np.int64))


def build_levels(itemsets, item_count):
    levels = [with_zero_counts(TrieLevel.from_item_count(item_count))]
    parents = [(item,) for item in range(item_count)]
    while children := sorted(items for items in itemsets if len(items) == len(levels) + 1):
        parent_indexes = {items: index for index, items in enumerate(parents)}
        keys = np.array([parent_indexes[items[:-1]] << 32 | items[-1] for items in children])
        levels.append(with_zero_counts(TrieLevel.from_keys(keys, len(parents))))
        parents = children
    return levels


def list_last_level(levels):
    itemsets = [()]
    for level in levels:
        parents = level.repeat_for_children(np.arange(len(itemsets)))
        pairs = zip(parents, level.items.tolist(), strict=True)
        itemsets = [(*itemsets[parent], item) for parent, item in pairs]
    return itemsets


def list_candidates(levels, start=0, batch_size=10**6):
    offsets, items, stop = generate_candidates(levels, start, batch_size)
    return list_last_level([*levels, TrieLevel(offsets, items)]), stop


def build_index(baskets, item_count):
    offsets = np.cumsum([0, *map(len, baskets)])
    chunk = Baskets(0, 0, offsets, np.concatenate(baskets).astype(np.int32))
    return ItemEncoding(np.arange(item_count, dtype=np.int32), item_count).build_index(chunk)


def generate_itemsets(seed, count, length, item_count):
    rng = np.random.default_rng(seed)
    return [tuple(sorted(rng.choice(item_count, length, False).tolist())) for _ in range(count)]


def test_textbook_candidates():
    a, b, c, d, e = range(5)
    triples = [(a, b, c), (a, b, d), (a, c, d), (a, c, e), (b, c, d)]
    candidates, _ = list_candidates(build_levels(compute_downward_closure(triples), 5))
    assert candidates == [(a, b, c, d)]


@pytest.mark.parametrize("length", [2, 3, 4, 5])
@pytest.mark.parametrize("batch_size", [7, 10**6])
def test_join_and_prune_in_batches(length, batch_size):
    frequent = compute_downward_closure(generate_itemsets(length, 40 * length, length, 11))
    expected = [
        items
        for items in combinations(range(11), length + 1)
        if frequent >= set(combinations(items, length))
    ]
    levels, candidates, start = build_levels(frequent, 11), [], 0
    while start < len(levels[-1]):
        batch, start = list_candidates(levels, start, batch_size)
        assert len(batch) < batch_size + 11
        candidates += batch
    assert candidates == expected != []


@pytest.mark.parametrize("basket_count", [1, 65, 129, 700, 40_000])
@pytest.mark.parametrize("length", [2, 3, 4])
def test_count_candidates(basket_count, length):
    probabilities = [0.14, 0.5, 0.05, 0.15, 0.01, 0.4, 0.8, 0.9, 0.6]
    matrix = np.random.default_rng(basket_count).random((basket_count, 9)) < probabilities
    index = build_index([np.flatnonzero(row)[::-1] for row in matrix], 9)
    itemsets = [*generate_itemsets(0, 12, length, 9), tuple(range(9 - length, 9))]
    levels = build_levels(compute_downward_closure(itemsets), 9)
    counts = Cells((len(levels[-1]),), "sum", False, "replication")
    count_candidates(index, levels, counts, 0, NOT_CANCELLED)
    expected = [matrix[:, items].all(axis=1).sum() for items in list_last_level(levels)]
    assert surrender(counts).tolist() == expected


@pytest.mark.parametrize("min_count", [1, 2, 5])
@pytest.mark.parametrize("item_step", [1, 3000])
def test_sparse_pairs(min_count, item_step):
    baskets = [[item * item_step for item in items] for items in generate_itemsets(0, 300, 4, 30)]
    item_count = 30 * item_step
    encoding = ItemEncoding(np.empty(0), item_count)
    trie = ItemsetTrie(encoding, 300, min_count, 2, Resources(1, 1, 0, 0))
    item_counts = np.bincount(np.ravel(baskets), minlength=item_count)
    trie.append_level(CountedLevel.from_item_counts(item_counts))
    indexes = [build_index(part, item_count) for part in (baskets[:99], baskets[99:])]
    level = find_pairs_in_memory(trie, indexes)
    pairs = map(frozenset, list_last_level([*trie.levels, level]))
    expected = BruteForceOracle(baskets).find_itemsets(min_count, min_length=2, max_length=2)
    assert dict(zip(pairs, level.counts, strict=True)) == expected


def test_count_outside_a_pass_can_be_interrupted():
    basket_count, item_count = 50_000, 40
    index = build_index([np.arange(item_count)] * basket_count, item_count)
    levels = build_levels([], item_count)
    for _ in range(5):
        offsets, items, _ = generate_candidates(levels, 0, 10**7)
        levels.append(with_zero_counts(TrieLevel(offsets, items)))
    counts = Cells((len(levels[-1]),), "sum", False, "replication")
    handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
    with pytest.raises(KeyboardInterrupt):
        count_candidates(index, levels, counts, 0, NOT_CANCELLED)
    signal.signal(signal.SIGVTALRM, handler)
    assert surrender(counts)[[0, -1]].tolist() == [basket_count, 0]


def test_textbook_tid_lists():
    baskets = {100: [1, 3, 4], 200: [2, 3, 5], 300: [1, 2, 3, 5], 400: [2, 5]}
    levels = build_levels({*combinations([1, 2, 3, 5], 2), (2, 3, 5)}, 6)
    index = build_index(list(baskets.values()), 6)

    def group_by_tid(tid_lists, itemsets):
        itemsets_by_tid = {}
        for items, bitmap in zip(itemsets, tid_lists[2].tolist(), strict=True):
            for bit, tid in enumerate(tid for tid in baskets if items[0] in baskets[tid]):
                if bitmap >> bit & 1:
                    itemsets_by_tid.setdefault(tid, []).append("".join(map(str, items)))
        return itemsets_by_tid

    pair_lists = build_pair_lists(index, levels, *plan_tiles(index, levels))
    assert group_by_tid(pair_lists, list_last_level(levels[:2])) == {
        100: ["13"],
        200: ["23", "25", "35"],
        300: ["12", "13", "15", "23", "25", "35"],
        400: ["25"],
    }
    triple_lists = build_next_lists(pair_lists, levels, np.array([0, 0, 1, 0, 0, 0]), NOT_CANCELLED)
    assert group_by_tid(triple_lists, list_last_level(levels)) == {200: ["235"], 300: ["235"]}


def test_merge_and_recode_tries():
    left = compute_downward_closure(generate_itemsets(1, 9, 4, 12))
    right = compute_downward_closure(generate_itemsets(2, 30, 3, 12))
    codes = np.array([3, 9, -1, 0, 7, 1, 10, 2, 8, 5, 4, 6], np.int32)
    levels = recode_trie(merge_tries(build_levels(left, 12), build_levels(right, 12)), codes, 11)
    expected = {tuple(sorted(codes[list(items)])) for items in left | right if 2 not in items}
    assert {items for depth in range(1, 5) for items in list_last_level(levels[:depth])} == expected


@pytest.mark.parametrize("level", get_supported_levels()[:-1])
def test_lower_vector_levels(level):
    script = """
import freeride, numpy as np
matrix = np.random.default_rng(0).random((3000, 14)) < np.linspace(0.03, 0.7, 14)
baskets = [np.flatnonzero(row).tolist() for row in matrix]
for miner in "fpgrowth", "apriori", "apriori-tid":
    counts = freeride.run(miner, baskets, min_count=3).to_arrow()["count"].to_pylist()
    print(len(counts), sum(counts))
"""
    environment = os.environ | {"FREERIDE_VECTOR": level}
    lines = subprocess.check_output([sys.executable, "-c", script], env=environment).splitlines()
    assert len(lines) == 3
    assert len(set(lines)) == 1
