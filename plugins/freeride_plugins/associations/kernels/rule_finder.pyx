"""Splits itemsets into rules.

Moving an item from the antecedent to the consequent cannot raise the confidence. So consequents
grow one item at a time, and only by the items that passed at the previous level. A side of a rule
is a bit mask over the indexes of its itemset.
"""

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free, realloc

from freeride.reduction.cancel cimport cancelled
from freeride_plugins.associations.kernels.fisher cimport compute_p_value
from freeride_plugins.associations.kernels.item_codes cimport code_t
from freeride_plugins.associations.kernels.itemset_table cimport (
    CountTable, ItemsetView, Table, find_slot, get_view
)

import numpy as np

from freeride.errors import InputError, UsageError

cdef extern from * nogil:
    ctypedef long long int128 "__int128"
    ctypedef unsigned long long uint128 "unsigned __int128"
    int count_trailing_zeros "__builtin_ctzll"(uint64_t bits)
    int count_bits "__builtin_popcountll"(uint64_t bits)

# The flags of an item: the sides on which it is allowed, and whether every rule must contain it.
cpdef enum:
    IN_ANTECEDENT = 1
    IN_CONSEQUENT = 2
    REQUIRED = 4

cdef enum:
    MAX_LENGTH = 63

cdef struct Threshold:
    # A ratio passes if it is at least numerator / denominator, or above it if `is_strict`.
    uint64_t numerator
    uint64_t denominator
    bint is_strict

cdef struct Criteria:
    int64_t basket_count
    int64_t min_count
    Py_ssize_t min_length
    Py_ssize_t max_length
    Py_ssize_t max_tie_length  # for rules whose count equals `min_count`
    Py_ssize_t max_consequent_length
    Py_ssize_t required_item_count
    Threshold confidence
    Threshold lift
    double max_p
    bint non_redundant
    bint validates_subsets

cdef struct Rule:
    int64_t row
    uint64_t consequent
    int64_t antecedent_count
    int64_t consequent_count

cdef struct Itemset:
    int64_t row
    int64_t count
    int64_t max_antecedent_count
    uint64_t mask
    uint64_t hash
    uint64_t item_keys[MAX_LENGTH]


cdef inline uint64_t get_bit(int index) noexcept nogil:
    return (<uint64_t> 1) << index


