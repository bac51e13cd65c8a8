"""Every plugin and target from Python, from C and as a command, on small to large input.

A row runs if its name, such as `fpgrowth closed 100000`, holds one of the filters.
"""

import ctypes
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
import scipy.sparse

import freeride
from benchmarks import jobs
from benchmarks.harness import (
    REFERENCE_IMPORTS,
    MarkdownTable,
    Ratio,
    compile_bytecode,
    get_cached_input,
    is_selected,
    time_alternately,
)
from freeride.embed import host_buffers, session

SIZES = 1000, 100_000, 2_000_000
COLUMN_COUNT, CLASS_COUNT, QUERY_COUNT = 13, 5, 200


class Input(NamedTuple):
    values: Any
    path: Path
    #: Options that are arrays, and their equivalents on the command line.
    arrays: dict[str, np.ndarray]
    flags: dict[str, Any]


@cache
def get_baskets(row_count: int) -> Input:
    """Each basket is three of 300 patterns of five items, each item kept with probability 0.8."""
    generator = np.random.default_rng(0)
    patterns = generator.integers(3000, size=(300, 5))
    items = patterns[generator.integers(300, size=(row_count, 3))].reshape(row_count, -1)
    is_present = generator.random(items.shape) < 0.8
    is_present[:, 0] = True
    matrix = scipy.sparse.csr_matrix(
        (is_present[is_present], (is_present.nonzero()[0], items[is_present]))
    )
    lines = (
        " ".join(map(str, row)) + "\n" for row in map(np.compress, is_present, items, strict=True)
    )
    path = get_cached_input(
        f"patterns-{row_count}.dat", lambda path: path.write_text("".join(lines))
    )
    return Input(matrix, path, {}, {})


@cache
def get_points(row_count: int) -> Input:
    values = np.random.default_rng(row_count).normal(size=(row_count, COLUMN_COUNT)).round(4)
    return Input(values, _get_csv_file(f"normal-{row_count}.csv", values.T), {}, {})


def get_labelled_points(row_count: int) -> Input:
    values = get_points(row_count).values
    labels = values[:, :CLASS_COUNT].argmax(1)
    path = _get_csv_file(f"labelled-{row_count}.csv", [*values.T, labels])
    return Input(values, path, {"label": labels}, {"label": f"x{COLUMN_COUNT}"})


def get_points_with_queries(row_count: int) -> Input:
    queries = get_points(QUERY_COUNT)
    return get_points(row_count)._replace(
        arrays={"queries": queries.values}, flags={"queries": queries.path}
    )


def _get_csv_file(name: str, columns: Any) -> Path:
    table = pa.table({f"x{number}": column for number, column in enumerate(columns)})
    return get_cached_input(name, partial(pyarrow.csv.write_csv, table))


SUPPORT = {"min_support": 0.004}
TARGETS = "closed", "maximal", "rules"
#: The input, the options, and the array that is compared between the interfaces.
JOBS: dict[str, tuple[Callable[[int], Input], dict[str, Any], str]] = {
    "fpgrowth": (get_baskets, SUPPORT, "count"),
    **{f"fpgrowth {each}": (get_baskets, SUPPORT | {"target": each}, "count") for each in TARGETS},
    **dict.fromkeys(jobs.MINERS[1:], (get_baskets, SUPPORT, "count")),
    "spies": (get_labelled_points, {"max_depth": 8}, "prediction"),
    "rf-read": (get_labelled_points, {"max_depth": 8}, "prediction"),
    "kmeans": (get_points, {"k": 20, "max_passes": 10}, "sizes"),
    "knn": (get_points_with_queries, {"k": 5}, "indices"),
}


