"""Pointers into a sequence of `TrieLevel`. Depth 0 holds only the empty set, as node 0."""

from libc.stdint cimport int32_t, int64_t, uint8_t


# Only open nodes have descendants.
cdef enum NodeState:
    STATE_INFREQUENT
    STATE_PERFECT
    STATE_OPEN

cdef struct LevelView:
    const int64_t* offsets
    const int32_t* items
    const int64_t* counts  # NULL in a level that is not counted, like `states`
    const uint8_t* states
    int64_t first_node  # the number of nodes at lesser depths

cdef struct NodeRange:
    int64_t start
    int64_t stop


cdef class TrieView:
    cdef LevelView* levels  # indexed by depth
    cdef int depth
    cdef Py_ssize_t item_count
    cdef tuple owners  # keeps the arrays alive


cdef inline NodeRange get_children(const LevelView* levels, int depth, int64_t node) noexcept nogil:
    return NodeRange(levels[depth + 1].offsets[node], levels[depth + 1].offsets[node + 1])


cdef inline NodeRange find_descendants(
    const LevelView* levels, int depth, int64_t node, int target_depth
) noexcept nogil:
    """Return the nodes at `target_depth` below `node`."""
    cdef int64_t start = node, stop = node + 1
    while depth < target_depth and start < stop:
        depth += 1
        start, stop = levels[depth].offsets[start], levels[depth].offsets[stop]
    return NodeRange(start, stop)


cdef inline int64_t find_child(
    const LevelView* levels, int depth, int64_t node, int32_t item
) noexcept nogil:
    """Return the child of `node` that adds `item`, or -1."""
    cdef NodeRange children = get_children(levels, depth, node)
    cdef const int32_t* items = levels[depth + 1].items
    cdef int64_t half, index = children.start, size = children.stop - children.start
    while size > 1:
        half = size >> 1
        index += half if items[index + half] <= item else 0
        size -= half
    return index if size and items[index] == item else -1
