"""A top-k buffer: the rows that may still be among one query's k nearest.

It accepts every row within its bound. When it is full, it keeps the k nearest and lowers the bound
to the last of them. Unlike a heap, it seldom touches more than one cache line for a row. Up to
MAX_SORTED_K, it is a sorted array.
"""

from libc.stdint cimport int64_t, uint64_t


cdef enum:
    MAX_SORTED_K = 32

cdef struct Neighbour:
    double distance  # squared
    int64_t row
    int64_t label

# This header has the size of one Neighbour, and the entries follow it.
cdef struct TopKBuffer:
    double bound
    int64_t bound_row
    int64_t size


cdef inline Py_ssize_t get_capacity(Py_ssize_t k) noexcept nogil:
    return k if k <= MAX_SORTED_K else k + k // 2


cdef inline Neighbour* get_entries(TopKBuffer* buffer) noexcept nogil:
    return <Neighbour*>(buffer + 1)


cdef inline bint is_nearer(
    double distance, int64_t row, double other_distance, int64_t other_row
) noexcept nogil:
    """A total order, so the k nearest do not depend on the order in which rows are pushed."""
    return row < other_row if distance == other_distance else distance < other_distance


cdef inline bint is_within_bound(
    const TopKBuffer* buffer, double distance, int64_t row
) noexcept nogil:
    return is_nearer(distance, row, buffer.bound, buffer.bound_row)


cdef inline void push(TopKBuffer* buffer, Py_ssize_t k, Neighbour candidate) noexcept nogil:
    if k <= MAX_SORTED_K:
        insert(buffer, k, candidate)
        return
    get_entries(buffer)[buffer.size] = candidate
    buffer.size += 1
    if buffer.size == get_capacity(k):
        trim(buffer, k)


cdef inline void insert(TopKBuffer* buffer, Py_ssize_t k, Neighbour candidate) noexcept nogil:
    cdef Neighbour* best = get_entries(buffer)
    cdef Py_ssize_t index = min(buffer.size, k - 1)
    buffer.size = index + 1
    while index and is_nearer(
        candidate.distance, candidate.row, best[index - 1].distance, best[index - 1].row
    ):
        best[index] = best[index - 1]
        index -= 1
    best[index] = candidate
    if buffer.size == k:
        buffer.bound, buffer.bound_row = best[k - 1].distance, best[k - 1].row


cdef inline void trim(TopKBuffer* buffer, Py_ssize_t k) noexcept nogil:
    """Keep the `k` nearest of at least `k` entries, by quickselect."""
    cdef Neighbour* best = get_entries(buffer)
    cdef Py_ssize_t pivot_index, first = 0, stop = buffer.size
    while stop - first > 1:
        pivot_index = first + partition(best + first, stop - first)
        if pivot_index < k - 1:
            first = pivot_index + 1
        elif pivot_index > k - 1:
            stop = pivot_index
        else:
            break
    buffer.bound, buffer.bound_row, buffer.size = best[k - 1].distance, best[k - 1].row, k


cdef inline Py_ssize_t partition(Neighbour* entries, Py_ssize_t count) noexcept nogil:
    """Partition `entries` around a pseudorandom pivot, and return the pivot's index."""
    cdef uint64_t hashed = <uint64_t>(entries[0].row + count) * 0x9E3779B97F4A7C15ULL >> 32
    cdef Py_ssize_t i, pivot_index = 0, random_index = hashed * count >> 32
    cdef Neighbour entry, pivot = entries[random_index]
    entries[random_index] = entries[count - 1]
    for i in range(count - 1):
        # An unconditional swap avoids an unpredictable branch.
        entry = entries[i]
        entries[i] = entries[pivot_index]
        entries[pivot_index] = entry
        pivot_index += is_nearer(entry.distance, entry.row, pivot.distance, pivot.row)
    entries[count - 1] = entries[pivot_index]
    entries[pivot_index] = pivot
    return pivot_index
