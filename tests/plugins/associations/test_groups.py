"""`--group-by` and `--weight`, against the brute-force oracle."""

import pickle
from math import ceil

import numpy as np
import pandas as pd
import pytest
from support.association_data import LABELS, generate_baskets
from support.itemset_oracle import BruteForceOracle, to_mapping

import freeride
from freeride.testing import check_plugin
from freeride_plugins.associations.groups import partition, small_groups

MINERS = ["fpgrowth", "apriori", "apriori-tid", "partition", "sampling", "dic"]
BASKETS = [basket for basket in generate_baskets(150) if basket]
STORES = [index * index % 23 for index in range(len(BASKETS))]
WEIGHTS = [index % 4 for index in range(len(BASKETS))]
FRAME = pd.DataFrame({"store": STORES, "times": WEIGHTS, "items": BASKETS})
# Receipt numbers start again in each store.
LOG = (
    FRAME.assign(receipt=FRAME.groupby("store").cumcount())
    .explode("items")
    .sample(frac=1, random_state=0)
    .reset_index(drop=True)
)
LONG = {"basket": "receipt", "item": "items"}


def create_oracle(store=None, is_weighted=False):
    rows = zip(BASKETS, STORES, WEIGHTS, strict=True)
    return BruteForceOracle(
        [
            basket
            for basket, group, weight in rows
            if store in (None, group)
            for _ in range(weight if is_weighted else 1)
        ]
    )


def assert_groups_match(result, find_expected):
    assert result.groups == [str(store) for store in sorted(set(STORES))]
    for store in set(STORES):
        assert to_mapping(result[store]) == find_expected(create_oracle(store))


@pytest.mark.parametrize("miner", MINERS)
def test_each_group_has_its_own_threshold(miner):
    result = freeride.run(miner, LOG, group_by="store", min_support=0.25, **LONG)
    assert_groups_match(result, lambda oracle: oracle.find_itemsets(ceil(oracle.basket_count / 4)))


@pytest.mark.parametrize("max_small_size", [20, 50, 1 << 20])
@pytest.mark.parametrize(
    "options",
    [
        {"target": "maximal", "min_count": 2},
        {"target": "closed", "min_count": 3, "max_length": 2},
        {"target": "rules", "min_count": 3, "non_redundant": True},
        {"target": "closed", "top_k": 4, "exclude": ["jam"]},
        {"min_count": 2, "include": ["milk"]},
        {"target": "rules", "min_count": 3, "min_lift": 1.2, "consequent": ["jam", "milk"]},
    ],
)
def test_small_and_large_groups_are_mined_as_if_alone(monkeypatch, max_small_size, options):
    monkeypatch.setattr(partition, "_MAX_SMALL_GROUP_SIZE", max_small_size)
    monkeypatch.setattr(partition, "_MIN_BLOCK_SIZE", 20)
    result = freeride.run("fpgrowth", FRAME, group_by="store", chunk_rows=40, **options)
    if options.get("target") == "rules":
        options = {name: value for name, value in options.items() if name != "target"}
        assert_groups_match(result, lambda oracle: oracle.find_rules(**options))
    else:
        assert_groups_match(result, lambda oracle: oracle.find_itemsets(**options))


def test_a_group_that_exceeds_its_bundle_and_its_thread_is_mined_again(monkeypatch):
    monkeypatch.setattr(small_groups, "_MAX_BUNDLE_RESULTS", 1000)
    frame = pd.DataFrame({"store": range(4), "items": [[1], list(range(14)), [2], [1, 2]]})
    options = {"min_count": 1, "working_memory": "512KiB", "threads": 2}
    result = freeride.run("fpgrowth", frame, group_by="store", **options)
    assert [len(result[store]) for store in result] == [1, 2**14 - 1, 1, 3]


@pytest.mark.parametrize("options", [{}, {"min_lift": 0.1}])
def test_each_group_is_sorted(options):
    options |= {"target": "rules", "min_count": 3, "sort": "lift"}
    frame = freeride.run("fpgrowth", FRAME, group_by="store", **options).to_pandas()
    keys = list(zip(frame["store"], -frame["lift"], strict=True))
    assert keys == sorted(keys)


def test_groups_share_their_scans():
    result = freeride.run("fpgrowth", FRAME, group_by="store", min_count=2, threads=2)
    assert (result.stats.scans, result.stats.passes) == (2, 3)


def test_weighted_groups_do_not_depend_on_threads_or_ranks(monkeypatch):
    monkeypatch.setattr(partition, "_MAX_SMALL_GROUP_SIZE", 100)
    monkeypatch.setattr(partition, "_MIN_BLOCK_SIZE", 50)
    options = {"target": "rules", "min_count": 6, "group_by": "store", "weight": "times"}
    result = check_plugin("fpgrowth", LOG, **options, **LONG)
    for store in map(int, result):
        assert to_mapping(result[store]) == create_oracle(store, True).find_rules(6)


