"""Pseudo-projection: the occurrences of a pattern's extensions, from those of the pattern.

With single-item events and no upper bound on time, the first occurrence in each sequence is enough.
Otherwise a pattern has one occurrence for each event at which a match ends.
"""

cimport cython
from libc.stdint cimport INT32_MAX, UINT64_MAX, int32_t, int64_t
from libc.stdlib cimport free, qsort, realloc
from libc.string cimport memcpy, memset

from collections import namedtuple

import numpy as np

from freeride import ResourceError

cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* address)

cdef enum:
    PREFETCH_DISTANCE = 8
    MIN_BATCH_SIZE = 1 << 18

OCCURRENCE = np.dtype([(name, np.int32) for name in ("sequence", "position", "previous", "first")])


class Extensions(namedtuple("Extensions", ["tokens", "counts", "offsets", "occurrences"])):
    """Extensions of a pattern in search order. `offsets` divide `occurrences` among them."""

    def find_first_occurrences(self):
        """Return a mask of each extension's first occurrence in each sequence."""
        is_first = np.diff(self.occurrences["sequence"], prepend=-1) != 0
        is_first[self.offsets[:len(self.tokens)]] = True
        return is_first

    def select(self, tokens):
        """Return the occurrences of the extensions from the first of `tokens` to the last."""
        indexes = np.flatnonzero(np.isin(self.tokens, tokens))
        start, stop = self.offsets[[indexes.min(), indexes.max() + 1]] if len(indexes) else (0, 0)
        return self.occurrences[start:stop]


