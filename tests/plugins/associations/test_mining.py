"""Small inputs at the edges of each option."""

from dataclasses import dataclass

import numpy as np
import pytest
from support.itemset_oracle import BruteForceOracle, to_mapping

import freeride
from freeride import ResourceError, UsageError
from freeride_plugins.associations import ItemsetMiner, reporting


@dataclass
class FrequentOnly(ItemsetMiner):
    """A third-party miner that uses only the documented interface."""

    def search(self, search):
        chunk = yield from search.data.take()
        baskets = np.split(search.code_of[chunk.items], chunk.offsets[1:-1])
        oracle = BruteForceOracle([basket[basket >= 0].tolist() for basket in baskets])
        counts, levels = oracle.find_itemsets(search.min_count), []
        for length in range(1, search.max_length + 1):
            itemsets = [items for items in counts if len(items) == length]
            codes = np.array([sorted(items) for items in itemsets]).reshape(-1, length)
            levels.append((codes, np.array([counts[items] for items in itemsets])))
        return (yield from search.report_levels(levels))


def mine(text, miner="fpgrowth", **options):
    return freeride.run(miner, [list(basket) for basket in text.split()], **options)


def format_rows(result):
    rows = result.to_arrow().to_pylist()
    if "items" in result.to_arrow().column_names:
        texts = ["".join([*row["items"], f":{row['count']}"]) for row in rows]
    else:
        texts = ["".join([*row["antecedent"], ">", *row["consequent"]]) for row in rows]
    return " ".join(sorted(texts))


RULES = {"target": "rules"}


@pytest.mark.parametrize(
    ("baskets", "options", "expected"),
    [
        ("ab " * 7 + "c " * 93, {"min_support": 0.07}, "a:7 ab:7 b:7 c:93"),
        ("abc abc", {"min_count": 2}, "a:2 ab:2 abc:2 ac:2 b:2 bc:2 c:2"),
        ("aab a", {"min_count": 1}, "a:2 ab:1 b:1"),
        ("ab ab ab a c", {"top_k": 3}, "a:4 ab:3 b:3"),
        ("ab ab ab a c", {"top_k": 2}, "a:4 ab:3 b:3"),
        ("ab", {"min_length": 2}, "ab:1"),
        ("ab " * 4 + "a c", RULES | {"min_count": 1, "min_confidence": 0.8}, "a>b b>a"),
        ("ab " * 4 + "a c", RULES | {"min_count": 1, "min_confidence": 0.8000000000000002}, "b>a"),
        ("ab " * 4 + "a c", RULES | {"min_count": 1, "min_lift": 1.2}, "a>b b>a"),
        ("ab " * 4 + "a c", RULES | {"min_count": 1, "min_lift": 1.2000000000000002}, ""),
        ("ab a", RULES | {"min_count": 1, "min_confidence": 1e-30, "min_lift": 1e-30}, "a>b b>a"),
        ("ab a", RULES | {"min_count": 1, "min_lift": 1e30}, ""),
        ("a a a ab", RULES | {"min_count": 2, "min_confidence": 0.2}, ""),
        ("abt abt", RULES | {"min_count": 2, "consequent": "t"}, "a>t ab>t b>t"),
        (
            "abt abt at b b",
            RULES
            | {"min_count": 2, "consequent": "t", "min_confidence": 0.9, "non_redundant": True},
            "a>t",
        ),
    ],
)
def test_small_cases(baskets, options, expected):
    assert format_rows(mine(baskets, **options)) == expected


@pytest.mark.parametrize(
    "options", [{"top_k": 3}, {"min_count": 1, "include": "b"}, {"min_count": 2, **RULES}]
)
def test_third_party_miner_supports_top_k_constraints_and_rules(options):
    expected = to_mapping(mine("abc ab ab bc a", **options))
    assert to_mapping(mine("abc ab ab bc a", FrequentOnly, **options)) == expected != {}


