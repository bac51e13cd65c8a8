import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from freeride import DataWarning, InputError, UsageError
from freeride.data.baskets.bins import recover_columns
from freeride.data.schema import decode_schema, encode_schema

TRAINING = pd.DataFrame(
    {
        "age": np.arange(20, 60),
        "share": np.arange(1, 41) / 10,
        "day": pd.date_range("2024-01-01", periods=40).date,
        "rooms": [1, 2] * 20,
        "member": [True, False, False, True] * 10,
        "city": ["york", "leeds"] * 20,
    }
)
NEW_INDEXES = [0, 1, 2, 3, 9, 10]


@pytest.fixture(params=["csv", "frame", "float32"])
def convert(request, write_file):
    return {
        "csv": lambda frame: write_file(frame.to_csv(index=False), "new.csv"),
        "frame": lambda frame: frame,
        "float32": lambda frame: frame.astype({"share": "f4", "age": "f4", "rooms": "f8"}),
    }[request.param]


@pytest.mark.parametrize("is_recovered", [False, True])
@pytest.mark.parametrize("trains_on_file", [False, True])
def test_new_rows_get_the_training_items(read, write_file, convert, trains_on_file, is_recovered):
    source = write_file(TRAINING.to_csv(index=False)) if trains_on_file else TRAINING
    trained = read(source, layout="table", bins=6)
    expects = decode_schema(encode_schema(trained.schema))
    if is_recovered:
        expects = recover_columns(trained.items)
    assert read(convert(TRAINING), expects=expects).baskets == trained.baskets
    new_rows = convert(TRAINING.iloc[NEW_INDEXES, ::-1])
    assert read(new_rows, expects=expects).baskets == [trained.baskets[i] for i in NEW_INDEXES]


def test_missing_markers_are_stored(read, write_file):
    trained = read(
        write_file("x,y\n1,a\n-999,a\n2,b\n3,b\n"), layout="table", missing="-999", bins=2
    )
    assert read({"x": [-999, -5], "y": ["a", "b"]}, expects=trained.schema).baskets == [
        ["y=a"],
        ["x=(-inf, 2]", "y=b"],
    ]


def test_unbinned_column_stays_unbinned(read):
    schema = read({"x": [1, 2]}, layout="table").schema
    assert read({"x": list(range(9))}, expects=schema).baskets == [[f"x={x}"] for x in range(9)]


def test_absent_column_and_unseen_category_warn(read):
    schema = read(TRAINING[["age", "city", "rooms"]], layout="table").schema
    with pytest.warns(DataWarning) as caught:
        result = read({"age": [99], "city": ["hull"], "other": [1]}, expects=schema)
    assert result.baskets == [["age=(49, inf)"]]
    messages = " ".join(str(warning.message) for warning in caught)
    assert "lacks 'rooms'" in messages
    assert "unseen values: 'hull'" in messages


def test_bins_option_is_rejected_for_new_rows(read):
    with pytest.raises(UsageError, match="bins=3"):
        read(TRAINING, expects=read(TRAINING, layout="table").schema, bins=3)


def test_recovery_from_some_of_the_bins(read):
    expects = recover_columns(pa.array(["age=(28, 37]", "age=(50.5, inf)"]))
    baskets = read({"age": [28, 29, 37, 38, 50.5, 51]}, expects=expects).baskets
    assert [basket == ["age=(28, 37]"] for basket in baskets] == [0, 1, 1, 0, 0, 0]
    assert [basket == ["age=(50.5, inf)"] for basket in baskets] == [0, 0, 0, 0, 0, 1]
    assert read({"age": ["(28, 37]"]}, expects=expects).baskets == [["age=(28, 37]"]]
    with pytest.raises(InputError, match="no header"):
        read(np.array([[30]]), expects=expects, layout="table")


@pytest.mark.parametrize("items", [["tea", "size=2"], ["a=1", "tea"], [1, 2], []])
def test_other_items_have_no_columns(items):
    assert recover_columns(pa.array(items)) is None
