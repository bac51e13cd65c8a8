"""Lists the pairs of items that occur in the baskets of a `BasketIndex`."""

from libc.stdint cimport int32_t, uint32_t, uint64_t

from freeride_plugins._utils.bitmaps.kernels.indexing cimport IndexView, create_index_view

ctypedef fused PairKey:
    uint32_t
    uint64_t


def write_pair_keys(
    basket_index, Py_ssize_t root, Py_ssize_t root_step, Py_ssize_t suffix, PairKey[::1] keys
):
    """Fill `keys` with `root * item_count + item` for each pair in each basket.

    Starts at the given `suffix` of `root`, and visits every `root_step`-th root. Returns the
    number of keys written, and the `root` and `suffix` at which to resume.
    """
    cdef IndexView index = create_index_view(basket_index)
    cdef Py_ssize_t size = 0, item_count = index.sentinel, limit = keys.shape[0] - item_count
    cdef const int32_t* item
    with nogil:
        while root < item_count and size < limit:
            if index.offsets[root] + suffix == index.offsets[root + 1]:
                root, suffix = root + root_step, 0
                continue
            item = index.items + index.suffixes[index.offsets[root] + suffix]
            while item[0] != index.sentinel:
                keys[size] = root * item_count + item[0]
                size += 1
                item += 1
            suffix += 1
    return size, root, suffix
