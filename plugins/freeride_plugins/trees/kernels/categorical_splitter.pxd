cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from freeride_plugins.trees.kernels.buffer cimport Buffer
from freeride_plugins.trees.kernels.criterion cimport BaseCriterion, Criterion, Ratio
from freeride_plugins.trees.kernels.tracker cimport BestSplitTracker


cdef enum:
    MAX_EXHAUSTIVE_GROUPS = 13

cdef struct SortedGroup:
    Ratio key
    int64_t row_count
    int32_t group


@cython.final
cdef class CategoricalSplitter:
    cdef BestSplitTracker tracker
    cdef Buffer codes, statistics, memory, knapsack
    cdef Py_ssize_t group_count, width, column
    cdef SortedGroup* sorted_groups
    cdef int64_t* left
    cdef int64_t* right
    cdef uint64_t* keys  # followed by twice as much scratch space
    cdef uint32_t* order
    cdef uint8_t* goes_left
    cdef double suffix_losses[MAX_EXHAUSTIVE_GROUPS + 1]

    cdef void clear_groups(self, Py_ssize_t width) noexcept nogil
    cdef int add_empty_group(self, int32_t code) except -1 nogil
    cdef int load_groups(
        self, BaseCriterion criterion, const int64_t* cells, Py_ssize_t cell_count, bint is_compact
    ) except -1 nogil
    cdef int search_groups(self, Criterion criterion, Py_ssize_t column) except -1 nogil
    cdef int64_t* get_statistics(self, Py_ssize_t group) noexcept nogil
    cdef void sort_groups(self, BaseCriterion criterion, Py_ssize_t order) noexcept nogil
    cdef int search_prefixes(self, Criterion criterion, Py_ssize_t order) except -1 nogil
    cdef int search_all_subsets(self, Criterion criterion) except -1 nogil
    cdef int search_branch(
        self,
        Criterion criterion,
        Py_ssize_t depth,
        int64_t left_mask,
        double left_loss,
        double right_loss,
    ) except -1 nogil
    cdef int search_knapsack(self, Criterion criterion) except -1 nogil
    cdef int write_best_subset(self, BaseCriterion criterion) except -1 nogil
