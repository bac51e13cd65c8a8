from libc.stdint cimport int8_t, int16_t, int32_t

# Results store item codes in the narrowest of these types.
ctypedef fused code_t:
    int8_t
    int16_t
    int32_t
