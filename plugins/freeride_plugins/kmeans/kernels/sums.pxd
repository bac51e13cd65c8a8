"""Each cluster's sum of rows within one chunk, added in row order.

Float64 sums have enough precision for float32 rows. A float64 row is added as its difference from
the cluster's first row in the chunk, its anchor, so that a large offset causes no cancellation.
"""

from cython cimport floating
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from freeride_plugins._distances.kernels.exact cimport DOUBLE_LANES, load_doubles
from freeride_plugins._distances.kernels.simd cimport vdouble
from freeride_plugins._distances.kernels.tiles cimport allocate_aligned


cdef struct ClusterSums:
    vdouble* totals
    Py_ssize_t vector_count  # for each cluster; lanes beyond the row's width are unused
    int64_t* sizes
    const void** anchors


cdef inline bytearray allocate_sums(ClusterSums* sums, Py_ssize_t k, Py_ssize_t width):
    """Initialize `sums` except `sizes`. The caller must keep the returned owner of its memory."""
    sums.vector_count = (width + DOUBLE_LANES - 1) // DOUBLE_LANES
    memory = allocate_aligned(
        <void**>&sums.totals, k * (sums.vector_count * sizeof(vdouble) + sizeof(void*))
    )
    sums.anchors = <const void**>(sums.totals + k * sums.vector_count)
    return memory


cdef inline void read_sums(
    ClusterSums sums, Py_ssize_t k, Py_ssize_t width, double* out
) noexcept nogil:
    cdef Py_ssize_t center, column
    for center in range(k):
        memcpy(out, sums.totals + center * sums.vector_count, width * sizeof(double))
        for column in range(width if sums.anchors[center] else 0):
            out[column] += sums.sizes[center] * (<const double*>sums.anchors[center])[column]
        out += width


cdef inline void add_rows(
    ClusterSums sums,
    const floating* values,
    Py_ssize_t width,
    const int32_t* labels,
    Py_ssize_t start,
    Py_ssize_t stop,
    Py_ssize_t row_count,
) noexcept nogil:
    # A vector load extends into the following rows, which the last rows of a chunk lack.
    cdef Py_ssize_t vector_stop = min(stop, max(start, row_count - <Py_ssize_t>DOUBLE_LANES))
    # A constant `vector_count` lets the compiler unroll the inner loop.
    if sums.vector_count == 1:
        add_by_vectors(sums, values, width, labels, start, vector_stop, 1)
    elif sums.vector_count == 2:
        add_by_vectors(sums, values, width, labels, start, vector_stop, 2)
    elif sums.vector_count == 3:
        add_by_vectors(sums, values, width, labels, start, vector_stop, 3)
    elif sums.vector_count == 4:
        add_by_vectors(sums, values, width, labels, start, vector_stop, 4)
    else:
        add_by_vectors(sums, values, width, labels, start, vector_stop, sums.vector_count)
    add_by_columns(sums, values, width, labels, vector_stop, stop)


cdef inline void add_by_vectors(
    ClusterSums sums,
    const floating* values,
    Py_ssize_t width,
    const int32_t* labels,
    Py_ssize_t start,
    Py_ssize_t stop,
    Py_ssize_t vector_count,
) noexcept nogil:
    cdef Py_ssize_t row, i
    cdef const floating* anchor
    cdef vdouble* total
    cdef vdouble terms
    for row in range(start, stop):
        total = sums.totals + labels[row] * vector_count
        anchor = register_row(sums, labels[row], values + row * width)
        for i in range(vector_count):
            terms = load_doubles(values + row * width + i * DOUBLE_LANES)
            if floating is double:
                terms -= load_doubles(anchor + i * DOUBLE_LANES)
            total[i] += terms


cdef inline void add_by_columns(
    ClusterSums sums,
    const floating* values,
    Py_ssize_t width,
    const int32_t* labels,
    Py_ssize_t start,
    Py_ssize_t stop,
) noexcept nogil:
    cdef Py_ssize_t row, i
    cdef const floating* anchor
    cdef double* total
    for row in range(start, stop):
        total = <double*>(sums.totals + labels[row] * sums.vector_count)
        anchor = register_row(sums, labels[row], values + row * width)
        for i in range(width):
            total[i] += values[row * width + i] - (anchor[i] if floating is double else 0)


cdef inline const floating* register_row(
    ClusterSums sums, Py_ssize_t label, const floating* row
) noexcept nogil:
    """Count `row` in the cluster `label`, and return that cluster's anchor."""
    sums.sizes[label] += 1
    if floating is float:
        return NULL
    else:
        if sums.anchors[label] == NULL:
            sums.anchors[label] = row
        return <const double*>sums.anchors[label]
