# freeride: vectorized
"""Allocates bit matrices, and drops the columns that a conditional pattern base does not need."""

from libc.string cimport memcpy, memset

from freeride_plugins._utils.bitmaps.kernels.lanes cimport extract_bits, popcount
from freeride_plugins._utils.bitmaps.kernels.operations cimport compute_word_count
from freeride_plugins.fpgrowth.kernels.arena cimport allocate_bytes

import numpy as np

from freeride_plugins.fpgrowth.kernels.arena import allocate_aligned


# Copies the bits of word `source` that `mask` selects to word `target`, from `bit_offset` on.
cdef struct BitMove:
    uint64_t mask
    uint64_t carry_mask  # all ones if the next move has the same `target`, otherwise zero
    Py_ssize_t source
    Py_ssize_t target
    int bit_offset


def allocate_bitmaps(Py_ssize_t row_count, Py_ssize_t word_count):
    """Return a zeroed array for `row_count` bitmaps and their shifts."""
    word_count = compute_word_count(64 * word_count)
    array = allocate_aligned((row_count + 1) * word_count * sizeof(uint64_t)).view(np.uint64)
    array.fill(0)
    return array.reshape(row_count + 1, word_count)


def select_columns(
    const uint64_t[:, ::1] bitmaps, const uint64_t[::1] cover, const int64_t[::1] rows
):
    """Return the given `rows` of `bitmaps`, with only the columns that are set in `cover`."""
    cdef Arena arena = Arena()
    cdef Py_ssize_t size = rows.shape[0], i
    cdef Candidate* candidates = <Candidate*>allocate_bytes(arena, size * sizeof(Candidate))
    cdef PatternBase base = PatternBase(from_array(bitmaps), &cover[0], candidates, size, size)
    with nogil:
        for i in range(size):
            candidates[i].row = rows[i]
        compact_bitmaps(arena, &base)
    return to_array(&base.matrix, size)


cdef BitMatrix from_array(const uint64_t[:, ::1] array) noexcept nogil:
    cdef BitMatrix matrix = BitMatrix(<uint64_t*>&array[0, 0], NULL, array.shape[1])
    cdef uint64_t* shifts = get_row(&matrix, array.shape[0] - 1)
    cdef Py_ssize_t word
    for word in range(matrix.word_count):
        if shifts[word]:
            matrix.shifts = shifts
            break
    return matrix


cdef to_array(const BitMatrix* matrix, Py_ssize_t row_count):
    array = allocate_bitmaps(row_count, matrix.word_count)
    cdef uint64_t[:, ::1] view = array
    cdef Py_ssize_t row
    with nogil:
        for row in range(row_count + (matrix.shifts != NULL)):
            memcpy(&view[row, 0], get_row(matrix, row), matrix.word_count * sizeof(uint64_t))
    return array


cdef int allocate_matrix(
    Arena arena, BitMatrix* matrix, Py_ssize_t row_count, Py_ssize_t word_count, bint is_weighted
) except -1 nogil:
    """Point `matrix` to zeroed memory."""
    matrix.word_count = pad_word_count(word_count, is_weighted)
    cdef Py_ssize_t nbytes = (row_count + is_weighted) * matrix.word_count * sizeof(uint64_t)
    matrix.bits = <uint64_t*>memset(allocate_bytes(arena, nbytes), 0, nbytes)
    matrix.shifts = get_row(matrix, row_count) if is_weighted else NULL
    return 0


cdef int compact_bitmaps(Arena arena, PatternBase* base) except -1 nogil:
    """Replace the matrix of `base` by one with only its candidates and the columns of its cover."""
    cdef BitMatrix old = base.matrix
    cdef BitMove* moves = <BitMove*>allocate_bytes(arena, 2 * old.word_count * sizeof(BitMove))
    cdef Py_ssize_t move_count = plan_moves(moves, &old, base.cover), i
    cdef Py_ssize_t word_count = moves[move_count - 1].target + 1 if move_count else 0
    cdef bint is_weighted = False
    if old.shifts != NULL:
        for i in range(move_count):
            is_weighted |= old.shifts[moves[i].source] != 0
    allocate_matrix(arena, &base.matrix, base.size, word_count, is_weighted)
    if is_weighted:
        for i in range(move_count):
            base.matrix.shifts[moves[i].target] = old.shifts[moves[i].source]
    for i in range(base.size):
        move_bits(
            get_row(&base.matrix, i), get_row(&old, base.candidates[i].row), moves, move_count
        )
        base.candidates[i].row = i
    base.cover = NULL
    return 0


cdef Py_ssize_t plan_moves(
    BitMove* moves, const BitMatrix* matrix, const uint64_t* cover
) noexcept nogil:
    """Fill `moves` so that they pack the columns of `cover`, and return their number.

    A word has a single weight, so each run of equal shifts starts a new target word.
    """
    cdef Py_ssize_t count = 0, word = 0, column = 0, run_stop, first_move, source = 0
    while word < matrix.word_count:
        run_stop = matrix.word_count if matrix.shifts == NULL else word + 1
        while run_stop < matrix.word_count and matrix.shifts[run_stop] == matrix.shifts[word]:
            run_stop += 1
        first_move = count
        for source in range(word, run_stop):
            moves[count] = BitMove(cover[source], 0, source, column >> 6, column & 63)
            column += popcount(cover[source])
            moves[count].carry_mask = -<uint64_t>(column >> 6 == moves[count].target)
            count += cover[source] != 0
        if count > first_move:
            if moves[count - 1].target < (column - 1) >> 6:
                # An empty move stores the bits that overflowed the previous target word.
                moves[count] = BitMove(0, 0, source, column >> 6, 0)
                count += 1
            moves[count - 1].carry_mask = 0
            column = (column + 63) & ~63
        word = run_stop
    return count


cdef inline void move_bits(
    uint64_t* target, const uint64_t* source, const BitMove* moves, Py_ssize_t move_count
) noexcept nogil:
    cdef uint64_t pending = 0, bits
    cdef BitMove move
    cdef Py_ssize_t i
    for i in range(move_count):
        move = moves[i]
        bits = extract_bits(source[move.source], move.mask)
        pending |= bits << move.bit_offset
        target[move.target] = pending
        pending = (pending & move.carry_mask) | (bits >> 1 >> (63 - move.bit_offset))
