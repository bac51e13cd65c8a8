"""Input ten times the budget, beside the same run with ample memory, both from a cold page cache.

A filter such as `1000MB` chooses the budget (100MB by default); others choose the jobs. Where the
process may make a control group inside its own, the small run has a hard limit, which also keeps
the page cache from holding its input and scratch.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import jobs
from benchmarks.harness import MarkdownTable, Ratio, get_cached_input, is_selected

HEADROOM_MB = 250
AMPLE = "21GB"


def main(filters: list[str]) -> None:
    budget = next((int(word[:-2]) for word in filters if word.endswith("MB")), 100)
    filters = [word for word in filters if not word.endswith("MB")]
    columns = "job", "ample s", "budget s", "slowdown", "peak MB", "read MB", "spilled MB", "limit"
    report = MarkdownTable(f"--memory {budget}MB on {10 * budget:,} MB of input", *columns)
    for name, get_job_arguments in _get_jobs(10 * budget).items():
        if not is_selected(f"={name}=", filters):
            continue
        arguments = get_job_arguments()
        with _limit_memory(budget + HEADROOM_MB) as join_cgroup:
            small = _run_cold([*arguments, "--memory", f"{budget}MB"], join_cgroup)
        ample = _run_cold([*arguments, "--memory", AMPLE], None)
        jobs.check_same_results([small, ample])
        seconds = ample.stats["seconds"], small.stats["seconds"]
        sizes = (
            small.stats[each] // 10**6 for each in ("peak_memory", "bytes_read", "bytes_spilled")
        )
        report.add_row(
            name, *seconds, Ratio(seconds[1] / seconds[0]), *sizes, "hard" if join_cgroup else ""
        )
    report.close()


def _get_jobs(megabytes: int) -> dict[str, Callable[[], list[Any]]]:
    def make_standard_job(plugin: str) -> Callable[[], list[Any]]:
        return lambda: jobs.get_arguments(plugin, megabytes)

    def get_long_table_arguments() -> list[Any]:
        path = get_cached_input(
            f"long-{megabytes}.parquet", lambda path: _write_long(path, megabytes)
        )
        return ["fpgrowth", path, "--basket", "basket", "--item", "item", "--min-support", 0.0002]

    def make_large_result_job(*options: Any) -> Callable[[], list[Any]]:
        return lambda: ["fpgrowth", jobs.baskets(megabytes // 200), "--min-count", 2, *options]

    return {plugin: make_standard_job(plugin) for plugin in jobs.PLUGINS} | {
        "shuffled long table": get_long_table_arguments,
        "deep tree": lambda: [
            "spies",
            jobs.get_agrawal_file(megabytes),
            "--label",
            10,
            "--max-depth",
            20,
        ],
        "large result": make_large_result_job(),
        "many rules": make_large_result_job(
            "--target=rules", "--min-confidence=1", "--max-consequent-length=1"
        ),
    }


def _write_long(path: Path, megabytes: int) -> None:
    """Pairs of 64-bit numbers, ten to a basket, in random order."""
    row_count, generator = megabytes * 10**6 // 16, np.random.default_rng(0)
    schema = pa.schema({"basket": pa.int64(), "item": pa.int64()})
    with pq.ParquetWriter(path, schema) as writer:
        for start in range(0, row_count, 1 << 20):
            count = min(1 << 20, row_count - start)
            columns = (
                generator.integers(row_count // 10, size=count),
                generator.geometric(0.002, count),
            )
            writer.write(pa.record_batch([*columns], schema))


def _run_cold(arguments: list[Any], join_cgroup: Callable[[], None] | None) -> jobs.CompletedRun:
    with arguments[1].open("rb") as source:
        os.fsync(source)
        os.posix_fadvise(source.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return jobs.run_command(arguments, join_cgroup)


@contextmanager
def _limit_memory(megabytes: int) -> Iterator[Callable[[], None] | None]:
    """Yield a function that moves its process into a limited cgroup, or None if not permitted."""
    groups = dict(line.split(":")[1:] for line in Path("/proc/self/cgroup").read_text().split())
    controller, limit = (
        ("memory", "memory.limit_in_bytes") if "memory" in groups else ("", "memory.max")
    )
    parent = Path("/sys/fs/cgroup", controller, groups[controller].lstrip("/"))
    if not os.access(parent, os.W_OK):
        yield None
        return
    group = parent / f"freeride-{os.getpid()}"
    group.mkdir()
    try:
        if (group / limit).exists():
            (group / limit).write_text(str(megabytes * 10**6))
            yield lambda: (group / "cgroup.procs").write_text(str(os.getpid()))
        else:
            yield None
    finally:
        group.rmdir()
