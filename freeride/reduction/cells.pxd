"""How a nogil kernel updates a `Sum`, `Min` or `Max` array, under any strategy.

    cdef IntegerCells counts = integer_cells(into.counts)
    with nogil:
        add(counts, index, 1)

Indexes are flat, in C order, and unchecked: compare with `counts.size` once, before the loop. Keep
the handle in a local variable, and the compiler lifts the test of the strategy out of the loop.
"""

from libc.stdint cimport INT64_MIN, int32_t, int64_t, uint8_t, uint16_t, uint32_t


# Each instruction of a scattered update counts: fewer let more cache misses overlap.
cdef extern from * nogil:
    """
    #ifdef __x86_64__
    #include <emmintrin.h>
    #define freeride_round_term(x) _mm_cvtsd_si64(_mm_set_sd(x))
    #else
    #define freeride_round_term(x) (__builtin_fabs(x) < 0x1p63 ? __builtin_llrint(x) : INT64_MIN)
    #endif
    """
    # Rounds to the nearest integer, ties to even. NaN and what does not fit give INT64_MIN.
    int64_t round_term "freeride_round_term"(double scaled)
    bint add_overflows "__builtin_add_overflow"(int64_t left, int64_t right, int64_t* total)


cdef enum Operation:
    SUM
    MIN
    MAX

cdef enum Strategy:
    REPLICATION
    FULL_LOCKING
    FIXED_LOCKING
    OPTIMIZED_FULL_LOCKING
    CACHE_SENSITIVE_LOCKING
    ATOMIC

cdef struct Layout:
    int64_t* words
    int64_t* locks  # where the strategy keeps them apart from the cells
    Py_ssize_t width  # words in a cell
    Strategy strategy
    Operation operation
    double scale  # of a `Sum` with a bound, whose cells are fixed-point; otherwise 0
    int64_t* has_overflowed  # set when a fixed-point term or cell is out of range

cdef struct IntegerCells:
    int64_t* private_sums  # NULL unless the cells are a `Sum` that only this thread updates
    const Layout* layout
    Py_ssize_t size

cdef struct FloatCells:
    int64_t* private_sums  # NULL unless the cells are fixed-point and only this thread updates them
    const Layout* layout
    Py_ssize_t size
    double scale

# What a numba function gets. `numba_types.py` declares the same members.
cdef struct KernelHandle:
    int64_t* private_sums
    const Layout* layout
    void* update  # `update` or `update_float`
    Py_ssize_t size
    double scale

ctypedef fused integer:
    uint8_t
    uint16_t
    int32_t
    uint32_t
    int64_t


cdef class Cells:
    cdef Layout layout
    cdef KernelHandle handle
    cdef readonly int64_t _has_overflowed
    cdef readonly object _memory
    cdef bint is_float
    cdef readonly tuple shape
    cdef readonly Py_ssize_t size


# A handle is valid for as long as its `Cells`. Cells of the other type raise a TypeError.
cdef IntegerCells integer_cells(Cells cells) except *
cdef FloatCells float_cells(Cells cells) except *

cdef void update(const Layout* layout, Py_ssize_t index, int64_t value) noexcept nogil
cdef void update_float(const Layout* layout, Py_ssize_t index, double value) noexcept nogil
cdef void add_float_run(
    FloatCells cells, Py_ssize_t first, const double* values, Py_ssize_t count
) noexcept nogil


cdef inline void add(IntegerCells cells, Py_ssize_t index, int64_t value) noexcept nogil:
    if cells.private_sums:
        cells.private_sums[index] += value
    else:
        update(cells.layout, index, value)


cdef inline void add_float(FloatCells cells, Py_ssize_t index, double value) noexcept nogil:
    cdef int64_t term, total
    if cells.private_sums:
        term = round_term(value * cells.scale)
        if term != INT64_MIN and not add_overflows(cells.private_sums[index], term, &total):
            cells.private_sums[index] = total
            return
    update_float(cells.layout, index, value)


cdef inline void add_run(
    IntegerCells cells, Py_ssize_t first, const integer* values, Py_ssize_t count
) noexcept nogil:
    """Add `values[i]` to cell `first + i`: for a kernel that has totalled a chunk privately."""
    cdef Py_ssize_t i
    for i in range(count):
        if cells.private_sums:
            cells.private_sums[first + i] += values[i]
        elif values[i] or cells.layout.operation != SUM:
            update(cells.layout, first + i, values[i])
