import datetime
import json
import math
import warnings
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.tree_data import generate_random_table

import freeride
from freeride_plugins.trees import Tree


@pytest.fixture
def visits():
    days = [datetime.date(2024, 1, day) for day in (1, 2, 3, 9, 10, 11, 12, 13)]
    return pa.table(
        {
            "day": days,
            "same": [1] * 8,
            "town": ["a, b", "c", "c", "a, b", "c", None, "\x1b[2J", "c"],
            "bought": ["no", "no", "no", "no", "yes", "maybe", "yes", "yes"],
        }
    )


def test_the_text_form(visits):
    assert str(freeride.run("spies", visits, label="bought")).splitlines() == [
        "Tree for bought: 5 nodes, 3 leaves, depth 2",
        "day <= 2024-01-09: no (4 of 4 rows)",
        "day > 2024-01-09",
        r"  town in {\x1b[2J, c}: yes (3 of 3 rows)",
        r"  town not in {\x1b[2J, c}: maybe (1 of 1 row)",
    ]


@pytest.mark.parametrize("seed", range(8))
def test_a_saved_tree_is_the_same_tree(seed, tmp_path):
    table = generate_random_table(seed, 200, class_count=3)
    tree = freeride.run("spies", table, label="y", holdout=0.1, class_weight="balanced")
    tree.save(tmp_path / "tree.json")
    loaded = freeride.load(tmp_path / "tree.json")
    assert loaded.to_dict() == tree.to_dict() == json.loads((tmp_path / "tree.json").read_text())
    assert np.array_equal(loaded.predict_proba(table), tree.predict_proba(table))
    assert (str(loaded), loaded.accuracy) == (str(tree), tree.accuracy)


@pytest.mark.parametrize(
    "classes",
    [
        [False, True],
        [-0.5, 2.5],
        ["007", "7"],
        [2**63, 2**63 + 1],
        [1, 2**64 - 1],
        [Decimal("1.10"), Decimal("2.25")],
        [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)],
    ],
)
def test_classes_keep_their_type(classes):
    frame = pd.DataFrame({"x": [1, 2], "flag": [True, False], "y": classes})
    tree = freeride.run("spies", frame, label="y", categorical="y")
    for model in tree, Tree.from_dict(json.loads(json.dumps(tree.to_dict()))):
        assert repr(model.predict(frame).tolist()) == repr(classes)


@pytest.mark.parametrize(
    "classes",
    [pa.array([0, 7200], pa.timestamp("s", "+09:00")), pa.array([b"a", b"b"], pa.binary(1))],
)
def test_classes_keep_the_parameters_of_their_type(classes):
    tree = freeride.run("spies", pa.table({"x": [1, 2], "y": classes}), label="y")
    assert Tree.from_dict(tree.to_dict()).label.categories == classes


def test_new_rows_may_hold_other_types_of_number():
    tree = freeride.run("spies", np.array([[-4], [-1], [2], [3]]), label=[0, 1, 1, 2])
    assert tree.predict(np.array([[-2.5], [-2.4], [2.5], [2.6]])).tolist() == [0, 1, 1, 2]
    assert tree.predict(np.array([[0], [2**64 - 1]], np.uint64)).tolist() == [1, 2]
    large = freeride.run("spies", np.array([[2**60 - 1], [2**60]]), label=[0, 1])
    assert large.predict(np.array([[2.0**60 - 128], [2.0**60]])).tolist() == [0, 1]


def test_dates_beyond_the_range_of_the_trees_unit_keep_their_order(tmp_path):
    times = pa.array([0, 10**18], pa.timestamp("ns"))
    tree = freeride.run("spies", pa.table({"x": times, "y": [0, 1]}), label="y")
    days = [datetime.date(year, 12, 31) for year in (1, 1500, 1980, 2000, 2300, 9999)]
    assert tree.predict(pa.table({"x": days})).tolist() == [0, 0, 0, 1, 1, 1]
    pq.write_table(pa.table({"x": times, "y": [0, 1]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"x": days, "y": [0] * 6}), tmp_path / "b.parquet")
    with pytest.raises(freeride.InputError, match="too far from 1970"):
        freeride.run("spies", tmp_path, label="y")


@pytest.mark.parametrize("label", [1, 3])
def test_a_tree_predicts_the_npy_file_that_it_learnt_from(label, tmp_path):
    values = np.array([[0, 4, 1], [1, 5, 1], [1, 6, 0], [0, 7, 1]])
    np.save(tmp_path / "rows.npy", values)
    tree = freeride.run("spies", tmp_path / "rows.npy", label=str(label))
    assert tree.predict(tmp_path / "rows.npy").tolist() == values[:, label - 1].tolist()


