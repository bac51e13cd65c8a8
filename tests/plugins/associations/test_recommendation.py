"""`recommend` and `predict`."""

from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.association_data import LABELS, generate_baskets, get_rows

import freeride
from freeride import DataWarning, UsageError

RULES = {"target": "rules", "min_count": 1}
RELEASE_DIRECTORY = Path(__file__).parents[2] / "integration" / "stored_formats" / "0.1.0"
ignore_unknown_items = pytest.mark.filterwarnings("ignore::freeride.DataWarning")


@pytest.fixture(scope="module")
def rules():
    return freeride.run("fpgrowth", generate_baskets(), min_count=3).rules(min_confidence=0.3)


def get_predictions(result):
    return result.to_arrow()["prediction"].to_pylist()


@ignore_unknown_items
@settings(max_examples=60)
@given(
    st.lists(st.sampled_from([*LABELS, "unknown"])),
    st.sampled_from([1, 3, 40]),
    st.sampled_from(["confidence", "lift", "count"]),
)
def test_recommendations_are_the_best_rule_for_each_missing_item(rules, basket, n, by):
    def get_sort_key(row):
        return -row[by], -row["lift"], -row["count"]

    best = {}
    for row in sorted(get_rows(rules), key=get_sort_key):
        if set(row["antecedent"]) <= set(basket):
            for item in set(row["consequent"]) - set(basket):
                best.setdefault(item, get_sort_key(row))
    expected = sorted((value, item) for item, value in best.items())[:n]
    recommended = list(rules.recommend(basket, n, by))
    assert [(get_sort_key(row), row["prediction"]) for row in recommended] == expected
    for row in recommended:
        assert row.pop("prediction") in row["consequent"]
        assert set(row["antecedent"]) <= set(basket)
        assert row in get_rows(rules)


@ignore_unknown_items
def test_predictions_are_the_recommendations_of_each_basket(rules):
    baskets, table = [*generate_baskets(30), [], ["unknown"]], get_rows(rules)
    for basket, row in zip(baskets, get_rows(rules.predict(baskets, 2, chunk_rows=7)), strict=True):
        recommendations = list(rules.recommend(basket, 2))
        for name in "prediction", "confidence", "lift":
            assert row[name] == [each[name] for each in recommendations]
        assert [table[rule]["antecedent"] for rule in row["rule"]] == [
            each["antecedent"] for each in recommendations
        ]


@pytest.mark.parametrize(("key", "column_name"), [("order", "order"), ("rule", "basket_rule")])
@ignore_unknown_items
def test_predictions_for_a_long_table_have_basket_keys(tmp_path, key, column_name):
    rules = freeride.run("fpgrowth", [["tea", "jam"]], min_count=1, target="rules")
    (path := tmp_path / "new.csv").write_text(
        f"{key},item\n007,tea\n7,jam\n8,tea\n007,salt\n8,jam\n"
    )
    predictions = rules.predict(path, basket=key, item="item", chunk_rows=2)
    assert {row[column_name]: row["prediction"] for row in get_rows(predictions)} == {
        "007": ["jam"],
        "7": ["tea"],
        "8": [],
    }


def test_mine_and_predict_on_the_command_line(cli, tmp_path):
    (tmp_path / "baskets.dat").write_text("1 2\n1 2\n1 3\n4\n")
    cli("run", "fpgrowth", "baskets.dat", "--target=rules", "--min-count=1", "-o", "rules.parquet")
    (tmp_path / "new.dat").write_text("3\n4\n2 3\n")
    lines = cli("predict", "rules.parquet", "new.dat").stdout.splitlines()
    assert [line.split(",")[0] for line in lines] == ["prediction", "1", "", "1"]
    lines = cli("predict", "rules.parquet", "baskets.dat", "--n=1", "--by=lift").stdout.splitlines()
    assert [line.split(",")[0] for line in lines] == ["prediction", "", "", "2", ""]
    assert cli("run", "fpgrowth", "baskets.dat", "--min-count=1", "--count-only").stdout == "6\n"


@pytest.mark.filterwarnings("error::freeride.DataWarning")
@pytest.mark.parametrize("item", [11, 11.0, "11", "11.0"])
@pytest.mark.parametrize("item_type", [int, float, str])
def test_items_match_in_any_spelling(item_type, item):
    rules = freeride.run("fpgrowth", [[item_type(11), item_type(12)]], **RULES)
    assert [float(row["prediction"]) for row in rules.recommend([item])] == [12]
    assert [list(map(float, row)) for row in get_predictions(rules.predict([[item]]))] == [[12]]


@pytest.mark.parametrize("is_loaded", [False, True])
def test_items_in_no_rule_give_a_warning(tmp_path, is_loaded):
    rules = freeride.run("fpgrowth", [["a", "b"], ["y"]], **RULES)
    if is_loaded:
        rules.save(tmp_path / "rules.parquet")
        rules = freeride.load(tmp_path / "rules.parquet")
    message = "Ignored 2 items that no rule contains: 'y', 'z'."
    with pytest.warns(DataWarning, match=message):
        result = rules.recommend(["a", "y", "z"], n=10**30)
    assert ([row["prediction"] for row in result], result.notes) == (["b"], [message])
    with pytest.warns(DataWarning, match=message):
        assert get_predictions(rules.predict([["a", "y", "z"]], n=10**30)) == [["b"]]


def test_recommend_rejects_several_baskets(rules):
    with pytest.raises(UsageError, match="predict"):
        rules.recommend([["a"], ["b"]])


def test_recommendations_merge_with_their_rules_in_pandas(rules):
    frame = rules.recommend(["jam"]).to_pandas()
    assert len(frame.merge(rules.to_pandas(), on=["antecedent", "consequent"])) == len(frame) > 0


@pytest.mark.parametrize("is_from_itemsets", [False, True])
def test_table_rules_predict_with_the_training_bins_and_markers(tmp_path, is_from_itemsets):
    rows = [f"{age},{'leeds' if age < 40 else 'york'}\n" for age in range(20, 60)]
    (training_path := tmp_path / "training.csv").write_text("".join(["age,city\n", *rows]))
    options = {"layout": "table", "bins": 4, "missing": "-999", "min_count": 5}
    if is_from_itemsets:
        rules = freeride.run("fpgrowth", training_path, **options).rules(min_confidence=0.9)
    else:
        rules = freeride.run(
            "fpgrowth", training_path, target="rules", min_confidence=0.9, **options
        )
    rules.save(tmp_path / "rules.parquet")
    new_rows = pd.DataFrame({"age": [55, 56, 57, 58, 21, -999]})
    new_rows.to_csv(tmp_path / "new.csv", index=False)
    expected = [["city=york"]] * 4 + [["city=leeds"], []]
    for model in rules, freeride.load(tmp_path / "rules.parquet"):
        for source in new_rows, tmp_path / "new.csv":
            with pytest.warns(DataWarning, match="city"):
                assert get_predictions(model.predict(source)) == expected


@ignore_unknown_items
def test_table_rules_of_the_first_release_predict_with_the_training_bins(tmp_path):
    rules = freeride.load(RELEASE_DIRECTORY / "table_rules.parquet")
    lines = (RELEASE_DIRECTORY / "table.csv").read_text().splitlines(keepends=True)
    (tmp_path / "head.csv").write_text("".join(lines[:7]))
    expected = get_predictions(rules.predict(RELEASE_DIRECTORY / "table.csv"))[:6]
    assert get_predictions(rules.predict(tmp_path / "head.csv")) == expected
    assert any(expected)
