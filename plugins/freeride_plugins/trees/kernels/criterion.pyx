"""The split criteria: all that the kernels know about the meaning of a histogram cell.

A cell is a vector of int64 statistics, in one of the layouts of `cells.pxd`. A criterion
scores the splits of one node at a time, which `set_node` selects. A split is given by the
statistics of its left side, in the node's numbering.
"""

cimport cython
from libc.float cimport DBL_EPSILON, LDBL_EPSILON
from libc.math cimport fabs, log2, sqrt
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy

from freeride_plugins.trees.kernels.cells cimport (
    CLASS_COUNTS,
    CLASS_WEIGHTS,
    MOMENT_COUNT,
    ROW_COUNT,
    SQUARES,
    WEIGHT,
    CellKind,
    Target,
    compute_mean,
    get_sum,
    get_target,
    int128,
    sum_statistics,
)

import numpy as np


cdef extern from "<math.h>" nogil:
    ctypedef unsigned long long uint128 "unsigned __int128"
    long double log2l(long double x)

cdef enum:
    # Up to this weight of a node, a comparison of two Gini scores fits in 128 bits.
    MAX_WEIGHT_FOR_128_BITS = 1 << 25

cdef double[X_LOG_X_TABLE_SIZE] X_LOG_X_TABLE
cdef Py_ssize_t integer
for integer in range(1, X_LOG_X_TABLE_SIZE):
    X_LOG_X_TABLE[integer] = integer * log2(integer)


cdef class BaseCriterion:
    """`class_weights` are at least 1, and `integer_weights` have exactly the intended ratios."""

    def __init__(self, CellKind kind, Py_ssize_t width, class_weights, integer_weights):
        self.class_weights, self.integer_weights = class_weights, integer_weights
        self.kind, self.cell_width = kind, width
        if len(set(integer_weights)) == 1:
            self.x_log_x_table = X_LOG_X_TABLE
        self.cell_indexes, self.node_indexes = np.tile(np.arange(width, dtype=np.int32), (2, 1))
        self.total = np.empty(width, np.int64)
        self.node_weights, self.scratch = np.empty(width), np.empty(2 * width)


@cython.final
cdef class Gini(BaseCriterion):
    pass


@cython.final
cdef class Entropy(BaseCriterion):
    pass


@cython.final
cdef class SquaredError(BaseCriterion):
    """A side's loss is its squared error less that around the node's mean, so it is negative."""


def compute_means(const int64_t[:, ::1] statistics):
    """Return the fixed-point mean of each cell of MOMENTS, as integer and fractional parts."""
    result = np.empty(len(statistics), np.int64), np.empty(len(statistics))
    cdef int64_t[::1] integers = result[0]
    cdef double[::1] fractions = result[1]
    cdef const int64_t* cell
    cdef Py_ssize_t i
    with nogil:
        for i in range(statistics.shape[0]):
            cell = &statistics[i, 0]
            integers[i] = compute_mean(cell)
            fractions[i] = sum_residuals(cell, integers[i]) / clip_divisor(cell[<int>WEIGHT])
    return result


cdef inline double sum_residuals(const int64_t* side, int64_t center) noexcept nogil:
    """Return the sum of weight * (value - `center`), which is exact until it is rounded."""
    cdef int128 total = get_sum(side) - <int128>center * side[<int>WEIGHT]
    # A direct conversion of 128 bits would be a slow library call.
    return <int64_t>(total >> 52) * 2.0 ** 52 + (<int64_t>total & ((<int64_t>1 << 52) - 1))


cdef inline double bound_squared_error(
    double squares, double total, double weight
) noexcept nogil:
    """Bound from above the squared error of values with these SQUARES, sum and weight."""
    return squares * 2.0 ** 112 * (1 + 64 * DBL_EPSILON) - total * total / clip_divisor(weight)


