"""A sparse conditional pattern base as lists of items.

Paths are concatenated in one array. Each holds its items' codes plus one, in descending order, and
then END. So the values after an item, up to END, are its prefix path in an FP-tree. An entry is the
offset at which to read the path of one occurrence of an item: just after the item or, with
`full_paths` (for closed and maximal itemsets), at the start of the path.
"""

from libc.stdint cimport uint16_t, uint32_t
from libc.string cimport memcpy

from freeride_plugins._utils.bitmaps.kernels.lanes cimport SCAN_BYTES, find_zero_offset


ctypedef fused Code:
    uint16_t
    uint32_t


cdef enum:
    END = 0
    # Arrays of paths and of entries are read up to this many values past their ends.
    PADDING = 32


cdef inline Code* copy_path(Code* target, const Code* source) noexcept nogil:
    """Return the end of the copy. Both arrays need SCAN_BYTES of padding after the path."""
    cdef int nbytes
    while True:
        nbytes = find_zero_offset(source, sizeof(Code))
        memcpy(target, source, SCAN_BYTES)
        if nbytes < SCAN_BYTES:
            return <Code*>(<char*>target + nbytes) + 1
        target += SCAN_BYTES // sizeof(Code)
        source += SCAN_BYTES // sizeof(Code)


cdef inline void write_entries(
    const Code* paths, Py_ssize_t size, bint full_paths, uint32_t* cursors, uint32_t* entries
) noexcept nogil:
    """Write the entries of each code from its cursor on, omitting those of empty prefix paths.

    `entries[0]` is a dummy. It receives what is omitted: END, and any code whose cursor is 0.
    """
    cdef uint32_t path_start = 0, position, code
    cdef Py_ssize_t i
    if full_paths:
        for i in range(size - 1):
            code = paths[i]
            position = cursors[code]
            entries[position] = path_start
            cursors[code] = position + (position != 0)
            path_start = path_start if code != END else i + 1
    else:
        for i in range(size - 1):
            code = paths[i] & -<uint32_t>(paths[i + 1] != END)
            position = cursors[code]
            entries[position] = i + 1
            cursors[code] = position + (position != 0)
