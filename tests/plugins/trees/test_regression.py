"""Regression trees and row weights."""

import math

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from support.tree_data import generate_random_table, generate_regression_table
from support.weighted_tree_oracle import assert_model_is_optimal

import freeride
from freeride.testing import check_plugin
from freeride_plugins.trees import Tree


def fit(x, y, **options):
    values = np.array(x, float).reshape(len(y), -1)
    return freeride.run("spies", values, label=np.array(y, float), task="regression", **options)


def predict(tree, x):
    return tree.predict(np.array(x, float)[:, None]).tolist()


@pytest.mark.parametrize("seed", range(24))
def test_every_split_is_the_best_by_any_method(seed):
    rng, is_regression = np.random.default_rng(seed), seed % 3 > 0
    if is_regression:
        table = generate_regression_table(seed, 150)
    else:
        table = generate_random_table(seed, 150, class_count=2 + seed % 2)
    weights = None if seed % 3 == 1 else rng.integers(0, 5, 150) / rng.choice([1, 8])
    options = {
        "label": "y",
        "task": "regression" if is_regression else "classification",
        "weight": weights,
        "min_leaf": int(rng.choice([1, 1, 6])),
        "max_depth": 5,
        "columns": table.column_names[:-1],
    }
    tree = freeride.run("spies", table, **options)
    assert_model_is_optimal(tree, table, weights)
    plugin, method = [
        ("spies", {"intervals": 12}),
        ("spies", {"intervals": 30, "sample": 0.5}),
        ("rf-read", {}),
        ("spies", {"intervals": 5, "equal_width": True}),
    ][seed % 4]
    by_passes = freeride.run(plugin, table, finish_rows=0, chunk_rows=64, **options, **method)
    assert by_passes.to_dict() == tree.to_dict()


def test_bounds_prune_most_intervals_and_keep_the_tree():
    rng = np.random.default_rng(0)
    x = rng.random((30_000, 3))
    y = 1e6 + np.sin(6 * x[:, 0]) + x[:, 1] + rng.standard_t(2, 30_000) / 10
    options = {"label": y, "max_depth": 4}
    pruned, full = (
        freeride.run(name, x, finish_rows=0, **options) for name in ("spies", "rf-read")
    )
    assert pruned.stats.reduction_bytes < full.stats.reduction_bytes / 2
    in_memory = freeride.run("spies", x, finish_rows=30_000, **options)
    assert pruned.to_dict() == full.to_dict() == in_memory.to_dict()


@pytest.mark.parametrize("y", [[0, 0, 1e-9, 1e-9], [1e9, 1e9, 1e9 + 1, 1e9 + 1]])
def test_small_differences_are_split(y):
    tree = fit([1, 2, 3, 4], y)
    assert tree.nodes.threshold.tolist() == [2.5, None, None]
    assert predict(tree, [1, 2, 3, 4]) == y


def test_an_outlier_does_not_hide_other_differences():
    y = [0, 0, 1, 1, 1e12]
    assert predict(fit(range(5), y), range(5)) == y


def test_a_constant_label_gives_one_exact_leaf():
    assert fit(range(7), [1000.1] * 7).nodes.means.tolist() == [1000.1]


def test_a_row_of_weight_zero_is_absent():
    assert fit([1, 2, 9], [0, 1e200, 10], weight=np.array([1, 0, 1])).nodes.threshold[0] == 5


