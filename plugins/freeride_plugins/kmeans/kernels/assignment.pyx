# freeride: vectorized
"""Assigns a chunk's rows to centers, and sums them while they are in the CPU cache."""

from cython cimport floating
from libc.stdint cimport int32_t, int64_t, uint64_t

from freeride.reduction.cancel cimport cancelled
from freeride.reduction.cells cimport FloatCells, add_float_run, float_cells
from freeride_plugins._distances.kernels.exact cimport compute_squared_distance
from freeride_plugins._distances.kernels.simd cimport as_integers, find_lowest_bit, vfloat, vint
from freeride_plugins._distances.kernels.targets cimport TargetLayout, Targets
from freeride_plugins._distances.kernels.tiles cimport (
    DEPTH, TILE, Tile, allocate_tile, is_valid_row, load_tile, plan_prefetch, record_rescoring,
    set_row_pointers
)
from freeride_plugins.kmeans.kernels.nearest cimport (
    Ranking, compute_margins, find_exact_nearest, rank_centers
)
from freeride_plugins.kmeans.kernels.sums cimport ClusterSums, add_rows, allocate_sums, read_sums

import numpy as np

# `find_exact_nearest` takes about as long as scoring this many rows.
cdef Py_ssize_t RESCORING_COST = 6


cdef class Assignment:
    """`run` computes each row's `labels`, each cluster's `sizes`, and these on request.

    - `sums`: the sum of each cluster's rows.
    - `distances`: each row's squared distance to its center; `inertias` sums them by cluster.
    - `margins`: a lower bound on each row's distance to any other center minus that to its own.
    """

    cdef Targets centers
    cdef object values
    cdef Py_ssize_t row_count
    cdef readonly object labels, sizes, sums, distances, inertias, margins
    cdef int32_t[::1] _labels
    cdef int64_t[::1] _sizes
    cdef double[::1] _distances, _inertias, _margins
    cdef const int32_t[::1] old_labels
    cdef const double[::1] old_margins, decrements
    cdef bint has_bounds

    def __init__(
        self, values, Targets centers not None, sums=False, distances=False, margins=False
    ):
        if values.shape[1] != centers.layout.width:
            raise ValueError(
                f"values has {values.shape[1]} columns, but centers {centers.layout.width}."
            )
        self.values, self.centers, self.row_count = values, centers, len(values)
        self._labels = self.labels = np.empty(self.row_count + TILE, np.int32)[: self.row_count]
        self._sizes = self.sizes = np.zeros(len(centers), np.int64)
        if sums:
            self.sums = np.empty(centers.values.shape)
        if distances:
            self._distances = self.distances = np.empty(self.row_count)
            self._inertias = self.inertias = np.zeros(len(centers))
        if margins:
            self._margins = self.margins = np.empty(self.row_count)

    def reuse_bounds(self, labels, margins, decrements):
        """Let a row keep its label if its margin exceeds `decrements[label]` (Hamerly's bound)."""
        self.old_labels, self.old_margins, self.decrements = labels, margins, decrements
        self.has_bounds = True

    def run(self, const int[::1] cancel=None):
        """Return False if the assignment stopped at an invalid value or was cancelled."""
        cdef int not_cancelled = 0
        cdef const int* flag = &not_cancelled
        if cancel is not None:
            flag = &cancel[0]
        if self.values.itemsize == 4:
            return assign_rows[float](self, self.values, flag)
        return assign_rows[double](self, self.values, flag)


def add_cluster_sums(array, totals, const int64_t[::1] sizes):
    """Add the rows of `totals` whose `sizes` are not zero to the reduction array `array`."""
    cdef FloatCells cells = float_cells(array)
    cdef const double[:, ::1] rows = totals.reshape(len(sizes), -1)
    cdef Py_ssize_t center, width = rows.shape[1]
    if cells.size != totals.size:
        raise ValueError(f"array has {cells.size} cells, but totals {totals.size}.")
    with nogil:
        for center in range(sizes.shape[0]):
            if sizes[center]:
                add_float_run(cells, center * width, &rows[center, 0], width)


