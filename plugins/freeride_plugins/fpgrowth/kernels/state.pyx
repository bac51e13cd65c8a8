cimport cython
from libc.math cimport ceil, sqrt
from libc.string cimport memcpy

from freeride_plugins.fpgrowth.kernels.arena cimport ArenaPosition, allocate_bytes


cdef enum:
    MAX_INSERTION_SORT_SIZE = 12
    # Padding lets a branchless loop store an item before it knows whether to keep it.
    STACK_PADDING = 16

TARGETS = {"frequent": FREQUENT, "closed": CLOSED, "maximal": MAXIMAL}


@cython.final
cdef class SearchState:
    """The state of one thread's search, reused by all its tasks."""

    def __init__(self, Py_ssize_t code_count, str target, min_count, min_length, max_length):
        self.arena = Arena()
        self.code_count = code_count
        self.target = TARGETS[target]
        self.min_count = min_count
        self.min_length = min_length
        self.max_length = max_length
        cdef Py_ssize_t stack_bytes = (code_count + STACK_PADDING) * sizeof(int32_t)
        self.prefix = <int32_t*>allocate_bytes(self.arena, stack_bytes)
        self.perfect = <int32_t*>allocate_bytes(self.arena, stack_bytes)

    def start_task(
        self,
        Sink sink,
        const int[::1] cancel,
        const int32_t[::1] prefix,
        const int32_t[::1] perfect,
        Py_ssize_t subtask,
        Py_ssize_t subtask_count,
    ):
        """Begin a search that extends `prefix`. `sink` and `cancel` must outlive it."""
        self.sink = sink
        self.cancel = &cancel[0]
        self.is_stopped = False
        self.subtask, self.subtask_count = subtask, subtask_count
        self.sizes = StackSizes(prefix.shape[0], perfect.shape[0])
        for i in range(self.sizes.prefix):
            self.prefix[i] = prefix[i]
        for i in range(self.sizes.perfect):
            self.perfect[i] = perfect[i]
        update_min_count(self)


cdef inline Py_ssize_t compute_first_branch(
    SearchState state, Py_ssize_t subtask, Py_ssize_t tail_size
) noexcept nogil:
    """Later branches have longer tails and cost more, so later subtasks get fewer of them."""
    return <Py_ssize_t>ceil(tail_size * sqrt(sqrt(subtask / <double>state.subtask_count)))


cdef BranchRange assign_branches(
    SearchState state, Py_ssize_t start, Py_ssize_t tail_size
) noexcept nogil:
    """Return the branches of `state.subtask`. Subtasks with none divide the preceding branch."""
    cdef Py_ssize_t first_subtask = state.subtask, subtask_stop = state.subtask + 1
    cdef BranchRange branches = BranchRange(
        compute_first_branch(state, first_subtask, tail_size),
        compute_first_branch(state, subtask_stop, tail_size),
    )
    while first_subtask and compute_first_branch(state, first_subtask, tail_size) == branches.stop:
        first_subtask -= 1
    while (
        subtask_stop < state.subtask_count
        and compute_first_branch(state, subtask_stop + 1, tail_size) == branches.stop
    ):
        subtask_stop += 1
    if compute_first_branch(state, first_subtask, tail_size) == branches.stop - 1:
        state.subtask -= first_subtask
        state.subtask_count = subtask_stop - first_subtask
        branches.start = branches.stop - 1
    else:
        state.subtask, state.subtask_count = 0, 1
    return BranchRange(max(start, branches.start), branches.stop)


cdef inline bint is_before(const Candidate* left, const Candidate* right) noexcept nogil:
    return (left.count > right.count) | ((left.count == right.count) & (left.item < right.item))


cdef int sort_candidates(Arena arena, Candidate* candidates, Py_ssize_t size) except -1 nogil:
    """Merge sort `candidates` by descending count, then by ascending item."""
    cdef Candidate inserted
    cdef Py_ssize_t i, index, half = size // 2
    if size <= MAX_INSERTION_SORT_SIZE:
        for i in range(1, size):
            inserted = candidates[i]
            index = i
            while index and is_before(&inserted, &candidates[index - 1]):
                candidates[index] = candidates[index - 1]
                index -= 1
            candidates[index] = inserted
        return 0
    sort_candidates(arena, candidates, half)
    sort_candidates(arena, candidates + half, size - half)
    cdef ArenaPosition position = arena.position
    cdef Candidate* left = <Candidate*>allocate_bytes(arena, half * sizeof(Candidate))
    cdef Candidate* left_end = left + half
    cdef Candidate* right = candidates + half
    cdef Candidate* right_end = candidates + size
    cdef bint is_right_first
    memcpy(left, candidates, half * sizeof(Candidate))
    while left < left_end and right < right_end:
        is_right_first = is_before(right, left)
        candidates[0] = (right if is_right_first else left)[0]
        candidates += 1
        right += is_right_first
        left += not is_right_first
    memcpy(candidates, left, (left_end - left) * sizeof(Candidate))
    arena.position = position
    return 0
