cimport cython
from libc.stdint cimport int64_t, uint64_t

from freeride_plugins.trees.kernels.buffer cimport Buffer
from freeride_plugins.trees.kernels.criterion cimport Criterion


cdef enum:
    NO_MISSING = -1
    MISSING_RIGHT = 0
    MISSING_LEFT = 1

# Mirrors `splits.SPLIT_DTYPE`, which explains the fields.
cdef struct Split:
    int64_t node, column, position, missing_side
    uint64_t low_key, high_key
    int64_t low_cell, high_cell, subset_size
    double gain


@cython.final
cdef class BestSplitTracker:
    cdef int64_t min_leaf, max_left_count
    # No split with a greater loss can be the best.
    cdef double max_loss
    cdef bint has_split
    cdef Split best
    cdef double best_loss
    cdef int64_t[::1] best_left
    cdef Buffer best_subset

    cdef void start_node(self, Criterion criterion, const int64_t* cell) noexcept nogil
    cdef int submit_split(
        self,
        Criterion criterion,
        const int64_t* left,
        int64_t column,
        int64_t position,
        int64_t missing_side,
    ) except -1 nogil


cdef inline bint has_valid_sizes(BestSplitTracker tracker, int64_t left_count) noexcept nogil:
    return (left_count >= tracker.min_leaf) & (left_count <= tracker.max_left_count)
