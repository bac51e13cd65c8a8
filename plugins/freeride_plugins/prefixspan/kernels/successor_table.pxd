cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t

from freeride_plugins.prefixspan.kernels.projection cimport Buffer, Child, Projector


cdef enum:
    MAX_TABLE_ITEMS = 64


@cython.final
cdef class SuccessorTable:
    cdef Projector projector
    cdef const uint32_t* sequence_hashes
    cdef Buffer item_buffer, position_buffer
    cdef uint8_t[::1] event_memory
    cdef int32_t codes[MAX_TABLE_ITEMS]
    cdef Py_ssize_t max_bytes, row_bytes
    cdef bint has_long_sequences
    # One value for each event. A sequence starts with an empty event.
    cdef uint64_t* event_masks
    cdef uint64_t* suffix_masks  # the items of all later events of the sequence
    cdef uint32_t* event_hashes  # the hash of the sequence
    cdef uint8_t* successors  # rows: the low byte of the next event that has each item
    # One value for each position of the pattern that is being extended.
    cdef uint64_t* sequence_candidates
    cdef uint64_t* itemset_candidates

    cdef bint can_hold(self, Py_ssize_t event_count, Py_ssize_t item_count) noexcept nogil
    cdef int build(
        self,
        const int32_t* tokens,
        Py_ssize_t item_count,
        Py_ssize_t event_count,
        int32_t min_count,
    ) except -1 nogil
    cdef int32_t extend(self, Child child, int32_t min_count, bint needs_positions) except -1 nogil
    cdef bint is_dominated(self) noexcept nogil
    cdef uint32_t hash_support(self, Child child) noexcept nogil
