"""A hash table from itemsets to their counts, and the sorting of items within itemsets.

The hash of an itemset is a sum over its items, so hashing a subset costs one subtraction. The
table is rebuilt with another seed if two itemsets collide. Looking up an itemset that is present
is therefore exact without comparing items.
"""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport qsort

from freeride_plugins.associations.kernels.item_codes cimport code_t

import numpy as np

from freeride.errors import InputError
from freeride_plugins._utils.allocation import allocate

cdef extern from * nogil:
    void __builtin_prefetch(const void* address)

cdef enum:
    SEED_COUNT = 8  # only equal itemsets collide under so many seeds
    PREFETCH_DISTANCE = 16
    MAX_RANK_SORT_LENGTH = 20

cdef struct SubsetRequest:
    Table table
    Py_ssize_t free_slot_count
    const int32_t* items
    Py_ssize_t length


cdef ItemsetView get_view(object itemsets) except *:
    cdef const int64_t[::1] offsets = itemsets.offsets, counts = itemsets.counts
    cdef const int32_t[::1] items = itemsets.items
    return ItemsetView(&offsets[0], &items[0], &counts[0], len(counts))


SLOT_BYTES = sizeof(Slot)


def compute_slot_count(itemset_count):
    return 2 << (itemset_count * 3 // 4).bit_length()


cdef class CountTable:
    """Maps itemset hashes to counts. `slot_count` must be a power of two."""

    def __init__(self, Py_ssize_t item_count, Py_ssize_t slot_count, uint64_t seed):
        cdef uint64_t[::1] item_keys = np.empty(item_count + 1, np.uint64)
        cdef int64_t[::1] slots = allocate(2 * slot_count, np.int64)
        cdef Py_ssize_t item
        if seed == SEED_COUNT:
            raise InputError("An itemset is listed twice.")
        for item in range(item_count):
            item_keys[item] = hash_word((seed << 32) + item)
        self.buffers = item_keys, slots
        self.table = Table(&item_keys[0], <Slot*> &slots[0], slot_count - 1)
        self.clear()

    def clear(self):
        cdef uint64_t index
        self.size = 0
        with nogil:
            for index in range(self.table.mask + 1):
                self.table.slots[index] = Slot(0, EMPTY)

    def hash_itemsets(self, itemsets):
        cdef ItemsetView view = get_view(itemsets)
        result = np.empty(view.size, np.uint64)
        cdef uint64_t[::1] hashes = result
        cdef Py_ssize_t row
        with nogil:
            for row in range(view.size):
                hashes[row] = hash_row(&self.table, &view, row)
        return result

    def insert(self, const uint64_t[::1] hashes, const int64_t[::1] counts):
        """Return false if a hash is already present or the table would be full."""
        cdef Py_ssize_t index, size = hashes.shape[0]
        cdef Slot* slot
        cdef bint is_inserted = <uint64_t> (self.size + size) <= self.table.mask
        self.size += size
        with nogil:
            for index in range(size if is_inserted else 0):
                prefetch_slot(&self.table, hashes[min(index + PREFETCH_DISTANCE, size - 1)])
                slot = find_slot(&self.table, hashes[index])
                is_inserted &= slot.count == EMPTY
                slot[0] = Slot(hashes[index], counts[index])
        return is_inserted

    def get_counts(self, const uint64_t[::1] hashes):
        """Return the count of each hash, or a negative number where it is absent."""
        cdef Py_ssize_t index, size = hashes.shape[0]
        result = np.empty(size, np.int64)
        cdef int64_t[::1] counts = result
        with nogil:
            for index in range(size):
                prefetch_slot(&self.table, hashes[min(index + PREFETCH_DISTANCE, size - 1)])
                counts[index] = find_slot(&self.table, hashes[index]).count
        return result

    def get_requested_hashes(self):
        """Return the hashes that `request_subsets` inserted."""
        result = np.empty(self.size + 1, np.uint64)
        cdef uint64_t[::1] hashes = result
        cdef uint64_t index, size = 0
        with nogil:
            for index in range(self.table.mask + 1):
                hashes[size] = self.table.slots[index].hash
                size += self.table.slots[index].count == REQUESTED
        return result[:size]

    def request_subsets(self, itemsets, bint is_shallow, Py_ssize_t max_size):
        """Insert the subsets of `itemsets` as REQUESTED, until the table has `max_size` entries.

        With `is_shallow`, insert only the subsets that have one item or lack one item. Return the
        number of itemsets whose subsets were all inserted.
        """
        cdef ItemsetView view = get_view(itemsets)
        cdef SubsetRequest request
        cdef Py_ssize_t row = 0, index
        cdef uint64_t hash, item_key
        request.table, request.free_slot_count = self.table, max_size - self.size
        with nogil:
            while row < view.size:
                request.items = view.items + view.offsets[row]
                request.length = view.offsets[row + 1] - view.offsets[row]
                hash = hash_row(&request.table, &view, row)
                if is_shallow:
                    prefetch_subsets(&request, hash, 0)
                    for index in range(request.length):
                        item_key = request.table.item_keys[request.items[index]]
                        request_hash(&request, item_key)
                        request_hash(&request, hash - item_key)
                elif request_hash(&request, hash):
                    request_all_subsets(&request, hash, 0)
                if request.free_slot_count <= 0:
                    break
                row += 1
        self.size = max_size - request.free_slot_count
        return row


cdef inline uint64_t hash_row(
    const Table* table, const ItemsetView* view, Py_ssize_t row
) noexcept nogil:
    cdef uint64_t hash = 0
    cdef int64_t index
    for index in range(view.offsets[row], view.offsets[row + 1]):
        hash += table.item_keys[view.items[index]]
    return hash


cdef inline void prefetch_slot(const Table* table, uint64_t hash) noexcept nogil:
    __builtin_prefetch(&table.slots[hash & table.mask])


cdef inline bint request_hash(SubsetRequest* request, uint64_t hash) noexcept nogil:
    """Return whether `hash` was newly inserted."""
    cdef Slot* slot = find_slot(&request.table, hash)
    if slot.count != EMPTY or request.free_slot_count <= 0:
        return False
    slot[0] = Slot(hash, REQUESTED)
    request.free_slot_count -= 1
    return True


cdef inline void prefetch_subsets(
    SubsetRequest* request, uint64_t hash, Py_ssize_t start
) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(start, request.length):
        prefetch_slot(&request.table, hash - request.table.item_keys[request.items[index]])


cdef void request_all_subsets(
    SubsetRequest* request, uint64_t hash, Py_ssize_t start
) noexcept nogil:
    """Drop items from index `start` on. A subset that is already present has its subsets too."""
    cdef Py_ssize_t index
    cdef uint64_t subset_hash
    prefetch_subsets(request, hash, start)
    for index in range(start, request.length):
        subset_hash = hash - request.table.item_keys[request.items[index]]
        if request_hash(request, subset_hash):
            request_all_subsets(request, subset_hash, index + 1)


def recode_and_sort(
    const int64_t[::1] offsets,
    const code_t[::1] codes,
    const int32_t[::1] item_of,
    int32_t[::1] items,
):
    """Fill `items` with `item_of[codes]`, ascending within each row. `offsets` starts at 0.

    Return false if a row contains an item twice.
    """
    cdef Py_ssize_t row, index, length, row_count = offsets.shape[0] - 1
    cdef Py_ssize_t descent_count = 0
    cdef bint is_distinct = True
    with nogil:
        for index in range(offsets[row_count]):
            items[index] = item_of[codes[index]]
        # Rows are usually sorted already, and then all descents are between rows.
        descent_count = count_descents(&items[0], offsets[row_count])
        for row in range(1, row_count):
            if offsets[row - 1] < offsets[row] < offsets[row_count]:
                descent_count -= items[offsets[row] - 1] >= items[offsets[row]]
        for row in range(row_count if descent_count else 0):
            length = offsets[row + 1] - offsets[row]
            sort_items(&items[offsets[row]], length)
            is_distinct &= not count_descents(&items[offsets[row]], length)
    return is_distinct


cdef inline Py_ssize_t count_descents(const int32_t* items, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t index, descent_count = 0
    for index in range(1, length):
        descent_count += items[index - 1] >= items[index]
    return descent_count


cdef int compare_items(const void* left, const void* right) noexcept nogil:
    return (<const int32_t*> left)[0] - (<const int32_t*> right)[0]


cdef inline void sort_items(int32_t* items, Py_ssize_t length) noexcept nogil:
    """Move each item to the index given by the number of smaller items, which needs no branch."""
    cdef int32_t unsorted[MAX_RANK_SORT_LENGTH]
    cdef int32_t ranks[MAX_RANK_SORT_LENGTH]
    cdef Py_ssize_t i, j
    if length > MAX_RANK_SORT_LENGTH:
        qsort(items, length, sizeof(int32_t), compare_items)
        return
    for j in range(MAX_RANK_SORT_LENGTH):
        unsorted[j], ranks[j] = items[j if j < length else 0], 0
    for i in range(length):
        for j in range(MAX_RANK_SORT_LENGTH):
            ranks[j] += items[i] < unsorted[j]
    for i in range(length):
        items[ranks[i]] = unsorted[i]
