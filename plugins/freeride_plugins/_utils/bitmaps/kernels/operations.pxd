"""Operations on bitmaps of `word_count` words: at most NARROW_WORDS, or a multiple of LANES."""

from libc.stdint cimport int64_t, uint64_t

from freeride_plugins._utils.bitmaps.kernels.lanes cimport (
    LANES,
    Lanes,
    broadcast_word,
    count_lane_bits,
    has_set_bit,
    load_lanes,
    popcount,
    sum_lanes,
)


cdef enum:
    # Bitmaps of up to this many words use scalar instructions and are not padded.
    NARROW_WORDS = 2
    MAX_LANES = 8


cdef inline Py_ssize_t compute_word_count(Py_ssize_t bit_count) noexcept nogil:
    """Return a bitmap's length, padded for every vector level: another machine may read it."""
    cdef Py_ssize_t word_count = (bit_count + 63) >> 6
    if word_count <= NARROW_WORDS:
        return max(word_count, 1)
    return (word_count + MAX_LANES - 1) & -MAX_LANES


cdef inline int64_t count_intersection(
    const uint64_t* left, const uint64_t* right, Py_ssize_t word_count, const uint64_t* shifts
) noexcept nogil:
    """Count the bits set in both `left` and `right`. A bit of word i has weight 2**shifts[i].

    All weights are 1 if `shifts` is NULL or the bitmaps are narrow.
    """
    cdef Lanes total = broadcast_word(0)
    cdef Py_ssize_t word = 0
    if word_count == 1:
        return popcount(left[0] & right[0])
    if word_count == NARROW_WORDS:
        return popcount(left[0] & right[0]) + popcount(left[1] & right[1])
    if shifts == NULL:
        while word < word_count:
            total += count_lane_bits(load_lanes(left + word) & load_lanes(right + word))
            word += LANES
    else:
        while word < word_count:
            total += (
                count_lane_bits(load_lanes(left + word) & load_lanes(right + word))
                << load_lanes(shifts + word)
            )
            word += LANES
    return sum_lanes(total)


cdef inline void intersect_bitmaps(
    uint64_t* target, const uint64_t* left, const uint64_t* right, Py_ssize_t word_count
) noexcept nogil:
    cdef Py_ssize_t word = 0
    if word_count <= NARROW_WORDS:
        target[0] = left[0] & right[0]
        target[word_count - 1] = left[word_count - 1] & right[word_count - 1]
        return
    while word < word_count:
        (<Lanes*>(target + word))[0] = load_lanes(left + word) & load_lanes(right + word)
        word += LANES


cdef inline bint is_subset(
    const uint64_t* subset, const uint64_t* superset, Py_ssize_t word_count
) noexcept nogil:
    cdef Py_ssize_t word = 0, last = word_count - 1
    if word_count <= NARROW_WORDS:
        return ((subset[0] & ~superset[0]) | (subset[last] & ~superset[last])) == 0
    while word < word_count:
        if has_set_bit(load_lanes(subset + word) & ~load_lanes(superset + word)):
            return False
        word += LANES
    return True
