"""SIMD vectors, declared as scalars so that Cython passes their arithmetic to the C compiler."""

cdef extern from "freeride_plugins/_distances/kernels/simd.h" nogil:
    enum:
        LANES

    ctypedef float vfloat  # LANES floats
    ctypedef double vdouble  # LANES / 2 doubles
    ctypedef int vint  # LANES ints
    ctypedef float vfloat_half
    ctypedef float float4
    ctypedef double double4

    vfloat splat(float value)
    vdouble splat_double(double value)
    vfloat vmin(vfloat a, vfloat b)
    vdouble vmin_double(vdouble a, vdouble b)
    vfloat vmax(vfloat a, vfloat b)
    vfloat vsqrt(vfloat a)
    vfloat multiply_add(vfloat a, vfloat b, vfloat c)
    vfloat select_less(vfloat a, vfloat b, vfloat if_true, vfloat if_false)
    unsigned mask_not_greater(vfloat a, vfloat b)
    unsigned long long mask_less_equal(vdouble a, double b)
    vfloat concatenate_quads(const float4* quads)
    vfloat shuffle_quads(vfloat a, vfloat b, int i, int j)
    vint splat_integer(int value)
    vint pack_low_halves(vfloat a, vfloat b)
    vint multiply_pairs(vint a, vint b, vint c)
    vint load_volatile(const vint* address)
    vfloat as_floats(vint values)
    vint as_integers(vfloat values)
    vdouble widen(vfloat_half values)
    float4 narrow(double4 values)

    int find_lowest_bit "__builtin_ctzll"(unsigned long long bits)
    void prefetch "__builtin_prefetch"(const void* address, int write, int locality)
