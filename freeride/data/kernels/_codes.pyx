"""Loops over codes and ragged arrays. Callers must ensure that every index is in range."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t
from libc.string cimport memcpy

ctypedef fused element:
    uint8_t
    int32_t

ctypedef fused integer:
    uint8_t
    uint16_t
    int32_t
    int64_t

cdef enum:
    # For fewer codes, releasing and reacquiring the GIL takes longer than the loop.
    MIN_NOGIL_SIZE = 1 << 14


def translate_codes(const integer[::1] codes, const int32_t[::1] table, int32_t[::1] out):
    """Set `out[i]` to `table[codes[i]]`. `out` may be `codes`."""
    if codes.shape[0] < MIN_NOGIL_SIZE:
        apply_lookup_table(codes, table, out)
    else:
        with nogil:
            apply_lookup_table(codes, table, out)


cdef void apply_lookup_table(
    const integer[::1] codes, const int32_t[::1] table, int32_t[::1] out
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(codes.shape[0]):
        out[i] = table[codes[i]]


def find_present_codes(const integer[::1] codes, Py_ssize_t code_count):
    """Return the distinct `codes` in ascending order."""
    cdef uint8_t[::1] seen = np.zeros(code_count, np.uint8)
    cdef Py_ssize_t i
    with nogil:
        for i in range(codes.shape[0]):
            seen[codes[i]] = 1
    return np.flatnonzero(seen)


def remove_duplicates(const int64_t[::1] offsets, const int32_t[::1] items, Py_ssize_t item_count):
    """Return the offsets and items without negative codes and duplicates, and a duplicate count."""
    new_offsets, new_items = np.zeros(len(offsets), np.int64), np.empty(len(items), np.int32)
    cdef int64_t[::1] output_offsets = new_offsets
    cdef int32_t[::1] output_items = new_items
    cdef uint8_t[::1] seen = np.zeros(item_count, np.uint8)
    cdef Py_ssize_t row, i, output_size = 0, duplicate_count = 0
    cdef int32_t item
    with nogil:
        for row in range(offsets.shape[0] - 1):
            for i in range(offsets[row], offsets[row + 1]):
                item = items[i]
                if item >= 0:
                    output_items[output_size] = item
                    duplicate_count += seen[item]
                    output_size += 1 - seen[item]
                    seen[item] = 1
            for i in range(output_offsets[row], output_size):
                seen[output_items[i]] = 0
            output_offsets[row + 1] = output_size
    return new_offsets, new_items[:output_size], duplicate_count


def convert_mask_to_csr(const uint8_t[:, :] mask):
    """Return the CSR offsets and column indexes of the ones in the 0/1 matrix `mask`."""
    offsets_array = np.zeros(mask.shape[0] + 1, np.int64)
    columns_array = np.empty(np.count_nonzero(mask) + 1, np.int32)
    cdef int64_t[::1] offsets = offsets_array
    cdef int32_t[::1] columns = columns_array
    cdef Py_ssize_t row, column, output_size = 0
    with nogil:
        for row in range(mask.shape[0]):
            for column in range(mask.shape[1]):
                columns[output_size] = column
                output_size += mask[row, column]
            offsets[row + 1] = output_size
    return offsets_array, columns_array[:output_size]


def group_by_key(const int32_t[::1] keys, Py_ssize_t key_count):
    """Return the stable argsort of `keys` by counting sort, and the offset of each key in it."""
    order_array, bounds_array = np.empty(len(keys), np.int64), np.zeros(key_count + 2, np.int64)
    cdef int64_t[::1] order = order_array, bounds = bounds_array
    cdef Py_ssize_t i
    with nogil:
        for i in range(keys.shape[0]):
            bounds[keys[i] + 2] += 1
        for i in range(key_count):
            bounds[i + 2] += bounds[i + 1]
        for i in range(keys.shape[0]):
            order[bounds[keys[i] + 1]] = i
            bounds[keys[i] + 1] += 1
    return order_array, bounds_array[:key_count + 1]


def gather_rows(const int64_t[::1] offsets, const element[::1] values, const int64_t[::1] rows):
    """Return the offsets and values of the selected `rows` of a ragged array."""
    new_offsets = np.zeros(len(rows) + 1, np.int64)
    cdef int64_t[::1] output_offsets = new_offsets
    cdef Py_ssize_t i, first, size, count = rows.shape[0], padding = 16 // sizeof(element)
    with nogil:
        for i in range(count):
            output_offsets[i + 1] = output_offsets[i] + offsets[rows[i] + 1] - offsets[rows[i]]
    dtype = np.uint8 if element is uint8_t else np.int32
    new_values = np.empty(output_offsets[count] + padding, dtype)
    cdef element[::1] out = new_values
    with nogil:
        for i in range(count):
            first, size = offsets[rows[i]], output_offsets[i + 1] - output_offsets[i]
            # A fixed-size copy is one instruction.
            if size <= padding and first + padding <= values.shape[0]:
                memcpy(&out[output_offsets[i]], &values[first], 16)
            elif size:
                memcpy(&out[output_offsets[i]], &values[first], size * sizeof(element))
    return new_offsets, new_values[:output_offsets[count]]
