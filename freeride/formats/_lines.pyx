"""Joins columns into lines of text. Each string is escaped once, and afterwards only copied."""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy

from freeride.formats._numbers cimport write_float, write_integer

import numpy as np

from freeride.formats._numbers import FLOAT_LIMIT, MIN_FLOAT

cdef enum:
    STRIDE = 16  # Short strings are copied as two full strides, so buffers are padded.
    MAX_NUMBER_BYTES = 24
    FLOAT_CACHE_SIZE = 256

cdef enum:  # Flags of a string that affect its CSV cell.
    NEEDS_QUOTES = 1
    STARTS_FORMULA = 2
    IS_NUMBER = 4

cdef enum ValueKind:
    INTEGERS
    FLOATS
    STRINGS

cdef struct Span:
    const char* start
    Py_ssize_t length

cdef struct CachedFloat:
    uint64_t bits
    char text[MAX_NUMBER_BYTES]
    Py_ssize_t length

cdef struct ColumnLayout:
    ValueKind kind
    const void* values  # For STRINGS, int32 indices into `offsets`.
    const int64_t* list_offsets  # NULL unless each cell is a list
    const int64_t* group_offsets  # NULL unless each cell is a list of lists
    const uint8_t* null_mask
    const int64_t* offsets  # Into `text`. For FLOATS, of the values outside `write_float`'s range.
    const char* text
    const uint8_t* flags  # NULL unless cells may need quotes or a formula escape
    Py_ssize_t next_string
    bint escapes_formulas
    Span prefix, opening, separator, closing, null, group_separator
    CachedFloat* float_cache

cdef double min_float = MIN_FLOAT, float_limit = FLOAT_LIMIT


@cython.final
cdef class EscapedStrings:
    """The strings at `offsets` in `source`, escaped and enclosed in `quote`.

    Row b of `escapes` holds the length of the replacement for byte b, then its bytes. A string that
    equals `reserved` is prefixed with a backslash.
    """

    cdef int64_t[::1] offsets
    cdef uint8_t[::1] text, flags
    cdef bint is_plain

    def __init__(
        self,
        const int64_t[::1] offsets,
        const uint8_t[::1] source,
        const uint8_t[:, ::1] escapes,
        bytes quote,
        bytes reserved,
    ):
        cdef Py_ssize_t count = len(offsets) - 1, i, index, length, size = 0
        cdef Span quote_span = to_span(quote), reserved_span = to_span(reserved)
        with nogil:
            for index in range(offsets[0], offsets[count]):
                size += escapes[source[index], 0]
        self.offsets, self.flags = np.zeros(count + 1, np.int64), np.zeros(count + 1, np.uint8)
        self.text = np.empty(size + count * (2 * quote_span.length + 1) + 2 * STRIDE, np.uint8)
        self.is_plain = True
        cdef char* start = <char*> &self.text[0]
        cdef char* out = start
        cdef const uint8_t* text
        with nogil:
            for i in range(count):
                text, length = &source[offsets[i]], offsets[i + 1] - offsets[i]
                self.flags[i] = classify_string(text, length)
                self.is_plain &= not self.flags[i]
                out = write_span(out, quote_span)
                if 0 < length == reserved_span.length and not memcmp(
                    text, reserved_span.start, length
                ):
                    out = write_span(out, Span(b"\\", 1))
                for index in range(length):
                    memcpy(out, &escapes[text[index], 1], 7)
                    out += escapes[text[index], 0]
                out = write_span(out, quote_span)
                self.offsets[i + 1] = out - start


