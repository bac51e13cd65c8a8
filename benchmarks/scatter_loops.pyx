# cython: boundscheck=False, wraparound=False
"""Scattered float updates: of a plain array, and through `add_float`."""

from libc.stdint cimport int32_t

from freeride.reduction.cells cimport FloatCells, add_float, float_cells


def scatter_raw(double[::1] sums, const int32_t[::1] indexes, const double[::1] values):
    cdef Py_ssize_t i
    for i in range(indexes.shape[0]):
        sums[indexes[i]] += values[i]


def scatter_cells(cells, const int32_t[::1] indexes, const double[::1] values):
    cdef FloatCells sums = float_cells(cells)
    cdef Py_ssize_t i
    for i in range(indexes.shape[0]):
        add_float(sums, indexes[i], values[i])
