"""A trie of rule antecedents. Each node stores its best rule for each consequent item.

A basket visits only the nodes whose antecedents it contains, however many rules there are.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport calloc, free, qsort, realloc

from freeride.reduction.cancel cimport cancelled
from freeride_plugins.associations.kernels.itemset_table cimport ItemsetView, get_view, hash_word

import numpy as np

cdef enum:
    MAX_INSERTION_SORT_SIZE = 32

cdef struct Node:
    # Node 0 is the root, so 0 also means no node.
    int32_t parent
    int32_t item
    int32_t first_child
    int32_t next_sibling
    int32_t child_count

cdef struct Candidate:
    double score
    double lift
    int64_t count
    int32_t rule
    int32_t item

cdef struct Traversal:
    # The state of one basket. Stamps are indexed by item, and are set if they equal `stamp`.
    const int32_t* basket
    Py_ssize_t length
    int64_t stamp
    int64_t* basket_stamps
    int64_t* candidate_stamps
    int32_t* candidate_indexes
    Candidate* candidates
    Py_ssize_t candidate_count


cdef inline int compare_candidates(const Candidate* left, const Candidate* right) noexcept nogil:
    """Return a negative number if `left` ranks higher."""
    if left.score != right.score:
        return -1 if left.score > right.score else 1
    if left.lift != right.lift:
        return -1 if left.lift > right.lift else 1
    if left.count != right.count:
        return -1 if left.count > right.count else 1
    return left.item - right.item


cdef int compare_untyped(const void* left, const void* right) noexcept nogil:
    return compare_candidates(<const Candidate*> left, <const Candidate*> right)


@cython.final
cdef class AntecedentTrie:
    cdef Node* nodes
    cdef int32_t* slots  # a hash table from a parent and an item to the child
    cdef Py_ssize_t node_count, capacity, item_count
    cdef int64_t[::1] candidate_offsets  # by node
    cdef Candidate* candidates
    cdef ItemsetView antecedents
    cdef object buffers

    def __init__(
        self,
        antecedents,
        consequents,
        const double[::1] scores,
        const double[::1] lifts,
        const int64_t[::1] counts,
        Py_ssize_t item_count,
    ):
        cdef ItemsetView right = get_view(consequents)
        cdef Py_ssize_t rule, index, node
        self.buffers, self.antecedents = antecedents, get_view(antecedents)
        self.item_count = item_count
        rule_node_array = np.empty(right.size, np.int32)
        cdef int32_t[::1] rule_nodes = rule_node_array
        with nogil:
            self.node_count = 1
            self.grow()
            self.nodes[0] = Node(0, 0, 0, 0, 0)
            for rule in range(right.size):
                rule_nodes[rule] = self.insert_antecedent(rule)

        sizes = np.bincount(rule_node_array, np.diff(consequents.offsets), self.node_count)
        self.candidate_offsets = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)
        cdef int64_t[::1] ends = self.candidate_offsets.copy()
        self.candidates = <Candidate*> calloc(ends[self.node_count] + 1, sizeof(Candidate))
        if self.candidates == NULL:
            raise MemoryError
        with nogil:
            for rule in range(right.size):
                node = rule_nodes[rule]
                for index in range(right.offsets[rule], right.offsets[rule + 1]):
                    self.candidates[ends[node]] = Candidate(
                        scores[rule], lifts[rule], counts[rule], rule, right.items[index]
                    )
                    ends[node] += 1
        self.deduplicate_candidates()

    def __dealloc__(self):
        free(self.nodes)
        free(self.slots)
        free(self.candidates)

    def recommend(
        self,
        const int64_t[::1] offsets,
        const int32_t[::1] items,
        const int32_t[::1] code_of,
        Py_ssize_t max_items,
        const int[::1] cancel,
    ):
        """Return the best `max_items` items that each basket lacks: offsets, items and rules."""
        cdef Py_ssize_t basket_count = offsets.shape[0] - 1, row, index, end = 0
        max_items = min(max_items, self.item_count)
        offset_array = np.zeros(basket_count + 1, np.int32)
        output_array = np.empty((2, basket_count * max_items), np.int32)
        cdef int32_t[::1] output_offsets = offset_array
        cdef int32_t[:, ::1] output = output_array
        cdef int32_t[::1] basket = np.empty(self.item_count + 1, np.int32)
        cdef int32_t code
        cdef Traversal state
        _buffers = self.allocate_traversal(&state)
        state.basket = &basket[0]
        with nogil:
            for row in range(basket_count):
                if cancelled(&cancel[0]):
                    break
                state.stamp, state.length, state.candidate_count = row + 1, 0, 0
                for index in range(offsets[row], offsets[row + 1]):
                    code = code_of[items[index]]
                    if code >= 0 and state.basket_stamps[code] != state.stamp:
                        basket[state.length], state.basket_stamps[code] = code, state.stamp
                        state.length += 1
                self.traverse(&state, 0)
                sort_top_candidates(state.candidates, state.candidate_count, max_items)
                for index in range(min(max_items, state.candidate_count)):
                    output[0, end] = state.candidates[index].item
                    output[1, end] = state.candidates[index].rule
                    end += 1
                output_offsets[row + 1] = end
        return offset_array, output_array[0, :end], output_array[1, :end]

    cdef object allocate_traversal(self, Traversal* state):
        """Allocate the arrays of `state`, and return the objects that keep them alive."""
        cdef Py_ssize_t size = self.item_count + 1
        cdef int64_t[:, ::1] stamps = np.zeros((2, size), np.int64)
        cdef int32_t[::1] indexes = np.empty(size, np.int32)
        cdef int64_t[::1] candidates = np.empty(size * sizeof(Candidate) // 8, np.int64)
        state.basket_stamps, state.candidate_stamps = &stamps[0, 0], &stamps[1, 0]
        state.candidate_indexes, state.candidates = &indexes[0], <Candidate*> &candidates[0]
        return stamps, indexes, candidates

    cdef int deduplicate_candidates(self) except -1:
        """Keep, in each node, only the best candidate for each item."""
        cdef Traversal state
        cdef Py_ssize_t node, index, end = 0
        _buffers = self.allocate_traversal(&state)
        with nogil:
            for node in range(self.node_count):
                state.stamp, state.candidate_count = node + 1, 0
                self.collect_candidates(&state, node)
                self.candidate_offsets[node] = end
                for index in range(state.candidate_count):
                    self.candidates[end + index] = state.candidates[index]
                end += state.candidate_count
            self.candidate_offsets[self.node_count] = end
        cdef void* resized = realloc(self.candidates, (end + 1) * sizeof(Candidate))
        if resized != NULL:
            self.candidates = <Candidate*> resized
        return 0

    cdef void traverse(self, Traversal* state, int32_t node) noexcept nogil:
        cdef int32_t child = self.nodes[node].first_child
        cdef Py_ssize_t index
        self.collect_candidates(state, node)
        if self.nodes[node].child_count <= state.length:
            while child:
                if state.basket_stamps[self.nodes[child].item] == state.stamp:
                    self.traverse(state, child)
                child = self.nodes[child].next_sibling
            return
        for index in range(state.length):
            if node == 0 or state.basket[index] > self.nodes[node].item:
                child = self.find_slot(node, state.basket[index])[0]
                if child:
                    self.traverse(state, child)

    cdef inline void collect_candidates(self, Traversal* state, Py_ssize_t node) noexcept nogil:
        cdef const Candidate* candidate
        cdef Py_ssize_t index
        cdef int32_t item
        for index in range(self.candidate_offsets[node], self.candidate_offsets[node + 1]):
            candidate = &self.candidates[index]
            item = candidate.item
            if state.basket_stamps[item] == state.stamp:
                continue
            if state.candidate_stamps[item] != state.stamp:
                state.candidate_stamps[item] = state.stamp
                state.candidate_indexes[item] = state.candidate_count
                state.candidates[state.candidate_count] = candidate[0]
                state.candidate_count += 1
            elif self.is_better(candidate, &state.candidates[state.candidate_indexes[item]]):
                state.candidates[state.candidate_indexes[item]] = candidate[0]

    cdef inline bint is_better(self, const Candidate* new, const Candidate* old) noexcept nogil:
        """Ties go to the shorter antecedent, and then to the earlier rule."""
        cdef const int64_t* offsets = self.antecedents.offsets
        cdef int64_t order = compare_candidates(new, old)
        if not order:
            order = offsets[new.rule + 1] - offsets[new.rule]
            order -= offsets[old.rule + 1] - offsets[old.rule]
        return order < 0 if order else new.rule < old.rule

    cdef inline int32_t* find_slot(self, int32_t parent, int32_t item) noexcept nogil:
        cdef uint64_t mask = 2 * self.capacity - 1
        cdef uint64_t index = hash_word(<uint64_t> parent << 32 | <uint64_t> item) & mask
        while self.slots[index] and not (
            self.nodes[self.slots[index]].parent == parent
            and self.nodes[self.slots[index]].item == item
        ):
            index = (index + 1) & mask
        return &self.slots[index]

    cdef int32_t insert_antecedent(self, Py_ssize_t rule) except -1 nogil:
        """Return the node of the antecedent of `rule`."""
        cdef int32_t node = 0, item
        cdef int32_t* slot
        cdef Py_ssize_t index
        for index in range(self.antecedents.offsets[rule], self.antecedents.offsets[rule + 1]):
            if self.node_count == self.capacity:
                self.grow()
            item = self.antecedents.items[index]
            slot = self.find_slot(node, item)
            if not slot[0]:
                self.nodes[self.node_count] = Node(node, item, 0, self.nodes[node].first_child, 0)
                slot[0] = self.nodes[node].first_child = self.node_count
                self.nodes[node].child_count += 1
                self.node_count += 1
            node = slot[0]
        return node

    cdef int grow(self) except -1 nogil:
        cdef Py_ssize_t node, capacity = max(2 * self.capacity, 256)
        cdef Node* nodes = NULL
        if capacity <= 1 << 30:
            nodes = <Node*> realloc(self.nodes, capacity * sizeof(Node))
        if nodes == NULL:
            raise MemoryError
        free(self.slots)
        self.nodes, self.capacity = nodes, capacity
        self.slots = <int32_t*> calloc(2 * capacity, sizeof(int32_t))
        if self.slots == NULL:
            raise MemoryError
        for node in range(1, self.node_count):
            self.find_slot(nodes[node].parent, nodes[node].item)[0] = node
        return 0


cdef void sort_top_candidates(
    Candidate* candidates, Py_ssize_t size, Py_ssize_t top_count
) noexcept nogil:
    """Move the best `top_count` candidates to the front, in order."""
    cdef Py_ssize_t index, target
    cdef Candidate candidate
    if top_count > MAX_INSERTION_SORT_SIZE:
        qsort(candidates, size, sizeof(Candidate), compare_untyped)
        return
    for index in range(1, size):
        candidate, target = candidates[index], min(index, top_count)
        while target and compare_candidates(&candidate, &candidates[target - 1]) < 0:
            candidates[target] = candidates[target - 1]
            target -= 1
        candidates[target] = candidate
