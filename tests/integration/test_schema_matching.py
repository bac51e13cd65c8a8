"""A model predicts the same for the same rows, whichever containers hold them."""

import json

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest

import freeride
from freeride import DataWarning, InputError, UsageError

ROW_COUNT = 160
CONTAINERS = ["csv", "parquet", "arrow", "jsonl", "xlsx", "pandas", "polars", "array"]
TREE_OPTIONS = {"missing": -999, "categorical": ["zone", "zip"]}

pytestmark = pytest.mark.filterwarnings("error::freeride.DataWarning")


def create_source(table, container, directory):
    """Return `table` in `container`. pandas reads the CSV file, and so infers its own types."""
    path = directory / f"rows.{container}"
    rows = table.to_pylist()
    match container:
        case "csv":
            table.to_pandas().to_csv(path, index=False)
        case "parquet":
            pyarrow.parquet.write_table(table, path)
        case "arrow":
            pyarrow.feather.write_feather(table, path)
        case "jsonl":
            path.write_text("".join(json.dumps(row, default=str) + "\n" for row in rows))
        case "xlsx":
            workbook = openpyxl.Workbook()
            for row in [table.column_names, *(list(row.values()) for row in rows)]:
                workbook.active.append(row)
            workbook.save(path)
        case "pandas":
            return pd.read_csv(create_source(table, "csv", directory))
        case "polars":
            return pl.from_arrow(table)
        case "array":
            return table.to_pandas().to_numpy()
    return path


def create_sources(table, directory):
    return {container: create_source(table, container, directory) for container in CONTAINERS}


def save_and_load(model, path):
    model.save(path)
    return freeride.load(path)


def write_text(directory, text, name="rows.csv"):
    (directory / name).write_text(text)
    return directory / name


@pytest.fixture(scope="module")
def mixed_rows(tmp_path_factory):
    """Return the sources, and labels that depend on every column."""
    generator = np.random.default_rng(0)
    member, zone, zip_index, day, spend = generator.integers(0, [2, 3, 3, 9, 5], (ROW_COUNT, 5)).T
    hours = generator.integers(10, 20, ROW_COUNT)
    table = pa.table(
        {
            "member": member == 1,
            "zone": pa.array(zone + 1, mask=zone == 0),
            "zip": np.array(["02134", "10001", "00501"])[zip_index],
            "day": np.datetime64("2024-01-28") + day.astype("m8[D]"),
            "time": [f"{hour}:30" for hour in hours],
            "spend": np.where(spend == 4, -999, spend * 1.5),
        }
    )
    score = member + (zone == 1) + (zip_index == 0) + (day > 4) + (spend > 2) + (hours > 14)
    labels = np.array(list("abcdefg"))[score]
    return create_sources(table, tmp_path_factory.mktemp("mixed")), labels


@pytest.mark.parametrize("container", CONTAINERS)
def test_tree_predicts_alike_from_every_container(mixed_rows, tmp_path, container):
    sources, labels = mixed_rows
    options = dict(TREE_OPTIONS)
    if container == "array":
        options["categorical"] = [2, 3]
    tree = freeride.run("spies", sources[container], label=labels, **options)
    tree = save_and_load(tree, tmp_path / "tree.json")
    for name, source in sources.items():
        assert tree.predict(source).tolist() == labels.tolist(), name


@pytest.fixture(scope="module")
def numeric_rows(tmp_path_factory):
    generator = np.random.default_rng(1)
    values = generator.integers(0, [40, 40, 2], (ROW_COUNT, 3)) / [4, 1, 1]
    table = pa.table({"x": values[:, 0], "n": values[:, 1].astype(int), "flag": values[:, 2] == 1})
    return create_sources(table, tmp_path_factory.mktemp("numeric")), values


@pytest.mark.parametrize("container", CONTAINERS)
def test_kmeans_and_knn_predict_alike_from_every_container(numeric_rows, tmp_path, container):
    sources, values = numeric_rows
    clusters = freeride.run("kmeans", sources[container], k=4)
    clusters = save_and_load(clusters, tmp_path / "clusters.parquet")
    expected = np.square(values[:, None] - clusters.centers).sum(2).argmin(1).tolist()
    nearest = freeride.run("knn", values, queries=values, k=2).to_arrow()
    for name, source in sources.items():
        assert clusters.predict(source).tolist() == expected, name
        assert freeride.run("knn", sources[container], queries=source, k=2).to_arrow() == nearest