@cython.final
cdef class Projector:
    """The stack of a depth-first traversal of patterns in `database`, for one thread.

    `limits` are the `TimeLimits`. Allocating more than `max_bytes` raises `ResourceError`.
    """

    def __init__(self, database, limits, max_bytes, bint keeps_all_occurrences=False):
        cdef const int64_t[::1] offsets = database.offsets, times = database.times
        cdef const int32_t[::1] tokens = database.tokens
        cdef Py_ssize_t token_count = 2 * database.item_count + 1
        if len(tokens) > INT32_MAX // 2:
            raise ResourceError(f"Cannot search {len(tokens):,} items of sequences at once.")
        self.database = database
        self.offsets, self.tokens = &offsets[0], &tokens[0]
        self.times = &times[0] if limits.is_constrained else NULL
        self.sequence_count, self.item_count = len(offsets) - 1, database.item_count
        self.min_gap = limits.min_gap
        self.max_gap = UINT64_MAX if limits.max_gap is None else limits.max_gap
        self.max_window = UINT64_MAX if limits.max_window is None else limits.max_window
        self.has_itemsets = database.has_itemsets
        self.has_upper_bound = limits.max_gap is not None or limits.max_window is not None
        self.keeps_all_occurrences = (
            keeps_all_occurrences or self.has_itemsets or self.has_upper_bound
        )
        self.max_bytes = max_bytes
        self.max_batch_size = min(
            self.max_bytes // <Py_ssize_t> (16 * sizeof(Occurrence)),
            max(len(tokens) // 4, <Py_ssize_t> MIN_BATCH_SIZE),
        )
        self.reserve(&self.token_buffer, token_count * (sizeof(Tally) + sizeof(Cursor) + 4))
        memset(self.token_buffer.start, 0, self.token_buffer.capacity)
        self.tallies = <Tally*> self.token_buffer.start
        self.cursors = <Cursor*> (self.tallies + token_count)
        self.seen_tokens = <int32_t*> (self.cursors + token_count)

    def __dealloc__(self):
        while self.frame_count:
            self.pop()
        free(self.token_buffer.start)
        free(self.frame_buffer.start)
        free(self.child_buffer.start)

    def find_extensions(self, const Occurrence[::1] occurrences=None, int32_t min_count=1):
        """Extend the pattern with these `occurrences` (default: the empty one) by one token.

        Returns the `Extensions` that reach `min_count`.
        """
        cdef Py_ssize_t index, child_count
        with nogil:
            if occurrences is None:
                self.push(0, NULL, 0)
            else:
                self.push(1, &occurrences[0], len(occurrences))
            self.count_extensions()
            sort_tokens(self.seen_tokens, self.seen_count)
            for index in range(self.seen_count):
                if self.tallies[self.seen_tokens[index]].sequence_count >= min_count:
                    self.add_counted_child(self.seen_tokens[index], 0)
            self.clear_tallies()
            child_count = self.frames.end_child
        cdef int32_t[::1] tokens = np.empty(child_count, np.int32)
        cdef int64_t[::1] counts = np.empty(child_count, np.int64)
        cdef int64_t[::1] offsets = np.zeros(child_count + 1, np.int64)
        for index in range(child_count):
            tokens[index], counts[index] = self.children[index].token, self.children[index].count
            offsets[index + 1] = offsets[index] + self.children[index].occurrence_count
        extended = np.empty(offsets[child_count], OCCURRENCE)
        cdef Occurrence[::1] target = extended
        with nogil:
            for index in range(child_count):
                memcpy(
                    &target[offsets[index]],
                    self.get_occurrences(index),
                    self.children[index].occurrence_count * sizeof(Occurrence),
                )
            self.pop()
        return Extensions(np.asarray(tokens), np.asarray(counts), np.asarray(offsets), extended)

    cdef int reserve(self, Buffer* buffer, Py_ssize_t nbytes) except -1 nogil:
        """Grow `buffer` to at least `nbytes`. Its contents are kept, but may move."""
        if nbytes <= buffer.capacity:
            return 0
        nbytes = max(nbytes, buffer.capacity + buffer.capacity // 2)
        if self.allocated_bytes + nbytes - buffer.capacity > self.max_bytes:
            with gil:
                raise ResourceError(
                    f"The search needs more than {self.max_bytes / 1e6:,.0f} MB on one thread. "
                    "Raise --min-support or --min-count, set --max-length, or raise --memory."
                )
        cdef char* start = <char*> realloc(buffer.start, nbytes)
        if start == NULL:
            with gil:
                raise MemoryError(f"Cannot allocate {nbytes:,} bytes.")
        self.allocated_bytes += nbytes - buffer.capacity
        buffer[0] = Buffer(start, nbytes)
        return 0

    cdef void release(self, Buffer* buffer) noexcept nogil:
        if buffer.start != NULL:
            free(buffer.start)
            self.allocated_bytes -= buffer.capacity
            buffer[0] = Buffer(NULL, 0)

    cdef Frame* push(
        self, Py_ssize_t length, const Occurrence* occurrences, Py_ssize_t occurrence_count
    ) except NULL nogil:
        """Push a frame without children. Pointers to other frames become invalid."""
        cdef Py_ssize_t first_child = get_top_frame(self).end_child if self.frame_count else 0
        self.reserve(&self.frame_buffer, (self.frame_count + 1) * sizeof(Frame))
        self.frames = <Frame*> self.frame_buffer.start
        self.frame_count += 1
        cdef Frame* frame = get_top_frame(self)
        frame.length, frame.is_in_table, frame.batch = length, False, Buffer(NULL, 0)
        frame.has_perfect_child = False
        frame.occurrences, frame.occurrence_count = occurrences, occurrence_count
        frame.next_child = frame.end_child = frame.batch_end_child = first_child
        return frame

    cdef void pop(self) noexcept nogil:
        self.release(&get_top_frame(self).batch)
        self.frame_count -= 1

    cdef Child* add_children(self, Py_ssize_t child_count) except NULL nogil:
        """Append uninitialized children to the top frame. Pointers to others become invalid."""
        cdef Frame* frame = get_top_frame(self)
        self.reserve(&self.child_buffer, (frame.end_child + child_count + 1) * sizeof(Child))
        self.children = <Child*> self.child_buffer.start
        frame.end_child += child_count
        return &self.children[frame.end_child - child_count]

    cdef int add_counted_child(self, int32_t token, int32_t tag) except -1 nogil:
        cdef Tally tally = self.tallies[token]
        cdef int32_t size = (
            tally.occurrence_count if self.keeps_all_occurrences else tally.sequence_count
        )
        self.add_children(1)[0] = Child(token, tally.sequence_count, size, tag, 0)
        return 0

    cdef void count_extensions(self) noexcept nogil:
        """Fill `tallies` and `seen_tokens` for the top frame. Call `clear_tallies` afterwards."""
        scan_extensions(self, get_top_frame(self), NULL)

    cdef void clear_tallies(self) noexcept nogil:
        cdef Py_ssize_t index
        for index in range(self.seen_count):
            self.tallies[self.seen_tokens[index]] = Tally(0, 0, 0)
        self.seen_count = 0

    cdef const Occurrence* get_occurrences(self, Py_ssize_t child_index) except NULL nogil:
        """Return the occurrences of a child of the top frame. `child_index` must not decrease."""
        cdef Frame* frame = get_top_frame(self)
        if child_index >= frame.batch_end_child:
            collect_batch(self, frame, child_index)
        return <Occurrence*> frame.batch.start + self.children[child_index].start


cdef int compare_tokens(const void* left, const void* right) noexcept nogil:
    return get_sort_key((<const int32_t*> left)[0]) - get_sort_key((<const int32_t*> right)[0])


cdef void sort_tokens(int32_t* tokens, Py_ssize_t token_count) noexcept nogil:
    qsort(tokens, token_count, sizeof(int32_t), compare_tokens)


cdef int collect_batch(Projector projector, Frame* frame, Py_ssize_t first_child) except -1 nogil:
    """Collect in one scan the occurrences of as many children as fit in a batch."""
    # Writes are unconditional. Index 0 takes those of other tokens, and each child has a spare.
    cdef Py_ssize_t size = 1, end_child = first_child, index
    cdef Child* child
    while end_child < frame.end_child:
        child = &projector.children[end_child]
        if end_child > first_child and size + child.occurrence_count > projector.max_batch_size:
            break
        child.start = size
        projector.cursors[child.token] = Cursor(0, size, 1)
        size += child.occurrence_count + 1
        end_child += 1
    projector.release(&frame.batch)
    projector.reserve(&frame.batch, size * sizeof(Occurrence))
    scan_extensions(projector, frame, <Occurrence*> frame.batch.start)
    for index in range(first_child, end_child):
        projector.cursors[projector.children[index].token] = Cursor(0, 0, 0)
    frame.batch_end_child = end_child
    # Without this, a long chain of only children would hold occurrences at every depth.
    if end_child == frame.end_child and frame != projector.frames:
        if frame[-1].next_child >= frame[-1].batch_end_child:
            projector.release(&frame[-1].batch)
    return 0


cdef inline void scan_extensions(
    Projector projector, const Frame* frame, Occurrence* batch
) noexcept nogil:
    """Visit each item that extends an occurrence. Collect it in `batch`, or if NULL count it."""
    cdef const Occurrence* occurrences = frame.occurrences
    cdef Occurrence current
    cdef Py_ssize_t index, size = frame.occurrence_count
    cdef int32_t sequence = -1, start, stop, end, next_start = 0
    if frame.length == 0:
        for sequence in range(projector.sequence_count):
            start, end = projector.offsets[sequence], projector.offsets[sequence + 1]
            visit_range(projector, Occurrence(sequence, -1, -1, -1), start, end, 1, batch)
        return
    for index in range(size):
        current = occurrences[index]
        if index + PREFETCH_DISTANCE < size:
            prefetch(projector.tokens + occurrences[index + PREFETCH_DISTANCE].position)
            prefetch(projector.tokens + occurrences[index + PREFETCH_DISTANCE].position + 16)
            prefetch(projector.offsets + occurrences[index + PREFETCH_DISTANCE].sequence + 1)
        end = projector.offsets[current.sequence + 1]
        start = current.position + 1
        if projector.has_itemsets:
            while start < end and not projector.tokens[start] & 1:
                start += 1
            visit_range(projector, current, current.position + 1, start, 0, batch)
        if current.sequence != sequence:
            sequence = current.sequence
            next_start = skip_min_gap(projector, current.position, start, end)
            if not projector.has_upper_bound:
                visit_range(projector, current, next_start, end, 1, batch)
        if projector.has_upper_bound:
            # A later occurrence also starts no earlier, so it takes over the events it can reach.
            start = stop = next_start
            if index + 1 < size and occurrences[index + 1].sequence == sequence:
                end = next_start = skip_min_gap(
                    projector, occurrences[index + 1].position, start, end
                )
            while (
                stop < end
                and get_elapsed(projector, current.position, stop) <= projector.max_gap
                and get_elapsed(projector, current.first, stop) <= projector.max_window
            ):
                stop += 1
            visit_range(projector, current, start, stop, 1, batch)


cdef inline int32_t skip_min_gap(
    Projector projector, int32_t position, int32_t start, int32_t end
) noexcept nogil:
    """Return the first index from `start` of an event that may follow the item at `position`."""
    if projector.times == NULL:
        return start
    start = max(start, position + 1)
    while start < end and (
        not projector.tokens[start] & 1
        or get_elapsed(projector, position, start) < projector.min_gap
    ):
        start += 1
    return start


cdef inline void visit_range(
    Projector projector,
    Occurrence source,
    int32_t start,
    int32_t end,
    int32_t starts_event,
    Occurrence* batch,
) noexcept nogil:
    cdef const int32_t* tokens = projector.tokens
    cdef Tally* tallies = projector.tallies
    cdef Cursor* cursors = projector.cursors
    cdef int32_t* seen_tokens = projector.seen_tokens
    cdef Py_ssize_t position, seen_count = projector.seen_count
    cdef int32_t token, stamp = source.sequence + 1, keeps_all = projector.keeps_all_occurrences
    cdef Tally* tally
    cdef Cursor* cursor
    cdef Occurrence* target
    if batch == NULL:
        for position in range(start, end):
            token = tokens[position] & ~1 | starts_event
            tally = &tallies[token]
            if tally.last_sequence == 0:
                seen_tokens[seen_count] = token
                seen_count += 1
            tally.sequence_count += tally.last_sequence != stamp
            tally.occurrence_count += 1
            tally.last_sequence = stamp
        projector.seen_count = seen_count
        return
    for position in range(start, end):
        cursor = &cursors[tokens[position] & ~1 | starts_event]
        target = &batch[cursor.index]
        target.sequence, target.position = source.sequence, position
        target.previous = source.position if starts_event else source.previous
        target.first = position if source.first < 0 else source.first
        cursor.index += cursor.step & (keeps_all | (cursor.last_sequence != stamp))
        cursor.last_sequence = stamp
