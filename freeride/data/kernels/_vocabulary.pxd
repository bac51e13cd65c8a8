cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void*) nogil

cdef enum:
    # Labels are looked up this many at a time, so that their cache misses overlap.
    BATCH_SIZE = 128

cdef struct Token:
    const uint8_t* label
    uint64_t key
    uint32_t length

cdef struct Slot:
    # A label of up to eight bytes is its own key, and matches without comparing the text.
    uint64_t key
    uint32_t length
    # Zero in a free slot.
    int32_t code_plus_one


@cython.final
cdef class Vocabulary:
    # The buffer behind `slots` and `last_rows`.
    cdef int64_t[::1] memory
    cdef Slot* slots
    cdef int shift
    cdef Py_ssize_t count, capacity, text_capacity
    cdef int64_t* offsets
    cdef uint8_t* text
    # To find duplicates: the number of rows processed, and the last row that held each label.
    cdef int64_t rows
    cdef int64_t* last_rows

    cdef int encode_tokens(
        self, const Token* tokens, Py_ssize_t count, int32_t* codes
    ) except -1 nogil
    cdef int32_t insert(self, const uint8_t* label, uint32_t length, uint64_t key) except -1 nogil
    cdef int64_t remove_duplicates(
        self, int64_t* offsets, int32_t* codes, int64_t rows
    ) noexcept nogil
    cdef int resize(self, Py_ssize_t capacity) except -1 with gil


cdef inline uint64_t load_word(const uint8_t* start, const uint8_t* end) noexcept nogil:
    """Load eight bytes from `start`, with zeros for those beyond `end`."""
    cdef uint64_t word = 0
    if end - start >= 8:
        memcpy(&word, start, 8)
    elif end > start:
        memcpy(&word, start, end - start)
    return word


cdef inline uint64_t load_label_word(
    const uint8_t* label, size_t position, size_t length
) noexcept nogil:
    """Load the eight bytes at `position`, or the last eight. `length` must be at least 8."""
    cdef uint64_t word
    memcpy(&word, label + min(position, length - 8), 8)
    return word


cdef inline uint64_t mix_hash(uint64_t key, uint64_t word) noexcept nogil:
    return (key ^ key >> 32) * 0xD6E8FEB86659FD93ULL + word


cdef inline uint64_t compute_home_slot(uint64_t key, int shift) noexcept nogil:
    return (key ^ key >> 29) * 0x9E3779B97F4A7C15ULL >> shift


cdef inline Token make_token(
    Vocabulary vocabulary, const uint8_t* label, uint32_t length, const uint8_t* end
) noexcept nogil:
    """Hash `label` and prefetch its slot for `encode_tokens`. May read up to `end`."""
    cdef uint64_t key = load_word(label, end)
    cdef uint32_t position = 8
    if length <= 8:
        key &= ~0ULL >> 64 - 8 * length if length else 0
    else:
        # Three words, possibly overlapping, per iteration, so the branch is predictable.
        while position < length:
            key = mix_hash(key, load_label_word(label, position, length))
            key = mix_hash(key, load_label_word(label, position + 8, length))
            key = mix_hash(key, load_label_word(label, position + 16, length))
            position += 24
    prefetch(&vocabulary.slots[compute_home_slot(key, vocabulary.shift)])
    return Token(label, key, length)
