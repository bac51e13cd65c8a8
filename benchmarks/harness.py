"""Times implementations one after another, compares their results and prints ratios.

Each implementation runs in a fresh process, so that it neither inherits another's threads and warm
heap nor hides its memory behind another's peak.
"""

import compileall
import multiprocessing
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.measurement import (
    Measurement,
    Python314TrialFactory,
    TrialFactory,
    measure_in_process,
)
from freeride.simd import vector_level

REPEATS = 3
#: The imports that any command of this kind needs: the baseline of start-up times.
REFERENCE_IMPORTS = "import numpy, pyarrow.csv, click"


def measure(
    trial_factory: TrialFactory, repeats: int = REPEATS, env: Mapping[str, str] | None = None
) -> Measurement:
    if isinstance(trial_factory, Python314TrialFactory):
        return _measure_in_python_314(trial_factory, repeats, env or {})
    context = multiprocessing.get_context("spawn")
    # Inherited, because libraries read their variables as they are imported.
    with patch.dict(os.environ, env or {}), ProcessPoolExecutor(1, context) as process:
        return process.submit(measure_in_process, trial_factory, repeats).result()


def measure_avx2_speedup(trial_factory: TrialFactory, peer_seconds: float) -> Any:
    """Return the speed-up of the AVX2 build, or an empty cell unless AVX-512 is the default."""
    if vector_level() != "avx512":
        return ""
    return Ratio(peer_seconds / measure(trial_factory, env={"FREERIDE_VECTOR": "avx2"}).seconds)


def compare_implementations(
    implementations: Mapping[str, TrialFactory], repeats: int = REPEATS
) -> dict[str, Measurement]:
    """Measure each implementation, and exit if the summaries of their results differ."""
    results = {
        name: measure(trial_factory, repeats) for name, trial_factory in implementations.items()
    }
    summaries = {name: each.summary for name, each in results.items() if each.summary is not None}
    if any(summary != next(iter(summaries.values())) for summary in summaries.values()):
        sys.exit(f"The results differ: {summaries}")
    return results


def time_alternately(
    implementations: Mapping[str, Callable[[], Any]], rounds: int
) -> dict[str, float]:
    """Return median seconds by name. Alternating in one process resolves small differences."""
    times: dict[str, list[float]] = {name: [] for name in implementations}
    for _ in range(rounds + 1):
        for name, run in implementations.items():
            started = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


class MarkdownTable:
    """A Markdown table, printed row by row."""

    def __init__(self, title: str, *columns: str) -> None:
        self._ratios: dict[str, list[float]] = {}
        self._columns = columns
        print(f"\n{title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)

    def add_row(self, *cells: Any) -> None:
        for column, cell in zip(self._columns, cells, strict=True):
            if isinstance(cell, Ratio):
                self._ratios.setdefault(column, []).append(cell)
        print(f"| {' | '.join(map(_format_cell, cells))} |", flush=True)

    def close(self) -> None:
        for column, ratios in self._ratios.items():
            mean = statistics.geometric_mean(ratios)
            print(f"{column}: geometric mean {mean:.2f}x, {min(ratios):.2f}x to {max(ratios):.2f}x")


class Ratio(float):
    """A cell of a column for which `MarkdownTable.close` prints the geometric mean."""


def is_selected(name: str, filters: Sequence[str]) -> bool:
    return not filters or any(word in name for word in filters)


def get_real_data_path(*parts: str) -> Path:
    directory = os.environ.get("FREERIDE_DATA")
    if not directory:
        sys.exit("Set FREERIDE_DATA to the data set directory; see docs/performance/README.md.")
    return Path(directory, *parts)


def get_cached_input(name: str, write: Callable[[Path], Any]) -> Path:
    """Return the path of input `name` in FREERIDE_BENCH_CACHE, calling `write` if it is absent."""
    default = Path(tempfile.gettempdir(), f"freeride-benchmarks-{os.getuid()}")
    path = Path(os.environ.get("FREERIDE_BENCH_CACHE", default), name)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = path.with_name(f"draft-{name}")
        write(temporary_path)
        temporary_path.rename(path)
    return path


def compile_bytecode() -> None:
    """Compile both packages, as pip does when it installs them."""
    for package in "freeride", "freeride_plugins":
        compileall.compile_dir(import_module(package).__path__[0], quiet=1)


def _measure_in_python_314(
    trial_factory: TrialFactory, repeats: int, env: Mapping[str, str]
) -> Measurement:
    if not (interpreter := os.environ.get("FREERIDE_PEER_PYTHON")):
        sys.exit(
            "Set FREERIDE_PEER_PYTHON to a Python with the group peers-314, as make bench does."
        )
    script = "import sys, benchmarks.measurement as m; m.measure_pickled_trial(sys.argv[1])"
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "trial.pickle")
        path.write_bytes(pickle.dumps((trial_factory, repeats)))
        environment = {**os.environ, **env, "PYTHONPATH": str(Path(__file__).parents[1])}
        subprocess.run([interpreter, "-c", script, path], env=environment, check=True)
        return pickle.loads(path.read_bytes())


def _format_cell(cell: Any) -> str:
    if isinstance(cell, Ratio):
        return f"{cell:.2f}x"
    if isinstance(cell, float):
        return f"{cell:,.0f}" if cell >= 100 else f"{cell:.3g}"
    return f"{cell:,}" if isinstance(cell, int) else str(cell)
