"""The layouts of a histogram cell, and how a row is added to each.

A row's label is one int32 class index in a cell of CLASS_COUNTS, and a `Target` in the others.
Kernels pass both as arrays of int32.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t


cdef extern from * nogil:
    ctypedef long long int128 "__int128"

# Mirrors `criteria.CellKind`.
cdef enum CellKind:
    CLASS_COUNTS  # the row count of each class
    CLASS_WEIGHTS  # the weight of each class, and then the row count
    MOMENTS  # the statistics below

cdef enum:
    # The sum of weight * value, in three limbs that need no carry.
    SUM_LOW, SUM_MIDDLE, SUM_HIGH
    # An upper bound on the sum of weight * value ** 2, in units of 2 ** 112.
    SQUARES
    # The sum of the values' hashes modulo 2 ** 64, which shows whether all values are equal.
    CHECKSUM
    WEIGHT, ROW_COUNT, MOMENT_COUNT

cdef enum:
    LIMB_BITS = 28
    TARGET_WORDS = 4

# `value` is a class index, or a fixed-point number within 2 ** 61. All weights sum to less than
# 2 ** 52. A row of weight 0 is not a training row.
cdef struct Target:
    int64_t value, weight


cdef inline uint64_t mix_bits(uint64_t word) noexcept nogil:
    """Hash `word` with one step of SplitMix64."""
    word += 0x9E3779B97F4A7C15ULL
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9ULL
    word = (word ^ word >> 27) * 0x94D049BB133111EBULL
    return word ^ word >> 31


cdef inline Py_ssize_t count_label_words(CellKind kind) noexcept nogil:
    return 1 if kind == CLASS_COUNTS else <Py_ssize_t>TARGET_WORDS


cdef inline Target get_target(CellKind kind, const int32_t* labels, size_t row) noexcept nogil:
    if kind == CLASS_COUNTS:
        return Target(labels[row], 1)
    return (<const Target*>labels)[row]


cdef inline void set_label(
    CellKind kind, int32_t* labels, size_t row, Target target
) noexcept nogil:
    if kind == CLASS_COUNTS:
        labels[row] = target.value
    else:
        (<Target*>labels)[row] = target


cdef inline void add_moments(int64_t* cell, Target target) noexcept nogil:
    cdef int128 product = <int128>target.value * target.weight
    cdef double value = target.value * 2.0 ** -56
    cell[<int>SUM_LOW] += <int64_t>product & ((1 << LIMB_BITS) - 1)
    cell[<int>SUM_MIDDLE] += <int64_t>product >> LIMB_BITS & ((1 << LIMB_BITS) - 1)
    cell[<int>SUM_HIGH] += <int64_t>(product >> 2 * LIMB_BITS)
    cell[<int>SQUARES] += <int64_t>(value * value * target.weight) + 1
    cell[<int>CHECKSUM] += <int64_t>mix_bits(target.value)
    cell[<int>WEIGHT] += target.weight
    cell[<int>ROW_COUNT] += 1


cdef inline int128 get_sum(const int64_t* cell) noexcept nogil:
    cdef int128 high = <int128>cell[<int>SUM_HIGH] * (1 << LIMB_BITS) + cell[<int>SUM_MIDDLE]
    return high * (1 << LIMB_BITS) + cell[<int>SUM_LOW]


cdef inline int64_t compute_mean(const int64_t* cell) noexcept nogil:
    """Return the weighted mean of the values, rounded toward 0."""
    return get_sum(cell) // max(cell[<int>WEIGHT], 1)


cdef inline void add_row(
    CellKind kind, int64_t* cell, Py_ssize_t width, const int32_t* labels, size_t row
) noexcept nogil:
    cdef Target target = get_target(kind, labels, row)
    if kind == MOMENTS:
        add_moments(cell, target)
        return
    cell[target.value] += target.weight
    if kind == CLASS_WEIGHTS:
        cell[width - 1] += 1


cdef inline void add_rows(
    CellKind kind,
    int64_t* cell,
    Py_ssize_t width,
    const int32_t* labels,
    const uint32_t* rows,
    Py_ssize_t count,
) noexcept nogil:
    cdef Py_ssize_t i
    cdef int64_t positive = 0, weight = 0
    cdef Target target
    if kind == CLASS_COUNTS and width == 2:
        for i in range(count):
            positive += labels[rows[i]]
        cell[0] += count - positive
        cell[1] += positive
    elif kind == CLASS_COUNTS:
        for i in range(count):
            cell[labels[rows[i]]] += 1
    elif kind == CLASS_WEIGHTS and width == 3:
        for i in range(count):
            target = (<const Target*>labels)[rows[i]]
            weight += target.weight
            positive += target.weight & -target.value
        cell[0] += weight - positive
        cell[1] += positive
        cell[2] += count
    else:
        for i in range(count):
            add_row(kind, cell, width, labels, rows[i])


cdef inline int64_t sum_statistics(const int64_t* cell, Py_ssize_t count) noexcept nogil:
    cdef int64_t total = 0
    cdef Py_ssize_t i
    for i in range(count):
        total += cell[i]
    return total


cdef inline int64_t count_cell_rows(
    CellKind kind, const int64_t* cell, Py_ssize_t width
) noexcept nogil:
    return sum_statistics(cell, width) if kind == CLASS_COUNTS else cell[width - 1]


cdef inline bint is_pure(CellKind kind, const int64_t* cell, Py_ssize_t width) noexcept nogil:
    """Return whether all rows of `cell` have the same label."""
    cdef Py_ssize_t i, class_count = 0
    if kind == MOMENTS:
        return <uint64_t>cell[<int>CHECKSUM] == (
            <uint64_t>cell[<int>ROW_COUNT] * mix_bits(compute_mean(cell))
        )
    for i in range(width - (kind == CLASS_WEIGHTS)):
        class_count += cell[i] > 0
    return class_count < 2
