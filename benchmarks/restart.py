"""What `--checkpoint` costs on runs of up to a minute. Filters choose the jobs."""

import statistics
import tempfile
from pathlib import Path

from benchmarks import jobs
from benchmarks.harness import REPEATS, MarkdownTable, is_selected

#: The plugin, its megabytes of input, and its options.
JOBS: dict[str, tuple[str, int, list[object]]] = {
    "fpgrowth": ("fpgrowth", 300, ["--min-count", 3, "--count-only"]),
    "spies, ample memory": ("spies", 1000, ["--label", 10]),
    "spies, a tenth": ("spies", 1000, ["--label", 10, "--memory", "100MB"]),
    "kmeans": ("kmeans", 1000, ["--k", 1024, "--max-passes", 30]),
}
# Shorter runs are repeated.
_LONG_SECONDS = 30


def main(filters: list[str]) -> None:
    columns = "plain s", "with s", "cost %", "between passes %", "passes", "saved MB"
    report = MarkdownTable("Checkpoints", "job", *columns)
    for name, (plugin, megabytes, options) in JOBS.items():
        if not is_selected(name, filters):
            continue
        arguments = [plugin, jobs.get_arguments(plugin, megabytes)[1], *options]
        plain, checkpointed = [], []
        while len(plain) < (
            1 if plain and jobs.get_median_seconds(plain) > _LONG_SECONDS else REPEATS
        ):
            plain.append(jobs.run_command(arguments))
            with tempfile.TemporaryDirectory() as directory:
                checkpointed.append(jobs.run_command([*arguments, "--checkpoint", directory]))
                saved_bytes = sum(path.stat().st_size for path in Path(directory).iterdir())
        jobs.check_same_results(plain + checkpointed)
        base, seconds = jobs.get_median_seconds(plain), jobs.get_median_seconds(checkpointed)
        costs = (
            seconds - base,
            _get_seconds_between_passes(checkpointed) - _get_seconds_between_passes(plain),
        )
        percents = (100 * cost / base for cost in costs)
        report.add_row(name, base, seconds, *percents, plain[0].stats["passes"], saved_bytes / 1e6)


def _get_seconds_between_passes(runs: list[jobs.CompletedRun]) -> float:
    """Return the median time outside passes, in which input is hashed and totals are saved."""
    return statistics.median(
        run.stats["seconds"] - sum(each["seconds"] for each in run.stats["by_pass"]) for run in runs
    )
