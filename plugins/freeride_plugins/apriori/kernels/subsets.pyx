"""The subset function of a `HashTree`: finds the candidates that a basket contains."""

from libc.stdint cimport int32_t, int64_t

from freeride.reduction.cancel cimport cancelled

import numpy as np


cdef struct Traversal:
    const int32_t* children
    Py_ssize_t fanout
    const int64_t* leaf_offsets
    const int32_t* itemsets
    Py_ssize_t length  # of each candidate
    int64_t* counts
    int64_t comparison_count
    # The current basket. Its stamp marks its items, and the nodes that it has reached.
    int32_t* buckets
    Py_ssize_t basket_length
    int32_t stamp
    int32_t* item_stamps
    int32_t* node_stamps


cdef inline void count_leaf(Traversal* traversal, int32_t leaf) noexcept nogil:
    cdef int64_t start = traversal.leaf_offsets[leaf], stop = traversal.leaf_offsets[leaf + 1], row
    cdef const int32_t* itemset
    cdef Py_ssize_t i
    cdef int32_t mismatch
    for row in range(start, stop):
        itemset, mismatch = traversal.itemsets + row * traversal.length, 0
        for i in range(traversal.length):
            mismatch |= traversal.item_stamps[itemset[i]] ^ traversal.stamp
        traversal.counts[row] += mismatch == 0
    traversal.comparison_count += stop - start


cdef void visit_interior_node(
    Traversal* traversal, int32_t node, Py_ssize_t depth, Py_ssize_t start
) noexcept nogil:
    """Hash each item from index `start` on that enough items follow to complete a candidate."""
    cdef const int32_t* children = traversal.children + node * traversal.fanout
    cdef Py_ssize_t i
    cdef int32_t child
    for i in range(start, traversal.basket_length - (traversal.length - depth) + 1):
        child = children[traversal.buckets[i]]
        # A later item in the same bucket has fewer items after it, so it finds nothing new.
        if child == 0 or traversal.node_stamps[child] == traversal.stamp:
            continue
        traversal.node_stamps[child] = traversal.stamp
        if child < 0:
            count_leaf(traversal, ~child)
        else:
            visit_interior_node(traversal, child, depth + 1, i + 1)


def count_subsets(hash_tree, const int32_t[::1] baskets, int32_t sentinel, const int[::1] cancel):
    """Return the count of each of `hash_tree.itemsets`, and the number of comparisons made.

    `baskets` has the ascending items of each basket and then `sentinel`, the number of items.
    """
    cdef const int32_t[:, ::1] children = hash_tree.children, itemsets = hash_tree.itemsets
    cdef const int64_t[::1] leaf_offsets = hash_tree.leaf_offsets
    cdef Py_ssize_t leaf_count = leaf_offsets.shape[0] - 1, i
    count_array = np.zeros(itemsets.shape[0], np.int64)
    cdef int64_t[::1] counts = count_array
    cdef int32_t[::1] buckets = np.empty(sentinel, np.int32)
    cdef int32_t[::1] item_stamps = np.zeros(sentinel, np.int32)
    cdef int32_t[::1] node_stamps = np.zeros(leaf_count + children.shape[0], np.int32)
    cdef Traversal traversal = Traversal(
        children=&children[0, 0],
        fanout=children.shape[1],
        leaf_offsets=&leaf_offsets[0],
        itemsets=&itemsets[0, 0],
        length=itemsets.shape[1],
        counts=&counts[0],
        comparison_count=0,
        buckets=&buckets[0],
        basket_length=0,
        stamp=1,
        item_stamps=&item_stamps[0],
        node_stamps=&node_stamps[leaf_count],  # Leaves have negative indexes.
    )
    with nogil:
        for i in range(baskets.shape[0]):
            if baskets[i] != sentinel:
                item_stamps[baskets[i]] = traversal.stamp
                buckets[traversal.basket_length] = baskets[i] % <int32_t>traversal.fanout
                traversal.basket_length += 1
                continue
            if cancelled(&cancel[0]):
                break
            visit_interior_node(&traversal, 0, 0, 0)
            traversal.basket_length = 0
            traversal.stamp += 1
    return count_array, traversal.comparison_count
