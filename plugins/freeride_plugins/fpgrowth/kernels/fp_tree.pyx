"""Builds the FP-tree of all baskets, in the arrays of the classes of search/tree.py."""

from libc.stdint cimport uint8_t

from freeride_plugins._utils.bitmaps.kernels.lanes cimport count_trailing_zeros

import numpy as np

from freeride_plugins._utils.allocation import allocate

NODE = np.dtype([("code", np.int32), ("parent", np.int32), ("count", np.int64)])


cdef Builder create_builder_view(tree_builder) except *:
    cdef Node[::1] nodes = tree_builder.nodes
    cdef int32_t[::1] first_children = tree_builder.first_children, slots = tree_builder.slots
    return Builder(&nodes[0], &first_children[0], &slots[0], slots.shape[0] - 1, tree_builder.size)


def insert_baskets(
    tree_builder,
    const int64_t[::1] offsets,
    const int32_t[::1] items,
    const int32_t[::1] code_of,
    Py_ssize_t code_count,
    Py_ssize_t max_size,
):
    """Insert each basket's codes in ascending order, and return the new number of nodes.

    Stops as soon as that exceeds `max_size`.
    """
    cdef Builder builder = create_builder_view(tree_builder)
    # Sorts a basket: a bit for each code plus one, and a summary bit for each word of those.
    cdef uint64_t[::1] words = np.zeros(code_count // 64 + 1, np.uint64)
    cdef uint64_t[::1] summaries = np.zeros(code_count // 4096 + 1, np.uint64)
    cdef Py_ssize_t basket, i, index
    cdef uint64_t word, summary
    cdef uint32_t bit
    cdef int32_t node
    with nogil:
        for basket in range(offsets.shape[0] - 1):
            if builder.size > max_size:
                break
            for i in range(offsets[basket], offsets[basket + 1]):
                bit = code_of[items[i]] + 1
                words[bit >> 6] |= <uint64_t>1 << (bit & 63)
                summaries[bit >> 12] |= <uint64_t>1 << (bit >> 6 & 63)
            words[0] &= ~<uint64_t>1  # The bit of all infrequent items.
            node = ROOT
            for i in range(summaries.shape[0]):
                summary, summaries[i] = summaries[i], 0
                while summary:
                    index = 64 * i + count_trailing_zeros(summary)
                    word, words[index] = words[index], 0
                    while word:
                        bit = 64 * index + count_trailing_zeros(word)
                        node = ensure_child(&builder, node, bit - 1)
                        word &= word - 1
                    summary &= summary - 1
            builder.nodes[node].count += 1
    return builder.size


def insert_tree(tree_builder, const Node[::1] nodes):
    """Insert the paths of the unlinked `nodes`, and return the new number of nodes."""
    cdef Builder builder = create_builder_view(tree_builder)
    cdef int32_t[::1] copies = allocate(nodes.shape[0], np.int32)
    with nogil:
        builder.nodes[ROOT].count += nodes[ROOT].count
        insert_nodes(&builder, &nodes[0], nodes.shape[0], NULL, &copies[0])
    return builder.size


def fill_slots(tree_builder):
    """Enter the children in a new hash table, which must be all zero."""
    cdef Builder builder = create_builder_view(tree_builder)
    cdef Py_ssize_t i
    with nogil:
        for i in range(1, builder.size):
            if builder.first_children[builder.nodes[i].parent] != i:
                find_slot(&builder, builder.nodes[i].parent, builder.nodes[i].code)[0] = i


def select_bases(const Node[::1] nodes, const uint8_t[::1] is_selected, bint full_paths):
    """Return the unlinked `nodes` that are in the conditional bases of the selected codes.

    Those are the nodes of the codes and their ancestors, and with `full_paths` their descendants.
    """
    cdef Py_ssize_t size = nodes.shape[0], output_size = 1, i
    cdef uint8_t[::1] is_kept = np.zeros(size, np.uint8)
    cdef int32_t[::1] copies = np.zeros(size, np.int32)
    with nogil:
        for i in range(1, size):
            is_kept[i] = is_selected[nodes[i].code] | (full_paths & is_kept[nodes[i].parent])
        for i in range(size - 1, 0, -1):
            is_kept[nodes[i].parent] |= is_kept[i]
    output_array = np.empty(np.count_nonzero(is_kept[1:]) + 1, NODE)
    cdef Node[::1] output = output_array
    with nogil:
        output[ROOT] = nodes[ROOT]
        for i in range(1, size):
            copies[i] = copies[nodes[i].parent]
            if is_kept[i]:
                output[output_size] = Node(nodes[i].code, copies[i], 0)
                copies[i] = output_size
                output_size += 1
            output[copies[i]].count += nodes[i].count
    return output_array


def link_tree(const Node[::1] nodes, Py_ssize_t code_count):
    """Return the nodes, the header table and the node links of the tree of the unlinked `nodes`."""
    cdef Py_ssize_t size = nodes.shape[0]
    arrays = allocate(size, NODE), np.empty(code_count, np.int32), allocate(size, np.int32)
    cdef Node[::1] output = arrays[0]
    cdef int32_t[::1] heads = arrays[1], links = arrays[2], indexes = allocate(size, np.int32)
    cdef Tree tree = Tree(&output[0], &heads[0], &links[0], size)
    with nogil:
        sort_preorder(&tree, &nodes[0], &indexes[0])
        link_nodes(&tree, code_count)
    return arrays
