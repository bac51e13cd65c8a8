"""Detects the vector levels that the processor supports."""

cdef extern from "freeride/_cpu.h":
    bint has_avx2()
    bint has_avx512()


def get_supported_levels():
    return ["baseline"] + ["avx2"] * has_avx2() + ["avx512"] * has_avx512()
