from libc.stdint cimport int64_t


# `both`, `left` and `right` count the baskets with both sides, the antecedent and the consequent.
cdef double compute_p_value(int64_t both, int64_t left, int64_t right, int64_t total) noexcept nogil