cdef inline double compute_regression_loss(
    double left_sum, double left_weight, double total, double weight
) noexcept nogil:
    cdef double right_sum = total - left_sum, right_weight = clip_divisor(weight - left_weight)
    left_weight = clip_divisor(left_weight)
    return -(left_sum * left_sum * right_weight + right_sum * right_sum * left_weight) / (
        left_weight * right_weight
    )


cdef void set_regression_node(SquaredError criterion, const int64_t* cell) noexcept nogil:
    memcpy(&criterion.total[0], cell, MOMENT_COUNT * sizeof(int64_t))
    criterion.width, criterion.row_count = MOMENT_COUNT, cell[<int>ROW_COUNT]
    criterion.weight, criterion.center = cell[<int>WEIGHT], compute_mean(cell)
    criterion.residual_sum = sum_residuals(cell, criterion.center)
    criterion.loss = compute_side_loss(criterion, cell)
    criterion.max_gain = bound_squared_error(
        cell[<int>SQUARES], sum_residuals(cell, 0), criterion.weight
    ) - criterion.loss
    criterion.tolerance = criterion.incremental_tolerance = 64 * DBL_EPSILON * criterion.max_gain


cdef double compute_regression_prefix_losses(
    SquaredError criterion,
    const int64_t* preceding,
    const Target* targets,
    const uint32_t* rows,
    Py_ssize_t count,
    double* losses,
) noexcept nogil:
    cdef int64_t center = criterion.center
    cdef double total = criterion.residual_sum, weight = criterion.weight
    cdef double left_sum = sum_residuals(preceding, center), left_weight = preceding[<int>WEIGHT]
    cdef double residual, magnitude = fabs(left_sum) + fabs(total)
    cdef double min_weight = left_weight + targets[rows[0]].weight
    cdef Target target
    cdef Py_ssize_t i
    for i in range(count):
        target = targets[rows[i]]
        residual = <double>(target.value - center) * target.weight
        left_sum += residual
        magnitude += fabs(residual)
        left_weight += target.weight
        losses[i] = compute_regression_loss(left_sum, left_weight, total, weight)
    # The rounding error of a sum, divided by the square root of the lightest side's weight.
    cdef double error = (count + 8) * DBL_EPSILON * magnitude
    error /= sqrt(clip_divisor(min(min_weight, weight - left_weight)))
    return criterion.tolerance + 2 * error * (2 * sqrt(criterion.max_gain) + error)


cdef double bound_regression_loss(
    SquaredError criterion, const int64_t* first_left, const int64_t* last_left
) noexcept nogil:
    """Bound the loss within an interval by the corners of a parallelogram, as the loss is concave.

    The sum of a prefix of the interval differs from its weight times the interval's mean by at
    most sqrt(weight * squared error) / 2 of the interval.
    """
    cdef int64_t interval[MOMENT_COUNT]
    cdef double bound = 0, radius, left_sum
    cdef double weight = criterion.weight, total = criterion.residual_sum
    cdef const int64_t* left
    cdef Py_ssize_t i
    if not first_left[<int>WEIGHT] or last_left[<int>WEIGHT] == weight:
        return -criterion.max_gain - criterion.tolerance
    for i in range(MOMENT_COUNT):
        interval[i] = last_left[i] - first_left[i]
    radius = bound_squared_error(
        interval[<int>SQUARES], sum_residuals(interval, 0), interval[<int>WEIGHT]
    )
    radius = sqrt(interval[<int>WEIGHT] * radius) / 2
    for i in range(2):
        left = last_left if i else first_left
        left_sum = sum_residuals(left, criterion.center)
        bound = min(
            bound,
            compute_regression_loss(left_sum - radius, left[<int>WEIGHT], total, weight),
            compute_regression_loss(left_sum + radius, left[<int>WEIGHT], total, weight),
        )
    return bound * (1 + 64 * DBL_EPSILON) - criterion.tolerance


