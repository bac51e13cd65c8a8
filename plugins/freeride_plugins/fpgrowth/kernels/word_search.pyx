# freeride: vectorized
"""Pattern growth in bases of at most 64 baskets, which yield most itemsets of sparse data.

A vector holds the bitmaps of several candidates, so one iteration usually counts them all. The
itemsets are reported in the same order as by bitmap_search.pyx.
"""

from libc.stdint cimport int64_t

from freeride_plugins._utils.bitmaps.kernels.lanes cimport (
    Lanes,
    broadcast_word,
    compare_greater_equal,
    compress_items,
    compress_words,
    count_lane_bits,
    load_lanes,
    popcount,
)
from freeride_plugins.fpgrowth.kernels.arena cimport ArenaPosition
from freeride_plugins.fpgrowth.kernels.state cimport (
    FREQUENT,
    MAXIMAL,
    BranchRange,
    StackSizes,
    push_item,
    report_prefix,
    select_branches,
    should_stop,
    visit_prefix,
)


cdef int mine_word_base(SearchState state, const WordBase* base) except -1 nogil:
    """Report every itemset that extends the prefix by items of the tail of `base`."""
    cdef ArenaPosition position = state.arena.position
    cdef StackSizes sizes = state.sizes
    cdef Py_ssize_t index, start = prune_by_lookahead(state, base) if state.target == MAXIMAL else 0
    cdef WordBase child
    allocate_word_base(state.arena, &child, base.size)
    cdef BranchRange branches = select_branches(state, start, base.tail_size)
    for index in range(branches.start, branches.stop):
        if should_stop(state):
            break
        extend_prefix(state, base, index, &child)
        state.sizes = sizes
    state.arena.position = position
    return 0


cdef inline int extend_prefix(
    SearchState state, const WordBase* base, Py_ssize_t index, WordBase* child
) except -1 nogil:
    """Add candidate `index` to the prefix, build its conditional base in `child` and mine it."""
    cdef uint64_t cover = base.bits[index]
    child.size = 0
    state.sizes.perfect += append_frequent(state, child, cover, base, 0, index)
    child.tail_size = child.size
    if state.target != FREQUENT:
        if append_frequent(state, child, cover, base, index + 1, base.size):
            return 0  # A later candidate is a perfect extension, so the prefix is not closed.
    push_item(state, base.items[index])
    if not visit_prefix(state, popcount(cover), child.tail_size):
        if state.target == MAXIMAL and child.size == 0:
            report_prefix(state, popcount(cover))
    elif state.target == FREQUENT and child.tail_size == 1:
        push_item(state, child.items[0])
        report_prefix(state, popcount(child.bits[0]))
    else:
        mine_word_base(state, child)
    return 0


cdef inline Py_ssize_t append_frequent(
    SearchState state,
    WordBase* child,
    uint64_t cover,
    const WordBase* base,
    Py_ssize_t start,
    Py_ssize_t stop,
) noexcept nogil:
    """Append to `child` the candidates `start` to `stop` of `base` that are frequent in `cover`.

    Perfect extensions are instead written above the top of `state.perfect`. Returns their number.
    """
    cdef int32_t* perfect = state.perfect + state.sizes.perfect
    cdef int64_t min_count = state.min_count
    cdef Py_ssize_t size = child.size, perfect_count = 0
    cdef unsigned int valid_mask, perfect_mask, frequent_mask
    cdef Lanes bits, counts
    while True:
        valid_mask = (1 << min(stop - start, <Py_ssize_t>LANES)) - 1
        bits = load_lanes(base.bits + start) & broadcast_word(cover)
        counts = count_lane_bits(bits)
        perfect_mask = compare_greater_equal(counts, popcount(cover)) & valid_mask
        frequent_mask = compare_greater_equal(counts, min_count) & valid_mask & ~perfect_mask
        compress_words(child.bits + size, bits, frequent_mask)
        compress_items(child.items + size, base.items + start, frequent_mask)
        compress_items(perfect + perfect_count, base.items + start, perfect_mask)
        size += popcount(frequent_mask)
        perfect_count += popcount(perfect_mask)
        start += LANES
        if start >= stop:
            break
    child.size = size
    return perfect_count


cdef Py_ssize_t prune_by_lookahead(SearchState state, const WordBase* base) except -1 nogil:
    """See `prune_by_lookahead` in bitmap_search.pyx."""
    cdef StackSizes sizes = state.sizes
    cdef uint64_t cover = base.bits[0]
    cdef Py_ssize_t length = 0, i
    cdef bint is_extensible = False
    while length < base.tail_size and popcount(cover & base.bits[length]) >= state.min_count:
        cover &= base.bits[length]
        push_item(state, base.items[length])
        length += 1
    for i in range(length, base.size):
        is_extensible |= popcount(cover & base.bits[i]) >= state.min_count
    if not is_extensible:
        report_prefix(state, popcount(cover))
    state.sizes = sizes
    return length
