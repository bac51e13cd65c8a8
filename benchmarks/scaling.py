"""Speed-up by threads and ranks, and what each of 1 to 16 ranks does, holds and sends.

Filters: `speed-up` or `shares`, and the names of plugins.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from benchmarks import jobs
from benchmarks.harness import REPEATS, MarkdownTable, Ratio, get_real_data_path

MEGABYTES = 1000
# Enough for a run of seconds, which is all that a speed-up needs.
MINERS_MEGABYTES = 300
PLUGINS = ("fpgrowth", "apriori", "spies", "kmeans", "knn")


def main(filters: list[str]) -> None:
    plugins = [plugin for plugin in jobs.PLUGINS if plugin in filters] or PLUGINS
    if "shares" not in filters:
        columns = "one thread s", "two threads", "two ranks", "two jobs"
        report = MarkdownTable("Speed-up", "plugin", *columns)
        for plugin in plugins:
            megabytes = MINERS_MEGABYTES if plugin in jobs.MINERS else MEGABYTES
            report.add_row(plugin, *measure_speedups(jobs.get_arguments(plugin, megabytes)))
        if "fpgrowth" in plugins:
            report.add_row("fpgrowth, skewed", *measure_speedups(_get_skewed_arguments()))
        report.close()
    if "speed-up" not in filters:
        columns = "passes", "most CPU s", "mean CPU s", "peak MB", "most read MB", "most sent MB"
        report = MarkdownTable("Each rank's share", "plugin", "ranks", *columns)
        for plugin in plugins:
            _report_shares(report, plugin, jobs.get_arguments(plugin, MEGABYTES))
        if "fpgrowth" in plugins:
            _report_shares(report, "fpgrowth, skewed", _get_skewed_arguments())


def _get_skewed_arguments() -> list[Any]:
    """A run that is nearly all search, most of it below a few items."""
    return [
        "fpgrowth",
        get_real_data_path("baskets", "chess.dat.xz"),
        "--min-count",
        250,
        "--count-only",
    ]


def measure_speedups(arguments: list[Any]) -> list[float]:
    """Return the seconds on one thread, then the speed-ups by two threads, two ranks and two jobs.

    Two separate jobs share nothing but the machine, so they show the upper bound of a speed-up.
    """

    def run_on_core(core: int) -> jobs.CompletedRun:
        # Otherwise the single thread would have its reading done on a second core.
        os.sched_setaffinity(0, [core])
        return jobs.run_command([*arguments, "--threads", 1])

    cores, rounds = sorted(os.sched_getaffinity(0))[:2], []
    # Affinity is a thread's, and passes to the processes that it starts.
    with ThreadPoolExecutor(2) as pool:
        for _ in range(REPEATS):
            single_thread = pool.submit(run_on_core, cores[0]).result()
            threads = jobs.run_command([*arguments, "--threads", 2])
            ranks = jobs.run_command([*arguments, "--threads", 1, "--ranks", 2])
            slower = max(pool.map(run_on_core, cores), key=lambda run: run.stats["seconds"])
            rounds.append([single_thread, threads, ranks, slower])
    jobs.check_same_results([run for runs in rounds for run in runs])
    one, by_threads, by_ranks, together = map(jobs.get_median_seconds, zip(*rounds, strict=True))
    return [one, Ratio(one / by_threads), Ratio(one / by_ranks), Ratio(2 * one / together)]


def _report_shares(report: MarkdownTable, name: str, job: list[Any]) -> None:
    runs = []
    for count in (1, 2, 4, 16):
        runs.append(jobs.run_command([*job, "--threads", 1, "--ranks", count]))
        ranks = runs[-1].stats["by_rank"]
        work = [rank["work_seconds"] for rank in ranks]
        sizes = (
            max(rank[size] for rank in ranks) / 1e6
            for size in ("peak_memory", "bytes_read", "bytes_communicated")
        )
        report.add_row(name, count, runs[-1].stats["passes"], max(work), sum(work) / count, *sizes)
    jobs.check_same_results(runs)
