"""The cells of a reduction array, laid out and updated as each strategy prescribes.

Memory is counted in words of 8 bytes. A lock is one word. So is a cell, except that of a float
sum, which fills a cache line together with a lock. A float `Min` or `Max` holds order keys, and a
float `Sum` with a bound holds its values times a power of two, as integers.
"""

from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX, INT64_MIN, uintptr_t

from freeride.reduction.floats cimport (
    FloatSum, add_sum, add_term, decode_order_key, encode_order_key, round_sum
)
from freeride.reduction.locks cimport (
    RELAXED, acquire, fetch_add, release, store, update_max_atomically, update_min_atomically
)

import math
from importlib import import_module

import numpy as np

from freeride.reduction.indexing import UPDATE_ADVICE, normalize_operands

# In the order of the enums.
STRATEGIES = (
    "replication",
    "full-locking",
    "fixed-locking",
    "optimized-full-locking",
    "cache-sensitive-locking",
    "atomic",
)
OPERATIONS = ("sum", "min", "max")
cdef object ndarray = np.ndarray, FLOAT64 = np.dtype(np.float64), INT64 = np.dtype(np.int64)

cdef enum:
    LINE_WORDS = 8  # words in a cache line
    FIXED_LOCK_COUNT = 2048
    # Beyond the cache, cells are fetched this many updates early: a lock would wait for each miss.
    PREFETCH_DISTANCE = 24
    CACHED_WORDS = 1 << 18
    MAX_CELLS_WITH_GIL = 1024

cdef extern from * nogil:
    void __builtin_prefetch(const void* address, int for_writing)

ctypedef fused row_number:
    int32_t
    int64_t

ctypedef fused number:
    int64_t
    double

cdef struct CellAddress:
    int64_t* cell
    int64_t* lock  # NULL where the strategy has none


cdef inline CellAddress locate(const Layout* layout, size_t index) noexcept nogil:
    cdef int64_t* cell = layout.words + index * layout.width
    if layout.strategy == REPLICATION or layout.strategy == ATOMIC:
        return CellAddress(cell, NULL)
    if layout.strategy == FULL_LOCKING:
        return CellAddress(cell, layout.locks + index)
    if layout.strategy == FIXED_LOCKING:
        return CellAddress(cell, layout.locks + index % FIXED_LOCK_COUNT)
    if layout.strategy == OPTIMIZED_FULL_LOCKING:
        return CellAddress(cell + index + 1, cell + index)
    cdef size_t line = index // (LINE_WORDS - 1) if layout.width == 1 else index
    return CellAddress(cell + line + 1, layout.words + line * LINE_WORDS)


cdef inline void prefetch(const Layout* layout, size_t index) noexcept nogil:
    cdef CellAddress address = locate(layout, index)
    __builtin_prefetch(address.cell, 1)
    __builtin_prefetch(address.cell + layout.width - 1, 1)
    if layout.strategy == FULL_LOCKING:
        __builtin_prefetch(address.lock, 1)


cdef Layout create_layout(operation, bint is_float, strategy, double scale) except *:
    """Return a layout with no memory allocated."""
    cdef Layout layout = Layout(NULL, NULL, 1, REPLICATION, SUM, scale, NULL)
    layout.strategy = STRATEGIES.index(strategy)
    layout.operation = OPERATIONS.index(operation)
    if is_float and layout.operation == SUM and not scale:
        layout.width = sizeof(FloatSum) // 8
        # No processor updates so wide a cell atomically.
        if layout.strategy == ATOMIC:
            layout.strategy = CACHE_SENSITIVE_LOCKING
    return layout


