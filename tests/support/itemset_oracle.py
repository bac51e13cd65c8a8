"""Itemsets and rules computed from their definitions. Shares no code with the miners."""

from fractions import Fraction
from functools import reduce
from itertools import combinations
from math import inf
from operator import and_


def iterate_subsets(items):
    """Yield the non-empty subsets of `items` as frozensets."""
    for length in range(1, len(items) + 1):
        yield from map(frozenset, combinations(items, length))


class BruteForceOracle:
    """Mines `baskets`. The keywords of its methods are the options of the miners."""

    def __init__(self, baskets):
        self.basket_count = len(baskets)
        #: For each item, an integer with a bit for each basket that contains it.
        self._bitmaps = {}
        for index, basket in enumerate(baskets):
            for item in basket:
                self._bitmaps[item] = self._bitmaps.get(item, 0) | 1 << index

    def count_baskets(self, items):
        """Return the number of baskets that contain all of the non-empty `items`."""
        return reduce(and_, (self._bitmaps.get(item, 0) for item in items)).bit_count()

    def find_itemsets(
        self,
        min_count=1,
        target="frequent",
        *,
        top_k=None,
        min_length=1,
        max_length=inf,
        include=(),
        exclude=(),
    ):
        """Return `{itemset: count}`."""
        frequent = self._find_frequent(min_count)
        subsumed = {
            items - {item}
            for items, count in frequent.items()
            for item in items
            if target == "maximal" or (target == "closed" and frequent.get(items - {item}) == count)
        }
        selected = {
            items: count
            for items, count in frequent.items()
            if items not in subsumed
            and min_length <= len(items) <= max_length
            and items.issuperset(include)
            and items.isdisjoint(exclude)
        }
        return _select_top(selected, top_k)

    def find_rules(
        self,
        min_count=1,
        *,
        top_k=None,
        min_confidence=0.5,
        min_lift=0,
        antecedent=(),
        consequent=(),
        max_consequent_length=inf,
        non_redundant=False,
        **constraints,
    ):
        """Return `{(antecedent, consequent): (count, antecedent_count, consequent_count)}`."""
        min_confidence, min_lift = Fraction(str(min_confidence)), Fraction(str(min_lift))
        counts = self._find_frequent(min_count)

        def compute_confidence(left, right):
            return Fraction(counts[left | right], counts[left])

        def is_selected(left, right):
            confidence = compute_confidence(left, right)
            is_redundant = non_redundant and any(
                subset < left and compute_confidence(subset, right) >= confidence
                for subset in iterate_subsets(left)
            )
            return (
                len(right) <= max_consequent_length
                and left.issubset(antecedent or left)
                and right.issubset(consequent or right)
                and confidence >= min_confidence
                and confidence * self.basket_count / counts[right] >= min_lift
                and not is_redundant
            )

        rules = {
            (items - right, right): count
            for items, count in self.find_itemsets(min_count, **constraints).items()
            for right in iterate_subsets(items)
            if right < items and is_selected(items - right, right)
        }
        return {
            (left, right): (count, counts[left], counts[right])
            for (left, right), count in _select_top(rules, top_k).items()
        }

    def _find_frequent(self, min_count):
        counts = {}

        def extend(prefix, candidates):
            candidates = [pair for pair in candidates if pair[1].bit_count() >= min_count]
            for index, (item, bitmap) in enumerate(candidates):
                counts[prefix | {item}] = bitmap.bit_count()
                extend(
                    prefix | {item}, [(other, bitmap & rows) for other, rows in candidates[:index]]
                )

        extend(frozenset(), self._bitmaps.items())
        return counts


def _select_top(counts, k):
    """Keep the `k` entries with the highest counts and their ties; all if `k` is None."""
    min_count = min(sorted(counts.values(), reverse=True)[:k], default=0)
    return {key: count for key, count in counts.items() if count >= min_count}


def to_mapping(result):
    """Convert an `Itemsets` or `Rules` result to the form that the oracle returns."""
    columns = result.to_arrow().to_pydict()

    def read_itemsets(name):
        itemsets = list(map(frozenset, columns[name]))
        assert sum(map(len, itemsets)) == sum(map(len, columns[name])), "an item repeats in a row"
        return itemsets

    if "items" in columns:
        keys, values = read_itemsets("items"), columns["count"]
    else:
        keys = zip(read_itemsets("antecedent"), read_itemsets("consequent"), strict=True)
        count_columns = "count", "antecedent_count", "consequent_count"
        values = zip(*(columns[name] for name in count_columns), strict=True)
    mapping = dict(zip(keys, values, strict=True))
    assert len(mapping) == len(columns["count"]) == len(result), "a row repeats"
    return mapping