cdef uint8_t classify_string(const uint8_t* text, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t index, digit_count = 0, point_count = 0
    cdef uint8_t flags = 0 if length else NEEDS_QUOTES
    for index in range(length):
        if text[index] in b',"\r\n':
            flags |= NEEDS_QUOTES
        digit_count += c"0" <= text[index] <= c"9"
        point_count += text[index] == c"."
    if length and text[0] in b"=+-@'\t\r":
        flags |= STARTS_FORMULA
        if (
            text[0] in b"+-"
            and digit_count
            and point_count <= 1
            and digit_count + point_count == length - 1
        ):
            flags |= IS_NUMBER
    return flags


@cython.final
cdef class ColumnFormatter:
    """A column whose `values` are int64, float64, or int32 indices into `strings`.

    With `list_offsets`, each cell is a list. `delimiters` holds the cell prefix, the opening,
    separator and closing of a list, and the text of a null. With `group_offsets` into those lists,
    each cell is a list of them, and `delimiters` also holds the separator between them.
    """

    cdef ColumnLayout layout
    cdef Py_ssize_t max_bytes
    cdef object references

    def __init__(
        self,
        values,
        EscapedStrings strings,
        list_offsets,
        null_mask,
        tuple delimiters,
        bint is_csv,
        Py_ssize_t row_count,
        group_offsets=None,
    ):
        cdef ColumnLayout* layout = &self.layout
        cdef Py_ssize_t i, count = len(values)
        float_cache = np.zeros(FLOAT_CACHE_SIZE * sizeof(CachedFloat) // 8, np.int64)
        offsets = list_offsets, group_offsets
        self.references = values, strings, offsets, null_mask, delimiters, float_cache
        layout.kind = {"int64": INTEGERS, "float64": FLOATS, "int32": STRINGS}[values.dtype.name]
        layout.values = get_address(values)
        layout.float_cache = <CachedFloat*> get_address(float_cache)
        layout.list_offsets = <int64_t*> get_address(list_offsets)
        layout.null_mask = <uint8_t*> get_address(null_mask)
        layout.prefix, layout.opening = to_span(delimiters[0]), to_span(delimiters[1])
        layout.separator, layout.closing = to_span(delimiters[2]), to_span(delimiters[3])
        layout.null = to_span(delimiters[4])
        layout.escapes_formulas = is_csv and list_offsets is not None and layout.kind != STRINGS
        if strings is not None:
            layout.offsets, layout.text = &strings.offsets[0], <char*> &strings.text[0]
        self.max_bytes = row_count * (sum(map(len, delimiters)) + 3)
        self.max_bytes += count * layout.separator.length
        if group_offsets is not None:
            layout.group_offsets = <int64_t*> get_address(group_offsets)
            layout.group_separator = to_span(delimiters[5])
            self.max_bytes += len(list_offsets) * sum(map(len, delimiters))
        if layout.kind != STRINGS:
            self.max_bytes += count * MAX_NUMBER_BYTES
            return
        if is_csv and not strings.is_plain:
            layout.flags = &strings.flags[0]
        cdef const int32_t* indices = <const int32_t*> layout.values
        with nogil:
            for i in range(count):
                self.max_bytes += layout.offsets[indices[i] + 1] - layout.offsets[indices[i]]


cdef const void* get_address(array) except? NULL:
    if array is None:
        return NULL
    cdef const uint8_t[::1] raw = array.view(np.uint8)
    return &raw[0]


cdef inline Span to_span(bytes text):
    return Span(text, len(text))


def join_lines(list columns, Py_ssize_t row_count, bytes line_suffix):
    """Return the lines of `columns`, a list of `ColumnFormatter`, as a uint8 array."""
    cdef Py_ssize_t count = len(columns), row, i
    cdef Py_ssize_t max_bytes = row_count * len(line_suffix) + 2 * STRIDE
    cdef uint8_t[::1] layout_buffer = np.empty(count * sizeof(ColumnLayout) + 1, np.uint8)
    cdef ColumnLayout* layouts = <ColumnLayout*> &layout_buffer[0]
    cdef Span suffix_span = to_span(line_suffix)
    for i in range(count):
        layouts[i] = (<ColumnFormatter?> columns[i]).layout
        max_bytes += (<ColumnFormatter> columns[i]).max_bytes
    lines = np.empty(max_bytes, np.uint8)
    cdef char* start = <char*> get_address(lines)
    cdef char* out = start
    with nogil:
        for row in range(row_count):
            for i in range(count):
                out = write_cell(write_span(out, layouts[i].prefix), &layouts[i], row)
            out = write_span(out, suffix_span)
    return lines[:out - start]


cdef inline char* write_span(char* out, Span text) noexcept nogil:
    if text.length == 1:
        out[0] = text.start[0]
    elif text.length:
        memcpy(out, text.start, text.length)
    return out + text.length


cdef inline char* write_cell(char* out, ColumnLayout* column, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t first_list = row, end_list = row + 1, start = row, stop = row + 1, index
    cdef uint8_t flags
    if column.null_mask != NULL and column.null_mask[row]:
        return write_span(out, column.null)
    if column.group_offsets != NULL:
        first_list, end_list = column.group_offsets[row], column.group_offsets[row + 1]
    if column.list_offsets != NULL:
        start, stop = column.list_offsets[first_list], column.list_offsets[end_list]
    flags = classify_cell(column, start, stop) if start < stop else 0
    if flags & NEEDS_QUOTES:
        out = write_span(out, Span(b'"', 1))
    if flags & STARTS_FORMULA:
        out = write_span(out, Span(b"'", 1))
    if column.group_offsets == NULL:
        out = write_list(out, column, start, stop)
    else:
        out = write_span(out, column.opening)
        for index in range(first_list, end_list):
            if index > first_list:
                out = write_span(out, column.group_separator)
            start, stop = column.list_offsets[index], column.list_offsets[index + 1]
            out = write_list(out, column, start, stop)
        out = write_span(out, column.closing)
    return write_span(out, Span(b'"', 1)) if flags & NEEDS_QUOTES else out


cdef inline char* write_list(
    char* out, ColumnLayout* column, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t i
    out = write_span(out, column.opening)
    for i in range(start, stop):
        if i > start:
            out = write_span(out, column.separator)
        if column.kind == STRINGS:
            out = write_string(out, column, (<const int32_t*> column.values)[i])
        elif column.kind == INTEGERS:
            out = write_integer(out, (<const int64_t*> column.values)[i])
        else:
            out = write_cached_float(out, column, (<const double*> column.values)[i])
    return write_span(out, column.closing)


cdef inline uint8_t classify_cell(
    ColumnLayout* column, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef const int32_t* indices = <const int32_t*> column.values
    cdef uint8_t flags = 0
    cdef Py_ssize_t i
    if column.flags != NULL:
        flags = column.flags[indices[start]]
        for i in range(start + 1, stop):
            flags |= column.flags[indices[i]] & NEEDS_QUOTES
        return 0 if flags & IS_NUMBER and stop - start == 1 else flags
    # A list that begins with a negative number. The sign bit is the same in a float.
    if column.escapes_formulas and stop - start > 1 and (<const int64_t*> column.values)[start] < 0:
        return STARTS_FORMULA
    return 0


cdef inline char* write_string(
    char* out, const ColumnLayout* column, Py_ssize_t index
) noexcept nogil:
    cdef const char* text = column.text + column.offsets[index]
    cdef Py_ssize_t length = column.offsets[index + 1] - column.offsets[index]
    if length <= 2 * STRIDE:
        memcpy(out, text, 2 * STRIDE)
    else:
        memcpy(out, text, length)
    return out + length


cdef inline char* write_cached_float(char* out, ColumnLayout* column, double value) noexcept nogil:
    """Write `value` through a direct-mapped cache, because ratios of counts repeat often."""
    cdef uint64_t bits
    if value != 0 and not min_float <= fabs(value) < float_limit:
        column.next_string += 1
        return write_string(out, column, column.next_string - 1)
    memcpy(&bits, &value, 8)
    cdef uint64_t slot = (bits * 0x9E3779B97F4A7C15ULL >> 40) % FLOAT_CACHE_SIZE
    cdef CachedFloat* entry = &column.float_cache[slot]
    if entry.bits != bits or not entry.length:
        entry.bits, entry.length = bits, write_float(entry.text, value) - entry.text
    memcpy(out, entry.text, MAX_NUMBER_BYTES)
    return out + entry.length
