"""`data.run`: a plugin as a sub-step of another."""

from dataclasses import dataclass

import numpy as np
import pytest
from support.passes import ROWS, create_pass, run_steps

import freeride
from freeride import Keep, PluginError, Records, hookimpl
from freeride.testing import check_plugin


@dataclass
class TakeRows:
    """Returns every `stride`-th row, which needs the right `starts` and chunk numbers."""

    stride: int = 1

    @hookimpl
    def iterate(self, data):
        return (yield from data.take(np.arange(0, data.rows, self.stride))).values


@dataclass
class ReadColumn:
    @hookimpl
    def iterate(self, data):
        return (yield from data.open_column("1").take()).columns[0]


@dataclass
class RunOnDerivedInputs:
    @hookimpl
    def iterate(self, data):
        def derive_records(task, into):
            into.rows.add({"number": np.arange(3.0) + 3 * task.value})

        sample = data.sample(0.2, seed=1)
        chunks = yield create_pass(
            lambda chunk, into: into.rows.add(chunk), {"rows": Keep()}, sample
        )
        records = (yield create_pass(derive_records, {"rows": Records()}, range(7))).rows
        return {
            "expected sample": np.concatenate([chunk.values for chunk in chunks.rows])[::2],
            "sample": (yield from data.run(TakeRows, sample, stride=2)),
            "records": (yield from data.run(TakeRows, records)),
            "whole": (yield from data.run(TakeRows(stride=7))),
            "array": (yield from data.run(TakeRows, np.eye(2))),
        }


def check_result(result):
    assert np.array_equal(result["sample"], result["expected sample"])
    assert result["records"].ravel().tolist() == list(range(21))
    assert np.array_equal(result["whole"], ROWS[:60:7])
    assert np.array_equal(result["array"], np.eye(2))


def test_each_kind_of_source_under_all_trials():
    check_result(check_plugin(RunOnDerivedInputs, ROWS[:60]))


@pytest.mark.mpi
def test_each_kind_of_source_on_ranks(comm):
    check_result(freeride.run(RunOnDerivedInputs, ROWS[:60], chunk_rows=4, comm=comm))


def test_a_checkpoint_replays_substeps(tmp_path):
    for _ in range(2):
        check_result(freeride.run(RunOnDerivedInputs, ROWS[:60], chunk_rows=4, checkpoint=tmp_path))


def test_a_substep_reads_a_column_of_its_own_input():
    assert run_steps(lambda data: data.run(ReadColumn, np.eye(2))).tolist() == [1, 0]


def test_a_bundled_plugin_on_a_slice():
    result = run_steps(lambda data: data.run("kmeans", data.slice({0, 1, 2}), k=3))
    expected = freeride.run("kmeans", ROWS[:111], k=3, chunk_rows=37)
    assert result.plugin == "kmeans"
    assert np.array_equal(result.centers, expected.centers)


@pytest.mark.parametrize(
    ("generate_steps", "message"),
    [
        (lambda data: data.run("fpgrowth", min_count=1), "its input is 'baskets', not 'matrix'"),
        (lambda data: data.run(ReadColumn, data.sample(0.5)), "cannot read the column '1' again"),
        (lambda data: data.run(TakeRows, threads=2), "takes no threads="),
        (lambda data: data.run(TakeRows, chunk_rows=2), "input options do not apply"),
        (lambda data: data.run(TakeRows, data.sample(0)), "has no rows"),
        (lambda data: data.run(TakeRows, data.keep([1])), "has values of the type int"),
        (lambda data: data.run(TakeRows, stride=0), "TakeRows.iterate failed: ZeroDivisionError"),
    ],
)
def test_a_mistake_is_reported(generate_steps, message):
    with pytest.raises(PluginError, match=message):
        run_steps(generate_steps)


@pytest.mark.parametrize("case", ["other weights", "no weights"])
def test_a_substep_cannot_choose_weights_that_its_chunks_lack(case):
    table = {"x": [0.0, 10.0], "w": [9.0, 1.0]}

    @dataclass
    class Caller:
        weight: str = "w"

        @hookimpl
        def iterate(self, data):
            if case == "other weights":
                return (yield from data.run("kmeans", data, k=1, weight=np.ones(2)))
            return (yield from data.run("kmeans", data.open(table), k=1, weight="w"))

    with pytest.raises(PluginError, match=case):
        freeride.run(Caller, table)


def test_a_model_inside_the_result_matches_columns_by_name():
    @dataclass
    class FirstColumn(freeride.Model):
        def predict_chunk(self, chunk):
            return {"prediction": chunk.values[:, 0]}

    @dataclass
    class Trainer:
        @hookimpl
        def iterate(self):
            yield from ()
            return {"models": [FirstColumn()]}

    (model,) = freeride.run(Trainer, {"a": [1.0], "b": [2.0]})["models"]
    assert model.predict({"b": [5.0], "a": [3.0]}).tolist() == [3.0]