cdef long double compute_long_gain(SquaredError criterion, const int64_t* left) noexcept nogil:
    cdef int128 center = criterion.center
    cdef int64_t left_weight = left[<int>WEIGHT]
    cdef int64_t right_weight = criterion.total[<int>WEIGHT] - left_weight
    cdef long double left_sum = get_sum(left) - center * left_weight
    cdef long double right_sum = (
        get_sum(&criterion.total[0]) - get_sum(left) - center * right_weight
    )
    cdef long double difference = left_sum * right_weight - right_sum * left_weight
    return difference * difference / (<long double>left_weight * right_weight)


# The running sums of one side of a split. `terms` sums x log x over the weighted class counts or,
# for Gini, their pairwise products.
cdef struct SideSums:
    const double* x_log_x_table
    double weight, terms


cdef inline double compute_x_log_x(const double* table, double x) noexcept nogil:
    if table != NULL and x < X_LOG_X_TABLE_SIZE:
        return table[<Py_ssize_t>x]
    return x * log2(x) if x > 0 else 0


cdef inline double clip_divisor(double weight) noexcept nogil:
    """No row weighs less than 1, so this changes only the weight of an empty side."""
    return weight if weight > 1 else 1


cdef inline SideSums add_class(Criterion criterion, SideSums sums, double added) noexcept nogil:
    """Return `sums` with a new class of weight `added`."""
    if Criterion is Entropy:
        sums.terms += compute_x_log_x(sums.x_log_x_table, added)
    else:
        sums.terms += added * sums.weight
    sums.weight += added
    return sums


cdef inline SideSums add_to_class(
    Criterion criterion, SideSums sums, double current, double added
) noexcept nogil:
    """Return `sums` with `added` more weight in a class whose weight is `current`."""
    cdef const double* table = sums.x_log_x_table
    if Criterion is Entropy:
        sums.terms += compute_x_log_x(table, current + added) - compute_x_log_x(table, current)
    else:
        sums.terms += added * (sums.weight - current)
    sums.weight += added
    return sums


cdef inline SideSums sum_side(Criterion criterion, const int64_t* side) noexcept nogil:
    cdef SideSums sums = SideSums(criterion.x_log_x_table, 0, 0)
    cdef Py_ssize_t c
    for c in range(criterion.class_count):
        sums = add_class(criterion, sums, side[c] * criterion.node_weights[c])
    return sums


cdef inline double compute_loss(Criterion criterion, SideSums sums) noexcept nogil:
    if Criterion is Entropy:
        return compute_x_log_x(sums.x_log_x_table, sums.weight) - sums.terms
    else:
        return 2 * sums.terms / clip_divisor(sums.weight)


cdef inline double compute_binary_loss(
    Criterion criterion, BinaryNode node, double left0, double left1
) noexcept nogil:
    cdef double a = left0 * node.weight0, c = (node.total0 - left0) * node.weight0
    cdef double b = left1 * node.weight1, d = (node.total1 - left1) * node.weight1
    cdef const double* table = node.x_log_x_table
    cdef double left, right
    if Criterion is Entropy:
        left = compute_x_log_x(table, a + b) - compute_x_log_x(table, a) - compute_x_log_x(table, b)
        right = compute_x_log_x(table, c + d) - compute_x_log_x(table, c)
        return left + (right - compute_x_log_x(table, d))
    else:
        left, right = clip_divisor(a + b), clip_divisor(c + d)
        return 2 * (a * b * right + c * d * left) / (left * right)


cdef void set_node(Criterion criterion, const int64_t* cell) noexcept nogil:
    """Make the node whose statistics are `cell` the current one."""
    if Criterion is SquaredError:
        set_regression_node(criterion, cell)
    else:
        set_class_node(criterion, cell)