cdef count_locks(Layout layout, size):
    if layout.strategy == REPLICATION or layout.strategy == ATOMIC:
        return 0
    if layout.strategy == FIXED_LOCKING:
        return min(size, FIXED_LOCK_COUNT)
    if layout.strategy == CACHE_SENSITIVE_LOCKING:
        return -(-size // ((LINE_WORDS - 1) // layout.width))
    return size


def compute_footprint(size, operation, is_float, strategy, scale=0):
    """Return the bytes of one copy of `size` cells, with their locks."""
    cdef Layout layout = create_layout(operation, is_float, strategy, scale)
    return 8 * (size * layout.width + count_locks(layout, size))


cdef void update(const Layout* layout, Py_ssize_t index, int64_t value) noexcept nogil:
    cdef CellAddress address = locate(layout, index)
    if layout.strategy == ATOMIC:
        if layout.operation == SUM:
            fetch_add(address.cell, value, RELAXED)
        elif layout.operation == MIN:
            update_min_atomically(address.cell, value)
        else:
            update_max_atomically(address.cell, value)
        return
    if address.lock:
        acquire(address.lock)
    if layout.operation == SUM:
        address.cell[0] += value
    elif layout.operation == MIN:
        address.cell[0] = min(address.cell[0], value)
    else:
        address.cell[0] = max(address.cell[0], value)
    if address.lock:
        release(address.lock)


cdef void update_fixed_point(const Layout* layout, Py_ssize_t index, double scaled) noexcept nogil:
    cdef CellAddress address = locate(layout, index)
    cdef int64_t total, term = round_term(scaled)
    cdef bint has_wrapped
    if layout.strategy == ATOMIC:
        has_wrapped = add_overflows(fetch_add(address.cell, term, RELAXED), term, &total)
    else:
        if address.lock:
            acquire(address.lock)
        has_wrapped = add_overflows(address.cell[0], term, address.cell)
        if address.lock:
            release(address.lock)
    if has_wrapped or term == INT64_MIN:
        store(layout.has_overflowed, 1, RELAXED)


cdef void update_float(const Layout* layout, Py_ssize_t index, double value) noexcept nogil:
    cdef CellAddress address
    if layout.scale:
        update_fixed_point(layout, index, value * layout.scale)
    elif layout.operation == SUM:
        address = locate(layout, index)
        if address.lock:
            acquire(address.lock)
        add_term(<FloatSum*>address.cell, value)
        if address.lock:
            release(address.lock)
    elif value == value:
        update(layout, index, encode_order_key(value))
    else:  # NaN propagates, as in numpy
        update(layout, index, INT64_MIN if layout.operation == MIN else INT64_MAX)


cdef void add_float_run(
    FloatCells cells, Py_ssize_t first, const double* values, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i
    cdef FloatSum* private_sums = <FloatSum*>cells.layout.words
    if cells.layout.strategy == REPLICATION and cells.layout.width > 1:
        for i in range(count):
            add_term(private_sums + first + i, values[i])
    else:
        for i in range(count):
            add_float(cells, first + i, values[i])


cdef IntegerCells integer_cells(Cells cells) except *:
    if cells is None or cells.is_float:
        raise TypeError("This kernel needs integer cells.")
    return IntegerCells(cells.handle.private_sums, &cells.layout, cells.size)


cdef FloatCells float_cells(Cells cells) except *:
    if cells is None or not cells.is_float:
        raise TypeError("This kernel needs float cells.")
    return FloatCells(cells.handle.private_sums, &cells.layout, cells.size, cells.layout.scale)


cdef class Cells:
    """What `local_reduce` gets for a `Sum`, `Min` or `Max`: an array that can only be added to."""

    def __init__(self, tuple shape, operation, bint is_float, strategy, double scale=0):
        self.shape, self.size, self.is_float = shape, math.prod(shape), is_float
        self.layout = create_layout(operation, is_float, strategy, scale)
        self.layout.has_overflowed = &self._has_overflowed
        cdef Py_ssize_t i
        cdef Py_ssize_t count = self.size * self.layout.width + count_locks(self.layout, self.size)
        # Whole cache lines, so that no other thread's copy shares one.
        padded = np.zeros(count + 2 * LINE_WORDS, INT64)
        cdef int64_t[::1] words = padded
        cdef Py_ssize_t skip = LINE_WORDS - <uintptr_t>&words[0] // 8 % LINE_WORDS
        self._memory = padded[skip : skip + count]
        self.layout.words = &words[skip]
        self.layout.locks = self.layout.words + self.size * self.layout.width
        self.handle = KernelHandle(NULL, &self.layout, <void*>update, self.size, scale)
        if is_float:
            self.handle.update = <void*>update_float
        if self.layout.operation == SUM:
            if self.layout.strategy == REPLICATION and self.layout.width == 1:
                self.handle.private_sums = self.layout.words
            return
        cdef int64_t identity = INT64_MAX if self.layout.operation == MIN else INT64_MIN
        if is_float:
            identity = encode_order_key(INFINITY if self.layout.operation == MIN else -INFINITY)
        with nogil:
            for i in range(self.size):
                locate(&self.layout, i).cell[0] = identity

    def add(self, index, value=1):
        """Fold `value` into the cells at `index`, as `numpy.add.at` would, repeats included."""
        if index is Ellipsis and add_to_all(self, value):
            return
        rows, values, row_count = normalize_operands(self.shape, self.is_float, index, value)
        if values.size == 0:
            return
        if self.is_float and rows.itemsize == 4:
            scatter[int32_t, double](self, rows, values, row_count)
        elif self.is_float:
            scatter[int64_t, double](self, rows, values, row_count)
        elif rows.itemsize == 4:
            scatter[int32_t, int64_t](self, rows, values, row_count)
        else:
            scatter[int64_t, int64_t](self, rows, values, row_count)

    def __iadd__(self, value):
        raise TypeError(UPDATE_ADVICE)

    def __isub__(self, value):
        raise TypeError(UPDATE_ADVICE)

    def __getitem__(self, index):
        raise TypeError(UPDATE_ADVICE)

    def __setitem__(self, index, value):
        raise TypeError(UPDATE_ADVICE)

    @property
    def _numba_type_(self):
        """numba reads this attribute of an argument, so only its users import it."""
        return import_module("freeride.reduction.numba_types").CELLS_TYPES[self.is_float]

    @property
    def _handle_address(self):
        return <uintptr_t>&self.handle


cdef bint add_to_all(Cells cells, value) except -1:
    """Add a `value` of the shape and type of `cells`, which needs no conversion, or return 0."""
    cdef const double[::1] floats
    cdef const int64_t[::1] integers
    if type(value) is int and cells.size == 1 and not cells.is_float:
        add(integer_cells(cells), 0, value)
        return True
    if type(value) is not ndarray or not cells.size or value.shape != cells.shape:
        return False
    if value.dtype != (FLOAT64 if cells.is_float else INT64) or not value.flags.aligned:
        return False
    # Releasing the GIL for a few cells would cost more than adding them.
    if cells.is_float:
        floats, float_handle = value.ravel(), float_cells(cells)
        if cells.size <= MAX_CELLS_WITH_GIL:
            add_float_run(float_handle, 0, &floats[0], cells.size)
            return True
        with nogil:
            add_float_run(float_handle, 0, &floats[0], cells.size)
    else:
        integers, integer_handle = value.ravel(), integer_cells(cells)
        if cells.size <= MAX_CELLS_WITH_GIL:
            add_run(integer_handle, 0, &integers[0], cells.size)
            return True
        with nogil:
            add_run(integer_handle, 0, &integers[0], cells.size)
    return True


cdef void scatter(
    Cells cells, const row_number[::1] rows, const number[:, :] values, Py_ssize_t count
) except *:
    """Add `values[i]` to row `rows[i]` of the cells, seen as `count` rows."""
    cdef Py_ssize_t i, j, row, width = values.shape[1]
    cdef int64_t min_row = rows.base.min(), max_row = rows.base.max()
    if min_row < -count or max_row >= count:
        invalid_row = max_row if max_row >= count else min_row
        raise IndexError(f"index {invalid_row} is out of bounds for axis 0 with size {count}")
    if number is double:
        floats = float_cells(cells)
    else:
        integers = integer_cells(cells)
    cdef bint exceeds_cache = cells.size * cells.layout.width > CACHED_WORDS
    cdef bint is_private = cells.layout.strategy == REPLICATION and cells.layout.operation == SUM
    if cells.layout.scale:
        is_private = False  # `add_float` has its own path for these
    cdef int64_t* words = cells.layout.words
    with nogil:
        # The common case, in a loop that tests nothing.
        if is_private and width == 1 and min_row >= 0 and not (exceeds_cache and number is double):
            for i in range(rows.shape[0]):
                if number is double:
                    add_term(<FloatSum*>words + rows[i], values[i, 0])
                else:
                    words[rows[i]] += values[i, 0]
            return
        for i in range(rows.shape[0]):
            if exceeds_cache and i + PREFETCH_DISTANCE < rows.shape[0]:
                prefetch(&cells.layout, max(rows[i + PREFETCH_DISTANCE], 0) * width)
            row = rows[i] + count if rows[i] < 0 else rows[i]
            for j in range(width):
                if number is int64_t:
                    add(integers, row * width + j, values[i, j])
                elif is_private:
                    add_term(<FloatSum*>words + row * width + j, values[i, j])
                else:
                    add_float(floats, row * width + j, values[i, j])


def surrender(Cells cells):
    """Return the cells without their locks, compacted in place. No `add` may follow."""
    cdef Py_ssize_t i, k, width = cells.layout.width
    cdef int64_t* cell
    if cells.layout.strategy in (OPTIMIZED_FULL_LOCKING, CACHE_SENSITIVE_LOCKING):
        with nogil:
            for i in range(cells.size):
                cell = locate(&cells.layout, i).cell
                for k in range(width):
                    cells.layout.words[i * width + k] = cell[k]
        # The locks are gone: a stray `add` must not wait for one.
        cells.layout.strategy = REPLICATION
    return cells._memory[: cells.size * width]


def merge_float_sums(int64_t[::1] left, const int64_t[::1] right):
    cdef Py_ssize_t i
    with nogil:
        for i in range(<Py_ssize_t>(left.shape[0] * 8 // sizeof(FloatSum))):
            add_sum(<FloatSum*>&left[0] + i, <const FloatSum*>&right[0] + i)


def to_floats(const int64_t[::1] words, double[::1] floats):
    """Convert `words` from `surrender`, which are sums or order keys, into `floats`."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(floats.shape[0]):
            if words.shape[0] == floats.shape[0]:
                floats[i] = decode_order_key(words[i])
            else:
                floats[i] = round_sum(<const FloatSum*>&words[0] + i)
