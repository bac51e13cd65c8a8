"""numba functions that update reduction arrays. `tox -e numba` runs them."""

import platform
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from support.passes import ROWS, create_pass, run_steps

import freeride
from freeride import Max, Min, PluginError, Sum
from freeride.reduction.arrays import STRATEGIES
from freeride.testing import check_plugin

numba = pytest.importorskip("numba")

PAGERANK = Path(__file__).parents[3] / "examples/plugins/pagerank.py"
INDEXES = np.arange(len(ROWS)) * 5 % 12


@numba.njit(nogil=True)
def add_each(cells, indexes, values):
    for row in range(len(indexes)):
        cells.add(indexes[row], values[row])


def compute_totals(spec, values, indexes=INDEXES, **options):
    def add_twice(chunk, into):
        rows = slice(chunk.start, chunk.start + len(chunk))
        add_each(into.compiled, indexes[rows], values[rows])
        into.vectorized.add(np.unravel_index(indexes[rows], (3, 4)), values[rows])

    def generate_steps(data):
        return (yield create_pass(add_twice, {"compiled": spec, "vectorized": spec}))

    return run_steps(generate_steps, **options)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(
    "spec",
    [Sum((3, 4)), Min((3, 4)), Max((3, 4), float), Sum((3, 4), float), Sum((3, 4), float, 1e5)],
)
def test_a_numba_function_gives_the_bits_of_add(spec, strategy):
    totals = compute_totals(spec, (ROWS[:, 0] * 100).astype(spec.dtype), strategy=strategy)
    assert totals.compiled.all()
    assert totals.compiled.tobytes() == totals.vectorized.tobytes()


@pytest.mark.parametrize("machine", [platform.machine(), "aarch64"])
def test_rounding_on_each_kind_of_processor(machine, monkeypatch):
    round_term = import_module("freeride.reduction.numba_types")._round_term
    compiled = numba.njit(lambda scaled: round_term(scaled))
    with monkeypatch.context() as patch:
        patch.setattr("freeride.reduction.numba_types._IS_X86", machine == "x86_64")
        compiled(0.0)
    values = [0.5, 1.5, -2.5, -2.6, 1e19, np.nan]
    assert [*map(compiled, values)] == [0, 2, -2, -3, -(2**63), -(2**63)]


def test_the_default_value_and_the_size():
    @numba.njit(nogil=True)
    def count_in_last_cell(cells):
        cells.add(cells.size - 1)

    def generate_steps(data):
        into = {"counts": Sum(3)}
        return (yield create_pass(lambda chunk, into: count_in_last_cell(into.counts), into)).counts

    assert run_steps(generate_steps).tolist() == [0, 0, 28]


@pytest.mark.parametrize(
    ("spec", "offset", "message"),
    [
        (Sum((3, 4), float), 12, "index from 0 to size - 1"),
        (Sum((3, 4), float), -12, "index from 0 to size - 1"),
        (Sum((3, 4)), 0, "Cannot add floats to integer cells"),
        (Sum((3, 4), float, 1), 0, "bound=1"),
    ],
)
def test_a_mistake_is_reported(spec, offset, message):
    with pytest.raises(PluginError, match=message):
        compute_totals(spec, np.ones(len(ROWS)), INDEXES + offset)


def test_pagerank_solves_its_linear_system():
    edges = np.random.default_rng(0).integers([25, 30], size=(120, 2))
    node_count = edges.max() + 1
    links = np.zeros((node_count, node_count))
    np.add.at(links, (edges[:, 1], edges[:, 0]), 1)
    links[:, ~links.any(0)] = 1
    system = np.eye(node_count) - 0.85 * links / links.sum(0)
    expected = np.linalg.solve(system, np.full(node_count, 0.15 / node_count))
    assert freeride.run(PAGERANK, edges)["rank"] == pytest.approx(expected, abs=1e-9)
    check_plugin(PAGERANK, edges, tolerance=0.05)
