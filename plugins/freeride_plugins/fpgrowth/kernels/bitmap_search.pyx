# freeride: vectorized
"""Pattern growth in dense conditional pattern bases, by AND and popcount.

Candidates are in descending order of count, and each is extended by those before it. An itemset
whose baskets all contain a later candidate is not closed, nor is any itemset grown from it, so
closed and maximal itemsets need no repository of earlier results.

Compaction and merging change only the speed, never the results or their order.
"""

from libc.stdint cimport int32_t, int64_t, uint64_t

from freeride_plugins._utils.bitmaps.kernels.lanes cimport LANES, has_fast_pext
from freeride_plugins._utils.bitmaps.kernels.operations cimport (
    NARROW_WORDS,
    count_intersection,
    intersect_bitmaps,
    is_subset,
)
from freeride_plugins.fpgrowth.kernels.arena cimport ArenaPosition, allocate_bytes
from freeride_plugins.fpgrowth.kernels.matrix cimport (
    BitMatrix,
    Candidate,
    compact_bitmaps,
    from_array,
    get_row,
    pad_word_count,
)
from freeride_plugins.fpgrowth.kernels.merging cimport merge_columns
from freeride_plugins.fpgrowth.kernels.state cimport (
    CLOSED,
    FREQUENT,
    MAXIMAL,
    BranchRange,
    StackSizes,
    is_last_level,
    push_item,
    report_extensions,
    report_prefix,
    select_branches,
    should_stop,
    sort_candidates,
    visit_prefix,
)
from freeride_plugins.fpgrowth.kernels.word_search cimport (
    WORD_BASKETS,
    WordBase,
    allocate_word_base,
    mine_word_base,
)


cdef enum:
    # The cost of merging the columns of a base, in intersections of its bitmaps.
    MERGE_COST = 250 * LANES
    # Merging leaves at least one word for each binary digit of the weights.
    MERGED_WORD_COUNT = 16
    # For shorter tails, sorting or conversion to a `WordBase` costs more than it saves.
    SORTED_TAIL_SIZE = 6
    WORD_TAIL_SIZE = 3

# The out-of-core search needs these to report in the same order.
MAX_WORD_BASKETS, MIN_SORTED_TAIL_SIZE = WORD_BASKETS, SORTED_TAIL_SIZE

# The cost of compacting a bitmap, in intersections of its uncompacted length.
cdef Py_ssize_t COMPACTION_COST = LANES // 4 + 1 if has_fast_pext() else 8