cdef bint assign_rows(
    Assignment assignment, const floating[:, ::1] matrix, const int* cancel
) except -1:
    cdef TargetLayout layout = assignment.centers.layout
    cdef Tile tile
    cdef ClusterSums sums
    cdef const floating* values = &matrix[0, 0]
    cdef const floating* rows[TILE]
    cdef Py_ssize_t row_indexes[TILE]
    cdef Py_ssize_t row, stale_count, stop, start = 0, width = layout.width
    cdef int32_t* labels = &assignment._labels[0]
    cdef double* margins = NULL if assignment.margins is None else &assignment._margins[0]
    cdef double* tile_margins
    cdef double[:, ::1] totals = assignment.sums
    cdef bint is_valid, needs_sums = totals is not None
    cdef bint needs_distances = assignment.distances is not None
    cdef bint has_bounds = margins != NULL and assignment.has_bounds
    _tile_memory = allocate_tile(&tile, &layout)
    _sums_memory = allocate_sums(&sums, layout.count * needs_sums, width)
    sums.sizes = &assignment._sizes[0]
    with nogil:
        plan_prefetch(&tile, &layout, sizeof(floating))
        while start < assignment.row_count and not cancelled(cancel):
            if has_bounds:
                stop = select_stale_rows(assignment, start, row_indexes, &stale_count)
                is_valid = assign_selected_rows(
                    &tile, &layout, values, row_indexes, stale_count, labels, margins
                )
            else:
                stop = min(start + TILE, assignment.row_count)
                set_row_pointers(rows, values + start * width, width, stop - start)
                tile_margins = margins + start if margins else NULL
                is_valid = assign_tile(
                    &tile, &layout, rows, stop - start, labels + start, tile_margins
                )
            if not is_valid:
                break
            if needs_sums:
                add_rows(sums, values, width, labels, start, stop, assignment.row_count)
            else:
                for row in range(start, stop):
                    sums.sizes[labels[row]] += 1
            for row in range(start, stop if needs_distances else start):
                assignment._distances[row] = compute_squared_distance(
                    values + row * width, layout.exact + labels[row] * width, width
                )
                assignment._inertias[labels[row]] += assignment._distances[row]
            start = stop
        if needs_sums:
            read_sums(sums, layout.count, width, &totals[0, 0])
    return start == assignment.row_count


cdef inline Py_ssize_t select_stale_rows(
    Assignment assignment, Py_ssize_t row, Py_ssize_t* row_indexes, Py_ssize_t* stale_count
) noexcept nogil:
    """Select up to TILE rows from `row` on whose margins are exhausted. Return the next row."""
    cdef const int32_t* old_labels = &assignment.old_labels[0]
    cdef const double* old_margins = &assignment.old_margins[0]
    cdef const double* decrements = &assignment.decrements[0]
    cdef int32_t* labels = &assignment._labels[0]
    cdef double* margins = &assignment._margins[0]
    cdef double margin
    cdef Py_ssize_t selected_count = 0, row_count = assignment.row_count
    while row < row_count and selected_count < TILE:
        margin = old_margins[row] - decrements[old_labels[row]]
        labels[row], margins[row] = old_labels[row], margin
        row_indexes[selected_count] = row
        selected_count += not margin > 0
        row += 1
    stale_count[0] = selected_count
    return row


cdef inline bint assign_selected_rows(
    Tile* tile,
    const TargetLayout* layout,
    const floating* values,
    const Py_ssize_t* row_indexes,
    Py_ssize_t row_count,
    int32_t* labels,
    double* margins,
) noexcept nogil:
    cdef const floating* rows[TILE]
    cdef int32_t new_labels[TILE]
    cdef double new_margins[TILE]
    cdef Py_ssize_t i
    if row_count == 0:
        return True
    for i in range(TILE):
        rows[i] = values + row_indexes[min(i, row_count - 1)] * layout.width
    if not assign_tile(tile, layout, rows, row_count, new_labels, new_margins):
        return False
    for i in range(row_count):
        labels[row_indexes[i]], margins[row_indexes[i]] = new_labels[i], new_margins[i]
    return True


cdef bint assign_tile(
    Tile* tile,
    const TargetLayout* layout,
    const floating** rows,
    Py_ssize_t row_count,
    int32_t* labels,
    double* margins,
) noexcept nogil:
    """Write TILE `labels`, of which `row_count` are used. Return whether the rows are valid."""
    cdef Ranking ranking
    cdef vfloat scaled_margins[DEPTH]
    cdef double unit = 1 / layout.scale
    cdef Py_ssize_t i
    load_tile(tile, layout, rows)
    rank_centers(tile, layout, &ranking)
    for i in range(DEPTH):
        (<vint*>labels)[i] = as_integers(ranking.center[i])
    if margins:
        for i in range(DEPTH):
            scaled_margins[i] = compute_margins(
                layout, tile.error, tile.norms[i], ranking.limit[i], ranking.second[i]
            )
        for i in range(row_count):
            margins[i] = (<float*>scaled_margins)[i] * unit
    cdef uint64_t ambiguous_mask = ranking.ambiguous_mask & ((<uint64_t>1 << row_count) - 1)
    while ambiguous_mask:
        i = find_lowest_bit(ambiguous_mask)
        ambiguous_mask &= ambiguous_mask - 1
        if tile.unsafe_mask >> i & 1 and not is_valid_row(layout, rows[i]):
            return False
        labels[i] = find_exact_nearest(tile, layout, i, rows[i], (<float*>ranking.limit)[i])
        if margins:
            margins[i] = 0
        record_rescoring(tile, RESCORING_COST * layout.count)
    return True
