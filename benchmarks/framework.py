"""What the framework costs. Filters: loop, update, call, start, overlap."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

import freeride
from benchmarks.harness import (
    REFERENCE_IMPORTS,
    MarkdownTable,
    Ratio,
    compile_bytecode,
    is_selected,
    time_alternately,
)
from freeride import Pass, Sum, hookimpl
from freeride.reduction.cells import Cells

BINS, CENTERS, PASSES = 64, 16, 3


def count_bins(values: np.ndarray) -> np.ndarray:
    return np.bincount((values.ravel() * BINS).astype(np.intp), minlength=BINS)


def sum_clusters(values: np.ndarray) -> np.ndarray:
    centers = np.linspace(0, 1, CENTERS)[:, None] * np.ones(values.shape[1])
    nearest = ((centers**2).sum(1) - 2 * values @ centers.T).argmin(1)
    return np.column_stack([np.bincount(nearest, column, CENTERS) for column in values.T])


def compute_gram_matrix(values: np.ndarray) -> np.ndarray:
    return values.T @ values


@dataclass
class KernelSum:
    """Sums the result of `kernel` over all chunks."""

    kernel: Any
    passes: int = 1

    @hookimpl
    def iterate(self, data: freeride.Data) -> freeride.Steps[np.ndarray]:
        sample = self.kernel(np.zeros((1, len(data.columns))))
        for _ in range(self.passes):
            total = yield Pass(self, {"sums": Sum(sample.shape, sample.dtype)})
        return total.sums

    @hookimpl
    def local_reduce(self, chunk: freeride.Matrix, into: freeride.Into) -> None:
        into.sums.add(..., self.kernel(chunk.values))


class UncheckedKernelSum(KernelSum):
    """Like the plain loop, it does not check for NaN and infinity."""

    checks_finite: ClassVar = True


def run_plain_loop(kernel: Any, passes: int, source: Any, chunk_length: int) -> np.ndarray:
    for _ in range(passes):
        total = sum(
            kernel(source[first : first + chunk_length])
            for first in range(0, len(source), chunk_length)
        )
    return total


def time_loop() -> None:
    columns = "Kernel", "Rows of 8", "Loop ms", "Plugin ms", "Cost", "Without the check"
    report = MarkdownTable("A numpy plugin on one thread", *columns)
    for rows in 2_000_000, 100_000:
        values = np.random.default_rng(0).random((rows, 8))
        for kernel, passes in (count_bins, 1), (sum_clusters, PASSES), (compute_gram_matrix, 1):
            plugin = partial(freeride.run, KernelSum(kernel, passes), values, threads=1)
            chunk_length = freeride.run(FirstChunkLength, values)
            plain_loop = partial(run_plain_loop, kernel, passes, values, chunk_length)
            if not np.allclose(plugin(), plain_loop()):
                sys.exit(f"The results of {kernel.__name__} differ.")
            unchecked = partial(freeride.run, UncheckedKernelSum(kernel, passes), values, threads=1)
            implementations = {"loop": plain_loop, "plugin": plugin, "unchecked": unchecked}
            base, *others = time_alternately(
                implementations, 5 if rows * passes > 1e6 else 30
            ).values()
            name = kernel.__name__.replace("_", " ") + f", {passes} passes" * (passes > 1)
            ratios = (Ratio(seconds / base) for seconds in others)
            report.add_row(name, rows, 1000 * base, 1000 * others[0], *ratios)
    report.close()


@dataclass
class FirstChunkLength:
    @hookimpl
    def iterate(self, data: freeride.Data) -> freeride.Steps[int]:
        yield from ()
        return int(data.starts[1])


def time_update() -> None:
    report = MarkdownTable("65,536 scattered updates", "Cells", "`bincount` ms", "`add` ms", "Cost")
    generator = np.random.default_rng(0)
    index = generator.integers(BINS, size=1 << 16)
    for name, weights in ("int64", None), ("float64", generator.random(len(index))):
        cells = Cells((BINS,), "sum", weights is not None, "replication")
        add = partial(cells.add, index, 1 if weights is None else weights)
        count = partial(np.bincount, index, weights, BINS)
        bincount_seconds, add_seconds = time_alternately(
            {"bincount": count, "add": add}, 200
        ).values()
        report.add_row(
            name, 1000 * bincount_seconds, 1000 * add_seconds, Ratio(add_seconds / bincount_seconds)
        )


def time_call() -> None:
    rows = np.random.default_rng(0).random((100, 2))
    baskets = [["bread", "jam"], ["bread", "tea"], ["bread", "jam", "tea"], ["tea"]]
    calls = {
        "a numpy plugin, 100 rows": partial(freeride.run, KernelSum(count_bins), rows),
        "fpgrowth, 4 baskets": partial(freeride.run, "fpgrowth", baskets, min_count=2),
        "apriori, 4 baskets": partial(freeride.run, "apriori", baskets, min_count=2),
        "kmeans, 100 rows, given centers": partial(freeride.run, "kmeans", rows, init=rows[:2]),
        "kmeans, 100 rows, k-means++": partial(freeride.run, "kmeans", rows, k=2),
        "knn, 100 rows": partial(freeride.run, "knn", rows, queries=rows[:2]),
    }
    report = MarkdownTable("A tiny call", "Call", "Passes", "ms")
    for name, run in calls.items():
        passes = getattr(run(), "stats", None)
        report.add_row(
            name, passes.passes if passes else 1, 1000 * time_alternately({name: run}, 200)[name]
        )


def time_start() -> None:
    report = MarkdownTable(
        "A command on a tiny file", "Command", "Imports ms", "Command ms", "Cost"
    )
    compile_bytecode()
    imports = [sys.executable, "-c", REFERENCE_IMPORTS]
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "baskets.dat").write_text("1 2\n1 3\n1 2 3\n3\n")
        Path(directory, "rows.csv").write_text("x,y\n0,0\n0,2\n9,0\n9,2\n")
        launch = partial(subprocess.run, cwd=directory, capture_output=True, check=True)
        for arguments in (
            "fpgrowth baskets.dat --min-count 2",
            "fpgrowth baskets.dat --min-count 2 -o sets.parquet",
            "kmeans rows.csv --k 2",
        ):
            command = [str(Path(sys.executable).with_name("freeride")), "run", *arguments.split()]
            seconds_by_name = time_alternately(
                {"a": partial(launch, imports), "b": partial(launch, command)}, 7
            )
            report.add_row(
                f"`{arguments}`",
                1000 * seconds_by_name["a"],
                1000 * seconds_by_name["b"],
                Ratio(seconds_by_name["b"] / seconds_by_name["a"]),
            )


class SlowSource:
    """An array with I/O latency: each slice takes wall-clock time, but no CPU time."""

    def __init__(self, values: np.ndarray, seconds_per_row: float) -> None:
        self._values, self._seconds_per_row = values, seconds_per_row
        self.shape, self.dtype = values.shape, values.dtype

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, rows: slice) -> np.ndarray:
        part = self._values[rows]
        time.sleep(len(part) * self._seconds_per_row)
        return part


def time_overlap() -> None:
    columns = "Waiting ms", "Computing ms", "Loop ms", "Plugin ms", "Against the longer part"
    report = MarkdownTable("A slow source, one thread", *columns)
    values = np.random.default_rng(0).random((2_000_000, 8))
    chunk_length = freeride.run(FirstChunkLength, values)
    computing = time_alternately(
        {"": partial(run_plain_loop, sum_clusters, 1, values, chunk_length)}, 3
    )[""]
    for waiting in computing / 2, computing, computing * 2:
        source = SlowSource(values, waiting / len(values))
        plain_loop = partial(run_plain_loop, sum_clusters, 1, source, chunk_length)
        plugin = partial(freeride.run, KernelSum(sum_clusters), source, threads=1)
        seconds_by_name = time_alternately({"loop": plain_loop, "plugin": plugin}, 3)
        milliseconds = (
            1000 * seconds for seconds in (waiting, computing, *seconds_by_name.values())
        )
        report.add_row(*milliseconds, Ratio(seconds_by_name["plugin"] / max(waiting, computing)))


def main(filters: Sequence[str]) -> None:
    for part in time_loop, time_update, time_call, time_start, time_overlap:
        if is_selected(part.__name__.removeprefix("time_"), filters):
            part()
