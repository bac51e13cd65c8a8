"""The output buffer of a split search."""

cimport cython
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from freeride_plugins.trees.kernels.buffer cimport Buffer
from freeride_plugins.trees.kernels.criterion cimport BaseCriterion
from freeride_plugins.trees.kernels.tracker cimport BestSplitTracker, Split

import numpy as np

from freeride_plugins.trees.splits import SPLIT_DTYPE, Splits


@cython.final
cdef class SplitBuffer:
    def __init__(self, cell_width):
        self.cell_width = cell_width
        self.records, self.statistics, self.subsets = Buffer(), Buffer(), Buffer()

    cdef int64_t* append_best(
        self, BestSplitTracker tracker, BaseCriterion criterion, int64_t node
    ) except NULL nogil:
        """Append the best split of `tracker` as that of `node`. Return its children's two cells."""
        cdef size_t nbytes = 2 * self.cell_width * sizeof(int64_t)
        cdef int64_t* left = <int64_t*>memset(self.statistics.extend(nbytes), 0, nbytes)
        cdef int64_t* right = left + self.cell_width
        cdef Py_ssize_t c
        for c in range(criterion.width):
            left[criterion.cell_indexes[c]] = tracker.best_left[c]
            right[criterion.cell_indexes[c]] = criterion.total[c] - tracker.best_left[c]
        cdef Split* record = <Split*>self.records.extend(sizeof(Split))
        record[0] = tracker.best
        record.node = node
        if record.subset_size:
            nbytes = record.subset_size * sizeof(int32_t)
            memcpy(self.subsets.extend(nbytes), tracker.best_subset.data, nbytes)
        self.split_count += 1
        return left

    cdef object release_splits(self):
        """Return the contents as `Splits`. The buffer must not be used afterwards."""
        return Splits(
            self.records.release_as_array(SPLIT_DTYPE),
            self.statistics.release_as_array(np.int64).reshape(-1, 2, self.cell_width),
            self.subsets.release_as_array(np.int32),
        )