cdef class RuleFinder:
    """One thread's rule search, given the counts of the subsets."""

    # For suggestions after an empty result: the maximum confidence, the maximum lift among the
    # confident rules, and the minimum p among the rules that passed all other criteria.
    cdef readonly double max_confidence, max_lift, min_p
    cdef ItemsetView itemsets
    cdef Table table
    cdef Criteria criteria
    cdef const uint8_t* item_flags
    cdef const int* cancel
    cdef Itemset itemset
    cdef Rule* rules
    cdef Py_ssize_t size, capacity, rule_count
    cdef bint stores_rules
    cdef bint counts_in_bulk  # without visiting each rule
    cdef bint is_out_of_memory, has_long_itemset, has_invalid_subset
    cdef object buffers, block

    def __init__(self, const uint8_t[::1] item_flags, Criteria criteria, const int[::1] cancel):
        self.buffers, self.criteria = (item_flags, cancel), criteria
        self.item_flags, self.cancel = &item_flags[0], &cancel[0]
        self.min_p = 1

    def __dealloc__(self):
        free(self.rules)

    def set_itemsets(self, itemsets, CountTable subset_counts not None):
        self.block = itemsets, subset_counts
        self.itemsets, self.table = get_view(itemsets), subset_counts.table

    def count_rules(self):
        """Return the number of rules of each itemset."""
        cdef Py_ssize_t row
        cdef const Criteria* criteria = &self.criteria
        result = np.empty(self.itemsets.size, np.int64)
        cdef int64_t[::1] rule_counts = result
        self.stores_rules = False
        self.counts_in_bulk = not (
            criteria.lift.numerator or criteria.non_redundant or criteria.max_p < 1
        )
        with nogil:
            for row in range(rule_counts.shape[0]):
                self.rule_count = 0
                split_itemset(self, row)
                rule_counts[row] = self.rule_count
        self.check_errors()
        return result

    def find_rules(self, Py_ssize_t row, Py_ssize_t min_rule_count):
        """Split itemsets from `row` on, until there are `min_rule_count` rules or no more rows.

        Return the next row, the rule count, and the item counts of all antecedents and consequents.
        """
        cdef Py_ssize_t index, item_count = 0, consequent_item_count = 0
        self.stores_rules, self.counts_in_bulk, self.size = True, False, 0
        with nogil:
            while row < self.itemsets.size and self.size < min_rule_count:
                split_itemset(self, row)
                row += 1
            for index in range(self.size):
                item_count += self.itemsets.offsets[self.rules[index].row + 1]
                item_count -= self.itemsets.offsets[self.rules[index].row]
                consequent_item_count += count_bits(self.rules[index].consequent)
        self.check_errors()
        return row, self.size, item_count - consequent_item_count, consequent_item_count

    def write_rules(
        self,
        int32_t[:, ::1] offsets,
        code_t[::1] antecedents,
        code_t[::1] consequents,
        int64_t[:, ::1] counts,
    ):
        """Write the rules of the last `find_rules`. `offsets` has two rows, and `counts` three."""
        cdef Py_ssize_t index, length
        cdef int32_t left = 0, right = 0
        cdef uint64_t antecedent
        cdef const int32_t* items
        cdef Rule rule
        with nogil:
            offsets[0, 0] = offsets[1, 0] = 0
            for index in range(self.size):
                rule = self.rules[index]
                items = self.itemsets.items + self.itemsets.offsets[rule.row]
                length = self.itemsets.offsets[rule.row + 1] - self.itemsets.offsets[rule.row]
                antecedent = (get_bit(length) - 1) ^ rule.consequent
                left += copy_side(items, antecedent, &antecedents[left])
                right += copy_side(items, rule.consequent, &consequents[right])
                offsets[0, index + 1], offsets[1, index + 1] = left, right
                counts[0, index] = self.itemsets.counts[rule.row]
                counts[1, index], counts[2, index] = rule.antecedent_count, rule.consequent_count

    cdef int check_errors(self) except -1:
        if self.is_out_of_memory:
            raise MemoryError
        if self.has_long_itemset:
            raise UsageError(
                f"Cannot generate the rules of an itemset of more than {MAX_LENGTH} items. "
                "Set --max-length."
            )
        if self.has_invalid_subset and self.criteria.validates_subsets:
            raise InputError(
                "A subset of an itemset is missing or has a lower count than the itemset, as "
                "after filtering or editing rows. Rules need the count of every subset: use the "
                "original file, or mine the baskets with --target rules, and filter the rules."
            )
        return 0


cdef inline int copy_side(const int32_t* items, uint64_t side, code_t* target) noexcept nogil:
    cdef int size = 0
    while side:
        target[size] = <code_t> items[count_trailing_zeros(side)]
        side &= side - 1
        size += 1
    return size


