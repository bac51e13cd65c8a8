cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from freeride_plugins.trees.kernels.buffer cimport Buffer
from freeride_plugins.trees.kernels.criterion cimport Criterion
from freeride_plugins.trees.kernels.tracker cimport BestSplitTracker


# Mirrors `splits.CANDIDATE_DTYPE`.
cdef struct Candidate:
    int64_t index
    double lower_bound

# Rows of one node that are consecutive in the order of one column.
cdef struct SortedRows:
    const uint32_t* rows  # in ascending order of key
    const uint64_t* keys  # by row
    const int32_t* labels  # by row, in the node's numbering
    Py_ssize_t count
    int64_t column
    int64_t position  # the number of preceding rows that have a value
    int64_t missing_side
    bint has_distinct_keys  # if so, few keys need to be read


@cython.final
cdef class NumericSplitter:
    cdef BestSplitTracker tracker
    cdef Buffer candidates, prefix_sums, bin_starts, losses
    cdef int64_t[::1] left

    cdef Py_ssize_t prune_bins(
        self, Criterion criterion, const int64_t* prefix_sums, Py_ssize_t bin_count, double margin
    ) except -1 nogil
    cdef int prune_range(
        self,
        Criterion criterion,
        const int64_t* prefix_sums,
        Py_ssize_t start,
        Py_ssize_t end,
        Py_ssize_t step,
        double margin,
    ) except -1 nogil
    cdef int search_rows(
        self, Criterion criterion, SortedRows span, const int64_t* preceding
    ) except -1 nogil
    cdef int scan_rows(
        self,
        Criterion criterion,
        SortedRows span,
        Py_ssize_t start,
        Py_ssize_t count,
        const int64_t* preceding,
    ) except -1 nogil


cdef inline bint are_keys_different(
    SortedRows span, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    if span.has_distinct_keys:
        return first != last
    return span.keys[span.rows[first]] != span.keys[span.rows[last]]
