"""Flattens Python sequences, and sorts the items of events and the rows of event logs."""

from collections.abc import Iterable, Mapping, Set

import numpy as np

from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport qsort

cdef packed struct Entry:
    int64_t time
    int32_t item

cdef enum:
    MAX_INSERTION_SORT_SIZE = 100


cdef inline bint is_collection(value) except -1:
    if type(value) is int or type(value) is str:
        return False
    return type(value) is list or (
        isinstance(value, Iterable) and not isinstance(value, (str, bytes, Mapping))
    )


cdef inline list to_list(values):
    if type(values) is list:
        return values
    return values.tolist() if isinstance(values, np.ndarray) else list(values)


def flatten_sequences(list sequences):
    """Return offsets into the events, offsets into the items, and a list of all items.

    Raise `TypeError` with the index of the first sequence that is not an ordered collection.
    """
    cdef list items = [], events
    cdef int64_t[::1] offsets = np.zeros(len(sequences) + 1, np.int64)
    cdef int64_t[::1] event_offsets = np.zeros(1024, np.int64)
    cdef Py_ssize_t row, event_count = 0
    for row, sequence in enumerate(tuple(sequences)):
        if not is_collection(sequence) or (
            type(sequence) is not list and isinstance(sequence, Set)
        ):
            raise TypeError(row)
        events = to_list(sequence)
        for event in events:
            if is_collection(event):
                items.extend(to_list(event))
            else:
                items.append(event)
            event_count += 1
            if event_count == event_offsets.shape[0]:
                event_offsets = np.concatenate([event_offsets, event_offsets])
            event_offsets[event_count] = len(items)
        offsets[row + 1] = event_count
    return np.asarray(offsets), np.asarray(event_offsets[:event_count + 1]), items


cdef int compare_items(const void* left, const void* right) noexcept nogil:
    return (<const int32_t*> left)[0] - (<const int32_t*> right)[0]


def sort_events(const int64_t[::1] event_offsets, int32_t[::1] items):
    """Sort the non-negative `items` of each event in place."""
    cdef Py_ssize_t event, size
    with nogil:
        for event in range(event_offsets.shape[0] - 1):
            size = event_offsets[event + 1] - event_offsets[event]
            if size > 1:
                qsort(&items[event_offsets[event]], size, sizeof(int32_t), compare_items)


cdef inline bint is_before(Entry left, Entry right) noexcept nogil:
    return (left.time < right.time) | (left.time == right.time) & (left.item < right.item)


cdef int compare_entries(const void* left, const void* right) noexcept nogil:
    cdef Entry first = (<const Entry*> left)[0], second = (<const Entry*> right)[0]
    return is_before(second, first) - is_before(first, second)


def sort_entries(const int64_t[::1] offsets, Entry[::1] entries):
    """Sort each sequence's `entries` in place by time and item, and remove duplicates.

    Return the new offsets and the number of duplicates.
    """
    cdef int64_t[::1] new_offsets = np.zeros(offsets.shape[0], np.int64)
    cdef Py_ssize_t row, source, target, start, size = 0
    cdef Entry entry
    with nogil:
        for row in range(offsets.shape[0] - 1):
            start = offsets[row]
            if offsets[row + 1] - start > MAX_INSERTION_SORT_SIZE:
                qsort(&entries[start], offsets[row + 1] - start, sizeof(Entry), compare_entries)
            for source in range(start + 1, offsets[row + 1]):
                entry, target = entries[source], source
                while target > start and is_before(entry, entries[target - 1]):
                    entries[target] = entries[target - 1]
                    target -= 1
                entries[target] = entry
            for source in range(start, offsets[row + 1]):
                if source == start or is_before(entries[size - 1], entries[source]):
                    entries[size] = entries[source]
                    size += 1
            new_offsets[row + 1] = size
    return np.asarray(new_offsets), entries.shape[0] - size