def test_weights_move_the_means():
    tree = fit([1, 2, 3], [0, 4, 10], weight=np.array([1, 3, 1]), max_depth=1)
    assert (tree.nodes.threshold[0], predict(tree, [1, 3])) == (2.5, [3, 10])
    x = [1, 2, math.nan]
    assert predict(fit(x, [0, 10, 6], weight=np.array([1, 1, 3]), max_depth=1), x) == [0, 7, 7]


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_integer_weights_equal_repeated_rows(task):
    table, weights = generate_random_table(7, 200), np.random.default_rng(0).integers(0, 4, 200)
    options = {"label": "y", "task": task, "max_depth": 4}
    weighted = freeride.run("spies", table, weight=weights, **options)
    repeated = freeride.run("spies", table.take(np.repeat(np.arange(200), weights)), **options)
    for name in "column", "threshold", "missing_left":
        assert getattr(weighted.nodes, name).tolist() == getattr(repeated.nodes, name).tolist()
    assert weighted.node_values.tolist() == repeated.node_values.tolist()


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([0.5, math.nan], {}, "label"),
        ([0.5, math.inf], {}, "label"),
        ([0.5, 1e200], {}, "the limit is 1e"),
        ([0.5, 1], {"weight": np.zeros(2)}, "weight"),
        ([0.5, 1], {"class_weight": "balanced"}, "--class-weight is for classes"),
        ([0.5, 1], {"criterion": "entropy"}, "--criterion is for classes"),
    ],
)
def test_invalid_input_is_refused(y, options, message):
    with pytest.raises((freeride.InputError, freeride.UsageError), match=message):
        fit([1, 2], y, **options)


def test_min_gain_and_ccp_alpha_are_in_the_units_of_the_variance():
    x, y = [1, 2, 3, 4], [0, 0, 6, 6]  # the variance is 9
    assert [len(fit(x, y, min_gain=gain)) for gain in (9, 9.01)] == [3, 1]
    assert [len(fit(x, y, ccp_alpha=alpha)) for alpha in (8.99, 9)] == [3, 1]


@pytest.mark.parametrize("is_regression", [False, True])
def test_the_holdout_chooses_a_ccp_alpha_that_removes_the_noise(is_regression):
    rng = np.random.default_rng(0)
    x = rng.random((3000, 3))
    y = (x[:, 1] > 0.5) ^ (rng.random(3000) < 0.2)
    y = y + rng.normal(size=3000) / 10 if is_regression else y
    tree = freeride.run("spies", x, label=y, ccp_alpha="auto")
    assert tree.nodes.column[0] == 1
    assert tree.leaf_count < 6
    alpha = tree.settings["ccp_alpha"]
    assert (
        freeride.run("spies", x, label=y, ccp_alpha=alpha, holdout=0.2).to_dict() == tree.to_dict()
    )


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_files_and_exports(task, tmp_path):
    rng = np.random.default_rng(0)
    columns = {"x": rng.random(200), "c": rng.choice(["u", "v", "w"], 200), "w": rng.random(200)}
    table = pa.table(columns | {"y": rng.integers(0, 3, 200)})
    tree = freeride.run("spies", table, label="y", weight="w", task=task, max_depth=3, holdout=0.1)
    assert [column.name for column in tree.columns] == ["x", "c"]
    tree.save(tmp_path / "tree.json")
    loaded, expected = freeride.load(tmp_path / "tree.json"), tree.predict(table).tolist()
    assert loaded.to_dict() == tree.to_dict()
    assert loaded.to_dict()["version"] == 3
    assert loaded.holdout_metrics == tree.holdout_metrics
    assert (str(loaded), loaded.to_dot()) == (str(tree), tree.to_dot())
    rows = duckdb.from_arrow(table).select(loaded.to_sql()).fetchall()
    assert [row[0] for row in rows] == expected
    leaves = loaded.report_contents().panels[0].rows
    assert {leaf["prediction"] for leaf in leaves} == set(expected)
    assert sum(leaf["rows"] for leaf in leaves) == tree.nodes.counts[0, 0]
    loaded.report(tmp_path / "tree.html")
    damaged = tree.to_dict()
    damaged["nodes"][1]["weights"][0] = -1.0
    with pytest.raises(freeride.InputError, match="a weight is invalid"):
        Tree.from_dict(damaged)


def test_threads_ranks_and_strategies():
    table, weights = generate_regression_table(3, 400), np.random.default_rng(0).random(400)
    options = {"task": "regression", "finish_rows": 100, "holdout": 0.2, "max_depth": 5}
    check_plugin("spies", table, label="y", weight=weights, **options)
