"""`SumByKey`, and text keys in `Groups`."""

import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pytest
from support.passes import create_pass, run_steps

import freeride
from freeride import Groups, Keep, Pass, PluginError, Records, SumByKey, TableResult, hookimpl
from freeride.testing import check_plugin

GROUP_BY = Path(__file__).parents[3] / "examples/plugins/group_by.py"
RANDOM = np.random.default_rng(0)
NUMBERS = RANDOM.integers(-20_000, 20_000, 60_000)
TEXTS = [
    *("", "\0", "a", "a\0", "é", "😀", "x" * 1000, "abcdefgh", "abcdefgh\0"),
    *(f"{'k' * (number % 19)}{number}" for number in NUMBERS[9:]),
]


@dataclass
class SumSlices:
    keys: Any
    values: Any
    spec: Any

    @hookimpl
    def iterate(self):
        starts = range(0, len(self.keys), 5000)
        return TableResult((yield Pass(self, {"sums": self.spec}, starts)).sums)

    @hookimpl
    def local_reduce(self, chunk, into):
        rows = slice(chunk.value, chunk.value + 5000)
        into.sums.add(self.keys[rows], self.values[rows])


def sum_naively(keys, values, add=sum):
    groups = defaultdict(list)
    for key, value in zip(keys, values.tolist(), strict=True):
        groups[key].append(value)
    return {"key": sorted(groups), "value": [add(groups[key]) for key in sorted(groups)]}


def sum_once(keys, *values, spec=SumByKey()):  # noqa: B008
    def generate_steps(data):
        step = create_pass(lambda task, into: into.sums.add(keys, *values), {"sums": spec}, [0])
        return TableResult((yield step).sums)

    return run_steps(generate_steps)


@pytest.mark.parametrize("keys", [NUMBERS, pa.array(TEXTS)], ids=["integers", "text"])
def test_sums_and_batches_do_not_depend_on_the_budget(keys):
    plugin = SumSlices(keys, NUMBERS[::-1], SumByKey())
    in_memory = freeride.run(plugin, threads=1)
    spilled = freeride.run(plugin, threads=3, memory="1MB", working_memory="1MB")
    assert in_memory.to_arrow().to_pydict() == sum_naively(keys.tolist(), NUMBERS[::-1])
    assert spilled.stats.bytes_spilled > 0
    assert len(list(in_memory.batches())) > 1
    assert list(spilled.batches()) == list(in_memory.batches())


def test_float_sums_are_exact_with_several_batches_in_a_range(monkeypatch):
    monkeypatch.setattr("freeride.execution.keyed_sums._MEAN_BATCH_ROWS", 16)
    keys, values = NUMBERS // 8, RANDOM.normal(size=len(NUMBERS)) * 1e4
    result = freeride.run(SumSlices(keys, values, SumByKey((), float)), threads=2)
    assert result.to_arrow().to_pydict() == sum_naively(keys.tolist(), values, math.fsum)


@pytest.mark.mpi
def test_ranks_hold_separate_parts_of_the_total(comm):
    plugin = SumSlices(pa.array(TEXTS), NUMBERS, SumByKey())
    result = freeride.run(plugin, comm=comm, memory="1MB", working_memory="1MB")
    assert list(result.batches()) == list(freeride.run(plugin).batches())


@pytest.mark.parametrize(
    "keys",
    [
        ["b", "a", "b"],
        np.array(["b", "a", "b"]),
        np.array(["b", "a", "b"], object),
        pa.array(["c", "b", "a", "b"], pa.large_string())[1:],
        pa.array(["b", "a", "b"], pa.string_view()),
        pa.array(["b", "a", "b"]).dictionary_encode(),
        pa.chunked_array([["b"], ["a", "b"]]),
    ],
)
def test_each_container_of_text_keys(keys):
    assert sum_once(keys).to_arrow().to_pydict() == {"key": ["a", "b"], "value": [1, 2]}


def test_extreme_integers_and_cells_with_a_shape(tmp_path):
    result = sum_once(pa.array([2**63 - 1, -(2**63), 2**63 - 1]), [1, 2], spec=SumByKey((2, 2)))
    expected = {"key": [-(2**63), 2**63 - 1], "value": [[[1, 2]] * 2, [[2, 4]] * 2]}
    result.save(tmp_path / "sums.parquet")
    assert freeride.load(tmp_path / "sums.parquet").to_arrow().to_pydict() == expected
    sum_once("a", [1, 2], spec=SumByKey(2)).save(tmp_path / "sums.jsonl")
    assert (tmp_path / "sums.jsonl").read_text().replace(" ", "") == '{"key":"a","value":[1,2]}\n'


def test_a_total_without_keys_has_its_columns():
    assert sum_once([]).to_arrow().to_pydict() == {"key": [], "value": []}


@pytest.mark.parametrize(
    ("keys", "values", "message"),
    [
        (["a", None], 1, "1 keys are null"),
        (np.array([1.5]), 1, "integers or text, not float64"),
        (np.zeros((2, 2), int), 1, "one dimension"),
        (np.array([2**63], np.uint64), 1, "does not fit in an int64"),
        ([1], 0.5, "declare them with dtype float"),
    ],
)
def test_invalid_operands_are_refused(keys, values, message):
    with pytest.raises(PluginError, match=message):
        sum_once(keys, values)


@pytest.mark.parametrize("spec", [SumByKey(), Groups()])
def test_mixed_keys_are_refused(spec):
    def generate_steps(data):
        yield create_pass(lambda task, into: into.sums.add(task.value, 1), {"sums": spec}, [1, "a"])

    with pytest.raises(PluginError, match="both integer and text keys"):
        run_steps(generate_steps)


@dataclass
class CountSigns:
    """Passes text keys through `Groups`, `Keep`, `SumByKey` and `Records`."""

    @hookimpl
    def iterate(self):
        def group(chunk, into):
            for value in chunk.values[:, 0]:
                into.groups.add("plus" if value > 0 else "minus", 1)

        def count(group, into):
            into.names.add(group.index)
            into.counts.add(group.index, len(group.parts))

        def copy(group, into):
            into.rows.add(group.parts[0])

        groups = (yield create_pass(group, {"groups": Groups({"plus": 1, "minus": 2})})).groups
        totals = yield create_pass(count, {"names": Keep(), "counts": SumByKey()}, groups)
        rows = (yield create_pass(copy, {"rows": Records()}, totals.counts)).rows
        return list(totals.names), TableResult(rows).to_arrow().to_pydict()


def test_text_keys_in_later_passes_and_after_a_restart(tmp_path):
    rows = np.arange(-9.0, 21).reshape(-1, 1)
    expected = ["minus", "plus"], {"key": ["minus", "plus"], "value": [10, 20]}
    assert check_plugin(CountSigns, rows) == expected
    for _ in range(2):
        assert freeride.run(CountSigns, rows, checkpoint=tmp_path) == expected


def test_the_group_by_example(tmp_path):
    path = tmp_path / "sales.csv"
    path.write_text("units,price,city\n" + "1,0.5,Oslo\n2,1.25,Bern\n3,2,Oslo\n" * 5)
    result = check_plugin(GROUP_BY, path, label="city", columns="price")
    assert result.to_arrow().to_pydict() == {"key": ["Bern", "Oslo"], "value": [6.25, 12.5]}
