"""PrefixSpan's depth-first search, on an explicit stack.

Patterns are visited in preorder, with extensions ordered by `get_sort_key`. A task is an interval
of that order, so the concatenated results do not depend on how the search is divided.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcmp, memcpy

from freeride.reduction.cancel cimport cancelled
from freeride_plugins.prefixspan.kernels.dominance cimport DominanceTest
from freeride_plugins.prefixspan.kernels.projection cimport (
    Child,
    Frame,
    Occurrence,
    Projector,
    get_sort_key,
    get_top_frame,
    sort_tokens,
)
from freeride_plugins.prefixspan.kernels.successor_table cimport SuccessorTable

import numpy as np


cdef enum:
    MIN_BATCH_ROWS = 1 << 8
    MAX_BATCH_ROWS = 1 << 15
    BATCH_TOKENS = 1 << 19
    # A shorter pattern has too few subpatterns to be worth `check_pattern`.
    MIN_CHECKED_LENGTH = 16

cdef enum Target:
    FREQUENT
    CLOSED
    MAXIMAL
    RULES

TARGETS = {"frequent": FREQUENT, "closed": CLOSED, "maximal": MAXIMAL, "rules": RULES}


@cython.final
cdef class PatternSearch:
    """One thread's search of `database`, as `query` specifies it.

    It reports through two methods of `writer`. `write(offsets, tokens, counts, tags)` takes views
    of a batch of patterns and returns the minimum count from then on. `check_pattern(tokens)` gets
    frequent patterns of record length, and may raise an error.

    For rules, a tag is the count of the pattern without its last event. For closed and maximal
    patterns, it is a key that is equal in any pattern and one that absorbs it; the reported ones
    are only candidates.
    """

    cdef Projector projector
    cdef SuccessorTable table
    cdef DominanceTest dominance
    cdef object writer
    cdef const int[::1] cancel
    cdef const uint32_t[::1] sequence_hashes
    cdef int32_t min_count
    cdef Py_ssize_t min_length, max_length, max_tie_length, checked_length
    cdef Target target
    cdef bint hashes_support, is_single_event
    cdef int32_t[::1] pattern, path_counts, frequent_tokens
    cdef tuple position
    cdef int32_t[::1] row_offsets, row_tokens
    cdef int64_t[::1] row_counts, row_tags
    cdef Py_ssize_t row_count, batch_rows

    def __init__(self, database, query, writer, cancel, max_bytes):
        self.projector = Projector(database, query.limits, max_bytes)
        self.table = SuccessorTable(self.projector)
        self.writer, self.cancel = writer, cancel
        self.target, self.is_single_event = TARGETS[query.target], query.is_single_event
        self.hashes_support = query.hashes_support
        if self.hashes_support:
            self.sequence_hashes = database.hashes
            self.table.sequence_hashes = &self.sequence_hashes[0]
        if self.target in (CLOSED, MAXIMAL) and query.search_depth is None:
            self.dominance = DominanceTest(self.projector, self.target == MAXIMAL)
        cdef Py_ssize_t longest = database.max_length
        self.min_length = min(query.min_length, longest + 1)
        self.max_length = min(query.search_depth or longest, longest)
        self.max_tie_length = min(query.max_tie_length or longest, longest)
        self.checked_length = MIN_CHECKED_LENGTH
        self.pattern, self.path_counts = np.empty((2, longest + 1), np.int32)
        self.frequent_tokens = np.empty(2 * database.item_count + 1, np.int32)
        self.row_offsets = np.zeros(MAX_BATCH_ROWS + 1, np.int32)
        self.row_tokens = np.empty(max(<Py_ssize_t> BATCH_TOKENS, self.max_length), np.int32)
        self.row_counts, self.row_tags = np.empty((2, MAX_BATCH_ROWS), np.int64)
        # Small first batches let a top-k threshold rise early.
        self.batch_rows = MIN_BATCH_ROWS if query.top_k else MAX_BATCH_ROWS

    def run(self, start, stop, min_count, prefix_counts=()):
        """Report the patterns from `start` up to `stop`, or if that is empty up to the end.

        Both are tuples of tokens. `prefix_counts` replace the counts of the first prefixes of
        `start`, for a database that has only some of their sequences. The stack is kept, so a call
        that follows an earlier interval projects no common prefix again.
        """
        cdef const int32_t[::1] start_tokens = np.array(start, np.int32)
        cdef const int32_t[::1] stop_tokens = np.array(stop, np.int32)
        cdef const int32_t[::1] known_counts = np.array(prefix_counts, np.int32)
        start_keys = tuple([get_sort_key(token) for token in start])
        cdef bint can_resume = bool(self.position) and self.position <= start_keys
        self.position, self.min_count = None, min(min_count, self.projector.sequence_count + 1)
        with nogil:
            while self.projector.frame_count and not (
                can_resume and is_on_path(self, get_top_frame(self.projector), start_tokens)
            ):
                self.projector.pop()
            if not self.projector.frame_count:
                extend(self, 0, NULL, 0)
            traverse(self, self.projector, start_tokens, stop_tokens, known_counts)
        flush_rows(self)
        self.position = tuple([get_sort_key(token) for token in stop])


cdef inline bint is_on_path(
    PatternSearch search, const Frame* frame, const int32_t[::1] path
) noexcept nogil:
    return frame.length < len(path) and not memcmp(&search.pattern[0], &path[0], 4 * frame.length)


cdef int traverse(
    PatternSearch search,
    Projector projector,
    const int32_t[::1] start,
    const int32_t[::1] stop,
    const int32_t[::1] known_counts,
) except -1 nogil:
    # The lengths of the prefixes that the current pattern shares with `start` and `stop`.
    cdef Py_ssize_t start_match = 0, stop_match = 0, depth, child_index
    cdef Frame* frame
    cdef Child child
    cdef bint is_reported
    if projector.frame_count:
        start_match = get_top_frame(projector).length
    while stop_match < min(start_match, len(stop)) and stop[stop_match] == start[stop_match]:
        stop_match += 1
    while projector.frame_count and not cancelled(&search.cancel[0]):
        frame = get_top_frame(projector)
        if frame.next_child == frame.end_child:
            projector.pop()
            continue
        depth, child_index = frame.length, frame.next_child
        child = projector.children[child_index]
        if depth <= stop_match and depth < len(stop):
            if get_sort_key(child.token) > get_sort_key(stop[depth]):
                break
            stop_match = depth + (child.token == stop[depth])
            if stop_match == len(stop):
                break
        frame.next_child += 1
        is_reported = depth + 1 >= search.min_length
        if depth <= start_match and depth < len(start):
            if get_sort_key(child.token) < get_sort_key(start[depth]):
                continue
            start_match = depth + (child.token == start[depth])
            is_reported &= not depth < start_match < len(start)
        if child.count >= search.min_count + (depth >= search.max_tie_length):
            search.pattern[depth] = child.token
            search.path_counts[depth] = (
                known_counts[depth] if depth < len(known_counts) else child.count
            )
            visit_child(search, projector, frame, child_index, is_reported)
    return 0


cdef inline int visit_child(
    PatternSearch search,
    Projector projector,
    const Frame* parent,
    Py_ssize_t child_index,
    bint is_reported,
) except -1 nogil:
    """Push the frames of a child of `parent`, and report it unless an extension absorbs it."""
    cdef Child child = projector.children[child_index]
    cdef Py_ssize_t length = parent.length + 1, parent_count = projector.frame_count
    cdef bint is_in_table = parent.is_in_table, is_tested = False, is_dominated
    cdef bint prunes = search.dominance is not None
    cdef const Occurrence* occurrences = NULL
    cdef int32_t best_count = 0
    if not is_in_table and (length < search.max_length or search.hashes_support):
        occurrences = projector.get_occurrences(child_index)
        # Dominated patterns multiply only where extensions keep the count, so test only there.
        is_tested = prunes and parent.has_perfect_child
        if is_tested and search.dominance.is_dominated(
            &search.pattern[0], length, occurrences, child.occurrence_count
        ):
            return 0
    if length < search.max_length:
        if is_in_table:
            best_count = search.table.extend(
                child, search.min_count, needs_positions(search, length + 1)
            )
        else:
            best_count = extend(search, length, occurrences, child.occurrence_count)
    if prunes and best_count == child.count:
        projector.frames[parent_count].has_perfect_child = True
        if is_in_table:
            is_dominated = search.table.is_dominated()
        else:
            is_dominated = not is_tested and search.dominance.is_dominated(
                &search.pattern[0], length, occurrences, child.occurrence_count
            )
        while is_dominated and projector.frame_count > parent_count:
            projector.pop()
    if length >= search.checked_length:
        search.checked_length = length + max(length // 16, 1)
        with gil:
            search.writer.check_pattern(np.asarray(search.pattern[:length]))
    if search.target == CLOSED:
        is_reported &= best_count < child.count
    elif search.target == MAXIMAL:
        is_reported &= best_count == 0
    if is_reported:
        append_row(
            search, length, hash_support(search, child, occurrences) if search.hashes_support else 0
        )
    return 0


cdef inline bint needs_positions(PatternSearch search, Py_ssize_t length) noexcept nogil:
    return length < search.max_length or search.hashes_support


cdef int32_t extend(
    PatternSearch search, Py_ssize_t length, const Occurrence* occurrences, Py_ssize_t size
) except -1 nogil:
    """Push a frame with the frequent extensions of a pattern. Returns their highest count, or 0.

    If few items can start a new event, those extensions go to a frame of the successor table.
    """
    cdef int32_t* frequent = &search.frequent_tokens[0]
    cdef Py_ssize_t index, frequent_count = 0, table_items = 0, event_count = 0
    cdef int32_t token, count, best_count = 0
    search.projector.push(length, occurrences, size)
    search.projector.count_extensions()
    for index in range(search.projector.seen_count):
        token = search.projector.seen_tokens[index]
        count = search.projector.tallies[token].sequence_count
        if count >= search.min_count and not (search.is_single_event and length and token & 1):
            frequent[frequent_count] = token
            frequent_count += 1
            best_count = max(best_count, count)
            if token & 1:
                table_items += 1
                event_count += search.projector.tallies[token].occurrence_count
    sort_tokens(frequent, frequent_count)
    event_count += min(size or search.projector.sequence_count, event_count)
    if (
        search.projector.times != NULL
        or search.is_single_event
        or length + 1 >= search.max_length
        or not search.table.can_hold(event_count, table_items)
    ):
        table_items = 0
    for index in range(table_items, frequent_count):
        search.projector.add_counted_child(frequent[index], 0)
    search.projector.clear_tallies()
    if table_items:
        search.table.build(frequent, table_items, event_count, search.min_count)
    return best_count


cdef inline uint32_t hash_support(
    PatternSearch search, Child child, const Occurrence* occurrences
) noexcept nogil:
    """Return the sum of the hashes of the sequences of `child`."""
    cdef uint32_t total = 0
    cdef Py_ssize_t index
    if occurrences == NULL:
        return search.table.hash_support(child)
    for index in range(child.occurrence_count):
        if index == 0 or occurrences[index].sequence != occurrences[index - 1].sequence:
            total += search.sequence_hashes[occurrences[index].sequence]
    return total


cdef inline int64_t compute_tag(
    Target target,
    const int32_t* pattern,
    const int32_t* prefix_counts,
    Py_ssize_t length,
    uint32_t support_hash,
) noexcept nogil:
    cdef Py_ssize_t index = length - 1
    if target == RULES:
        while not pattern[index] & 1:
            index -= 1
        return prefix_counts[index - 1] if index else 0
    return <int64_t> prefix_counts[index] << 32 | support_hash if target == CLOSED else 0


def create_tag(query, const int32_t[::1] pattern, const int32_t[::1] prefix_counts, support_hash):
    """Return the tag that `PatternSearch` would give `pattern`."""
    support_hash = support_hash if query.hashes_support else 0
    target = TARGETS[query.target]
    return compute_tag(target, &pattern[0], &prefix_counts[0], len(pattern), support_hash)


cdef inline int append_row(
    PatternSearch search, Py_ssize_t length, uint32_t support_hash
) except -1 nogil:
    if search.row_count == search.batch_rows or (
        search.row_offsets[search.row_count] + length > len(search.row_tokens)
    ):
        with gil:
            flush_rows(search)
    cdef Py_ssize_t row = search.row_count, offset = search.row_offsets[row]
    memcpy(&search.row_tokens[offset], &search.pattern[0], length * sizeof(int32_t))
    search.row_offsets[row + 1] = offset + length
    search.row_counts[row] = search.path_counts[length - 1]
    search.row_tags[row] = compute_tag(
        search.target, &search.pattern[0], &search.path_counts[0], length, support_hash
    )
    search.row_count += 1
    return 0


cdef int flush_rows(PatternSearch search) except -1:
    cdef Py_ssize_t row_count = search.row_count
    if row_count:
        search.row_count = 0
        search.batch_rows = min(search.batch_rows + search.batch_rows // 4, MAX_BATCH_ROWS)
        min_count = search.writer.write(
            np.asarray(search.row_offsets[:row_count + 1]),
            np.asarray(search.row_tokens[:search.row_offsets[row_count]]),
            np.asarray(search.row_counts[:row_count]),
            np.asarray(search.row_tags[:row_count]),
        )
        search.min_count = min(min_count, search.projector.sequence_count + 1)
    return 0
