# freeride: vectorized
"""The exact distance between every row and every center."""

from cython cimport floating
from libc.math cimport sqrt

from freeride.reduction.cancel cimport cancelled
from freeride_plugins._distances.kernels.exact cimport (
    BLOCK, compute_block_distances, transpose_to_blocks
)

import numpy as np


def compute_pairwise_distances(const floating[:, ::1] rows, centers, const int[::1] cancel):
    """Return an array of shape (row count, center count) with the dtype of `rows`."""
    cdef Py_ssize_t row, block, i, k = len(centers), width = rows.shape[1]
    cdef double squares[BLOCK]
    cdef double[::1] values = np.empty(width)
    cdef const double[:, :, ::1] blocks = transpose_to_blocks(centers)
    result = np.empty((rows.shape[0], k), np.float32 if floating is float else np.float64)
    cdef floating[:, ::1] out = result
    with nogil:
        for row in range(rows.shape[0]):
            if cancelled(&cancel[0]):
                break
            for i in range(width):
                values[i] = rows[row, i]
            for block in range(blocks.shape[0]):
                compute_block_distances(&blocks[block, 0, 0], BLOCK, &values[0], width, squares)
                for i in range(min(k - block * BLOCK, <int>BLOCK)):
                    out[row, block * BLOCK + i] = sqrt(squares[i])
    return result
