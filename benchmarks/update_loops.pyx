# cython: boundscheck=False, wraparound=False
"""One loop twice: on a plain array, and through `add`."""

from libc.stdint cimport int32_t, int64_t

from freeride.reduction.cells cimport IntegerCells, add, integer_cells


def update_raw(int64_t[::1] counts, const int32_t[::1] indexes):
    cdef Py_ssize_t i
    for i in range(indexes.shape[0]):
        counts[indexes[i]] += 1


def update_cells(cells, const int32_t[::1] indexes):
    cdef IntegerCells counts = integer_cells(cells)
    cdef Py_ssize_t i
    for i in range(indexes.shape[0]):
        add(counts, indexes[i], 1)
