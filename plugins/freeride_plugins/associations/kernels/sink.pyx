"""Expands reported itemsets into flat buffers of narrow codes, or only counts them.

Rows are written in label order without sorting them. Consecutive reports share most of their
prefix, so each row is an earlier sorted row with one item inserted.
"""

cimport cython
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint64_t

from freeride.reduction.cancel cimport cancelled
from freeride_plugins.associations.kernels.item_codes cimport code_t
from freeride_plugins.associations.kernels.sorted_row cimport (
    VECTOR_BYTES, count_vectors, insert_code, remove_code
)

import numpy as np

cdef enum:
    PADDING_CODES = 2 * VECTOR_BYTES  # rows are read and written in whole vectors
    # A block is the subsets of the extensions whose codes fit in BLOCK_BYTES. Prefixes of LONG_ROW
    # items get no blocks, which bounds the output buffers. Both values determine the row order.
    BLOCK_BYTES = 8
    LONG_ROW = 1024
    MAX_TABULATED = 61  # the maximum number of extensions whose subsets a word can count
    HISTOGRAM_CAPACITY = 4096

cdef extern from * nogil:
    int count_trailing_zeros "__builtin_ctzll"(uint64_t word)

cdef uint8_t[1 << BLOCK_BYTES] subset_sizes = [bin(subset).count("1") for subset in range(256)]
# subsets_below[n][k] is the number of subsets of n items that have fewer than k items.
cdef uint64_t subsets_below[MAX_TABULATED + 1][MAX_TABULATED + 2]


cdef void fill_subsets_below() noexcept:
    cdef int n, k
    for k in range(1, MAX_TABULATED + 2):
        subsets_below[0][k] = 1
    for n in range(1, MAX_TABULATED + 1):
        for k in range(1, MAX_TABULATED + 2):
            subsets_below[n][k] = subsets_below[n - 1][k] + subsets_below[n - 1][k - 1]


fill_subsets_below()


cdef void* get_address(array) except NULL:
    cdef const uint8_t[::1] view = array.view(np.uint8)
    return <void*> &view[0]


