"""Parts of the plugin contract against hand-written code. Filters: keys, scatter, ranks.

`scatter` includes numba if it is installed. `ranks` starts two ranks with mpiexec.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import duckdb
lazy import numba
lazy import pyximport
lazy from mpi4py import MPI

import freeride
from benchmarks.harness import (
    MarkdownTable,
    Ratio,
    compare_implementations,
    is_selected,
    time_alternately,
)
from benchmarks.measurement import Trial
from freeride import Pass, Sum, SumByKey, hookimpl
from freeride.comm import Communicator
from freeride.reduction.arrays import ArrayReduction

THREADS = 2
ROW_COUNT, KEY_COUNT, BATCH_ROWS = 20_000_000, 2_000_000, 1 << 17
CELL_COUNT, UPDATE_COUNT = 1 << 20, 1 << 23
PASS_COUNT = 100


def main(filters: Sequence[str]) -> None:
    if is_selected("keys", filters):
        compare_sums_by_key()
    if is_selected("scatter", filters):
        compare_scattered_updates()
    if is_selected("ranks", filters):
        subprocess.run(["mpiexec", "-n", "2", sys.executable, "-m", __name__], check=True)


@dataclass
class SumBatches:
    batches: Any

    @hookimpl
    def iterate(self) -> freeride.Steps[freeride.TableResult]:
        return freeride.TableResult((yield Pass(self, {"sums": SumByKey()}, self.batches)).sums)

    @hookimpl
    def local_reduce(self, chunk: freeride.Task, into: freeride.Into) -> None:
        into.sums.add(chunk.value["key"], chunk.value["value"].to_numpy())


def create_batches() -> list[pa.RecordBatch]:
    random = np.random.default_rng(0)
    keys = pa.array([f"user-{number:x}" for number in random.permutation(KEY_COUNT) * 2654435761])
    return [
        pa.record_batch(
            {
                "key": keys.take(random.integers(KEY_COUNT, size=BATCH_ROWS)),
                "value": random.integers(100, size=BATCH_ROWS),
            }
        )
        for _ in range(ROW_COUNT // BATCH_ROWS)
    ]


def summarize_sums(table: pa.Table) -> tuple[int, int]:
    lengths = pc.binary_length(table["key"])
    return len(table), pc.sum(pc.multiply(table["value"], lengths)).as_py()


def create_freeride_trial(memory: str | None) -> Trial:
    run = partial(freeride.run, SumBatches(create_batches()), threads=THREADS, memory=memory)
    return Trial(run, lambda result: summarize_sums(result.to_arrow()))


def create_duckdb_trial(order: str) -> Trial:
    connection = duckdb.connect(config={"threads": THREADS})
    connection.execute("SET enable_progress_bar = false")
    connection.register("source", pa.Table.from_batches(create_batches()))
    connection.execute("CREATE TABLE input AS SELECT * FROM source")
    query = f"SELECT key, sum(value)::BIGINT AS value FROM input GROUP BY key {order}"
    return Trial(lambda: connection.sql(query).to_arrow_table(), summarize_sums)


def compare_sums_by_key() -> None:
    results = compare_implementations(
        {
            "DuckDB, unsorted": partial(create_duckdb_trial, ""),
            "DuckDB, sorted": partial(create_duckdb_trial, "ORDER BY key"),
            "`SumByKey`": partial(create_freeride_trial, None),
            "`SumByKey`, `memory=100MB`": partial(create_freeride_trial, "100MB"),
        }
    )
    title = f"{ROW_COUNT:,} rows, {KEY_COUNT:,} text keys, DuckDB {duckdb.__version__}"
    report = MarkdownTable(title, "Program", "Seconds", "MB", "Speed-up")
    for name, result in results.items():
        speedup = Ratio(results["DuckDB, unsorted"].seconds / result.seconds)
        report.add_row(name, result.seconds, result.megabytes, speedup)


def scatter_raw(sums: np.ndarray, indexes: np.ndarray, values: np.ndarray) -> None:
    for row in range(len(indexes)):
        sums[indexes[row]] += values[row]


def scatter_cells(cells: Any, indexes: np.ndarray, values: np.ndarray) -> None:
    for row in range(len(indexes)):
        cells.add(indexes[row], values[row])


def compare_scattered_updates() -> None:
    with tempfile.TemporaryDirectory() as directory:
        setup = {"include_dirs": [freeride.get_include()]}
        pyximport.install(build_dir=directory, setup_args=setup, language_level=3)
        loops = import_module("benchmarks.scatter_loops")
    kernels: dict[str, Sequence[Callable]] = {"Cython": (loops.scatter_raw, loops.scatter_cells)}
    if find_spec("numba"):
        kernels["numba"] = [numba.njit(nogil=True)(loop) for loop in (scatter_raw, scatter_cells)]
    random = np.random.default_rng(0)
    updates = random.integers(CELL_COUNT, size=UPDATE_COUNT, dtype=np.int32)
    operands = updates, random.normal(size=UPDATE_COUNT)
    title = f"Scattered updates of {CELL_COUNT:,} floats, one thread"
    report = MarkdownTable(title, "Kernel", "Bare loop ns", "Cost with `bound`", "Without")
    for name, (update_raw, update_cells) in kernels.items():
        raw = np.zeros(CELL_COUNT)
        sums = {
            kind: ArrayReduction.from_spec(Sum(CELL_COUNT, float, bound), "auto", 1, 1 << 30)
            for kind, bound in (("bounded", 1000), ("unbounded", None))
        }
        calls = {"raw": partial(update_raw, raw, *operands)}
        for kind, reduction in sums.items():
            calls[kind] = partial(update_cells, reduction.create_handle(0), *operands)
        seconds = time_alternately(calls, 7)
        assert all(np.allclose(each.compute_total(Communicator()), raw) for each in sums.values())
        costs = (Ratio(seconds[kind] / seconds["raw"]) for kind in sums)
        report.add_row(name, seconds["raw"] / UPDATE_COUNT * 1e9, *costs)


@dataclass
class Moments:
    pass_count: int = 1

    @hookimpl
    def iterate(self) -> freeride.Steps[np.ndarray]:
        for _ in range(self.pass_count):
            into = {"count": Sum(), "sums": Sum(4, float), "gram": Sum((4, 4), float)}
            totals = yield Pass(self, into)
        return totals.gram

    @hookimpl
    def local_reduce(self, chunk: freeride.Matrix, into: freeride.Into) -> None:
        into.count.add(..., len(chunk))
        into.sums.add(..., chunk.values.sum(0))
        into.gram.add(..., chunk.values.T @ chunk.values)


def compare_tiny_passes() -> None:
    """Run on every rank."""
    comm = MPI.COMM_WORLD
    rows = np.random.default_rng(comm.rank).normal(size=(1000, 4))

    def reduce_by_hand() -> np.ndarray:
        sums = np.concatenate([[len(rows)], rows.sum(0), (rows.T @ rows).ravel()])
        comm.Allreduce(MPI.IN_PLACE, sums)
        return sums[5:].reshape(4, 4)

    part = freeride.local(rows)
    options = {"chunk_rows": len(rows)}
    with freeride.Session(comm, threads=1) as session:
        assert np.allclose(session.run(Moments, part, **options), reduce_by_hand())
        calls = {
            "numpy and one `Allreduce`": lambda: [reduce_by_hand() for _ in range(PASS_COUNT)],
            "a pass": partial(session.run, Moments, part, pass_count=PASS_COUNT, **options),
            "a call in a `Session`": lambda: [
                session.run(Moments, part, **options) for _ in range(PASS_COUNT)
            ],
            "`freeride.run`": lambda: [
                freeride.run(Moments, part, comm=comm, threads=1, **options)
                for _ in range(PASS_COUNT)
            ],
        }
        seconds = time_alternately(calls, 5)
    if comm.rank == 0:
        title = "Three small sums over 1,000 x 4 rows on each of two ranks"
        report = MarkdownTable(title, "Work", "Microseconds", "Cost")
        for name, total in seconds.items():
            report.add_row(name, total / PASS_COUNT * 1e6, Ratio(total / min(seconds.values())))


if __name__ == "__main__":
    compare_tiny_passes()
