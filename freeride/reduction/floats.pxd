"""Floats whose sum, minimum and maximum do not depend on the order of the terms.

The binary digits of a float64 fall into fixed bins of 64 bits. A `FloatSum` totals each bin exactly
and apart from the others, and keeps the three highest that any term has reached. Which digits it
drops therefore depends only on the largest term: those at least 64 bits below its last digit.
"""

from libc.math cimport INFINITY, NAN, ldexp
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memcpy


cdef extern from * nogil:
    ctypedef long long int128 "__int128"
    ctypedef unsigned long long uint128 "unsigned __int128"
    int __builtin_clzll(unsigned long long word)

cdef enum:
    BIN_COUNT = 3
    # Puts all magnitudes from 1e-9 to 1e10 in the same bins, which keeps branches predictable.
    OFFSET = 32
    HAS_PLUS_INFINITY = 1
    HAS_MINUS_INFINITY = 2
    HAS_NAN = 3  # which is also what the two infinities add up to

# Packed, because a cell is aligned to 8 bytes only. All zeros is the empty sum.
cdef packed struct FloatSum:
    int128 bins[BIN_COUNT]  # bins[k] totals the digits of bin number `top - k`
    int32_t top
    int32_t flags


cdef inline void raise_top(FloatSum* total, int32_t top) noexcept nogil:
    cdef int k, shift = top - total.top
    for k in range(BIN_COUNT - 1, -1, -1):
        total.bins[k] = total.bins[k - shift] if k >= shift else 0
    total.top = top


cdef inline void add_term(FloatSum* total, double term) noexcept nogil:
    cdef int64_t bits
    memcpy(&bits, &term, 8)
    cdef int exponent = (bits >> 52) & 0x7FF
    cdef int64_t digits = bits & ((<int64_t>1 << 52) - 1)
    if exponent == 0x7FF:
        total.flags |= HAS_NAN if digits else HAS_MINUS_INFINITY if bits < 0 else HAS_PLUS_INFINITY
        return
    if exponent:
        digits |= <int64_t>1 << 52
        exponent -= 1
    exponent += OFFSET
    cdef int32_t top = (exponent >> 6) + 1
    if top > total.top:
        raise_top(total, top)
    # Signs are unpredictable, so they are applied without a branch.
    cdef int64_t sign = bits >> 63
    digits = (digits ^ sign) - sign
    # Both parts are signed, so dropping the low one rounds the term to nearest.
    cdef int64_t low = <uint64_t>digits << (exponent & 63)
    cdef int64_t high = (digits >> 1 >> (63 - (exponent & 63))) - (low >> 63)
    cdef int k = total.top - top
    if k == 0:  # as nearly always; here the addresses do not wait for the load of `top`
        total.bins[0] += high
        total.bins[1] += low
        return
    if k < BIN_COUNT:
        total.bins[k] += high
    if k + 1 < BIN_COUNT:
        total.bins[k + 1] += low


cdef inline void add_sum(FloatSum* total, const FloatSum* other) noexcept nogil:
    cdef int k
    if other.top > total.top:
        raise_top(total, other.top)
    for k in range(total.top - other.top, BIN_COUNT):
        total.bins[k] += other.bins[k - (total.top - other.top)]
    total.flags |= other.flags


cdef inline double round_sum(const FloatSum* total) noexcept nogil:
    """Return the float nearest to the sum of the bins."""
    if total.flags == HAS_NAN:
        return NAN
    if total.flags:
        return INFINITY if total.flags == HAS_PLUS_INFINITY else -INFINITY
    cdef uint64_t words[BIN_COUNT + 2]
    cdef int sign = 1
    if propagate_carries(total, sign, words) < 0:
        sign = -1
        propagate_carries(total, sign, words)
    cdef int k, first = BIN_COUNT + 1
    while first > 0 and words[first] == 0:
        first -= 1
    if first == 0:
        return 0
    cdef int zeros = __builtin_clzll(words[first])
    cdef uint128 leading = (<uint128>words[first] << 64 | words[first - 1]) << zeros
    # One last bit stands for all digits beyond the first 64, so that ties are told from near ties.
    cdef bint inexact = <uint64_t>leading != 0
    for k in range(first - 1):
        inexact |= words[k] != 0
    cdef double magnitude = <double>(<uint64_t>(leading >> 64) | <uint64_t>inexact)
    return sign * ldexp(magnitude, 64 * (total.top - BIN_COUNT + first) - zeros - OFFSET - 1074)


cdef inline int128 propagate_carries(
    const FloatSum* total, int sign, uint64_t* words
) noexcept nogil:
    """Write `sign` times the sum as words, lowest first after a zero. Return the highest."""
    cdef int k
    cdef int128 carry = 0
    words[0] = 0
    for k in range(BIN_COUNT):
        carry += sign * total.bins[BIN_COUNT - 1 - k]
        words[k + 1] = <uint64_t>carry
        carry >>= 64
    words[BIN_COUNT + 1] = <uint64_t>carry
    return carry


cdef inline int64_t encode_order_key(double value) noexcept nogil:
    """Return an integer that sorts as the float does, with -0.0 before 0.0."""
    cdef int64_t bits
    memcpy(&bits, &value, 8)
    return bits ^ ((bits >> 63) & INT64_MAX)


cdef inline double decode_order_key(int64_t key) noexcept nogil:
    cdef double value
    key ^= (key >> 63) & INT64_MAX
    memcpy(&value, &key, 8)
    return value if value == value else NAN
