"""Loops over concatenated paths, with no branch that depends on a path's length."""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memset

from freeride_plugins._utils.bitmaps.kernels.lanes cimport (
    LANES,
    Lanes,
    compare_greater_equal,
    count_lane_bits,
    count_trailing_zeros,
    load_lanes,
    popcount,
)
from freeride_plugins.fpgrowth.kernels.arena cimport Arena, allocate_bytes
from freeride_plugins.fpgrowth.kernels.matrix cimport Candidate, PatternBase, allocate_matrix
from freeride_plugins.fpgrowth.kernels.paths cimport END, Code
from freeride_plugins.fpgrowth.kernels.state cimport SearchState


cdef enum:
    # The cost of looking up one code of a path, in counters scanned sequentially.
    LOOKUP_COST = 12


# Both are indexed by code plus one, and are all zero between uses.
cdef struct CodeTables:
    uint64_t* counters
    uint32_t* new_codes


cdef inline int allocate_code_tables(
    Arena arena, CodeTables* tables, Py_ssize_t code_count
) except -1 nogil:
    cdef Py_ssize_t nbytes = (code_count + 8 + LANES) * sizeof(uint64_t)
    # The counter after that of END starts a cache line.
    tables.counters = <uint64_t*>memset(allocate_bytes(arena, nbytes), 0, nbytes) + 7
    tables.new_codes = <uint32_t*>memset(allocate_bytes(arena, nbytes // 2), 0, nbytes // 2)
    return 0


cdef inline int find_frequent_codes(
    SearchState state,
    CodeTables* tables,
    PatternBase* base,
    const Code* paths,
    Py_ssize_t size,
    const int32_t* items,
    Py_ssize_t code_count,
    bint as_words,
) except -1 nogil:
    """Give `base` a candidate for each frequent code of `paths`, ascending, with the code as `row`.

    With `as_words`, a candidate's `count` is a word with a bit for each path that contains it.
    """
    cdef uint64_t* counters = tables.counters
    cdef int64_t min_count = state.min_count
    cdef Py_ssize_t capacity = min(code_count, size) + 1
    cdef Candidate* output = <Candidate*>allocate_bytes(state.arena, capacity * sizeof(Candidate))
    cdef uint64_t bit = 1, counter
    cdef Py_ssize_t i
    base.candidates = output
    for i in range(size):
        if as_words:
            counters[paths[i]] |= bit
            bit <<= paths[i] == END
        else:
            counters[paths[i]] += 1
    counters[END] = 0
    if code_count <= LOOKUP_COST * size:
        output = scan_counters(output, counters + 1, code_count, min_count, as_words)
    else:
        for i in range(size):
            counter = counters[paths[i]]
            counters[paths[i]] = 0
            output.count, output.row = counter, paths[i] - 1
            output += (popcount(counter) if as_words else <int64_t>counter) >= min_count
        if output - base.candidates > 1:
            qsort(base.candidates, output - base.candidates, sizeof(Candidate), compare_rows)
    base.size = output - base.candidates
    for i in range(base.size):
        base.candidates[i].item = items[base.candidates[i].row]
    return 0


cdef inline Candidate* scan_counters(
    Candidate* output, uint64_t* counters, Py_ssize_t code_count, int64_t min_count, bint as_words
) noexcept nogil:
    """Append the frequent codes to `output`, zero `counters`, and return the end of `output`."""
    cdef Py_ssize_t start = 0, offset, code
    cdef uint64_t frequent_mask
    cdef Lanes counts
    while start < code_count:
        frequent_mask = offset = 0
        while offset < min(64, code_count - start):
            counts = load_lanes(counters + start + offset)
            if as_words:
                counts = count_lane_bits(counts)
            frequent_mask |= <uint64_t>compare_greater_equal(counts, min_count) << offset
            offset += LANES
        while frequent_mask:
            code = start + count_trailing_zeros(frequent_mask)
            output.count, output.row = counters[code], code
            output += 1
            frequent_mask &= frequent_mask - 1
        start += 64
    memset(counters, 0, code_count * sizeof(uint64_t))
    return output


cdef inline int compare_rows(const void* left, const void* right) noexcept nogil:
    return (<const Candidate*>left).row - (<const Candidate*>right).row


cdef inline Py_ssize_t recode_paths(
    CodeTables* tables, PatternBase* base, const Code* paths, Py_ssize_t size, Code* output
) noexcept nogil:
    """Copy `paths` to `output` with each candidate's index as its code, dropping other items.

    Returns the size of `output`.
    """
    cdef uint32_t* new_codes = tables.new_codes
    cdef uint32_t code
    cdef Py_ssize_t output_size = 0, i
    # The table holds the new value plus one, so that zero means dropped.
    new_codes[END] = END + 1
    for i in range(base.size):
        new_codes[base.candidates[i].row + 1] = i + 2
    for i in range(size):
        code = new_codes[paths[i]]
        output[output_size] = code - 1
        output_size += code != 0
    for i in range(base.size):
        new_codes[base.candidates[i].row + 1] = 0
        base.candidates[i].row = i
    return output_size


cdef inline int convert_to_bitmaps(
    Arena arena, PatternBase* base, const Code* paths, Py_ssize_t size
) except -1 nogil:
    """Give `base` a matrix with a column for each non-empty path."""
    cdef uint32_t column_count = 0, column = 0
    cdef Py_ssize_t i
    while paths[size - 2] == END:
        size -= 1
    for i in range(size - 1):
        column_count += (paths[i] != END) & (paths[i + 1] == END)
    # Row 0 receives the bits of END, and is then skipped.
    allocate_matrix(arena, &base.matrix, base.size + 1, (column_count + 63) // 64, False)
    cdef uint64_t* bits = base.matrix.bits
    cdef Py_ssize_t word_count = base.matrix.word_count
    for i in range(size - 1):
        bits[paths[i] * word_count + (column >> 6)] |= <uint64_t>1 << (column & 63)
        column += (paths[i] != END) & (paths[i + 1] == END)
    base.matrix.bits += word_count
    base.cover = NULL
    return 0
