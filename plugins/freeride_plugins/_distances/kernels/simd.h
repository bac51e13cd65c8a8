/* The widest vector types of this build, and the operations for which C has no operator. */
#pragma once
#include <math.h>
#include <stdint.h>

#if defined(__AVX512BW__)
#define LANES 16
#define X86(name) _mm512_##name
#elif defined(__AVX2__) && defined(__FMA__)
#define LANES 8
#define X86(name) _mm256_##name
#elif defined(__SSE2__)
#define LANES 4
#define X86(name) _mm_##name
#else
#define LANES 4
#endif

#define VECTOR(type, count) \
    type __attribute__((vector_size(count * sizeof(type)), aligned(sizeof(type)), may_alias))
typedef VECTOR(float, LANES) vfloat;
typedef VECTOR(int, LANES) vint;
typedef VECTOR(unsigned, LANES) vuint;
typedef VECTOR(double, LANES / 2) vdouble;
typedef VECTOR(float, LANES / 2) vfloat_half;
typedef VECTOR(float, 4) float4;
typedef VECTOR(double, 4) double4;

#define splat(value) ((float)(value) - (vfloat){0})
#define splat_double(value) ((double)(value) - (vdouble){0})
#define splat_integer(value) ((int)(value) + (vint){0})
#define load_volatile(address) (*(const volatile vint*)(address))
#define as_floats(values) __builtin_convertvector(values, vfloat)
#define as_integers(values) __builtin_convertvector(values, vint)
#define pack_low_halves(a, b) ((vint)(((vuint)(a) & 0xFFFF) | (vuint)(b) << 16))
#define narrow(values) __builtin_convertvector(values, float4)

#ifdef X86
#include <immintrin.h>
#define vmin X86(min_ps)
#define vmin_double X86(min_pd)
#define vmax X86(max_ps)
#define vsqrt X86(sqrt_ps)
#else
#define vmin(a, b) select_less(a, b, a, b)
#define vmin_double(a, b) ((vdouble){fmin((a)[0], (b)[0]), fmin((a)[1], (b)[1])})
#define vmax(a, b) select_less(b, a, a, b)
#define vsqrt(a) ((vfloat){sqrtf(a[0]), sqrtf(a[1]), sqrtf(a[2]), sqrtf(a[3])})
#endif

/* mask_not_greater: a bit for each lane in which a > b is false, which includes NaN.
   concatenate_quads: one vector from LANES / 4 values of type float4.
   shuffle_quads: within each group of four lanes, a[i], a[j], b[i], b[j].
   multiply_pairs: reads each lane of a and b as two int16, and adds both products to c. */
#if LANES == 16
#define multiply_add _mm512_fmadd_ps
#ifdef __AVX512VNNI__
#define multiply_pairs(a, b, c) (vint)_mm512_dpwssd_epi32((__m512i)(c), (__m512i)(a), (__m512i)(b))
#else
#define multiply_pairs(a, b, c) ((c) + (vint)_mm512_madd_epi16((__m512i)(a), (__m512i)(b)))
#endif
#define widen(values) _mm512_cvtps_pd(values)
#define select_less(a, b, if_true, if_false) \
    _mm512_mask_mov_ps(if_false, _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), if_true)
#define mask_not_greater(a, b) _mm512_cmp_ps_mask(a, b, _CMP_NGT_UQ)
#define mask_less_equal(a, b) (uint64_t)_mm512_cmp_pd_mask(a, splat_double(b), _CMP_LE_OQ)
#define concatenate_quads(q) \
    _mm512_insertf32x4( \
        _mm512_insertf32x4(_mm512_insertf32x4(_mm512_castps128_ps512(q[0]), q[1], 1), q[2], 2), \
        q[3], 3)
#elif LANES == 8
#define multiply_add _mm256_fmadd_ps
#define multiply_pairs(a, b, c) ((c) + (vint)_mm256_madd_epi16((__m256i)(a), (__m256i)(b)))
#define widen(values) _mm256_cvtps_pd(values)
#define select_less(a, b, if_true, if_false) \
    _mm256_blendv_ps(if_false, if_true, _mm256_cmp_ps(a, b, _CMP_LT_OQ))
#define mask_not_greater(a, b) _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_NGT_UQ))
#define mask_less_equal(a, b) (uint64_t)_mm256_movemask_pd((__m256d)((a) <= (b)))
#define concatenate_quads(q) _mm256_set_m128(q[1], q[0])
#else
#define multiply_add(a, b, c) ((a) * (b) + (c))
#define multiply_pairs(a, b, c) ((void)(a), c) /* Unused at this level. */
#define widen(values) __builtin_convertvector(values, vdouble)
static inline vfloat select_less(vfloat a, vfloat b, vfloat if_true, vfloat if_false) {
    return (vfloat)(((a < b) & (vint)if_true) | (~(a < b) & (vint)if_false));
}
static inline unsigned mask_not_greater(vfloat a, vfloat b) {
    vint bits = ~(a > b) & (vint){1, 2, 4, 8};
    return bits[0] | bits[1] | bits[2] | bits[3];
}
#define mask_less_equal(a, b) (uint64_t)(((a)[0] <= (b)) | ((a)[1] <= (b)) << 1)
#define concatenate_quads(q) q[0]
#endif

#ifdef X86
#define shuffle_quads(a, b, i, j) X86(shuffle_ps)(a, b, _MM_SHUFFLE(j, i, j, i))
#else
#define shuffle_quads(a, b, i, j) ((vfloat){a[i], a[j], b[i], b[j]})
#endif
