"""Converts between nested lists of items and flat lists of tokens."""

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint32_t, uint64_t
from libc.stdlib cimport qsort

from freeride.reduction.cells cimport IntegerCells, add, integer_cells

import numpy as np

ctypedef fused token_t:
    int8_t
    int16_t
    int32_t


def count_items(
    const int64_t[::1] item_offsets, const int32_t[::1] items, int64_t[::1] stamps, start, cells
):
    """Add to `cells` how many sequences have each item, in row 0, and its occurrences, in row 1.

    `stamps` has a value for each item, zero at first, and is reused between chunks. `start` is the
    number of the first sequence.
    """
    cdef IntegerCells counts = integer_cells(cells)
    cdef Py_ssize_t sequence, position
    cdef int64_t stamp = start
    cdef int32_t item
    with nogil:
        for sequence in range(len(item_offsets) - 1):
            stamp += 1
            for position in range(item_offsets[sequence], item_offsets[sequence + 1]):
                item = items[position]
                add(counts, item, stamps[item] != stamp)
                add(counts, len(stamps) + item, 1)
                stamps[item] = stamp


cdef int compare_integers(const void* left, const void* right) noexcept nogil:
    return (<const int32_t*> left)[0] - (<const int32_t*> right)[0]


def encode_events(
    const int64_t[::1] offsets,
    const int64_t[::1] event_offsets,
    const int32_t[::1] items,
    const int32_t[::1] codes,
    const int64_t[::1] event_times=None,
):
    """Return offsets by sequence, tokens and, if `event_times` are given, the time of each token.

    Item i becomes `codes[i]`, or is dropped if that is negative.
    """
    cdef int64_t[::1] token_offsets = np.zeros(len(offsets), np.int64)
    cdef int32_t[::1] tokens = np.empty(len(items) + 1, np.int32)
    cdef int64_t[::1] times = np.empty(0 if event_times is None else len(items), np.int64)
    cdef Py_ssize_t sequence, event, position, first, size = 0
    cdef int32_t code
    cdef bint is_ascending
    with nogil:
        for sequence in range(len(offsets) - 1):
            for event in range(offsets[sequence], offsets[sequence + 1]):
                first, is_ascending = size, True
                for position in range(event_offsets[event], event_offsets[event + 1]):
                    code = codes[items[position]]
                    tokens[size] = 2 * code
                    size += code >= 0
                for position in range(first + 1, size):
                    is_ascending &= tokens[position - 1] < tokens[position]
                if not is_ascending:
                    size = first + sort_distinct(&tokens[first], size - first)
                tokens[first] |= 1
                if event_times is not None:
                    for position in range(first, size):
                        times[position] = event_times[event]
            token_offsets[sequence + 1] = size
    return np.asarray(token_offsets), np.asarray(tokens[:size]), np.asarray(times)[:size]


cdef Py_ssize_t sort_distinct(int32_t* values, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t index, distinct_count = 1
    qsort(values, size, sizeof(int32_t), compare_integers)
    for index in range(1, size):
        values[distinct_count] = values[index]
        distinct_count += values[index] != values[distinct_count - 1]
    return distinct_count


def decode_events(const int32_t[::1] offsets, const token_t[::1] tokens):
    """Return offsets by pattern into its events, and offsets by event into `tokens`."""
    cdef Py_ssize_t row, position, row_count = len(offsets) - 1, event = 0
    cdef int32_t[::1] row_offsets = np.zeros(row_count + 1, np.int32)
    cdef int32_t[::1] event_offsets = np.empty(offsets[row_count] - offsets[0] + 1, np.int32)
    with nogil:
        for row in range(row_count):
            for position in range(offsets[row], offsets[row + 1]):
                event_offsets[event] = position
                event += tokens[position] & 1
            row_offsets[row + 1] = event
        event_offsets[event] = offsets[row_count]
    return np.asarray(row_offsets), np.asarray(event_offsets[:event + 1])


def hash_sequences(const int64_t[::1] offsets, const int32_t[::1] tokens):
    """Return a hash of the tokens of each sequence."""
    cdef uint32_t[::1] hashes = np.empty(len(offsets) - 1, np.uint32)
    cdef Py_ssize_t sequence, position
    cdef uint64_t state
    with nogil:
        for sequence in range(len(hashes)):
            state = 0
            for position in range(offsets[sequence], offsets[sequence + 1]):
                state = (state ^ state >> 32 ^ tokens[position]) * 0x9E3779B97F4A7C15ULL
            hashes[sequence] = (state ^ state >> 32) * 0x9E3779B97F4A7C15ULL >> 32
    return np.asarray(hashes)
