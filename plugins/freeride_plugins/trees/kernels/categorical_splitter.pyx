"""Finds the best subset split of an unordered categorical column.

A group is the node's rows of one category, or those without a category. Missing values always end
up on the right, or else the larger side does, so that every value outside the subset goes one way.
"""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from freeride_plugins.trees.kernels.buffer cimport Buffer
from freeride_plugins.trees.kernels.cells cimport (
    CLASS_COUNTS,
    MOMENTS,
    WEIGHT,
    int128,
    sum_statistics,
)
from freeride_plugins.trees.kernels.columns cimport encode_float
from freeride_plugins.trees.kernels.criterion cimport (
    BaseCriterion,
    Criterion,
    Ratio,
    compute_side_loss,
    compute_split_loss,
    count_category_orders,
    count_rows,
    get_category_key,
)
from freeride_plugins.trees.kernels.sorting cimport sort_rows
from freeride_plugins.trees.kernels.tracker cimport MISSING_RIGHT, BestSplitTracker, has_valid_sizes


cdef enum:
    MAX_KNAPSACK_CELLS = 1 << 27
    MAX_INSERTION_SORT_COUNT = 32
    BY_DESCENDING_SIZE = -1


@cython.final
cdef class CategoricalSplitter:
    def __init__(self, BestSplitTracker tracker):
        self.tracker, self.codes, self.statistics = tracker, Buffer(), Buffer()
        self.memory, self.knapsack = Buffer(), Buffer()

    cdef void clear_groups(self, Py_ssize_t width) noexcept nogil:
        self.codes.size = self.statistics.size = self.group_count = 0
        self.width = width

    cdef int add_empty_group(self, int32_t code) except -1 nogil:
        """Codes must ascend, except that -1 for missing values comes last."""
        cdef size_t nbytes = self.width * sizeof(int64_t)
        (<int32_t*>self.codes.extend(sizeof(int32_t)))[0] = code
        memset(self.statistics.extend(nbytes), 0, nbytes)
        self.group_count += 1
        return 0

    cdef int load_groups(
        self, BaseCriterion criterion, const int64_t* cells, Py_ssize_t cell_count, bint is_compact
    ) except -1 nogil:
        """Load the non-empty `cells`. If `is_compact`, they have the node's numbering already."""
        cdef Py_ssize_t cell, c, width = criterion.width, group_count = 0
        cdef Py_ssize_t stride = width if is_compact else criterion.cell_width
        cdef int32_t* codes = <int32_t*>self.codes.reserve(4 * cell_count)
        cdef int64_t* output = <int64_t*>self.statistics.reserve(8 * cell_count * width)
        cdef int64_t nonzero_bits
        for cell in range(cell_count):
            codes[group_count], nonzero_bits = cell if cell < cell_count - 1 else -1, 0
            for c in range(width):
                output[group_count * width + c] = cells[
                    c if is_compact else criterion.cell_indexes[c]
                ]
                nonzero_bits |= output[group_count * width + c]
            group_count += nonzero_bits != 0
            cells += stride
        self.group_count, self.width = group_count, width
        return 0

    cdef int search_groups(self, Criterion criterion, Py_ssize_t column) except -1 nogil:
        cdef Py_ssize_t i, group_count = self.group_count
        cdef Py_ssize_t order_count = count_category_orders(criterion)
        cdef double lower_bound = -8 * criterion.incremental_tolerance
        if group_count < 2:
            return 0
        # No binary split is better than separating all groups.
        for i in range(group_count):
            lower_bound += compute_side_loss(criterion, self.get_statistics(i))
        if lower_bound - fabs(lower_bound) * group_count * DBL_EPSILON > self.tracker.max_loss:
            return 0
        self.column = column
        self.left = <int64_t*>self.memory.reserve(
            16 * self.width + group_count * (sizeof(SortedGroup) + 3 * 8 + 4 + 1)
        )
        self.right = self.left + self.width
        self.sorted_groups = <SortedGroup*>(self.right + self.width)
        self.keys = <uint64_t*>(self.sorted_groups + group_count)
        self.order = <uint32_t*>(self.keys + 3 * group_count)
        self.goes_left = <uint8_t*>(self.order + group_count)
        if order_count == 1:
            # The best subset is a prefix, unless `min_leaf` excludes that prefix.
            if self.search_prefixes(criterion, 0):
                if group_count <= MAX_EXHAUSTIVE_GROUPS:
                    self.search_all_subsets(criterion)
                elif (
                    criterion.kind == CLASS_COUNTS
                    and criterion.row_count <= MAX_KNAPSACK_CELLS // group_count
                ):
                    self.search_knapsack(criterion)
        elif group_count <= MAX_EXHAUSTIVE_GROUPS:
            self.search_all_subsets(criterion)
        else:
            for i in range(order_count):
                self.search_prefixes(criterion, i)
        if self.tracker.has_split and self.tracker.best.column == column:
            self.write_best_subset(criterion)
        return 0

    cdef int64_t* get_statistics(self, Py_ssize_t group) noexcept nogil:
        return <int64_t*>self.statistics.data + group * self.width

    cdef void sort_groups(self, BaseCriterion criterion, Py_ssize_t order) noexcept nogil:
        """Fill `sorted_groups` in one of the criterion's orders, or BY_DESCENDING_SIZE."""
        cdef SortedGroup* output = self.sorted_groups
        cdef SortedGroup entry
        cdef Ratio key
        cdef Py_ssize_t i, j, count = self.group_count
        cdef bint is_presorted = count > MAX_INSERTION_SORT_COUNT
        if is_presorted:
            # Sorting by rounded keys leaves almost nothing to the exact insertion sort below.
            for i in range(count):
                key = get_category_key(criterion, self.get_statistics(i), order)
                self.order[i] = i
                self.keys[i] = encode_float(<double>key.numerator / key.denominator)
            sort_rows(self.keys, self.order, count, self.keys + count, self.keys + 2 * count)
        for i in range(count):
            entry.group = self.order[i] if is_presorted else i
            entry.row_count = count_rows(criterion, self.get_statistics(entry.group))
            if order == BY_DESCENDING_SIZE:
                entry.key = Ratio(1, entry.row_count)
            else:
                entry.key = get_category_key(criterion, self.get_statistics(entry.group), order)
            j = i
            while j and is_less(entry, output[j - 1]):
                output[j] = output[j - 1]
                j -= 1
            output[j] = entry

    cdef int search_prefixes(self, Criterion criterion, Py_ssize_t order) except -1 nogil:
        """Return whether `min_leaf` excluded a prefix that might have been the best split."""
        cdef Py_ssize_t i, best_index = -1
        cdef int64_t left_count = 0
        cdef double excluded_loss = criterion.loss + criterion.incremental_tolerance
        cdef bint has_excluded = False
        self.sort_groups(criterion, order)
        memset(self.left, 0, self.width * sizeof(int64_t))
        for i in range(self.group_count - 1):
            add_scaled(self.left, self.get_statistics(self.sorted_groups[i].group), self.width, 1)
            left_count += self.sorted_groups[i].row_count
            if not has_valid_sizes(self.tracker, left_count):
                has_excluded = True
                excluded_loss = min(excluded_loss, compute_split_loss(criterion, self.left))
            elif self.tracker.submit_split(
                criterion, self.left, self.column, order * self.group_count + i, MISSING_RIGHT
            ):
                best_index = i
        if best_index >= 0:
            for i in range(self.group_count):
                self.goes_left[self.sorted_groups[i].group] = i <= best_index
        return has_excluded and excluded_loss <= self.tracker.max_loss

    cdef int search_all_subsets(self, Criterion criterion) except -1 nogil:
        """Branch and bound: a side's loss is at least the sum of the losses of its parts."""
        cdef Py_ssize_t i
        self.sort_groups(criterion, BY_DESCENDING_SIZE)
        self.suffix_losses[self.group_count] = 0
        for i in range(self.group_count - 1, 0, -1):
            self.suffix_losses[i] = self.suffix_losses[i + 1] + compute_side_loss(
                criterion, self.get_statistics(self.sorted_groups[i].group)
            )
        memset(self.left, 0, 2 * self.width * sizeof(int64_t))
        add_scaled(self.left, self.get_statistics(self.sorted_groups[0].group), self.width, 1)
        return self.search_branch(criterion, 1, 1, compute_side_loss(criterion, self.left), 0)

    cdef int search_branch(
        self,
        Criterion criterion,
        Py_ssize_t depth,
        int64_t left_mask,
        double left_loss,
        double right_loss,
    ) except -1 nogil:
        """Assign the groups from `depth` on. `left_mask` has a bit for each earlier left group."""
        cdef Py_ssize_t i, width = self.width
        cdef double loss = left_loss + right_loss + self.suffix_losses[depth]
        if loss - 8 * criterion.incremental_tolerance > self.tracker.max_loss:
            return 0
        if depth == self.group_count:
            if self.tracker.submit_split(
                criterion, self.left, self.column, self.group_count + left_mask, MISSING_RIGHT
            ):
                for i in range(self.group_count):
                    self.goes_left[self.sorted_groups[i].group] = left_mask >> i & 1
            return 0
        cdef const int64_t* statistics = self.get_statistics(self.sorted_groups[depth].group)
        add_scaled(self.right, statistics, width, 1)
        loss = compute_side_loss(criterion, self.right)
        self.search_branch(criterion, depth + 1, left_mask, left_loss, loss)
        add_scaled(self.right, statistics, width, -1)
        add_scaled(self.left, statistics, width, 1)
        loss = compute_side_loss(criterion, self.left)
        self.search_branch(criterion, depth + 1, left_mask | 1 << depth, loss, right_loss)
        add_scaled(self.left, statistics, width, -1)
        return 0

    cdef int search_knapsack(self, Criterion criterion) except -1 nogil:
        """Search a node of two classes by dynamic programming over the left side's row count.

        Among the subsets of one size, the best has the maximum or minimum count of class 0. One
        with the minimum is the complement of one with the maximum.
        """
        cdef Py_ssize_t i, size, group_size, base_count, max_size = 0, best_size = 0
        cdef Py_ssize_t row_count = criterion.row_count, stride = row_count // 8 + 1
        cdef int32_t* max_counts = <int32_t*>self.knapsack.reserve(
            4 * (row_count + 1) + self.group_count * stride
        )
        cdef uint8_t* choice_bits = <uint8_t*>(max_counts + row_count + 1)
        cdef SortedGroup entry
        memset(choice_bits, 0, self.group_count * stride)
        memset(max_counts, 0xFF, 4 * (row_count + 1))
        max_counts[0] = 0
        for i in range(self.group_count):
            entry = self.sorted_groups[i]
            group_size = entry.row_count
            max_size += group_size
            for size in range(max_size, group_size - 1, -1):
                base_count = max_counts[size - group_size]
                if base_count >= 0 and base_count + entry.key.numerator > max_counts[size]:
                    max_counts[size] = base_count + entry.key.numerator
                    choice_bits[i * stride + size // 8] |= 1 << size % 8
        for size in range(1, row_count):
            self.left[0], self.left[1] = max_counts[size], size - max_counts[size]
            if max_counts[size] >= 0 and self.tracker.submit_split(
                criterion, self.left, self.column, self.group_count + size, MISSING_RIGHT
            ):
                best_size = size
        if best_size:
            size = best_size
            for i in range(self.group_count - 1, -1, -1):
                entry = self.sorted_groups[i]
                self.goes_left[entry.group] = choice_bits[i * stride + size // 8] >> size % 8 & 1
                size -= entry.row_count * self.goes_left[entry.group]
        return 0

    cdef int write_best_subset(self, BaseCriterion criterion) except -1 nogil:
        cdef const int32_t* codes = <const int32_t*>self.codes.data
        cdef int32_t* subset = <int32_t*>self.tracker.best_subset.reserve(4 * self.group_count)
        cdef int64_t* left = &self.tracker.best_left[0]
        cdef int64_t size_difference = 2 * sum_row_weights(criterion, left)
        size_difference -= sum_row_weights(criterion, &criterion.total[0])
        cdef Py_ssize_t i, size = 0
        cdef bint swaps = size_difference > 0 or (size_difference == 0 and not self.goes_left[0])
        if codes[self.group_count - 1] < 0:
            swaps = self.goes_left[self.group_count - 1]
        for i in range(self.group_count):
            subset[size] = codes[i]
            size += self.goes_left[i] != swaps
        self.tracker.best.subset_size = size
        if swaps:
            for i in range(self.width):
                left[i] = criterion.total[i] - left[i]
        return 0


cdef inline int64_t sum_row_weights(BaseCriterion criterion, const int64_t* side) noexcept nogil:
    if criterion.kind == MOMENTS:
        return side[<int>WEIGHT]
    return sum_statistics(side, criterion.class_count)


cdef inline void add_scaled(
    int64_t* side, const int64_t* statistics, Py_ssize_t width, int64_t factor
) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(width):
        side[c] += factor * statistics[c]


cdef inline bint is_less(SortedGroup entry, SortedGroup other) noexcept nogil:
    cdef int128 difference = <int128>entry.key.numerator * other.key.denominator
    difference -= <int128>other.key.numerator * entry.key.denominator
    return difference < 0 if difference else entry.group < other.group
