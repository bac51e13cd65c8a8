"""The rules that make a node a leaf."""

cimport cython
from libc.stdint cimport INT64_MAX, int64_t

from freeride_plugins.trees.kernels.cells cimport count_cell_rows, is_pure

import numpy as np


@cython.final
cdef class StopRules:
    def __init__(self, params):
        self.min_leaf = min(params.min_leaf, INT64_MAX // 2)
        self.min_split = max(min(params.min_split, INT64_MAX), 2 * self.min_leaf)
        self.max_depth, self.min_gain = params.max_depth, params.min_gain
        self.kind = params.criterion.kind

    def mask_splittable(self, const int64_t[:, ::1] statistics, const int64_t[::1] depths):
        """Return for each node whether it may be split."""
        cdef Py_ssize_t i, width = statistics.shape[1]
        mask = [self.can_split(&statistics[i, 0], width, depths[i]) for i in range(len(depths))]
        return np.array(mask, bool)

    cdef bint can_split(self, const int64_t* cell, Py_ssize_t width, int64_t depth) noexcept nogil:
        return (
            depth < self.max_depth
            and count_cell_rows(self.kind, cell, width) >= self.min_split
            and not is_pure(self.kind, cell, width)
        )
