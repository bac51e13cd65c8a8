"""A hash table from byte strings to consecutive codes, in order of insertion."""

import numpy as np

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, qsort, realloc
from libc.string cimport memcmp, memcpy

cdef extern from *:
    uint64_t __builtin_bswap64(uint64_t) nogil
    int __builtin_clzll(uint64_t) nogil

ctypedef fused offset:
    int32_t
    int64_t

cdef enum:
    # Up to this many labels that tie on eight bytes are sorted by comparing their whole text.
    MAX_QSORT_SIZE = 64

cdef struct Label:
    const uint8_t* text
    int64_t length
    int64_t code


cdef void* reallocate(void* memory, size_t size) except NULL nogil:
    memory = realloc(memory, size)
    if memory == NULL:
        with gil:
            raise MemoryError()
    return memory


cdef inline bint are_labels_equal(
    const uint8_t* left, const uint8_t* right, Py_ssize_t length
) noexcept nogil:
    """Compare two labels whose `length` is more than eight bytes."""
    cdef Py_ssize_t position = 0
    cdef uint64_t differences = 0
    while position < length and not differences:
        for _ in range(4):
            differences |= (
                load_label_word(left, position, length) ^ load_label_word(right, position, length)
            )
            position += 8
    return not differences


@cython.final
cdef class Vocabulary:
    """An open-addressing hash table with linear probing. Not thread-safe."""

    def __cinit__(self):
        self.text_capacity = 1024
        self.text = <uint8_t*>reallocate(NULL, self.text_capacity)
        self.resize(128)
        self.offsets[0] = 0

    def __dealloc__(self):
        free(self.offsets)
        free(self.text)

    def __len__(self):
        return self.count

    cdef int resize(self, Py_ssize_t capacity) except -1 with gil:
        # While the table is small, a sparse one saves the mispredictions of probing.
        cdef uint64_t size = capacity * (8 if capacity <= 2048 else 4 if capacity <= 8192 else 2)
        cdef uint64_t index, i
        cdef int shift = __builtin_clzll(size) + 1
        # numpy requests huge pages, which halve the time of random reads from a large table.
        cdef int64_t[::1] memory = np.zeros(2 * size + capacity, np.int64)
        cdef Slot* slots = <Slot*>&memory[0]
        with nogil:
            self.offsets = <int64_t*>reallocate(self.offsets, (capacity + 1) * sizeof(int64_t))
            for i in range((~0ULL >> self.shift) + 1 if self.slots else 0):
                if self.slots[i].code_plus_one:
                    index = compute_home_slot(self.slots[i].key, shift)
                    while slots[index].code_plus_one:
                        index = (index + 1) & (size - 1)
                    slots[index] = self.slots[i]
        self.memory, self.slots, self.last_rows = memory, slots, &memory[2 * size]
        self.shift, self.capacity = shift, capacity
        return 0

    cdef int encode_tokens(
        self, const Token* tokens, Py_ssize_t count, int32_t* codes
    ) except -1 nogil:
        """Write the code of each token to `codes`, inserting new labels."""
        cdef Py_ssize_t i
        cdef uint64_t index
        cdef Token token
        cdef Slot slot
        for i in range(count):
            token = tokens[i]
            index = compute_home_slot(token.key, self.shift)
            while True:
                slot = self.slots[index]
                if slot.code_plus_one == 0:
                    codes[i] = self.insert(token.label, token.length, token.key)
                    break
                if slot.key == token.key and slot.length == token.length and (
                    token.length <= 8
                    or are_labels_equal(
                        token.label, self.text + self.offsets[slot.code_plus_one - 1], token.length
                    )
                ):
                    codes[i] = slot.code_plus_one - 1
                    break
                index = (index + 1) & (~0ULL >> self.shift)
        return 0

    cdef int32_t insert(self, const uint8_t* label, uint32_t length, uint64_t key) except -1 nogil:
        cdef int64_t text_size = self.offsets[self.count]
        if self.count == self.capacity:
            self.resize(self.capacity * (4 if self.capacity < 1 << 16 else 2))
        if text_size + length > self.text_capacity:
            self.text = <uint8_t*>reallocate(self.text, 2 * (text_size + length))
            self.text_capacity = 2 * (text_size + length)
        if length:
            memcpy(self.text + text_size, label, length)
        cdef uint64_t index = compute_home_slot(key, self.shift)
        while self.slots[index].code_plus_one:
            index = (index + 1) & (~0ULL >> self.shift)
        self.count += 1
        self.offsets[self.count] = text_size + length
        self.slots[index] = Slot(key, length, self.count)
        return self.count - 1

    cdef int64_t remove_duplicates(
        self, int64_t* offsets, int32_t* codes, int64_t rows
    ) noexcept nogil:
        """Remove duplicate `codes` within each row, in place. Return the number removed."""
        cdef int64_t* last_rows = self.last_rows
        cdef int64_t row, stamp, stop, index = 0, filled = 0
        cdef int32_t code
        for row in range(rows):
            stamp, stop = self.rows + row + 1, offsets[row + 1]
            while index < stop:
                code = codes[index]
                codes[filled] = code
                filled += last_rows[code] != stamp
                last_rows[code] = stamp
                index += 1
            offsets[row + 1] = filled
        self.rows += rows
        return index - filled

    def add(self, const offset[::1] offsets, const uint8_t[::1] text):
        """Return the code of each label of the ragged array, inserting new labels."""
        result = np.empty(len(offsets) - 1, np.int32)
        cdef int32_t[::1] codes = result
        cdef const uint8_t* first = &text[0]
        cdef const uint8_t* end = first + text.shape[0]
        cdef Py_ssize_t i, row, start, short_index, long_index, stop = 0
        cdef Token[BATCH_SIZE] tokens
        cdef Py_ssize_t[BATCH_SIZE] rows
        cdef int32_t[BATCH_SIZE] batch_codes
        with nogil:
            while stop < codes.shape[0]:
                start, stop = stop, min(stop + BATCH_SIZE, codes.shape[0])
                # Short labels first, so that the branches on length are predictable.
                short_index, long_index = 0, stop - start - 1
                for row in range(start, stop):
                    rows[short_index] = rows[long_index] = row
                    short_index += offsets[row + 1] - offsets[row] <= 8
                    long_index -= offsets[row + 1] - offsets[row] > 8
                for i in range(stop - start):
                    row = rows[i]
                    tokens[i] = make_token(
                        self, first + offsets[row], offsets[row + 1] - offsets[row], end
                    )
                self.encode_tokens(tokens, stop - start, batch_codes)
                for i in range(stop - start):
                    codes[rows[i]] = batch_codes[i]
        return result

    def get_labels(self, size_t first=0):
        """Return a copy of the labels from code `first` on, as offsets and bytes."""
        first = min(first, <size_t>self.count)
        offsets = (<char*>&self.offsets[first])[:(self.count + 1 - first) * sizeof(int64_t)]
        text = (<char*>self.text)[self.offsets[first]:self.offsets[self.count]]
        return np.frombuffer(offsets, np.int64) - self.offsets[first], np.frombuffer(text, np.uint8)


