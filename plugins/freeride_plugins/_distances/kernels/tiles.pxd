"""Tiles of transposed rows, and their scores against a strip of targets."""

from cython cimport floating
from libc.math cimport fabs
from libc.stdint cimport uint64_t, uintptr_t

from freeride_plugins._distances.kernels.simd cimport (
    LANES, as_floats, concatenate_quads, double4, float4, load_volatile, mask_not_greater,
    multiply_add, multiply_pairs, narrow, pack_low_halves, prefetch, shuffle_quads, splat,
    splat_integer, vfloat, vint, vsqrt
)
from freeride_plugins._distances.kernels.targets cimport (
    PANEL, QUANTIZED_LENGTH, TargetLayout, get_panel_offset
)


cdef enum:
    # DEPTH by STRIP scores stay in registers: 24 of AVX-512's 32, and otherwise 12 of 16.
    DEPTH = 3
    STRIP = 4 + 4 * (LANES >> 4)
    TILE = DEPTH * LANES
    QUADS = LANES >> 2
    CACHE_LINE = 64
    PREFETCH_DISTANCE = 4096  # in bytes; covers the latency of memory

cdef struct Tile:
    vfloat* columns  # DEPTH vectors for each column
    vfloat norms[DEPTH]
    uint64_t unsafe_mask  # a bit for each row whose scores are invalid
    # Scores from int16 take half the time and have a larger error.
    bint is_quantized
    float error
    vint* pairs  # the columns as int16, two to a lane
    vfloat units[DEPTH]  # each row's quantization step
    Py_ssize_t saved_cost  # the time that quantization has saved, counted in float scores
    # The next rows are prefetched gradually, so that loads overlap with arithmetic:
    # `transpose_lines` cache lines for every four columns transposed, and `scoring_bytes` for each
    # column scored.
    const char* prefetch_address
    Py_ssize_t transpose_lines
    Py_ssize_t scoring_bytes


cdef inline bytearray allocate_aligned(void** address, Py_ssize_t nbytes):
    """Point `address` at `nbytes` cache-aligned zeros. The caller must keep the returned owner."""
    cdef bytearray memory = bytearray(nbytes + CACHE_LINE)
    address[0] = <void*>((<uintptr_t><char*>memory | (CACHE_LINE - 1)) + 1)
    return memory


cdef inline bytearray allocate_tile(Tile* tile, const TargetLayout* layout):
    """Initialize `tile`. The caller must keep the returned owner of its memory."""
    cdef Py_ssize_t even_width = layout.width + layout.width % 2
    cdef bytearray memory = allocate_aligned(
        <void**>&tile.columns, even_width * 3 // 2 * TILE * sizeof(float)
    )
    tile.pairs = <vint*>(tile.columns + even_width * DEPTH)
    tile.is_quantized = LANES > 4 and layout.quantized_panels != NULL
    tile.error = layout.quantized_error if tile.is_quantized else layout.error
    tile.saved_cost = TILE * layout.count
    return memory


cdef inline void record_rescoring(Tile* tile, Py_ssize_t cost) noexcept nogil:
    """Record `cost` scores of work due to score errors. Quantization ends at a net loss."""
    tile.saved_cost -= cost


cdef inline void set_row_pointers(
    const floating** rows, const floating* first, Py_ssize_t width, Py_ssize_t count
) noexcept nogil:
    """Point `rows` at `count` consecutive rows, and pad to TILE with the first one."""
    cdef Py_ssize_t i
    cdef const floating* row = first
    for i in range(TILE):
        rows[i] = row
        row += width
    for i in range(count, TILE):
        rows[i] = first


cdef inline void load_tile(
    Tile* tile, const TargetLayout* layout, const floating** rows
) noexcept nogil:
    """Shift, scale and transpose TILE rows."""
    cdef Py_ssize_t group
    cdef uint64_t mask
    tile.prefetch_address = <const char*>(rows[TILE - 1] + layout.width) + PREFETCH_DISTANCE
    tile.unsafe_mask = 0
    for group in range(DEPTH):
        tile.norms[group] = transpose_rows(
            tile, layout[0], rows + group * LANES, tile.columns + group
        )
        mask = mask_not_greater(splat(layout.max_safe_norm), tile.norms[group])
        tile.unsafe_mask |= mask << (group * LANES)
    tile.is_quantized &= tile.saved_cost > 0
    tile.error = layout.quantized_error if tile.is_quantized else layout.error
    if tile.is_quantized:
        tile.saved_cost += TILE * layout.count // 2
        quantize_tile(tile, layout)