def mine_bitmaps(
    SearchState state,
    const uint64_t[:, ::1] bitmaps,
    const int64_t[::1] counts,
    const int32_t[::1] items,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Report the itemsets whose highest code is in `range(start, stop)`."""
    cdef ArenaPosition position = state.arena.position
    cdef Py_ssize_t row_count = bitmaps.shape[0] - 1, i
    cdef PatternBase base
    base.matrix = from_array(bitmaps)
    base.cover = NULL
    base.tail_size = stop
    base.size = stop if state.target == FREQUENT else row_count
    with nogil:
        base.candidates = <Candidate*>allocate_bytes(state.arena, base.size * sizeof(Candidate))
        for i in range(base.size):
            base.candidates[i] = Candidate(counts[i], items[i], i)
        for i in range(start, stop):
            if should_stop(state):
                break
            if counts[i] >= state.min_count:
                extend_prefix(state, &base, i)
    state.arena.position = position


cdef int mine_bitmap_base(SearchState state, PatternBase* base) except -1 nogil:
    """Report every itemset that extends the prefix by items of the sorted tail of `base`."""
    cdef int64_t merge_threshold = state.intersection_count + MERGE_COST
    cdef bint can_merge = base.matrix.word_count > MERGED_WORD_COUNT
    cdef Py_ssize_t index, start = 0
    if state.target == MAXIMAL:
        start = prune_by_lookahead(state, base)
    elif state.target == FREQUENT:
        report_extensions(state, base.candidates, 1)
        start = 1
    cdef BranchRange branches = select_branches(state, start, base.tail_size)
    for index in range(branches.start, branches.stop):
        if should_stop(state):
            break
        # Later branches have longer tails, so the remaining cost exceeds the cost so far.
        if can_merge and state.intersection_count > merge_threshold:
            merge_columns(
                state.arena, base, base.tail_size if state.target == CLOSED else base.size
            )
            can_merge = False
        extend_prefix(state, base, index)
    return 0


cdef inline int extend_prefix(
    SearchState state, const PatternBase* base, Py_ssize_t index
) except -1 nogil:
    """Add candidate `index` to the prefix, and mine its conditional pattern base."""
    cdef ArenaPosition position = state.arena.position
    cdef StackSizes sizes = state.sizes
    cdef Candidate extension = base.candidates[index]
    cdef const Candidate* later = base.candidates + index + 1
    cdef Py_ssize_t later_count = base.size - index - 1 if state.target != FREQUENT else 0
    cdef PatternBase child
    child.matrix = base.matrix
    child.cover = intersect_cover(state, &base.matrix, base.cover, extension.row)
    if not has_perfect_extension(&child, later, later_count, extension.count):
        push_item(state, extension.item)
        child.candidates = <Candidate*>allocate_bytes(
            state.arena, (index + later_count) * sizeof(Candidate)
        )
        child.size = 0
        append_frequent(state, &child, base.candidates, index, extension.count)
        child.tail_size = child.size
        if not visit_prefix(state, extension.count, child.tail_size):
            if state.target == MAXIMAL and child.tail_size == 0:
                if not has_frequent_extension(state, &child, later, later_count):
                    report_prefix(state, extension.count)
        elif is_last_level(state, child.tail_size):
            report_extensions(state, child.candidates, child.tail_size)
        else:
            append_frequent(state, &child, later, later_count, extension.count + 1)
            mine_child(state, &child, extension.count)
    state.sizes = sizes
    state.arena.position = position
    return 0


cdef inline int mine_child(SearchState state, PatternBase* base, int64_t count) except -1 nogil:
    """Sort and compact `base`, which has `count` baskets, where that saves time, and mine it."""
    cdef WordBase word_base
    cdef Py_ssize_t i
    if count > WORD_BASKETS and (base.tail_size >= SORTED_TAIL_SIZE or state.target != FREQUENT):
        sort_candidates(state.arena, base.candidates, base.tail_size)
    if should_compact(base, count):
        compact_bitmaps(state.arena, base)
    if base.matrix.word_count > 1:
        return mine_bitmap_base(state, base)
    allocate_word_base(state.arena, &word_base, base.size)
    word_base.tail_size, word_base.size = base.tail_size, base.size
    for i in range(base.size):
        word_base.items[i] = base.candidates[i].item
        word_base.bits[i] = base.matrix.bits[base.candidates[i].row]
        if base.cover != NULL:
            word_base.bits[i] &= base.cover[0]
    return mine_word_base(state, &word_base)


cdef inline const uint64_t* intersect_cover(
    SearchState state, const BitMatrix* matrix, const uint64_t* cover, Py_ssize_t row
) except NULL nogil:
    if cover == NULL:
        return get_row(matrix, row)
    cdef uint64_t* intersection = <uint64_t*>allocate_bytes(
        state.arena, matrix.word_count * sizeof(uint64_t)
    )
    intersect_bitmaps(intersection, cover, get_row(matrix, row), matrix.word_count)
    return intersection


cdef inline void append_frequent(
    SearchState state,
    PatternBase* base,
    const Candidate* candidates,
    Py_ssize_t size,
    int64_t prefix_count,
) noexcept nogil:
    """Append to `base` the `candidates` that are frequent in its cover.

    Those whose count is `prefix_count` are instead pushed as perfect extensions.
    """
    cdef BitMatrix matrix = base.matrix
    cdef const uint64_t* cover = base.cover
    cdef Candidate* output = base.candidates + base.size
    cdef int32_t* perfect = state.perfect + state.sizes.perfect
    cdef int64_t min_count = state.min_count, count
    cdef Candidate candidate
    cdef Py_ssize_t i
    for i in range(size):
        candidate = candidates[i]
        count = count_in_cover(&matrix, cover, candidate.row)
        candidate.count = count
        output[0] = candidate
        output += (count >= min_count) & (count != prefix_count)
        perfect[0] = candidate.item
        perfect += count == prefix_count
    base.size = output - base.candidates
    state.sizes.perfect = perfect - state.perfect
    state.intersection_count += size


cdef inline bint has_perfect_extension(
    const PatternBase* base, const Candidate* candidates, Py_ssize_t size, int64_t prefix_count
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        if candidates[i].count >= prefix_count and is_subset(
            base.cover, get_row(&base.matrix, candidates[i].row), base.matrix.word_count
        ):
            return True
    return False


cdef inline bint has_frequent_extension(
    SearchState state, const PatternBase* base, const Candidate* candidates, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        if count_in_cover(&base.matrix, base.cover, candidates[i].row) >= state.min_count:
            state.intersection_count += i
            return True
    state.intersection_count += size
    return False


cdef inline int64_t count_in_cover(
    const BitMatrix* matrix, const uint64_t* cover, Py_ssize_t row
) noexcept nogil:
    return count_intersection(cover, get_row(matrix, row), matrix.word_count, matrix.shifts)


cdef Py_ssize_t prune_by_lookahead(SearchState state, const PatternBase* base) except -1 nogil:
    """Find the longest run of leading candidates that is frequent, and report it if maximal.

    No proper subset of the run is maximal, so its branches need no search. Returns its length.
    """
    cdef ArenaPosition position = state.arena.position
    cdef StackSizes sizes = state.sizes
    cdef PatternBase child = base[0]
    cdef Py_ssize_t row, length = 1, word_count = base.matrix.word_count
    cdef uint64_t* cover = <uint64_t*>allocate_bytes(state.arena, word_count * sizeof(uint64_t))
    cdef int64_t count = base.candidates[0].count, next_count
    child.cover = intersect_cover(state, &base.matrix, base.cover, base.candidates[0].row)
    push_item(state, base.candidates[0].item)
    while length < base.tail_size:
        row = base.candidates[length].row
        next_count = count_in_cover(&base.matrix, child.cover, row)
        if next_count < state.min_count:
            break
        count = next_count
        intersect_bitmaps(cover, child.cover, get_row(&base.matrix, row), word_count)
        child.cover = cover
        push_item(state, base.candidates[length].item)
        length += 1
    state.intersection_count += length
    if not has_frequent_extension(state, &child, base.candidates + length, base.size - length):
        report_prefix(state, count)
    state.sizes = sizes
    state.arena.position = position
    return length


cdef inline bint should_compact(const PatternBase* base, int64_t count) noexcept nogil:
    """Compare the cost of compaction with the words saved: each bitmap meets half the tail."""
    cdef Py_ssize_t word_count = base.matrix.word_count
    if count <= WORD_BASKETS and word_count > 1 and base.tail_size >= WORD_TAIL_SIZE:
        return True
    if word_count <= NARROW_WORDS or base.tail_size <= 2 * COMPACTION_COST:
        return False
    if base.matrix.shifts != NULL:
        count = count_intersection(base.cover, base.cover, word_count, NULL)
        count += 64 * MERGED_WORD_COUNT // 2
    cdef Py_ssize_t saved_words = word_count - pad_word_count(count // 64 + 1, False)
    return base.tail_size * saved_words > 2 * COMPACTION_COST * min(word_count, count)
