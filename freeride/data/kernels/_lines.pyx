"""The parser of ragged baskets, and the scans that find record boundaries in delimited text.

A quote opens a field only at its start, after optional spaces; elsewhere it is a plain character.
CR, LF and CRLF all end a line. A space as the delimiter stands for any run of spaces and tabs.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memchr, memcmp

from freeride.data.kernels._vocabulary cimport BATCH_SIZE, Token, Vocabulary, load_word, make_token

cdef extern from *:
    int __builtin_ctzll(uint64_t) nogil

cdef enum:
    TAB = 9
    LF = 10
    CR = 13
    SPACE = 32
    QUOTE = 34

cpdef enum:
    FIELD_START, IN_FIELD, IN_QUOTES, AFTER_QUOTE


class MalformedLineError(Exception):
    """The arguments are the offset and the cause."""


cdef inline bint is_line_end(uint8_t byte) noexcept nogil:
    return byte == LF or byte == CR


cdef inline bint is_separator(uint8_t byte, uint8_t delimiter) noexcept nogil:
    return byte == delimiter or is_line_end(byte) or (byte == TAB and delimiter == SPACE)


cdef inline bint is_padding(uint8_t byte, uint8_t delimiter) noexcept nogil:
    return byte <= SPACE and (byte == SPACE or byte == TAB or byte == 0) and (
        byte != delimiter or delimiter == SPACE
    )


cdef inline const uint8_t* find_field_end(
    const uint8_t* cursor, const uint8_t* end, uint8_t delimiter
) noexcept nogil:
    """Return the next separator, searching eight bytes at a time. The text must end with one."""
    cdef uint64_t word, other, matches
    while True:
        word = load_word(cursor, end)
        other = word ^ 0x0101010101010101ULL * delimiter
        # The lowest match is exact: a byte that is the delimiter, or a control character up to CR.
        matches = (other - 0x0101010101010101ULL) & ~other | (word - 0x0E0E0E0E0E0E0E0EULL) & ~word
        matches &= 0x8080808080808080ULL
        if not matches:
            cursor += 8
            continue
        cursor += __builtin_ctzll(matches) >> 3
        if is_separator(cursor[0], delimiter):
            return cursor
        cursor += 1


cdef inline const uint8_t* find_quote(const uint8_t* cursor, const uint8_t* end) noexcept nogil:
    if cursor[0] == QUOTE:
        return cursor
    cursor = <const uint8_t*>memchr(cursor, QUOTE, end - cursor)
    return cursor if cursor else end


def scan_records(
    const uint8_t[::1] text,
    uint8_t delimiter,
    int state,
    bint quoting=True,
    Py_ssize_t window_size=2048,
):
    """Return the end offset of the first record, the final state and the last quote offset.

    The quote is the last opening one. An offset is -1 if `text` has no such position.
    """
    cdef Py_ssize_t tail = text.shape[0] - window_size
    if not quoting:
        return find_first_line_end(text), FIELD_START, -1
    if tail > window_size:
        # With frequent quotes, all initial states converge, so the middle can be skipped.
        record_end = scan_quotes(text[:window_size], delimiter, state)[0]
        end_states = {
            scan_quotes(text[tail:], delimiter, initial_state)[1:]
            for initial_state in range(AFTER_QUOTE + 1)
        }
        state_at_end, quote_offset = end_states.pop()
        if record_end >= 0 and quote_offset >= 0 and not end_states:
            return record_end, state_at_end, tail + quote_offset
    return scan_quotes(text, delimiter, state)


cdef Py_ssize_t find_first_line_end(const uint8_t[::1] text) noexcept nogil:
    cdef const uint8_t* start = &text[0]
    cdef const uint8_t* line_feed = <const uint8_t*>memchr(start, LF, text.shape[0])
    cdef const uint8_t* found = <const uint8_t*>memchr(
        start, CR, line_feed - start if line_feed else text.shape[0]
    )
    found = found if found else line_feed
    return found + 1 - start if found else -1


cdef tuple scan_quotes(const uint8_t[::1] text, uint8_t delimiter, int state):
    cdef const uint8_t* start = &text[0]
    cdef const uint8_t* end = start + text.shape[0]
    cdef const uint8_t* cursor = start
    cdef const uint8_t* lookahead
    cdef Py_ssize_t record_end = -1, quote_offset = -1
    cdef uint8_t byte
    with nogil:
        while cursor < end:
            if state == IN_QUOTES:
                cursor = find_quote(cursor, end)
            elif record_end >= 0 and state != AFTER_QUOTE:
                # Only the bytes immediately before the next quote affect the state.
                lookahead = find_quote(cursor, end)
                while lookahead > cursor and is_padding((lookahead - 1)[0], delimiter) and not (
                    is_separator((lookahead - 1)[0], delimiter)
                ):
                    lookahead -= 1
                if lookahead > cursor:
                    state = FIELD_START if is_separator((lookahead - 1)[0], delimiter) else IN_FIELD
                cursor = find_quote(lookahead, end) if lookahead < end else end
            if cursor == end:
                break
            byte = cursor[0]
            cursor += 1
            if state == IN_QUOTES:
                state = AFTER_QUOTE
            elif byte == QUOTE and state != IN_FIELD:
                quote_offset = cursor - 1 - start if state == FIELD_START else quote_offset
                state = IN_QUOTES
            elif is_separator(byte, delimiter):
                state = FIELD_START
                if record_end < 0 and is_line_end(byte):
                    record_end = cursor - start
            elif state != FIELD_START or not is_padding(byte, delimiter):
                state = IN_FIELD
    return record_end, state, quote_offset


cdef int require_line_end(const uint8_t[::1] text) except -1:
    if text.shape[0] and not is_line_end(text[text.shape[0] - 1]):
        raise ValueError("The text must end with a line end.")


cdef inline const uint8_t* skip_line_end(
    const uint8_t* line_end, const uint8_t* end
) noexcept nogil:
    return line_end + 1 + (line_end[0] == CR and line_end + 1 < end and line_end[1] == LF)


cdef inline bint is_blank_byte(uint8_t byte) noexcept nogil:
    """Return whether `byte` is a quote, or occurs in the UTF-8 encoding of a space character."""
    return byte in (
        QUOTE, 0, TAB, 0x0B, 0x0C, SPACE, 0xC2, 0xE2, 0xE3, 0xEF,
        0x80, 0x82, 0x83, 0x85, 0x87, 0x89, 0x8B, 0xA0, 0xAF, 0xBB, 0xBF,
    )


def count_lines(const uint8_t[::1] text, uint8_t delimiter, const uint8_t[::1] header=b""):
    """Return the counts of all, empty and possibly blank lines, and the offset of `header` or -1.

    A blank line holds only spaces, quotes and delimiters.
    """
    require_line_end(text)
    cdef const uint8_t* cursor = &text[0]
    cdef const uint8_t* end = cursor + text.shape[0]
    cdef const uint8_t* line
    cdef Py_ssize_t count = 0, empty_count = 0, blank_count = 0, header_offset = -1
    cdef Py_ssize_t size = header.shape[0]
    cdef bint only_lf = memchr(cursor, CR, end - cursor) == NULL
    with nogil:
        while cursor < end:
            line, count = cursor, count + 1
            while cursor[0] == delimiter or is_blank_byte(cursor[0]):
                cursor += 1
            if is_line_end(cursor[0]):
                empty_count += cursor == line
                blank_count += cursor > line
            elif only_lf:
                cursor = <const uint8_t*>memchr(cursor, LF, end - cursor)
            else:
                cursor = find_field_end(cursor, end, LF)
            line += 3 * (cursor - line >= 3 and memcmp(line, b"\xef\xbb\xbf", 3) == 0)
            if size and header_offset < 0 and line[0] == header[0] and cursor - line == size:
                header_offset = -1 if memcmp(line, &header[0], size) else line - &text[0]
            cursor = skip_line_end(cursor, end)
    return count, empty_count, blank_count, header_offset


def find_stray_quote(const uint8_t[::1] text, uint8_t delimiter):
    """Return the offset of the first stray quote, which would merge rows into one field, or -1.

    Such a quote opens a field and closes in the middle of a field of a later line.
    """
    require_line_end(text)
    cdef const uint8_t* cursor = &text[0]
    cdef const uint8_t* end = cursor + text.shape[0]
    cdef const uint8_t* opening
    cdef uint8_t[::1] unquoted = np.empty(text.shape[0] + 1, np.uint8)
    cdef Py_ssize_t length, found = -1
    with nogil:
        while cursor < end and found < 0:
            while is_padding(cursor[0], delimiter):
                cursor += 1
            if cursor[0] == QUOTE:
                opening, cursor = cursor, copy_quoted_field(cursor, end, &unquoted[0], &length)
                if cursor == NULL:
                    break
                while is_padding(cursor[0], delimiter) and not is_separator(cursor[0], delimiter):
                    cursor += 1
                if not is_separator(cursor[0], delimiter) and (
                    find_field_end(opening, end, LF) < cursor
                ):
                    found = opening - &text[0]
            cursor = find_field_end(cursor, end, delimiter) + 1
    return found


def find_leading_zero_columns(const uint8_t[::1] text, uint8_t delimiter, Py_ssize_t width):
    """Return whether each column has a cell such as 007 or 0x10. Fields split as in pyarrow."""
    require_line_end(text)
    result = np.zeros(width + 1, bool)
    cdef uint8_t[::1] found = result.view(np.uint8)
    cdef const uint8_t* cursor = &text[0]
    cdef const uint8_t* end = cursor + text.shape[0]
    cdef const uint8_t* cell
    cdef Py_ssize_t column = 0
    with nogil:
        while cursor < end:
            cell = cursor + (cursor[0] == QUOTE)
            while cell[0] == SPACE or cell[0] == TAB:
                if cell[0] == delimiter and cursor[0] != QUOTE:
                    break
                cell += 1
            if cell[0] == c"0" and is_code_suffix(cell + 1, delimiter):
                found[min(column, width)] = True
            while cursor[0] == QUOTE:
                cursor = min(find_quote(cursor + 1, end) + 1, end - 1)
            cursor = find_field_end(cursor, end, delimiter)
            column = 0 if is_line_end(cursor[0]) else column + 1
            cursor += 1
    return result[:width]


cdef inline bint is_code_suffix(const uint8_t* rest, uint8_t delimiter) noexcept nogil:
    """Return whether `rest`, which follows a zero, is an x or digits up to the end of the cell."""
    cdef const uint8_t* cursor = rest
    while c"0" <= cursor[0] <= c"9":
        cursor += 1
    if cursor == rest:
        return cursor[0] in b"xX"
    return cursor[0] <= QUOTE or cursor[0] == delimiter


cdef const uint8_t* copy_quoted_field(
    const uint8_t* cursor, const uint8_t* end, uint8_t* out, Py_ssize_t* length
) noexcept nogil:
    """Unescape the field at `cursor` into `out`. Return its end, or NULL if it is unclosed."""
    length[0] = 0
    cursor += 1
    while cursor < end:
        if cursor[0] == QUOTE:
            cursor += 1
            if cursor[0] != QUOTE:
                return cursor
        out[length[0]] = cursor[0]
        length[0] += 1
        cursor += 1
    return NULL


cdef class ParsedLines:
    """A parsed block. Row i is `codes[offsets[i]:offsets[i + 1]]`."""

    cdef readonly object offsets, codes
    cdef readonly list comments
    cdef readonly Py_ssize_t blank_row_count, duplicate_count, trimmed_count


def parse_lines(
    const uint8_t[::1] text,
    Vocabulary vocabulary not None,
    uint8_t delimiter,
    bint quoting=True,
    bint comments=False,
    bint keep_cells=False,
    const uint8_t[::1] ignored=b"",
):
    """Parse lines into baskets of distinct items.

    With `keep_cells`, blank and duplicate fields are kept. Blank rows are skipped, and so is field
    i if `ignored[i]` is set. With `comments`, lines that begin with @, # or % go to `comments`.
    """
    require_line_end(text)
    cdef ParsedLines lines = ParsedLines()
    cdef Py_ssize_t size = text.shape[0], max_code_count = size if keep_cells else size // 2 + 1
    offsets_array = np.empty(size // 2 + 2, np.int64)
    codes_array = np.empty(max_code_count, np.int32)
    cdef int64_t[::1] offsets = offsets_array
    cdef int32_t[::1] codes = codes_array
    cdef uint8_t[::1] unquoted = np.empty(size + 8 if quoting else 0, np.uint8)
    cdef const uint8_t* start = &text[0]
    cdef const uint8_t* end = start + size
    cdef const uint8_t* cursor = start
    cdef const uint8_t* field
    cdef const uint8_t* label
    cdef const uint8_t* buffer_end
    cdef uint8_t* unquoted_end = &unquoted[0]
    cdef Py_ssize_t row_count = 0, code_count = 0, pending_count = 0, trimmed_count = 0
    cdef Py_ssize_t column, length, untrimmed_length
    cdef Token[BATCH_SIZE] tokens
    cdef bint blank
    lines.comments = []
    offsets[0] = 0
    with nogil:
        while cursor < end:
            if comments and cursor[0] in b"@#%":
                field, cursor = cursor, find_field_end(cursor, end, LF)
                with gil:
                    lines.comments.append(field[:cursor - field])
                cursor = skip_line_end(cursor, end)
                continue
            column, blank = 0, True
            while True:
                field = cursor
                while is_padding(cursor[0], delimiter):
                    cursor += 1
                if cursor[0] == QUOTE and quoting:
                    label, buffer_end = unquoted_end, &unquoted[size + 8]
                    cursor = copy_quoted_field(cursor, end, unquoted_end, &length)
                    unquoted_end, untrimmed_length = unquoted_end + length, length
                    if cursor == NULL:
                        raise MalformedLineError(field - start, "a quote opens and never closes")
                    while not is_separator(cursor[0], delimiter):
                        if not is_padding(cursor[0], delimiter):
                            raise MalformedLineError(field - start, "text follows a closing quote")
                        cursor += 1
                    while length and is_padding(label[0], LF):
                        label, length = label + 1, length - 1
                else:
                    label, buffer_end = cursor, end
                    cursor = find_field_end(cursor, end, delimiter)
                    length = cursor - label
                    untrimmed_length = length if delimiter == SPACE else cursor - field
                while length and is_padding(label[length - 1], LF):
                    length -= 1
                blank &= length == 0
                if (length or (keep_cells and delimiter != SPACE)) and not (
                    column < ignored.shape[0] and ignored[column]
                ):
                    trimmed_count += length != untrimmed_length
                    tokens[pending_count] = make_token(vocabulary, label, length, buffer_end)
                    pending_count += 1
                    if pending_count == BATCH_SIZE:
                        vocabulary.encode_tokens(tokens, pending_count, &codes[code_count])
                        code_count, pending_count = code_count + pending_count, 0
                column += 1
                if is_line_end(cursor[0]):
                    break
                cursor += 1
            cursor = skip_line_end(cursor, end)
            if blank:
                vocabulary.encode_tokens(tokens, pending_count, &codes[code_count])
                code_count, pending_count = offsets[row_count], 0
                lines.blank_row_count += 1
            else:
                row_count += 1
                offsets[row_count] = code_count + pending_count
        vocabulary.encode_tokens(tokens, pending_count, &codes[code_count])
        if not keep_cells:
            lines.duplicate_count = vocabulary.remove_duplicates(&offsets[0], &codes[0], row_count)
    lines.offsets = offsets_array[:row_count + 1].copy()
    lines.codes = codes_array[:offsets[row_count]].copy()
    lines.trimmed_count = trimmed_count
    return lines
