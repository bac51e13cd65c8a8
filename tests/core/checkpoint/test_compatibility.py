"""After the code has changed, a pass is reused if it is still valid, and else computed again."""

import subprocess
import sys

import numpy as np
import pytest
from support.passes import create_pass, run_steps

import freeride
from freeride import Collect, Groups, Pass, Sum, hookimpl

SCRIPT = """
from dataclasses import dataclass
from typing import ClassVar
import freeride
from freeride import Keep, Pass, Sum, hookimpl

@dataclass
class Square:
    side: int
    area: int
    # extension

class FindSquares:
    @hookimpl
    def local_reduce(self, chunk, into):
        into.squares.add(Square(chunk.value, chunk.value**2))

@dataclass
class Plugin:
    @hookimpl
    def iterate(self):
        yield Pass(self, {"sum": Sum()}, [])
        total = yield Pass(FindSquares(), {"squares": Keep()}, range(4))
        return freeride.results.as_result((yield Pass(self, {"sum": Sum()}, total.squares)).sum)

    @hookimpl
    def local_reduce(self, chunk, into):
        into.sum.add(..., chunk.parts[0].area)

result = freeride.run(Plugin, checkpoint="checkpoint")
print(result.stats.passes_resumed, result.to_arrow()[0][0])
"""
FORMER_FIELDS = 'former_fields: ClassVar = "si" "de", "ar" "ea"'
TWIN = "@dataclass\nclass Twin:\n    side: int\n    area: int\n\nclass FindSquares"


def run_script(directory, source):
    """Return the number of resumed passes and the sum of the squares."""
    command = [sys.executable, "-c", source]
    return [*map(int, subprocess.check_output(command, cwd=directory).split())]


@pytest.mark.parametrize(
    ("replacements", "resumed_count"),
    [
        ({"FindSquares": "Finder", "Square": "Tile"}, 3),
        ({"# extension": FORMER_FIELDS, "Square": "Tile", "area": "size"}, 3),
        ({"# extension": "color: str | None = None"}, 3),
        ({"# extension": "count: int = 1"}, 1),
        ({"area": "size"}, 1),
        ({"class FindSquares": TWIN, "Square": "Tile"}, 1),
    ],
    ids=["classes", "declared fields", "optional field", "new field", "fields", "ambiguous"],
)
def test_changed_classes(tmp_path, replacements, resumed_count):
    assert run_script(tmp_path, SCRIPT) == [0, 14]
    # Without its last pass, the checkpoint's stored squares are read.
    journal = tmp_path / "checkpoint" / "0001-0.journal"
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:-1]))
    source = SCRIPT
    for old, new in replacements.items():
        source = source.replace(old, new)
    assert run_script(tmp_path, source) == [min(resumed_count, 2), 14]
    assert run_script(tmp_path, source) == [3, 14]


def run_sums(directory, comm=None, name="sum", dtype=int, weight=1, version=0):
    """Run three passes, of which the arguments change the second. Return all three totals."""

    def generate_steps(data):
        first = yield create_pass(
            lambda chunk, into: into.rows.add(..., len(chunk)), {"rows": Sum()}
        )
        second = yield create_pass(
            lambda chunk, into: getattr(into, name).add(..., weight),
            {name: Sum((), dtype)},
            version=version,
        )
        value = int(getattr(second, name))
        third = yield create_pass(lambda task, into: into.copy.add(value), {"copy": Collect()}, [0])
        return freeride.results.as_result([int(first.rows), value, *third.copy])

    result = run_steps(generate_steps, checkpoint=directory, comm=comm)
    return result.stats.passes_resumed, result.to_arrow()[0].to_pylist()


@pytest.fixture
def directory(optional_comm, tmp_path):
    return tmp_path if optional_comm is None else optional_comm.bcast(tmp_path)


@pytest.mark.parametrize("change", [{"version": 1}, {"dtype": float}])
def test_a_changed_pass_and_all_later_ones_are_recomputed(directory, optional_comm, change):
    assert run_sums(directory, optional_comm) == (0, [1000, 28, 28])
    assert run_sums(directory, optional_comm, weight=2, **change) == (1, [1000, 56, 56])
    assert run_sums(directory, optional_comm, weight=2, **change) == (3, [1000, 56, 56])


def test_another_pass_is_refused_unless_freeride_has_changed(tmp_path, monkeypatch):
    run_sums(tmp_path)
    with pytest.raises(freeride.PluginError, match=r"Pass 2 .*total=Sum.*sum=Sum.*not repeatable"):
        run_sums(tmp_path, name="total")
    monkeypatch.setattr(freeride, "__version__", "99.0")
    assert run_sums(tmp_path) == (3, [1000, 28, 28])
    assert run_sums(tmp_path, name="total", weight=2) == (1, [1000, 56, 56])


class CountChunks:
    @hookimpl
    def local_reduce(self, chunk, into):
        into.count.add(...)


class CountRows:
    @hookimpl
    def local_reduce(self, chunk, into):
        into.count.add(..., len(chunk))


def test_another_existing_reducer_is_not_taken_for_a_rename(tmp_path):
    def run_reducer(reducer):
        def generate_steps(data):
            return (yield Pass(reducer, {"count": Sum()})).count

        return run_steps(generate_steps, checkpoint=tmp_path)

    assert run_reducer(CountChunks()) == 28
    with pytest.raises(freeride.PluginError, match="not repeatable"):
        run_reducer(CountRows())


def test_a_recomputed_pass_gets_the_transient_totals_that_it_reads(directory, optional_comm):
    def run_version(version):
        def generate_steps(data):
            data.note("started")
            data.tally("starts")
            yield Pass(CountChunks(), {"count": Sum()})
            total = yield create_pass(
                lambda chunk, into: into.groups.add(chunk.index % 3, np.ones(len(chunk), int)),
                {"groups": Groups()},
                transient=["groups"],
            )
            total = yield create_pass(
                lambda group, into: into.sum.add(..., sum(map(sum, group.parts)) * (version + 1)),
                {"sum": Sum()},
                total.groups,
                version=version,
            )
            return freeride.results.as_result(total.sum)

        result = run_steps(generate_steps, checkpoint=directory, comm=optional_comm)
        assert (result.notes.count("started"), result.stats.tallies) == (1, {"starts": 1})
        return result.stats.passes, result.stats.passes_resumed, result.to_arrow()[0][0].as_py()

    assert [run_version(version) for version in (0, 1, 1)] == [
        (3, 0, 1000),
        (3, 1, 2000),
        (3, 3, 2000),
    ]
