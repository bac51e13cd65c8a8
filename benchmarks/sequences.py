"""prefixspan against rusket, closed against frequent patterns, and commands on event logs.

A row runs if its name, such as `closed sign 40` or `log wide`, contains one of the filters.
"""

import lzma
import statistics
import time
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

import freeride
from benchmarks import jobs
from benchmarks.harness import (
    REPEATS,
    MarkdownTable,
    Ratio,
    compare_implementations,
    compile_bytecode,
    get_cached_input,
    get_real_data_path,
    is_selected,
    measure,
)
from benchmarks.measurement import Trial

#: Their events have one item, which is all that rusket supports.
SINGLE_ITEM_SEARCHES = [
    ("sign", 40),
    ("leviathan", 60),
    ("bible", 200),
    ("fifa", 2500),
    ("msnbc", 400),
    ("kosarak70k", 120),
]
#: The rows of each generated log, the items in an event, and the events in a sequence.
LOG_SHAPES = {"narrow": (10**7, 1, 20), "wide": (10**7, 20, 10)}
LOG_SEARCHES = [
    ("narrow", "--min-support 0.001"),
    ("narrow", "--min-support 0.001 --ranks 2"),
    ("narrow", "--min-support 0.001 --memory 27MB"),
    ("narrow", "--min-support 0.001 --target closed"),
    ("narrow", "--min-support 0.001 --max-gap 30d --target rules --min-confidence 0.1"),
    ("wide", "--min-support 0.4"),
    ("wide", "--min-support 0.4 --target closed"),
]
_LOG_ITEM_COUNT, _LOG_SECONDS = 10_000, 365 * 86_400


def load_sequences(name: str) -> list[list[Any]]:
    """Return lists of events. An event of one item is that item."""
    with lzma.open(get_real_data_path("sequences", f"{name}.spmf.xz"), "rt") as file:
        lines = ([list(map(int, text.split())) for text in line.split("-1")[:-1]] for line in file)
        return [[event if len(event) > 1 else event[0] for event in line] for line in lines]


def create_freeride_trial(name: str, min_count: int, **options: Any) -> Trial:
    def summarize(table: pa.Table) -> tuple[int, int, int]:
        items = pc.list_flatten(table["sequence"], recursive=True)
        return len(table), pc.sum(table["count"]).as_py(), len(items)

    run = partial(freeride.run, "prefixspan", load_sequences(name), min_count=min_count, **options)
    freeride.run("prefixspan", [[1]], min_count=1).to_arrow()  # Keeps imports out of the timing.
    return Trial(lambda: run().to_arrow(), summarize)


def create_rusket_trial(name: str, min_count: int) -> Trial:
    import pandas  # noqa: F401
    import rusket

    def summarize(frame: Any) -> tuple[int, int, int]:
        return len(frame), int(frame["support"].sum()), sum(map(len, frame["sequence"]))

    warnings.simplefilter("ignore", DeprecationWarning)
    return Trial(partial(rusket.prefixspan, load_sequences(name), min_count), summarize)


def write_log(row_count: int, event_size: int, event_count: int, path: Path) -> None:
    """Write a year of sales in time order. Customers interleave, and items follow Zipf's law."""
    generator, total_events = np.random.default_rng(0), row_count // event_size
    seconds = np.sort(generator.integers(0, _LOG_SECONDS, total_events))
    customers = generator.integers(0, total_events // event_count, total_events)
    weights = 1 / (np.arange(_LOG_ITEM_COUNT) + 3)
    columns = {
        "time": np.datetime64("2026-01-01", "s") + np.repeat(seconds, event_size),
        "customer": np.repeat(customers, event_size),
        "product": generator.choice(_LOG_ITEM_COUNT, row_count, p=weights / weights.sum()),
    }
    pyarrow.csv.write_csv(pa.table(columns), path)


def compare_with_rusket(filters: Sequence[str]) -> None:
    columns = "Data", "Min count", "Patterns", "rusket s", "freeride s", "Speed-up", "One thread s"
    table = MarkdownTable("Frequent patterns", *columns)
    for name, min_count in SINGLE_ITEM_SEARCHES:
        if is_selected(f"frequent {name} {min_count}", filters):
            peer, own, one_thread = compare_implementations(
                {
                    "rusket": partial(create_rusket_trial, name, min_count),
                    "freeride": partial(create_freeride_trial, name, min_count),
                    "one thread": partial(create_freeride_trial, name, min_count, threads=1),
                }
            ).values()
            times = peer.seconds, own.seconds, Ratio(peer.seconds / own.seconds), one_thread.seconds
            table.add_row(name, min_count, own.summary[0], *times)
    table.close()


def compare_closed(filters: Sequence[str]) -> None:
    columns = "Data", "Min count", "Frequent", "Closed", "Frequent s", "Closed s", "Time ratio"
    table = MarkdownTable("Closed patterns", *columns)
    for name, min_count in [*SINGLE_ITEM_SEARCHES, ("quest10k", 200)]:
        if is_selected(f"closed {name} {min_count}", filters):
            frequent, closed = (
                measure(partial(create_freeride_trial, name, min_count, target=target))
                for target in ("frequent", "closed")
            )
            times = frequent.seconds, closed.seconds, Ratio(closed.seconds / frequent.seconds)
            table.add_row(name, min_count, frequent.summary[0], closed.summary[0], *times)
    table.close()


def time_commands(filters: Sequence[str]) -> None:
    columns = "Log", "MB", "Options", "Command s", "Reading s", "Peak MB", "Result digest"
    table = MarkdownTable("From CSV to CSV", *columns)
    compile_bytecode()
    for shape, options in LOG_SEARCHES:
        if not is_selected(f"log {shape} {options}", filters):
            continue
        path = get_cached_input(f"event-log-{shape}.csv", partial(write_log, *LOG_SHAPES[shape]))
        arguments = f"--sequence customer --time time --item product {options}".split()
        runs, seconds = [], []
        for _ in range(REPEATS):
            started = time.perf_counter()
            runs.append(jobs.run_command(["prefixspan", path, *arguments]))
            seconds.append(time.perf_counter() - started)
        jobs.check_same_results(runs)
        table.add_row(
            shape,
            path.stat().st_size / 1e6,
            f"`{options}`",
            statistics.median(seconds),
            statistics.median(run.stats["opening_seconds"] for run in runs),
            max(run.stats["peak_memory"] for run in runs) / 1e6,
            runs[0].digest[:8],
        )
    table.close()


def main(filters: Sequence[str]) -> None:
    compare_with_rusket(filters)
    compare_closed(filters)
    time_commands(filters)
