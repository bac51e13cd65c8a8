"""SHAP values, metrics and probabilities, against definitions and scikit-learn."""

import math
from itertools import combinations

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics
from support.tree_data import generate_random_table
from support.weighted_tree_oracle import WeightedOracle

import freeride


def compute_shapley_values(oracle, row, output):
    """Enumerate all coalitions. A column outside one follows both children by their weights."""
    ensemble, column_count = oracle.ensemble, len(oracle.columns)

    def compute_expectation(node, known):
        if ensemble.column[node] < 0:
            return ensemble.values[(ensemble.column[:node] < 0).sum(), output]
        left = oracle.root + ensemble.left[node]
        if ensemble.column[node] in known:
            return compute_expectation(left + (not oracle.is_sent_left(node, row)), known)
        terms = [ensemble.weights[i] * compute_expectation(i, known) for i in (left, left + 1)]
        return sum(terms) / ensemble.weights[node]

    values = np.append(np.zeros(column_count), compute_expectation(oracle.root, ()))
    for column in range(column_count):
        for size in range(column_count):
            for known in combinations({*range(column_count)} - {column}, size):
                gain = compute_expectation(oracle.root, (*known, column))
                gain -= compute_expectation(oracle.root, known)
                values[column] += gain / column_count / math.comb(column_count - 1, size)
    return values


@pytest.mark.parametrize(
    ("plugin", "class_count", "options"),
    [
        ("spies", 2, {"class_weight": {1: 3}}),
        ("spies", 9, {"task": "regression"}),
        ("random-forest", 3, {"trees": 3}),
    ],
)
def test_contributions_are_the_shapley_values(plugin, class_count, options):
    rng = np.random.default_rng(0)
    columns = {
        "a": pa.array(rng.random(150), mask=rng.random(150) < 0.2),
        "b": pa.array(rng.choice(list("uvwxy"), 150), mask=rng.random(150) < 0.2),
        "c": rng.integers(0, 5, 150),
        "d": rng.random(150),
    }
    table = pa.table(columns | {"y": rng.integers(0, class_count, 150)})
    model = freeride.run(plugin, table, label="y", max_depth=7, **options)
    contributions, predictions = model.predict_contributions(table), model.predict(table)
    oracles = [WeightedOracle(model, table, tree, None) for tree in range(len(model.ensemble))]
    for row in range(6):
        output = {2: 1, 3: predictions[row], 9: 0}[class_count]
        expected = np.mean([compute_shapley_values(each, row, output) for each in oracles], 0)
        np.testing.assert_allclose(contributions[row], expected, atol=1e-12)


@pytest.mark.parametrize("offset", [0, 1e10])
def test_contributions_do_not_depend_on_an_offset(offset):
    values = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
    tree = freeride.run("spies", values, label=np.array([0, 0, 0, 8]) + offset, task="regression")
    assert tree.predict_contributions(values)[3] - [0, 0, offset] == pytest.approx([3, 3, 2])


def test_contributions_of_a_deep_tree_add_up(deep_tree):
    values = np.array([[0.0], [601], [1199]])
    assert deep_tree.predict_contributions(values).sum(1) == pytest.approx([0, 1, 1], abs=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_a_forest_of_one_plain_tree_predicts_as_that_tree(seed):
    table = generate_random_table(seed, 200, class_count=3)
    options = {"label": "y", "min_leaf": 3, "columns": table.column_names[:-1]}
    tree = freeride.run("spies", table, **options)
    forest = freeride.run(
        "random-forest", table, trees=1, no_bootstrap=True, max_features="all", **options
    )
    assert forest.predict_proba(table).tolist() == tree.predict_proba(table).tolist()


@pytest.mark.parametrize("class_count", [2, 3])
def test_metrics_of_classes(class_count):
    rng = np.random.default_rng(0)
    values, weights = rng.random((600, 2)), rng.integers(0, 3, 600)
    labels = (class_count * (values[:, 0] + rng.random(600)) / 2).astype(int)
    forest = freeride.run("random-forest", values[:300], label=labels[:300], trees=5, min_leaf=20)
    probabilities, options = forest.predict_proba(values), {"sample_weight": weights}
    areas = [
        metrics.roc_auc_score(labels == index, probabilities[:, index], **options)
        for index in range(class_count)
    ]
    likelihoods = np.maximum(probabilities[np.arange(600), labels], 1e-15)
    assert forest.evaluate(values, label=labels, weight=weights, chunk_rows=100) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(labels, forest.predict(values), **options),
            "baseline_accuracy": np.bincount(labels, weights).max() / weights.sum(),
            "log_loss": -np.average(np.log(likelihoods), weights=weights),
            "roc_auc": np.mean(areas),
        }
    )


def test_metrics_of_numbers():
    rng = np.random.default_rng(0)
    x = rng.random(500)
    table = pa.table({"x": x, "y": 1e9 + x + rng.random(500)})
    tree = freeride.run("spies", table, label="y", max_depth=3)
    pair = table["y"].to_numpy(), tree.predict(table)
    assert tree.evaluate(table, chunk_rows=64) == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(*pair),
            "mae": metrics.mean_absolute_error(*pair),
            "r2": metrics.r2_score(*pair),
        }
    )
    with pytest.raises(freeride.UsageError, match="no class"):
        tree.predict_proba(table)


def test_evaluation_matches_classes_by_value_and_warns_of_unseen_ones():
    tree = freeride.run("spies", pa.table({"x": [1.0, 2, 3], "y": ["b", "c", "d"]}), label="y")
    with pytest.warns(freeride.DataWarning, match="did not occur in training"):
        result = tree.evaluate(pa.table({"x": [1.0, 3, 3, 3], "y": ["a", "d", "d", "d"]}))
    assert result["accuracy"] == 0.75


def test_sql_gives_the_probability_of_a_class():
    rng = np.random.default_rng(0)
    table = pa.table({"x": rng.random(100), "y": rng.choice(["no", "yes"], 100)})
    tree = freeride.run("spies", table, label="y", max_depth=3)
    rows = duckdb.from_arrow(table).select(tree.to_sql(probability_of="yes")).fetchall()
    assert [row[0] for row in rows] == tree.predict_proba(table)[:, 1].tolist()
    with pytest.raises(freeride.UsageError, match="not a class"):
        tree.to_sql(probability_of="maybe")
