"""The definitions: small cases, and random ones against brute force."""

import random
from datetime import datetime, timedelta
from itertools import pairwise

import numpy as np
import pytest
from support import sequence_oracle as oracle
from support.sequence_data import (
    LOG_COLUMNS,
    choose_time_limits,
    generate_skewed_sequences,
    generate_small_sequences,
    mine_log,
    parse_sequences,
    to_counts,
)

import freeride
from freeride import UsageError


def format_counts(result):
    return {">".join(map("".join, events)): count for events, count in to_counts(result).items()}


@pytest.mark.parametrize(
    ("texts", "options", "expected"),
    [
        (["p x p q", "p q"], {"max_gap": 1}, {"p": 2, "q": 2, "p>q": 2}),
        (["p@0 p@7 q@9", "p@0 q@3", "p@0 q@4"], {"max_window": 3}, {"p": 3, "q": 3, "p>q": 2}),
        (["p q p q p", "p p", "q"], {}, {"p": 2, "q": 2, "p>p": 2}),
        (["p q r", "p q r", "p r"], {"target": "closed"}, {"p>r": 3, "p>q>r": 2}),
        (
            ["p@1 q@1 r@2", "q@5 p@5 r@6"],
            {},
            dict.fromkeys(["p", "q", "r", "pq", "p>r", "q>r", "pq>r"], 2),
        ),
        (["p@0 q@1 q@2", "p@0 q@2", "p@0 q@1"], {"min_gap": 2}, {"p": 3, "q": 3, "p>q": 2}),
        # Under a maximum gap, p>s is absorbed by a pattern with two more items and other sequences.
        (
            ["p s", "p s", "p q r s", "p q r s"],
            {"target": "closed", "max_gap": 1},
            {"p": 4, "s": 4, "p>q>r>s": 2},
        ),
        # Lengths and items only filter: p>q is not closed.
        (["p q r", "p q r", "p"], {"target": "closed", "max_length": 2}, {"p": 3}),
        (["p q r", "p q r", "p"], {"target": "closed", "exclude": "r"}, {"p": 3}),
    ],
)
def test_small_cases(texts, options, expected):
    assert format_counts(mine_log(parse_sequences(*texts), min_count=2, **options)) == expected


def choose_constraints(generator, target):
    constraints = {
        "min_length": 2,
        "max_length": generator.randint(2, 4),
        "include": ["a"],
        "exclude": ["b"],
    }
    if target == "rules":
        constraints |= {
            "min_confidence": generator.choice([0, 0.25, 0.6, 1]),
            "min_lift": generator.choice([0.5, 1]),
            "antecedent": ["a", "c", "d"],
            "consequent": ["a", "b", "c"],
            "max_consequent_length": generator.randint(1, 2),
        }
    return {name: value for name, value in constraints.items() if generator.random() < 0.2}


def select_expected(sequences, counts, min_count, target, constraints):
    if target == "rules":
        return oracle.select_rules(counts, len(sequences), min_count, **constraints)
    return oracle.select_patterns(counts, min_count, target, **constraints)


@pytest.mark.parametrize("target", ["frequent", "closed", "maximal", "rules"])
def test_random_options_against_brute_force(target):
    result_count = 0
    for seed in range(50):
        generator = random.Random(f"{target} {seed}")
        sequences, limits = generate_small_sequences(generator), choose_time_limits(generator)
        constraints, min_count = choose_constraints(generator, target), generator.randint(2, 4)
        options = {"threads": generator.randint(1, 2), **limits, **constraints}
        if seed % 5 == 0:
            options |= {"working_memory": generator.choice([1000, 4000]), "chunk_rows": 6}
        counts = oracle.count_patterns(sequences, **limits)
        expected = select_expected(sequences, counts, min_count, target, constraints)
        result = mine_log(sequences, target=target, min_count=min_count, **options)
        assert to_counts(result) == expected, seed
        result_count += len(expected)
    assert result_count > 50


@pytest.mark.parametrize("target", ["frequent", "closed", "rules"])
def test_top_k_against_brute_force(target):
    for seed in range(12):
        generator = random.Random(f"top {target} {seed}")
        sequences, limits = generate_small_sequences(generator), choose_time_limits(generator)
        constraints, k = choose_constraints(generator, target), generator.randint(1, 12)
        counts = oracle.count_patterns(sequences, **limits)
        everything = select_expected(sequences, counts, 1, target, constraints)
        kth_count = min(sorted((counts[each] for each in everything), reverse=True)[:k], default=1)
        actual = to_counts(mine_log(sequences, target=target, top_k=k, **limits, **constraints))
        assert actual == {p: value for p, value in everything.items() if counts[p] >= kth_count}
        assert all(counts[first] >= counts[second] for first, second in pairwise(actual))


