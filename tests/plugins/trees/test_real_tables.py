import lzma

import pandas as pd
import pyarrow as pa
import pytest
from support.tree_oracle import assert_tree_is_optimal
from support.weighted_tree_oracle import assert_model_is_optimal

import freeride

NO_HEADER = {"no_header": True}
#: The label, our input options, and pandas's.
TABLES = {
    "adult.data": ("15", NO_HEADER | {"missing": "?"}, {"skipinitialspace": True}),
    "letter-recognition.data": ("1", NO_HEADER, {}),
    "shuttle.trn": ("10", NO_HEADER, {"sep": " "}),
    "bank-additional-full.csv": ("y", {}, {"sep": ";"}),
    "winequality-white.csv": ("quality", {}, {"sep": ";"}),
    "agaricus-lepiota.data": ("1", NO_HEADER | {"missing": "?"}, {}),
    "titanic.csv": ("survived", {}, {}),
}


def train_tree(directory, name, plugin="spies", **options):
    label, input_options, _ = TABLES[name]
    return freeride.run(
        plugin, directory / "tables" / f"{name}.xz", label=label, **input_options, **options
    )


@pytest.mark.parametrize(
    ("name", "depth", "node_count", "correct_count"),
    [
        ("letter-recognition.data", 3, 15, 3596),
        ("shuttle.trn", 2, 7, 40846),
        ("winequality-white.csv", 4, 31, 2707),
        ("adult.data", 3, 15, 26274),
    ],
)
def test_scikit_learns_trees_without_ties(real_data, name, depth, node_count, correct_count):
    ignore = map(str, (2, 4, 6, 7, 8, 9, 10, 14) if name == "adult.data" else ())
    tree = train_tree(real_data, name, max_depth=depth, ignore=list(ignore))
    assert len(tree) == node_count
    assert tree.nodes.counts[~tree.nodes.is_split].max(1).sum() == correct_count


@pytest.mark.parametrize("name", TABLES)
def test_every_split_is_optimal(real_data, name):
    _, input_options, pandas_options = TABLES[name]
    with lzma.open(real_data / "tables" / f"{name}.xz") as text:
        header = None if input_options.get("no_header") else 0
        frame = pd.read_csv(text, header=header, na_values="?", **pandas_options)
    frame.columns = [str(each + 1) if header is None else each for each in frame.columns]
    tree = train_tree(real_data, name, max_depth=None if len(frame) < 1000 else 4)
    assert_tree_is_optimal(tree, pa.Table.from_pandas(frame), max_exhaustive_groups=6)


@pytest.mark.parametrize("name", TABLES)
def test_all_configurations_grow_the_same_full_tree(real_data, name):
    expected = train_tree(real_data, name).to_dict()
    paper_options = {"sample": 0.2, "equal_width": True, "intervals": 100, "finish_rows": 300}
    assert train_tree(real_data, name, **paper_options).to_dict() == expected
    assert train_tree(real_data, name, "rf-read", finish_rows=300).to_dict() == expected


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("california-housing.csv", "median_house_value"),
        ("diamonds.csv", "price"),
        ("mpg.csv", "mpg"),
    ],
)
def test_every_regression_split_is_optimal(real_data, name, label):
    frame = pd.read_csv(real_data / "tables" / f"{name}.xz").drop(columns="name", errors="ignore")
    options = {"label": label, "task": "regression", "max_depth": 3}
    in_memory = freeride.run("spies", frame, finish_rows=len(frame), **options)
    assert freeride.run("spies", frame, finish_rows=0, **options).to_dict() == in_memory.to_dict()
    sample = frame.sample(300, random_state=0).to_dict("list")
    table = pa.table({key: pa.array(values, from_pandas=True) for key, values in sample.items()})
    assert_model_is_optimal(freeride.run("spies", table, **options), table)
    forest = freeride.run("random-forest", table, trees=1, **options)
    assert_model_is_optimal(forest, table, uses_bootstrap=True)
