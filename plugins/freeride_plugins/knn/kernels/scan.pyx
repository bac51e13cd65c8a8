# freeride: vectorized
"""Brute-force search: pushes a chunk's rows into each query's top-k buffer."""

from cython cimport floating
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t

from freeride.reduction.cancel cimport cancelled
from freeride_plugins._distances.kernels.exact cimport compute_squared_distance
from freeride_plugins._distances.kernels.simd cimport (
    LANES, find_lowest_bit, mask_not_greater, splat, vfloat, vmin
)
from freeride_plugins._distances.kernels.targets cimport PANEL, TargetLayout, Targets
from freeride_plugins._distances.kernels.tiles cimport (
    DEPTH, STRIP, TILE, Tile, allocate_tile, count_strips, is_valid_row, load_tile, plan_prefetch,
    record_rescoring, score_strip, set_row_pointers
)
from freeride_plugins.knn.kernels.top_k cimport (
    Neighbour, TopKBuffer, get_capacity, is_within_bound, push
)

import numpy as np

# An exact distance takes about as long as this many scores.
cdef Py_ssize_t EXACT_DISTANCE_COST = 16
# The sample size of `initialize_bounds`. A larger sample costs more time than it saves.
cdef Py_ssize_t SAMPLE_ROWS_PER_NEIGHBOUR = 150

cdef struct ScanState:
    TargetLayout layout
    Py_ssize_t k
    Neighbour* buffers
    # A row can be among a query's nearest only if bias - 2 row.query is at most the row's limit.
    float* biases
    vfloat limits[DEPTH]
    float error  # the score error that `biases` includes
    int64_t start
    const int32_t* labels


def scan_rows(
    const floating[:, ::1] values,
    int64_t start,
    const int32_t[::1] labels,
    Targets queries not None,
    Neighbour[:, ::1] buffers,
    Py_ssize_t k,
    const int[::1] cancel,
):
    """Push `values`, indexed from `start`, into `buffers`. Return whether all are valid."""
    cdef ScanState state
    cdef Tile tile
    cdef bint is_valid = True
    cdef Py_ssize_t first = 0, count = values.shape[0]
    cdef float[::1] biases = np.full(len(queries) + PANEL, np.inf, np.float32)
    if values.shape[1] != queries.layout.width:
        raise ValueError(
            f"values has {values.shape[1]} columns, but queries {queries.layout.width}."
        )
    if buffers.shape[0] != len(queries) or buffers.shape[1] != 1 + get_capacity(k):
        raise ValueError(f"buffers was not created for {len(queries)} queries and k={k}.")
    state.layout, state.k, state.buffers = queries.layout, k, &buffers[0, 0]
    state.biases, state.start, state.error = &biases[0], start, 0
    state.labels = NULL
    if labels is not None:
        state.labels = &labels[0]
    _memory = allocate_tile(&tile, &state.layout)
    plan_prefetch(&tile, &state.layout, sizeof(floating))
    if get_buffer(&state, 0).bound == INFINITY:
        initialize_bounds(&state, &tile, &values[0, 0], count, &cancel[0])
    with nogil:
        while is_valid and first < count and not cancelled(&cancel[0]):
            is_valid = scan_tile(&state, &tile, &values[first, 0], min(count - first, <int>TILE))
            first += TILE
            state.start += TILE
            if state.labels:
                state.labels += TILE
    return is_valid


cdef initialize_bounds(
    ScanState* state, Tile* tile, const floating* values, Py_ssize_t count, const int* cancel
):
    """Set initial bounds from a sample, so that few rows are pushed only to be evicted.

    The sample is divided into at least 2 k groups. Scores bound the distance of each group's
    nearest row, so at least k rows are within the k-th smallest of those bounds.
    """
    cdef const TargetLayout* layout = &state.layout
    cdef Py_ssize_t round_index, query, tile_count = count // TILE
    cdef Py_ssize_t batch_count = (2 * state.k + LANES - 1) // LANES
    cdef Py_ssize_t max_tile_count = SAMPLE_ROWS_PER_NEIGHBOUR * state.k // TILE + 4
    cdef Py_ssize_t round_count = min(tile_count, max_tile_count) // batch_count
    cdef Py_ssize_t batch, position, first
    if round_count == 0:
        return
    bounds = np.empty((layout.count, batch_count, LANES), np.float32)
    cdef float[:, :, ::1] bounds_view = bounds
    cdef float[:, ::1] group_bounds = np.empty((count_strips(layout) * STRIP, LANES), np.float32)
    cdef double tolerance = 2.5 * tile.error
    with nogil:
        for query in range(layout.count):
            state.biases[query] = layout.norms[query] * (1 + tolerance)
        for batch in range(batch_count):
            group_bounds[:, :] = INFINITY
            for round_index in range(round_count):
                if cancelled(cancel):
                    break
                position = round_index * batch_count + batch
                first = position * tile_count // (round_count * batch_count) * TILE
                update_group_bounds(
                    state, tile, values + first * layout.width, <vfloat*>&group_bounds[0, 0]
                )
            for query in range(layout.count):
                (<vfloat*>&bounds_view[query, batch, 0])[0] = (<vfloat*>&group_bounds[query, 0])[0]
    bounds = bounds.reshape(layout.count, -1)
    bounds.partition(state.k - 1)
    cdef const float[:] kth_bounds = bounds[:, state.k - 1]
    cdef TopKBuffer* buffer
    cdef double scaled_bound
    for query in range(layout.count):
        buffer = get_buffer(state, query)
        scaled_bound = kth_bounds[query] * (1 + tolerance) + layout.absolute_error
        buffer.bound = min(scaled_bound / layout.scale / layout.scale, buffer.bound)


