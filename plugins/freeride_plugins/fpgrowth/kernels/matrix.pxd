"""A conditional pattern base as a bitmap for each item. A column is 2**shift equal baskets."""

from libc.stdint cimport int32_t, int64_t, uint64_t

from freeride_plugins._utils.bitmaps.kernels.lanes cimport LANES
from freeride_plugins._utils.bitmaps.kernels.operations cimport NARROW_WORDS
from freeride_plugins.fpgrowth.kernels.arena cimport Arena


cdef struct BitMatrix:
    uint64_t* bits  # row-major
    uint64_t* shifts  # one for each word of a row; NULL if every column is one basket
    Py_ssize_t word_count  # in a row, zero-padded by `pad_word_count`


cdef struct Candidate:
    int64_t count  # of the prefix extended by `item`
    int32_t item
    int32_t row


cdef struct PatternBase:
    BitMatrix matrix
    const uint64_t* cover  # the columns that contain the prefix; NULL for all
    # The first `tail_size` candidates, the tail, may extend the prefix. The others, up to `size`,
    # belong to other branches, and only decide whether an itemset is closed or maximal.
    Candidate* candidates
    Py_ssize_t tail_size
    Py_ssize_t size


cdef int allocate_matrix(
    Arena arena, BitMatrix* matrix, Py_ssize_t row_count, Py_ssize_t word_count, bint is_weighted
) except -1 nogil
cdef int compact_bitmaps(Arena arena, PatternBase* base) except -1 nogil

# In Python a matrix is a uint64 array whose last row holds the shifts.
cdef BitMatrix from_array(const uint64_t[:, ::1] array) noexcept nogil
cdef to_array(const BitMatrix* matrix, Py_ssize_t row_count)


cdef inline Py_ssize_t pad_word_count(Py_ssize_t word_count, bint is_weighted) noexcept nogil:
    if word_count <= NARROW_WORDS and not is_weighted:
        return max(word_count, 1)
    return (max(word_count, NARROW_WORDS + 1) + LANES - 1) & -LANES


cdef inline uint64_t* get_row(const BitMatrix* matrix, Py_ssize_t row) noexcept nogil:
    return matrix.bits + row * matrix.word_count
