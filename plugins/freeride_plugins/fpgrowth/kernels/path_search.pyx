# freeride: vectorized
"""Pattern growth in sparse conditional pattern bases.

An item's prefix paths are gathered into one buffer and counted. Their frequent items are then
mined as single words, as bitmaps or again as paths, depending on their density.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t

from freeride_plugins._utils.bitmaps.kernels.lanes cimport SCAN_BYTES, popcount, prefetch
from freeride_plugins.fpgrowth.kernels.arena cimport ArenaPosition, allocate_bytes
from freeride_plugins.fpgrowth.kernels.bitmap_search cimport mine_bitmap_base
from freeride_plugins.fpgrowth.kernels.matrix cimport Candidate, PatternBase
from freeride_plugins.fpgrowth.kernels.path_counting cimport (
    CodeTables,
    allocate_code_tables,
    convert_to_bitmaps,
    find_frequent_codes,
    recode_paths,
)
from freeride_plugins.fpgrowth.kernels.path_cursors cimport BlockCursor, PathCursors
from freeride_plugins.fpgrowth.kernels.paths cimport END, PADDING, Code, copy_path, write_entries
from freeride_plugins.fpgrowth.kernels.state cimport (
    FREQUENT,
    MAXIMAL,
    SearchState,
    StackSizes,
    is_last_level,
    push_item,
    report_extensions,
    report_prefix,
    should_stop,
    sort_candidates,
    visit_prefix,
)
from freeride_plugins.fpgrowth.kernels.word_search cimport (
    WORD_BASKETS,
    WordBase,
    allocate_word_base,
    mine_word_base,
)

from freeride.errors import ResourceError
from freeride_plugins._utils.allocation import allocate


cpdef bint are_bitmaps_faster(
    double basket_count, double item_count, double occurrence_count
) noexcept nogil:
    """Compare the estimated nanoseconds for counting all pairs in bitmaps and in paths.

    The choice determines the order of the results, so it must not depend on the machine.
    """
    return item_count * item_count / 2 * (1 + basket_count / 300) <= (
        40 * item_count + occurrence_count * (2 + 0.6 * occurrence_count / basket_count)
    )


@cython.final
cdef class PathSearch:
    """One thread's tables and buffer for mining paths."""

    cdef SearchState state
    cdef CodeTables tables
    # The gathered paths. They are consumed before the search recurses, so one buffer suffices.
    cdef object buffer
    cdef char* gathered
    cdef Py_ssize_t capacity

    def __init__(self, SearchState state):
        self.state = state
        allocate_code_tables(state.arena, &self.tables, state.code_count)
        self.buffer = allocate(0)

    cdef int reserve_bytes(self, Py_ssize_t nbytes, Py_ssize_t used_bytes) except -1 nogil:
        with gil:
            self.grow_buffer(nbytes, used_bytes)
        return 0

    cdef grow_buffer(self, Py_ssize_t nbytes, Py_ssize_t used_bytes):
        if nbytes >> 32:
            raise ResourceError(
                "The baskets of one item take over 4 GB. Lower --memory, to mine them in parts."
            )
        buffer = allocate(2 * nbytes + (1 << 14))
        buffer[:used_bytes] = self.buffer[:used_bytes]
        cdef unsigned char[::1] view = buffer
        self.buffer, self.gathered, self.capacity = buffer, <char*>&view[0], view.shape[0]

    def mine_paths(
        self,
        PathCursors blocks,
        const int64_t[::1] counts,
        const int32_t[::1] items,
        Py_ssize_t start,
        Py_ssize_t stop,
    ):
        """Report the itemsets whose highest code is in `range(start, stop)`."""
        with nogil:
            if blocks.code_bytes == 2:
                mine_blocks(self, blocks, <uint16_t*>NULL, counts, items, start, stop)
            else:
                mine_blocks(self, blocks, <uint32_t*>NULL, counts, items, start, stop)


cdef int mine_blocks(
    PathSearch search,
    PathCursors blocks,
    Code* _code_type,
    const int64_t[::1] counts,
    const int32_t[::1] items,
    Py_ssize_t start,
    Py_ssize_t stop,
) except -1 nogil:
    cdef BlockCursor* cursor
    cdef Py_ssize_t code, size, i, index, code_count = items.shape[0]
    blocks.seek_code(start)
    for code in range(start, stop):
        if should_stop(search.state):
            break
        if counts[code] < search.state.min_count:
            continue
        size = 0
        for i in range(blocks.size):
            cursor = &blocks.cursors[i]
            index = cursor.code_index
            while index < cursor.code_count and cursor.codes[index] < code:
                index += 1
            cursor.code_index = index
            if index < cursor.code_count and cursor.codes[index] == code:
                size = gather_paths(
                    search,
                    size,
                    <const Code*>cursor.paths,
                    code_count,
                    cursor.entries + cursor.starts[index],
                    cursor.starts[index + 1] - cursor.starts[index],
                )
        extend_prefix(
            search, <Code*>search.gathered, size, &items[0], code_count, code, counts[code]
        )
    return 0


