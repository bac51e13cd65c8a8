"""A radix sort of rows by key, on the leading bits in which the keys differ."""

from libc.stdint cimport UINT64_MAX, uint32_t, uint64_t
from libc.string cimport memset

from freeride_plugins.trees.kernels.buffer cimport get_address

import numpy as np


cdef extern from * nogil:
    int __builtin_clzll(unsigned long long word)
    int __builtin_ctzll(unsigned long long word)

cdef enum:
    MAX_INSERTION_SORT_COUNT = 24
    MAX_DIGIT_BITS = 11


def sort_keys(const uint64_t[::1] keys):
    """Return the indexes that sort `keys` stably."""
    rows, scratch = np.arange(len(keys), dtype=np.uint32), np.empty(2 * len(keys), np.uint64)
    cdef uint64_t* items = <uint64_t*>get_address(scratch)
    sort_rows(&keys[0], <uint32_t*>get_address(rows), len(keys), items, items + len(keys))
    return rows


cdef void sort_rows(
    const uint64_t* keys, uint32_t* rows, Py_ssize_t count, uint64_t* items, uint64_t* scratch
) noexcept nogil:
    """Sort `rows` by `keys[row]`. `items` and `scratch` are work arrays of `count` words."""
    if count <= MAX_INSERTION_SORT_COUNT:
        sort_by_insertion(keys, rows, count)
        return
    cdef uint64_t key, first_key = keys[rows[0]]
    cdef uint64_t min_key = UINT64_MAX, max_key = 0, varying_bits = 0
    cdef Py_ssize_t i, start
    for i in range(count):
        key = keys[rows[i]]
        min_key, max_key = min(min_key, key), max(max_key, key)
        varying_bits |= key ^ first_key
    if not varying_bits:
        return
    cdef int high_bit = get_bit_length(max_key - min_key), low_bit = __builtin_ctzll(varying_bits)
    # Some bits beyond those that `count` distinct keys need leave few keys tied.
    cdef int bits = min(high_bit - low_bit, 32, get_bit_length(count) + 12)
    cdef int shift = high_bit - bits
    for i in range(count):
        items[i] = (keys[rows[i]] - min_key) >> shift << 32 | rows[i]
    cdef int max_digit_bits = min(<int>MAX_DIGIT_BITS, get_bit_length(count) + 1)
    cdef int pass_count = (bits + max_digit_bits - 1) // max_digit_bits
    cdef int digit_bits = (bits + pass_count - 1) // pass_count
    for i in range(pass_count):
        sort_by_digit(items, scratch, count, 32 + i * digit_bits, digit_bits)
        items, scratch = scratch, items
    for i in range(count):
        rows[i] = <uint32_t>items[i]
    i = 1
    while shift > low_bit and i < count:
        if (items[i] ^ items[i - 1]) >> 32 == 0:
            start = i - 1
            while i < count and (items[i] ^ items[start]) >> 32 == 0:
                i += 1
            sort_rows(keys, rows + start, i - start, items + start, scratch + start)
        i += 1


cdef void sort_by_digit(
    const uint64_t* items, uint64_t* output, Py_ssize_t count, int shift, int digit_bits
) noexcept nogil:
    cdef uint32_t offsets[1 << MAX_DIGIT_BITS]
    cdef uint64_t mask = (1 << digit_bits) - 1
    cdef uint32_t size, total = 0
    cdef Py_ssize_t i, bucket
    memset(offsets, 0, sizeof(uint32_t) << digit_bits)
    for i in range(count):
        offsets[items[i] >> shift & mask] += 1
    for bucket in range(1 << digit_bits):
        size = offsets[bucket]
        offsets[bucket] = total
        total += size
    for i in range(count):
        bucket = items[i] >> shift & mask
        output[offsets[bucket]] = items[i]
        offsets[bucket] += 1


cdef inline void sort_by_insertion(
    const uint64_t* keys, uint32_t* rows, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef uint32_t row
    for i in range(1, count):
        row, j = rows[i], i
        while j and keys[rows[j - 1]] > keys[row]:
            rows[j] = rows[j - 1]
            j -= 1
        rows[j] = row


cdef inline int get_bit_length(uint64_t word) noexcept nogil:
    return 64 - __builtin_clzll(word)
