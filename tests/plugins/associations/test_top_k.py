"""Top-k when very many results tie with the k-th."""

from math import comb

import pytest
from support.itemset_oracle import BruteForceOracle, to_mapping

import freeride
from freeride_plugins.associations.rules import mining

LONG_BASKET = list(range(40))


@pytest.mark.parametrize("miner", ["fpgrowth", "apriori", "partition"])
@pytest.mark.parametrize(
    ("options", "row_count", "max_length"),
    [
        ({}, 40 + comb(40, 2), "2 items"),
        ({"top_k": 40}, 40, "1 item"),
        ({"count_only": True}, 40 + comb(40, 2), "2 items"),
        ({"min_length": 3}, comb(40, 3), "3 items"),
        ({"include": [3, 7], "top_k": 1}, 1, "2 items"),
        ({"include": [3, 7]}, 1 + 38 + comb(38, 2), "4 items"),
        ({"target": "rules"}, 2 * comb(40, 2), "2 items"),
        ({"target": "rules", "non_redundant": True}, 2 * comb(40, 2), "2 items"),
        ({"target": "rules", "consequent": 5}, 39 + comb(39, 2), "3 items"),
    ],
)
def test_one_long_basket_gives_its_shortest_ties(miner, options, row_count, max_length):
    result = freeride.run(miner, [LONG_BASKET], **options)
    assert len(result) == row_count
    expected = f"tie at a count of 1, so those with more than {max_length} are omitted"
    assert any(expected in note for note in result.notes)


@pytest.mark.parametrize("target", ["frequent", "rules"])
@pytest.mark.parametrize("long_basket", [range(15), LONG_BASKET])
def test_long_results_above_the_tied_count_are_kept(target, long_basket):
    baskets = [[100, 101, 102, 103]] * 3 + [list(long_basket)] * 2 + [[200, 201]]
    pairs = [[left, right] for left in long_basket for right in long_basket if left < right]
    oracle = BruteForceOracle(baskets[:3] + pairs)
    expected = oracle.find_rules(min_confidence=0) if target == "rules" else oracle.find_itemsets()
    assert set(to_mapping(freeride.run("fpgrowth", baskets, target=target))) == set(expected)


def test_ties_below_the_kth_rule_are_not_enumerated():
    baskets = [[100, 101, 102]] * 3 + [LONG_BASKET] * 2
    result = freeride.run("fpgrowth", baskets, target="rules", top_k=12)
    assert to_mapping(result) == BruteForceOracle(baskets[:3]).find_rules()
    assert not any("tie" in note for note in result.notes)


@pytest.mark.parametrize(
    ("item_count", "options", "row_count"),
    [
        (13, {}, 2**13 - 1),
        (17, {"top_k": 1}, 2**17 - 1),
        (24, {"top_k": 1, "count_only": True}, 2**24 - 1),
        (10, {"top_k": 1, "target": "rules"}, 3**10 - 2**11 + 1),
    ],
)
def test_ties_within_the_bound_are_all_kept(item_count, options, row_count):
    result = freeride.run("fpgrowth", [range(item_count)], **options)
    assert len(result) == row_count
    assert not any("tie" in note for note in result.notes)


@pytest.mark.parametrize("options", [{}, {"consequent": [0]}])
def test_explicit_top_k_keeps_the_rules_of_more_itemsets_than_a_probe(monkeypatch, options):
    monkeypatch.setattr(mining, "_MAX_PROBE_ITEMSETS", 50)
    rules = freeride.run("fpgrowth", [range(8)], target="rules", top_k=1, **options)
    assert to_mapping(rules) == BruteForceOracle([range(8)]).find_rules(**options)


def test_rules_of_itemsets_keep_their_ties():
    rules = freeride.run("fpgrowth", [range(10)], min_count=1).rules(top_k=100)
    assert len(rules) == 3**10 - 2**11 + 1


def test_rules_of_itemsets_limit_exploding_ties():
    rules = freeride.run("fpgrowth", [range(16)], min_count=1).rules(top_k=100)
    assert len(rules) == 2 * comb(16, 2)
    assert "more than 2 items are omitted" in rules.notes[0]


@pytest.mark.parametrize("options", [{"min_length": 20}, {"target": "rules", "min_lift": 3}])
def test_too_many_shortest_ties_are_rejected(options):
    with pytest.raises(freeride.ResourceError, match="--max-length"):
        freeride.run("fpgrowth", [LONG_BASKET], **options)
