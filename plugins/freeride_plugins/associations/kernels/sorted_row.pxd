"""Branch-free insertion into, and removal from, an ascending row of item codes.

A row is padded with the maximum of its code type. Lanes are shifted in registers, since a load
at an offset from a recent store would stall. Like the sink, this assumes little-endian words.
"""

from libc.stdint cimport uint64_t

from freeride_plugins.associations.kernels.item_codes cimport code_t

cdef extern from * nogil:
    """
    #define ROW_LANES(type) type __attribute__((vector_size(16)))
    typedef uint64_t RowVector __attribute__((vector_size(16), aligned(1), may_alias));
    #define ROW_LESS_AS(type, a, b) (RowVector) ((ROW_LANES(type)) (a) < (ROW_LANES(type)) (b))
    #define ROW_LESS(a, b, size) (size == 1 ? ROW_LESS_AS(int8_t, a, b) \\
        : size == 2 ? ROW_LESS_AS(int16_t, a, b) : ROW_LESS_AS(int32_t, a, b))
    #define ROW_VECTOR(low, high) ((RowVector) {low, high})
    #define ROW_STRADDLE(a, b) ROW_VECTOR((a)[1], (b)[0])
    #define ROW_SELECT(mask, a, b) (((mask) & (a)) | (~(mask) & (b)))
    #ifdef __SSE2__
    #include <emmintrin.h>
    #define ROW_EXTREME(name, a, b, size, fallback) (RowVector) (size == 4 \\
        ? (__m128i) fallback : size == 1 \\
        ? _mm_##name##_epu8((__m128i) (a), (__m128i) (b)) \\
        : _mm_##name##_epi16((__m128i) (a), (__m128i) (b)))
    #else
    #define ROW_EXTREME(name, a, b, size, fallback) fallback
    #endif
    #define ROW_MIN(a, b, size) ROW_EXTREME(min, a, b, size, ROW_SELECT(ROW_LESS(a, b, size), a, b))
    #define ROW_MAX(a, b, size) ROW_EXTREME(max, a, b, size, ROW_SELECT(ROW_LESS(a, b, size), b, a))
    """
    # Two words, to which the C compiler applies the integer operators separately.
    ctypedef uint64_t Vector "RowVector"
    Vector make_vector "ROW_VECTOR"(uint64_t low, uint64_t high)
    # The high word of `first`, then the low word of `second`.
    Vector get_middle_words "ROW_STRADDLE"(Vector first, Vector second)
    # All ones in each lane of `lane_size` bytes where `left` is less than `right`.
    Vector compare_less "ROW_LESS"(Vector left, Vector right, size_t lane_size)
    Vector select_lanes "ROW_SELECT"(Vector mask, Vector if_set, Vector if_clear)
    # Lane by lane. No lane may be negative.
    Vector compute_min "ROW_MIN"(Vector left, Vector right, size_t lane_size)
    Vector compute_max "ROW_MAX"(Vector left, Vector right, size_t lane_size)

cdef enum:
    VECTOR_BYTES = 16


cdef inline Py_ssize_t count_vectors(size_t byte_count) noexcept nogil:
    return (byte_count + VECTOR_BYTES - 1) // VECTOR_BYTES


cdef inline Vector broadcast_code(code_t code) noexcept nogil:
    cdef uint64_t all_ones = ~(<uint64_t> 0)
    cdef uint64_t word = <uint64_t> code * (all_ones // (all_ones >> (64 - 8 * sizeof(code_t))))
    return make_vector(word, word)


cdef inline void insert_code(
    code_t code, const void* source, void* target, void* second_target, Py_ssize_t vector_count
) noexcept nogil:
    """Write `source` with `code` inserted to both targets, which may equal `source`."""
    cdef int bits = 8 * sizeof(code_t)
    cdef Vector codes = broadcast_code(code), previous = make_vector(0, 0), current, shifted, merged
    cdef Py_ssize_t index
    for index in range(vector_count):
        current = (<const Vector*> source)[index]
        shifted = current << bits | get_middle_words(previous, current) >> (64 - bits)
        shifted = compute_max(shifted, codes, sizeof(code_t))
        merged = compute_min(current, shifted, sizeof(code_t))
        (<Vector*> target)[index] = merged
        (<Vector*> second_target)[index] = merged
        previous = current


cdef inline void remove_code(code_t code, void* row, Py_ssize_t vector_count) noexcept nogil:
    """Remove `code` from `row`, which must have one more vector of padding."""
    cdef int bits = 8 * sizeof(code_t)
    cdef Vector codes = broadcast_code(code), current, shifted, is_less
    cdef Vector* vectors = <Vector*> row
    cdef Py_ssize_t index
    for index in range(vector_count):
        current = vectors[index]
        shifted = current >> bits | get_middle_words(current, vectors[index + 1]) << (64 - bits)
        is_less = compare_less(current, codes, sizeof(code_t))
        vectors[index] = select_lanes(is_less, current, shifted)
