cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t

from freeride_plugins.trees.kernels.cells cimport (
    MOMENTS,
    CellKind,
    compute_mean,
    count_cell_rows,
    sum_statistics,
)


cdef enum:
    X_LOG_X_TABLE_SIZE = 16384

# A node of two classes, as a value that a loop can hold in registers.
cdef struct BinaryNode:
    const double* x_log_x_table
    double weight0, weight1, total0, total1

# The sort key of a category, as an exact fraction.
cdef struct Ratio:
    int64_t numerator, denominator


cdef class BaseCriterion:
    # The number of statistics in a histogram cell.
    cdef Py_ssize_t cell_width
    cdef CellKind kind
    # The current node. It has only the `width` statistics that are nonzero in its cell;
    # `cell_indexes` and `node_indexes` map from the node's numbering to the cell's and back.
    cdef Py_ssize_t width
    cdef int32_t[::1] cell_indexes, node_indexes
    cdef int64_t[::1] total
    cdef int64_t row_count
    cdef double weight, loss
    # The rounding error of a loss that is computed directly, and of one computed incrementally.
    cdef double tolerance, incremental_tolerance
    # Regression only: the node's mean as an integer, the weighted sum of the residuals from it,
    # and an upper bound on their squares.
    cdef int64_t center
    cdef double residual_sum, max_gain
    # Classification only. The node's first `class_count` statistics belong to classes. The table
    # is NULL with class weights.
    cdef Py_ssize_t class_count
    cdef object integer_weights
    cdef const double[::1] class_weights
    cdef const double* x_log_x_table
    cdef double[::1] node_weights, scratch
    cdef BinaryNode binary_node


@cython.final
cdef class Gini(BaseCriterion):
    pass


@cython.final
cdef class Entropy(BaseCriterion):
    pass


@cython.final
cdef class SquaredError(BaseCriterion):
    pass


# Every function that takes a `Criterion` is compiled once for each member.
ctypedef fused Criterion:
    Gini
    Entropy
    SquaredError


cdef void set_node(Criterion criterion, const int64_t* cell) noexcept nogil
cdef double compute_side_loss(Criterion criterion, const int64_t* side) noexcept nogil
cdef double compute_split_loss(Criterion criterion, const int64_t* left) noexcept nogil
cdef double compute_prefix_losses(
    Criterion criterion,
    const int64_t* preceding,
    const int32_t* labels,
    const uint32_t* rows,
    Py_ssize_t count,
    double* losses,
) noexcept nogil
cdef double compute_lower_bound(
    Criterion criterion, const int64_t* first_left, const int64_t* last_left
) noexcept nogil
cdef int compare_splits(
    Criterion criterion, const int64_t* left, const int64_t* other_left
) except -2 nogil


cdef inline int64_t count_rows(BaseCriterion criterion, const int64_t* side) noexcept nogil:
    return count_cell_rows(criterion.kind, side, criterion.width)


cdef inline Py_ssize_t count_category_orders(BaseCriterion criterion) noexcept nogil:
    """Return how many orders of categories to try. If one, the best subset is a prefix of it."""
    return 1 if criterion.class_count <= 2 else criterion.class_count


cdef inline Ratio get_category_key(
    BaseCriterion criterion, const int64_t* statistics, Py_ssize_t order
) noexcept nogil:
    """Order number `order` sorts categories by their proportion of that class, or by their mean."""
    if criterion.kind == MOMENTS:
        return Ratio(compute_mean(statistics), 1)
    return Ratio(statistics[order], sum_statistics(statistics, criterion.class_count))
