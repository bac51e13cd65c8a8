"""Random forests: their splits, their independence of resources, and their file."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.tree_data import generate_random_table, generate_regression_table
from support.weighted_tree_oracle import assert_model_is_optimal, derive_seed, draw_poisson

import freeride
from freeride.data.agrawal import Agrawal
from freeride.testing import check_plugin


def get_arrays(forest):
    return [array.tobytes() for array in forest.ensemble.__getstate__().values()]


@pytest.mark.parametrize("seed", range(12))
def test_every_split_is_the_best_among_the_drawn_columns(seed):
    is_regression = seed % 2
    if is_regression:
        table = generate_regression_table(seed, 100)
    else:
        table = generate_random_table(seed, 100, class_count=2 + seed % 4)
    weights = np.random.default_rng(seed).integers(0, 9, 100) / 4 if seed % 3 == 0 else None
    options = {
        "label": "y",
        "task": "regression" if is_regression else "classification",
        "weight": weights,
        "trees": 2,
        "seed": seed,
        "max_depth": 6,
        "no_bootstrap": seed > 9,
        "columns": table.column_names[:-1],
    }
    forest = freeride.run("random-forest", table, **options)
    assert_model_is_optimal(forest, table, weights, uses_bootstrap=seed <= 9)
    by_passes = freeride.run("random-forest", table, finish_rows=15, chunk_rows=50, **options)
    assert get_arrays(by_passes) == get_arrays(forest)


def test_a_wide_table_is_sorted_node_by_node():
    rng = np.random.default_rng(0)
    columns = {
        f"x{i}": pa.array(rng.integers(0, 2 + 3 * i, 120), mask=rng.random(120) < i % 2 / 5)
        for i in range(24)
    }
    table = pa.table(columns | {"y": rng.integers(0, 3, 120)})
    forest = freeride.run("random-forest", table, label="y", trees=2, max_features=2)
    assert_model_is_optimal(forest, table, uses_bootstrap=True)


def test_a_single_tree_draws_columns_too():
    table = generate_random_table(4, 150)
    options = {"label": "y", "max_features": 1, "seed": 5, "max_depth": 5}
    tree = freeride.run("spies", table, **options)
    assert_model_is_optimal(tree, table)
    assert freeride.run("rf-read", table, finish_rows=0, **options).to_dict() == tree.to_dict()


@pytest.mark.parametrize("finish_rows", [None, 120])
def test_threads_ranks_and_strategies(finish_rows):
    table = generate_random_table(3, 400, class_count=3)
    check_plugin("random-forest", table, label="y", trees=2, finish_rows=finish_rows, holdout=0.2)


def test_the_same_file_beyond_the_budget_and_after_a_restart(tmp_path):
    Agrawal(7).save(tmp_path / "people.parquet", 20_000)

    def train(name, **options):
        options |= {"label": "class", "trees": 3, "min_leaf": 20, "threads": 2}
        forest = freeride.run("random-forest", tmp_path / "people.parquet", **options)
        forest.save(tmp_path / name)
        return forest.stats, (tmp_path / name).read_bytes()

    _, expected = train("a.parquet")
    budget = {"memory": "1MB", "working_memory": 6 << 20, "checkpoint": tmp_path / "checkpoint"}
    stats, content = train("b.parquet", **budget)
    assert "grow a level" in [step.title for step in stats.by_pass]
    assert content == expected
    journal = tmp_path / "checkpoint" / "0001-0.journal"
    lines = journal.read_text().splitlines(keepends=True)
    journal.write_text("".join(lines[: len(lines) // 2]))
    resumed, content = train("c.parquet", **budget)
    assert 0 < resumed.passes_resumed < stats.passes
    assert content == expected


def test_trees_share_their_scans():
    values = np.random.default_rng(0).random((2000, 2))
    options = {"label": values[:, 0] > 0.3, "max_depth": 1, "finish_rows": 0, "max_features": "all"}
    one, many = (freeride.run("random-forest", values, trees=n, **options) for n in (1, 8))
    assert one.stats.scans == many.stats.scans


def test_the_out_of_bag_score_uses_only_rows_outside_the_sample():
    rng = np.random.default_rng(0)
    values, labels = rng.random((300, 2)), rng.integers(0, 2, 300)
    forest = freeride.run("random-forest", values, label=labels, trees=1)
    seed = derive_seed(derive_seed(0, 0), 0)
    is_out = np.array([draw_poisson(seed, row) == 0 for row in range(300)])
    assert forest.oob_metrics == pytest.approx(
        forest.evaluate(values[is_out], label=labels[is_out])
    )
    assert forest.oob_score == (forest.predict(values) == labels)[is_out].mean()


@pytest.mark.parametrize(("value", "tree_count"), [(5.0, 1), (1000.1, 30)])
def test_a_constant_label_has_no_error(value, tree_count):
    values, options = np.arange(20.0)[:, None], {"task": "regression", "trees": tree_count}
    forest = freeride.run("random-forest", values, label=np.full(20, value), **options)
    assert forest.oob_metrics == {"rmse": 0, "mae": 0, "r2": 1}
    assert set(forest.predict(values)) == {value}


def test_trees_that_drew_no_row_of_a_class_still_have_its_probability():
    values = np.arange(10.0)[:, None]
    forest = freeride.run("random-forest", values, label=list("aaaabccccc"), trees=200)
    probabilities = forest.predict_proba(values)
    assert probabilities.shape == (10, 3)
    assert probabilities.sum(1) == pytest.approx(np.ones(10))
    assert 0.5 < probabilities[4, 1] < 0.75


def test_no_bootstrap_sample_is_empty():
    forest = freeride.run("random-forest", np.ones((1, 1)), label=["a"], trees=20)
    assert forest.predict_proba(np.ones((1, 1))).tolist() == [[1]]
    assert forest.oob_score is None


def test_categories_are_matched_by_value():
    table = pa.table({"c": ["u", "v", "w"] * 10, "y": ["a", "b", "c"] * 10})
    forest = freeride.run("random-forest", table, label="y", trees=10)
    new_rows = pa.table({"c": pa.array(["w", "v"]).dictionary_encode()})
    assert forest.predict(new_rows).tolist() == ["c", "b"]


@pytest.mark.parametrize("options", [{"trees": 0}, {"max_features": 0}, {"max_features": "half"}])
def test_invalid_options_are_refused(options):
    with pytest.raises(freeride.UsageError, match=r"--(trees|max-features)"):
        freeride.run("random-forest", np.ones((2, 1)), label=[0, 1], **options)


@pytest.fixture(scope="module")
def saved_forest(tmp_path_factory):
    table, path = generate_random_table(11, 300), tmp_path_factory.mktemp("forest") / "f.parquet"
    forest = freeride.run("random-forest", table, label="y", trees=4, holdout=0.2)
    forest.save(path)
    return forest, path


def test_a_saved_forest_opens_whole(saved_forest, tmp_path):
    forest, path = saved_forest
    loaded = freeride.load(path)
    assert get_arrays(loaded) == get_arrays(forest)
    assert loaded.summary() == forest.summary()
    assert loaded.report_contents().facts["out-of-bag accuracy"] == f"{forest.oob_score:.4f}"
    loaded.report(tmp_path / "forest.html")
    loaded.save(tmp_path / "again.parquet")
    assert (tmp_path / "again.parquet").read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    ("name", "value"), [("column", 99), ("left", 0), ("weights", 0), ("tree", 1)]
)
def test_a_damaged_file_is_refused(saved_forest, tmp_path, name, value):
    table = pq.read_table(saved_forest[1])
    values = table[name].to_numpy().copy()
    values[0] = value
    damaged = table.set_column(table.column_names.index(name), name, pa.array(values))
    pq.write_table(damaged, tmp_path / "damaged.parquet")
    with pytest.raises(freeride.InputError, match="is damaged"):
        freeride.load(tmp_path / "damaged.parquet")


def test_the_command_line_trains_predicts_and_evaluates(cli, tmp_path):
    Agrawal(1).save(tmp_path / "people.parquet", 500)
    options = ["--label", "class", "--trees", 4, "--max-features", 0.5]
    cli("run", "random-forest", "people.parquet", *options, "--ranks", 2, "-o", "forest.parquet")
    flags = ["--probabilities", "--contributions", "--checkpoint", "checkpoint"]
    cli("predict", "forest.parquet", "people.parquet", *flags, "-o", "rows.parquet")
    cli("evaluate", "forest.parquet", "people.parquet", "-o", "metrics.jsonl")
    rows = pq.read_table(tmp_path / "rows.parquet").to_pandas()
    assert [*rows][:4] == ["prediction", "probability_0", "probability_1", "contribution_salary"]
    np.testing.assert_allclose(
        rows.filter(like="contribution_").sum(axis=1), rows.probability_1, atol=1e-12
    )
    labels = pq.read_table(tmp_path / "people.parquet")["class"].to_numpy()
    lines = (tmp_path / "metrics.jsonl").read_text().splitlines()
    metrics = dict(json.loads(line).values() for line in lines)
    assert metrics["accuracy"] == (rows.prediction == labels).mean()
