"""Sequential patterns by brute force, from the definitions. It shares no code with the product.

A sequence is a list of `(time, items)` in time order. A pattern is a tuple of sorted tuples.
"""

import math
from collections import Counter
from fractions import Fraction
from itertools import combinations, pairwise, product


def list_subsets(items):
    items = sorted(items)
    return [subset for size in range(len(items)) for subset in combinations(items, size + 1)]


def is_within_limits(times, min_gap=0, max_gap=math.inf, max_window=math.inf):
    gaps = [later - earlier for earlier, later in pairwise(times)]
    return times[-1] - times[0] <= max_window and all(min_gap <= gap <= max_gap for gap in gaps)


def list_matches(sequence, **limits):
    """Yield each pattern of `sequence` with the times of a match, once for every match."""
    for size in range(1, len(sequence) + 1):
        for events in combinations(sequence, size):
            times = [time for time, _ in events]
            if is_within_limits(times, **limits):
                for pattern in product(*(list_subsets(items) for _, items in events)):
                    yield pattern, times


def count_patterns(sequences, **limits):
    counts = Counter()
    for sequence in sequences:
        counts.update({pattern for pattern, _ in list_matches(sequence, **limits)})
    return counts


def contains(outer, inner):
    events = iter(outer)
    return all(any(set(event) <= set(other) for other in events) for event in inner)


def get_length(pattern):
    return sum(map(len, pattern))


def select_patterns(
    counts, min_count, target="frequent", min_length=1, max_length=math.inf, include=(), exclude=()
):
    """Return the count of each pattern of a result. `counts` come from `count_patterns`."""
    frequent = {pattern: count for pattern, count in counts.items() if count >= min_count}

    def is_absorbed(pattern, count):
        return target != "frequent" and any(
            (target == "maximal" or other_count == count)
            and other != pattern
            and contains(other, pattern)
            for other, other_count in frequent.items()
        )

    def meets_constraints(pattern):
        items = {item for event in pattern for item in event}
        has_items = items >= set(include) and not items & set(exclude)
        return has_items and min_length <= get_length(pattern) <= max_length

    return {
        pattern: count
        for pattern, count in frequent.items()
        if meets_constraints(pattern) and not is_absorbed(pattern, count)
    }


def select_rules(
    counts,
    sequence_count,
    min_count,
    min_confidence=0.5,
    min_lift=0,
    antecedent=None,
    consequent=None,
    max_consequent_length=math.inf,
    **constraints,
):
    """Return the three counts of each rule, by its whole pattern."""
    rules = {}
    for pattern, count in select_patterns(counts, min_count, **constraints).items():
        if len(pattern) == 1 or len(pattern[-1]) > max_consequent_length:
            continue
        left_count, right_count = counts[pattern[:-1]], counts[pattern[-1:]]
        confidence = Fraction(count, left_count)
        left_items = {item for event in pattern[:-1] for item in event}
        if (
            confidence >= Fraction(str(min_confidence))
            and confidence * sequence_count / right_count >= Fraction(str(min_lift))
            and (antecedent is None or left_items <= set(antecedent))
            and (consequent is None or set(pattern[-1]) <= set(consequent))
        ):
            rules[pattern] = count, left_count, right_count
    return rules


def predict_items(rules, sequence, **limits):
    """Return the best confidence of each item that `rules`, from `select_rules`, predict."""
    latest_matches = {}
    for pattern, times in list_matches(sequence, **limits):
        match = times[-1], times[0]
        latest_matches[pattern] = max(latest_matches.get(pattern, match), match)
    confidences = {}
    for pattern, (count, left_count, _) in rules.items():
        if pattern[:-1] not in latest_matches:
            continue
        last, first = latest_matches[pattern[:-1]]
        now = sequence[-1][0]
        if now - last < limits.get("max_gap", math.inf) and (
            now - first < limits.get("max_window", math.inf)
        ):
            for item in pattern[-1]:
                if not any(time > last and item in items for time, items in sequence):
                    confidences[item] = max(confidences.get(item, 0), count / left_count)
    return confidences
