"""Random combinations of options, compared with the brute-force oracle."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.itemset_oracle import BruteForceOracle, to_mapping

import freeride
from freeride.formats.batches import BatchSource
from freeride_plugins.associations import Itemsets

ITEMS = st.sampled_from("abcdef")
BASKETS = st.lists(st.sets(ITEMS, min_size=1).map(sorted), min_size=1, max_size=14)
ITEM_LISTS = st.lists(ITEMS, min_size=1, max_size=2)
MIN_COUNT = st.fixed_dictionaries({"min_count": st.integers(1, 4)})
THRESHOLD = MIN_COUNT | st.fixed_dictionaries({"top_k": st.integers(1, 30)})
CONSTRAINTS = {
    "min_length": st.integers(1, 3),
    "max_length": st.integers(3, 5),
    "include": ITEM_LISTS,
    "exclude": ITEM_LISTS,
}
RULE_OPTIONS = st.fixed_dictionaries(
    {},
    optional=CONSTRAINTS
    | {
        "min_confidence": st.sampled_from([0, 0.2, 0.6, 0.75, 1]),
        "min_lift": st.sampled_from([0.5, 1, 1.2, 1.5]),
        "antecedent": st.lists(ITEMS, min_size=1),
        "consequent": st.lists(ITEMS, min_size=1, max_size=3),
        "max_consequent_length": st.integers(1, 2),
        "non_redundant": st.booleans(),
    },
)


@settings(max_examples=250)
@given(
    BASKETS,
    st.sampled_from(["frequent", "closed", "maximal"]),
    THRESHOLD,
    st.fixed_dictionaries({}, optional=CONSTRAINTS | {"max_length": st.integers(1, 4)}),
)
def test_itemsets(baskets, target, threshold, constraints):
    options = {"target": target, **constraints, **threshold}
    if target == "maximal":
        options["min_count"] = options.pop("top_k", options.get("min_count")) % 4 + 1
    options["max_length"] = max(options.get("max_length", 9), options.get("min_length", 1))
    expected = BruteForceOracle(baskets).find_itemsets(**options)
    result = freeride.run("fpgrowth", baskets, chunk_rows=5, **options)
    assert to_mapping(result) == expected
    assert expected or result.notes[-1].startswith("No ")
    assert len(freeride.run("fpgrowth", baskets, count_only=True, **options)) == len(expected)


@settings(max_examples=220)
@given(BASKETS, THRESHOLD, RULE_OPTIONS)
def test_rules(baskets, threshold, options):
    options = options | threshold
    expected = BruteForceOracle(baskets).find_rules(**options)
    result = freeride.run("fpgrowth", baskets, target="rules", chunk_rows=5, **options)
    assert to_mapping(result) == expected
    assert expected or result.notes[-1].startswith(("No ", "Every "))
    counted = freeride.run("fpgrowth", baskets, target="rules", count_only=True, **options)
    assert len(counted) == len(expected)


# A block then holds the subsets of at most seven items, and the itemsets of PADDING do not fit.
SMALL_BUDGET = {"working_memory": 33_000, "threads": 1}
PADDING = [[f"{group}{index}" for index in range(7)] for group in "vwxyz"]


@settings(max_examples=60)
@given(BASKETS, THRESHOLD, RULE_OPTIONS)
def test_out_of_core_rules_equal_in_memory_rules(baskets, threshold, options):
    options = {"target": "rules", **options, **threshold}
    baskets = [*baskets, *[list("abcdef"), *PADDING] * 2]
    in_memory = freeride.run("fpgrowth", baskets, **options)
    out_of_core = freeride.run("fpgrowth", baskets, **SMALL_BUDGET, **options)
    assert out_of_core.to_arrow().equals(in_memory.to_arrow())
    assert out_of_core.notes == in_memory.notes
    if set(options) == {"target", "min_count"} and options["min_count"] <= 2:
        assert "look up subsets" in {each.title for each in out_of_core.stats.by_pass}


@pytest.mark.parametrize("budget", [{}, SMALL_BUDGET])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda batches: batches * 2, "twice"),
        (lambda batches: [batches[0][1:], *batches[1:]], "subset of an itemset is missing"),
    ],
)
def test_duplicate_or_missing_itemsets_are_rejected(budget, change, message):
    valid = freeride.run("fpgrowth", PADDING, min_count=1)
    rows = BatchSource.from_batches(change(list(valid.read_coded_batches())))
    with pytest.raises(freeride.InputError, match=message):
        Itemsets(rows, valid.labels, valid.metadata).rules(**budget)


def test_itemset_whose_subsets_exceed_memory_is_rejected():
    options = {"target": "rules", "min_count": 1, **SMALL_BUDGET}
    rules = freeride.run("fpgrowth", [range(10)], max_consequent_length=1, **options)
    assert len(rules) == 10 * (2**9 - 1)
    with pytest.raises(freeride.ResourceError, match="--max-consequent-length 1"):
        freeride.run("fpgrowth", [range(10)], **options)


@settings(max_examples=150)
@given(BASKETS, MIN_COUNT, RULE_OPTIONS, st.none() | st.integers(1, 9))
def test_rules_of_itemsets(baskets, threshold, options, top_k):
    itemsets = freeride.run("fpgrowth", baskets, **threshold)
    expected = BruteForceOracle(baskets).find_rules(top_k=top_k, **threshold, **options)
    assert to_mapping(itemsets.rules(top_k=top_k, **options)) == expected


@settings(max_examples=60)
@given(BASKETS, st.lists(ITEMS, max_size=2), st.lists(ITEMS, max_size=2))
def test_filters(baskets, include, exclude):
    itemsets = freeride.run("fpgrowth", baskets, min_count=1)
    constraints = {"include": include, "exclude": exclude}
    assert to_mapping(itemsets.filter(**constraints)) == BruteForceOracle(baskets).find_itemsets(
        **constraints
    )
    rules = itemsets.rules()
    assert to_mapping(rules.filter(**constraints)) == BruteForceOracle(baskets).find_rules(
        **constraints
    )
    assert to_mapping(rules.filter(consequent=include)) == {
        (left, right): counts
        for (left, right), counts in to_mapping(rules).items()
        if right >= set(include)
    }
