"""Converts lists of item codes to Python containers of labels, and finds equal lists."""

from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy

from freeride_plugins.associations.kernels.item_codes cimport code_t
from freeride_plugins.associations.kernels.itemset_table cimport hash_word

import numpy as np

cdef extern from "Python.h":
    void PyObject_GC_UnTrack(void* container)
    void Py_SET_TYPE(PyObject* instance, PyTypeObject* type)

cdef extern from * nogil:
    void __builtin_prefetch(const void* address)

cdef enum:
    WORD_BYTES = 8
    PREFETCH_DISTANCE = 16

cdef struct Entry:
    uint64_t hash
    const char* start  # NULL in an empty slot
    Py_ssize_t nbytes
    int64_t row


cdef class DuplicateFinder:
    """A hash table of the lists of one column, which is given in consecutive parts."""

    cdef Entry* slots
    cdef uint64_t mask, size
    cdef int64_t row_count
    cdef list parts  # keeps alive the codes that the entries point to

    def __init__(self):
        self.parts = []
        self.grow()

    def __dealloc__(self):
        free(self.slots)

    def find_first_rows(self, const int32_t[::1] offsets, const code_t[::1] codes):
        """Return, for each list of the next part, the first row of the column that equals it."""
        cdef Py_ssize_t size = offsets.shape[0] - 1, row
        result = np.empty(size, np.int64)
        cdef int64_t[::1] first_rows = result
        cdef uint64_t[::1] hashes = np.zeros(size + PREFETCH_DISTANCE, np.uint64)
        cdef const char* end = <const char*> &codes[offsets[size]]
        cdef Entry entry
        cdef Entry* slot
        self.parts.append(codes)
        with nogil:
            for row in range(size):
                hashes[row] = hash_bytes(
                    <const char*> &codes[offsets[row]], <const char*> &codes[offsets[row + 1]], end
                )
            for row in range(size):
                __builtin_prefetch(&self.slots[hashes[row + PREFETCH_DISTANCE] & self.mask])
                entry.hash, entry.row = hashes[row], self.row_count + row
                entry.start = <const char*> &codes[offsets[row]]
                entry.nbytes = (offsets[row + 1] - offsets[row]) * sizeof(code_t)
                slot = find_slot(self.slots, self.mask, &entry)
                if slot.start == NULL:
                    slot[0] = entry
                    self.size += 1
                first_rows[row] = slot.row
                if 2 * self.size > self.mask:
                    self.grow()
        self.row_count += size
        return result

    cdef int grow(self) except -1 nogil:
        cdef uint64_t index, mask = 2 * self.mask | 1023
        cdef Entry* slots = <Entry*> calloc(mask + 1, sizeof(Entry))
        if slots == NULL:
            with gil:
                raise MemoryError
        for index in range(self.mask + 1 if self.size else 0):
            if self.slots[index].start != NULL:
                find_slot(slots, mask, &self.slots[index])[0] = self.slots[index]
        free(self.slots)
        self.slots, self.mask = slots, mask
        return 0


cdef inline uint64_t hash_bytes(
    const char* start, const char* stop, const char* buffer_end
) noexcept nogil:
    """May read up to `buffer_end`. Strings of equal length, at most one word, never collide."""
    cdef uint64_t hash = stop - start, word = 0
    if start == stop:
        return 0  # The shift below would be by a whole word.
    while stop - start > WORD_BYTES:
        memcpy(&word, start, WORD_BYTES)
        hash, start = hash_word(hash + word), start + WORD_BYTES
    if buffer_end - start >= WORD_BYTES:
        memcpy(&word, start, WORD_BYTES)
    else:
        memcpy(&word, start, stop - start)
    return hash_word(hash + (word << 8 * (WORD_BYTES - (stop - start))))


cdef inline Entry* find_slot(Entry* slots, uint64_t mask, const Entry* entry) noexcept nogil:
    """Return the slot of an equal list, or the empty slot where `entry` would be inserted."""
    cdef uint64_t index = entry.hash & mask
    while slots[index].start != NULL and not (
        slots[index].hash == entry.hash
        and slots[index].nbytes == entry.nbytes
        and (
            entry.nbytes <= WORD_BYTES or not memcmp(slots[index].start, entry.start, entry.nbytes)
        )
    ):
        index = (index + 1) & mask
    return &slots[index]


def fill_column(
    const int32_t[::1] offsets,
    const code_t[::1] codes,
    const int64_t[::1] first_rows,
    list labels,
    container_type,
    object[::1] column,
    Py_ssize_t start,
):
    """Fill `column` from index `start`. A row shares the object of its entry in `first_rows`.

    `container_type` is `frozenset`, or a subclass of `list` with empty `__slots__`.
    The objects are untracked by the garbage collector, which would traverse millions of them
    repeatedly and cannot free a cycle through a numpy array.
    """
    cdef Py_ssize_t row, index
    cdef bint is_list = issubclass(container_type, list)
    cdef object items
    for row in range(first_rows.shape[0]):
        if first_rows[row] < start + row:
            column[start + row] = column[first_rows[row]]
            continue
        items = PyList_New(offsets[row + 1] - offsets[row])
        for index in range(offsets[row], offsets[row + 1]):
            label = labels[codes[index]]
            Py_INCREF(label)
            PyList_SET_ITEM(items, index - offsets[row], label)
        if is_list:  # Both types have one layout. Calling the class would copy the items.
            Py_INCREF(container_type)
            Py_SET_TYPE(<PyObject*> items, <PyTypeObject*> container_type)
            container = items
        else:
            container = container_type(items)
        PyObject_GC_UnTrack(<void*> container)
        column[start + row] = container
