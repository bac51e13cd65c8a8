"""Apriori's candidate generation, with the join and prune steps in one traversal of the trie."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from freeride_plugins._utils.bitmaps.kernels.trie cimport (
    STATE_INFREQUENT,
    STATE_OPEN,
    STATE_PERFECT,
    LevelView,
    NodeRange,
    TrieView,
    find_child,
    find_descendants,
    get_children,
)

import numpy as np

INFREQUENT, PERFECT, OPEN = STATE_INFREQUENT, STATE_PERFECT, STATE_OPEN

cdef enum:
    SIGNAL_CHECK_NODES = 0x10000


cdef struct Join:
    const LevelView* levels
    int depth
    # subsets[d][i] is the node of the current path to depth d without its i-th item.
    int64_t subsets[MAX_DEPTH + 1][MAX_DEPTH]
    uint32_t* subset_counts  # by item: how many subsets of the current itemset it extends
    int64_t start, stop  # the parents to extend; `stop` is lowered when the batch is full
    int64_t* child_counts  # by parent
    int32_t* items
    int64_t size, batch_size, visit_count


cdef int traverse_subtree(Join* join, int depth, int64_t node) except -1 nogil:
    cdef const LevelView* child_level = &join.levels[depth + 1]
    cdef NodeRange leaves, children = get_children(join.levels, depth, node)
    cdef int64_t child
    cdef int i
    # The last child has no later sibling to join with, and so no descendants.
    for child in range(children.start, children.stop - 1):
        if child_level.states[child] != STATE_OPEN:
            continue
        leaves = find_descendants(join.levels, depth + 1, child, join.depth)
        if max(leaves.start, join.start) >= min(leaves.stop, join.stop):
            continue
        join.subsets[depth + 1][depth] = node
        for i in range(depth):
            join.subsets[depth + 1][i] = find_child(
                join.levels, depth - 1, join.subsets[depth][i], child_level.items[child]
            )
        if depth + 1 < join.depth:
            traverse_subtree(join, depth + 1, child)
            continue
        join_siblings(join, child, children.stop)
        join.visit_count += 1
        if join.visit_count % SIGNAL_CHECK_NODES == 0:
            with gil:
                PyErr_CheckSignals()
    return 0


cdef void join_siblings(Join* join, int64_t parent, int64_t sibling_stop) noexcept nogil:
    """Join `parent` with its later siblings, and prune the unions with an infrequent subset."""
    cdef const LevelView* level = &join.levels[join.depth]
    cdef uint32_t* subset_counts = join.subset_counts
    cdef uint32_t i, required = join.depth - 1
    cdef int64_t node, size = join.size
    cdef NodeRange children
    for node in range(parent + 1, sibling_stop):
        subset_counts[level.items[node]] = 0
    for i in range(required):
        children = get_children(join.levels, required, join.subsets[join.depth][i])
        for node in range(children.start, children.stop):
            subset_counts[level.items[node]] += level.states[node] != STATE_INFREQUENT
    for node in range(parent + 1, sibling_stop):
        join.items[size] = level.items[node]
        size += (subset_counts[level.items[node]] == required) & (level.states[node] == STATE_OPEN)
    join.child_counts[parent] = size - join.size
    join.size = size
    if size >= join.batch_size:
        join.stop = parent + 1


def generate_candidates(levels, int64_t start, int64_t batch_size):
    """Extend the last level's itemsets from index `start` until there are `batch_size` candidates.

    Returns the `offsets` and `items` of their level, and the `start` of the next batch.
    """
    cdef TrieView trie = TrieView(levels)
    if trie.depth >= MAX_DEPTH:
        raise ValueError(f"A trie of frequent itemsets has at most {MAX_DEPTH} levels.")
    last_level = levels[trie.depth - 1]
    sibling_counts = np.diff(last_level.offsets)
    capacity = min(batch_size, int(sibling_counts @ sibling_counts) // 2) + trie.item_count + 1
    offsets, items = np.zeros(len(last_level) + 1, np.int64), np.empty(capacity, np.int32)
    cdef int64_t[::1] offset_view = offsets
    cdef int32_t[::1] item_view = items
    cdef uint32_t[::1] subset_counts = np.zeros(trie.item_count + 1, np.uint32)
    cdef Join join
    join.levels, join.depth, join.subset_counts = trie.levels, trie.depth, &subset_counts[0]
    join.start, join.stop, join.batch_size = start, len(last_level), batch_size
    join.child_counts, join.items = &offset_view[0] + 1, &item_view[0]
    join.size = join.visit_count = 0
    with nogil:
        traverse_subtree(&join, 0, 0)
    return np.cumsum(offsets, out=offsets), items[: join.size], join.stop


def filter_frequent(candidates, const int64_t[::1] counts, int64_t min_count):
    """Return the `offsets`, `items` and `counts` of the `candidates` that reach `min_count`."""
    cdef const int64_t[::1] offsets = candidates.offsets
    cdef const int32_t[::1] items = candidates.items
    cdef Py_ssize_t parent, i, size = 0
    for i in range(counts.shape[0]):
        size += counts[i] >= min_count
    offset_array = np.zeros(len(offsets), np.int64)
    item_array, count_array = np.empty(size + 1, np.int32), np.empty(size + 1, np.int64)
    cdef int64_t[::1] kept_offsets = offset_array, kept_counts = count_array
    cdef int32_t[::1] kept_items = item_array
    size = 0
    with nogil:
        for parent in range(offsets.shape[0] - 1):
            for i in range(offsets[parent], offsets[parent + 1]):
                kept_items[size], kept_counts[size] = items[i], counts[i]
                size += counts[i] >= min_count
            kept_offsets[parent + 1] = size
    return offset_array, item_array[:size], count_array[:size]


def copy_partial_counts(
    old_level,
    const uint8_t[::1] old_remaining,
    const int64_t[::1] old_parents,
    new_level,
    uint8_t[::1] new_remaining,
):
    """Copy the count and `old_remaining` of each itemset of `old_level` that is in `new_level`.

    `old_parents` has the old index of each parent of `new_level`, or -1. Returns the same for
    the itemsets of `new_level`.
    """
    cdef const int64_t[::1] old_offsets = old_level.offsets, old_counts = old_level.counts
    cdef const int64_t[::1] offsets = new_level.offsets
    cdef const int32_t[::1] old_items = old_level.items, items = new_level.items
    index_array = np.full(len(new_level), -1, np.int64)
    cdef int64_t[::1] old_indexes = index_array, counts = new_level.counts
    cdef int64_t parent, i, old, stop
    with nogil:
        for parent in range(old_parents.shape[0]):
            if old_parents[parent] < 0:
                continue
            old, stop = old_offsets[old_parents[parent]], old_offsets[old_parents[parent] + 1]
            for i in range(offsets[parent], offsets[parent + 1]):
                while old < stop and old_items[old] < items[i]:
                    old += 1
                if old < stop and old_items[old] == items[i]:
                    old_indexes[i] = old
                    counts[i], new_remaining[i] = old_counts[old], old_remaining[old]
                    old += 1
    return index_array


def find_nodes(levels, const int32_t[:, :] itemsets):
    """Return the node of each row of `itemsets`. Each row must ascend and be in the trie."""
    cdef TrieView trie = TrieView(levels)
    node_array = np.zeros(itemsets.shape[0], np.int64)
    cdef int64_t[::1] nodes = node_array
    cdef Py_ssize_t row
    cdef int depth
    with nogil:
        for row in range(itemsets.shape[0]):
            for depth in range(itemsets.shape[1]):
                nodes[row] = find_child(trie.levels, depth, nodes[row], itemsets[row, depth])
    return node_array
