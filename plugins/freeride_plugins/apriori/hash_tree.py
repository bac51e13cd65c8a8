"""Support counting in the hash tree of Agrawal and Srikant, one basket at a time."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from freeride import Into, Steps, Sum
from freeride_plugins._utils.bitmaps.basket_index import BasketIndex
from freeride_plugins._utils.bitmaps.trie import CandidateTrie, TrieLevel
from freeride_plugins.apriori.kernels.subsets import count_subsets
from freeride_plugins.apriori.scanner import Scanner

_MAX_LEAF_SIZE = 8
_MIN_FANOUT = 64
# For each candidate: its share of the hash tables and of the arrays that build them.
_BYTES_PER_CANDIDATE = 128


@dataclass(frozen=True)
class HashTree:
    """An interior node at depth d hashes an itemset's item d. A leaf is a list of itemsets."""

    #: int32: a hash table for each interior node, with the root's first. At `item % fanout` it has
    #: an interior node, `~leaf` for a leaf, or 0 for no child.
    children: np.ndarray
    #: int64: leaf i holds `itemsets[leaf_offsets[i]:leaf_offsets[i + 1]]`.
    leaf_offsets: np.ndarray
    #: int32: a row of ascending items for each candidate.
    itemsets: np.ndarray
    #: The row of each of `itemsets` in the argument of `build`.
    source_rows: np.ndarray

    @classmethod
    def build(cls, itemsets: np.ndarray, fanout: int, max_leaf_size: int) -> Self:
        """Split each node of over `max_leaf_size` itemsets by their next item, if they have one."""
        row_count, length = itemsets.shape
        tables, leaf_sizes, leaf_rows = [], [], []
        # The rows that are below an interior node of this depth, and that node among those.
        rows, nodes, node_count = np.arange(row_count), np.zeros(row_count, np.int64), 1
        interior_count, leaf_count = 1, 0
        for depth in range(length):
            buckets = nodes * fanout + itemsets[rows, depth] % fanout
            order = np.argsort(buckets, kind="stable")
            rows = rows[order]
            used_buckets, sizes = np.unique(buckets[order], return_counts=True)
            is_split = sizes > (max_leaf_size if depth + 1 < length else row_count)
            split_indexes, leaf_indexes = np.cumsum(is_split) - 1, np.cumsum(~is_split) - 1
            table = np.zeros(node_count * fanout, np.int32)
            table[used_buckets] = np.where(
                is_split, interior_count + split_indexes, ~(leaf_count + leaf_indexes)
            )
            is_row_split = np.repeat(is_split, sizes)
            tables.append(table.reshape(node_count, fanout))
            leaf_sizes.append(sizes[~is_split])
            leaf_rows.append(rows[~is_row_split])
            rows, nodes = rows[is_row_split], np.repeat(split_indexes[is_split], sizes[is_split])
            node_count = int(np.count_nonzero(is_split))
            interior_count += node_count
            leaf_count += len(sizes) - node_count
        source_rows = np.concatenate(leaf_rows)
        leaf_offsets = np.cumsum(np.concatenate([[0], *leaf_sizes]))
        return cls(np.concatenate(tables), leaf_offsets, itemsets[source_rows], source_rows)


class HashTreeScanner(Scanner):
    """Counts candidates in a pass for each hash tree that fits the working memory."""

    def run_count_pass(self, candidates: TrieLevel, is_whole_level: bool) -> Steps[np.ndarray]:
        levels, resources = [*self.trie.levels, candidates], self.trie.resources
        candidate_bytes = _BYTES_PER_CANDIDATE + 8 * len(levels) + 20 * resources.threads
        max_size, item_count = resources.count_fitting(candidate_bytes), len(levels[0])
        counts = np.empty(len(candidates), np.int64)
        for start in range(0, len(candidates), max_size):
            indexes = np.arange(start, min(start + max_size, len(candidates)))
            # Short itemsets make a shallow tree, which needs wide nodes to keep its leaves small.
            fanout = max(int(len(indexes) ** (1 / len(levels))), _MIN_FANOUT)
            itemsets = _list_itemsets(levels, indexes)
            tree = HashTree.build(itemsets, min(fanout, item_count), _MAX_LEAF_SIZE)
            into = {"counts": Sum(len(indexes)), "comparisons": Sum(1)}
            total = yield from self.scan_indexes(_CountSubsets(tree), into, f"level {len(levels)}")
            counts[start + tree.source_rows] = total.counts
            self.data.tally("comparisons", int(total.comparisons[0]))
        return counts


def _list_itemsets(levels: CandidateTrie, indexes: np.ndarray) -> np.ndarray:
    """Return a row of items for each of `indexes` into the last of `levels`."""
    itemsets = np.empty((len(indexes), len(levels)), np.int32)
    for depth in reversed(range(len(levels))):
        itemsets[:, depth] = levels[depth].items[indexes]
        indexes = np.searchsorted(levels[depth].offsets, indexes, "right") - 1
    return itemsets


@dataclass(frozen=True)
class _CountSubsets:
    tree: HashTree

    def __call__(self, index: BasketIndex, into: Into) -> BasketIndex:
        item_count = len(index.offsets) - 1
        counts, comparison_count = count_subsets(self.tree, index.items, item_count, into.cancel)
        into.counts.add(..., counts)
        into.comparisons.add(0, comparison_count)
        return index
