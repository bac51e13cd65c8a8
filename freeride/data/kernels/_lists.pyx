"""Converts Python lists of baskets to flat arrays, optionally without duplicates in a basket."""

from collections.abc import Iterable, Mapping

import numpy as np

from cpython.dict cimport PyDict_GetItemWithError
from cpython.long cimport PyLong_CheckExact
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_CheckExact
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from freeride.data.kernels._vocabulary cimport (
    BATCH_SIZE, Token, Vocabulary, load_word, prefetch, make_token
)

cdef extern from "Python.h":
    bint PyUnicode_IS_COMPACT_ASCII(object)
    const uint8_t* PyUnicode_1BYTE_DATA(object)
    Py_ssize_t PyUnicode_GET_LENGTH(object)

cdef enum:
    # Integers below this are their own codes, which needs no hashing.
    MAX_DIRECT_CODE = 1 << 22
    # Baskets are scattered over the heap, so they are prefetched by multiples of this many rows.
    PREFETCH_DISTANCE = 6


def convert_to_sequences(list baskets):
    """Return `baskets` as lists or tuples, and their total length.

    Raise `TypeError` with the index of the first basket that is not a collection of items.
    """
    cdef Py_ssize_t row, total = 0, count = len(baskets)
    cdef list sequences = baskets
    for row in range(count):
        if row + 2 * PREFETCH_DISTANCE < count:
            prefetch(PySequence_Fast_ITEMS(sequences)[row + 2 * PREFETCH_DISTANCE])
        basket = sequences[row]
        if type(basket) is not list and type(basket) is not tuple:
            if isinstance(basket, (str, bytes, Mapping)) or not isinstance(basket, Iterable):
                raise TypeError(row)
            if sequences is baskets:
                sequences = baskets.copy()
            basket = basket.tolist() if isinstance(basket, np.ndarray) else list(basket)
            sequences[row] = basket
        total += PySequence_Fast_GET_SIZE(basket)
    return sequences, total


cdef inline void prefetch_baskets(list baskets, Py_ssize_t row) noexcept:
    """Prefetch a basket object, and the item array of a nearer one that is already cached."""
    cdef PyObject** entries = PySequence_Fast_ITEMS(baskets)
    if row + 3 * PREFETCH_DISTANCE < len(baskets):
        prefetch(entries[row + 3 * PREFETCH_DISTANCE])
        prefetch(PySequence_Fast_ITEMS(<object>entries[row + 2 * PREFETCH_DISTANCE]))
        prefetch(PySequence_Fast_ITEMS(<object>entries[row + 2 * PREFETCH_DISTANCE]) + 8)


cdef inline void prefetch_label(PyObject* label) noexcept:
    """Prefetch memory after `label`: objects that were allocated in sequence are adjacent."""
    prefetch(<char*>label + 2048)


cdef int64_t[::1] grow_array(int64_t[::1] last_rows, Py_ssize_t code):
    resized = np.zeros(2 * code + 1024, np.int64)
    resized[:last_rows.shape[0]] = last_rows
    return resized


def flatten_integers(list baskets, Py_ssize_t total, bint keeps_duplicates):
    """Return offsets, items and sorted distinct items, or None unless all items are small ints."""
    try:
        return flatten_small_integers(baskets, total, keeps_duplicates)
    except OverflowError:
        return None


cdef flatten_small_integers(list baskets, Py_ssize_t total, bint keeps_duplicates):
    offsets_array, items_array = np.zeros(len(baskets) + 1, np.int64), np.empty(total, np.int32)
    cdef int64_t[::1] offsets = offsets_array, last_rows = np.zeros(1024, np.int64)
    cdef int32_t[::1] items = items_array
    cdef Py_ssize_t row, i, value, length, item_count = 0
    cdef Py_ssize_t limit = min(<Py_ssize_t>MAX_DIRECT_CODE, 16 * total + 1024)
    cdef PyObject** labels
    for row in range(len(baskets)):
        prefetch_baskets(baskets, row)
        basket = baskets[row]
        labels, length = PySequence_Fast_ITEMS(basket), PySequence_Fast_GET_SIZE(basket)
        if item_count + length > total:
            raise RuntimeError("The baskets changed while they were read.")
        for i in range(length):
            prefetch_label(labels[i])
            if not PyLong_CheckExact(<object>labels[i]):
                return None
            value = <object>labels[i]
            if <size_t>value >= <size_t>last_rows.shape[0]:
                if not 0 <= value < limit:
                    return None
                last_rows = grow_array(last_rows, value)
            items[item_count] = value
            item_count += (last_rows[value] != row + 1) | keeps_duplicates
            last_rows[value] = row + 1
        offsets[row + 1] = item_count
    return offsets_array, items_array[:item_count], np.flatnonzero(last_rows)


