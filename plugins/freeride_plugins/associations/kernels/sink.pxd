"""The interface through which a search kernel reports itemsets.

    with search.sink(into) as sink:        # in local_reduce
        mine(..., sink)

    if sink.report(prefix, prefix_length, extensions, extension_count, count):  # without the GIL
        return                                                                  # stop the search

`report` stands for the union of `prefix` with each subset of its perfect `extensions`. Both may be
in any order. It applies the length limits and skips the empty set, so a kernel prunes only to save
time. After an error, such as too many results, it returns true, and the `with` block raises the
error when it ends.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t


cdef enum Mode:
    WRITE
    COUNT
    HISTOGRAM
    STOP

cdef struct OutputBuffers:
    int32_t* offsets
    char* codes
    int64_t* counts
    Py_ssize_t row_count
    Py_ssize_t row_capacity
    Py_ssize_t code_capacity


cdef class Sink:
    # The current minimum count. It rises during a top-k search, and a kernel may prune by it.
    cdef readonly int64_t min_count

    cdef Mode mode
    cdef const int* cancel
    # The length limits do not count the included items, which the sink adds to every itemset.
    cdef Py_ssize_t min_length, max_length, max_tie_length, included_count
    cdef int code_size
    cdef const uint8_t* forbidden
    cdef const int32_t* output_codes

    # The last prefix, as reported. `row` holds its output codes and the included ones, ascending.
    cdef int32_t* prefix
    cdef Py_ssize_t prefix_length
    cdef char* row
    cdef char* subset_rows  # scratch for `write_block`
    cdef OutputBuffers output

    cdef int64_t* histogram  # pairs of a count and the number of itemsets that have it
    cdef Py_ssize_t histogram_size
    # The number of itemsets that the writer has not been told of, and the number at which it is.
    cdef uint64_t pending_count, max_pending_count
    cdef object writer, error, histogram_array, buffers

    cdef bint report(
        self,
        const int32_t* prefix,
        Py_ssize_t prefix_length,
        const int32_t* extensions,
        Py_ssize_t extension_count,
        int64_t count,
    ) noexcept nogil