cdef inline void update_group_bounds(
    ScanState* state, Tile* tile, const floating* values, vfloat* group_bounds
) noexcept nogil:
    cdef const floating* rows[TILE]
    cdef vfloat scores[STRIP * DEPTH]
    cdef vfloat norms[DEPTH]
    cdef vfloat best
    cdef Py_ssize_t strip
    cdef int i, group
    set_row_pointers(rows, values, state.layout.width, TILE)
    load_tile(tile, &state.layout, rows)
    if tile.unsafe_mask:
        return
    for group in range(DEPTH):
        norms[group] = tile.norms[group] * splat(1 + 2.5 * tile.error)
    for strip in range(count_strips(&state.layout)):
        score_strip(tile, &state.layout, strip * STRIP, state.biases, scores)
        for i in range(STRIP):
            best = group_bounds[strip * STRIP + i]
            for group in range(DEPTH):
                best = vmin(best, scores[i * DEPTH + group] + norms[group])
            group_bounds[strip * STRIP + i] = best


cdef inline TopKBuffer* get_buffer(const ScanState* state, Py_ssize_t query) noexcept nogil:
    return <TopKBuffer*>(state.buffers + query * (1 + get_capacity(state.k)))


cdef inline void update_bias(ScanState* state, Py_ssize_t query) noexcept nogil:
    """Fold the bound of `query` into its bias, with a tolerance for all rounding errors."""
    cdef const TargetLayout* layout = &state.layout
    cdef double tolerance = 2.5 * state.error
    cdef double bound = get_buffer(state, query).bound * layout.scale * layout.scale
    state.biases[query] = (
        layout.norms[query] * (1 - tolerance) - bound * (1 + tolerance) - layout.absolute_error
    )


cdef inline bint scan_tile(
    ScanState* state, Tile* tile, const floating* values, Py_ssize_t count
) noexcept nogil:
    cdef const TargetLayout* layout = &state.layout
    cdef const floating* rows[TILE]
    cdef vfloat scores[STRIP * DEPTH]
    cdef vfloat copies[STRIP * DEPTH]
    cdef vfloat best
    cdef Py_ssize_t strip, query, false_positives
    cdef int i, group
    cdef unsigned candidate_mask
    set_row_pointers(rows, values, layout.width, count)
    load_tile(tile, layout, rows)
    if state.error != tile.error:
        state.error = tile.error
        for query in range(layout.count):
            update_bias(state, query)
    for group in range(DEPTH):
        state.limits[group] = tile.norms[group] * splat(2.5 * tile.error - 1)
    for i in range(count if tile.unsafe_mask else 0):
        if tile.unsafe_mask >> i & 1:
            if not is_valid_row(layout, rows[i]):
                return False
            (<float*>state.limits)[i] = INFINITY
    for strip in range(count_strips(layout)):
        score_strip(tile, layout, strip * STRIP, state.biases, scores)
        candidate_mask = 0
        for group in range(DEPTH):
            best = scores[group]
            for i in range(1, STRIP):
                best = vmin(best, scores[i * DEPTH + group])
            candidate_mask |= mask_not_greater(best, state.limits[group])
        if candidate_mask:
            # Indexing `scores` by a variable would force it out of registers.
            for group in range(DEPTH):
                for i in range(STRIP):
                    copies[i * DEPTH + group] = scores[i * DEPTH + group]
            false_positives = push_candidates(state, copies, strip * STRIP, values, count)
            record_rescoring(tile, EXACT_DISTANCE_COST * false_positives)
    return True


cdef Py_ssize_t push_candidates(
    ScanState* state,
    const vfloat* scores,
    Py_ssize_t first,
    const floating* values,
    Py_ssize_t count,
) noexcept nogil:
    """Push the pairs within their limits. Return how many were due only to score errors."""
    cdef Py_ssize_t query, row, width = state.layout.width, false_positives = 0
    cdef TopKBuffer* buffer
    cdef Neighbour candidate
    cdef uint64_t candidate_mask, mask
    cdef double bound
    cdef int group
    for query in range(first, min(first + STRIP, state.layout.count)):
        candidate_mask = 0
        for group in range(DEPTH):
            mask = mask_not_greater(scores[group], state.limits[group])
            candidate_mask |= mask << (group * LANES)
        scores += DEPTH
        candidate_mask &= (<uint64_t>1 << count) - 1
        if not candidate_mask:
            continue
        buffer = get_buffer(state, query)
        bound = buffer.bound
        while candidate_mask:
            row = find_lowest_bit(candidate_mask)
            candidate_mask &= candidate_mask - 1
            candidate.row = state.start + row
            candidate.distance = compute_squared_distance(
                values + row * width, state.layout.exact + query * width, width
            )
            false_positives += candidate.distance > bound
            if is_within_bound(buffer, candidate.distance, candidate.row):
                candidate.label = state.labels[row] if state.labels else 0
                push(buffer, state.k, candidate)
        if buffer.bound != bound:
            update_bias(state, query)
    return false_positives