cdef inline Token make_string_token(Vocabulary vocabulary, object label) except *:
    cdef const uint8_t* text
    cdef Py_ssize_t length
    cdef uint64_t word
    cdef Token token
    if not PyUnicode_IS_COMPACT_ASCII(label):
        text = <const uint8_t*>PyUnicode_AsUTF8AndSize(label, &length)
        return make_token(vocabulary, text, length, text + length)
    text, length = PyUnicode_1BYTE_DATA(label), PyUnicode_GET_LENGTH(label)
    if length >= 8:
        return make_token(vocabulary, text, length, text + length)
    # The object header precedes compact text, so the word that ends with the text is readable.
    word = load_word(text + length - 8, text + length) >> 64 - 8 * length
    token = make_token(vocabulary, <uint8_t*>&word, length, <uint8_t*>(&word + 1))
    token.label = text
    return token


def flatten_strings(list baskets, Py_ssize_t total, bint keeps_duplicates):
    """Return offsets, codes and their `Vocabulary`, or None unless all items are non-empty str."""
    offsets_array, items_array = np.zeros(len(baskets) + 1, np.int64), np.empty(total, np.int32)
    cdef int64_t[::1] offsets = offsets_array
    cdef int32_t[::1] items = items_array
    cdef Vocabulary vocabulary = Vocabulary()
    cdef Token[BATCH_SIZE] tokens
    cdef Py_ssize_t row, i, length, item_count = 0, pending_count = 0
    cdef PyObject** labels
    for row in range(len(baskets)):
        prefetch_baskets(baskets, row)
        basket = baskets[row]
        labels, length = PySequence_Fast_ITEMS(basket), PySequence_Fast_GET_SIZE(basket)
        offsets[row + 1] = offsets[row] + length
        if offsets[row + 1] > total:
            raise RuntimeError("The baskets changed while they were read.")
        for i in range(length):
            prefetch_label(labels[i])
            if not PyUnicode_CheckExact(<object>labels[i]):
                return None
            if not 0 < PyUnicode_GET_LENGTH(<object>labels[i]) < 1 << 28:
                return None
            tokens[pending_count] = make_string_token(vocabulary, <object>labels[i])
            pending_count += 1
            if pending_count == BATCH_SIZE:
                vocabulary.encode_tokens(tokens, pending_count, &items[item_count])
                item_count, pending_count = item_count + pending_count, 0
    vocabulary.encode_tokens(tokens, pending_count, &items[item_count])
    if not keeps_duplicates:
        vocabulary.remove_duplicates(&offsets[0], &items[0], len(baskets))
    return offsets_array, items_array[:offsets[len(baskets)]], vocabulary


def flatten_labels(list baskets, Py_ssize_t total, bint keeps_duplicates):
    """Return offsets, codes and the label of each code, for any hashable items."""
    offsets_array, items_array = np.zeros(len(baskets) + 1, np.int64), np.empty(total, np.int32)
    cdef int64_t[::1] offsets = offsets_array, last_rows = np.zeros(1024, np.int64)
    cdef int32_t[::1] items = items_array
    cdef Py_ssize_t row, i, code, item_count = 0
    cdef dict codes = {}
    cdef PyObject* found
    for row in range(len(baskets)):
        prefetch_baskets(baskets, row)
        basket = baskets[row]
        i = 0
        # Hashing runs the caller's code, which could resize the basket.
        while i < PySequence_Fast_GET_SIZE(basket):
            if item_count == total:
                raise RuntimeError("The baskets changed while they were read.")
            label = <object>PySequence_Fast_ITEMS(basket)[i]
            found = PyDict_GetItemWithError(codes, label)
            if found != NULL:
                code = <object>found
            else:
                code = len(codes)
                codes[label] = code
                if code == last_rows.shape[0]:
                    last_rows = grow_array(last_rows, code)
            items[item_count] = code
            item_count += (last_rows[code] != row + 1) | keeps_duplicates
            last_rows[code] = row + 1
            i += 1
        offsets[row + 1] = item_count
    return offsets_array, items_array[:item_count], list(codes)
