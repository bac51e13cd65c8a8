/* The operations that differ between instruction sets. lanes.pxd documents them. */
#ifndef FREERIDE_BITMAP_LANES_H
#define FREERIDE_BITMAP_LANES_H

#include <stdint.h>
#if defined(__AVX2__) || defined(__BMI2__)
#include <immintrin.h>
#endif

#if defined(__AVX512VPOPCNTDQ__) && defined(__AVX512VL__)
#define LANES 8
#elif defined(__AVX2__)
#define LANES 4
#else
#define LANES 2
#endif
#define SCAN_BYTES 32

typedef uint64_t Lanes __attribute__((vector_size(8 * LANES), aligned(8), may_alias));

static inline Lanes broadcast_word(uint64_t word) { return (Lanes){0} + word; }

#if LANES == 8
static inline Lanes count_lane_bits(Lanes v) { return (Lanes)_mm512_popcnt_epi64((__m512i)v); }
static inline uint64_t sum_lanes(Lanes v) { return _mm512_reduce_add_epi64((__m512i)v); }
static inline int has_set_bit(Lanes v) { return _mm512_test_epi64_mask((__m512i)v, (__m512i)v) != 0; }
static inline unsigned compare_greater_equal(Lanes v, int64_t threshold) {
    return _mm512_cmpge_epi64_mask((__m512i)v, _mm512_set1_epi64(threshold));
}
static inline void compress_words(uint64_t *target, Lanes v, unsigned mask) {
    _mm512_storeu_si512(target, _mm512_maskz_compress_epi64(mask, (__m512i)v));
}
static inline void compress_items(int32_t *target, const int32_t *items, unsigned mask) {
    _mm256_storeu_epi32(target, _mm256_maskz_compress_epi32(mask, _mm256_loadu_epi32(items)));
}
#elif LANES == 4
static inline Lanes count_lane_bits(Lanes v) {
    const __m256i nibble_counts = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
    __m256i low = _mm256_shuffle_epi8(nibble_counts, (__m256i)(v & 0x0f0f0f0f0f0f0f0f));
    __m256i high = _mm256_shuffle_epi8(nibble_counts, (__m256i)(v >> 4 & 0x0f0f0f0f0f0f0f0f));
    return (Lanes)_mm256_sad_epu8(_mm256_add_epi8(low, high), _mm256_setzero_si256());
}
static inline uint64_t sum_lanes(Lanes v) { return (v[0] + v[2]) + (v[1] + v[3]); }
static inline int has_set_bit(Lanes v) { return !_mm256_testz_si256((__m256i)v, (__m256i)v); }
static inline unsigned compare_greater_equal(Lanes v, int64_t threshold) {
    return _mm256_movemask_pd((__m256d)_mm256_cmpgt_epi64((__m256i)v, _mm256_set1_epi64x(threshold - 1)));
}
/* The indexes of the lanes that `mask` selects. The table holds one in each byte. */
static inline __m128i get_selected_indexes(unsigned mask) {
    static const int32_t indexes[16] = {0, 0, 0x01, 0x0100, 0x02, 0x0200, 0x0201, 0x020100, 0x03,
        0x0300, 0x0301, 0x030100, 0x0302, 0x030200, 0x030201, 0x03020100};
    return _mm_cvtepu8_epi32(_mm_cvtsi32_si128(indexes[mask]));
}
static inline void compress_words(uint64_t *target, Lanes v, unsigned mask) {
    Lanes index = (Lanes)_mm256_cvtepu32_epi64(get_selected_indexes(mask));
    __m256i halves = (__m256i)(index << 1 | index << 33 | 1ull << 32);
    *(Lanes *)target = (Lanes)_mm256_permutevar8x32_epi32((__m256i)v, halves);
}
static inline void compress_items(int32_t *target, const int32_t *items, unsigned mask) {
    __m128 source = _mm_loadu_ps((const float *)items);
    _mm_storeu_ps((float *)target, _mm_permutevar_ps(source, get_selected_indexes(mask)));
}
#else
static inline Lanes count_lane_bits(Lanes v) {
    v -= v >> 1 & 0x5555555555555555;
    v = (v & 0x3333333333333333) + (v >> 2 & 0x3333333333333333);
    v = (v + (v >> 4)) & 0x0f0f0f0f0f0f0f0f;
    v += v >> 8;
    v += v >> 16;
    return (v + (v >> 32)) & 0x7f;
}
static inline uint64_t sum_lanes(Lanes v) { return v[0] + v[1]; }
static inline int has_set_bit(Lanes v) { return (v[0] | v[1]) != 0; }
static inline unsigned compare_greater_equal(Lanes v, int64_t threshold) {
    return ((int64_t)v[0] >= threshold) | ((int64_t)v[1] >= threshold) << 1;
}
static inline void compress_words(uint64_t *target, Lanes v, unsigned mask) {
    target[0] = v[0], target[mask & 1] = v[1];
}
static inline void compress_items(int32_t *target, const int32_t *items, unsigned mask) {
    target[0] = items[0], target[mask & 1] = items[1];
}
#endif

#if defined(__BMI2__)
/* Before Zen 3, AMD ran PEXT in microcode, a bit at a time. */
static inline int has_fast_pext(void) { return !__builtin_cpu_is("amdfam15h") && !__builtin_cpu_is("amdfam17h"); }
static inline uint64_t extract_bits(uint64_t word, uint64_t mask) { return _pext_u64(word, mask); }
#else
static inline int has_fast_pext(void) { return 0; }
static inline uint64_t extract_bits(uint64_t word, uint64_t mask) {
    uint64_t packed = 0;
    for (uint64_t bit = 1; mask; mask &= mask - 1, bit <<= 1) packed |= word & mask & -mask ? bit : 0;
    return packed;
}
#endif

#if defined(__AVX2__) && defined(__BMI__)
static inline int find_zero_offset(const void *codes, int width) {
    __m256i v = _mm256_loadu_si256(codes), zero = _mm256_setzero_si256();
    __m256i is_zero = width == 2 ? _mm256_cmpeq_epi16(v, zero) : _mm256_cmpeq_epi32(v, zero);
    return _tzcnt_u32(_mm256_movemask_epi8(is_zero));
}
#else
static inline int find_zero_offset(const void *codes, int width) {
    int i = 0;
    while (i * width < SCAN_BYTES && (width == 2 ? ((const uint16_t *)codes)[i] : ((const uint32_t *)codes)[i])) i++;
    return i * width;
}
#endif

#endif