cdef inline Py_ssize_t gather_paths(
    PathSearch search,
    Py_ssize_t size,
    const Code* paths,
    Py_ssize_t max_length,
    const uint32_t* entries,
    Py_ssize_t entry_count,
) except -1 nogil:
    """Append the paths at `entries` to the `size` gathered codes, and return the new size."""
    cdef Py_ssize_t max_path_bytes = (max_length + 1) * sizeof(Code) + SCAN_BYTES, i
    cdef Code* end = <Code*>search.gathered + size
    cdef char* limit = search.gathered + search.capacity
    for i in range(entry_count):
        if limit - <char*>end < max_path_bytes:
            size = end - <Code*>search.gathered
            search.reserve_bytes(size * sizeof(Code) + max_path_bytes, size * sizeof(Code))
            end, limit = <Code*>search.gathered + size, search.gathered + search.capacity
        # The next item's entries follow, so prefetching past the end is useful. Half of all copies
        # read two cache lines.
        prefetch(paths + entries[i + PADDING], 0, 2)
        prefetch(<const char*>(paths + entries[i + PADDING]) + SCAN_BYTES - 1, 0, 2)
        prefetch(entries + i + 4 * PADDING, 0, 3)
        end = copy_path(end, paths + entries[i])
    return end - <Code*>search.gathered


cdef int extend_prefix(
    PathSearch search,
    Code* paths,
    Py_ssize_t size,
    const int32_t* items,
    Py_ssize_t code_count,
    Py_ssize_t code,
    int64_t count,
) except -1 nogil:
    """Add the item of `code` to the prefix, and mine `paths`, its conditional pattern base."""
    cdef ArenaPosition position = search.state.arena.position
    cdef StackSizes sizes = search.state.sizes
    cdef CodeTables* tables = &search.tables
    cdef PatternBase base
    if search.state.target == FREQUENT:
        code_count = code
    if count <= WORD_BASKETS:
        find_frequent_codes(search.state, tables, &base, paths, size, items, code_count, True)
    else:
        find_frequent_codes(search.state, tables, &base, paths, size, items, code_count, False)
    push_item(search.state, items[code])
    if not partition_candidates(search.state, &base, code, count):
        pass
    elif not visit_prefix(search.state, count, base.tail_size):
        if search.state.target == MAXIMAL and base.size == 0:
            report_prefix(search.state, count)
    elif count <= WORD_BASKETS:
        mine_as_words(search.state, &base)
    elif is_last_level(search.state, base.tail_size):
        report_extensions(search.state, base.candidates, base.tail_size)
    elif is_dense(&base, count):
        sort_candidates(search.state.arena, base.candidates, base.tail_size)
        size = recode_paths(tables, &base, paths, size, paths)
        convert_to_bitmaps(search.state.arena, &base, paths, size)
        mine_bitmap_base(search.state, &base)
    else:
        mine_as_paths(search, &base, paths, size)
    search.state.sizes = sizes
    search.state.arena.position = position
    return 0


cdef inline bint partition_candidates(
    SearchState state, PatternBase* base, Py_ssize_t code, int64_t count
) noexcept nogil:
    """Move perfect extensions to `state` and find the tail. Return False if it is not closed."""
    cdef Py_ssize_t size = 0, i
    cdef Candidate candidate
    base.tail_size = 0
    for i in range(base.size):
        candidate = base.candidates[i]
        if candidate.row == code:
            continue
        if (popcount(candidate.count) if count <= WORD_BASKETS else candidate.count) != count:
            base.candidates[size] = candidate
            size += 1
            base.tail_size += candidate.row < code
        elif candidate.row < code:
            state.perfect[state.sizes.perfect] = candidate.item
            state.sizes.perfect += 1
        else:
            return False
    base.size = size
    return True


cdef inline int mine_as_words(SearchState state, const PatternBase* base) except -1 nogil:
    cdef WordBase word_base
    cdef Py_ssize_t i
    allocate_word_base(state.arena, &word_base, base.size)
    word_base.tail_size, word_base.size = base.tail_size, base.size
    for i in range(base.size):
        word_base.bits[i], word_base.items[i] = base.candidates[i].count, base.candidates[i].item
    return mine_word_base(state, &word_base)


cdef inline bint is_dense(const PatternBase* base, int64_t count) noexcept nogil:
    cdef int64_t occurrence_count = 0
    cdef Py_ssize_t i
    for i in range(base.size):
        occurrence_count += base.candidates[i].count
    return are_bitmaps_faster(min(count, occurrence_count), base.size, occurrence_count)


cdef int mine_as_paths(
    PathSearch search, PatternBase* base, const Code* gathered, Py_ssize_t size
) except -1 nogil:
    """Index the `gathered` paths of `base` by item, and extend the prefix by each tail item."""
    cdef Py_ssize_t code_count = base.size, offset = 1, code, count
    cdef uint32_t* cursors = <uint32_t*>allocate_bytes(
        search.state.arena, (code_count + 1) * sizeof(uint32_t)
    )
    cdef int32_t* items = <int32_t*>allocate_bytes(search.state.arena, code_count * sizeof(int32_t))
    cdef Code* paths = <Code*>allocate_bytes(
        search.state.arena, (size + 1) * sizeof(Code) + SCAN_BYTES
    )
    size = recode_paths(&search.tables, base, gathered, size, paths)
    cursors[END] = 0
    for code in range(code_count):
        items[code] = base.candidates[code].item
        cursors[code + 1] = offset
        offset += base.candidates[code].count
    cdef uint32_t* entries = <uint32_t*>allocate_bytes(
        search.state.arena, (offset + PADDING) * sizeof(uint32_t)
    )
    write_entries(paths, size, search.state.target != FREQUENT, cursors, entries)
    offset = 1
    for code in range(base.tail_size):
        if should_stop(search.state):
            break
        count = base.candidates[code].count
        size = gather_paths(
            search, 0, paths, code_count, entries + offset, cursors[code + 1] - offset
        )
        extend_prefix(search, <Code*>search.gathered, size, items, code_count, code, count)
        offset += count
    return 0
