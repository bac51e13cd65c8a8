"""A hash table of sums by key, and operations on its records.

A key is a string of bytes. A record is a run of 64-bit words: a header (the key's hash in the high
half and its length in the low), `width` words of sums, and the key padded with zeros. Keys are
read as little-endian words.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy

from freeride.reduction.floats cimport FloatSum, add_sum, add_term, uint128

import numpy as np


cdef extern from * nogil:
    void __builtin_prefetch(const void* address)
    uint64_t __builtin_bswap64(uint64_t word)

cdef enum:
    # Slots and records are prefetched for this many keys at a time.
    BATCH_SIZE = 64
    MIN_SLOT_BITS = 6

FLOAT_SUM_WORDS = sizeof(FloatSum) // 8

cdef struct Key:
    const uint8_t* text
    uint64_t header
    uint64_t tail  # the bytes after the last whole word

cdef struct Table:
    uint64_t* slots  # a hash in the high half, and one more than a record's offset in the low
    int slot_bits
    uint64_t* words
    Py_ssize_t word_count
    Py_ssize_t key_count
    Py_ssize_t width

cdef struct SortEntry:
    const uint64_t* key
    Py_ssize_t length


cdef inline uint64_t load_word(const uint8_t* text) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, text, 8)
    return word


cdef inline uint64_t mix_word(uint64_t word) noexcept nogil:
    cdef uint128 product = <uint128>(word ^ 0x2545F4914F6CDD1DULL) * 0x9E3779B97F4A7C15ULL
    return <uint64_t>product ^ <uint64_t>(product >> 64)


cdef inline Key read_key(const uint8_t* text, size_t length) noexcept nogil:
    cdef size_t i, tail_length = length & 7
    cdef uint64_t digest = mix_word(length), tail = 0
    for i in range(length >> 3):
        digest = mix_word(digest ^ load_word(text + 8 * i))
    if length < 8:
        for i in range(length):
            tail |= <uint64_t>text[i] << (8 * i)
    else:
        tail = load_word(text + length - 8) >> 8 >> (56 - 8 * tail_length)
    return Key(text, mix_word(mix_word(digest ^ tail)) >> 32 << 32 | length, tail)


cdef inline Py_ssize_t count_words(uint64_t header, Py_ssize_t width) noexcept nogil:
    return 1 + width + ((<Py_ssize_t><uint32_t>header + 7) >> 3)


cdef inline uint64_t* get_home_slot(const Table* table, uint64_t header) noexcept nogil:
    return table.slots + (header >> (64 - table.slot_bits))


cdef inline void prefetch_records(
    const Table* table, const Key* keys, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i
    cdef const uint64_t* record
    for i in range(count):
        record = table.words + <uint32_t>get_home_slot(table, keys[i].header)[0]
        __builtin_prefetch(record - 1)
        __builtin_prefetch(record + count_words(keys[i].header, table.width) - 2)


cdef inline bint has_key(const uint64_t* stored, const Key* key) noexcept nogil:
    cdef size_t i, whole_count = <uint32_t>key.header >> 3
    for i in range(whole_count):
        if stored[i] != load_word(key.text + 8 * i):
            return False
    return key.header & 7 == 0 or stored[whole_count] == key.tail


cdef inline uint64_t* find_sums(Table* table, const Key* key) noexcept nogil:
    """Return the sums of `key`, which start at zero. There must be room for a new record."""
    cdef size_t index = key.header >> (64 - table.slot_bits)
    cdef size_t whole_count = <uint32_t>key.header >> 3
    cdef uint64_t* record
    while table.slots[index]:
        if (table.slots[index] ^ key.header) >> 32 == 0:
            record = table.words + <uint32_t>table.slots[index] - 1
            if record[0] == key.header and has_key(record + 1 + table.width, key):
                return record + 1
        index = (index + 1) & ((<size_t>1 << table.slot_bits) - 1)
    table.slots[index] = key.header >> 32 << 32 | <uint64_t>(table.word_count + 1)
    record = table.words + table.word_count
    record[0] = key.header
    for index in range(whole_count):
        record[1 + table.width + index] = load_word(key.text + 8 * index)
    if key.header & 7:
        record[1 + table.width + whole_count] = key.tail
    table.word_count += count_words(key.header, table.width)
    table.key_count += 1
    return record + 1


cdef class KeyTable:
    """For one thread. Each key has `cell_count` sums: int64, or with `is_float` a `FloatSum`."""

    cdef Table table
    cdef object slots, words
    cdef Py_ssize_t cell_count
    cdef bint is_float

    def __init__(self, Py_ssize_t cell_count, bint is_float):
        self.cell_count, self.is_float = cell_count, is_float
        self.table.width = cell_count * (FLOAT_SUM_WORDS if is_float else 1)
        self.slots = self.words = np.zeros(0, np.uint64)

    @property
    def nbytes(self):
        """The bytes in use. The rest of the records' array has never been touched."""
        return 8 * (self.table.word_count + len(self.slots))

    def get_records(self):
        """Return a view of the records, in the order of insertion."""
        return self.words[: self.table.word_count]

    def add(self, const int64_t[::1] offsets, const uint8_t[::1] text, const int64_t[:, :] values):
        """Add row i of `values`, or the floats with those bits, to the key at `offsets[i]`."""
        cdef Py_ssize_t i, j, size, first = 0, count = offsets.shape[0] - 1
        cdef Key keys[BATCH_SIZE]
        cdef uint64_t* sums
        cdef double term
        self.reserve(count, count * (2 + self.table.width) + (offsets[count] - offsets[0]) // 8)
        cdef Table table = self.table
        with nogil:
            while first < count:
                size = min(<Py_ssize_t>BATCH_SIZE, count - first)
                for i in range(size):
                    j = first + i
                    keys[i] = read_key(&text[0] + offsets[j], offsets[j + 1] - offsets[j])
                    __builtin_prefetch(get_home_slot(&table, keys[i].header))
                prefetch_records(&table, keys, size)
                for i in range(size):
                    sums = find_sums(&table, &keys[i])
                    for j in range(self.cell_count):
                        if self.is_float:
                            memcpy(&term, &values[first + i, j], 8)
                            add_term(<FloatSum*>sums + j, term)
                        else:
                            sums[j] += <uint64_t>values[first + i, j]
                first += size
        self.table = table

    def merge(self, const uint64_t[::1] records):
        """Add the `records` of another table with the same cells."""
        cdef Py_ssize_t j, offset = 0, width = self.table.width
        cdef const uint64_t* record
        cdef uint64_t* sums
        cdef Key key
        self.reserve(count_records(records, width), records.shape[0])
        with nogil:
            while offset < records.shape[0]:
                record = &records[offset]
                offset += count_words(record[0], width)
                key = Key(<const uint8_t*>(record + 1 + width), record[0], records[offset - 1])
                sums = find_sums(&self.table, &key)
                for j in range(self.cell_count):
                    if self.is_float:
                        add_sum(<FloatSum*>sums + j, <const FloatSum*>(record + 1) + j)
                    else:
                        sums[j] += record[1 + j]

    cdef reserve(self, Py_ssize_t key_count, Py_ssize_t word_count):
        """Make room for so many more keys and words, with at most half of the slots in use."""
        cdef uint64_t[::1] words, slots
        cdef Table* table = &self.table
        cdef Py_ssize_t i, old_count = len(self.slots)
        cdef const uint64_t* old_slots = table.slots
        cdef size_t index
        word_count += table.word_count + 1
        if word_count >> 32:
            raise MemoryError("A table of sums by key exceeds 32 GB.")
        if word_count > len(self.words):
            grown = np.zeros(max(word_count, 2 * len(self.words)), np.uint64)
            grown[: table.word_count] = self.get_records()
            self.words = words = grown
            table.words = &words[0]
        if old_count and 2 * (table.key_count + key_count) <= old_count:
            return
        slot_bits = max(int(2 * (table.key_count + key_count) - 1).bit_length(), MIN_SLOT_BITS)
        grown = np.zeros(int(1) << slot_bits, np.uint64)
        slots = grown
        table.slots, table.slot_bits = &slots[0], slot_bits
        with nogil:
            for i in range(old_count):
                if old_slots[i]:
                    index = old_slots[i] >> (64 - table.slot_bits)
                    while slots[index]:
                        index = (index + 1) & (slots.shape[0] - 1)
                    slots[index] = old_slots[i]
        self.slots = grown


cdef Py_ssize_t count_records(const uint64_t[::1] records, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t count = 0, offset = 0
    while offset < records.shape[0]:
        offset += count_words(records[offset], width)
        count += 1
    return count


cdef inline SortEntry get_sort_entry(const uint64_t* record, Py_ssize_t width) noexcept nogil:
    return SortEntry(record + 1 + width, <uint32_t>record[0])


cdef inline int compare_entries(const void* left, const void* right) noexcept nogil:
    """Compare two keys byte by byte, which for UTF-8 is the order of code points."""
    cdef const SortEntry* a = <const SortEntry*>left
    cdef const SortEntry* b = <const SortEntry*>right
    cdef Py_ssize_t i
    for i in range((min(a.length, b.length) + 7) >> 3):
        if a.key[i] != b.key[i]:
            return 2 * (__builtin_bswap64(a.key[i]) > __builtin_bswap64(b.key[i])) - 1
    return (a.length > b.length) - (a.length < b.length)


cdef object index_records(const uint64_t[::1] records, Py_ssize_t width):
    """Return an array of bytes that holds a `SortEntry` for each record, and one to spare."""
    raw = np.empty((count_records(records, width) + 1) * sizeof(SortEntry), np.uint8)
    cdef uint8_t[::1] view = raw
    cdef SortEntry* entry = <SortEntry*>&view[0]
    cdef Py_ssize_t offset = 0
    with nogil:
        while offset < records.shape[0]:
            entry[0] = get_sort_entry(&records[offset], width)
            offset += count_words(records[offset], width)
            entry += 1
    return raw


cdef inline bint is_splitter(uint64_t header, uint64_t mask) noexcept nogil:
    return (header >> 32) & mask == 0


def find_splitters(const uint64_t[::1] records, Py_ssize_t width, uint64_t mask):
    """Return the keys whose hash has none of the bits of `mask`."""
    cdef Py_ssize_t offset = 0
    cdef SortEntry entry
    keys = []
    while offset < records.shape[0]:
        if is_splitter(records[offset], mask):
            entry = get_sort_entry(&records[offset], width)
            keys.append((<const char*>entry.key)[: entry.length])
        offset += count_words(records[offset], width)
    return keys


def partition_records(const uint64_t[::1] records, Py_ssize_t width, const uint64_t[::1] bounds):
    """Return an array of records for each range of keys.

    `bounds` has sorted records without sums. Each is the first key of a range after range 0.
    """
    cdef uint8_t[::1] raw_bounds = index_records(bounds, 0)
    cdef const SortEntry* starts = <const SortEntry*>&raw_bounds[0]
    cdef Py_ssize_t range_count = raw_bounds.shape[0] // sizeof(SortEntry)
    cdef Py_ssize_t i, j, low, size, half, offset = 0, count = count_records(records, width)
    cdef int32_t[::1] ranges = np.empty(count, np.int32)
    cdef Py_ssize_t[::1] sizes = np.zeros(range_count, np.intp)
    cdef SortEntry entry
    with nogil:
        for i in range(count):
            entry, low, size = get_sort_entry(&records[offset], width), 0, range_count
            while size > 1:
                half = size >> 1
                low += half * (compare_entries(&entry, starts + low + half - 1) >= 0)
                size -= half
            size = count_words(records[offset], width)
            ranges[i] = low
            sizes[low] += size
            offset += size
    parts = [np.empty(sizes[i], np.uint64) for i in range(range_count)]
    cdef size_t[::1] cursors = np.array([part.ctypes.data for part in parts], np.uintp)
    cdef uint64_t* target
    with nogil:
        offset = 0
        for i in range(count):
            target, size = <uint64_t*>cursors[ranges[i]], count_words(records[offset], width)
            for j in range(size):
                target[j] = records[offset + j]
            cursors[ranges[i]] += 8 * size
            offset += size
    return parts


def sort_records(const uint64_t[::1] records, Py_ssize_t width, uint64_t mask):
    """Return, in key order: the keys' offsets and bytes, their sums, and which are splitters."""
    cdef uint8_t[::1] raw_entries = index_records(records, width)
    cdef SortEntry* entries = <SortEntry*>&raw_entries[0]
    cdef Py_ssize_t i, count = raw_entries.shape[0] // sizeof(SortEntry) - 1
    columns = (
        np.zeros(count + 1, np.int64),
        np.empty(8 * (records.shape[0] - count * (1 + width)), np.uint8),
        np.empty((count, width), np.int64),
        np.empty(count, np.uint8),
    )
    cdef int64_t[::1] offsets = columns[0]
    cdef uint8_t[::1] text = columns[1]
    cdef int64_t[:, ::1] sums = columns[2]
    cdef uint8_t[::1] flags = columns[3]
    with nogil:
        qsort(entries, count, sizeof(SortEntry), compare_entries)
        for i in range(count):
            memcpy(&text[offsets[i]], entries[i].key, entries[i].length)
            offsets[i + 1] = offsets[i] + entries[i].length
            memcpy(&sums[i, 0], entries[i].key - width, 8 * width)
            flags[i] = is_splitter((entries[i].key - width - 1)[0], mask)
    return columns
