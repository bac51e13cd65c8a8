# freeride: vectorized
"""Counts the itemsets of a trie in a `BasketIndex`, intersecting bitmaps along each path.

A root is a node at depth 1. Every item below a root must be the item of one of its children at
depth 2, and of an open one if that level has states.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from freeride.reduction.cancel cimport cancelled
from freeride.reduction.cells cimport IntegerCells, add, integer_cells
from freeride_plugins._utils.bitmaps.kernels.indexing cimport (
    IndexView,
    create_index_view,
    project_suffixes,
)
from freeride_plugins._utils.bitmaps.kernels.operations cimport (
    compute_word_count,
    count_intersection,
    intersect_bitmaps,
)
from freeride_plugins._utils.bitmaps.kernels.trie cimport (
    STATE_OPEN,
    LevelView,
    NodeRange,
    TrieView,
    find_descendants,
    get_children,
)

import numpy as np


cdef enum:
    # A root's baskets are projected in tiles of this size, so that the bitmaps stay in cache.
    TILE_BASKETS = 4096
    # A root is common if at least one basket in this many contains it.
    COMMON_ROOT_RATIO = 6
    # The cost of projecting one item of a basket, in words intersected.
    PROJECTION_COST = 8
    SIGNAL_CHECK_WORDS = 0x10000000

cdef struct Traversal:
    const LevelView* levels
    int depth
    IntegerCells counts
    int64_t first_cell  # of the last level
    bint counts_all_levels
    const int* cancel
    # The items' bitmaps over the current baskets: a tile or the whole chunk.
    const uint64_t* bitmaps
    const int32_t* item_rows
    Py_ssize_t word_count
    uint64_t* covers  # a bitmap for each depth: the baskets that contain the prefix
    uint64_t* active_baskets  # the baskets that contain the prefix of some candidate
    int64_t unchecked_words  # intersected since signals were last checked


cdef inline int poll_signals(Traversal* traversal, int64_t word_count) except -1 nogil:
    """Run signal handlers periodically. Outside a pass, Ctrl-C does not set the cancel flag."""
    traversal.unchecked_words += word_count
    if traversal.unchecked_words > SIGNAL_CHECK_WORDS:
        traversal.unchecked_words = 0
        with gil:
            PyErr_CheckSignals()
    return 0


cdef int count_subtree(
    Traversal* traversal, int depth, int64_t node, const uint64_t* cover
) except -1 nogil:
    """Count the candidates below `node`. `cover` marks the baskets that contain its itemset."""
    cdef NodeRange leaves, children = get_children(traversal.levels, depth, node)
    cdef const int32_t* items = traversal.levels[depth + 1].items
    cdef Py_ssize_t word, word_count = traversal.word_count
    cdef uint64_t* child_cover = traversal.covers + depth * word_count
    cdef const uint64_t* bitmap
    cdef int64_t child, count
    if depth + 1 == traversal.depth:
        for word in range(word_count):
            traversal.active_baskets[word] |= cover[word]
        count_leaves(traversal, children, cover)
        return poll_signals(traversal, (children.stop - children.start) * word_count)
    for child in range(children.start, children.stop):
        if not traversal.counts_all_levels:
            leaves = find_descendants(traversal.levels, depth + 1, child, traversal.depth)
            if leaves.start == leaves.stop:
                continue
        if cancelled(traversal.cancel):
            break
        bitmap = traversal.bitmaps + traversal.item_rows[items[child]] * word_count
        intersect_bitmaps(child_cover, cover, bitmap, word_count)
        count = count_intersection(child_cover, child_cover, word_count, NULL)
        if count:
            if traversal.counts_all_levels:
                add(traversal.counts, traversal.levels[depth + 1].first_node + child, count)
            count_subtree(traversal, depth + 1, child, child_cover)
    return 0


cdef void count_leaves(
    const Traversal* traversal, NodeRange leaves, const uint64_t* cover
) noexcept nogil:
    cdef Traversal local = traversal[0]  # a copy that the updates cannot alias
    cdef const int32_t* items = local.levels[local.depth].items
    cdef const uint64_t* bitmap
    cdef int64_t leaf, count
    for leaf in range(leaves.start, leaves.stop):
        bitmap = local.bitmaps + local.item_rows[items[leaf]] * local.word_count
        count = count_intersection(cover, bitmap, local.word_count, NULL)
        if count or local.counts.private_sums:
            add(local.counts, local.first_cell + leaf, count)


cdef int64_t count_triangle_row(
    const Traversal* traversal, const IndexView* index, int32_t root, uint32_t* kept_suffixes
) noexcept nogil:
    """Count the pairs of `root` by direct indexing.

    Copies its non-empty suffixes to `kept_suffixes`, and returns their number.
    """
    cdef NodeRange pairs = get_children(traversal.levels, 1, root)
    cdef int32_t min_item = traversal.levels[2].items[pairs.start]
    cdef int32_t max_item = traversal.levels[2].items[pairs.stop - 1]
    cdef int64_t i, kept_count = 0, cell_offset = traversal.first_cell + pairs.start - min_item
    cdef IntegerCells counts = traversal.counts
    cdef const int32_t* item
    for i in range(index.offsets[root], index.offsets[root + 1]):
        item = index.items + index.suffixes[i]
        kept_suffixes[kept_count] = index.suffixes[i]
        kept_count += item[0] != index.sentinel
        while item[0] <= max_item:
            if item[0] >= min_item:
                add(counts, cell_offset + item[0], 1)
            item += 1
    return kept_count


cdef inline bint is_triangle_row(const Traversal* traversal, NodeRange leaves) noexcept nogil:
    """Return whether `leaves` are pairs whose second items are consecutive."""
    cdef const int32_t* items = traversal.levels[2].items
    cdef int64_t last = leaves.stop - 1
    return traversal.depth == 2 and items[last] - items[leaves.start] == last - leaves.start


cdef bint has_all_bitmaps(
    const Traversal* traversal, int32_t root, const int32_t* bitmap_rows
) noexcept nogil:
    """Return whether `root` and each item below it have a bitmap over the whole chunk."""
    cdef NodeRange pairs = get_children(traversal.levels, 1, root)
    cdef int64_t pair
    for pair in range(pairs.start, pairs.stop):
        if needs_bitmap(traversal, pair) and not bitmap_rows[traversal.levels[2].items[pair]]:
            return False
    return bitmap_rows[root]


cdef inline bint needs_bitmap(const Traversal* traversal, int64_t pair) noexcept nogil:
    cdef const LevelView* pairs = &traversal.levels[2]
    return traversal.depth == 2 or pairs.states == NULL or pairs.states[pair] == STATE_OPEN


cdef Py_ssize_t assign_rows(
    const Traversal* traversal, int32_t root, int32_t* item_rows, bint reset
) noexcept nogil:
    """Assign rows from 1 to the items below `root`, or `reset` them to 0. Return the row count."""
    cdef NodeRange pairs = get_children(traversal.levels, 1, root)
    cdef int64_t pair
    cdef Py_ssize_t row_count = 1
    for pair in range(pairs.start, pairs.stop):
        if needs_bitmap(traversal, pair):
            item_rows[traversal.levels[2].items[pair]] = 0 if reset else row_count
            row_count += 1
    return row_count


def count_candidates(
    basket_index, levels, cells, int64_t first_cell, const int[::1] cancel, bint all_levels=False
):
    """Add the count of each itemset of the last of `levels` to `cells`, from `first_cell` on.

    With `all_levels`, count the levels from 2 on, in a cell for each node: cell 0 is for the empty
    set, then come the levels in order, and so `first_cell` must be that of the last level.

    Returns the `offsets` and `suffixes` of `basket_index` after transaction reduction: without
    the suffixes that can contain no longer candidate.
    """
    cdef TrieView trie = TrieView(levels)
    cdef IndexView index = create_index_view(basket_index)
    cdef const int32_t[::1] bitmap_rows = basket_index.bitmap_rows
    cdef const uint64_t[:, ::1] chunk_bitmaps = basket_index.bitmaps
    cdef Py_ssize_t chunk_words = chunk_bitmaps.shape[1]
    cdef Py_ssize_t tile_words = compute_word_count(
        min(TILE_BASKETS, np.diff(basket_index.offsets).max(initial=0))
    )
    cdef uint64_t[:, ::1] covers = np.empty(
        (trie.depth + 1, max(tile_words, chunk_words)), np.uint64
    )
    cdef uint64_t[:, ::1] tile = np.empty(
        (np.diff(levels[1].offsets).max(initial=0) + 1, tile_words), np.uint64
    )
    cdef int32_t[::1] tile_rows = np.zeros(trie.item_count + 1, np.int32)
    offset_array = np.zeros_like(basket_index.offsets)
    suffix_array = np.empty_like(basket_index.suffixes)
    cdef int64_t[::1] kept_offsets = offset_array
    cdef uint32_t[::1] kept_suffixes = suffix_array

    cdef Traversal traversal
    traversal.levels, traversal.depth, traversal.cancel = trie.levels, trie.depth, &cancel[0]
    traversal.counts, traversal.first_cell = integer_cells(cells), first_cell
    traversal.covers, traversal.active_baskets = &covers[0, 0], &covers[trie.depth, 0]
    traversal.unchecked_words, traversal.counts_all_levels = 0, all_levels
    last_cell = first_cell + len(levels[trie.depth - 1])
    if last_cell > traversal.counts.size:
        raise ValueError(f"The candidates need {last_cell} cells, not {traversal.counts.size}.")
    cdef int32_t root
    cdef int64_t start, projection_cost, kept_count = 0
    cdef Py_ssize_t basket, basket_count, row_count
    cdef NodeRange leaves
    cdef bint is_common, is_cheaper
    cdef Py_ssize_t mean_length = len(basket_index.items) // (64 * chunk_words)
    with nogil:
        for root in range(trie.item_count):
            kept_offsets[root], start = kept_count, index.offsets[root]
            leaves = find_descendants(traversal.levels, 1, root, 2 if all_levels else trie.depth)
            if leaves.start == leaves.stop or cancelled(traversal.cancel):
                continue
            basket_count, traversal.word_count = index.offsets[root + 1] - start, chunk_words
            projection_cost = basket_count * mean_length * PROJECTION_COST
            poll_signals(&traversal, projection_cost)
            # A common root gains too little from projection to keep its suffixes for it.
            is_common = basket_count == 0 or basket_count * COMMON_ROOT_RATIO >= chunk_words * 64
            is_cheaper = (leaves.stop - leaves.start) * chunk_words < projection_cost
            if (is_common or is_cheaper) and has_all_bitmaps(&traversal, root, &bitmap_rows[0]):
                traversal.bitmaps, traversal.item_rows = &chunk_bitmaps[0, 0], &bitmap_rows[0]
                count_subtree(&traversal, 1, root, &chunk_bitmaps[bitmap_rows[root], 0])
                if not is_common:
                    memcpy(&kept_suffixes[kept_count], index.suffixes + start, basket_count * 4)
                    kept_count += basket_count
                continue
            if basket_count == 0:
                continue
            if is_triangle_row(&traversal, leaves):
                kept_count += count_triangle_row(
                    &traversal, &index, root, &kept_suffixes[kept_count]
                )
                continue
            traversal.bitmaps, traversal.item_rows = &tile[0, 0], &tile_rows[0]
            row_count = assign_rows(&traversal, root, &tile_rows[0], False)
            while start < index.offsets[root + 1] and not cancelled(traversal.cancel):
                basket_count = min(TILE_BASKETS, index.offsets[root + 1] - start)
                traversal.word_count = compute_word_count(basket_count)
                project_suffixes(&index, start, basket_count, &tile_rows[0], &tile[0, 0], row_count)
                memset(traversal.covers, 0xFF, traversal.word_count * 8)
                memset(traversal.active_baskets, 0, traversal.word_count * 8)
                count_subtree(&traversal, 1, root, traversal.covers)
                for basket in range(basket_count):
                    kept_suffixes[kept_count] = index.suffixes[start + basket]
                    kept_count += traversal.active_baskets[basket >> 6] >> (basket & 63) & 1
                start += basket_count
            assign_rows(&traversal, root, &tile_rows[0], True)
    kept_offsets[trie.item_count] = kept_count
    return offset_array, suffix_array[:kept_count]
