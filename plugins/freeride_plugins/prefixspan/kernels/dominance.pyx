"""Prunes the search for closed and maximal patterns.

A pattern is dominated if an item can be inserted in it without losing any occurrence. Then the same
holds for each pattern that it starts, so none of them is closed or maximal. The test only looks at
the last two events and the gap between them. The containment filter removes what it misses.
"""

cimport cython
from libc.stdint cimport UINT64_MAX, int32_t

from freeride_plugins.prefixspan.kernels.projection cimport Occurrence, Projector, get_elapsed

import numpy as np


cdef enum:
    SCAN_LIMIT = 16

cdef enum InsertionPoint:
    PREVIOUS_EVENT
    GAP
    LAST_EVENT


@cython.final
cdef class DominanceTest:
    """With `allows_higher_count`, the longer pattern may also have additional occurrences."""

    def __init__(self, Projector projector, bint allows_higher_count):
        self.projector, self.allows_higher_count = projector, allows_higher_count
        self.stamps = np.zeros((LAST_EVENT + 1, projector.item_count), np.int64)

    cdef bint is_dominated(
        self,
        const int32_t* pattern,
        Py_ssize_t length,
        const Occurrence* occurrences,
        Py_ssize_t occurrence_count,
    ) noexcept nogil:
        cdef const int32_t* last = pattern + length - 1
        cdef const int32_t* last_event = last
        cdef Py_ssize_t index
        cdef int32_t event_start
        while not last_event[0] & 1:
            last_event -= 1
        for index in range(occurrence_count):
            self.stamp += 1
            self.is_first, self.has_survivor = index == 0, False
            event_start = scan_event(self, LAST_EVENT, occurrences[index].position, last)
            if last_event != pattern:
                scan_event(self, PREVIOUS_EVENT, occurrences[index].previous, last_event - 1)
            scan_gap(self, self.projector, occurrences[index], event_start)
            if not self.has_survivor:
                return False
        return True


cdef inline void add_candidate(
    DominanceTest test, InsertionPoint point, int32_t token
) noexcept nogil:
    if test.is_first or test.stamps[<int> point, token >> 1] == test.stamp - 1:
        test.stamps[<int> point, token >> 1] = test.stamp
        test.has_survivor = True


cdef inline int32_t scan_event(
    DominanceTest test, InsertionPoint point, int32_t position, const int32_t* matched
) noexcept nogil:
    """Add the unmatched items before `position` in its event. Returns the start of the event.

    `matched` points to the token of the pattern that matches at `position`.
    """
    cdef const int32_t* tokens = test.projector.tokens
    while not tokens[position] & 1:
        position -= 1
        if not matched[0] & 1 and matched[-1] >> 1 == tokens[position] >> 1:
            matched -= 1
        else:
            add_candidate(test, point, tokens[position])
    return position


cdef inline void scan_gap(
    DominanceTest test, Projector projector, Occurrence occurrence, int32_t end
) noexcept nogil:
    """Add the items from the previous match, or the start of the sequence, up to `end`."""
    cdef int32_t previous = occurrence.previous, start = previous + 1, position
    if previous < 0:
        start = projector.offsets[occurrence.sequence]
        if projector.max_window != UINT64_MAX:
            return  # An earlier first event would narrow the window.
    else:
        while not projector.tokens[start] & 1:
            add_candidate(test, PREVIOUS_EVENT, projector.tokens[start])
            start += 1
        if projector.max_gap != UINT64_MAX and not test.allows_higher_count:
            return  # An inserted event could bridge a gap that is too long.
    position = start
    while position < end:
        if projector.times == NULL or (
            projector.min_gap <= get_elapsed(projector, position, end) <= projector.max_gap
            and (previous < 0 or get_elapsed(projector, previous, position) >= projector.min_gap)
        ):
            add_candidate(test, GAP, projector.tokens[position])
        position += 1
        if position == start + SCAN_LIMIT:
            position = max(position, end - <int32_t> SCAN_LIMIT)
