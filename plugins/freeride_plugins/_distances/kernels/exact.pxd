"""The exact squared distance, which defines every result."""

from cython cimport floating

from freeride_plugins._distances.kernels.simd cimport (
    LANES, splat_double, vdouble, vfloat_half, widen
)


cdef enum:
    DOUBLE_LANES = LANES >> 1
    # Equal at every vector level, so that the order of additions is too.
    PARTIAL_SUMS = 8
    BLOCK = 32


cdef inline vdouble load_doubles(const floating* values) noexcept nogil:
    if floating is float:
        return widen((<const vfloat_half*>values)[0])
    else:
        return (<const vdouble*>values)[0]


cdef inline double compute_squared_distance(
    const floating* row, const double* target, Py_ssize_t width
) noexcept nogil:
    cdef double partial[PARTIAL_SUMS]
    cdef vdouble* partial_vectors = <vdouble*>partial
    cdef vdouble deltas
    cdef double delta, total = 0
    cdef Py_ssize_t i, offset, column = 0
    if width >= PARTIAL_SUMS:
        for i in range(PARTIAL_SUMS):
            partial[i] = 0
        while column + PARTIAL_SUMS <= width:
            for i in range(PARTIAL_SUMS // DOUBLE_LANES):
                offset = column + i * DOUBLE_LANES
                deltas = load_doubles(row + offset) - load_doubles(target + offset)
                partial_vectors[i] += deltas * deltas
            column += PARTIAL_SUMS
        total = (partial[0] + partial[4]) + (partial[2] + partial[6])
        total += (partial[1] + partial[5]) + (partial[3] + partial[7])
    for i in range(width % PARTIAL_SUMS):
        delta = row[column + i] - target[column + i]
        total += delta * delta
    return total


cdef inline transpose_to_blocks(values):
    """Return `values` as zero-padded float64 blocks of shape (block count, width, BLOCK)."""
    import numpy as np

    row_count, width = values.shape
    padded = np.zeros(((row_count + BLOCK - 1) // BLOCK * BLOCK, width), values.dtype)
    padded[:row_count] = values
    return np.ascontiguousarray(padded.reshape(-1, BLOCK, width).swapaxes(1, 2), np.float64)


cdef inline void compute_block_distances(
    const double* points, Py_ssize_t stride, const double* target, Py_ssize_t width, double* out
) noexcept nogil:
    """As `compute_squared_distance`, bit for bit, for BLOCK points with columns `stride` apart."""
    cdef vdouble partial[PARTIAL_SUMS]
    cdef vdouble totals[BLOCK]
    cdef Py_ssize_t i, j, group, column, grouped_width = width - width % PARTIAL_SUMS
    for i in range(BLOCK // DOUBLE_LANES):
        (<vdouble*>out)[i] = splat_double(0)
    for i in range(BLOCK // DOUBLE_LANES if grouped_width else 0):
        for j in range(PARTIAL_SUMS):
            partial[j] = splat_double(0)
        for group in range(width // PARTIAL_SUMS):
            for j in range(PARTIAL_SUMS):
                column = PARTIAL_SUMS * group + j
                partial[j] += compute_squares(points + i * DOUBLE_LANES, stride, target, column)
        (<vdouble*>out)[i] = (partial[0] + partial[4]) + (partial[2] + partial[6])
        (<vdouble*>out)[i] += (partial[1] + partial[5]) + (partial[3] + partial[7])
    for i in range(BLOCK // DOUBLE_LANES):
        totals[i] = (<vdouble*>out)[i]
    for column in range(grouped_width, width):
        for i in range(BLOCK // DOUBLE_LANES):
            totals[i] += compute_squares(points + i * DOUBLE_LANES, stride, target, column)
    for i in range(BLOCK // DOUBLE_LANES):
        (<vdouble*>out)[i] = totals[i]


cdef inline vdouble compute_squares(
    const double* points, Py_ssize_t stride, const double* target, Py_ssize_t column
) noexcept nogil:
    cdef vdouble deltas = load_doubles(points + column * stride) - splat_double(target[column])
    return deltas * deltas
