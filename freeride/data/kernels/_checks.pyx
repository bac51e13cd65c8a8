# freeride: vectorized
"""Branch-free checks on arrays and text, which the compiler vectorizes."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

ctypedef fused real:
    float
    double


def are_all_finite(const real[::1] values):
    # An exponent of all ones, plus one, carries into the sign bit.
    cdef Py_ssize_t i, count = values.shape[0]
    cdef uint32_t float_bits = 0
    cdef uint64_t double_bits = 0
    with nogil:
        for i in range(count):
            if real is float:
                float_bits |= ((<const uint32_t*>&values[0])[i] & 0x7F800000U) + 0x00800000U
            else:
                double_bits |= ((<const uint64_t*>&values[0])[i] & (0x7FFULL << 52)) + (1ULL << 52)
    return not (float_bits >> 31 or double_bits >> 63)


def are_baskets_ascending(
    const int64_t[::1] offsets, const int32_t[::1] items, uint32_t item_count
):
    """Return whether every basket holds strictly ascending codes below `item_count`."""
    cdef Py_ssize_t i, count = items.shape[0]
    cdef uint32_t max_code = 0, descent_count = 0
    with nogil:
        for i in range(count):
            max_code = max(max_code, <uint32_t>items[i])
        for i in range(1, count):
            descent_count += items[i] <= items[i - 1]
        for i in range(1, offsets.shape[0] - 1):
            if 0 < offsets[i] < offsets[i + 1]:
                descent_count -= items[offsets[i]] <= items[offsets[i] - 1]
    return count == 0 or (descent_count == 0 and max_code < item_count)


cdef inline uint8_t has_leading_zero(const uint8_t* cell, uint8_t delimiter) noexcept nogil:
    """Return whether `cell` starts like 007 or 0x10. Times such as 09:30 are excluded."""
    return (cell[0] == c"0") & ((cell[2] != c":") | (delimiter == c":")) & (
        (<uint8_t>(cell[1] - c"0") < 10) | (<uint8_t>(cell[1] | 32) == c"x")
    )


def can_have_leading_zeros(const uint8_t[::1] text, uint8_t delimiter):
    """Return False if `_lines.find_leading_zero_columns` cannot find a cell in `text`."""
    cdef Py_ssize_t i, count = text.shape[0] - 2
    cdef const uint8_t* first = &text[0]
    cdef uint8_t is_field_start, found = count > 0 and has_leading_zero(first, delimiter)
    with nogil:
        for i in range(1, count):
            is_field_start = (first[i - 1] <= c'"') | (first[i - 1] == delimiter)
            found |= is_field_start & has_leading_zero(first + i, delimiter)
    return found != 0