cdef inline void set_class_node(Criterion criterion, const int64_t* cell) noexcept nogil:
    cdef Py_ssize_t c, width = 0, has_row_count = criterion.kind == CLASS_WEIGHTS
    cdef int64_t* total = &criterion.total[0]
    cdef double* weights = &criterion.node_weights[0]
    for c in range(criterion.cell_width - has_row_count):
        if cell[c]:
            criterion.cell_indexes[width], criterion.node_indexes[c] = c, width
            total[width], weights[width] = cell[c], criterion.class_weights[c]
            width += 1
    if has_row_count:
        c = criterion.cell_width - 1
        criterion.cell_indexes[width], total[width] = c, cell[c]
    criterion.class_count, criterion.width = width, width + has_row_count
    criterion.row_count = count_rows(criterion, total)
    if width == 2:
        criterion.binary_node = BinaryNode(
            criterion.x_log_x_table, weights[0], weights[1], total[0], total[1]
        )
    cdef SideSums sums = sum_side(criterion, total)
    criterion.weight, criterion.loss = sums.weight, compute_loss(criterion, sums)
    cdef double relative_error = 8 * (width + 2) * DBL_EPSILON, max_term = sums.weight
    if Criterion is Entropy:
        max_term += compute_x_log_x(sums.x_log_x_table, sums.weight)
        criterion.tolerance = relative_error * max_term
    else:
        criterion.tolerance = relative_error * criterion.loss
    criterion.incremental_tolerance = (
        criterion.tolerance if width == 2 else 32 * relative_error * max_term
    )


cdef double compute_side_loss(Criterion criterion, const int64_t* side) noexcept nogil:
    cdef double total
    if Criterion is SquaredError:
        total = sum_residuals(side, criterion.center)
        return -total * total / clip_divisor(side[<int>WEIGHT])
    else:
        return compute_loss(criterion, sum_side(criterion, side))


cdef double compute_split_loss(Criterion criterion, const int64_t* left) noexcept nogil:
    if Criterion is SquaredError:
        return compute_regression_loss(
            sum_residuals(left, criterion.center),
            left[<int>WEIGHT],
            criterion.residual_sum,
            criterion.weight,
        )
    if criterion.class_count == 2:
        return compute_binary_loss(criterion, criterion.binary_node, left[0], left[1])
    cdef int64_t* right = <int64_t*>&criterion.scratch[0]
    cdef Py_ssize_t c
    for c in range(criterion.class_count):
        right[c] = criterion.total[c] - left[c]
    return compute_side_loss(criterion, left) + compute_side_loss(criterion, right)


cdef double compute_prefix_losses(
    Criterion criterion,
    const int64_t* preceding,
    const int32_t* labels,
    const uint32_t* rows,
    Py_ssize_t count,
    double* losses,
) noexcept nogil:
    """Set `losses[i]` to the loss of the split whose left side is `preceding` and `rows[:i + 1]`.

    Return a bound on the rounding error. Each side of a node of many classes is accumulated from
    its far end, since subtracting rows would lose precision.
    """
    if Criterion is SquaredError:
        return compute_regression_prefix_losses(
            criterion, preceding, <const Target*>labels, rows, count, losses
        )
    cdef BinaryNode node = criterion.binary_node
    cdef CellKind kind = criterion.kind
    cdef Py_ssize_t i, c
    cdef int64_t positive, weight
    cdef Target target
    if criterion.class_count == 2:
        positive, weight = preceding[1], preceding[0] + preceding[1]
        if kind == CLASS_COUNTS:
            for i in range(count):
                positive += labels[rows[i]]
                losses[i] = compute_binary_loss(
                    criterion, node, weight + i + 1 - positive, positive
                )
        else:
            for i in range(count):
                target = (<const Target*>labels)[rows[i]]
                weight += target.weight
                positive += target.weight & -target.value
                losses[i] = compute_binary_loss(criterion, node, weight - positive, positive)
        return criterion.incremental_tolerance
    cdef const double* weights = &criterion.node_weights[0]
    cdef int64_t* side = <int64_t*>&criterion.scratch[0]
    memcpy(side, preceding, criterion.class_count * sizeof(int64_t))
    cdef SideSums sums = sum_side(criterion, side)
    for i in range(count):
        target = get_target(kind, labels, rows[i])
        c = target.value
        sums = add_to_class(criterion, sums, side[c] * weights[c], target.weight * weights[c])
        side[c] += target.weight
        losses[i] = compute_loss(criterion, sums)
    for c in range(criterion.class_count):
        side[c] = criterion.total[c] - side[c]
    sums = sum_side(criterion, side)
    for i in range(count - 1, -1, -1):
        losses[i] += compute_loss(criterion, sums)
        target = get_target(kind, labels, rows[i])
        c = target.value
        sums = add_to_class(criterion, sums, side[c] * weights[c], target.weight * weights[c])
        side[c] += target.weight
    return criterion.incremental_tolerance


