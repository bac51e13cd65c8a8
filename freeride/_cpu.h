/* The builtin takes only literals and exists only on x86, so Cython cannot call it. */
#if defined(__x86_64__)
#define HAS(feature) (__builtin_cpu_supports(feature) != 0)
#else
#define HAS(feature) 0
#endif

static inline int has_avx2(void) { return HAS("avx2") && HAS("bmi") && HAS("bmi2") && HAS("fma"); }

static inline int has_avx512(void) {
    return has_avx2() && HAS("avx512f") && HAS("avx512bw") && HAS("avx512cd") && HAS("avx512dq") &&
           HAS("avx512vl") && HAS("avx512vpopcntdq") && HAS("avx512vnni");
}
