"""The PMML export gives the tree's predictions in JPMML-Evaluator."""

import datetime
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.pmml import open_jpmml

import freeride


@pytest.fixture(scope="module")
def evaluate():
    """A function from a tree and an Arrow table to JPMML's outputs."""

    def convert_value(value):
        return value.isoformat() if isinstance(value, datetime.date) else value

    def evaluate_rows(tree, table):
        columns = {
            name: [*map(convert_value, values)] for name, values in table.to_pydict().items()
        }
        outputs = create_evaluator(tree.to_pmml()).evaluateAll(pd.DataFrame(columns, dtype=object))
        assert "errors" not in outputs, outputs["errors"].dropna().iloc[0]
        return outputs

    with open_jpmml() as create_evaluator:
        yield evaluate_rows


def test_mixed_rows_get_the_predictions(evaluate, mixed_tree, mixed_rows, mixed_leaves):
    outputs = evaluate(mixed_tree, mixed_rows)
    expected = mixed_tree.classes[mixed_tree.node_classes[mixed_leaves]]
    assert outputs["class <1>"].tolist() == expected.tolist()
    probabilities = outputs[[f"probability({name})" for name in mixed_tree.classes]]
    expected = mixed_tree.node_probabilities[mixed_leaves]
    np.testing.assert_allclose(probabilities, expected, atol=1e-12)


@pytest.mark.parametrize("marker", [-999.0, "-999", "?", "1900-01-01"])
def test_markers_are_missing_in_any_spelling(evaluate, marker, tmp_path):
    values = ["2024-01-01", "2024-02-01"] if marker == "1900-01-01" else [1.5, 2.5]
    (tmp_path / "rows.csv").write_text("\n".join(map(str, ["x", *values, marker])))
    markers = ["-999", "?", "1900-01-01"]
    tree = freeride.run("spies", tmp_path / "rows.csv", label=list("abb"), missing=markers)
    assert evaluate(tree, pa.table({"x": [marker]}))["label"].tolist() == ["b"]


@pytest.mark.parametrize("classes", [[False, True], [-1, 5], [0.5, 2.0], ["same", "same"]])
def test_classes_keep_their_type(evaluate, classes):
    table = pa.table({"label": pa.array([2**40, 7]).dictionary_encode()})
    tree = freeride.run("spies", table, label=pa.array(classes).dictionary_encode())
    assert evaluate(tree, table)["label_"].tolist() == classes


def test_binary_categories_are_strings(evaluate):
    tree = freeride.run("spies", pa.table({"x": [b"p", b"q"], "y": [b"a", b"b"]}), label="y")
    assert evaluate(tree, pa.table({"x": ["p", "q"]}))["y"].tolist() == ["a", "b"]


def test_deep_tree(deep_tree):
    nodes = ElementTree.fromstring(deep_tree.to_pmml()).iter("{http://www.dmg.org/PMML-4_4}Node")
    assert len(list(nodes)) == len(deep_tree)


@pytest.mark.parametrize(
    ("values", "message"), [(["a\0", "b"], "XML"), ([2**60, 2**60 + 1], "as doubles")]
)
def test_values_that_pmml_cannot_represent_are_refused(tmp_path, values, message):
    tree = freeride.run("spies", pa.table({"x": values}), label=values)
    with pytest.raises(freeride.UsageError, match=message):
        tree.save(tmp_path / "tree.pmml")
    assert not list(tmp_path.iterdir())
