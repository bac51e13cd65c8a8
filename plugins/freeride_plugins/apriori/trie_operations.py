"""Operations on whole tries, with which Partition merges its local results."""

from collections.abc import Sequence
from itertools import pairwise, zip_longest

import numpy as np

from freeride_plugins._utils.bitmaps.trie import TrieLevel
from freeride_plugins.apriori.itemset_trie import ItemsetTrie
from freeride_plugins.apriori.kernels.candidates import OPEN, find_nodes
from freeride_plugins.apriori.level import CountedLevel


def merge_tries(left: Sequence[TrieLevel], right: Sequence[TrieLevel]) -> list[TrieLevel]:
    """Return the union of two tries that have the same first level."""
    levels = [left[0]]
    merged_indexes = [np.arange(len(left[0]))] * 2
    for sources in zip_longest(left[1:], right[1:]):
        source_keys = [
            np.empty(0, np.int64) if source is None else source.compute_keys(parent_indexes)
            for source, parent_indexes in zip(sources, merged_indexes, strict=True)
        ]
        merged_keys = np.sort(np.concatenate(source_keys), kind="stable")
        merged_keys = merged_keys[np.diff(merged_keys, prepend=-1) > 0]
        merged_indexes = [np.searchsorted(merged_keys, keys) for keys in source_keys]
        levels.append(TrieLevel.from_keys(merged_keys, len(levels[-1])))
    return levels


def recode_trie(
    levels: Sequence[TrieLevel], new_codes: np.ndarray, item_count: int
) -> list[TrieLevel]:
    """Replace item i by `new_codes[i]`, and drop the itemsets that then contain -1.

    `levels` must contain every subset of their itemsets.
    """
    recoded, itemsets = [TrieLevel.from_item_count(item_count)], new_codes[:, None]
    for level in levels[1:]:
        parents = level.repeat_for_children(np.arange(len(itemsets)))
        itemsets = np.column_stack([itemsets[parents], new_codes[level.items]])
        kept = np.sort(itemsets[itemsets.min(axis=1) >= 0], axis=1)
        keys = np.sort(find_nodes(recoded, kept[:, :-1]) << 32 | kept[:, -1])
        recoded.append(TrieLevel.from_keys(keys, len(recoded[-1])))
    return recoded


def append_frequent_levels(trie: ItemsetTrie, candidates: Sequence[CountedLevel]) -> None:
    """Extend a `trie` of one level by the frequent `candidates`, which start at level 2.

    `candidates` must include every frequent itemset of their lengths.
    """
    trie_indexes = np.arange(len(trie.levels[0]))
    is_open = trie.levels[0].states == OPEN
    for previous, level in pairwise([trie.levels[0], *candidates]):
        parents = previous.repeat_for_children(np.arange(len(previous.offsets) - 1))
        siblings = previous.find_keys(level.repeat_for_children(parents) << 32 | level.items)
        # The trie holds an itemset only if it would have joined the two that generate it.
        is_joined = level.repeat_for_children(is_open) & is_open[siblings]
        is_selected = is_joined & (level.counts >= trie.min_count)
        keys = level.compute_keys(trie_indexes)[is_selected]
        selected = TrieLevel.from_keys(keys, len(trie.levels[-1]))
        trie.append_level(CountedLevel.from_counts(selected, level.counts[is_selected]))
        trie_indexes, is_open = np.cumsum(is_selected) - 1, is_selected.copy()
        is_open[is_selected] = trie.levels[-1].states == OPEN
