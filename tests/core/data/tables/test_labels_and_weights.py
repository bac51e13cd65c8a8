"""Numeric labels and row weights, from columns and from arrays."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pytest

import freeride
from freeride import InputError, Pass, Sum, UsageError, hookimpl
from freeride.testing import check_plugin

SOURCES = ["csv", "arrow", "stream", "array", "npy", "values"]


@pytest.fixture(params=SOURCES)
def read_role(request, read, write_file, tmp_path):
    """Return a function that reads `values` as the label or the weight, beside one feature."""

    def run(role, values, kind="table", **options):
        feature = np.arange(len(values)) % 7.0
        source, selector = pa.table({"x": feature, "y": values}), "y"
        if request.param == "csv":
            lines = (f"{x},{y}\n" for x, y in zip(feature, values, strict=True))
            source = write_file("x,y\n" + "".join(lines))
        elif request.param == "stream":
            source = source.to_reader(max_chunksize=500)
        elif request.param == "values":
            source, selector = feature[:, None], values
        elif request.param != "arrow":
            source, selector = np.column_stack([feature, values]), 2
            if request.param == "npy":
                np.save(tmp_path / "input.npy", source)
                source = tmp_path / "input.npy"
        data = read(source, kind, **{role: selector}, **options)
        assert len(data.schema) == 1
        return data

    return run


@pytest.mark.parametrize("kind", ["table", "matrix"])
def test_numeric_label_and_weights_arrive_as_float64(read_role, kind):
    values = [3, 0, 2, 7, 1]
    data = read_role("label", values, kind, label_type="number", chunk_rows=2)
    assert (data.label.kind, data.label.dtype, data.labels) == ("number", "float64", values)
    assert data.chunks[0].weights is None
    assert "numeric label" in data.note
    assert read_role("weight", values, kind, chunk_rows=2).weights == values


@pytest.mark.parametrize(
    ("values", "expected_kind"),
    [
        ([1.5, 2.0, -3.0], "number"),
        ([1.0, 2.0] * 700 + [-0.25], "number"),
        ([1.0, 2.0, 1.0], "category"),
    ],
)
def test_auto_label_is_numeric_if_any_value_has_a_fraction(read_role, values, expected_kind):
    data = read_role("label", values, label_type="auto")
    assert (data.label.kind, data.labels) == (expected_kind, values)


def test_auto_label_with_many_integers_asks_for_the_task(read_role):
    values = list(range(30))
    with pytest.raises(InputError, match=r"(?s)30 different values.*task='regression'"):
        read_role("label", values, label_type="auto", task="auto")
    assert len(read_role("label", values, task="classification").label.categories) == 30


@pytest.mark.parametrize(
    ("role", "value", "problem"),
    [
        ("label", np.nan, "is missing"),
        ("label", np.inf, "is inf"),
        ("weight", np.nan, "is missing"),
        ("weight", np.inf, "is inf"),
        ("weight", -1.0, "is -1, but must be a finite number of at least 0"),
    ],
)
def test_invalid_value_names_its_row(read_role, role, value, problem):
    with pytest.raises(InputError, match=rf"(row 3|line 4)\b.*{problem}"):
        read_role(role, [1.5, 2.0, value, 1.0], label_type="number")


def test_all_zero_weights_are_refused(read_role):
    with pytest.raises(InputError, match="All weights are zero"):
        read_role("weight", [0.0, 0.0])


def test_decimal_commas_apply_to_label_and_weight(read, write_file):
    path = write_file("x;y;w\n1;1,5;0,5\n2;2;3\n")
    data = read(path, "matrix", label="y", label_type="auto", weight="w")
    assert (data.labels, data.weights, data.values.tolist()) == ([1.5, 2], [0.5, 3], [[1], [2]])


def test_categorical_option_keeps_fractions_as_classes(read, write_file):
    path = write_file("x,y\n1,1.5\n2,2.5\n")
    assert read(path, "table", label="y", label_type="auto", categorical="y").label.categories
    with pytest.raises(UsageError, match="must be a number"):
        read(path, "table", label="y", label_type="number", categorical="y")
    with pytest.raises(UsageError, match="both the label and the weight"):
        read(path, "table", label="y", weight="y")


def test_text_and_wrong_lengths_are_refused(read, write_file):
    with pytest.raises(InputError, match=r"line 2: 'a' in column 'y' is not a plain number"):
        read(write_file("x,y\n1,a\n2,b\n"), "table", label="y", label_type="number")
    with pytest.raises(InputError, match="weights must be numbers, not string"):
        read(np.ones((2, 1)), "matrix", weight=["a", "b"])
    with pytest.raises(InputError, match="3 weights for 2 rows"):
        read(np.ones((2, 1)), "matrix", weight=[1, 2, 3])
    with pytest.raises(InputError, match="weight of row 2 is missing"):
        read(np.ones((2, 1)), "matrix", weight=pa.array([1, None]))


@dataclass
class WeightedLabelSum:
    label_type: ClassVar = "auto"
    label: Any = None
    weight: Any = None

    @hookimpl
    def iterate(self, data):
        total = yield Pass(self, {"value": Sum(1, float)})
        rows = yield from data.take(np.array([5, 1]))
        return [*total.value, *rows.labels, *rows.weights]

    @hookimpl
    def local_reduce(self, chunk, into):
        into.value.add(0, chunk.labels @ chunk.weights)


def test_labels_and_weights_agree_on_all_threads_and_ranks():
    labels, weights = np.arange(40) / 2, np.arange(40) // 30
    expected = [labels @ weights, 2.5, 0.5, 0, 0]
    table = pa.table({"x": np.ones(40), "y": labels, "w": weights})
    assert check_plugin(WeightedLabelSum, table, label="y", weight="w") == expected
    rows = np.ones((40, 1))
    assert check_plugin(WeightedLabelSum, rows, label=labels, weight=weights) == expected
    assert (
        freeride.run(WeightedLabelSum, freeride.local(rows), label=labels, weight=weights)
        == expected
    )
