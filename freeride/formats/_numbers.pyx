"""Formats numbers without the GIL, with the same digits as Python's `repr`.

`write_float` covers zero and magnitudes from `MIN_FLOAT` up to `FLOAT_LIMIT`. In that range a float
and the midpoints to its neighbours, scaled to 18 digits, are exact in 128 bits. Dropping digits
while the midpoints still differ leaves the shortest decimal that reads back as the same float.
"""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memmove, memset

cdef extern from *:
    ctypedef unsigned long long uint128 "unsigned __int128"

MIN_FLOAT = 1e-13
FLOAT_LIMIT = 1e15

cdef uint128 powers_of_five[32]
cdef char digit_pairs[200]


cdef void initialize_tables() noexcept:
    cdef int i
    for i in range(32):
        powers_of_five[i] = 5 * powers_of_five[i - 1] if i else 1
    for i in range(100):
        digit_pairs[2 * i], digit_pairs[2 * i + 1] = c"0" + i // 10, c"0" + i % 10


initialize_tables()


cdef inline int write_digits(char* out, uint64_t value) noexcept nogil:
    cdef int length = 1, index
    cdef uint64_t bound = 10
    while length < 19 and value >= bound:
        length += 1
        bound *= 10
    index = length
    while index >= 2:
        index -= 2
        memcpy(out + index, digit_pairs + 2 * (value % 100), 2)
        value //= 100
    if index:
        out[0] = c"0" + value
    return length


cdef char* write_integer(char* out, int64_t value) noexcept nogil:
    if value < 0:
        out[0] = c"-"
        return out + 1 + write_digits(out + 1, -(<uint64_t> value))
    return out + write_digits(out, value)


cdef char* write_float(char* out, double value) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    if bits >> 63:
        out[0] = c"-"
        out += 1
    if value == 0:
        memcpy(out, b"0.0", 3)
        return out + 3

    cdef uint64_t one = 1, fraction = bits & ((one << 52) - 1)
    cdef int exponent = <int> ((bits >> 52) & 0x7FF) - 1023
    cdef int scale = 17 - ((exponent * 78913) >> 18)  # 78913 / 2^18 is log10(2).
    cdef int shift = 54 - exponent - scale
    cdef uint128 scaled = powers_of_five[scale] * (4 * (fraction | one << 52))
    cdef uint128 lower_gap = powers_of_five[scale] * (2 if fraction else 1)
    cdef uint64_t low = <uint64_t> ((scaled - lower_gap) >> shift)
    cdef uint64_t high = <uint64_t> ((scaled + powers_of_five[scale] * 2) >> shift)
    cdef uint64_t digits = <uint64_t> (scaled >> shift), dropped_digit = 0
    cdef bint has_remainder = <uint128> digits << shift != scaled
    while high // 10 > low // 10:
        has_remainder |= dropped_digit != 0
        dropped_digit = digits % 10
        low, high, digits, scale = low // 10, high // 10, digits // 10, scale - 1
    cdef bint rounds_five_up = has_remainder or digits % 2 == 1
    if digits == low or dropped_digit > 5 or (dropped_digit == 5 and rounds_five_up):
        digits += 1
    return write_decimal(out, digits, scale)


cdef inline char* write_decimal(char* out, uint64_t digits, int decimals) noexcept nogil:
    cdef int length = write_digits(out, digits), integer_length = length - decimals
    if decimals <= 0:
        memset(out + length, c"0", 2 - decimals)
        out[integer_length] = c"."
        return out + integer_length + 2
    if integer_length > 0:
        memmove(out + integer_length + 1, out + integer_length, decimals)
        out[integer_length] = c"."
        return out + length + 1
    if integer_length > -4:
        memmove(out + 2 - integer_length, out, length)
        memset(out, c"0", 2 - integer_length)
        out[1] = c"."
        return out + 2 + decimals
    if length > 1:
        memmove(out + 2, out + 1, length - 1)
        out[1] = c"."
        length += 1
    memcpy(out + length, b"e-", 2)
    memcpy(out + length + 2, digit_pairs + 2 * (1 - integer_length), 2)
    return out + length + 4