cdef class Sink:
    """One thread's sink for a whole pass. Each task uses it in a `with` block."""

    def __init__(self, writer, const int[::1] cancel):
        search, output_codes = writer.search, writer.search.output_codes
        code_count, code_type = len(search.counts), search.code_type
        self.writer, self.cancel = writer, &cancel[0]
        self.min_length, self.max_length = search.min_length, search.max_length
        self.max_tie_length = search.max_length
        if search.max_tie_length is not None:
            self.max_tie_length = min(search.max_tie_length, search.max_length)
        self.included_count, self.code_size = len(output_codes) - code_count, code_type.itemsize
        if search.forbidden.any():
            self.forbidden = <uint8_t*> get_address(search.forbidden)

        prefix = np.empty(code_count, np.int32)
        row = np.full(len(output_codes) + PADDING_CODES, np.iinfo(code_type).max, code_type)
        row[:self.included_count] = np.sort(output_codes[code_count:])
        subset_rows = np.empty(len(row) << (BLOCK_BYTES // self.code_size), code_type)
        self.histogram_array = np.empty(2 * HISTOGRAM_CAPACITY if search.top_k else 1, np.int64)
        self.buffers = output_codes, prefix, row, subset_rows, cancel
        self.output_codes = <int32_t*> get_address(output_codes)
        self.prefix = <int32_t*> get_address(prefix)
        self.row = <char*> get_address(row)
        self.subset_rows = <char*> get_address(subset_rows)
        self.histogram = <int64_t*> get_address(self.histogram_array)

    def __enter__(self):
        read_writer_state(self)
        return self

    def __exit__(self, error_type, error, traceback):
        if error_type is None and self.mode != STOP:
            flush_rows(self)
            flush_counts(self)
            self.writer.finish_task()
        if self.error is not None:
            raise self.error

    @property
    def is_stopping(self):
        """Whether the search must stop, as `report` returns."""
        return should_stop(self)

    def report_rows(self, const int32_t[:, ::1] itemsets, const int64_t[::1] counts):
        """Report each row of `itemsets` with its entry in `counts`."""
        cdef Py_ssize_t row
        if itemsets.shape[0] != counts.shape[0]:
            raise ValueError(f"Got {len(counts)} counts for {len(itemsets)} itemsets.")
        with nogil:
            for row in range(counts.shape[0]):
                if self.report(&itemsets[row, 0], itemsets.shape[1], NULL, 0, counts[row]):
                    break

    def report_subsets(
        self, const int32_t[::1] prefix, const int32_t[::1] extensions, int64_t count
    ):
        """Call `report` from Python."""
        return self.report(&prefix[0], len(prefix), &extensions[0], len(extensions), count)

    cdef bint report(
        self,
        const int32_t* prefix,
        Py_ssize_t prefix_length,
        const int32_t* extensions,
        Py_ssize_t extension_count,
        int64_t count,
    ) noexcept nogil:
        cdef Py_ssize_t max_length = (
            self.max_tie_length if count == self.min_count else self.max_length
        )
        cdef Py_ssize_t min_size = max(self.min_length - prefix_length, 0)
        cdef Py_ssize_t max_size = min(max_length - prefix_length, extension_count)
        cdef uint64_t itemset_count
        if min_size > max_size or count < self.min_count:
            return should_stop(self)
        if has_forbidden_item(self, prefix, prefix_length):
            return should_stop(self)

        if extension_count > MAX_TABULATED:
            flush_counts(self, count, extension_count, min_size, max_size)
        else:
            itemset_count = subsets_below[extension_count][max_size + 1]
            itemset_count -= subsets_below[extension_count][min_size]
            self.pending_count += itemset_count
            if self.mode == HISTOGRAM:
                self.histogram[2 * self.histogram_size] = count
                self.histogram[2 * self.histogram_size + 1] = itemset_count
                self.histogram_size += 1
            if (
                self.pending_count > self.max_pending_count
                or self.histogram_size == HISTOGRAM_CAPACITY
            ):
                flush_counts(self)

        cdef Expansion expansion
        if self.mode == WRITE:
            expansion = Expansion(extensions, max_length, count)
            if self.code_size == 1:
                write(self, <int8_t*> self.row, prefix, prefix_length, extension_count, &expansion)
            elif self.code_size == 2:
                write(self, <int16_t*> self.row, prefix, prefix_length, extension_count, &expansion)
            else:
                write(self, <int32_t*> self.row, prefix, prefix_length, extension_count, &expansion)
        return should_stop(self)


# The arguments of a report that are constant during its expansion.
cdef struct Expansion:
    const int32_t* extensions
    Py_ssize_t max_length
    int64_t count


cdef inline bint should_stop(Sink sink) noexcept nogil:
    return sink.mode == STOP or cancelled(sink.cancel)


cdef inline bint has_forbidden_item(
    Sink sink, const int32_t* items, Py_ssize_t length
) noexcept nogil:
    cdef Py_ssize_t index
    if sink.forbidden != NULL:
        for index in range(length):
            if sink.forbidden[items[index]]:
                return True
    return False


cdef inline void push_item(Sink sink, code_t* row, int32_t item) noexcept nogil:
    sink.prefix[sink.prefix_length] = item
    sink.prefix_length += 1
    cdef size_t byte_count = (sink.included_count + sink.prefix_length) * sizeof(code_t)
    insert_code(<code_t> sink.output_codes[item], row, row, row, count_vectors(byte_count))


cdef inline void truncate_prefix(Sink sink, code_t* row, Py_ssize_t length) noexcept nogil:
    cdef size_t byte_count
    cdef code_t code
    while sink.prefix_length > length:
        byte_count = (sink.included_count + sink.prefix_length) * sizeof(code_t)
        sink.prefix_length -= 1
        code = <code_t> sink.output_codes[sink.prefix[sink.prefix_length]]
        remove_code(code, row, count_vectors(byte_count))


cdef inline void write(
    Sink sink,
    code_t* row,
    const int32_t* prefix,
    Py_ssize_t length,
    Py_ssize_t extension_count,
    const Expansion* expansion,
) noexcept nogil:
    cdef bint is_one_block = (
        extension_count * sizeof(code_t) <= BLOCK_BYTES and sink.min_length <= length < LONG_ROW
    )
    # The next report often replaces only the last item, so that stays out of `row` if possible.
    cdef Py_ssize_t stored_length = length - is_one_block
    cdef Py_ssize_t index, shared = 0, max_shared = min(stored_length, sink.prefix_length)
    while shared < max_shared and prefix[shared] == sink.prefix[shared]:
        shared += 1
    truncate_prefix(sink, row, shared)
    for index in range(shared, stored_length):
        push_item(sink, row, prefix[index])
    if is_one_block:
        write_block(sink, row, prefix[stored_length], extension_count, expansion)
    else:
        expand_prefix(sink, row, extension_count, expansion)


cdef void expand_prefix(
    Sink sink, code_t* row, Py_ssize_t extension_count, const Expansion* expansion
) noexcept nogil:
    """Write the prefix joined with each subset of the extensions that gives an allowed length."""
    cdef Py_ssize_t length = sink.prefix_length
    cdef Py_ssize_t block_size = BLOCK_BYTES // sizeof(code_t) if length < LONG_ROW else 0
    if length == expansion.max_length:
        extension_count = 0
    while extension_count > block_size or length < sink.min_length:
        if length + extension_count < sink.min_length or should_stop(sink):
            return
        extension_count -= 1
        push_item(sink, row, expansion.extensions[extension_count])
        if length + 1 + extension_count == sink.min_length:
            length += 1  # All remaining extensions are needed, so there is no need to recurse.
        else:
            expand_prefix(sink, row, extension_count, expansion)
            truncate_prefix(sink, row, length)
    truncate_prefix(sink, row, length - 1)
    write_block(sink, row, sink.prefix[length - 1], extension_count, expansion)


cdef inline void write_block(
    Sink sink,
    const code_t* row,
    int32_t last_item,
    Py_ssize_t extension_count,
    const Expansion* expansion,
) noexcept nogil:
    """Write the prefix and `last_item` with each subset of at most one block of extensions."""
    cdef Py_ssize_t length = sink.included_count + sink.prefix_length + 1
    cdef Py_ssize_t subset_count = 1 << extension_count
    cdef Py_ssize_t code_count = ((length + extension_count) << extension_count) + PADDING_CODES
    if sink.output.row_count + subset_count > sink.output.row_capacity or (
        sink.output.offsets[sink.output.row_count] + code_count > sink.output.code_capacity
    ):
        if not reserve_output(sink, subset_count, code_count):
            return

    cdef int32_t* offsets = sink.output.offsets + sink.output.row_count
    cdef int64_t* counts = sink.output.counts + sink.output.row_count
    cdef code_t* codes = <code_t*> sink.output.codes
    cdef char* subset_rows = sink.subset_rows
    cdef const int32_t* output_codes = sink.output_codes
    cdef Expansion block = expansion[0]
    cdef Py_ssize_t vector_count = count_vectors((length + extension_count) * sizeof(code_t))
    cdef Py_ssize_t stride = vector_count * VECTOR_BYTES
    cdef Py_ssize_t max_size = block.max_length - sink.prefix_length - 1
    cdef Py_ssize_t subset, row_count = 1, end = offsets[0] + length
    insert_code(
        <code_t> output_codes[last_item], row, subset_rows, codes + offsets[0], vector_count
    )
    offsets[1], counts[0] = end, block.count
    for subset in range(1, subset_count):
        if subset_sizes[subset] > max_size:
            continue
        # Insert the extension of the lowest bit into the row of the other bits.
        insert_code(
            <code_t> output_codes[block.extensions[count_trailing_zeros(subset)]],
            subset_rows + (subset & (subset - 1)) * stride,
            subset_rows + subset * stride,
            codes + end,
            vector_count,
        )
        end += length + subset_sizes[subset]
        counts[row_count] = block.count
        row_count += 1
        offsets[row_count] = end
    sink.output.row_count += row_count


cdef bint reserve_output(Sink sink, Py_ssize_t row_count, Py_ssize_t code_count) noexcept with gil:
    """Flush the output buffers and get new ones of at least this size. Return false on error."""
    try:
        flush_rows(sink)
        offsets, codes, counts = sink.writer.reserve(row_count, code_count)
        sink.output.offsets = <int32_t*> get_address(offsets)
        sink.output.codes = <char*> get_address(codes)
        sink.output.counts = <int64_t*> get_address(counts)
        sink.output.row_capacity = min(len(offsets) - 1, len(counts))
        sink.output.code_capacity = len(codes)
        sink.output.offsets[0] = 0
    except BaseException as error:
        sink.error, sink.mode = error, STOP
    return sink.mode != STOP


cdef int flush_rows(Sink sink) except -1:
    cdef Py_ssize_t row_count = sink.output.row_count
    sink.output.row_count = sink.output.row_capacity = 0
    if row_count:
        sink.writer.commit(row_count, sink.output.offsets[row_count])
    return 0


cdef void flush_counts(
    Sink sink,
    int64_t count=0,
    Py_ssize_t extension_count=0,
    Py_ssize_t min_size=0,
    Py_ssize_t max_size=0,
) noexcept with gil:
    """Tell the writer how many itemsets were found.

    The optional arguments add a report whose number of subsets may overflow a word.
    """
    if sink.mode == STOP:
        return
    try:
        itemset_count = sink.pending_count
        histogram = sink.histogram_array[:2 * sink.histogram_size]
        sink.pending_count = sink.histogram_size = 0
        if extension_count:
            subset_count = count_subsets(extension_count, min_size, max_size)
            itemset_count += subset_count
            histogram = [*histogram, count, min(subset_count, <uint64_t> 1 << MAX_TABULATED)]
        sink.writer.add_counts(itemset_count, histogram)
        read_writer_state(sink)
    except BaseException as error:
        sink.error, sink.mode = error, STOP


cdef int read_writer_state(Sink sink) except -1:
    writer = sink.writer
    sink.mode = HISTOGRAM if writer.search.top_k else WRITE if writer.is_writing else COUNT
    sink.min_count, sink.max_pending_count = writer.min_count, writer.max_pending_count
    return 0


@cython.cdivision(False)
cdef object count_subsets(item_count, min_size, max_size):
    if min_size <= 1 and max_size == item_count:
        return (1 << item_count) - min_size
    total, binomial = 0, int(1)
    for size in range(max_size + 1):
        if size >= min_size:
            total += binomial
        binomial = binomial * (item_count - size) // (size + 1)
    return total
