"""A checkpoint of another input, plugin or option is refused."""

import json
import os
import sys
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from support.checkpoints import ROWS, AllObjects, assert_correct, run_attempt

import freeride
from freeride import hookimpl
from freeride.driver import plugins


@pytest.mark.parametrize("plugin", ["kmeans", "spies"])
def test_a_change_of_one_bit_in_a_large_chunk_is_refused(tmp_path, plugin):
    rows = np.random.default_rng(0).random((3000, 2))
    options = {"k": 1} if plugin == "kmeans" else {"label": rows[:, 0] > 0.5}
    freeride.run(plugin, rows, checkpoint=tmp_path, **options)
    rows[1000, 1] = np.nextafter(rows[1000, 1], 2)
    with pytest.raises(freeride.InputError, match="has changed"):
        freeride.run(plugin, rows, checkpoint=tmp_path, **options)


def test_changes_are_refused_by_name(tmp_path):
    path, directory = tmp_path / "rows.npy", tmp_path / "checkpoint"
    np.save(path, ROWS)
    run_attempt(directory, ("mine", 3), data=path)
    with pytest.raises(freeride.UsageError, match="--scale 1, not 2"):
        run_attempt(directory, data=path, scale=2)
    with pytest.raises(freeride.UsageError, match="--chunk-rows 20, not 21"):
        run_attempt(directory, data=path, chunk_rows=21)
    np.save(path, ROWS[::-1])
    with pytest.raises(freeride.InputError, match=r"rows\.npy has changed"):
        run_attempt(directory, data=path)
    np.save(path, ROWS)
    assert_correct(run_attempt(directory, data=path))


@pytest.mark.parametrize(
    "create_option",
    [
        lambda last: [*range(2000), last],
        lambda last: {"a", "b", last},
        lambda last: range(last),
        lambda last: bytes([last]),
        lambda last: {"weights": [np.full(3, last)]},
        lambda last: np.array(["a", last], object),
        lambda last: pa.table({"x": [last]}),
        lambda last: pa.table({str(last): [0]}),
        lambda last: AllObjects(np.insert(np.zeros(2000), 1000, last)),
        lambda last: pytest.importorskip("scipy.sparse").csr_array([[0, last]]),
    ],
)
def test_an_option_is_compared_by_all_its_content(tmp_path, create_option):
    def run_once(last):
        return freeride.run(
            AllObjects(create_option(last)), ROWS, checkpoint=tmp_path, chunk_rows=20
        )

    run_once(1)
    assert run_once(1).stats.passes_resumed == 4
    with pytest.raises(freeride.UsageError, match="made with --scale"):
        run_once(2)


def test_changed_labels_are_refused(tmp_path):
    labels = np.arange(300) % 2
    freeride.run("knn", ROWS, queries=ROWS[:1], label=labels, checkpoint=tmp_path)
    with pytest.raises(freeride.InputError, match="has changed"):
        freeride.run("knn", ROWS, queries=ROWS[:1], label=1 - labels, checkpoint=tmp_path)


PLUGIN_FILE = """
from dataclasses import dataclass
from freeride import Pass, Sum, hookimpl

@dataclass
class Rows:
    @hookimpl
    def iterate(self, data):
        return (yield Pass(self, {"rows": Sum()})).rows

    @hookimpl
    def local_reduce(self, chunk, into):
        into.rows.add(..., len(chunk) * 1)
"""


def test_an_edited_plugin_file_is_refused(tmp_path):
    path, directory = tmp_path / "rows.py", tmp_path / "saved"
    path.write_text(PLUGIN_FILE)
    assert [freeride.run(path, ROWS, checkpoint=directory) for _ in range(2)] == [300, 300]
    path.write_text(PLUGIN_FILE.replace("* 1", "* 2"))
    assert freeride.run(path, ROWS) == 600
    with pytest.raises(freeride.UsageError, match="made with the plugin Rows"):
        freeride.run(path, ROWS, checkpoint=directory)


def test_a_plugin_file_may_also_hold_its_predictor(tmp_path):
    predictor = PLUGIN_FILE.replace("Rows", "Predict").replace("* 1", "* 2")
    (tmp_path / "rows.py").write_text(predictor + PLUGIN_FILE + "    result = int")
    assert freeride.run(tmp_path / "rows.py", ROWS) == 300


def test_a_plugin_file_has_its_own_siblings_and_an_edit_of_one_is_refused(tmp_path):
    def run_once(directory, weight):
        directory.mkdir(exist_ok=True)
        (directory / "weights.py").write_text(f"WEIGHT = {weight}")
        source = "from weights import WEIGHT" + PLUGIN_FILE.replace("* 1", "* WEIGHT")
        (directory / "rows.py").write_text(source)
        return freeride.run(directory / "rows.py", ROWS, checkpoint=directory / "saved")

    path = list(sys.path)
    assert [run_once(tmp_path / "one", 2), run_once(tmp_path / "other", 3)] == [600, 900]
    assert run_once(tmp_path / "one", 2) == 600
    with pytest.raises(freeride.UsageError, match="made with the plugin Rows"):
        run_once(tmp_path / "one", 20)
    assert sys.path == path


def test_another_version_of_an_installed_plugin_is_refused(tmp_path, monkeypatch):
    def run_once(version):
        package = SimpleNamespace(name="theirs", version=version)
        entry = SimpleNamespace(module=__name__, attr="AllObjects", dist=package)
        monkeypatch.setattr(plugins, "get_plugin_entry_points", lambda: {"everything": entry})
        return run_attempt(tmp_path)

    monkeypatch.setattr(plugins, "get_plugin_name", plugins.get_plugin_name.__wrapped__)
    run_once("1.0")
    assert run_once("1.0").stats.passes_resumed == 4
    with pytest.raises(freeride.UsageError, match=r"everything 1\.0, not everything 1\.1"):
        run_once("1.1")


def test_another_format_version_is_refused(tmp_path):
    run_attempt(tmp_path)
    path = tmp_path / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 3}))
    with pytest.raises(freeride.InputError, match="version 3"):
        run_attempt(tmp_path)


def test_one_job_at_a_time(tmp_path):
    @dataclass
    class Nested:
        @hookimpl
        def iterate(self):
            yield from ()
            freeride.run(Nested, checkpoint=tmp_path)

    with pytest.raises(freeride.UsageError, match="Another job"):
        freeride.run(Nested, checkpoint=tmp_path)


def test_an_option_that_the_checkpoint_lacks_must_have_its_default(tmp_path):
    run_attempt(tmp_path)
    path = tmp_path / "run.json"
    content = json.loads(path.read_text())
    content["options"]["removed_option"] = content["options"].pop("scale")
    path.write_text(json.dumps(content))
    assert run_attempt(tmp_path).stats.passes_resumed == 4
    with pytest.raises(freeride.UsageError, match="--scale 1, not 2"):
        run_attempt(tmp_path, scale=2)


def test_the_manifest_is_synced(tmp_path, monkeypatch):
    synced_inodes = []
    monkeypatch.setattr(os, "fsync", lambda file: synced_inodes.append(os.fstat(file).st_ino))
    run_attempt(tmp_path)
    assert (tmp_path / "run.json").stat().st_ino in synced_inodes
