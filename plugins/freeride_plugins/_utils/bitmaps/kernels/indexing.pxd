"""Pointers into a `BasketIndex`, and the projection of its suffixes into bitmaps."""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from freeride_plugins._utils.bitmaps.kernels.operations cimport compute_word_count


cdef struct IndexView:
    const int32_t* items
    const int64_t* offsets
    const uint32_t* suffixes
    int32_t sentinel  # terminates each basket; equals the number of items


cdef IndexView create_index_view(basket_index) except *


cdef inline void project_suffixes(
    const IndexView* index,
    int64_t first_suffix,
    Py_ssize_t basket_count,
    const int32_t* item_rows,
    uint64_t* bitmaps,
    Py_ssize_t row_count,
) noexcept nogil:
    """Write `basket_count` suffixes as the columns of `bitmaps`.

    `item_rows` maps the items that are not needed to row 0, which avoids a branch.
    """
    cdef Py_ssize_t basket, word_count = compute_word_count(basket_count)
    cdef int32_t sentinel = index.sentinel
    cdef const int32_t* item
    cdef uint64_t* column
    memset(bitmaps, 0, row_count * word_count * 8)
    for basket in range(basket_count):
        item, column = index.items + index.suffixes[first_suffix + basket], bitmaps + (basket >> 6)
        while item[0] != sentinel:
            column[item_rows[item[0]] * word_count] |= <uint64_t>1 << (basket & 63)
            item += 1
