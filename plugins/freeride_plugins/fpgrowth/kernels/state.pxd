"""The current itemset and the constraints, shared by the searches over paths, bitmaps and words.

A perfect extension is an item that is in every basket of the prefix. It is not searched: the sink
joins the prefix with every subset of the perfect extensions.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t

from freeride.reduction.cancel cimport cancelled
from freeride_plugins.associations.kernels.sink cimport Sink
from freeride_plugins.fpgrowth.kernels.arena cimport Arena
from freeride_plugins.fpgrowth.kernels.matrix cimport Candidate


cdef enum Target:
    FREQUENT
    CLOSED
    MAXIMAL


# Restoring an earlier value pops the items pushed since.
cdef struct StackSizes:
    Py_ssize_t prefix
    Py_ssize_t perfect


cdef struct BranchRange:
    Py_ssize_t start
    Py_ssize_t stop


@cython.final
cdef class SearchState:
    cdef Arena arena
    cdef Sink sink
    cdef const int* cancel
    cdef bint is_stopped

    cdef Py_ssize_t code_count
    cdef Target target
    cdef int64_t min_count
    cdef Py_ssize_t min_length
    cdef Py_ssize_t max_length

    cdef int32_t* prefix
    cdef int32_t* perfect
    cdef StackSizes sizes
    # Measures the work done so far.
    cdef int64_t intersection_count
    # This task is subtask `subtask` of `subtask_count` that divide one prefix's search, until
    # `select_branches` gives it branches of its own. Only subtask 0 reports what precedes them.
    cdef Py_ssize_t subtask, subtask_count


cdef int sort_candidates(Arena arena, Candidate* candidates, Py_ssize_t size) except -1 nogil
cdef BranchRange assign_branches(
    SearchState state, Py_ssize_t start, Py_ssize_t tail_size
) noexcept nogil


cdef inline bint should_stop(SearchState state) noexcept nogil:
    return state.is_stopped or cancelled(state.cancel)


cdef inline void push_item(SearchState state, int32_t item) noexcept nogil:
    state.prefix[state.sizes.prefix] = item
    state.sizes.prefix += 1


cdef inline void update_min_count(SearchState state) noexcept nogil:
    """Adopt the sink's threshold, which rises in a top-k search. Maximality must not follow it."""
    if state.target != MAXIMAL:
        state.min_count = max(state.min_count, state.sink.min_count)


cdef inline BranchRange select_branches(
    SearchState state, Py_ssize_t start, Py_ssize_t tail_size
) noexcept nogil:
    """Return the indexes of the tail, from `start` on, that this subtask searches."""
    if state.subtask_count == 1:
        return BranchRange(start, tail_size)
    return assign_branches(state, start, tail_size)


cdef inline int report_prefix(SearchState state, int64_t count) except -1 nogil:
    if state.subtask:
        return 0
    if state.sink.report(
        state.prefix, state.sizes.prefix, state.perfect, state.sizes.perfect, count
    ):
        state.is_stopped = True
    update_min_count(state)
    return 0


cdef inline bint visit_prefix(
    SearchState state, int64_t count, Py_ssize_t tail_size
) except -1 nogil:
    """Report the prefix unless the target is maximal. Return whether to search its tail."""
    if state.target != FREQUENT:
        while state.sizes.perfect:
            state.sizes.perfect -= 1
            push_item(state, state.perfect[state.sizes.perfect])
    if state.target != MAXIMAL:
        report_prefix(state, count)
    return (
        tail_size > 0
        and state.sizes.prefix < state.max_length
        and state.sizes.prefix + state.sizes.perfect + tail_size >= state.min_length
    )


cdef inline bint is_last_level(SearchState state, Py_ssize_t tail_size) noexcept nogil:
    """Return whether each remaining itemset has one item of the tail, whose count is known."""
    return state.target == FREQUENT and (
        tail_size == 1 or state.sizes.prefix + 1 == state.max_length
    )


cdef inline int report_extensions(
    SearchState state, const Candidate* tail, Py_ssize_t tail_size
) except -1 nogil:
    """Report the prefix extended by each single item of `tail`."""
    cdef Py_ssize_t i
    for i in range(tail_size):
        push_item(state, tail[i].item)
        report_prefix(state, tail[i].count)
        state.sizes.prefix -= 1
        if state.is_stopped:
            break
    return 0
