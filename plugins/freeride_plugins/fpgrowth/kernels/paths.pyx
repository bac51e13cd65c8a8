# freeride: vectorized
"""Converts baskets to paths, and indexes the occurrences of each code."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport qsort

from freeride_plugins.fpgrowth.kernels.arena cimport Arena, allocate_bytes

import numpy as np


cdef enum:
    RANK_SORT_LANES = 16
    # Rank sort compares all pairs, so longer baskets use qsort.
    MAX_RANK_SORT_LENGTH = 512

PATH_PADDING = PADDING


def write_paths(
    const int64_t[::1] offsets,
    const int32_t[::1] items,
    const int32_t[::1] code_of,
    Code[::1] paths,
    bint sort,
):
    """Write the baskets to `paths`, and return the size used. Full paths need no `sort`."""
    cdef Arena arena = Arena()
    cdef Py_ssize_t size = 0, max_length = 0, basket, length, i
    cdef int32_t* codes
    cdef Code* path
    with nogil:
        for basket in range(offsets.shape[0] - 1):
            max_length = max(max_length, offsets[basket + 1] - offsets[basket])
        codes = <int32_t*>allocate_bytes(arena, (max_length + RANK_SORT_LANES) * sizeof(int32_t))
        for basket in range(offsets.shape[0] - 1):
            length = 0
            for i in range(offsets[basket], offsets[basket + 1]):
                codes[length] = code_of[items[i]] + 1
                length += codes[length] != END
            # The counts of single items are known, so a path of one item adds nothing.
            if length < 2:
                continue
            path = &paths[size]
            if sort:
                sort_descending(path, codes, length)
            else:
                for i in range(length):
                    path[i] = codes[i]
            path[length] = END
            size += length + 1
    return size


cdef inline void sort_descending(Code* path, int32_t* codes, Py_ssize_t length) noexcept nogil:
    cdef int32_t[RANK_SORT_LANES] ranks
    cdef Py_ssize_t start = 0, i, lane
    if length > MAX_RANK_SORT_LENGTH:
        qsort(codes, length, sizeof(int32_t), compare_descending)
        for i in range(length):
            path[i] = codes[i]
        return
    while start < length:
        for lane in range(RANK_SORT_LANES):
            ranks[lane] = 0
        for i in range(length):
            for lane in range(RANK_SORT_LANES):
                ranks[lane] += codes[i] > codes[start + lane]
        for lane in range(min(<Py_ssize_t>RANK_SORT_LANES, length - start)):
            path[ranks[lane]] = codes[start + lane]
        start += RANK_SORT_LANES


cdef int compare_descending(const void* left, const void* right) noexcept nogil:
    return (<const int32_t*>right)[0] - (<const int32_t*>left)[0]


def count_entries(const Code[::1] paths, bint full_paths, Py_ssize_t code_count):
    """Return the number of entries that `index_paths` writes for each code."""
    counts = np.zeros(code_count + 1, np.uint32)
    cdef uint32_t[::1] view = counts
    cdef Py_ssize_t i
    with nogil:
        for i in range(paths.shape[0] - 1):
            view[paths[i]] += full_paths | (paths[i + 1] != END)
    return counts[1:]


def index_paths(
    const Code[::1] paths, bint full_paths, uint32_t[::1] cursors, uint32_t[::1] entries
):
    """Call `write_entries` of paths.pxd."""
    with nogil:
        write_entries(&paths[0], paths.shape[0], full_paths, &cursors[0], &entries[0])


def filter_paths(const Code[::1] paths, const uint8_t[::1] is_required, Py_ssize_t required_count):
    """Return the offsets and codes of the paths with all `required_count` marked codes."""
    offset_array = np.zeros(paths.shape[0] // 2 + 2, np.int64)
    code_array = np.empty(len(paths), np.int32)
    cdef int64_t[::1] offsets = offset_array
    cdef int32_t[::1] codes = code_array
    cdef Py_ssize_t path_count = 0, size = 0, match_count = 0, i
    with nogil:
        for i in range(paths.shape[0]):
            if paths[i] != END:
                codes[size] = paths[i] - 1
                match_count += is_required[codes[size]]
                size += 1
            else:
                offsets[path_count + 1] = size
                path_count += match_count == required_count
                size, match_count = offsets[path_count], 0
    return offset_array[:path_count + 1], code_array[:size]
