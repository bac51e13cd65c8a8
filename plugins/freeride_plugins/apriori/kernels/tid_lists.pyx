# freeride: vectorized
"""AprioriTid's lists of the itemsets in each basket, stored as a bitmap for each itemset.

A tile covers some of the baskets that contain one root. It has a row for each itemset of one level
below that root, in level order. `tid_lists` is a tuple of three arrays: the root of each tile, the
words in each of its rows, and the rows of all tiles.
"""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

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
    LevelView,
    NodeRange,
    TrieView,
    find_descendants,
    get_children,
)

import numpy as np

TILE_BASKETS = 2048


def build_pair_lists(
    basket_index,
    levels,
    const int64_t[::1] roots,
    const int64_t[::1] first_suffixes,
    const int64_t[::1] basket_counts,
):
    """Return the lists of level 2. Tile i has `basket_counts[i]` suffixes of `roots[i]`."""
    cdef TrieView trie = TrieView(levels)
    cdef IndexView index = create_index_view(basket_index)
    cdef Py_ssize_t tile, root, row_count, size = 0, tile_count = roots.shape[0]
    cdef const int64_t* offsets = trie.levels[2].offsets
    cdef int64_t pair
    word_count_array = np.empty(tile_count, np.int32)
    cdef int32_t[::1] word_counts = word_count_array
    for tile in range(tile_count):
        word_counts[tile] = compute_word_count(basket_counts[tile])
    tile_sizes = np.diff(levels[1].offsets)[roots] * word_count_array
    bitmap_array = np.empty(tile_sizes.sum(), np.uint64)
    cdef uint64_t[::1] bitmaps = bitmap_array
    cdef uint64_t[::1] buffer = np.empty(
        tile_sizes.max(initial=0) + compute_word_count(TILE_BASKETS), np.uint64
    )
    cdef int32_t[::1] item_rows = np.zeros(trie.item_count + 1, np.int32)
    with nogil:
        for tile in range(tile_count):
            root = roots[tile]
            row_count = offsets[root + 1] - offsets[root]
            for pair in range(offsets[root], offsets[root + 1]):
                item_rows[trie.levels[2].items[pair]] = pair - offsets[root] + 1
            project_suffixes(
                &index,
                first_suffixes[tile],
                basket_counts[tile],
                &item_rows[0],
                &buffer[0],
                row_count + 1,
            )
            memcpy(&bitmaps[size], &buffer[word_counts[tile]], row_count * word_counts[tile] * 8)
            size += row_count * word_counts[tile]
            for pair in range(offsets[root], offsets[root + 1]):
                item_rows[trie.levels[2].items[pair]] = 0
    return np.array(roots, np.int32), word_count_array, bitmap_array


def build_next_lists(tid_lists, levels, root_sizes, const int[::1] cancel):
    """Return the lists of the last of `levels`, from the `tid_lists` of the previous level.

    `root_sizes` has the number of its itemsets below each root. Tiles without one are dropped.
    """
    roots, word_counts, _ = tid_lists
    row_counts = root_sizes[roots]
    bitmap_array = np.empty(row_counts @ word_counts, np.uint64)
    cdef uint64_t[::1] bitmaps = bitmap_array
    cdef IntegerCells no_counts = IntegerCells(NULL, NULL, 0)
    intersect_generators(tid_lists, TrieView(levels), &bitmaps[0], no_counts, &cancel[0])
    return roots[row_counts > 0], word_counts[row_counts > 0], bitmap_array


def count_in_lists(tid_lists, levels, cells, const int[::1] cancel):
    """Add the counts of the last of `levels` to `cells`, from the previous level's `tid_lists`."""
    cdef IntegerCells counts = integer_cells(cells)
    candidate_count = len(levels[len(levels) - 1])
    if counts.size != candidate_count:
        raise ValueError(f"The candidates need {candidate_count} cells, not {counts.size}.")
    intersect_generators(tid_lists, TrieView(levels), NULL, counts, &cancel[0])


cdef intersect_generators(
    tid_lists, TrieView trie, uint64_t* output, IntegerCells counts, const int* cancel
):
    """Intersect the bitmaps of the two itemsets that were joined to make each of the last level.

    The sizes are added to `counts`. If it has no cells, the bitmaps are written to `output`.
    """
    cdef const int32_t[::1] roots = tid_lists[0], word_counts = tid_lists[1]
    cdef const uint64_t[::1] bitmaps = tid_lists[2]
    cdef const uint64_t* tile_rows = &bitmaps[0]
    cdef const uint64_t* left
    cdef const uint64_t* right
    cdef const LevelView* levels = trie.levels
    cdef int depth = trie.depth - 1
    cdef const int32_t* items = levels[depth].items
    cdef const int32_t* child_items = levels[depth + 1].items
    cdef Py_ssize_t tile, word_count
    cdef int64_t node, sibling, child, count
    cdef NodeRange nodes, children
    with nogil:
        for tile in range(roots.shape[0]):
            nodes, word_count = find_descendants(levels, 1, roots[tile], depth), word_counts[tile]
            for node in range(nodes.start, nodes.stop):
                children, sibling = get_children(levels, depth, node), node
                left = tile_rows + (node - nodes.start) * word_count
                if children.start == children.stop or cancelled(cancel):
                    continue
                if counts.size and not count_intersection(left, left, word_count, NULL):
                    continue
                for child in range(children.start, children.stop):
                    sibling += 1
                    while items[sibling] != child_items[child]:
                        sibling += 1
                    right = tile_rows + (sibling - nodes.start) * word_count
                    if not counts.size:
                        intersect_bitmaps(output, left, right, word_count)
                        output += word_count
                        continue
                    count = count_intersection(left, right, word_count, NULL)
                    if count or counts.private_sums:
                        add(counts, child, count)
            tile_rows += (nodes.stop - nodes.start) * word_count
