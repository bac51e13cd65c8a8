"""The nodes of an FP-tree, and the steps that build one: insert, sort in preorder, link.

Nodes are in one array, each after its parent, and codes ascend along a path. Until `link_nodes`, a
node counts only the baskets that end at it, so an insertion updates one count.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memset


cdef enum:
    # The index of the root. It is nobody's child and has no item, so it also ends a list.
    ROOT = 0
    ROOT_CODE = -1


cdef struct Node:
    int32_t code
    int32_t parent
    int64_t count


cdef struct Builder:
    Node* nodes
    int32_t* first_children
    # A hash table of all other children, by parent and code. A path adds at most one to it.
    int32_t* slots
    uint64_t slot_mask
    Py_ssize_t size


cdef struct Tree:
    Node* nodes  # in preorder
    int32_t* heads  # the header table: each code's first node
    int32_t* links  # the node links: each node's next node with the same code
    Py_ssize_t size


cdef inline int32_t* find_slot(const Builder* builder, int32_t parent, int32_t code) noexcept nogil:
    """Return the slot of the child of `parent` with `code`, or the empty slot that it would get."""
    cdef uint64_t index = (<uint64_t>parent << 32 | <uint32_t>code) * 0x9E3779B97F4A7C15ULL >> 32
    cdef int32_t* slot
    while True:
        slot = builder.slots + (index & builder.slot_mask)
        if slot[0] == ROOT or (
            builder.nodes[slot[0]].parent == parent and builder.nodes[slot[0]].code == code
        ):
            return slot
        index += 1


cdef inline int32_t ensure_child(Builder* builder, int32_t parent, int32_t code) noexcept nogil:
    """Return the child of `parent` with `code`, which is added if it is missing."""
    cdef int32_t* slot = builder.first_children + parent
    if slot[0] != ROOT and builder.nodes[slot[0]].code != code:
        slot = find_slot(builder, parent, code)
    if slot[0] == ROOT:
        slot[0] = builder.size
        builder.nodes[builder.size] = Node(code, parent, 0)
        builder.first_children[builder.size] = ROOT
        builder.size += 1
    return slot[0]


cdef inline void insert_nodes(
    Builder* builder, const Node* nodes, Py_ssize_t size, const uint32_t* new_codes, int32_t* copies
) noexcept nogil:
    """Insert the paths of the unlinked `nodes`. `copies` is scratch for `size` indexes.

    `new_codes` has each code's new value plus one, or 0 to drop it. NULL keeps all codes.
    """
    cdef int32_t code, copy
    cdef Py_ssize_t i
    copies[ROOT] = ROOT
    for i in range(1, size):
        code = nodes[i].code if new_codes == NULL else <int32_t>new_codes[nodes[i].code] - 1
        copy = copies[nodes[i].parent]
        if code >= 0:
            copy = ensure_child(builder, copy, code)
        builder.nodes[copy].count += nodes[i].count
        copies[i] = copy


cdef inline void sort_preorder(Tree* tree, const Node* nodes, int32_t* indexes) noexcept nogil:
    """Copy `tree.size` unlinked `nodes` to `tree`. `indexes` is scratch for as many values."""
    # A node's subtree size until the node is copied, and then the index of its next child.
    cdef int32_t* cursors = tree.links
    cdef int32_t index, parent
    cdef Py_ssize_t i
    memset(cursors, 0, tree.size * sizeof(int32_t))
    for i in range(tree.size - 1, 0, -1):
        cursors[i] += 1
        cursors[nodes[i].parent] += cursors[i]
    tree.nodes[ROOT], indexes[ROOT], cursors[ROOT] = nodes[ROOT], ROOT, 1
    for i in range(1, tree.size):
        parent = nodes[i].parent
        index = indexes[i] = cursors[parent]
        cursors[parent] += cursors[i]
        cursors[i] = index + 1
        tree.nodes[index] = Node(nodes[i].code, indexes[parent], nodes[i].count)


cdef inline void link_nodes(Tree* tree, Py_ssize_t code_count) noexcept nogil:
    """Add each count to the node's ancestors, and fill the header table and the node links."""
    cdef Node* nodes = tree.nodes
    cdef Py_ssize_t i
    memset(tree.heads, 0, code_count * sizeof(int32_t))
    tree.links[ROOT] = ROOT
    for i in range(tree.size - 1, 0, -1):
        nodes[nodes[i].parent].count += nodes[i].count
        tree.links[i] = tree.heads[nodes[i].code]
        tree.heads[nodes[i].code] = i
