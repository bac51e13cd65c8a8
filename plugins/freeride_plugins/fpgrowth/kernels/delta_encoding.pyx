"""Delta encoding of paths for spill files and other ranks, in about one byte for each code.

An encoded path is a zero and then the difference of each code from the previous one, in ascending
order. So its leading bytes encode a prefix path. The byte ESCAPE is followed by a literal code.
"""

from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from freeride_plugins.fpgrowth.kernels.arena cimport Arena, allocate_bytes
from freeride_plugins.fpgrowth.kernels.paths cimport END, Code

import numpy as np


cdef enum:
    ESCAPE = 255
    COPY_BYTES = 32  # shorter paths are copied with this fixed size, past their ends


def encode_by_group(
    const Code[::1] paths, bint full_paths, const int32_t[::1] group_of, Py_ssize_t group_count
):
    """Return, for each group, the encoded `paths` that contain one of its codes.

    Unless `full_paths`, each is truncated after its highest code of the group. A group is a range
    of codes. `group_of` is indexed by code plus one, and has `group_count` for no group.
    """
    cdef Arena arena = Arena()
    cdef Py_ssize_t nbytes = (group_count + 1) * sizeof(Py_ssize_t), size = paths.shape[0], group
    cdef Py_ssize_t* sizes = <Py_ssize_t*>memset(allocate_bytes(arena, nbytes), 0, nbytes)
    cdef uint8_t** cursors = <uint8_t**>allocate_bytes(arena, group_count * sizeof(uint8_t*))
    cdef uint8_t* buffer = <uint8_t*>allocate_bytes(
        arena, len(group_of) * (1 + sizeof(Code)) + COPY_BYTES
    )
    cdef uint8_t[::1] view
    with nogil:
        measure_groups(&paths[0], size, full_paths, &group_of[0], sizes)
    arrays = [np.empty(sizes[group] + COPY_BYTES, np.uint8) for group in range(group_count)]
    for group in range(group_count):
        view = arrays[group]
        cursors[group] = &view[0]
    with nogil:
        scatter_paths(&paths[0], size, full_paths, &group_of[0], group_count, buffer, cursors)
    return [arrays[group][:sizes[group]] for group in range(group_count)]


cdef void measure_groups(
    const Code* paths, Py_ssize_t size, bint full_paths, const int32_t* group_of, Py_ssize_t* sizes
) noexcept nogil:
    cdef Py_ssize_t end = size - 1, start, length, i
    while end > 0:
        start, length = end - 1, 1
        while start >= 0 and paths[start] != END:
            length += 1 + sizeof(Code) * (paths[start] - paths[start + 1] >= ESCAPE)
            start -= 1
        for i in range(start + 1, end if full_paths else end - 1):
            sizes[group_of[paths[i]]] += length * is_first_of_group(paths, i, start + 1, group_of)
            if not full_paths:
                length -= 1 + sizeof(Code) * (paths[i] - paths[i + 1] >= ESCAPE)
        end = start


cdef void scatter_paths(
    const Code* paths,
    Py_ssize_t size,
    bint full_paths,
    const int32_t* group_of,
    Py_ssize_t group_count,
    uint8_t* buffer,
    uint8_t** cursors,
) noexcept nogil:
    """Encode each path into `buffer`, and append it at the `cursors` of its groups."""
    cdef Py_ssize_t end = size - 1, start, length, group, nbytes, i
    cdef uint32_t delta
    buffer[0] = 0
    while end > 0:
        start, length = end - 1, 1
        while start >= 0 and paths[start] != END:
            delta = paths[start] - paths[start + 1]
            buffer[length] = min(delta, <uint32_t>ESCAPE)
            memcpy(buffer + length + 1, paths + start, sizeof(Code))
            length += 1 + sizeof(Code) * (delta >= ESCAPE)
            start -= 1
        for i in range(start + 1, end if full_paths else end - 1):
            group = group_of[paths[i]]
            if group != group_count:
                nbytes = length * is_first_of_group(paths, i, start + 1, group_of)
                if nbytes <= COPY_BYTES:
                    memcpy(cursors[group], buffer, COPY_BYTES)
                else:
                    memcpy(cursors[group], buffer, nbytes)
                cursors[group] += nbytes
            if not full_paths:
                length -= 1 + sizeof(Code) * (paths[i] - paths[i + 1] >= ESCAPE)
        end = start


cdef inline bint is_first_of_group(
    const Code* paths, Py_ssize_t index, Py_ssize_t path_start, const int32_t* group_of
) noexcept nogil:
    return index == path_start or group_of[paths[index]] != group_of[paths[index - 1]]


def decode_paths(const uint8_t[::1] encoded, Code[::1] paths):
    """Fill the end of `paths`, with at most one code for each byte, and return the start index."""
    cdef Py_ssize_t start = paths.shape[0], i = 0
    cdef uint32_t code = END, delta
    cdef Code literal
    with nogil:
        while i < encoded.shape[0]:
            delta = encoded[i]
            code = (code + delta) & -<uint32_t>(delta != 0)
            if delta == ESCAPE:
                memcpy(&literal, &encoded[i + 1], sizeof(Code))
                code = literal
                i += sizeof(Code)
            start -= 1
            paths[start] = code
            i += 1
    return start
