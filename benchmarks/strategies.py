"""The update strategies against each other, from a few cells to a gigabyte.

Filters: `int` or `float`, `uniform` or `skewed`, a number of cells such as `2^20`, or `raw`.
"""

import os
import statistics
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np

import freeride
from benchmarks.harness import REPEATS, MarkdownTable, Ratio, time_alternately
from freeride.reduction.arrays import STRATEGIES, ArrayReduction, get_layout

THREADS = 2
MIN_UPDATE_COUNT, MAX_UPDATE_COUNT = 1 << 20, 1 << 24
UNLIMITED_BYTES = 1 << 40
SINGLE_RANK: Any = SimpleNamespace(size=1)
EXPONENTS = {int: (4, 10, 16, 20, 24, 26), float: (4, 10, 16, 20)}


def main(filters: Sequence[str]) -> None:
    if not filters or "raw" in filters:
        compare_with_raw_array()
    for dtype, exponents in EXPONENTS.items():
        cases = [
            (exponent, distribution)
            for distribution in ("uniform", "skewed")
            for exponent in exponents
            if set(filters) <= {dtype.__name__, distribution, f"2^{exponent}"}
        ]
        if cases:
            compare_strategies(dtype, cases)


def compare_strategies(dtype: type, cases: Sequence[tuple[int, str]]) -> None:
    title = f"Sum of {dtype.__name__}: nanoseconds an update (megabytes allocated)"
    columns = ("auto over best", "if the copies do not fit")
    report = MarkdownTable(title, "Cells", "Updates", "Indexes", *STRATEGIES[1:], *columns)
    for exponent, distribution in cases:
        spec, indexes = freeride.Sum(1 << exponent, dtype), draw_indexes(exponent, distribution)
        times = measure_nanoseconds(spec, indexes)
        sizes = {name: get_layout(spec).compute_footprint(name, THREADS) for name in times}
        ratios = []
        for memory in UNLIMITED_BYTES, sizes["replication"] - 1:
            best = min(times[name] for name in times if sizes[name] <= memory)
            ratios.append(
                Ratio(
                    times[ArrayReduction.from_spec(spec, "auto", THREADS, memory).strategy] / best
                )
            )
        cells = [
            f"{times[name]:.1f}" + f" ({sizes[name] / 1e6:,.0f})" * (exponent >= 20)
            for name in times
        ]
        report.add_row(
            f"2^{exponent}", f"2^{len(indexes).bit_length() - 1}", distribution, *cells, *ratios
        )
    report.close()


def draw_indexes(exponent: int, distribution: str) -> np.ndarray:
    """Skewed indexes follow Zipf's law, with the popular cells scattered over the array."""
    cells = 1 << exponent
    draws = np.random.default_rng(0).random(min(max(4 * cells, MIN_UPDATE_COUNT), MAX_UPDATE_COUNT))
    if distribution == "uniform":
        return (draws * cells).astype(np.int32)
    return (((cells + 1) ** draws).astype(np.int64) * 2654435761 % cells).astype(np.int32)


def measure_nanoseconds(spec: freeride.Sum, indexes: np.ndarray) -> dict[str, float]:
    """Return the median time per update by strategy, allocation and merging included."""

    def apply_updates(reduction: ArrayReduction, worker: int) -> None:
        if hasattr(os, "sched_setaffinity"):  # or short runs may share one core and never contend
            cores = sorted(os.sched_getaffinity(os.getpid()))
            os.sched_setaffinity(0, [cores[worker % len(cores)]])
        cells = reduction.create_handle(worker)
        for chunk in indexes.reshape(THREADS, -1, 1 << 17)[worker]:
            cells.add(chunk)

    times: dict[str, list[float]] = {name: [] for name in STRATEGIES[1:]}
    with ThreadPoolExecutor(THREADS) as pool:
        # Alternate, so that a period of machine noise does not affect only one strategy.
        for strategy in [*times] * REPEATS:
            started = time.perf_counter()
            reduction = ArrayReduction.from_spec(spec, strategy, THREADS, UNLIMITED_BYTES)
            list(pool.map(apply_updates, [reduction] * THREADS, range(THREADS)))
            total = reduction.compute_total(SINGLE_RANK)
            times[strategy].append((time.perf_counter() - started) / len(indexes) * 1e9)
            assert total.sum() == len(indexes)
            del total
    return {name: statistics.median(each) for name, each in times.items()}


def compare_with_raw_array() -> None:
    import pyximport

    with tempfile.TemporaryDirectory() as directory:
        setup = {"include_dirs": [freeride.get_include()]}
        pyximport.install(build_dir=directory, setup_args=setup, language_level=3)
        loops = import_module("benchmarks.update_loops")
    columns = "Raw array", "`add` from Cython", "`add` from numpy", "`numpy.bincount`"
    floats = "Floats: `add` from numpy", "Floats: `numpy.bincount`"
    report = MarkdownTable(
        "Replication, one thread: nanoseconds an update", "Cells", *columns, *floats
    )
    for exponent in 10, 16, 20:
        indexes, raw = draw_indexes(exponent, "uniform"), np.zeros(1 << exponent, np.int64)
        intp_indexes, terms = (
            indexes.astype(np.intp),
            np.random.default_rng(1).normal(size=len(indexes)),
        )
        counts, sums = (
            ArrayReduction.from_spec(
                freeride.Sum(len(raw), dtype), "replication", 1, UNLIMITED_BYTES
            ).create_handle(0)
            for dtype in (int, float)
        )
        calls = [
            partial(loops.update_raw, raw, indexes),
            partial(loops.update_cells, counts, indexes),
            partial(counts.add, indexes),
            partial(np.bincount, intp_indexes),
            partial(sums.add, indexes, terms),
            partial(np.bincount, intp_indexes, terms),
        ]
        seconds = (time_alternately({"": call}, 2 * REPEATS + 1)[""] for call in calls)
        report.add_row(f"2^{exponent}", *(each / len(indexes) * 1e9 for each in seconds))
