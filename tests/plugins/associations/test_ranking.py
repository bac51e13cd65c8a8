"""`--top-k` with `--rank-by`, against the brute-force oracle."""

from fractions import Fraction

import pytest
from support.association_data import generate_baskets
from support.itemset_oracle import BruteForceOracle, to_mapping

import freeride
from freeride.testing import check_plugin

BASKETS = generate_baskets()
ORACLE = BruteForceOracle(BASKETS)
SCORES = {
    "count": lambda both, left, right: both,
    "confidence": lambda both, left, right: Fraction(both, left),
    "lift": lambda both, left, right: Fraction(both, left * right),
    "leverage": lambda both, left, right: both * len(BASKETS) - left * right,
}


def select_best(results, k, score):
    kth_score = sorted(map(score, results.values()), reverse=True)[:k][-1]
    return {key: counts for key, counts in results.items() if score(counts) >= kth_score}


@pytest.mark.parametrize("rank_by", SCORES)
@pytest.mark.parametrize("k", [1, 7, 10_000])
@pytest.mark.parametrize("miner", ["fpgrowth", "apriori"])
def test_best_rules_come_first_with_their_ties(miner, k, rank_by):
    expected = select_best(ORACLE.find_rules(3), k, lambda counts: SCORES[rank_by](*counts))
    options = {"top_k": k, "rank_by": rank_by}
    rules = freeride.run(miner, BASKETS, target="rules", min_count=3, **options)
    assert to_mapping(rules) == expected
    values = rules.to_arrow()[rank_by].to_pylist()
    assert values == sorted(values, reverse=True)
    itemsets = freeride.run(miner, BASKETS, min_count=3)
    assert to_mapping(itemsets.rules(**options)) == expected
    assert len(itemsets.rules(count_only=True, **options)) == len(expected)


@pytest.mark.parametrize("target", ["frequent", "closed", "maximal"])
@pytest.mark.parametrize("k", [3, 10_000])
def test_best_itemsets_above_a_threshold(target, k):
    expected = select_best(ORACLE.find_itemsets(5, target), k, int)
    options = {"target": target, "min_count": 5, "top_k": k, "rank_by": "support"}
    assert to_mapping(freeride.run("fpgrowth", BASKETS, **options)) == expected
    assert len(freeride.run("fpgrowth", BASKETS, count_only=True, **options)) == len(expected)


def test_ranking_does_not_depend_on_threads_or_ranks():
    options = {"target": "rules", "min_count": 2, "consequent": ["jam", "milk"]}
    best = check_plugin("fpgrowth", BASKETS, top_k=5, rank_by="fisher_p", **options)
    all_rules = freeride.run("fpgrowth", BASKETS, sort="fisher_p", **options)
    assert best.to_arrow()["fisher_p"][:5] == all_rules.to_arrow()["fisher_p"][:5]


def test_sorting_the_most_frequent_rules_suggests_ranking():
    rules = freeride.run("fpgrowth", BASKETS, target="rules", top_k=5, sort="lift")
    assert any("--top-k 5 --rank-by lift" in note for note in rules.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank_by": "lift", "min_count": 2}, "needs --top-k"),
        ({"rank_by": "lift", "top_k": 2}, "needs --min-support or --min-count"),
        ({"rank_by": "lfit", "top_k": 2, "min_count": 2}, "Did you mean 'lift'"),
        ({"top_k": 2, "min_count": 2}, "add --rank-by"),
    ],
)
def test_incomplete_options_are_rejected(options, message):
    with pytest.raises(freeride.UsageError, match=message):
        freeride.run("fpgrowth", BASKETS, target="rules", **options)
