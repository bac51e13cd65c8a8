"""SIMD vectors of 64-bit words, as wide as the build allows. C's bitwise operators apply."""

from libc.stdint cimport int32_t, int64_t, uint64_t


cdef extern from "freeride_plugins/_utils/bitmaps/kernels/lanes.h" nogil:
    ctypedef uint64_t Lanes
    enum:
        LANES  # words in a vector
        SCAN_BYTES  # bytes that `find_zero_offset` reads

    Lanes broadcast_word(uint64_t word)
    Lanes count_lane_bits(Lanes words)
    uint64_t sum_lanes(Lanes words)
    bint has_set_bit(Lanes words)

    # Returns a mask with a bit for each lane.
    unsigned int compare_greater_equal(Lanes counts, int64_t threshold)
    # Both store the values that `mask` selects, then undefined ones, up to LANES values in all.
    void compress_words(uint64_t* target, Lanes words, unsigned int mask)
    void compress_items(int32_t* target, const int32_t* items, unsigned int mask)

    # PEXT: packs the bits of `word` that `mask` selects into the low bits.
    uint64_t extract_bits(uint64_t word, uint64_t mask)
    bint has_fast_pext()

    # The byte offset of the first zero among `codes` of `width` 2 or 4 bytes, or SCAN_BYTES.
    int find_zero_offset(const void* codes, int width)

    int popcount "__builtin_popcountll"(uint64_t word)
    int count_trailing_zeros "__builtin_ctzll"(uint64_t word)
    # A `locality` of 2 loads into the L2 cache, which allows more outstanding misses than L1.
    void prefetch "__builtin_prefetch"(const void* address, int write, int locality)


cdef inline Lanes load_lanes(const uint64_t* words) noexcept nogil:
    return (<const Lanes*>words)[0]