def test_a_value_first_missing_at_prediction_follows_the_majority():
    for labels, expected in ([0, 0, 1], 0), ([0, 1, 1], 1):
        tree = freeride.run("spies", np.array([[1.0], [2], [3]]), label=labels)
        assert tree.predict(np.array([[np.nan]])).tolist() == [expected]
    assert tree.predict_proba(np.empty((0, 1))).shape == (0, 2)


def test_the_command_line_matches_columns_by_name(cli, tmp_path, visits):
    (tmp_path / "parts").mkdir()
    for part in 0, 1:
        pq.write_table(visits.slice(4 * part, 4), tmp_path / "parts" / f"{part}.parquet")
    assert "day > 2024-01-09" in cli("run", "spies", "parts", "--label", "bought").stdout
    cli("run", "spies", "parts", "--label", "bought", "-o", "tree.json")
    rows = "note,town,same,day\nx,c,1,2024-03-01\ny,c,1,2023-03-01\nz,new,1,2024-03-01\n"
    assert cli("predict", "tree.json", "-", stdin=rows).stdout == "prediction\nyes\nno\nmaybe\n"
    assert "'day'" in cli("predict", "tree.json", "-", stdin="town,same\nc,1\n", status=2).stderr


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["version"], 4, "version 4"),
        (["format"], "other", "not a tree"),
        (["classes"], ["no"], "counts do not match"),
        (["column_types", 0, "type"], "int8", "type of 'day'"),
        (["nodes"], [], "not in order"),
        (["nodes", 0, "left"], 0, "not in order"),
        (["nodes", 0, "column"], 7, "damaged"),
        (["nodes", 0, "column"], -1, "no such column"),
        (["nodes", 0, "threshold"], "3", "damaged"),
        (["nodes", 0, "threshold"], float("nan"), "no threshold"),
        (["nodes", 2, "categories"], ["z"], "'z' is missing"),
        (["nodes", 1, "counts"], [0, 0, 0], "no rows"),
        (["nodes", 1, "counts"], [0, 1.5, 0], "whole number"),
        (["nodes", 1, "left"], 3, "no column"),
        (["nodes", 0, "column"], True, "no such column"),
        (["nodes", 0, "missing_left"], "false", "missing_left of node 0"),
        (["nodes", 0, "threshold"], 1e30, "no threshold"),
        (["nodes", 0, "threshold"], True, "no threshold"),
        (["nodes", 2, "categories"], "c", "list of categories"),
        (["column_types", 0], None, "not an object"),
        (["column_types", 0, "unit"], "x", "unit of 'day'"),
        (["classes"], ["no", "no", "yes"], "different values"),
        (["classes", 0], None, "different values"),
        (["class_type"], [], "damaged"),
        (["class_weights", 0], float("inf"), "class_weights"),
        (["columns", 1], "day", "different names"),
        (["columns_with_gaps"], "day", "columns_with_gaps"),
        (["criterion"], "Gini", "criterion"),
        (["nodes", 2, "categories"], [], "list of categories"),
        (["options", "ccp_alpha"], "high", "options"),
        (["nodes", 1, "counts"], [2**62] * 3, "too large"),
    ],
)
def test_a_damaged_file_is_refused(path, value, message, visits):
    saved = part = freeride.run("spies", visits, label="bought").to_dict()
    for step in path[:-1]:
        part = part[step]
    part[path[-1]] = value
    with pytest.raises(freeride.InputError, match=message):
        Tree.from_dict(saved)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_small_array_is_predicted_as_a_run_would(dtype):
    rng = np.random.default_rng(0)
    integers = rng.integers(-50, 50, (500, 3))
    tree = freeride.run("spies", integers, label=rng.integers(0, 3, 500))
    values = np.where(rng.random((500, 3)) < 0.1, np.nan, integers + 0.5).astype(dtype)
    for view in values, values[::-2, ::-1], np.asfortranarray(values), values[:0]:
        assert np.array_equal(tree.apply(view), tree.apply(view, threads=1))
    with pytest.raises(freeride.InputError):
        tree.apply(values[:, :2])


@pytest.mark.parametrize("offset", [0, 2**60])
def test_a_small_frame_is_predicted_as_a_run_would(offset):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a": rng.integers(50, size=500) + offset, "b": rng.random(500, np.float32)}
    )
    labels = rng.integers(0, 3, 500)
    tree = freeride.run("spies", frame, label=labels)
    for view in frame, frame[["b", "a"]], frame.astype({"a": "Int64"}), frame.mask(frame < 0.1):
        assert np.array_equal(tree.apply(view), tree.apply(view, threads=1))
    assert np.array_equal(tree.predict(frame), labels)


