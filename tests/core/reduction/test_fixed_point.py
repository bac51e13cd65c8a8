"""`Sum(shape, float, bound=...)`."""

import math

import numpy as np
import pytest
from support.passes import ROWS, create_pass, run_steps

from freeride import Min, PluginError, Sum
from freeride.comm import Communicator
from freeride.reduction.arrays import STRATEGIES, ArrayReduction

TERMS = ROWS[:, 0]
INDEXES = np.arange(len(TERMS)) % 7
BOUND = 1000


def compute_sums(spec, terms=TERMS, **options):
    def add_terms(chunk, into):
        rows = slice(chunk.start, chunk.start + len(chunk))
        into.sums.add(INDEXES[rows], terms[rows])

    def generate_steps(data):
        return (yield create_pass(add_terms, {"sums": spec})).sums

    return run_steps(generate_steps, **options)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_gives_the_exact_sum_of_the_rounded_terms(strategy):
    scale = 2**51
    rounded = [round(term * scale) for term in TERMS]
    expected = [sum(rounded[index::7]) / scale for index in range(7)]
    assert compute_sums(Sum(7, float, BOUND), strategy=strategy).tolist() == expected
    exact = [math.fsum(TERMS[index::7]) for index in range(7)]
    assert expected == pytest.approx(exact, rel=0, abs=len(TERMS) / 7 * BOUND / 2**61)


@pytest.mark.mpi
@pytest.mark.parametrize("cell_count", [7, 100_000])
def test_ranks_give_the_same_bits(comm, cell_count):
    spec = Sum(cell_count, float, BOUND)
    assert compute_sums(spec, comm=comm).tobytes() == compute_sums(spec).tobytes()


@pytest.mark.parametrize("strategy", ["replication", "atomic", "fixed-locking"])
@pytest.mark.parametrize("term", [1.0, -1.0, 1e30, np.inf, np.nan])
def test_exceeding_the_bound_is_an_error(strategy, term):
    with pytest.raises(PluginError, match="bound=1 in one cell"):
        compute_sums(Sum(7, float, 1), np.full(len(TERMS), term), strategy=strategy)


def test_replicas_that_exceed_the_bound_together_are_an_error():
    reduction = ArrayReduction.from_spec(Sum((), float, 1), "replication", 8, 1000)
    for worker_index in range(8):
        reduction.create_handle(worker_index).add(..., 1.0)
    with pytest.raises(PluginError, match="bound=1"):
        reduction.compute_total(Communicator())


@pytest.mark.parametrize("spec", [Sum(7, int, 1), Min(7, float, 1), Sum(7, float, 0)])
def test_an_invalid_bound_is_refused(spec):
    with pytest.raises(PluginError, match="bound"):
        compute_sums(spec)
