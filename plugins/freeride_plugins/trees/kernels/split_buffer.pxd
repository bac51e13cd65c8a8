cimport cython
from libc.stdint cimport int64_t

from freeride_plugins.trees.kernels.buffer cimport Buffer
from freeride_plugins.trees.kernels.criterion cimport BaseCriterion
from freeride_plugins.trees.kernels.tracker cimport BestSplitTracker


@cython.final
cdef class SplitBuffer:
    cdef Py_ssize_t cell_width, split_count
    cdef Buffer records, statistics, subsets

    cdef int64_t* append_best(
        self, BestSplitTracker tracker, BaseCriterion criterion, int64_t node
    ) except NULL nogil
    cdef object release_splits(self)