cdef double compute_lower_bound(
    Criterion criterion, const int64_t* first_left, const int64_t* last_left
) noexcept nogil:
    """Bound the loss of every split whose left side lies between `first_left` and `last_left`.

    The loss is concave, so for two classes its minimum is at a corner. More classes have too many
    corners. There, each side's loss lies above the plane through the losses that it would have if
    all rows of the interval joined it as one class, and the planes are minimized class by class.
    """
    if Criterion is SquaredError:
        return bound_regression_loss(criterion, first_left, last_left)
    cdef BinaryNode node = criterion.binary_node
    if criterion.class_count == 2:
        return min(
            min(
                compute_binary_loss(criterion, node, first_left[0], first_left[1]),
                compute_binary_loss(criterion, node, last_left[0], first_left[1]),
            ),
            min(
                compute_binary_loss(criterion, node, first_left[0], last_left[1]),
                compute_binary_loss(criterion, node, last_left[0], last_left[1]),
            ),
        ) - criterion.incremental_tolerance
    cdef const double* weights = &criterion.node_weights[0]
    cdef double* left = &criterion.scratch[0]
    cdef double* right = left + criterion.class_count
    cdef SideSums left_sums = SideSums(criterion.x_log_x_table, 0, 0), right_sums = left_sums
    cdef double interval_weight = 0, increase = 0
    cdef Py_ssize_t c
    for c in range(criterion.class_count):
        left[c] = first_left[c] * weights[c]
        right[c] = (criterion.total[c] - last_left[c]) * weights[c]
        interval_weight += (last_left[c] - first_left[c]) * weights[c]
        left_sums = add_class(criterion, left_sums, left[c])
        right_sums = add_class(criterion, right_sums, right[c])
    cdef double left_loss = compute_loss(criterion, left_sums)
    cdef double right_loss = compute_loss(criterion, right_sums)
    cdef SideSums full_left, full_right
    for c in range(criterion.class_count):
        if last_left[c] > first_left[c]:
            full_left = add_to_class(criterion, left_sums, left[c], interval_weight)
            full_right = add_to_class(criterion, right_sums, right[c], interval_weight)
            increase += (last_left[c] - first_left[c]) * weights[c] * min(
                compute_loss(criterion, full_left) - left_loss,
                compute_loss(criterion, full_right) - right_loss,
            )
    increase /= clip_divisor(interval_weight)
    return left_loss + right_loss + increase - criterion.incremental_tolerance


