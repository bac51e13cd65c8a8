"""Creates, merges and reads arrays in which each row is one query's top-k buffer."""

from libc.stdint cimport INT64_MAX, int32_t

import numpy as np

NEIGHBOUR_DTYPE = np.dtype([("distance", np.float64), ("row", np.int64), ("label", np.int64)])


def get_buffer_bytes(k):
    """Return the size in bytes of one query's buffer."""
    return (1 + get_capacity(k)) * NEIGHBOUR_DTYPE.itemsize


def create_buffers(query_count, k):
    buffers = np.zeros((query_count, 1 + get_capacity(k)), NEIGHBOUR_DTYPE)
    buffers["distance"][:, 0] = np.inf
    buffers["row"][:, 0] = INT64_MAX
    return buffers


def merge_buffers(Neighbour[:, ::1] left, const Neighbour[:, ::1] right, Py_ssize_t k):
    """Push the entries of each buffer in `right` into the same query's buffer in `left`."""
    cdef Py_ssize_t query, i
    cdef TopKBuffer* buffer
    with nogil:
        for query in range(left.shape[0]):
            buffer = <TopKBuffer*>&left[query, 0]
            for i in range(1, 1 + (<const TopKBuffer*>&right[query, 0]).size):
                if is_within_bound(buffer, right[query, i].distance, right[query, i].row):
                    push(buffer, k, right[query, i])


def select_nearest(buffers, Py_ssize_t k):
    """Sort `buffers` in place, and return a view of shape (query count, k), nearest first."""
    cdef Neighbour[:, ::1] buffer_view = buffers
    cdef Py_ssize_t query
    with nogil:
        for query in range(buffer_view.shape[0] if k > MAX_SORTED_K else 0):
            sort_nearest(&buffer_view[query, 1], (<TopKBuffer*>&buffer_view[query, 0]).size, k)
    return buffers[:, 1 : 1 + k]


cdef void sort_nearest(Neighbour* entries, Py_ssize_t count, Py_ssize_t k) noexcept nogil:
    """Partial quicksort: only the first `k` entries end in order."""
    cdef Py_ssize_t pivot_index
    while count > 1 and k > 0:
        pivot_index = partition(entries, count)
        sort_nearest(entries, pivot_index, k)
        entries, count, k = entries + pivot_index + 1, count - pivot_index - 1, k - pivot_index - 1


def find_majority_labels(const int64_t[:, :] labels, Py_ssize_t class_count):
    """Return the most frequent value in each row of `labels`. Ties go to the lowest."""
    result = np.empty(labels.shape[0], np.int32)
    cdef int32_t[::1] winners = result
    cdef int64_t[::1] votes = np.zeros(class_count, np.int64)
    cdef Py_ssize_t query, i, label, winner
    with nogil:
        for query in range(labels.shape[0]):
            winner = labels[query, 0]
            for i in range(labels.shape[1]):
                label = labels[query, i]
                votes[label] += 1
                if votes[label] + (label < winner) > votes[winner]:
                    winner = label
            winners[query] = winner
            for i in range(labels.shape[1]):
                votes[labels[query, i]] = 0
    return result
