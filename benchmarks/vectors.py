"""k-means and nearest neighbours against scikit-learn, its Intel extension and faiss.

A filter is any part of a row's name, such as `knn` or `clustered`.
"""

import math
import os
import sys
from collections.abc import Sequence
from functools import partial
from unittest.mock import patch

import numpy as np

import freeride
from benchmarks.harness import REPEATS, MarkdownTable, Ratio, is_selected, measure
from benchmarks.measurement import MIN_TOTAL_SECONDS, Trial, TrialFactory
from benchmarks.vector_peers import (
    PASSES,
    Workload,
    create_estimator_trial,
    create_trial,
    get_peers,
)

# The OpenBLAS inside faiss does not know recent processors, and left alone falls back to SSE.
LEVELS = {
    "avx512": {"OPENBLAS_CORETYPE": "SkylakeX"},
    "avx2": {
        "FREERIDE_VECTOR": "avx2",
        "OPENBLAS_CORETYPE": "Haswell",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "FAISS_SIMD_LEVEL": "AVX2",
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    },
}
# A peer whose first run is slower than the fastest by this factor is not repeated.
MAX_REPEATED_SLOWDOWN = 1.5


WORKLOADS = [
    Workload(5_000_000, 8, 16),
    Workload(1_000_000, 32, 64),
    Workload(200_000, 128, 256),
    Workload(500_000, 32, 64, dtype="float64"),
    Workload(200_000, 64, 100, shape="clustered"),
    Workload(2_000_000, 2, 8, dtype="float64"),
    Workload(20_000, 1_000, 50),
    Workload(50_000, 16, 2_048),
    Workload(5_000, 10, 8, dtype="float64"),
    Workload(200, 4, 3, dtype="float64"),
    Workload(600_000, 3, 20, dtype="float64", shape="clustered"),
    Workload(300_000, 24, 40, shape="sorted"),
    Workload(30_000, 500, 10),
    Workload(200_000, 50, 30, dtype="float64", shape="clustered", seeded=True),
    Workload(100_000, 20, 400, seeded=True),
    Workload(1_000_000, 32, 10, 1_000),
    Workload(1_000_000, 32, 10, 10),
    Workload(300_000, 32, 10, 1_000, "float64"),
    Workload(200_000, 64, 10, 1_000, shape="clustered"),
    Workload(200_000, 2, 10, 10_000, "float64"),
    Workload(50_000, 1_000, 10, 500),
    Workload(100_000, 32, 500, 1_000),
    Workload(5_000, 16, 5, 50_000),
    Workload(60_000, 3, 8, 40_000, "float64"),
    Workload(200_000, 6, 15, 5_000, "float64", "clustered"),
    Workload(300_000, 48, 10, 2_000, shape="sorted"),
    Workload(200_000, 24, 3_000, 300),
]


def create_freeride_trial(workload: Workload) -> Trial:
    if workload.seeded:
        return create_estimator_trial("freeride_plugins.sklearn", workload)
    rows, others = workload.generate_arrays()

    def run() -> np.ndarray:
        if workload.queries:
            return freeride.run("knn", rows, queries=others, k=workload.k).indices
        return freeride.run("kmeans", rows, init=others, max_passes=PASSES, tolerance=0).centers

    return create_trial(workload, run, (rows, others))


def compare_with_peers(workload: Workload, report: MarkdownTable) -> None:
    def measure_seconds(trial_factory: TrialFactory, level: str, repeats: int = REPEATS) -> float:
        # Libraries read these as they load, so the process must start with them.
        with patch.dict(os.environ, LEVELS.get(level, {})):
            result = measure(trial_factory, repeats)
        summaries.append(result.summary)
        # Roundings send k-means down different paths, and so do the ways to fill empty clusters.
        tolerance = 1e-4 if workload.queries else 0.01 if workload.shape == "uniform" else 0.1
        if not math.isclose(result.summary, summaries[0], rel_tol=tolerance):
            sys.exit(
                f"{workload.name}: {trial_factory} gives {result.summary}, against {summaries[0]}."
            )
        return result.seconds

    summaries: list[float] = []
    level, peers = freeride.vector_level(), get_peers(workload)
    freeride_seconds = measure_seconds(partial(create_freeride_trial, workload), level)
    likely_fastest = "Intel" if workload.queries else "scikit-learn"
    times = {likely_fastest: measure_seconds(peers[likely_fastest], level)}
    for name in [name for name in peers if name != likely_fastest]:
        times[name] = measure_seconds(peers[name], level, 1)
        # The harness has repeated the shortest runs already.
        if (
            MIN_TOTAL_SECONDS / (REPEATS - 1)
            <= times[name]
            <= MAX_REPEATED_SLOWDOWN * min(times.values())
        ):
            times[name] = measure_seconds(peers[name], level)
    at_avx2: tuple[float | str, ...] = ("", "", "")
    if level == "avx512":
        avx2_seconds, best = (
            measure_seconds(partial(create_freeride_trial, workload), "avx2"),
            math.inf,
        )
        if summaries[-1] != summaries[0]:
            sys.exit(f"{workload.name}: the vector levels disagree.")
        for name in sorted(times, key=times.__getitem__):
            if times[name] < best:
                best = min(best, measure_seconds(peers[name], "avx2"))
        at_avx2 = best, avx2_seconds, Ratio(best / avx2_seconds)
    scikit = min(times["scikit-learn"], times.get("Elkan", math.inf))
    ratio = Ratio(min(times.values()) / freeride_seconds)
    report.add_row(
        workload.name,
        scikit,
        times["Intel"],
        times.get("faiss", ""),
        freeride_seconds,
        ratio,
        *at_avx2,
    )


def main(filters: Sequence[str]) -> None:
    columns = "scikit-learn", "Intel", "faiss", "freeride", "Ratio"
    at_avx2 = "AVX2 peer", "AVX2 freeride", "AVX2 ratio"
    for task in "kmeans", "knn":
        workloads = [each for each in WORKLOADS if each.name.startswith(task)]
        if workloads := [each for each in workloads if is_selected(each.name, filters)]:
            report = MarkdownTable("Seconds", "Work", *columns, *at_avx2)
            for workload in workloads:
                compare_with_peers(workload, report)
            report.close()