@pytest.mark.parametrize("suffix", [".parquet", ".arrow"])
@pytest.mark.parametrize("min_count", [4, 1000])
def test_saved_groups_keep_their_rows_and_supports(tmp_path, suffix, min_count):
    options = {"target": "rules", "min_count": min_count, "measures": "fisher_p"}
    result = freeride.run("fpgrowth", FRAME, group_by="store", **options)
    result.save(tmp_path / f"rules{suffix}")
    frame = result.to_pandas()
    assert list(frame.columns[:3]) == ["store", "antecedent", "consequent"]
    sizes = frame["store"].map(FRAME["store"].value_counts())
    assert list(frame["support"]) == list(frame["count"] / sizes)
    for copy in freeride.load(tmp_path / f"rules{suffix}"), pickle.loads(pickle.dumps(result)):
        pd.testing.assert_frame_equal(copy.to_pandas(), frame)
        assert_groups_match(copy, lambda oracle: oracle.find_rules(min_count))


def test_a_format_without_a_group_column_is_rejected(tmp_path):
    result = freeride.run("fpgrowth", FRAME, group_by="store", min_count=9)
    with pytest.raises(freeride.UsageError, match="Cannot write"):
        result.save(tmp_path / "sets.dat")


def test_an_open_dataset_is_parsed_again_for_another_group_column():
    with freeride.open_dataset(FRAME, "baskets") as dataset:
        for column in "store", "times":
            result = freeride.run("fpgrowth", dataset, group_by=column, min_count=9)
            assert result.groups == [str(value) for value in sorted(set(FRAME[column]))]


@pytest.mark.parametrize("options", [{}, {"top_k": 2, "rank_by": "lift"}])
def test_a_checkpoint_replays_the_groups(tmp_path, options):
    options |= {"target": "rules", "min_count": 3, "group_by": "store", "weight": "times"}
    expected = freeride.run("fpgrowth", FRAME, **options).to_arrow()
    for _ in range(2):
        result = freeride.run("fpgrowth", FRAME, checkpoint=tmp_path / "log", **options)
        assert result.to_arrow() == expected


def test_count_only_counts_each_group():
    result = freeride.run("fpgrowth", FRAME, group_by="store", min_count=3, count_only=True)
    assert result.to_arrow().to_pylist() == [
        {"store": store, "count": len(create_oracle(store).find_itemsets(3))}
        for store in sorted(set(STORES))
    ]


def test_max_results_applies_to_all_groups_together():
    with pytest.raises(freeride.ResourceError, match="more than 300 results"):
        freeride.run("fpgrowth", FRAME, group_by="store", min_count=1, max_results=300)


@pytest.mark.parametrize("miner", MINERS)
def test_a_weight_equals_repeated_baskets(miner):
    result = freeride.run(miner, BASKETS, weight=WEIGHTS, min_support=0.1, target="rules")
    oracle = create_oracle(is_weighted=True)
    assert to_mapping(result) == oracle.find_rules(ceil(sum(WEIGHTS) / 10))
    assert result.metadata["baskets"] == sum(WEIGHTS)


def test_large_weights_span_many_chunks():
    weights = np.array([100_000, 0, 70_001])
    result = freeride.run("fpgrowth", [[1, 2], [3], [2]], weight=weights, min_count=1, chunk_rows=1)
    expected = {(1,): 100_000, (2,): 170_001, (1, 2): 100_000}
    assert to_mapping(result) == {frozenset(items): count for items, count in expected.items()}


@pytest.mark.parametrize("layout", ["long", "lists", "onehot", "table"])
def test_every_layout_of_a_file_has_groups_and_weights(tmp_path, layout):
    flags = {label: [label in basket for basket in BASKETS] for label in LABELS}
    attributes = FRAME[["store", "times"]]
    frame, options = {
        "long": (LOG, LONG),
        "lists": (
            attributes.assign(items=list(map(";".join, BASKETS))),
            {"item": "items", "item_separator": ";"},
        ),
        "onehot": (attributes.assign(**flags).replace({True: "yes", False: "no"}), {}),
        "table": (attributes.assign(**flags).replace({True: "y", False: ""}), {"layout": "table"}),
    }[layout]
    frame.to_csv(tmp_path / "input.csv", index=False)
    options |= {"group_by": "store", "weight": "times", "min_count": 4, "chunk_rows": 50}
    result = freeride.run("fpgrowth", tmp_path / "input.csv", **options)
    for store in map(int, result):
        actual = {
            frozenset(item.removesuffix("=y") for item in items): count
            for items, count in to_mapping(result[store]).items()
        }
        assert actual == create_oracle(store, True).find_itemsets(4)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([[1], [2]], {"weight": [1]}, "1 weights for 2 baskets"),
        ([[1], [2]], {"weight": [1, -1]}, "integers of at least 0, not -1"),
        ([[1], [2]], {"weight": [1, 2**31]}, "must not add up to more than"),
        ([[1], [2]], {"group_by": "store"}, "has no columns"),
        (FRAME.assign(times=0.5), {"weight": "times"}, "integers of at least 0, not 0.5"),
        (FRAME.assign(times="many"), {"weight": "times"}, "integers of at least 0"),
        (FRAME.assign(store=None), {"group_by": "store"}, "'store' has no value"),
        (FRAME, {"group_by": "shop"}, "shop"),
        (LOG, {"weight": "times", **LONG}, "a basket has one weight"),
    ],
)
def test_invalid_groups_and_weights_are_rejected(data, options, message):
    with pytest.raises((freeride.InputError, freeride.UsageError), match=message):
        freeride.run("fpgrowth", data, min_count=1, **options)
