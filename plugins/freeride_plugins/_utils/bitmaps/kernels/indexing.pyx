"""Builds the arrays of a `BasketIndex`."""

import numpy as np


cdef enum:
    # An item gets a bitmap over the whole chunk if at least one basket in this many contains it.
    MAX_BASKETS_PER_OCCURRENCE = 32


cdef IndexView create_index_view(basket_index) except *:
    cdef const int32_t[::1] items = basket_index.items
    cdef const int64_t[::1] offsets = basket_index.offsets
    cdef const uint32_t[::1] suffixes = basket_index.suffixes
    return IndexView(&items[0], &offsets[0], &suffixes[0], offsets.shape[0] - 1)


def index_baskets(
    const int64_t[::1] basket_offsets,
    const int32_t[::1] input_items,
    const int32_t[::1] code_of,
    int item_count,
):
    """Return the fields of a `BasketIndex`.

    Transposing twice sorts the items of each basket; the first transpose becomes the index.
    """
    cdef Py_ssize_t i, basket, size = 0, basket_count = basket_offsets.shape[0] - 1
    cdef int32_t item
    cdef int32_t[::1] encoded = np.empty(input_items.shape[0] + basket_count, np.int32)
    cdef uint32_t[::1] basket_cursors = np.empty(basket_count + 1, np.uint32)
    offset_array = np.zeros(item_count + 2, np.int64)
    cdef int64_t[::1] offsets = offset_array
    with nogil:
        basket_count = encode_baskets(
            basket_offsets,
            &input_items[0],
            &code_of[0],
            item_count,
            &encoded[0],
            &basket_cursors[0],
        )
        size = basket_cursors[basket_count]
        for i in range(size):
            offsets[encoded[i] + 1] += 1
    is_dense = offset_array[1 : item_count + 1] * MAX_BASKETS_PER_OCCURRENCE >= max(basket_count, 1)
    row_array = (np.cumsum(is_dense) * is_dense).astype(np.int32)
    np.cumsum(offset_array, out=offset_array)
    item_array = np.full(size, item_count, np.int32)
    suffix_array = np.empty(size, np.uint32)
    bitmap_array = np.zeros((is_dense.sum() + 1, compute_word_count(basket_count)), np.uint64)

    cdef int32_t[::1] items = item_array, bitmap_rows = row_array
    cdef uint32_t[::1] suffixes = suffix_array
    cdef uint64_t[:, ::1] bitmaps = bitmap_array
    cdef int64_t[::1] item_cursors = offset_array.copy()
    with nogil:
        basket = 0
        for i in range(size):
            suffixes[item_cursors[encoded[i]]] = basket
            item_cursors[encoded[i]] += 1
            basket += encoded[i] == item_count
        for item in range(item_count):
            if bitmap_rows[item]:
                set_bits(&bitmaps[bitmap_rows[item], 0], suffixes, offsets[item], offsets[item + 1])
            for i in range(offsets[item], offsets[item + 1]):
                basket = suffixes[i]
                items[basket_cursors[basket]] = item
                suffixes[i] = basket_cursors[basket] = basket_cursors[basket] + 1
    offset_array, suffix_array = offset_array[: item_count + 1], suffix_array[: size - basket_count]
    return item_array, offset_array, suffix_array, row_array, bitmap_array


cdef Py_ssize_t encode_baskets(
    const int64_t[::1] basket_offsets,
    const int32_t* input_items,
    const int32_t* code_of,
    int32_t sentinel,
    int32_t* encoded,
    uint32_t* encoded_offsets,
) noexcept nogil:
    """Write the baskets that have an item with a code to `encoded`, and return their number."""
    cdef Py_ssize_t i, row, size = 0, basket_count = 0
    cdef int32_t item
    cdef bint has_items
    encoded_offsets[0] = 0
    for row in range(basket_offsets.shape[0] - 1):
        for i in range(basket_offsets[row], basket_offsets[row + 1]):
            encoded[size] = item = code_of[input_items[i]]
            size += item >= 0
        encoded[size], has_items = sentinel, size > encoded_offsets[basket_count]
        size += has_items
        basket_count += has_items
        encoded_offsets[basket_count] = size
    return basket_count


cdef inline void set_bits(
    uint64_t* bitmap, const uint32_t[::1] bit_indexes, int64_t start, int64_t stop
) noexcept nogil:
    """Set the bits `bit_indexes[start:stop]`, which must ascend.

    Each word is built in a register, so that no iteration waits for the previous store.
    """
    cdef uint64_t word = 0
    cdef uint32_t word_index = 0
    cdef int64_t i
    for i in range(start, stop):
        word &= -<uint64_t>(bit_indexes[i] >> 6 == word_index)
        word_index = bit_indexes[i] >> 6
        word |= <uint64_t>1 << (bit_indexes[i] & 63)
        bitmap[word_index] = word
