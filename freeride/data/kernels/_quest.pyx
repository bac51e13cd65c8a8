"""The inner loops of the Quest generator."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

cdef enum:
    # A basket ends below its target size after this many consecutive patterns add no item.
    MAX_MISS_COUNT = 32


cdef inline double draw_uniform(uint64_t* state) noexcept nogil:
    """Advance the SplitMix64 `state` and return a number in [0, 1)."""
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t mixed = (state[0] ^ state[0] >> 30) * 0xBF58476D1CE4E5B9ULL
    mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EBULL
    return ((mixed ^ mixed >> 31) >> 11) / 9007199254740992.0


cdef inline Py_ssize_t choose_pattern(const double[::1] cumulative, double draw) noexcept nogil:
    cdef Py_ssize_t first = 0, half, count = cumulative.shape[0]
    while count > 1:
        half = count // 2
        first += half * (cumulative[first + half - 1] <= draw)
        count -= half
    return first


cdef inline Py_ssize_t insert_item(int32_t* basket, Py_ssize_t size, int32_t item) noexcept nogil:
    """Insert `item` into the sorted `basket` unless it is present. Return the new size."""
    cdef Py_ssize_t i, index = 0
    for i in range(size):
        index += basket[i] < item
    if index < size and basket[index] == item:
        return size
    for i in range(size, index, -1):
        basket[i] = basket[i - 1]
    basket[index] = item
    return size + 1


def generate_baskets(
    const int64_t[::1] sizes,
    const int64_t[::1] pattern_offsets,
    const int32_t[::1] pattern_items,
    const double[::1] cumulative,
    const double[::1] corruption,
    uint64_t state,
):
    """Return the offsets and items of non-empty baskets of approximately the given `sizes`."""
    cdef Py_ssize_t max_length = np.diff(pattern_offsets).max()
    offsets_array = np.zeros(len(sizes) + 1, np.int64)
    items_array = np.empty(np.sum(sizes) + max_length * len(sizes), np.int32)
    cdef int64_t[::1] offsets = offsets_array
    cdef int32_t[::1] items = items_array, drawn = np.empty(max_length, np.int32)
    cdef Py_ssize_t row, i, pattern, size, old_size, miss_count, count = 0
    with nogil:
        for row in range(sizes.shape[0]):
            size = miss_count = 0
            while size < sizes[row] and (miss_count < MAX_MISS_COUNT or not size):
                if not count:
                    pattern = choose_pattern(cumulative, draw_uniform(&state))
                    count = pattern_offsets[pattern + 1] - pattern_offsets[pattern]
                    for i in range(count):
                        drawn[i] = pattern_items[pattern_offsets[pattern] + i]
                    while count and draw_uniform(&state) < corruption[pattern]:
                        drawn[<Py_ssize_t>(draw_uniform(&state) * count)] = drawn[count - 1]
                        count -= 1
                # With probability 0.5, a pattern that does not fit is deferred to the next basket.
                if size and size + count > sizes[row] and draw_uniform(&state) < 0.5:
                    break
                old_size = size
                for i in range(count):
                    size = insert_item(&items[offsets[row]], size, drawn[i])
                miss_count, count = miss_count + 1 if size == old_size else 0, 0
            offsets[row + 1] = offsets[row] + size
    return offsets_array, items_array[:offsets[len(sizes)]]


def format_baskets(const int64_t[::1] offsets, const int32_t[::1] items, uint8_t separator):
    """Format each basket as a line. No basket may be empty."""
    result = np.empty(11 * len(items), np.uint8)
    cdef uint8_t[::1] text = result
    cdef Py_ssize_t row, i, index = text.shape[0]
    cdef int32_t remaining
    # Write backwards, because division yields the least significant digit first.
    with nogil:
        for row in range(offsets.shape[0] - 2, -1, -1):
            for i in range(offsets[row + 1] - 1, offsets[row] - 1, -1):
                index -= 1
                text[index] = 10 if i == offsets[row + 1] - 1 else separator
                remaining = items[i]
                while True:
                    index -= 1
                    text[index] = 48 + remaining % 10
                    remaining //= 10
                    if not remaining:
                        break
    return result[index:].data
