cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t


# One match of a pattern in a sequence. All but `sequence` are indexes into the tokens.
cdef struct Occurrence:
    int32_t sequence
    int32_t position  # of the pattern's last item
    int32_t previous  # of the last item of the event before, or -1
    int32_t first  # of the pattern's first item; the latest such match

cdef struct Tally:
    int32_t last_sequence
    int32_t sequence_count
    int32_t occurrence_count

cdef struct Cursor:
    int32_t last_sequence
    int32_t index
    int32_t step  # 0 for a token that is not collected

# An extension of a pattern by one token.
cdef struct Child:
    int32_t token
    int32_t count
    int32_t occurrence_count
    int32_t tag  # for the caller's use
    Py_ssize_t start  # of its occurrences, in the frame's batch or in the successor table

cdef struct Buffer:
    char* start
    Py_ssize_t capacity

# A pattern on the stack of a depth-first traversal.
cdef struct Frame:
    Py_ssize_t length
    Py_ssize_t next_child, end_child
    bint has_perfect_child  # one with the pattern's own count
    const Occurrence* occurrences  # NULL for the empty pattern
    Py_ssize_t occurrence_count
    Buffer batch  # the occurrences of consecutive children
    Py_ssize_t batch_end_child
    # A frame of the successor table has positions in place of occurrences.
    bint is_in_table
    Py_ssize_t positions_start, positions_end
    uint64_t last_event, sequence_extensions, itemset_extensions


@cython.final
cdef class Projector:
    cdef object database
    cdef const int64_t* offsets
    cdef const int32_t* tokens
    cdef const int64_t* times  # NULL without time constraints
    cdef Py_ssize_t sequence_count, item_count
    cdef uint64_t min_gap, max_gap, max_window
    cdef bint has_itemsets, has_upper_bound, keeps_all_occurrences

    cdef Py_ssize_t allocated_bytes, max_bytes, max_batch_size
    cdef Buffer token_buffer, frame_buffer, child_buffer
    cdef Tally* tallies
    cdef Cursor* cursors
    cdef int32_t* seen_tokens
    cdef Py_ssize_t seen_count
    cdef Frame* frames
    cdef Py_ssize_t frame_count
    cdef Child* children

    cdef int reserve(self, Buffer* buffer, Py_ssize_t nbytes) except -1 nogil
    cdef void release(self, Buffer* buffer) noexcept nogil
    cdef Frame* push(
        self, Py_ssize_t length, const Occurrence* occurrences, Py_ssize_t occurrence_count
    ) except NULL nogil
    cdef void pop(self) noexcept nogil
    cdef Child* add_children(self, Py_ssize_t child_count) except NULL nogil
    cdef int add_counted_child(self, int32_t token, int32_t tag) except -1 nogil
    cdef void count_extensions(self) noexcept nogil
    cdef void clear_tallies(self) noexcept nogil
    cdef const Occurrence* get_occurrences(self, Py_ssize_t child_index) except NULL nogil


cdef void sort_tokens(int32_t* tokens, Py_ssize_t token_count) noexcept nogil


cdef inline Frame* get_top_frame(Projector projector) noexcept nogil:
    return &projector.frames[projector.frame_count - 1]


cdef inline int32_t get_sort_key(int32_t token) noexcept nogil:
    """Order extensions: those that start an event come first, and each kind by its code."""
    return (~token & 1) << 30 | token >> 1


cdef inline uint64_t get_elapsed(Projector projector, int32_t start, int32_t end) noexcept nogil:
    return <uint64_t> projector.times[end] - <uint64_t> projector.times[start]
