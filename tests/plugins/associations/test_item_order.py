"""Items are in label order within every itemset and side, so that results can be joined."""

from pathlib import Path

import pytest
from support.association_data import LABELS, generate_baskets, get_rows

import freeride

RELEASE_DIRECTORY = Path(__file__).parents[2] / "integration" / "stored_formats" / "0.1.0"


def assert_in_label_order(result):
    for rows in get_rows(result), result.to_pandas().to_dict("records"):
        lists = [row[side] for row in rows for side in result.sides]
        assert max(map(len, lists)) > 1
        assert lists == [sorted(items) for items in lists]


@pytest.mark.parametrize(
    "miner", ["fpgrowth", "apriori", "apriori-tid", "partition", "sampling", "dic"]
)
@pytest.mark.parametrize("target", ["frequent", "closed", "maximal", "rules"])
@pytest.mark.parametrize("labels", [LABELS, [30, -4, 100, 7, 21, 10**12]])
def test_mined_results(miner, target, labels):
    baskets = generate_baskets(120, labels)
    options = {"min_count": 2, "target": target} | (
        {"min_confidence": 0} if target == "rules" else {}
    )
    for include in (), labels[3:5]:
        assert_in_label_order(freeride.run(miner, baskets, include=include, **options))


@pytest.mark.parametrize(
    "name", ["itemsets.parquet", "itemsets.arrow", "closed.parquet", "rules.parquet", "rules.arrow"]
)
def test_files_of_the_first_release(name):
    assert_in_label_order(freeride.load(RELEASE_DIRECTORY / name))


def test_results_with_opposite_item_frequencies_join(tmp_path):
    results = [
        freeride.run("fpgrowth", [["b", "a"], [frequent_item]], min_count=1)
        for frequent_item in "ab"
    ]
    first, second = (result.to_pandas() for result in results)
    assert sorted(first.merge(second, on="items")["items"]) == [["a"], ["a", "b"], ["b"]]
    assert len(set(first["items"])) == 3
    for result in results:
        result.save(tmp_path / "itemsets.csv")
        assert "a|b,1,0.5" in (tmp_path / "itemsets.csv").read_text().splitlines()