def test_unsupported_target_is_rejected():
    with pytest.raises(UsageError, match="FrequentOnly does not find closed sets: use fpgrowth"):
        mine("ab a", FrequentOnly, min_count=1, target="closed")


def test_six_items_give_602_rules():
    assert len(mine("abcdef", target="rules", min_count=1)) == 602


def test_rules_are_counted_without_being_listed():
    rules = mine("abcdefghijklmnopq xy", target="rules", min_count=1, count_only=True)
    assert len(rules) == 3**17 - 2**18 + 1 + 2


def test_rules_of_itemsets_cannot_lower_min_count():
    itemsets = mine("ab ab ab cd cd", min_count=2)
    assert format_rows(itemsets.rules(min_support=0.6)) == "a>b b>a"
    with pytest.raises(UsageError, match="down to a count of 2"):
        itemsets.rules(min_count=1)


def test_two_equal_baskets_give_all_subsets():
    assert len(mine("abcdefghijkl " * 2, min_count=2).to_arrow()) == 4095


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_support": 0}, "above 0 and at most 1.*--min-count"),
        ({"min_support": 5}, "above 0 and at most 1.*--min-count"),
        ({"min_support": float("nan")}, "above 0"),
        ({"min_count": 0}, "at least 1"),
        ({"min_count": 2, "min_support": 0.5}, "only one of"),
        ({"min_length": 3, "max_length": 2}, "--max-length"),
        ({"target": "maximal"}, "depends on the threshold"),
        ({"min_confidence": 0.5}, "--target rules"),
        ({"sort": "lift"}, "count, support"),
        (RULES | {"min_confidence": 80}, "at most 1"),
        (RULES | {"measures": "leverage,charm"}, "charm"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(UsageError, match=message):
        mine("ab", **options)


@pytest.mark.parametrize("options", [{"target": "maximal"}, {"min_length": 2}, {"include": "b"}])
def test_rules_of_incomplete_itemsets_are_rejected(options):
    with pytest.raises(UsageError, match="--target rules"):
        mine("ab ab a", min_count=1, **options).rules()


def test_default_is_the_sorted_top_100():
    result = freeride.run("fpgrowth", [[item] for item in range(150) for _ in range(item + 1)])
    assert result.to_arrow()["count"].to_pylist() == list(range(150, 50, -1))
    assert any("top 100" in note for note in result.notes)


@pytest.mark.parametrize(
    ("baskets", "options", "advice"),
    [
        (" ".join(map(chr, range(200, 300))), {"min_support": 0.5}, "best support is 0.01:"),
        (
            "ab ab a a a b",
            {"min_count": 3, "min_length": 2},
            "--min-support 0.333 or --min-count 2",
        ),
        ("ab ab a a a b", RULES | {"min_count": 3}, "--min-count 2"),
        ("ab ab a a b", RULES | {"min_count": 1, "min_confidence": 0.9}, "--min-confidence 0.666"),
        ("ab ab a c", RULES | {"min_count": 1, "min_lift": 2}, "--min-lift 1.33"),
        ("ab ab c c", RULES | {"min_count": 1, "significance": 0.01}, "--significance 0.334"),
        ("a b " * 900 + "ab " * 3, {"min_count": 800, "min_length": 2}, "--min-count 3."),
        ("a b", {"min_count": 1, "min_length": 2}, "at any threshold"),
    ],
)
def test_empty_result_suggests_a_threshold(baskets, options, advice):
    result = mine(baskets, **options)
    assert len(result) == 0
    assert advice in result.notes[-1]


def test_misspelt_item_gets_a_suggestion():
    result = freeride.run("fpgrowth", [["coffee"]], min_count=1, include="cofee")
    assert len(result) == 0
    assert any("Did you mean 'coffee'" in note for note in result.notes)


def test_long_basket_exceeds_the_limit_unless_closed_or_counted():
    basket = [list(range(100))]
    with pytest.raises(ResourceError, match=r"--max-length.*--target closed"):
        freeride.run("fpgrowth", basket, min_count=1, max_results=10**5)
    with pytest.raises(ResourceError, match="--max-length"):
        freeride.run("fpgrowth", basket, min_count=1, target="rules", working_memory=1 << 20)
    assert len(freeride.run("fpgrowth", basket, min_count=1, target="closed")) == 1
    assert freeride.run("fpgrowth", basket, min_count=1, count_only=True).count == 2**100 - 1


@pytest.mark.parametrize(
    ("options", "result_count"),
    [({}, 15), ({"include": "a"}, 8), (RULES, 50), ({"target": "closed"}, 2)],
)
def test_max_results_is_exact(options, result_count):
    assert len(mine("abcd a", min_count=1, max_results=result_count, **options)) == result_count
    with pytest.raises(ResourceError, match="--max-results"):
        mine("abcd a", min_count=1, max_results=result_count - 1, **options)


def test_large_result_is_counted_before_it_is_written(monkeypatch):
    baskets = [
        np.flatnonzero(row).tolist() for row in np.random.default_rng(0).random((50, 12)) < 0.6
    ]
    direct = freeride.run("fpgrowth", baskets, min_count=2)
    monkeypatch.setattr(reporting, "MAX_UNCOUNTED_RESULTS", 100)
    counted = freeride.run("fpgrowth", baskets, min_count=2)
    assert counted.stats.passes > direct.stats.passes
    assert counted.to_arrow().to_pylist() == direct.to_arrow().to_pylist()


def test_item_constraints_prune_the_search():
    baskets = [list(range(60))] * 3 + [[0, 1, 99]] * 2
    rules = freeride.run(
        "fpgrowth", baskets, min_count=2, consequent=99, min_confidence=0.4, **RULES
    )
    assert rules.to_arrow()["antecedent_count"].to_pylist() == [5, 5, 5]
    assert len(freeride.run("fpgrowth", baskets, min_count=2, include=99)) == 4


@pytest.mark.parametrize("basket_count", [3, 6, 7, 11, 13])
def test_quotient_threshold_includes_its_own_count(basket_count):
    for count in range(1, basket_count):
        text = "ab " * count + "a " * (basket_count - count)
        assert format_rows(mine(text, min_support=count / basket_count, include="b", max_length=1))
        assert "a>b" in format_rows(
            mine(text, **RULES, min_count=1, min_confidence=count / basket_count)
        )


@pytest.mark.parametrize(
    ("baskets", "name"),
    [
        ([[1.0, 2.5], [1.0]], 1),
        ([[1, 2], [1]], 1.0),
        ([[1, 2], [1]], "1.0"),
        ([["1", "b"], ["1"]], np.float32(1)),
        ([["\xe9", "b"]], " e\u0301"),
    ],
)
def test_item_options_match_other_spellings(baskets, name):
    assert len(freeride.run("fpgrowth", baskets, min_count=1, include=name)) == 2


@pytest.mark.parametrize("count_only", [False, True])
def test_default_confidence_is_reported_with_the_other_thresholds(count_only):
    options = RULES | {"min_count": 2, "min_lift": 3, "count_only": count_only}
    baskets = "ab ab a a a " + "c " * 15
    assert mine(baskets, **options).notes[-1] == (
        "Found 1 rule with count >= 2, lift >= 3 and the default --min-confidence 0.5."
    )
    explicit = mine(baskets, min_confidence=0, **options)
    assert len(explicit) == 2
    assert not any("default" in note for note in explicit.notes)


def test_rules_of_itemsets_report_the_mined_length_and_count():
    with pytest.raises(UsageError, match="length of 2"):
        mine("abc", min_count=1, max_length=2).rules(max_length=3)
    itemsets = mine("ab ab cd", min_count=2)
    assert "Fewer than 3 rules reach a count of 2" in itemsets.rules(top_k=3).notes[0]
    assert not itemsets.rules(top_k=2, min_confidence=0.5).notes
