from libc.stdint cimport int32_t, uint64_t

from freeride_plugins.trees.kernels.cells cimport mix_bits


cdef inline uint64_t derive_seed(uint64_t seed, uint64_t index) noexcept nogil:
    """A node's children have the indexes 0 and 1, and its draws of columns those from 2."""
    return mix_bits(seed + index * 0xD1B54A32D192ED03ULL)


cdef inline bint is_out_of_bag(uint64_t seed, uint64_t row_number) noexcept nogil:
    """Return whether `draw_bootstrap` gives 0, which has the probability 1 / e."""
    return derive_seed(seed, row_number) >> 12 < <uint64_t>(0.36787944117144233 * 2.0 ** 52)


cdef inline int32_t draw_column(
    int32_t* columns, Py_ssize_t column_count, uint64_t seed, Py_ssize_t index
) noexcept nogil:
    """Do step `index` of a Fisher-Yates shuffle of `columns`. A second call undoes the step."""
    cdef uint64_t fraction = derive_seed(seed, index + 2) >> 32
    cdef Py_ssize_t other = index + (fraction * (column_count - index) >> 32)
    columns[index], columns[other] = columns[other], columns[index]
    return columns[index]
