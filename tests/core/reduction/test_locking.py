import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest

import freeride
from freeride import Max, Min, Sum
from freeride.comm import Communicator
from freeride.reduction.arrays import STRATEGIES, ArrayReduction

SINGLE_RANK = Communicator()
MEMORY_BYTES = 1 << 30


@pytest.mark.parametrize("strategy", STRATEGIES[1:])
@pytest.mark.parametrize("dtype", [int, float])
def test_no_update_is_lost_under_contention(strategy, dtype):
    threads, indexes = 6, np.arange(100_000) % 2
    reduction = ArrayReduction.from_spec(Sum(2, dtype), strategy, threads, MEMORY_BYTES)
    start = threading.Barrier(threads)

    def add_until_deadline(worker):
        if hasattr(os, "sched_setaffinity"):
            # Left alone, short-lived threads take turns on one core and never meet.
            cores = sorted(os.sched_getaffinity(0))[:2]
            os.sched_setaffinity(0, [cores[worker % len(cores)]])
        cells, rounds = reduction.create_handle(worker), 0
        start.wait()
        deadline = time.monotonic() + 0.1
        while not rounds or time.monotonic() < deadline:
            cells.add(indexes)
            rounds += 1
        return rounds

    with ThreadPoolExecutor(threads) as pool:
        rounds = sum(pool.map(add_until_deadline, range(threads)))
    assert reduction.compute_total(SINGLE_RANK).tolist() == [rounds * 50_000] * 2


@pytest.mark.parametrize(
    ("strategy", "spec", "cell_word", "lock_word"),
    [
        ("full-locking", Sum(3000), 2500, 3000 + 2500),
        ("full-locking", Sum(3000, float), 7 * 2500, 7 * 3000 + 2500),
        ("fixed-locking", Min(3000), 2500, 3000 + 2500 % 2048),
        ("optimized-full-locking", Max(3000), 2 * 2500 + 1, 2 * 2500),
        ("optimized-full-locking", Sum(3000, float), 8 * 2500 + 1, 8 * 2500),
        ("cache-sensitive-locking", Sum(3000), 8 * 357 + 2, 8 * 357),
        ("cache-sensitive-locking", Min(3000, float), 8 * 357 + 2, 8 * 357),
        ("atomic", Sum(3000, float), 8 * 2500 + 1, 8 * 2500),
    ],
)
def test_an_update_waits_for_the_lock_where_its_layout_puts_it(
    strategy, spec, cell_word, lock_word
):
    cells = ArrayReduction.from_spec(spec, strategy, 2, MEMORY_BYTES).create_handle(0)
    words = cells._memory
    assert words.ctypes.data % 64 == 0
    before, words[lock_word] = words[cell_word], 1
    update = threading.Thread(target=cells.add, args=(2500, 2**52 - 1))
    update.start()
    update.join(0.05)
    waited = update.is_alive() and words[cell_word] == before
    words[lock_word] = 0
    update.join()
    assert waited
    assert words[cell_word] != before
    assert words[lock_word] == 0


@pytest.mark.mpi
@pytest.mark.parametrize("strategy", STRATEGIES[1:])
def test_totals_have_the_same_bits_on_several_ranks(comm, strategy):
    class Summarize:
        @freeride.hookimpl
        def iterate(self, data):
            into = {
                "sum": Sum(2, float),
                "minimum": Min(2, float),
                "maximum": Max(2),
                "rows": Sum(),
            }
            return vars((yield freeride.Pass(self, into)))

        @freeride.hookimpl
        def local_reduce(self, chunk, into):
            columns = np.broadcast_to([0, 1], chunk.values.shape)
            into.sum.add(columns, chunk.values)
            into.minimum.add(columns, chunk.values)
            into.maximum.add(columns, np.frexp(chunk.values)[1])
            into.rows.add(..., len(chunk))

    random = np.random.default_rng(0)
    values = random.normal(size=(900, 2)) * 10.0 ** random.integers(-60, 60, (900, 2))
    plugin = dataclass(Summarize)()
    single_rank_totals = freeride.run(plugin, values, threads=1)
    totals = freeride.run(plugin, values, chunk_rows=50, threads=2, strategy=strategy, comm=comm)
    assert single_rank_totals["minimum"].tolist() == values.min(axis=0).tolist()
    assert {name: total.tobytes() for name, total in totals.items()} == {
        name: total.tobytes() for name, total in single_rank_totals.items()
    }
