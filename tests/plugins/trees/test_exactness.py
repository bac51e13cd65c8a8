import numpy as np
import pyarrow as pa
import pytest
from support.tree_data import generate_random_table
from support.tree_oracle import assert_tree_is_optimal

import freeride

CONFIGURATIONS = [
    ("spies", {"finish_rows": 0, "intervals": 3, "chunk_rows": 37}),
    ("spies", {"finish_rows": 25, "intervals": 40, "equal_width": True, "threads": 3}),
    ("spies", {"finish_rows": 25, "intervals": 8, "sample": 0.4, "delta": 1}),
    ("rf-read", {"finish_rows": 10, "threads": 1}),
]


def draw_options(rng, class_count):
    choices = {
        "criterion": ["gini", "gini", "entropy"],
        "min_leaf": [1, 1, 3, 20],
        "min_split": [2, 2, 15],
        "min_gain": [0.0, 0.0, 0.0, 0.02],
        "max_depth": [3, 7],
    }
    options = {name: values[rng.integers(len(values))] for name, values in choices.items()}
    if rng.random() < 0.3:
        options["class_weight"] = dict(
            enumerate(rng.choice([0.1, 1, 3, 250], class_count).tolist())
        )
    return options


@pytest.mark.parametrize("seed", range(80))
def test_every_split_is_optimal_and_all_configurations_agree(seed):
    rng = np.random.default_rng([1, seed])
    class_count = int(rng.choice([2, 2, 3, 7]))
    table = generate_random_table(seed, int(rng.choice([12, 90, 300])), class_count)
    options = draw_options(rng, class_count)
    tree = freeride.run("spies", table, label="y", **options)
    assert_tree_is_optimal(tree, table, list(options.get("class_weight", {}).values()))
    for plugin, configuration in CONFIGURATIONS:
        assert (
            freeride.run(plugin, table, label="y", **options, **configuration).to_dict()
            == tree.to_dict()
        )


@pytest.mark.parametrize("seed", range(16))
def test_interval_pruning_is_exact_on_larger_tables(seed):
    rng = np.random.default_rng([2, seed])
    class_count = int(rng.choice([2, 2, 4, 26]))
    table = generate_random_table(
        seed + 100, 6000, class_count, category_count=int(rng.choice([9, 30]))
    )
    options = draw_options(rng, class_count) | {"label": "y", "max_depth": 6}
    expected = freeride.run("rf-read", table, finish_rows=0, **options).to_dict()
    for configuration in (
        {"finish_rows": 10**6},
        {"finish_rows": 0, "intervals": 300},
        {"sample": 0.2},
    ):
        assert freeride.run("spies", table, **options, **configuration).to_dict() == expected


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("class_count", [2, 5])
def test_nodes_large_enough_to_prune_in_memory(class_count, criterion):
    rng = np.random.default_rng(class_count)
    x, z = rng.normal(size=1200), rng.integers(0, 9, 1200)
    y = np.round(x + z / 3 + rng.normal(size=1200) / 2).astype(int) % class_count
    table = pa.table({"x": pa.array(x, mask=rng.random(1200) < 0.1), "z": z, "y": y})
    assert_tree_is_optimal(
        freeride.run("spies", table, label="y", criterion=criterion, max_depth=4), table
    )


@pytest.mark.parametrize(("group_count", "class_count"), [(12, 4), (12, 2), (14, 2)])
@pytest.mark.parametrize("seed", range(2))
def test_subsets_are_exact_under_min_leaf(seed, group_count, class_count):
    rng = np.random.default_rng(seed)
    codes = np.repeat(np.arange(group_count), rng.integers(1, 30, group_count))
    labels = (rng.random(len(codes)) * rng.random(group_count)[codes] * 1.5 * class_count).astype(
        int
    )
    table = pa.table({"c": codes.astype(str), "y": np.minimum(labels, class_count - 1)})
    tree = freeride.run("spies", table, label="y", max_depth=1, min_leaf=len(codes) // 2 - 1)
    assert len(tree) == 3
    assert_tree_is_optimal(tree, table, max_exhaustive_groups=group_count)


def test_a_gini_difference_below_rounding_decides():
    # The two splits tie but for one class's weight, which is one part in 10^15 heavier.
    table = pa.table({"a": [0, 1, 1, 1], "b": [1, 0, 1, 1], "y": [0, 1, 2, 2]})
    for heavier, column in (0, 0), (1, 1):
        weights = {heavier: 1.000000000000001}
        tree = freeride.run("spies", table, label="y", class_weight=weights, max_depth=1)
        assert tree.to_dict()["nodes"][0]["column"] == column


@pytest.mark.parametrize("class_count", [2, 4])
def test_many_categories_are_ordered_by_class_proportion(class_count):
    rng = np.random.default_rng(class_count)
    codes = rng.integers(0, 120, 900)
    labels = (codes % 7 + rng.integers(0, 3, 900)) % class_count
    table = pa.table({"c": codes.astype(str), "y": labels})
    assert_tree_is_optimal(freeride.run("spies", table, label="y", max_depth=2), table)