cdef inline vfloat transpose_rows(
    Tile* tile, TargetLayout layout, const floating** first_row, vfloat* columns
) noexcept nogil:
    """Fill `columns` from LANES rows, and return their squared lengths."""
    # Local copies, like `layout`, so that the compiler need not reload them after each store.
    cdef const floating* rows[LANES]
    cdef const char* prefetch_address = tile.prefetch_address
    cdef Py_ssize_t line_count = tile.transpose_lines, width = layout.width
    cdef Py_ssize_t i, _line, column = 0
    cdef vfloat transposed[4]
    cdef vfloat norms[2]
    norms[0] = norms[1] = splat(0)
    if width < 4:
        for column in range(width):
            columns[column * DEPTH] = transposed[0] = load_column(&layout, first_row, column)
            norms[0] = multiply_add(transposed[0], transposed[0], norms[0])
        return norms[0]
    for i in range(LANES):
        rows[i] = first_row[i]
    while column + 4 <= width:
        for _line in range(line_count):
            prefetch(prefetch_address, 0, 2)
            prefetch_address += CACHE_LINE
        transpose_four_columns(transposed, &layout, rows, column)
        for i in range(4):
            columns[(column + i) * DEPTH] = transposed[i]
            norms[i & 1] = multiply_add(transposed[i], transposed[i], norms[i & 1])
        column += 4
    if column < width:
        # The last four columns overlap those before them.
        transpose_four_columns(transposed, &layout, rows, width - 4)
        for i in range(1, 4):
            if width - 4 + i >= column:
                columns[(width - 4 + i) * DEPTH] = transposed[i]
                norms[i & 1] = multiply_add(transposed[i], transposed[i], norms[i & 1])
    tile.prefetch_address = prefetch_address
    return norms[0] + norms[1]


