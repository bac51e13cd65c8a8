"""Pattern growth among a few items, in a table of the counts of all their subsets.

It replaces the smallest conditional FP-trees, and reports the same itemsets in the same order.
"""

from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memset

from freeride_plugins._utils.bitmaps.kernels.lanes cimport count_trailing_zeros, popcount
from freeride_plugins.fpgrowth.kernels.arena cimport allocate_bytes
from freeride_plugins.fpgrowth.kernels.matrix cimport Candidate
from freeride_plugins.fpgrowth.kernels.state cimport (
    FREQUENT,
    MAXIMAL,
    SearchState,
    StackSizes,
    push_item,
    report_prefix,
    visit_prefix,
)
from freeride_plugins.fpgrowth.kernels.tree_projection cimport CodeScratch, TreeBase, compute_masks


cdef inline int mine_as_table(
    SearchState state, TreeBase* base, CodeScratch* scratch
) except -1 nogil:
    """Report every itemset that extends the prefix by items of the tail of `base`."""
    cdef Py_ssize_t size = 1 << max(base.candidate_count, 2), i
    cdef int64_t* counts = <int64_t*>allocate_bytes(state.arena, size * sizeof(int64_t))
    cdef uint32_t tail = (1 << base.tail_size) - 1, candidates = (1 << base.candidate_count) - 1
    memset(counts, 0, size * sizeof(int64_t))
    compute_masks(base, False, scratch.counters)
    for i in range(1, base.size):
        counts[base.values[i]] += base.nodes[i].count
    sum_supersets(counts, size)
    return mine_subsets(state, counts, base.candidates, 0, tail, candidates ^ tail)


cdef inline void sum_supersets(int64_t* counts, Py_ssize_t size) noexcept nogil:
    """Add to the count of each mask those of all masks that contain it."""
    cdef Py_ssize_t bit = 4, i, block
    cdef int64_t* low
    for block in range(size // 4):  # The loops of the two lowest bits are too short to vectorize.
        low = counts + 4 * block
        low[2] += low[3]
        low[0] += low[1] + low[2]
        low[1] += low[3]
    while bit < size:
        low = counts
        while low < counts + size:
            for i in range(bit):
                low[i] += low[bit + i]
            low += 2 * bit
        bit *= 2


cdef inline int mine_subsets(
    SearchState state,
    const int64_t* counts,
    const Candidate* candidates,
    uint32_t itemset,
    uint32_t tail,
    uint32_t others,
) except -1 nogil:
    """Extend the mask `itemset` by each bit of `tail`. `others` are the remaining candidates."""
    cdef StackSizes sizes = state.sizes
    cdef uint32_t later = tail, bit, extended, rest, child_tail, child_others
    cdef int64_t count, joint_count
    cdef bint is_closed
    while later and not state.is_stopped:
        bit = later & -later
        later ^= bit
        extended, count = itemset | bit, counts[itemset | bit]
        if state.target == MAXIMAL and later:
            if counts[itemset | tail & (later ^ (later - 1))] >= state.min_count:
                continue  # The next item extends every itemset of this branch.
        child_tail, child_others, is_closed = 0, 0, True
        rest = later | others if state.target != FREQUENT else 0
        while rest:
            joint_count = counts[extended | rest & -rest]
            child_others |= rest & -rest & -<uint32_t>(joint_count >= state.min_count)
            is_closed &= joint_count != count
            rest &= rest - 1
        if not is_closed:
            continue
        rest = tail & (bit - 1)
        while rest:
            joint_count = counts[extended | rest & -rest]
            child_tail |= rest & -rest & -<uint32_t>(
                (joint_count >= state.min_count) & (joint_count != count)
            )
            state.perfect[state.sizes.perfect] = candidates[count_trailing_zeros(rest)].item
            state.sizes.perfect += joint_count == count
            rest &= rest - 1
        push_item(state, candidates[count_trailing_zeros(bit)].item)
        if visit_prefix(state, count, popcount(child_tail)):
            mine_subsets(state, counts, candidates, extended, child_tail, child_others)
        elif state.target == MAXIMAL and not child_tail | child_others:
            report_prefix(state, count)
        state.sizes = sizes
    return 0
