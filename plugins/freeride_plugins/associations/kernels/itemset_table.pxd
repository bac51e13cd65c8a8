from libc.stdint cimport int32_t, int64_t, uint64_t


# Pointers into an `ItemsetArray`.
cdef struct ItemsetView:
    const int64_t* offsets
    const int32_t* items
    const int64_t* counts
    Py_ssize_t size

cdef enum:
    EMPTY = -1
    REQUESTED = -2

cdef struct Slot:
    uint64_t hash
    int64_t count  # or EMPTY, or REQUESTED

cdef struct Table:
    uint64_t* item_keys  # the hash of an itemset is the sum of the keys of its items
    Slot* slots
    uint64_t mask


cdef class CountTable:
    cdef Table table
    cdef Py_ssize_t size
    cdef object buffers


# The view is valid for as long as the arrays of `itemsets` live.
cdef ItemsetView get_view(object itemsets) except *


cdef inline Slot* find_slot(const Table* table, uint64_t hash) noexcept nogil:
    """Return the slot that holds `hash`, or the empty slot where it would be inserted."""
    cdef uint64_t index = hash & table.mask
    while table.slots[index].hash != hash and table.slots[index].count != EMPTY:
        index = (index + 1) & table.mask
    return &table.slots[index]


cdef inline uint64_t hash_word(uint64_t value) noexcept nogil:
    """SplitMix64."""
    value = (value + 1) * 0x9E3779B97F4A7C15ULL
    value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9ULL
    value = (value ^ (value >> 27)) * 0x94D049BB133111EBULL
    return value ^ (value >> 31)