cdef int compare_labels(const void* left, const void* right) noexcept nogil:
    cdef const Label* a = <const Label*>left
    cdef const Label* b = <const Label*>right
    return memcmp(a.text, b.text, min(a.length, b.length)) or a.length - b.length


def argsort_labels(const int64_t[::1] offsets, const uint8_t[::1] text):
    """Return the bytewise argsort of distinct labels, by an MSD sort on eight-byte words."""
    result = np.arange(offsets.shape[0] - 1)
    cdef int64_t[::1] order
    cdef uint64_t[::1] words
    cdef Label[MAX_QSORT_SIZE] ties
    cdef Py_ssize_t i, tie, code, first, depth, max_length
    pending = [(result, 0)]
    while pending:
        group, depth = pending.pop()
        word_array = np.empty(len(group), np.uint64)
        order, words, first, max_length = group, word_array, 0, 0
        for i in range(order.shape[0]):
            code = order[i]
            words[i] = __builtin_bswap64(
                load_word(&text[offsets[code] + depth], &text[offsets[code + 1]])
            )
            max_length = max(max_length, offsets[code + 1] - offsets[code])
        if max_length <= depth:  # The labels differ only in their trailing NUL count.
            word_array[:] = np.diff(offsets)[group]
        ranks = np.argsort(word_array)
        group[:], words = group[ranks], word_array[ranks]
        for i in range(1, order.shape[0] + 1):
            if i < order.shape[0] and words[i] == words[first]:
                continue
            if i - first > MAX_QSORT_SIZE:
                pending.append((group[first:i], depth + 8))
            elif i - first > 1:
                for tie in range(i - first):
                    code = order[first + tie]
                    ties[tie] = Label(&text[offsets[code]], offsets[code + 1] - offsets[code], code)
                qsort(ties, i - first, sizeof(Label), compare_labels)
                for tie in range(i - first):
                    order[first + tie] = ties[tie].code
            first = i
    return result


