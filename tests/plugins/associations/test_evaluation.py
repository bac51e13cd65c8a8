"""Results applied to other baskets, and frames turned back into results."""

import warnings
from collections import Counter

import pandas as pd
import pytest
from support.association_data import LABELS, generate_baskets, get_rows
from support.itemset_oracle import BruteForceOracle, to_mapping

import freeride
from freeride.testing import check_plugin
from freeride_plugins.associations.rules import evaluation

TRAINING = generate_baskets()
# Other baskets, which lack the last item and have a new one.
HELD_OUT = generate_baskets(100, [*LABELS[:-1], "new"])[60:]
LOG = pd.DataFrame({"receipt": range(900, 940), "item": HELD_OUT}).explode("item").dropna()
LONG = {"basket": "receipt", "item": "item"}


@pytest.fixture(scope="module")
def rules():
    return freeride.run("fpgrowth", TRAINING, target="rules", min_count=4, measures="all")


def recount_rules(rules, baskets):
    count = BruteForceOracle(baskets).count_baskets
    return {(a, b): (count(a | b), count(a), count(b)) for a, b in to_mapping(rules)}


@pytest.mark.parametrize("target", ["frequent", "maximal"])
def test_itemsets_are_counted_in_other_baskets(target):
    itemsets = freeride.run("fpgrowth", TRAINING, min_count=3, target=target)
    count = BruteForceOracle(HELD_OUT).count_baskets
    result = itemsets.evaluate(HELD_OUT, working_memory="16KiB")
    assert list(to_mapping(result).items()) == [
        (each, count(each)) for each in to_mapping(itemsets)
    ]
    assert all(row["support"] == row["count"] / len(HELD_OUT) for row in get_rows(result))


def test_rules_are_counted_alike_on_any_threads_and_ranks(rules):
    result = check_plugin(rules.evaluator(), HELD_OUT)
    assert list(to_mapping(result).items()) == list(recount_rules(rules, HELD_OUT).items())


def test_weighted_baskets_are_evaluated_as_repeated(rules):
    weighted, repeated = rules.evaluate(HELD_OUT, weight=[3, 0] * 20), HELD_OUT[::2] * 3
    assert to_mapping(weighted) == recount_rules(rules, repeated)
    assert weighted.hit_rate == rules.evaluate(repeated).hit_rate


def test_rules_that_never_held_are_saved_but_recommend_nothing(rules, tmp_path):
    result = rules.evaluate(HELD_OUT)
    result.save(tmp_path / "rules.parquet")
    loaded = freeride.load(tmp_path / "rules.parquet")
    assert to_mapping(loaded) == to_mapping(result)
    assert "milk" in [row["prediction"] for row in rules.recommend(LABELS[:-1])]
    assert len(loaded.recommend(LABELS[:-1])) == 0
    assert "nan" not in loaded.to_pmml()
    loaded.report(tmp_path / "rules.html")


@pytest.mark.parametrize("n", [1, 3])
def test_hit_rates_hide_each_item_in_turn(monkeypatch, rules, n):
    monkeypatch.setattr(evaluation, "_MAX_ITEMS_PER_CALL", 50)
    counts = Counter(item for basket in HELD_OUT for item in basket)
    popular = sorted(counts, key=lambda item: (-counts[item], item))
    trials = [(item, set(each) - {item}) for each in HELD_OUT if len(each) > 1 for item in each]
    with warnings.catch_warnings(action="ignore"):
        hits = [
            item in [r["prediction"] for r in rules.recommend(rest, n)] for item, rest in trials
        ]
    popular_hits = [item in [x for x in popular if x not in rest][:n] for item, rest in trials]
    result = rules.evaluate(HELD_OUT, n=n, chunk_rows=15)
    assert result.hit_rate == sum(hits) / len(trials)
    assert result.popularity_hit_rate == sum(popular_hits) / len(trials)
    assert any(f"{result.hit_rate:.1%} by the rules" in note for note in result.notes)


def test_unrelated_baskets_give_a_warning(rules):
    with pytest.warns(freeride.DataWarning, match="none of the items"):
        result = rules.evaluate([[1, 2], [3]])
    assert set(to_mapping(result).values()) == {(0, 0, 0)}
    assert result.hit_rate == 0


def test_the_baskets_that_support_a_result_are_listed(rules):
    rows = [row for row, basket in enumerate(HELD_OUT) if {"jam", "bread"} <= set(basket)]
    found = rules.find_baskets(["jam", "bread"], HELD_OUT, chunk_rows=7)
    assert get_rows(found) == [{"row": row} for row in rows]
    found = rules.find_baskets(["jam", "bread"], LOG, **LONG)
    assert found.to_arrow()["receipt"].to_pylist() == [900 + row for row in rows]
    with pytest.warns(freeride.DataWarning, match="no item 'milk'"):
        assert len(rules.find_baskets("milk", HELD_OUT)) == 0


@pytest.mark.filterwarnings("ignore::freeride.DataWarning")
def test_exploded_predictions_have_a_row_for_each_item(rules):
    expected = [
        {"receipt": basket["receipt"], "row": row, "rank": index + 1}
        | {name: basket[name][index] for name in ("prediction", "confidence", "lift", "rule")}
        for row, basket in enumerate(get_rows(rules.predict(LOG, n=2, **LONG)))
        for index in range(len(basket["prediction"]))
    ]
    assert get_rows(rules.predict(LOG, n=2, explode=True, chunk_rows=7, **LONG)) == expected
    assert get_rows(rules.predict([["new"]], explode=True)) == []


@pytest.mark.parametrize("method", ["to_pandas", "to_polars", "to_arrow"])
@pytest.mark.parametrize("min_lift", [1.5, 99])
def test_a_filtered_frame_becomes_rules_again(rules, method, min_lift):
    expected, frame = rules.filter(min_lift=min_lift), getattr(rules, method)()
    mask = [lift >= min_lift for lift in rules.to_arrow()["lift"].to_pylist()]
    selected = rules.select(frame[mask] if method == "to_pandas" else frame.filter(mask))
    assert get_rows(selected) == get_rows(expected)
    with warnings.catch_warnings(action="ignore"):
        assert get_rows(selected.predict(HELD_OUT)) == get_rows(expected.predict(HELD_OUT))


def test_a_frame_without_the_counts_is_rejected(rules):
    with pytest.raises(freeride.InputError, match="must have the columns antecedent, consequent"):
        rules.select(rules.to_pandas().drop(columns="count"))


def test_select_rejects_a_frame_that_was_counted_in_other_baskets():
    rules = freeride.run("fpgrowth", [["a", "b"]] * 2 + [["c"]] * 7, min_count=2, target="rules")
    assert len(rules.select(rules.to_pandas().round(2))) == 2
    with pytest.raises(freeride.InputError, match="9 baskets"):
        rules.select(rules.evaluate([["a", "b"]] * 2).to_pandas())
