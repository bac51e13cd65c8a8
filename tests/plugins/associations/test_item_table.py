"""`--item-table`, against the brute-force oracle."""

import pandas as pd
import pytest
from support.association_data import generate_baskets, get_rows
from support.itemset_oracle import BruteForceOracle, to_mapping

import freeride

BASKETS = generate_baskets(labels=list(range(101, 109)))
PRODUCTS = pd.DataFrame(
    {
        "name": ["tea", "jam", "scone", "milk", "bun", "cola", "pie", "soup", "salt"],
        "category": ["drink", "spread", "bakery", "drink", "bakery", "drink", "hot", "hot", "hot"],
        "aisle": [10, 9, 2, 10, 2, 10, 1, 1, 1],
        "sku": range(101, 110),
    }
)


def relabel(baskets, labels):
    return BruteForceOracle([{labels.get(item, str(item)) for item in each} for each in baskets])


@pytest.mark.parametrize("label", ["name", "category", "aisle"])
@pytest.mark.parametrize("miner", ["fpgrowth", "apriori"])
def test_items_are_mined_by_their_labels(tmp_path, miner, label):
    PRODUCTS.to_csv(tmp_path / "products.csv", index=False)
    oracle = relabel(BASKETS, dict(zip(PRODUCTS["sku"], PRODUCTS[label].tolist(), strict=True)))
    for table in PRODUCTS, tmp_path / "products.csv":
        options = {"item_table": table, "item_key": "sku", "item_label": label}
        result = freeride.run(miner, BASKETS, min_count=3, **options)
        assert to_mapping(result) == oracle.find_itemsets(3)


def test_an_item_without_a_label_keeps_its_own():
    labels = {101: "tea", 102: "jam", 103: "jam"}
    with pytest.warns(
        freeride.DataWarning, match="no label for 5 items, left as in the input: 104"
    ):
        result = freeride.run("fpgrowth", BASKETS, min_count=3, item_table=labels, include="jam")
    assert to_mapping(result) == relabel(BASKETS, labels).find_itemsets(3, include=["jam"])


def test_saved_rules_apply_their_item_table_to_new_baskets(tmp_path):
    options = {"item_table": PRODUCTS, "item_key": "sku", "item_label": "name"}
    itemsets = freeride.run("fpgrowth", BASKETS, min_count=3, **options)
    itemsets.rules().save(tmp_path / "rules.parquet")
    rules = freeride.load(tmp_path / "rules.parquet")
    assert get_rows(rules.predict([[101]], n=1))[0]["prediction"] == ["jam"]
    assert to_mapping(rules.evaluate(BASKETS)) == to_mapping(rules)


def test_a_checkpoint_rejects_a_changed_item_table(tmp_path):
    path = tmp_path / "products.csv"
    options = {"item_table": path, "item_key": "sku", "item_label": "name", "min_count": 3}
    PRODUCTS.to_csv(path, index=False)
    freeride.run("fpgrowth", BASKETS, checkpoint=tmp_path / "log", **options)
    PRODUCTS.replace("tea", "coffee").to_csv(path, index=False)
    with pytest.raises(freeride.InputError, match="has changed since the checkpoint"):
        freeride.run("fpgrowth", BASKETS, checkpoint=tmp_path / "log", **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"item_table": PRODUCTS}, "needs --item-key"),
        ({"item_key": "sku"}, "need --item-table"),
        ({"item_table": PRODUCTS, "item_key": "sku", "item_label": "title"}, "title"),
        ({"item_table": PRODUCTS, "item_key": "aisle", "item_label": "name"}, "two labels"),
    ],
)
def test_invalid_item_tables_are_rejected(options, message):
    with pytest.raises((freeride.InputError, freeride.UsageError), match=message):
        freeride.run("fpgrowth", BASKETS, **options)


@pytest.mark.parametrize("missing", [float("nan"), " ", None])
def test_a_missing_label_in_a_mapping_is_no_item(missing):
    item_table = {1: missing, 2: missing, 3: " c"}
    with pytest.warns(freeride.DataWarning, match="no label for 2 items"):
        result = freeride.run("fpgrowth", [[1, 3], [2, 3]], min_count=2, item_table=item_table)
    assert result.to_arrow()["items"].to_pylist() == [["c"]]
