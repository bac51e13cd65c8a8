"""Serializes the runs of a long table into byte arrays that can be concatenated.

A run is three LEB128 varints (its position, key length and item count), then its key, then its
items as int32.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

cdef extern from *:
    int __builtin_clzll(uint64_t) nogil

cdef enum:
    # A copy of this size is one instruction, so every destination is padded by it.
    PADDING = 16


cdef inline Py_ssize_t get_varint_size(uint64_t number) noexcept nogil:
    return <unsigned>(70 - __builtin_clzll(number | 1)) // 7


cdef inline uint8_t* write_varint(uint8_t* out, uint64_t number) noexcept nogil:
    while number >= 128:
        out[0] = number | 128
        out, number = out + 1, number >> 7
    out[0] = number
    return out + 1


cdef inline uint64_t read_varint(const uint8_t** cursor) noexcept nogil:
    cdef uint64_t number = 0, byte = 128
    cdef int shift = 0
    while byte >= 128:
        byte = cursor[0][0]
        number |= (byte & 127) << shift
        cursor[0] += 1
        shift += 7
    return number


cdef inline void copy_bytes(
    void* out, const void* first, size_t size, const void* end
) noexcept nogil:
    """Copy `size` bytes. May read up to `end`, and write `PADDING` bytes if `size` is smaller."""
    if size <= PADDING and <const char*>end - <const char*>first >= PADDING:
        memcpy(out, first, PADDING)
    elif size:
        memcpy(out, first, size)


def pack_runs(
    const int64_t[::1] positions, keys, items, const int32_t[::1] targets, Py_ssize_t count
):
    """Serialize run i, in order, into array `targets[i]` of `count` views of one buffer."""
    cdef const int64_t[::1] key_offsets = keys[0], item_offsets = items[0]
    cdef const uint8_t[::1] text = keys[1]
    cdef const int32_t[::1] codes = items[1]
    sizes_array = np.full(count, PADDING, np.int64)
    cdef int64_t[::1] sizes = sizes_array
    cdef Py_ssize_t i, length, size
    with nogil:
        for i in range(targets.shape[0]):
            length = key_offsets[i + 1] - key_offsets[i]
            size = item_offsets[i + 1] - item_offsets[i]
            sizes[targets[i]] += (
                get_varint_size(positions[i]) + get_varint_size(length) + get_varint_size(size)
                + length + 4 * size
            )
    starts = np.cumsum(sizes_array) - sizes_array
    packed, stops = np.empty(sizes_array.sum(), np.uint8), starts.copy()
    cdef uint8_t[::1] buffer = packed
    cdef int64_t[::1] ends = stops
    cdef const uint8_t* text_end = &text[0] + text.shape[0]
    cdef const int32_t* codes_end = &codes[0] + codes.shape[0]
    cdef uint8_t* out
    with nogil:
        for i in range(targets.shape[0]):
            length = key_offsets[i + 1] - key_offsets[i]
            size = item_offsets[i + 1] - item_offsets[i]
            out = write_varint(&buffer[ends[targets[i]]], positions[i])
            out = write_varint(write_varint(out, length), size)
            copy_bytes(out, &text[key_offsets[i]], length, text_end)
            copy_bytes(out + length, &codes[item_offsets[i]], 4 * size, codes_end)
            ends[targets[i]] = out + length + 4 * size - &buffer[0]
    return [packed[start:stop] for start, stop in zip(starts.tolist(), stops.tolist())]


def unpack_runs(const uint8_t[::1] packed):
    """Return the positions, keys and items of the runs in `packed`."""
    cdef const uint8_t* cursor = &packed[0]
    cdef const uint8_t* end = cursor + packed.shape[0]
    cdef Py_ssize_t i, count = 0, text_size = 0, item_count = 0, length, size
    with nogil:
        while cursor < end:
            read_varint(&cursor)
            length = read_varint(&cursor)
            size = read_varint(&cursor)
            cursor += length + 4 * size
            count, text_size, item_count = count + 1, text_size + length, item_count + size
    numbers = [np.empty(count + 1, np.int64) for _ in range(3)]
    text_array = np.empty(text_size + PADDING, np.uint8)
    codes_array = np.empty(item_count + PADDING, np.int32)
    cdef int64_t[::1] positions = numbers[0], key_offsets = numbers[1], item_offsets = numbers[2]
    cdef uint8_t[::1] text = text_array
    cdef int32_t[::1] codes = codes_array
    with nogil:
        cursor, key_offsets[0], item_offsets[0] = &packed[0], 0, 0
        for i in range(count):
            positions[i] = read_varint(&cursor)
            length = read_varint(&cursor)
            size = read_varint(&cursor)
            copy_bytes(&text[key_offsets[i]], cursor, length, end)
            copy_bytes(&codes[item_offsets[i]], cursor + length, 4 * size, end)
            cursor += length + 4 * size
            key_offsets[i + 1] = key_offsets[i] + length
            item_offsets[i + 1] = item_offsets[i] + size
    keys, items = (numbers[1], text_array[:text_size]), (numbers[2], codes_array[:item_count])
    return numbers[0][:count], keys, items