@pytest.mark.parametrize("container", CONTAINERS[:-1])
def test_rules_recommend_alike_from_every_container(mixed_rows, tmp_path, container):
    sources, _ = mixed_rows
    options = {"target": "rules", "min_count": 8, "min_confidence": 0.3, "max_length": 2}
    rules = freeride.run("fpgrowth", sources[container], layout="table", **options, **TREE_OPTIONS)
    rules = save_and_load(rules, tmp_path / "rules.parquet")
    expected = rules.predict(sources[container], layout="table").to_arrow()
    assert any(expected["prediction"].to_pylist())
    for name, source in sources.items():
        assert rules.predict(source, layout="table").to_arrow() == expected, name
    assert rules.predict(sources["pandas"].head(6), layout="table").to_arrow() == expected[:6]


def test_other_spellings_of_categories_match(tmp_path):
    path = write_text(tmp_path, "member,zone,y\nTrue,1,a\nFalse,1,b\nTrue,2,c\nFalse,2,d\n")
    tree = freeride.run("spies", path, label="y", categorical="zone")
    new_rows = write_text(tmp_path, "member,zone\nTRUE,2.0\nfalse,1.0\n", "new.csv")
    assert tree.predict(new_rows).tolist() == ["c", "b"]


def test_unseen_category_warns():
    tree = freeride.run("spies", {"c": ["p", "q"]}, label=["a", "b"])
    with pytest.warns(DataWarning, match="'new'"):
        tree.predict({"c": ["new"]})


def test_category_that_pandas_reads_as_missing_warns(tmp_path):
    path = write_text(tmp_path, "region,y\nNA,a\nEU,b\nNA,a\nEU,b\n")
    tree = freeride.run("spies", path, label="y")
    with pytest.warns(DataWarning, match="keep_default_na=False"):
        tree.predict(pd.read_csv(path))
    assert tree.predict(pd.read_csv(path, keep_default_na=False)).tolist() == list("abab")


def test_columns_without_a_split_may_be_absent():
    tree = freeride.run("spies", {"c": ["p", "p"], "x": [1, 2], "n": [0, 0]}, label=["a", "b"])
    assert tree.predict({"x": [2, 1]}).tolist() == ["b", "a"]
    assert tree.predict({"x": [2], "c": ["new"], "n": ["text"]}).tolist() == ["b"]


@pytest.mark.parametrize("label_index", [0, 1, 3])
def test_numbered_columns_match_between_array_and_frame(tmp_path, label_index):
    features = np.random.default_rng(2).random((60, 3))
    labels = (features[:, 1] > 0.5).astype(int)
    array = np.insert(features, label_index, labels, axis=1)
    np.savetxt(path := tmp_path / "rows.csv", array, delimiter=",")
    from_array = freeride.run("spies", array, label=label_index + 1)
    from_frame = freeride.run("spies", pd.DataFrame(array), label=str(label_index))
    without_label = pd.DataFrame(array).drop(columns=label_index)
    for tree in from_array, from_frame:
        for source in pd.DataFrame(array), without_label, features, path:
            assert tree.predict(source).tolist() == labels.tolist()


def test_ambiguous_numbered_columns_stop():
    values = np.array([[0.0, 0, 9], [9, 9, 0]])
    clusters = freeride.run("kmeans", values[:, :2], init=values[:, :2])
    frame = pd.DataFrame([[0.0, 1, 30]])
    with pytest.raises(InputError, match=r"(?s)columns=\['1', '2'\].*columns=\['0', '1'\]"):
        clusters.predict(frame)
    assert clusters.predict(frame, columns=["0", "1"]).tolist() == [0]
    assert clusters.predict(frame, columns=["1", "2"]).tolist() == [1]


@pytest.mark.parametrize("container", ["parquet", "arrow", "polars", "frame"])
def test_ordered_categories_keep_their_order(tmp_path, container):
    levels = ["XS", "S", "M", "L", "XL"]
    frame = pd.DataFrame({"size": pd.Categorical(["L", "S"], levels, ordered=True)})
    if container == "polars":
        source = pl.DataFrame({"size": pl.Series(["L", "S"], dtype=pl.Enum(levels))})
    elif container == "frame":
        source = frame
    else:
        source = create_source(pa.Table.from_pandas(frame), container, tmp_path)
    tree = save_and_load(freeride.run("spies", source, label=["big", "small"]), tmp_path / "t.json")
    assert tree.predict({"size": ["XS", "XL"]}).tolist() == ["small", "big"]


