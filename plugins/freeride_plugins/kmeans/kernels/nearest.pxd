"""Finds the nearest center of each row of a tile."""

from cython cimport floating
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, uint64_t

from freeride_plugins._distances.kernels.exact cimport compute_squared_distance
from freeride_plugins._distances.kernels.simd cimport (
    LANES, find_lowest_bit, mask_not_greater, multiply_add, select_less, splat, vfloat, vmax, vmin,
    vsqrt
)
from freeride_plugins._distances.kernels.targets cimport PANEL, TargetLayout, get_panel_offset
from freeride_plugins._distances.kernels.tiles cimport (
    DEPTH, STRIP, TILE, Tile, count_strips, score_strip
)


cdef enum:
    # From this many columns, each score is lowered by its own center's error bound. That costs
    # little beside the product, and keeps one distant center from making all rows ambiguous.
    MIN_WIDE_COLUMNS = 96

cdef struct Ranking:
    vfloat best[DEPTH]
    vfloat second[DEPTH]
    vfloat center[DEPTH]  # the index of the best center, which a float holds exactly
    vfloat limit[DEPTH]  # an upper bound on the true score of the best and the nearest center
    uint64_t ambiguous_mask  # a bit for each row with another center within its limit


cdef inline void rank_centers(
    Tile* tile, const TargetLayout* layout, Ranking* ranking
) noexcept nogil:
    cdef vfloat scores[STRIP * DEPTH]
    cdef vfloat score, best, second, center
    cdef Py_ssize_t strip
    cdef uint64_t mask
    cdef int i, group
    cdef vfloat first = splat(0)
    cdef vfloat diameters[DEPTH]
    cdef bint is_wide = layout.width >= MIN_WIDE_COLUMNS
    for group in range(DEPTH):
        diameters[group] = splat(2) * vsqrt(tile.norms[group])
        ranking.best[group] = ranking.second[group] = splat(INFINITY)
        ranking.center[group] = first
    for strip in range(count_strips(layout)):
        score_strip(tile, layout, strip * STRIP, layout.norms, scores)
        if is_wide:
            for i in range(STRIP):
                for group in range(DEPTH):
                    scores[i * DEPTH + group] -= get_error_bound(
                        tile.error, splat(layout.lengths[strip * STRIP + i]), diameters[group]
                    )
        for group in range(DEPTH):
            best, second, center = scores[group], splat(INFINITY), splat(0)
            for i in range(1, STRIP):
                score = scores[i * DEPTH + group]
                center = select_less(score, best, splat(i), center)
                second = vmin(second, vmax(best, score))
                best = vmin(best, score)
            score = ranking.best[group]
            ranking.center[group] = select_less(best, score, first + center, ranking.center[group])
            second = vmin(second, vmax(best, score))
            ranking.second[group] = vmin(second, ranking.second[group])
            ranking.best[group] = vmin(best, score)
        first += splat(STRIP)
    ranking.ambiguous_mask = tile.unsafe_mask
    for group in range(DEPTH):
        score = get_length_bound(layout, ranking, group, diameters[group])
        score = splat(2) * get_error_bound(tile.error, score, diameters[group])
        # The last term covers the rounding of the exact distance itself.
        score += splat(layout.absolute_error) + splat(2e-8 * tile.error) * tile.norms[group]
        ranking.limit[group] = score = ranking.best[group] + score
        mask = mask_not_greater(ranking.second[group], score)
        ranking.ambiguous_mask |= mask << (group * LANES)


cdef inline vfloat get_error_bound(float error, vfloat length, vfloat diameters) noexcept nogil:
    """Bound a score's error, given the center's `length` and twice the row's in `diameters`."""
    return splat(1.125 * error) * length * (length + diameters)


cdef inline vfloat get_length_bound(
    const TargetLayout* layout, const Ranking* ranking, int group, vfloat diameters
) noexcept nogil:
    """Bound the length of the centers whose errors could have changed a row's ranking."""
    cdef const float* centers = <const float*>(ranking.center + group)
    cdef float lengths[LANES]
    cdef int lane
    if layout.width < MIN_WIDE_COLUMNS:
        # Neither the best nor the nearest is much longer, or the shortest center would beat it.
        return vmin(splat(layout.max_length), splat(1.25) * (diameters + splat(layout.min_length)))
    for lane in range(LANES):
        lengths[lane] = layout.lengths[<int>centers[lane]]
    return (<vfloat*>lengths)[0]


cdef inline vfloat compute_margins(
    const TargetLayout* layout, float error, vfloat norms, vfloat limit, vfloat second
) noexcept nogil:
    """Return a lower bound on each row's margin, in units of `layout.scale`.

    The margin is the distance to the second nearest center minus that to the nearest. A center at
    distance D is no longer than |row| + D, so the error of its score plus |row|^2 is at most
    `error` (6 |row|^2 + 3 D^2).
    """
    cdef vfloat tolerance = splat(8 * error) * norms + splat(layout.absolute_error)
    cdef vfloat lower_bound = (second + norms - tolerance) * splat(1 - 4 * error)
    cdef vfloat upper_bound = (limit + norms + tolerance) * splat(1 + 4 * error)
    return vsqrt(vmax(lower_bound, splat(0))) - vsqrt(upper_bound)


cdef inline int32_t find_exact_nearest(
    const Tile* tile, const TargetLayout* layout, int row_index, const floating* row, float limit
) noexcept nogil:
    """Rescore one row, and return the exactly nearest of the centers within `limit`."""
    cdef const float* values = <const float*>tile.columns + row_index
    cdef bint is_unsafe = tile.unsafe_mask >> row_index & 1
    cdef double distance, min_distance = INFINITY
    cdef Py_ssize_t block, center, nearest_center = 0
    cdef vfloat scores, diameters = splat(2 * sqrt((<const float*>tile.norms)[row_index]))
    cdef unsigned candidate_mask
    for block in range((layout.count + LANES - 1) // LANES):
        scores = score_row(layout, values, block * LANES)
        scores -= get_error_bound(layout.error, (<const vfloat*>layout.lengths)[block], diameters)
        candidate_mask = mask_not_greater(scores, splat(INFINITY if is_unsafe else limit))
        while candidate_mask:
            center = block * LANES + find_lowest_bit(candidate_mask)
            candidate_mask &= candidate_mask - 1
            if center < layout.count:
                distance = compute_squared_distance(
                    row, layout.exact + center * layout.width, layout.width
                )
                if distance < min_distance:
                    min_distance, nearest_center = distance, center
    return nearest_center


cdef inline vfloat score_row(
    const TargetLayout* layout, const float* values, Py_ssize_t first
) noexcept nogil:
    """Return one row's scores for the LANES centers from `first`."""
    cdef const float* factors = layout.panels + get_panel_offset(first, layout.width)
    cdef vfloat sums[4]
    cdef vfloat factor
    cdef Py_ssize_t i, column = 0
    sums[0] = (<const vfloat*>(layout.norms + first))[0]
    sums[1] = sums[2] = sums[3] = splat(0)
    while column + 4 <= layout.width:
        for i in range(4):
            factor = (<const vfloat*>(factors + column * PANEL))[0]
            sums[i] = multiply_add(splat(values[column * TILE]), factor, sums[i])
            column += 1
    for i in range(column, layout.width):
        sums[0] += splat(values[i * TILE]) * (<const vfloat*>(factors + i * PANEL))[0]
    return (sums[0] + sums[1]) + (sums[2] + sums[3])