@pytest.mark.parametrize("max_width", [1, 3])
@pytest.mark.parametrize("target", ["frequent", "closed", "maximal"])
def test_successor_table_against_pseudo_projection(target, max_width):
    """A window that excludes nothing turns the table off. Distances exceed a byte."""
    sequences = generate_skewed_sequences(300, 150, 12, max_width)
    sequences += [[[1]] + [[0]] * length + [[2, 3][:max_width], [4]] for length in (254, 256, 700)]
    options = {"min_count": 5 * max_width, "target": target}
    expected = freeride.run("prefixspan", sequences, max_window=10**6, **options)
    assert len(expected) > 200
    assert freeride.run("prefixspan", sequences, **options).to_arrow() == expected.to_arrow()


def test_large_groups_of_candidates_against_brute_force():
    generator = random.Random(0)
    sequences = [
        [(time, {item}) for time, item in enumerate(generator.choices("abcdefgh", k=7))]
        for _ in range(25)
    ]
    counts = oracle.count_patterns(sequences, max_gap=3)
    for target in "closed", "maximal":
        expected = oracle.select_patterns(counts, 2, target)
        assert len(expected) > 64
        assert to_counts(mine_log(sequences, target=target, min_count=2, max_gap=3)) == expected


def mine_two_times(first, second, **limits):
    log = {"id": [1, 1], "time": [first, second], "item": ["p", "q"]}
    return format_counts(freeride.run("prefixspan", log, min_count=1, **LOG_COLUMNS, **limits))


MONDAY = datetime(2026, 1, 5)


@pytest.mark.parametrize(
    ("times", "gap", "shorter", "longer"),
    [
        ((0.1, 0.4), 0.3, 0.299999999999, 0.300000000001),
        ((1_700_000_000.000001, 1_700_000_000.000004), "0.000003", 2e-6, 4e-6),
        ((1, 3), 2.0, 1.9, 2.1),
        ((-(2**63), 2**63 - 1), 2**64 - 1, 2**64 - 2, None),
        ((2**60, 2**60 + 1), 1, 0, 2),
        ((MONDAY.date(), MONDAY.date() + timedelta(7)), "1w", "167h", "7.1d"),
        ((MONDAY, MONDAY + timedelta(minutes=90)), timedelta(hours=1.5), "89min", "5401s"),
        ((MONDAY, MONDAY + timedelta(2)), np.timedelta64(2, "D"), "1d", "3D"),
    ],
)
def test_bounds_are_exact_and_inclusive(times, gap, shorter, longer):
    assert "p>q" in mine_two_times(*times, min_gap=gap, max_gap=gap, max_window=gap)
    assert "p>q" not in mine_two_times(*times, max_gap=shorter)
    assert "p>q" not in mine_two_times(*times, max_window=shorter)
    assert longer is None or "p>q" not in mine_two_times(*times, min_gap=longer)


@pytest.mark.parametrize(
    ("times", "limits", "message"),
    [
        ((1, 2), {"max_gap": "7d"}, "holds numbers"),
        ((MONDAY, MONDAY), {"max_gap": 7}, "such as --max-gap 7d"),
        ((1, 2), {"max_gap": -1}, "at least 0"),
        ((1, 2), {"max_window": "soon"}, "duration such as 7d"),
        ((1, 2), {"max_gap": np.timedelta64(1, "M")}, "fixed length"),
        ((1, 2), {"min_gap": 3, "max_gap": 2}, "at least --min-gap"),
    ],
)
def test_invalid_time_limits(times, limits, message):
    with pytest.raises(UsageError, match=message):
        mine_two_times(*times, **limits)


def test_removed_items_keep_their_positions():
    sequences = [["p", "x", "q"], ["p", [], "q"], ["p", "y", "q"]]
    options = {"min_count": 3, "min_length": 2}
    assert not freeride.run("prefixspan", sequences, max_gap=1, **options).to_arrow()
    assert format_counts(freeride.run("prefixspan", sequences, max_gap=2, **options)) == {"p>q": 3}


def test_support_and_count_only():
    sequences = [["p", "q"], ["p", "q"], ["p"], []]
    result = freeride.run("prefixspan", sequences, min_support=0.5, sort="count")
    assert result.to_arrow()["support"].to_pylist() == [0.75, 0.5, 0.5]
    assert freeride.run("prefixspan", sequences, min_support=0.5, count_only=True).count == 3


@pytest.mark.parametrize(
    ("options", "note"),
    [
        ({"min_count": 4}, "try --min-support 0.75 or --min-count 3"),
        ({"min_count": 3, "min_length": 2}, "--min-count 2"),
        ({"min_count": 1, "min_length": 3}, "at any threshold"),
        ({"min_count": 1, "include": "z"}, "There is no item 'z'"),
        ({"min_count": 2, "target": "closed", "exclude": "p"}, "No closed pattern meets"),
        ({"min_count": 2, "target": "rules", "min_confidence": 0.9}, "try --min-confidence 0.666"),
        ({"min_count": 2, "target": "rules", "min_lift": 2}, "try --min-lift 1.33"),
        ({"min_count": 3, "target": "rules"}, "No rule has a count of 3 or more"),
    ],
)
def test_empty_result_says_what_to_change(options, note):
    result = freeride.run("prefixspan", [["p", "q"], ["p", "q"], ["p"], ["r"]], **options)
    assert len(result.to_arrow()) == 0
    assert note in " ".join(result.notes)
