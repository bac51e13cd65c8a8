"""Counts the supports of given itemsets in one pass."""

from dataclasses import dataclass

import numpy as np

from freeride import Baskets, Data, Into, Pass, Steps, Sum, hookimpl
from freeride_plugins._utils.bitmaps.basket_index import ItemEncoding
from freeride_plugins._utils.bitmaps.kernels.counting import count_candidates
from freeride_plugins._utils.bitmaps.trie import CandidateTrie, TrieLevel


def count_itemsets(
    data: Data, code_of: np.ndarray, offsets: np.ndarray, codes: np.ndarray, title: str
) -> Steps[np.ndarray]:
    """Return the number of baskets of `data` that contain each itemset.

    Itemset i is `codes[offsets[i]:offsets[i + 1]]`, ascending and not empty. `code_of` (int32) has
    the code of each item of `data`, or -1. Counting is fastest if rare items have low codes.
    """
    item_count = int(max(code_of.max(initial=0), codes.max(initial=0))) + 1
    levels, nodes = _build_trie(offsets, codes, item_count)
    first_cells = np.cumsum([0, 1, *map(len, levels)])  # by depth; cell 0 is the empty set's
    reducer = _CountTrie(ItemEncoding(code_of, item_count), levels, int(first_cells[-2]))
    total = yield Pass(reducer, {"counts": Sum(int(first_cells[-1]))}, data, title, version=1)
    return total.counts[first_cells[np.diff(offsets)] + nodes]


def _build_trie(
    offsets: np.ndarray, codes: np.ndarray, item_count: int
) -> tuple[CandidateTrie, np.ndarray]:
    """Return a trie of the itemsets, and each one's node in the level of its length."""
    starts, lengths = offsets[:-1], np.diff(offsets)
    levels, nodes = [TrieLevel.from_item_count(item_count)], codes[starts].astype(np.int64)
    rows, roots, pair_keys = np.arange(len(nodes)), np.arange(item_count), []
    for depth in range(1, max(lengths.max(initial=0), 2)):
        rows = rows[lengths[rows] > depth]
        items = codes[starts[rows] + depth]
        keys, nodes[rows] = np.unique(nodes[rows] << 32 | items, return_inverse=True)
        levels.append(TrieLevel.from_keys(keys, len(levels[-1])))
        roots = levels[-1].repeat_for_children(roots)
        pair_keys.append(roots << 32 | levels[-1].items)

    # `count_candidates` takes the items below a root from its pairs, so each of them needs a pair.
    keys = np.sort(np.concatenate(pair_keys))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    new_indexes = np.searchsorted(keys, pair_keys[0])
    levels[1] = TrieLevel.from_keys(keys, item_count)
    nodes[lengths == 2] = new_indexes[nodes[lengths == 2]]
    if len(levels) > 2:
        levels[2] = TrieLevel.from_keys(levels[2].compute_keys(new_indexes), len(keys))
    return levels, nodes


@dataclass(frozen=True)
class _CountTrie:
    encoding: ItemEncoding
    levels: CandidateTrie
    first_leaf_cell: int

    @hookimpl
    def local_reduce(self, chunk: Baskets, into: Into) -> None:
        index = self.encoding.build_index(chunk)
        into.counts.add(1 + np.arange(self.encoding.item_count), np.diff(index.offsets))
        count_candidates(
            index, self.levels, into.counts, self.first_leaf_cell, into.cancel, all_levels=True
        )