class CHost:
    """The C library, called as a C program would call it."""

    def __init__(self) -> None:
        name = f"libfreeride{sysconfig.get_config_var('EXT_SUFFIX')}"
        self._library = ctypes.CDLL(Path(session.__file__).with_name(name))
        self._session = ctypes.c_void_p()
        self._library.freeride_open(ctypes.byref(self._session), session.ALONE)

    def run(self, plugin: str, source: Input, options: dict[str, Any], name: str) -> np.ndarray:
        for option, array in source.arrays.items():
            self._call("set_array", option, *_describe_array(array))
        text = " ".join(f"{option}={value}" for option, value in options.items())
        values = source.values
        if isinstance(values, np.ndarray):
            self._call("run", plugin, *_describe_array(values), text)
        else:
            offsets = values.indptr.astype(np.int64)
            self._call("run_baskets", plugin, offsets, values.indices, values.shape[0], text)
        if name == "prediction":
            self._call("predict", *_describe_array(values[:QUERY_COUNT]))
        shape = np.zeros(2, np.int64)
        self._call("shape", name, shape, shape[1:])
        values = np.empty(shape, np.int64)
        self._call("read", name, values, host_buffers.INT64, values.size)
        return values

    def _call(self, function: str, *arguments: Any) -> None:
        if getattr(self._library, f"freeride_{function}")(self._session, *map(_as_c, arguments)):
            sys.exit(f"freeride_{function} failed.")


def _describe_array(array: np.ndarray) -> tuple[Any, ...]:
    kind = host_buffers.FLOAT64 if array.dtype.kind == "f" else host_buffers.INT64
    return array, kind, len(array), array.shape[1] if array.ndim == 2 else 0


def _as_c(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return ctypes.c_void_p(value.ctypes.data)
    return ctypes.c_int64(value) if isinstance(value, int) else value.encode()


def _get_compared_array(result: Any, source: Input, name: str) -> Any:
    if name == "prediction":
        return result.predict(source.values[:QUERY_COUNT])
    return result.to_arrow()[name] if name == "count" else getattr(result, name)


def _benchmark_job(
    report: MarkdownTable, job: str, row_count: int, host: CHost, directory: Path
) -> None:
    get_input, options, name = JOBS[job]
    plugin, source = job.split()[0], get_input(row_count)
    output = directory / ("tree.json" if name == "prediction" else "result.parquet")
    flags = (
        f"--{flag.replace('_', '-')}={each}" for flag, each in (options | source.flags).items()
    )
    command = [*jobs.FREERIDE, "run", plugin, source.path, *flags, "-o", output, "--quiet"]
    baseline_script = f"{REFERENCE_IMPORTS}; pyarrow.csv.read_csv({str(source.path)!r})"

    def run_python() -> Any:
        return _get_compared_array(
            freeride.run(plugin, source.values, **options, **source.arrays), source, name
        )

    run_c = partial(host.run, plugin, source, options, name)
    seconds_by_name = time_alternately(
        {"python": run_python, "c": run_c}, 3 if row_count > 10_000 else 30
    )
    processes = {"command": command, "baseline": [sys.executable, "-c", baseline_script]}
    launches = {key: partial(subprocess.run, each, check=True) for key, each in processes.items()}
    seconds_by_name |= time_alternately(launches, 3)
    summaries = run_python(), run_c(), _get_compared_array(freeride.load(output), source, name)
    if len({np.sort(np.asarray(each).astype(int), None).tobytes() for each in summaries}) > 1:
        sys.exit(f"The results of {job} differ.")
    report.add_row(
        job,
        row_count,
        1000 * seconds_by_name["python"],
        Ratio(seconds_by_name["c"] / seconds_by_name["python"]),
        1000 * seconds_by_name["command"],
        Ratio(
            seconds_by_name["command"] / (seconds_by_name["baseline"] + seconds_by_name["python"])
        ),
    )


def main(filters: Sequence[str]) -> None:
    compile_bytecode()
    columns = "Job", "Rows", "Python ms", "C over Python", "Command ms", "Over its floor"
    report, host = MarkdownTable("Interfaces", *columns), CHost()
    with tempfile.TemporaryDirectory() as directory:
        for job in JOBS:
            for row_count in (
                row_count for row_count in SIZES if is_selected(f"{job} {row_count}", filters)
            ):
                _benchmark_job(report, job, row_count, host, Path(directory))
    report.close()