cdef inline void quantize_tile(Tile* tile, const TargetLayout* layout) noexcept nogil:
    # Adding this to a float leaves the nearest integer in its low bits.
    cdef vfloat rounder = splat(1.5 * 2 ** 23), absolute_error = splat(layout.absolute_error)
    cdef vfloat factors[DEPTH]
    cdef const vfloat* values = tile.columns
    cdef Py_ssize_t pair, group
    for group in range(DEPTH):
        tile.units[group] = vsqrt(tile.norms[group] + absolute_error) / splat(QUANTIZED_LENGTH)
        factors[group] = splat(1) / tile.units[group]
    for pair in range((layout.width + 1) // 2):
        for group in range(DEPTH):
            tile.pairs[pair * DEPTH + group] = pack_low_halves(
                multiply_add(values[group], factors[group], rounder),
                multiply_add(values[DEPTH + group], factors[group], rounder),
            )
        values += 2 * DEPTH


cdef inline vfloat load_column(
    const TargetLayout* layout, const floating** rows, Py_ssize_t column
) noexcept nogil:
    cdef float values[LANES]
    cdef int row
    for row in range(LANES):
        if floating is float:
            values[row] = rows[row][column]
        else:
            values[row] = (rows[row][column] - layout.origin[column]) * layout.scale
    if floating is float:
        return shift_and_scale(layout, (<vfloat*>values)[0], column)
    else:
        return (<vfloat*>values)[0]


cdef inline vfloat shift_and_scale(
    const TargetLayout* layout, vfloat values, Py_ssize_t column
) noexcept nogil:
    values -= splat(layout.origin_high[column])
    return multiply_add(values, splat(layout.float_scale), splat(layout.origin_low[column]))


cdef inline void transpose_four_columns(
    vfloat* transposed, const TargetLayout* layout, const floating** rows, Py_ssize_t first
) noexcept nogil:
    cdef float4 quads[QUADS]
    cdef vfloat gathered[4]
    cdef double4 shifted
    cdef int i, j
    for i in range(4):
        for j in range(QUADS):
            if floating is float:
                quads[j] = (<const float4*>(rows[4 * j + i] + first))[0]
            else:
                shifted = (<const double4*>(rows[4 * j + i] + first))[0]
                shifted -= (<const double4*>(layout.origin + first))[0]
                shifted *= layout.scale
                quads[j] = narrow(shifted)
        gathered[i] = concatenate_quads(quads)
    cdef vfloat low_01 = shuffle_quads(gathered[0], gathered[1], 0, 1), high_01 = shuffle_quads(
        gathered[0], gathered[1], 2, 3
    )
    cdef vfloat low_23 = shuffle_quads(gathered[2], gathered[3], 0, 1), high_23 = shuffle_quads(
        gathered[2], gathered[3], 2, 3
    )
    transposed[0], transposed[1] = shuffle_quads(low_01, low_23, 0, 2), shuffle_quads(
        low_01, low_23, 1, 3
    )
    transposed[2], transposed[3] = shuffle_quads(high_01, high_23, 0, 2), shuffle_quads(
        high_01, high_23, 1, 3
    )
    if floating is float:
        for i in range(4):
            transposed[i] = shift_and_scale(layout, transposed[i], first + i)


cdef inline Py_ssize_t count_strips(const TargetLayout* layout) noexcept nogil:
    return (layout.count + STRIP - 1) // STRIP


cdef inline void plan_prefetch(
    Tile* tile, const TargetLayout* layout, Py_ssize_t itemsize
) noexcept nogil:
    """Divide the prefetching of one tile's bytes between transposition and scoring."""
    cdef Py_ssize_t width = layout.width, remaining_bytes = TILE * width * itemsize
    cdef Py_ssize_t transpose_count = width // 4 * DEPTH
    cdef Py_ssize_t strip_steps = (width + 1) // 2 if tile.is_quantized else width
    cdef Py_ssize_t step_count = count_strips(layout) * strip_steps
    tile.transpose_lines = 0
    if width >= 4:
        # A transposition takes about as long as two scoring steps, and a step prefetches at most
        # one cache line.
        tile.transpose_lines = max(
            2 * remaining_bytes // (2 * transpose_count + step_count) // CACHE_LINE,
            (remaining_bytes // CACHE_LINE - step_count + transpose_count - 1) // transpose_count,
        )
        remaining_bytes -= tile.transpose_lines * transpose_count * CACHE_LINE
    tile.scoring_bytes = min(max(remaining_bytes, 0) // step_count + 1, <Py_ssize_t>CACHE_LINE)


cdef inline void score_strip(
    Tile* tile, const TargetLayout* layout, Py_ssize_t first, const float* biases, vfloat* scores
) noexcept nogil:
    """Set `scores[i * DEPTH + group]` to bias - 2 row.target for the target `first + i`."""
    if tile.is_quantized:
        score_quantized(tile, layout, first, biases, scores)
    elif layout.count - first > STRIP // 2:
        score_floats(tile, layout, first, biases, scores, STRIP)
    else:  # The rest is padding, which keeps its infinite bias.
        score_floats(tile, layout, first, biases, scores, STRIP // 2)


cdef inline void score_quantized(
    Tile* tile, const TargetLayout* layout, Py_ssize_t first, const float* biases, vfloat* scores
) noexcept nogil:
    cdef Py_ssize_t _pair, pair_count = (layout.width + 1) >> 1
    cdef const int* factors = <const int*>layout.quantized_panels + get_panel_offset(
        first, pair_count
    )
    cdef const vint* values = tile.pairs
    cdef vint sums[STRIP * DEPTH]
    cdef vint value
    cdef const char* prefetch_address = tile.prefetch_address
    cdef int i, group
    for i in range(STRIP):
        for group in range(DEPTH):
            sums[i * DEPTH + group] = splat_integer(0)
    for _pair in range(pair_count):
        prefetch(prefetch_address, 0, 2)
        prefetch_address += tile.scoring_bytes
        for i in range(STRIP):
            for group in range(DEPTH):
                # With 16 registers, reloading this value keeps a sum from being spilled.
                value = load_volatile(values) if LANES == 8 and group == 0 else values[group]
                sums[i * DEPTH + group] = multiply_pairs(
                    value, splat_integer(factors[i]), sums[i * DEPTH + group]
                )
        values += DEPTH
        factors += PANEL
    tile.prefetch_address = prefetch_address
    for i in range(STRIP):
        for group in range(DEPTH):
            scores[i * DEPTH + group] = multiply_add(
                as_floats(sums[i * DEPTH + group]) * tile.units[group],
                splat(layout.units[first + i]),
                splat(biases[first + i]),
            )


cdef inline void score_floats(
    Tile* tile,
    const TargetLayout* layout,
    Py_ssize_t first,
    const float* biases,
    vfloat* scores,
    int count,
) noexcept nogil:
    cdef const float* factors = layout.panels + get_panel_offset(first, layout.width)
    cdef const vfloat* values = tile.columns
    cdef Py_ssize_t _column
    cdef const char* prefetch_address = tile.prefetch_address
    cdef int i, group
    for i in range(STRIP):
        for group in range(DEPTH):
            scores[i * DEPTH + group] = splat(biases[first + i])
    for _column in range(layout.width):
        prefetch(prefetch_address, 0, 2)
        prefetch_address += tile.scoring_bytes
        for i in range(count):
            for group in range(DEPTH):
                scores[i * DEPTH + group] = multiply_add(
                    values[group], splat(factors[i]), scores[i * DEPTH + group]
                )
        values += DEPTH
        factors += PANEL
    tile.prefetch_address = prefetch_address


cdef inline bint is_valid_row(const TargetLayout* layout, const floating* row) noexcept nogil:
    """Only a row in `unsafe_mask` can be invalid, so validation needs no pass of its own."""
    cdef Py_ssize_t column
    for column in range(layout.width):
        if not fabs(row[column]) <= layout.max_value:
            return False
    return True
