# freeride: vectorized
"""Merges equal paths into one weighted path, as an FP-tree does.

A path is a mask with a bit for each item. A merged path becomes one column of a bit matrix for each
set bit of its weight, so that counting still needs only AND, popcount and a shift.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from freeride_plugins._utils.bitmaps.kernels.lanes cimport (
    LANES,
    Lanes,
    broadcast_word,
    count_trailing_zeros,
    load_lanes,
    popcount,
)
from freeride_plugins.fpgrowth.kernels.arena cimport ArenaPosition, allocate_bytes
from freeride_plugins.fpgrowth.kernels.matrix cimport BitMatrix, allocate_matrix, get_row, to_array


cdef enum:
    # Merging a conditional base is abandoned unless it divides the columns by at least this.
    MIN_COMPRESSION_RATIO = 4
    MAX_PATH_COUNT = 1 << 20
    TILE_BASKETS = 128


# A hash table from masks to weights.
cdef struct PathTable:
    uint64_t* masks
    int64_t* weights
    Py_ssize_t size
    Py_ssize_t mask_words
    # The bits that are compared. Of the other bits, a merged path keeps those set in all paths.
    uint64_t* key_mask
    uint32_t* slots  # a path's index plus one, or 0 if empty
    int slot_bits


def build_merged_bitmaps(
    const int64_t[::1] offsets,
    const int32_t[::1] items,
    const int32_t[::1] code_of,
    Py_ssize_t code_count,
):
    """Return baskets as an array with a bitmap for each code, and a last row of shifts."""
    cdef Arena arena = Arena()
    cdef Py_ssize_t basket_count = offsets.shape[0] - 1
    cdef PathTable table
    cdef BitMatrix matrix
    with nogil:
        allocate_table(arena, &table, basket_count, code_count, code_count)
        if table.mask_words == 1:
            insert_narrow_baskets(arena, &table, &offsets[0], basket_count, &items[0], &code_of[0])
        else:
            insert_baskets(arena, &table, &offsets[0], basket_count, &items[0], &code_of[0])
        build_matrix(arena, &matrix, &table, code_count)
    return to_array(&matrix, code_count)


cdef int merge_columns(Arena arena, PatternBase* base, Py_ssize_t key_size) except -1 nogil:
    """Merge the columns that agree in the first `key_size` candidates, if few enough remain."""
    cdef ArenaPosition position = arena.position
    cdef Py_ssize_t column_count = 64 * base.matrix.word_count, i
    if base.cover != NULL:
        column_count = 0
        for i in range(base.matrix.word_count):
            column_count += popcount(base.cover[i])
    cdef Py_ssize_t max_size = min(column_count // MIN_COMPRESSION_RATIO, MAX_PATH_COUNT)
    cdef PathTable table
    allocate_table(arena, &table, max_size + 64 * LANES, base.size, key_size)
    if not (
        insert_columns(arena, &table, 1, base, max_size)
        if table.mask_words == 1
        else insert_columns(arena, &table, table.mask_words, base, max_size)
    ):
        arena.position = position
        return 0
    build_matrix(arena, &base.matrix, &table, base.size)
    base.cover = NULL
    for i in range(base.size):
        base.candidates[i].row = i
    return 0


cdef int allocate_table(
    Arena arena, PathTable* table, Py_ssize_t capacity, Py_ssize_t item_count, Py_ssize_t key_size
) except -1 nogil:
    cdef Py_ssize_t word, bit_count
    table.size = 0
    table.mask_words = max((item_count + 63) // 64, 1)
    table.masks = <uint64_t*>allocate_bytes(arena, capacity * table.mask_words * sizeof(uint64_t))
    table.weights = <int64_t*>allocate_bytes(arena, capacity * sizeof(int64_t))
    table.key_mask = <uint64_t*>allocate_bytes(arena, table.mask_words * sizeof(uint64_t))
    for word in range(table.mask_words):
        bit_count = max(key_size - 64 * word, 0)
        table.key_mask[word] = ~<uint64_t>0 if bit_count >= 64 else (<uint64_t>1 << bit_count) - 1
    table.slot_bits = 4
    while <Py_ssize_t>1 << table.slot_bits < 2 * capacity:
        table.slot_bits += 1
    cdef Py_ssize_t nbytes = sizeof(uint32_t) << table.slot_bits
    table.slots = <uint32_t*>memset(allocate_bytes(arena, nbytes), 0, nbytes)
    return 0


cdef inline uint64_t hash_word(uint64_t word) noexcept nogil:
    return (word ^ (word >> 32)) * 0x9E3779B97F4A7C15ULL


cdef inline void insert_path(
    PathTable* table, Py_ssize_t mask_words, const uint64_t* mask, Py_ssize_t stride, int64_t weight
) noexcept nogil:
    """`mask_words` repeats `table.mask_words`, so that a constant 1 eliminates the loops."""
    cdef uint64_t digest = 0, differences
    cdef uint64_t* stored
    cdef Py_ssize_t word, slot, index
    for word in range(mask_words):
        digest = hash_word(digest ^ (mask[word * stride] & table.key_mask[word]))
    slot = hash_word(digest) >> (64 - table.slot_bits)
    while table.slots[slot]:
        index = table.slots[slot] - 1
        stored = table.masks + index * mask_words
        differences = 0
        for word in range(mask_words):
            differences |= (stored[word] ^ mask[word * stride]) & table.key_mask[word]
        if not differences:
            for word in range(mask_words):
                stored[word] &= mask[word * stride]
            table.weights[index] += weight
            return
        slot = (slot + 1) & ((<Py_ssize_t>1 << table.slot_bits) - 1)
    index = table.size
    for word in range(mask_words):
        table.masks[index * mask_words + word] = mask[word * stride]
    table.weights[index] = weight
    table.size = table.slots[slot] = index + 1


cdef int insert_baskets(
    Arena arena,
    PathTable* table,
    const int64_t* offsets,
    Py_ssize_t basket_count,
    const int32_t* items,
    const int32_t* code_of,
) except -1 nogil:
    cdef Py_ssize_t basket, i, mask_bytes = table.mask_words * sizeof(uint64_t)
    # The word before the mask receives the items whose code is -1.
    cdef uint64_t* mask = <uint64_t*>allocate_bytes(arena, mask_bytes + sizeof(uint64_t)) + 1
    cdef int32_t code
    cdef bint has_codes
    for basket in range(basket_count):
        has_codes = False
        memset(mask, 0, mask_bytes)
        for i in range(offsets[basket], offsets[basket + 1]):
            code = code_of[items[i]]
            mask[code >> 6] |= <uint64_t>1 << (code & 63)
            has_codes |= code >= 0
        if has_codes:
            insert_path(table, table.mask_words, mask, 1, 1)
    return 0


cdef int insert_narrow_baskets(
    Arena arena,
    PathTable* table,
    const int64_t* offsets,
    Py_ssize_t basket_count,
    const int32_t* items,
    const int32_t* code_of,
) except -1 nogil:
    """Insert one-word masks, as differences of prefix sums: no branch depends on a length."""
    cdef uint64_t[TILE_BASKETS + 1] masks
    cdef uint64_t* sums = NULL
    cdef Py_ssize_t start = 0, capacity = 0, stop, first_item, size, i
    cdef int32_t code
    while start < basket_count:
        stop, first_item = min(start + TILE_BASKETS, basket_count), offsets[start]
        if offsets[stop] - first_item >= capacity:
            capacity = 2 * (offsets[stop] - first_item + 1)
            sums = <uint64_t*>allocate_bytes(arena, capacity * sizeof(uint64_t))
        sums[0] = size = 0
        for i in range(offsets[stop] - first_item):
            code = code_of[items[first_item + i]]
            sums[i + 1] = sums[i] + (<uint64_t>(code >= 0) << (code & 63))
        for i in range(start, stop):
            masks[size] = sums[offsets[i + 1] - first_item] - sums[offsets[i] - first_item]
            size += masks[size] != 0
        for i in range(size):
            insert_path(table, 1, &masks[i], 1, 1)
        start = stop
    return 0


cdef inline bint insert_columns(
    Arena arena,
    PathTable* table,
    Py_ssize_t mask_words,
    const PatternBase* base,
    Py_ssize_t max_size,
) except -1 nogil:
    """Return False if `base` has over `max_size` distinct paths. Its matrix must not be narrow."""
    cdef const BitMatrix* matrix = &base.matrix
    cdef Lanes* tile = <Lanes*>allocate_bytes(arena, mask_words * 64 * sizeof(Lanes))
    cdef Lanes occupied
    cdef const uint64_t* mask
    cdef uint64_t columns
    cdef int64_t weight
    cdef Py_ssize_t word = 0, i, lane
    while word < matrix.word_count:
        occupied = broadcast_word(0)
        for i in range(base.size):
            tile[i] = load_lanes(get_row(matrix, base.candidates[i].row) + word)
            occupied |= tile[i]
        for i in range(base.size, 64 * mask_words):
            tile[i] = broadcast_word(0)
        if base.cover != NULL:
            occupied &= load_lanes(base.cover + word)
        for i in range(mask_words):
            transpose_bits(tile + 64 * i)
        for lane in range(LANES):
            weight = 1 if matrix.shifts == NULL else <int64_t>1 << matrix.shifts[word + lane]
            columns = (<uint64_t*>&occupied)[lane]
            while columns:
                mask = <uint64_t*>(tile + count_trailing_zeros(columns)) + lane
                insert_path(table, mask_words, mask, 64 * LANES, weight)
                columns &= columns - 1
        if table.size > max_size:
            return False
        word += LANES
    return True


cdef int build_matrix(
    Arena arena, BitMatrix* matrix, const PathTable* table, Py_ssize_t row_count
) except -1 nogil:
    cdef int64_t weight_bits = 0
    cdef Py_ssize_t column_count = 0, i, shift
    for i in range(table.size):
        weight_bits |= table.weights[i]
        column_count += popcount(table.weights[i])
    # The path of each column, or -1. The columns of each shift start a new word.
    cdef Py_ssize_t capacity = column_count + 64 * (popcount(weight_bits) + LANES + 1)
    cdef int32_t* column_paths = <int32_t*>allocate_bytes(arena, capacity * sizeof(int32_t))
    cdef Py_ssize_t[65] word_offsets
    column_count = word_offsets[0] = 0
    for shift in range(64):
        if weight_bits >> shift & 1:
            for i in range(table.size):
                column_paths[column_count] = i
                column_count += table.weights[i] >> shift & 1
            memset(column_paths + column_count, -1, 64 * sizeof(int32_t))
            column_count = (column_count + 63) & ~63
        word_offsets[shift + 1] = column_count // 64
    memset(column_paths + column_count, -1, 64 * LANES * sizeof(int32_t))
    allocate_matrix(arena, matrix, row_count, column_count // 64, weight_bits > 1)
    if weight_bits > 1:
        for shift in range(64):
            for i in range(word_offsets[shift], word_offsets[shift + 1]):
                matrix.shifts[i] = shift
    for i in range((column_count // 64 + LANES - 1) // LANES):
        fill_words(matrix, row_count, i * LANES, table, column_paths + 64 * LANES * i)
    return 0


cdef void fill_words(
    BitMatrix* matrix,
    Py_ssize_t row_count,
    Py_ssize_t first_word,
    const PathTable* table,
    const int32_t* column_paths,
) noexcept nogil:
    """Write LANES words of every row of `matrix`, from `first_word` on."""
    cdef Lanes[64] tile
    cdef uint64_t* tile_words = <uint64_t*>&tile[0]
    cdef uint64_t* row
    cdef Py_ssize_t word, lane, i, path
    for word in range(table.mask_words):
        for lane in range(LANES):
            for i in range(64):
                path = column_paths[64 * lane + i]
                tile_words[i * LANES + lane] = (
                    table.masks[path * table.mask_words + word] if path >= 0 else 0
                )
        transpose_bits(tile)
        for i in range(min(64, row_count - 64 * word)):
            row = get_row(matrix, 64 * word + i)
            if matrix.word_count >= LANES:
                (<Lanes*>(row + first_word))[0] = tile[i]
            else:
                memcpy(row, &tile[i], matrix.word_count * sizeof(uint64_t))


cdef void transpose_bits(Lanes* tile) noexcept nogil:
    """Transpose the 64 by 64 bit matrix in each lane of `tile`."""
    swap_blocks(tile, 32, 0x00000000FFFFFFFFULL)
    swap_blocks(tile, 16, 0x0000FFFF0000FFFFULL)
    swap_blocks(tile, 8, 0x00FF00FF00FF00FFULL)
    swap_blocks(tile, 4, 0x0F0F0F0F0F0F0F0FULL)
    swap_blocks(tile, 2, 0x3333333333333333ULL)
    swap_blocks(tile, 1, 0x5555555555555555ULL)


cdef inline void swap_blocks(Lanes* tile, int block_size, uint64_t low_mask) noexcept nogil:
    cdef Lanes differences
    cdef int pair, row
    for pair in range(32):
        row = pair + (pair & -block_size)
        differences = (tile[row] >> block_size) ^ tile[row + block_size]
        differences &= broadcast_word(low_mask)
        tile[row] ^= differences << block_size
        tile[row + block_size] ^= differences
