"""Extracts the frequent, closed or maximal itemsets from a complete trie.

An open node represents its path joined with any subset of the perfect extensions along it. Only
its full itemset, which has all of those extensions, can be closed or maximal.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t

from freeride.reduction.cancel cimport cancelled
from freeride.reduction.cells cimport IntegerCells, add, integer_cells
from freeride_plugins._utils.bitmaps.kernels.trie cimport (
    STATE_OPEN,
    STATE_PERFECT,
    LevelView,
    NodeRange,
    TrieView,
    find_child,
    get_children,
)
from freeride_plugins.apriori.kernels.candidates cimport MAX_DEPTH
from freeride_plugins.associations.kernels.sink cimport Sink

import numpy as np


cdef class TrieVisitor:
    """Calls `visit_node` for each open node below a range of roots, in depth-first order."""

    cdef TrieView trie
    cdef int64_t basket_count
    cdef NodeRange roots
    cdef int64_t path[MAX_DEPTH + 1]  # the node at each depth
    cdef int32_t[::1] perfect, buffer

    def traverse_roots(self, levels, int64_t basket_count, int64_t start, int64_t stop):
        """Visit the subtrees of the roots `start` to `stop`, and with root 0 the empty set."""
        self.trie, self.basket_count = TrieView(levels), basket_count
        self.roots = NodeRange(start, stop)
        self.perfect, self.buffer = np.empty((2, self.trie.item_count + MAX_DEPTH), np.int32)
        with nogil:
            self.traverse_subtree(0, 0, 0)

    cdef bint traverse_subtree(
        self, int depth, int64_t node, Py_ssize_t perfect_count
    ) noexcept nogil:
        """Return True to stop the traversal, as `visit_node` does."""
        cdef const LevelView* child_level = &self.trie.levels[depth + 1]
        cdef NodeRange children = NodeRange(0, 0)
        cdef int64_t child
        if depth < self.trie.depth:
            children = get_children(self.trie.levels, depth, node)
        for child in range(children.start, children.stop):
            self.perfect[perfect_count] = child_level.items[child]
            perfect_count += child_level.states[child] == STATE_PERFECT
        self.path[depth] = node
        if (depth or self.roots.start == 0) and self.visit_node(depth, perfect_count):
            return True
        if depth == 0:
            children = self.roots
        for child in range(children.start, children.stop):
            if child_level.states[child] == STATE_OPEN:
                if self.traverse_subtree(depth + 1, child, perfect_count):
                    return True
        return False

    cdef bint visit_node(self, int depth, Py_ssize_t perfect_count) noexcept nogil:
        return False


cdef inline int32_t get_path_item(TrieVisitor visitor, int depth) noexcept nogil:
    return visitor.trie.levels[depth].items[visitor.path[depth]]


cdef inline int64_t get_count(TrieVisitor visitor, int depth, int64_t node) noexcept nogil:
    return visitor.trie.levels[depth].counts[node] if depth else visitor.basket_count


cdef class ItemsetReporter(TrieVisitor):
    """Reports all frequent itemsets or, given `subsumed`, the full itemsets of unmarked nodes."""

    cdef Sink sink
    cdef const uint8_t[::1] subsumed
    cdef bint is_condensed

    def __init__(self, Sink sink not None, subsumed):
        self.sink, self.subsumed, self.is_condensed = sink, subsumed, subsumed is not None

    cdef bint visit_node(self, int depth, Py_ssize_t perfect_count) noexcept nogil:
        cdef int64_t count = get_count(self, depth, self.path[depth])
        cdef int32_t* codes = &self.buffer[0]
        # The trie numbers items by ascending count, and the sink by descending count.
        cdef Py_ssize_t i, last_code = self.trie.item_count - 1
        cdef int64_t node = self.trie.levels[depth].first_node + self.path[depth]
        if self.is_condensed and self.subsumed[node]:
            return False
        for i in range(depth):
            codes[i] = last_code - get_path_item(self, i + 1)
        for i in range(perfect_count):
            codes[depth + i] = last_code - self.perfect[i]
        if self.is_condensed:
            return self.sink.report(codes, depth + perfect_count, codes, 0, count)
        return self.sink.report(codes, depth, codes + depth, perfect_count, count)


cdef class SubsumptionMarker(TrieVisitor):
    """Marks in `cells` the nodes whose full itemset is not closed or, if `maximal`, not maximal.

    Extend such an itemset by the last item that keeps its count (or keeps it frequent). The result
    is the full itemset of a node with that item on its path. So it suffices to remove each path
    item from each node's full itemset, and mark the node of what remains.
    """

    cdef IntegerCells marks
    cdef object cells
    cdef bint maximal
    cdef const int[::1] cancel

    def __init__(self, cells, maximal, cancel):
        self.marks, self.cells = integer_cells(cells), cells
        self.maximal, self.cancel = maximal, cancel

    cdef bint visit_node(self, int depth, Py_ssize_t perfect_count) noexcept nogil:
        cdef const LevelView* levels = self.trie.levels
        cdef int32_t* itemset = &self.buffer[0]
        cdef Py_ssize_t i, removed_index = 0, size = depth + perfect_count
        cdef int64_t node, child, count = get_count(self, depth, self.path[depth])
        cdef int removed_depth, node_depth
        for i in range(depth):
            itemset[i] = get_path_item(self, i + 1)
        for i in range(perfect_count):
            insert_sorted(itemset, depth + i, self.perfect[i])
        for removed_depth in range(1, depth + 1):
            while itemset[removed_index] != get_path_item(self, removed_depth):
                removed_index += 1
            node_depth, node = removed_depth - 1, self.path[removed_depth - 1]
            for i in range(removed_index + 1, size):
                if node_depth == self.trie.depth:
                    break
                # An item that is not an open child is a perfect extension, and keeps the node.
                child = find_child(levels, node_depth, node, itemset[i])
                if child >= 0 and levels[node_depth + 1].states[child] == STATE_OPEN:
                    node_depth, node = node_depth + 1, child
            if self.maximal or get_count(self, node_depth, node) == count:
                add(self.marks, levels[node_depth].first_node + node, 1)
        return cancelled(&self.cancel[0])


cdef inline void insert_sorted(int32_t* items, Py_ssize_t size, int32_t item) noexcept nogil:
    while size and items[size - 1] > item:
        items[size] = items[size - 1]
        size -= 1
    items[size] = item