cdef void split_itemset(RuleFinder finder, Py_ssize_t row) noexcept nogil:
    cdef Itemset* itemset = &finder.itemset
    cdef const Criteria* criteria = &finder.criteria
    cdef const int32_t* items = finder.itemsets.items + finder.itemsets.offsets[row]
    cdef Py_ssize_t length = finder.itemsets.offsets[row + 1] - finder.itemsets.offsets[row]
    cdef Py_ssize_t index, required_item_count = 0
    # Items that are allowed only in the consequent, and items that are allowed on both sides.
    cdef uint64_t forced = 0, forced_hash = 0, movable = 0
    cdef uint8_t flags
    itemset.row, itemset.count, itemset.hash = row, finder.itemsets.counts[row], 0
    if (
        itemset.count < criteria.min_count + (length > criteria.max_tie_length)
        or not criteria.min_length <= length <= criteria.max_length
    ):
        return
    if length > MAX_LENGTH:
        finder.has_long_itemset = True
        return

    for index in range(length):
        flags = finder.item_flags[items[index]]
        if not flags & (IN_ANTECEDENT | IN_CONSEQUENT):
            return
        required_item_count += (flags & REQUIRED) != 0
        itemset.item_keys[index] = finder.table.item_keys[items[index]]
        itemset.hash += itemset.item_keys[index]
        if not flags & IN_ANTECEDENT:
            forced |= get_bit(index)
            forced_hash += itemset.item_keys[index]
        elif flags & IN_CONSEQUENT:
            movable |= get_bit(index)
    itemset.mask = get_bit(length) - 1
    itemset.max_antecedent_count = compute_max_divisor(itemset.count, &criteria.confidence)
    cdef Py_ssize_t max_moves = min(criteria.max_consequent_length, length - 1) - count_bits(forced)
    if required_item_count == criteria.required_item_count and max_moves >= 0:
        if not forced or evaluate_rule(finder, forced, forced_hash):
            grow_consequent(finder, forced, forced_hash, movable, max_moves)


cdef void grow_consequent(
    RuleFinder finder, uint64_t consequent, uint64_t hash, uint64_t movable, Py_ssize_t max_moves
) noexcept nogil:
    """Evaluate the rules that add up to `max_moves` of the `movable` items to `consequent`."""
    cdef const uint64_t* item_keys = finder.itemset.item_keys
    cdef uint64_t confident = 0
    cdef int index
    if not max_moves or cancelled(finder.cancel):
        return
    while movable:
        index = count_trailing_zeros(movable)
        movable &= movable - 1
        if evaluate_rule(finder, consequent | get_bit(index), hash + item_keys[index]):
            confident |= get_bit(index)
    if finder.counts_in_bulk and are_all_confident(finder, hash, confident, max_moves):
        finder.rule_count += get_bit(count_bits(confident)) - count_bits(confident) - 1
        return
    while confident & (confident - 1):
        index = count_trailing_zeros(confident)
        confident &= confident - 1
        grow_consequent(
            finder, consequent | get_bit(index), hash + item_keys[index], confident, max_moves - 1
        )


cdef inline bint are_all_confident(
    RuleFinder finder, uint64_t hash, uint64_t movable, Py_ssize_t max_moves
) noexcept nogil:
    """Whether the rule that moves all `movable` items is confident, and so each that moves some."""
    if not 3 <= count_bits(movable) <= max_moves:
        return False
    while movable:
        hash += finder.itemset.item_keys[count_trailing_zeros(movable)]
        movable &= movable - 1
    return get_count(finder, finder.itemset.hash - hash) <= finder.itemset.max_antecedent_count


cdef inline bint evaluate_rule(
    RuleFinder finder, uint64_t consequent, uint64_t hash
) noexcept nogil:
    """Count or store the rule if it meets all criteria. Return whether it is confident."""
    cdef const Itemset* itemset = &finder.itemset
    cdef const Criteria* criteria = &finder.criteria
    cdef Rule rule
    cdef double p
    rule.antecedent_count = get_count(finder, itemset.hash - hash)
    if itemset.count > finder.max_confidence * rule.antecedent_count:
        finder.max_confidence = <double> itemset.count / rule.antecedent_count
    if rule.antecedent_count > itemset.max_antecedent_count:
        return False

    rule.row, rule.consequent = itemset.row, consequent
    if finder.stores_rules or criteria.lift.numerator or criteria.max_p < 1:
        rule.consequent_count = get_count(finder, hash)
    if criteria.lift.numerator and not has_min_lift(finder, &rule):
        return True
    if criteria.non_redundant and is_redundant(finder, &rule, hash):
        return True
    if criteria.max_p < 1:
        p = compute_p_value(
            itemset.count, rule.antecedent_count, rule.consequent_count, criteria.basket_count
        )
        finder.min_p = min(finder.min_p, p)
        if p > criteria.max_p * (1 + 1e-12):  # A p of exactly 1/20 passes at 0.05.
            return True
    finder.rule_count += 1
    if finder.stores_rules and (finder.size < finder.capacity or grow_rule_buffer(finder)):
        finder.rules[finder.size] = rule
        finder.size += 1
    return True


