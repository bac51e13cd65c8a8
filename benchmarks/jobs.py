"""A command for each bundled plugin on generated input of a given size, and a way to time it."""

import hashlib
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import get_cached_input

FREERIDE = [sys.executable, "-m", "freeride"]
MINERS = ("fpgrowth", "apriori", "apriori-tid", "partition", "sampling", "dic")
PLUGINS = (*MINERS, "spies", "rf-read", "kmeans", "knn")
_BYTES_PER_BASKET, _BYTES_PER_AGRAWAL_ROW = 39, 80
_DIMENSIONS, _BLOCK_ROWS = 32, 1 << 18


@dataclass(frozen=True)
class CompletedRun:
    stats: dict[str, Any]
    digest: str


def get_basket_file(megabytes: int) -> Path:
    return _generate("quest", megabytes * 10**6 // _BYTES_PER_BASKET, ".dat")


def get_agrawal_file(megabytes: int) -> Path:
    return _generate(
        "agrawal", megabytes * 10**6 // _BYTES_PER_AGRAWAL_ROW, ".npy", "--function", "7"
    )


def get_point_file(row_count: int) -> Path:
    return get_cached_input(f"points-{row_count}.npy", partial(_write_points, row_count))


def get_arguments(plugin: str, megabytes: int) -> list[Any]:
    """Return the plugin, its input and options that keep the work in proportion to the input."""
    if plugin in MINERS:
        return [plugin, get_basket_file(megabytes), "--min-support", 0.001]
    if plugin in ("spies", "rf-read"):
        min_split = megabytes * 10**6 // _BYTES_PER_AGRAWAL_ROW // 20
        return [plugin, get_agrawal_file(megabytes), "--label", 10, "--min-split", min_split]
    path = get_point_file(megabytes * 10**6 // (4 * _DIMENSIONS))
    if plugin == "kmeans":
        return [plugin, path, "--k", 64, "--max-passes", 10]
    return [plugin, path, "--queries", get_point_file(1000), "--k", 10]


def run_command(arguments: list[Any], preexec_fn: Callable[[], None] | None = None) -> CompletedRun:
    """Run `freeride run` to the end. `preexec_fn` is called in the new process."""
    suffix = ".json" if arguments[0] in ("spies", "rf-read") else ".csv"
    with tempfile.TemporaryDirectory() as directory:
        output, stats = Path(directory, f"result{suffix}"), Path(directory, "stats.json")
        command_arguments = ["run", *arguments, "-o", output, "--stats", stats, "--quiet"]
        subprocess.run([*FREERIDE, *map(str, command_arguments)], check=True, preexec_fn=preexec_fn)
        with output.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
        return CompletedRun(json.loads(stats.read_text()), digest)


def check_same_results(runs: list[CompletedRun]) -> None:
    if len({run.digest for run in runs}) > 1:
        sys.exit("The results differ.")


def get_median_seconds(runs: Iterable[CompletedRun]) -> float:
    return statistics.median(run.stats["seconds"] for run in runs)


def _generate(model: str, row_count: int, suffix: str, *options: str) -> Path:
    command = [*FREERIDE, "generate", model, "--rows", str(row_count), *options, "-o"]
    return get_cached_input(
        f"{model}-{row_count}{suffix}", lambda path: subprocess.run([*command, path], check=True)
    )


def _write_points(row_count: int, path: Path) -> None:
    """Write uniform float32 rows, a block at a time."""
    generator = np.random.default_rng(row_count)
    header = {"descr": "<f4", "fortran_order": False, "shape": (row_count, _DIMENSIONS)}
    with path.open("wb") as stream:
        np.lib.format.write_array_header_1_0(stream, header)
        for start in range(0, row_count, _BLOCK_ROWS):
            shape = min(_BLOCK_ROWS, row_count - start), _DIMENSIONS
            generator.random(shape, np.float32).tofile(stream)