def test_date_format_and_decimal_mark_are_stored(tmp_path):
    text = "day;spend;y\n20/04/2023;1.500,5;a\n21/05/2023;1.500,5;b\n20/04/2023;2,5;c\n"
    tree = freeride.run("spies", write_text(tmp_path, text), label="y", decimal=",")
    tree = save_and_load(tree, tmp_path / "tree.json")
    new_rows = write_text(tmp_path, "day;spend\n06/04/2023;1.400\n04/06/2023;1.400\n", "new.csv")
    exported = write_text(tmp_path, "day,spend\n2023-04-06,1400.5\n2023-06-04,1400\n", "iso.csv")
    for source in new_rows, exported, pd.read_csv(new_rows, sep=";", dtype=str):
        assert tree.predict(source).tolist() == ["a", "b"]


def test_kmeans_stores_missing_value_markers(tmp_path):
    values = np.array([[1.0], [5]])
    assert "schema" not in freeride.run("kmeans", values, k=2).metadata
    clusters = freeride.run("kmeans", values, k=2, missing=-999)
    with pytest.raises(InputError, match="is missing"):
        save_and_load(clusters, tmp_path / "clusters.arrow").predict(np.array([[-999.0]]))


@pytest.mark.parametrize(
    ("points", "queries", "options"),
    [
        ("Survey\n0,0\n9,9\n", "8,8\n1,1\n", {"skip_rows": 1}),
        ("Survey\n0,0\n9,9\n", "Survey\n8,8\n1,1\n", {"skip_rows": 1}),
        ("Survey\nx,y\n0,0\n9,9\n", "x,y\n8,8\n1,1\n", {"skip_rows": 1}),
        ("Survey\nx,y\n0,0\n9,9\n", "8,8\n1,1\n", {"skip_rows": 1}),
        ("a\n" * 40 + "0,0\n9,9\n", "a\n" * 40 + "8,8\n1,1\n", {"skip_rows": 40}),
        ("0,1\n0,0\n9,9\n", "0,1\n8,8\n1,1\n", {"skip_rows": 1}),
        ("2021,2022\n0,0\n9,9\n", "8,8\n1,1\n", {"header": True}),
        ("2021,2022\n0,0\n9,9\n", "2021,2022\n8,8\n1,1\n", {"header": True}),
    ],
)
def test_knn_reads_all_queries(tmp_path, points, queries, options):
    points, queries = write_text(tmp_path, points), write_text(tmp_path, queries, "queries.csv")
    result = freeride.run("knn", points, queries=queries, k=1, label=["low", "high"], **options)
    assert result.to_arrow()["prediction"].to_pylist() == ["high", "low"]


def test_knn_stops_if_a_query_may_be_a_title(tmp_path):
    points = write_text(tmp_path, "2,2\n0,0\n9,9\n")
    queries = write_text(tmp_path, "1,2\n8,8\n", "queries.csv")
    with pytest.raises(InputError, match=r"queries\.csv, line 1: this row of numbers may be data"):
        freeride.run("knn", points, queries=queries, k=1, skip_rows=1)


@pytest.mark.parametrize(
    "options",
    [
        {"basket": "x"},
        {"layout": "onehot"},
        {"bins": 3},
        {"delimiter": ";"},
        {"categorical": "x"},
        {"ignore": "x"},
        {"date_format": "%d/%m/%Y"},
    ],
)
def test_prediction_refuses_options_without_effect(options):
    tree = freeride.run("spies", {"x": [1, 2]}, label=["a", "b"])
    with pytest.raises(UsageError, match=next(iter(options))):
        tree.predict({"x": [1], "z": [0]}, **options)


@pytest.mark.parametrize("name", ["Id", "household_id", "index", "Unnamed: 0", "PassengerId"])
def test_every_learner_leaves_out_integer_ids(name):
    frame = pd.DataFrame({name: np.arange(40) * 1000 + 7, "x": np.float32([0, 1] * 20)})
    labels = ["a"] * 20 + ["b"] * 20
    with pytest.warns(DataWarning, match=f"Left out the column '{name}'"):
        tree = freeride.run("spies", frame, label=labels)
    with pytest.warns(DataWarning, match="Left out"):
        clusters = freeride.run("kmeans", frame, k=2)
    with pytest.warns(DataWarning, match="Left out"):
        neighbours = freeride.run("knn", frame, queries=frame[-2:], k=1, label=labels)
    assert [column.name for column in tree.columns] == clusters.columns == ["x"]
    assert sorted(clusters.centers.tolist()) == [[0], [1]]
    assert neighbours.to_arrow()["prediction"].to_pylist() == ["a", "a"]
    assert freeride.run("kmeans", frame, k=2, columns=[name, "x"]).columns == [name, "x"]