def find_unnormalized_labels(const int64_t[::1] offsets, const uint8_t[::1] text):
    """Return the indexes of labels with outer spaces or with bytes outside printable ASCII."""
    cdef uint8_t[::1] flags = np.zeros(len(offsets) - 1, np.uint8)
    cdef Py_ssize_t i, position
    cdef uint8_t printable = 1
    with nogil:
        for position in range(offsets[0], offsets[flags.shape[0]]):
            printable &= <uint8_t>(text[position] - 32) < 95
        for i in range(flags.shape[0]):
            if not printable:
                for position in range(offsets[i], offsets[i + 1]):
                    flags[i] |= <uint8_t>(text[position] - 32) >= 95
            if offsets[i] < offsets[i + 1]:
                flags[i] |= text[offsets[i]] == 32 or text[offsets[i + 1] - 1] == 32
    return np.flatnonzero(flags)


def hash_to_buckets(const int64_t[::1] offsets, const uint8_t[::1] text, uint32_t count):
    """Return a bucket index below `count` for each label, by a hash independent of the table's."""
    result = np.empty(len(offsets) - 1, np.int32)
    cdef int32_t[::1] bucket_indexes = result
    cdef const uint8_t* end = &text[0] + text.shape[0]
    cdef Py_ssize_t i, position, remaining
    cdef uint64_t key, word
    with nogil:
        for i in range(bucket_indexes.shape[0]):
            key = 0
            for position in range(offsets[i], offsets[i + 1], 8):
                word, remaining = load_word(&text[position], end), offsets[i + 1] - position
                key ^= word & (1ULL << 8 * remaining) - 1 if remaining < 8 else word
                key = (key ^ key >> 31) * 0xBF58476D1CE4E5B9ULL
            bucket_indexes[i] = (key >> 32) * count >> 32
    return result


def mark_run_starts(const offset[::1] offsets, const uint8_t[::1] text, uint8_t[::1] starts):
    """Set `starts[i]` for each label i that differs from label i - 1."""
    cdef const uint8_t* end = &text[0] + text.shape[0]
    cdef const uint8_t* label
    cdef Py_ssize_t i, length
    with nogil:
        for i in range(1, starts.shape[0]):
            label, length = &text[offsets[i]], offsets[i + 1] - offsets[i]
            if length != offsets[i] - offsets[i - 1]:
                starts[i] = 1
            elif length > 8:
                starts[i] |= not are_labels_equal(label, label - length, length)
            elif length:
                starts[i] |= (
                    (load_word(label, end) ^ load_word(label - length, end)) << 64 - 8 * length != 0
                )
