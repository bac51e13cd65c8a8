"""Compares the candidates for closed or maximal patterns that share a key."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

import numpy as np


cdef enum:
    # Pairwise comparison is quadratic, so larger groups are left to a prefix tree.
    MAX_GROUP_SIZE = 64


def compare_small_groups(
    const int32_t[::1] offsets, const int32_t[::1] tokens, const int64_t[::1] keys
):
    """Return two masks: the patterns that another with their key contains, and the uncompared."""
    cdef Py_ssize_t row_count = len(keys), row, size
    cdef int32_t[::1] slots = np.full(1 << int(2 * row_count).bit_length(), -1, np.int32)
    cdef int32_t[::1] next_rows = np.empty(row_count, np.int32)
    cdef uint8_t[::1] is_absorbed = np.zeros(row_count, np.uint8)
    cdef uint8_t[::1] is_uncompared = np.zeros(row_count, np.uint8)
    cdef int32_t group[MAX_GROUP_SIZE]
    cdef uint64_t slot, mask = len(slots) - 1
    with nogil:
        for row in range(row_count):
            slot = keys[row] * 0x9E3779B97F4A7C15ULL >> 32 & mask
            while slots[slot] >= 0 and keys[slots[slot]] != keys[row]:
                slot = slot + 1 & mask
            next_rows[row], slots[slot] = slots[slot], row
        for slot in range(mask + 1):
            row, size = slots[slot], 0
            while row >= 0 and size < MAX_GROUP_SIZE:
                group[size] = row
                row, size = next_rows[row], size + 1
            if row >= 0:
                row = slots[slot]
                while row >= 0:
                    is_uncompared[row] = True
                    row = next_rows[row]
            elif size > 1:
                compare_pairs(group, size, &offsets[0], &tokens[0], &is_absorbed[0])
    return np.asarray(is_absorbed).view(bool), np.asarray(is_uncompared).view(bool)


cdef void compare_pairs(
    const int32_t* rows,
    Py_ssize_t size,
    const int32_t* offsets,
    const int32_t* tokens,
    uint8_t* is_absorbed,
) noexcept nogil:
    cdef int32_t inner, outer
    for inner in rows[:size]:
        for outer in rows[:size]:
            if offsets[inner + 1] - offsets[inner] < offsets[outer + 1] - offsets[outer]:
                if not is_absorbed[outer] and contains(
                    tokens + offsets[outer],
                    tokens + offsets[outer + 1],
                    tokens + offsets[inner],
                    tokens + offsets[inner + 1],
                ):
                    is_absorbed[inner] = True
                    break


cdef inline bint contains(
    const int32_t* outer, const int32_t* outer_end, const int32_t* inner, const int32_t* inner_end
) noexcept nogil:
    """Match each event of `inner` with the first remaining event of `outer` that has its items."""
    cdef const int32_t* pending
    cdef bint is_matched
    while outer < outer_end:
        pending, is_matched = inner, False
        while True:
            if not is_matched and outer[0] >> 1 == pending[0] >> 1:
                pending += 1
                if pending == inner_end:
                    return True
                is_matched = pending[0] & 1
            outer += 1
            if outer == outer_end or outer[0] & 1:
                break
        if is_matched:
            inner = pending
    return False
