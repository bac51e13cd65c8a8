"""The ONNX export gives the model's predictions in ONNX's reference evaluator and ONNX Runtime."""

import numpy as np
import onnx
import pyarrow as pa
import pytest
from onnx.reference import ReferenceEvaluator

import freeride


@pytest.fixture(params=["reference", "onnxruntime"])
def run_onnx(request):
    """A function from a model and an Arrow table to the outputs."""
    if request.param == "reference":
        create_session = ReferenceEvaluator
    else:
        create_session = pytest.importorskip("onnxruntime").InferenceSession

    def run(model, table):
        content = model.to_onnx()
        onnx.checker.check_model(content, full_check=True)
        names = [each.name for each in onnx.load_from_string(content).graph.input]
        return create_session(content).run(None, {name: to_input(table[name]) for name in names})

    return run


def to_input(values):
    if pa.types.is_dictionary(values.type) or pa.types.is_string(values.type):
        return np.array([value or "" for value in values.to_pylist()], object)
    if pa.types.is_temporal(values.type):
        values = values.cast(pa.int32() if pa.types.is_date(values.type) else pa.int64())
    return np.array(values.to_pylist(), float)


@pytest.mark.filterwarnings("ignore::freeride.DataWarning")
def test_mixed_rows_get_the_predictions(run_onnx, mixed_tree, mixed_rows):
    classes, probabilities = run_onnx(mixed_tree, mixed_rows)
    assert classes.tolist() == mixed_tree.predict(mixed_rows).tolist()
    assert probabilities.tolist() == mixed_tree.predict_proba(mixed_rows).tolist()


def test_adjacent_float32_values_stay_apart(run_onnx):
    table = pa.table({"x": np.array([1 + 2**-23, 1 + 2**-22], np.float32), "y": [3, 7]})
    assert run_onnx(freeride.run("spies", table, label="y"), table)[0].tolist() == [3, 7]


@pytest.mark.parametrize("max_depth", [0, 4])
def test_a_regression_forest(run_onnx, max_depth):
    rng = np.random.default_rng(0)
    categories = pa.array(rng.choice(list("uvwx"), 100), mask=rng.random(100) < 0.2)
    table = pa.table({"prediction": rng.random(100), "c": categories, "y": 1e9 + rng.random(100)})
    forest = freeride.run("random-forest", table, label="y", trees=3, max_depth=max_depth)
    np.testing.assert_allclose(run_onnx(forest, table)[0], forest.predict(table), rtol=1e-15)


def test_integers_that_doubles_cannot_separate_are_refused():
    table = pa.table({"x": [2**60, 2**60 + 1] * 2, "y": [0, 1] * 2})
    with pytest.raises(freeride.UsageError, match="cannot split 'x'"):
        freeride.run("spies", table, label="y").to_onnx()
