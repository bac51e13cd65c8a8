import io
import json
import pickle
import zipfile
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pytest

import freeride
from freeride import InputError, Model, Pass, PluginError, Sum, UsageError, hookimpl
from freeride.testing import check_plugin

FRAME = pd.DataFrame({"x": [1.0, 3.0], "y": [10.0, 30.0]})


@dataclass
class Center(Model):
    mean: np.ndarray
    extra: Any = None

    def predict_chunk(self, chunk):
        offsets = chunk.values - self.mean
        return {"prediction": offsets[:, 0], "contribution_y": offsets[:, 1]}


@dataclass
class FitCenter:
    result = Center

    @hookimpl
    def iterate(self, data):
        total = yield Pass(self, {"sums": Sum(len(data.columns), float)})
        return Center(total.sums / data.rows)

    @hookimpl
    def local_reduce(self, chunk, into):
        into.sums.add(..., chunk.values.sum(0))


@pytest.fixture
def model_path(tmp_path):
    freeride.run(FitCenter, FRAME).save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def replace_member(path, name, content):
    with zipfile.ZipFile(path) as archive:
        members = {each: archive.read(each) for each in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for each, data in (members | {name: content}).items():
            archive.writestr(each, data)


def edit_description(path, edit):
    with zipfile.ZipFile(path) as archive:
        description = json.loads(archive.read("freeride.json"))
    edit(description)
    replace_member(path, "freeride.json", json.dumps(description))


def test_a_loaded_model_matches_columns_by_name(model_path):
    model = freeride.load(model_path, plugin=FitCenter)
    assert (model.plugin, model.file_name) == ("FitCenter", "model.npz")
    assert model.predict(pd.DataFrame({"id": ["a"], "y": [0.0], "x": [7.0]})).tolist() == [5.0]
    assert pickle.loads(pickle.dumps(model)).predict(FRAME).tolist() == [-1.0, 1.0]
    with pytest.raises((InputError, UsageError), match="'y'"):
        model.predict(FRAME[["x"]])


def test_numpy_reads_the_arrays(model_path):
    with np.load(model_path) as archive:
        assert archive["mean"].tolist() == [2.0, 20.0]


def test_plain_values_keep_their_types(tmp_path):
    extra = {1: (None, "a", [True, 2**70]), "b": np.float32(0.5), "c": [np.array(["x"]), -np.inf]}
    Center(np.zeros(2), extra).save(tmp_path / "model.npz")
    assert repr(Center.load(tmp_path / "model.npz").extra) == repr(extra)


@pytest.mark.parametrize("value", [np.array([None]), {1, 2}, [print]])
def test_values_that_need_pickle_are_rejected(tmp_path, value):
    with pytest.raises(PluginError, match="field extra"):
        Center(np.zeros(2), value).save(tmp_path / "model.npz")
    assert not list(tmp_path.iterdir())


def test_an_object_array_is_not_unpickled(model_path):
    stream = io.BytesIO()
    np.save(stream, np.array([None]), allow_pickle=True)
    replace_member(model_path, "mean.npy", stream.getvalue())
    with pytest.raises(InputError, match="damaged"):
        Center.load(model_path)


def test_a_plugin_file_named_by_the_model_is_not_run(model_path, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(f"open({str(tmp_path / 'marker')!r}, 'w').close()")
    edit_description(model_path, lambda description: description.update(plugin=str(script)))
    with pytest.raises(InputError, match=r"--plugin FILE\.py"):
        freeride.load(model_path)
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "model format version 2"),
        ({"fields": {"other": 1}}, "does not hold a Center"),
        ({"fields": {"mean": {"array": "absent"}}}, "damaged"),
        ({"columns": 3}, "damaged"),
    ],
)
def test_an_invalid_description_is_rejected(model_path, changes, message):
    edit_description(model_path, lambda description: description["metadata"].update(changes))
    with pytest.raises(InputError, match=message):
        Center.load(model_path)


def test_other_files_are_rejected(model_path):
    model_path.write_bytes(model_path.read_bytes()[:-30])
    with pytest.raises(InputError, match="damaged"):
        freeride.load(model_path)
    np.savez(model_path, mean=np.zeros(2))
    with pytest.raises(InputError, match="is not a result"):
        freeride.load(model_path)


def test_a_model_prints_as_text_and_as_json():
    model, stream = Center(np.array([1.5, np.inf]), "a"), io.BytesIO()
    assert str(model) == "Center\nmean: [1.5 inf]\nextra: a"
    model.write(stream)
    assert json.loads(stream.getvalue()) == {"mean": [1.5, "inf"], "extra": "a"}


def test_optional_columns_are_output_on_request():
    model = check_plugin(FitCenter, FRAME)
    assert freeride.run(model.predictor(), FRAME).to_arrow().column_names == ["prediction"]
    table = freeride.run(model.predictor(), FRAME, contributions=True).to_arrow()
    assert table["contribution_y"].to_pylist() == [-10, 10]
    with pytest.raises(UsageError, match="predicts no probabilities"):
        model.predict_proba(FRAME)


def test_an_empty_input_gives_no_predictions(model_path):
    predictions = Center.load(model_path).predict(np.empty((0, 2)))
    assert (predictions.shape, predictions.dtype) == ((0,), float)


def test_a_table_model_matches_categories_by_value():
    @dataclass
    class Codes(Model):
        def predict_chunk(self, chunk):
            return {"prediction": chunk.columns[0]}

    @dataclass
    class FitCodes:
        input = "table"

        @hookimpl
        def iterate(self, data):
            yield from data.take()
            return Codes()

    model = freeride.run(FitCodes, pd.DataFrame({"c": ["u", "v", "w"]}))
    assert model.predict(pd.DataFrame({"c": ["w", "v"]})).tolist() == [2, 1]


def test_contract_violations_are_named():
    @dataclass
    class Wide(Model):
        def predict_chunk(self, chunk):
            return {"prediction": chunk.values}

    with pytest.raises(PluginError, match=r"shape \(2, 2\) in 'prediction'"):
        Wide().predict(FRAME)
    with pytest.raises(UsageError, match="no predict_chunk"):
        Model().predictor()
    with pytest.raises(PluginError, match=r"Clash\.options"):

        class Clash(Model):
            options: int