cdef int compare_splits(
    Criterion criterion, const int64_t* left, const int64_t* other_left
) except -2 nogil:
    """Return the sign of the first split's loss minus the other's.

    Gini is compared exactly, and the others in extended precision.
    """
    cdef bint is_equal = True, is_mirrored = True
    cdef Py_ssize_t c
    cdef long double difference, tolerance
    cdef uint128 score, other_score
    for c in range(criterion.width):
        is_equal &= left[c] == other_left[c]
        is_mirrored &= left[c] == criterion.total[c] - other_left[c]
    if is_equal or is_mirrored:
        return 0
    if Criterion is Entropy:
        difference = compute_long_entropy(criterion, left)
        difference -= compute_long_entropy(criterion, other_left)
        tolerance = criterion.tolerance * (LDBL_EPSILON / DBL_EPSILON)
        return (difference > tolerance) - (difference < -tolerance)
    elif Criterion is SquaredError:
        difference = compute_long_gain(criterion, other_left)
        tolerance = 16 * LDBL_EPSILON * difference
        difference -= compute_long_gain(criterion, left)
        return (difference > tolerance) - (difference < -tolerance)
    else:
        if criterion.x_log_x_table != NULL and criterion.weight <= MAX_WEIGHT_FOR_128_BITS:
            score = compute_gini_score(criterion, left) * multiply_sizes(criterion, other_left)
            other_score = compute_gini_score(criterion, other_left)
            other_score *= multiply_sizes(criterion, left)
            return (score < other_score) - (score > other_score)
        with gil:
            return compare_gini_fractions(criterion, left, other_left)


cdef uint128 compute_gini_score(Gini gini, const int64_t* left) noexcept nogil:
    """Return the node's weight minus the loss, times `multiply_sizes`. Ignores class weights."""
    cdef int64_t left_squares = 0, right_squares = 0
    cdef int64_t left_count = sum_statistics(left, gini.class_count)
    cdef Py_ssize_t c
    for c in range(gini.class_count):
        left_squares += left[c] * left[c]
        right_squares += (gini.total[c] - left[c]) * (gini.total[c] - left[c])
    return (
        <uint128>left_squares * <uint128>(<int64_t>gini.weight - left_count)
        + <uint128>right_squares * left_count
    )


cdef inline uint128 multiply_sizes(Gini gini, const int64_t* left) noexcept nogil:
    cdef int64_t left_count = sum_statistics(left, gini.class_count)
    return left_count * (<int64_t>gini.weight - left_count)


cdef int compare_gini_fractions(
    Gini gini, const int64_t* left, const int64_t* other_left
) except -2:
    numerator, denominator = compute_gini_fraction(gini, left)
    other_numerator, other_denominator = compute_gini_fraction(gini, other_left)
    difference = other_numerator * denominator - numerator * other_denominator
    return (difference > 0) - (difference < 0)


cdef tuple compute_gini_fraction(Gini gini, const int64_t* left):
    """Return the node's weight minus the loss, as a fraction of Python integers."""
    cdef object left_weight = 0, right_weight = 0, left_squares = 0, right_squares = 0
    cdef Py_ssize_t c
    for c in range(gini.class_count):
        weight = gini.integer_weights[gini.cell_indexes[c]]
        on_left, on_right = weight * left[c], weight * (gini.total[c] - left[c])
        left_weight, left_squares = left_weight + on_left, left_squares + on_left * on_left
        right_weight, right_squares = right_weight + on_right, right_squares + on_right * on_right
    return left_squares * right_weight + right_squares * left_weight, left_weight * right_weight


cdef long double compute_long_entropy(Entropy entropy, const int64_t* left) noexcept nogil:
    cdef long double on_left, on_right, left_weight = 0, right_weight = 0, terms = 0
    cdef Py_ssize_t c
    for c in range(entropy.class_count):
        on_left = <long double>left[c] * entropy.node_weights[c]
        on_right = <long double>(entropy.total[c] - left[c]) * entropy.node_weights[c]
        left_weight += on_left
        right_weight += on_right
        terms += compute_long_x_log_x(on_left) + compute_long_x_log_x(on_right)
    return compute_long_x_log_x(left_weight) + compute_long_x_log_x(right_weight) - terms


cdef inline long double compute_long_x_log_x(long double x) noexcept nogil:
    return x * log2l(x) if x > 1 else 0
