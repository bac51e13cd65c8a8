"""Matches given patterns against sequences, by projection along a prefix tree."""

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint64_t

from freeride.reduction.cancel cimport cancelled
from freeride_plugins.prefixspan.kernels.projection cimport (
    Child,
    Frame,
    Occurrence,
    Projector,
    get_top_frame,
)

import numpy as np


cdef struct Node:
    int32_t parent, token
    int32_t first_child, next_sibling  # 0 if there is none


@cython.final
cdef class PatternTrie:
    """A prefix tree for patterns of `token_count` tokens in all. Node 0 is the empty pattern."""

    cdef readonly Py_ssize_t node_count
    cdef int32_t[:, ::1] node_array
    cdef Node* nodes
    cdef int32_t[::1] slots  # a hash table of nodes, by parent and token

    def __init__(self, token_count):
        self.node_array = np.zeros((token_count + 1, sizeof(Node) // 4), np.int32)
        self.nodes, self.node_count = <Node*> &self.node_array[0, 0], 1
        self.slots = np.zeros(1 << int(token_count * 3 // 2).bit_length(), np.int32)

    def insert(
        self, const int32_t[::1] offsets, const int32_t[::1] tokens, const int32_t[::1] parents=None
    ):
        """Add patterns, each after its node in `parents` if given. Returns their nodes."""
        cdef Py_ssize_t row, position
        cdef int32_t node
        cdef int32_t* slot
        cdef int32_t[::1] found = np.empty(len(offsets) - 1, np.int32)
        if self.node_count + offsets[len(found)] - offsets[0] > self.node_array.shape[0]:
            raise ValueError("The patterns exceed the token_count of the trie.")
        with nogil:
            for row in range(len(found)):
                node = 0 if parents is None else parents[row]
                for position in range(offsets[row], offsets[row + 1]):
                    slot = find_slot(self, node, tokens[position])
                    if not slot[0]:
                        self.nodes[self.node_count] = Node(
                            node, tokens[position], 0, self.nodes[node].first_child
                        )
                        slot[0] = self.nodes[node].first_child = self.node_count
                        self.node_count += 1
                    node = slot[0]
                found[row] = node
        return np.asarray(found)

    def find(self, const int32_t[::1] offsets, const int32_t[::1] tokens):
        """Return the node of each pattern, or 0 if it is absent."""
        cdef Py_ssize_t row, position
        cdef int32_t[::1] found = np.zeros(len(offsets) - 1, np.int32)
        with nogil:
            for row in range(len(found)):
                for position in range(offsets[row], offsets[row + 1]):
                    found[row] = find_slot(self, found[row], tokens[position])[0]
                    if not found[row]:
                        break
        return np.asarray(found)

    def count_matches(self, Projector projector, const int[::1] cancel):
        """Return for each node how many of the projector's sequences contain its pattern."""
        cdef int64_t[::1] counts = np.zeros(self.node_count, np.int64)
        with nogil:
            traverse(self, projector, &counts[0], None, &cancel[0])
        return np.asarray(counts)

    def rank_next_items(self, Projector projector, NextItems next_items, const int[::1] cancel):
        """Offer each matching node's items. The projector must keep all occurrences."""
        with nogil:
            traverse(self, projector, NULL, next_items, &cancel[0])


cdef inline int32_t* find_slot(PatternTrie trie, int32_t parent, int32_t token) noexcept nogil:
    cdef uint64_t index = (<uint64_t> parent << 32 | token) * 0x9E3779B97F4A7C15ULL
    index = (index ^ index >> 32) * 0x9E3779B97F4A7C15ULL >> 32
    cdef int32_t* slot
    while True:
        slot = &trie.slots[index & len(trie.slots) - 1]
        if not slot[0] or (
            trie.nodes[slot[0]].parent == parent and trie.nodes[slot[0]].token == token
        ):
            return slot
        index += 1


cdef int traverse(
    PatternTrie trie, Projector projector, int64_t* counts, NextItems next_items, const int* cancel
) except -1 nogil:
    cdef Frame* frame
    cdef Child child
    cdef const Occurrence* occurrences
    push_node(trie, projector, 0, NULL, 0, counts)
    while projector.frame_count:
        frame = get_top_frame(projector)
        if frame.next_child == frame.end_child or cancelled(cancel):
            projector.pop()
            continue
        child = projector.children[frame.next_child]
        occurrences = projector.get_occurrences(frame.next_child)
        frame.next_child += 1
        if next_items is not None:
            offer_node(next_items, projector, child, occurrences)
        if trie.nodes[child.tag].first_child:
            push_node(trie, projector, child.tag, occurrences, child.occurrence_count, counts)
    return 0


cdef int push_node(
    PatternTrie trie,
    Projector projector,
    int32_t node,
    const Occurrence* occurrences,
    Py_ssize_t occurrence_count,
    int64_t* counts,
) except -1 nogil:
    """Push a frame with the node's matching children. Leaves are only counted, if `counts`."""
    cdef int32_t child = trie.nodes[node].first_child, count
    projector.push(projector.frame_count, occurrences, occurrence_count)
    projector.count_extensions()
    while child:
        count = projector.tallies[trie.nodes[child].token].sequence_count
        if counts != NULL:
            counts[child] = count
        if count and (counts == NULL or trie.nodes[child].first_child):
            projector.add_counted_child(trie.nodes[child].token, child)
        child = trie.nodes[child].next_sibling
    projector.clear_tallies()
    return 0


@cython.final
cdef class NextItems:
    """The best `item_count` predictions for each of the sequences that end at `end_times`.

    Predictions are numbered best first, and prediction i is of the code `codes[i]`. Those of a
    node are `predictions[offsets[node]:offsets[node + 1]]`, ascending.
    """

    cdef const int64_t[::1] offsets, end_times
    cdef const int32_t[::1] predictions, codes
    cdef int32_t[:, ::1] best

    def __init__(self, offsets, predictions, codes, end_times, item_count):
        self.offsets, self.predictions, self.codes = offsets, predictions, codes
        self.end_times = end_times
        self.best = np.full((len(end_times), item_count), INT32_MAX, np.int32)

    def to_lists(self):
        """Return offsets by sequence, and the predictions."""
        best = np.asarray(self.best)
        is_filled = best != INT32_MAX
        return np.append(0, np.cumsum(is_filled.sum(axis=1))).astype(np.int32), best[is_filled]


cdef void offer_node(
    NextItems next_items, Projector projector, Child child, const Occurrence* occurrences
) noexcept nogil:
    cdef Py_ssize_t index, entry, last = next_items.best.shape[1] - 1
    cdef Occurrence latest
    cdef int32_t prediction
    cdef int32_t* best
    for index in range(child.occurrence_count):
        latest = occurrences[index]
        if index + 1 < child.occurrence_count:
            if occurrences[index + 1].sequence == latest.sequence:
                continue
        if projector.has_upper_bound and is_expired(
            projector, latest, next_items.end_times[latest.sequence]
        ):
            continue
        best = &next_items.best[latest.sequence, 0]
        for entry in range(next_items.offsets[child.tag], next_items.offsets[child.tag + 1]):
            prediction = next_items.predictions[entry]
            if prediction > best[last]:
                break
            if not occurs_after(projector, latest, next_items.codes[prediction]):
                insert_prediction(best, last, prediction, &next_items.codes[0])


cdef inline bint is_expired(
    Projector projector, Occurrence occurrence, uint64_t end_time
) noexcept nogil:
    """Return whether no event after `end_time` can extend `occurrence`."""
    return (
        end_time - <uint64_t> projector.times[occurrence.position] >= projector.max_gap
        or end_time - <uint64_t> projector.times[occurrence.first] >= projector.max_window
    )


cdef inline bint occurs_after(
    Projector projector, Occurrence occurrence, int32_t code
) noexcept nogil:
    cdef Py_ssize_t position
    cdef bint is_later = False
    for position in range(occurrence.position + 1, projector.offsets[occurrence.sequence + 1]):
        is_later |= projector.tokens[position] & 1
        if is_later and projector.tokens[position] >> 1 == code:
            return True
    return False


cdef inline void insert_prediction(
    int32_t* best, Py_ssize_t last, int32_t prediction, const int32_t* codes
) noexcept nogil:
    """Insert into the ascending `best`, which holds at most one prediction of each item."""
    cdef Py_ssize_t index = 0
    while index < last and best[index] != INT32_MAX and codes[best[index]] != codes[prediction]:
        index += 1
    if best[index] < prediction:
        return
    while index and best[index - 1] > prediction:
        best[index] = best[index - 1]
        index -= 1
    best[index] = prediction