cdef inline int64_t get_count(RuleFinder finder, uint64_t hash) noexcept nogil:
    """Return the count of a subset, or that of the whole itemset if the subset is missing."""
    cdef int64_t count = find_slot(&finder.table, hash).count
    if count >= finder.itemset.count:
        return count
    finder.has_invalid_subset = True
    return finder.itemset.count if count < 0 else count


cdef bint grow_rule_buffer(RuleFinder finder) noexcept nogil:
    cdef Py_ssize_t capacity = max(2 * finder.capacity, 1024)
    cdef Rule* rules = <Rule*> realloc(finder.rules, capacity * sizeof(Rule))
    if rules == NULL:
        finder.is_out_of_memory = True
        return False
    finder.rules, finder.capacity = rules, capacity
    return True


cdef inline int64_t compute_max_divisor(int64_t count, const Threshold* threshold) noexcept nogil:
    """Return the largest d for which `count` / d passes `threshold`."""
    cdef uint128 divisor = get_bit(62)
    cdef uint128 dividend = <uint128> count * threshold.denominator - threshold.is_strict
    if threshold.numerator:
        divisor = min(divisor, dividend // threshold.numerator)
    return <int64_t> divisor


cdef inline bint has_min_lift(RuleFinder finder, const Rule* rule) noexcept nogil:
    cdef const Threshold* threshold = &finder.criteria.lift
    cdef uint128 numerator = <uint128> finder.itemset.count * finder.criteria.basket_count
    cdef uint128 denominator = <uint128> rule.antecedent_count * rule.consequent_count
    cdef double lift = (
        <double> finder.itemset.count * finder.criteria.basket_count
        / (<double> rule.antecedent_count * rule.consequent_count)
    )
    cdef double margin = lift * threshold.denominator - threshold.numerator
    finder.max_lift = max(finder.max_lift, lift)
    if fabs(margin) > 1e-14 * threshold.numerator:
        return margin > 0
    # The products may wrap around, but they are so close that their difference does not.
    cdef uint128 difference = numerator * threshold.denominator - denominator * threshold.numerator
    return <int128> difference >= threshold.is_strict


cdef bint is_redundant(RuleFinder finder, const Rule* rule, uint64_t hash) noexcept nogil:
    cdef uint64_t antecedent = finder.itemset.mask ^ rule.consequent
    cdef Py_ssize_t max_drops = count_bits(antecedent) - 1
    cdef uint64_t antecedent_hash = finder.itemset.hash - hash
    # Dropping one item decides most rules.
    if max_drops and has_general_rule(finder, rule, antecedent_hash, hash, antecedent, 1):
        return True
    return max_drops > 1 and has_general_rule(
        finder, rule, antecedent_hash, hash, antecedent, max_drops
    )


cdef bint has_general_rule(
    RuleFinder finder,
    const Rule* rule,
    uint64_t antecedent_hash,
    uint64_t consequent_hash,
    uint64_t droppable,
    Py_ssize_t max_drops,
) noexcept nogil:
    """Whether dropping up to `max_drops` of the `droppable` items keeps at least the confidence."""
    cdef uint64_t subset_hash
    while droppable:
        subset_hash = antecedent_hash - finder.itemset.item_keys[count_trailing_zeros(droppable)]
        droppable &= droppable - 1
        if (
            <uint128> get_count(finder, subset_hash + consequent_hash) * rule.antecedent_count
            >= <uint128> finder.itemset.count * get_count(finder, subset_hash)
        ):
            return True
        if max_drops > 1 and has_general_rule(
            finder, rule, subset_hash, consequent_hash, droppable, max_drops - 1
        ):
            return True
    return False