def test_infinities_are_saved_as_strict_json(tmp_path):
    lowest = np.finfo(float).min
    table = pa.table(
        {
            "x": [-np.inf, lowest, lowest],
            "c": pa.array([0, 0, np.inf]).dictionary_encode(),
            "y": [np.inf, -np.inf, 1.5],
        }
    )
    tree = freeride.run("spies", table, label="y", categorical="y")
    tree.save(tmp_path / "tree.json")
    saved = json.loads((tmp_path / "tree.json").read_text(), parse_constant=pytest.fail)
    assert saved["classes"] == ["-Infinity", 1.5, "Infinity"]
    assert saved["nodes"][0]["threshold"] == "-Infinity"
    assert saved["column_types"][1]["categories"] == [0, "Infinity"]
    assert freeride.load(tmp_path / "tree.json").predict(table).tolist() == table["y"].to_pylist()


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet", "rows.jsonl"])
def test_version_1_tree_without_columns_predicts_each_row(name, tmp_path):
    rows = pa.table({"a": [1, 3, 5], "b": [2, 4, 4]})
    freeride.TableResult(rows).save(tmp_path / name)
    saved = freeride.run("spies", rows, label="b", max_depth=0).to_dict()
    tree = Tree.from_dict(saved | {"columns": [], "column_types": [], "importances": []})
    assert tree.predict(tmp_path / name).tolist() == [4, 4, 4]


def test_version_2_is_written_only_for_read_settings():
    values = np.array([[1.0], [2], [-999]])
    assert freeride.run("spies", values, label=[0, 1, 1]).to_dict()["version"] == 1
    saved = freeride.run("spies", values, label=[0, 1, 1], missing=-999).to_dict()
    assert (saved["version"], saved["column_types"][0]["missing"]) == (2, ["-999"])


def test_small_inputs_are_read_with_the_stored_markers():
    frame = pd.DataFrame({"x": [1.0, 2, -999]})
    tree = Tree.from_dict(freeride.run("spies", frame, label=[0, 1, 1], missing=-999).to_dict())
    for rows in frame, frame.to_numpy(), frame.to_numpy(np.float32):
        assert tree.predict(rows).tolist() == [0, 1, 1]


def test_masked_values_in_a_small_array_are_missing():
    tree = freeride.run("spies", np.array([[1.0], [2], [np.nan]]), label=[0, 1, 1])
    assert tree.predict(np.ma.array([[1.0], [1]], mask=[[0], [1]])).tolist() == [0, 1]


def list_paths(value, path=()):
    """Yield the path of every element of a JSON value."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from list_paths(value[key], (*path, key))


@pytest.mark.parametrize(
    "value",
    [None, True, -1, 2**63 - 1, 10**400, 0.5, math.nan, "", "\ud800", [], [[]], {}],
    ids=lambda value: ascii(value)[:8],
)
def test_any_edited_file_is_refused_or_fully_usable(value, visits, tmp_path):
    sizes = pa.DictionaryArray.from_arrays([0, 1] * 4, ["S", "L"], ordered=True)
    table = visits.append_column("size", sizes).append_column("x", [[0.5, 0.5, 1, 1] * 2])
    labels = list("abcdeeff")
    tree = freeride.run("spies", table.drop_columns("bought"), label=labels, missing="0")
    text = json.dumps(tree.to_dict())
    for path in list_paths(tree.to_dict()):
        saved = parent = json.loads(text)
        for key in path[:-1]:
            parent = parent[key]
        parent[path[-1]] = value
        with suppress(freeride.FreerideError):
            edited = Tree.from_dict(saved).pruned(0.01)
            edited.report_contents()
            for suffix in Tree.formats:
                edited.save(tmp_path / f"tree{suffix}")
            with warnings.catch_warnings(action="ignore", category=freeride.DataWarning):
                edited.predict(table)


@pytest.mark.parametrize("key", ["version", "options", "columns", "column_types", "nodes"])
@pytest.mark.parametrize("depth", [900, 20_000, 1_000_000])
def test_deeply_nested_json_is_refused(key, depth, visits, tmp_path):
    saved = freeride.run("spies", visits, label="bought").to_dict() | {key: "NESTED"}
    text = json.dumps(saved).replace('"NESTED"', "[" * depth + "]" * depth)
    (tmp_path / "tree.json").write_text(text)
    with pytest.raises(freeride.InputError):
        freeride.load(tmp_path / "tree.json")
