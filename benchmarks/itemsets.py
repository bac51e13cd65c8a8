"""fpgrowth against rusket and pyfim, on more threads and ranks, and under a budget.

A row runs if its name, such as `closed chess.dat 1400`, contains one of the filters.
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

import freeride
from benchmarks import jobs
from benchmarks.basket_inputs import get_common_items_file, get_matrix_file
from benchmarks.harness import (
    MarkdownTable,
    Ratio,
    compare_implementations,
    get_real_data_path,
    is_selected,
    measure_avx2_speedup,
)
from benchmarks.measurement import Trial
from benchmarks.scaling import measure_speedups

FREQUENT = [
    ("chess.dat", 1400),
    ("chess.dat", 1100),
    ("mushroom.dat", 400),
    ("connect.dat", 47000),
    ("retail.dat", 5),
    ("T10I4D100K.dat", 5),
    ("T10I4D100K.dat", 2),
    ("bms1.dat", 34),
    ("bms2.dat", 8),
    ("online-retail-baskets.csv", 40),
]
SPARSE = [("retail.dat", 5), ("T10I4D100K.dat", 5), ("online-retail-baskets.csv", 40)]
#: Thresholds at which a peer takes at most about 20 s.
SHAPES = [
    ("T10I4D10M", 300_000),
    ("T10I4D10M", 100_000),
    ("T25I20D10K", 50),
    ("T40I10D100K", 500),
    ("sorted-T10I4D1M", 500),
    ("skewed", 100),
    ("long-baskets", 100),
    ("million-items", 100),
    ("all-equal", 2),
]
#: Each table's options and workloads.
TABLES: dict[str, tuple[dict[str, Any], list[tuple[str, int]]]] = {
    "frequent": ({}, FREQUENT),
    "count": ({"count_only": True}, FREQUENT),
    "closed": ({"target": "closed"}, [("chess.dat", 1400), ("connect.dat", 14000), *SPARSE]),
    "maximal": ({"target": "maximal"}, [("chess.dat", 1000), ("connect.dat", 10000), *SPARSE]),
    "generated": ({}, SHAPES),
}
#: Searches of seconds, in real data.
LONG_SEARCHES = [
    ("chess.dat", 350, "frequent"),
    ("connect.dat", 2500, "closed"),
    ("T10I4D100K.dat", 1, "closed"),
]
#: For `--representation fp-tree`: the table whose options apply, and thresholds for a short run.
TREE_WORKLOADS = [
    ("frequent", "chess.dat", 1700),
    ("frequent", "mushroom.dat", 800),
    ("frequent", "connect.dat", 54000),
    ("frequent", "retail.dat", 10),
    ("frequent", "T10I4D100K.dat", 20),
    ("frequent", "bms2.dat", 15),
    ("count", "chess.dat", 1100),
    ("closed", "shared-prefixes", 20),
    ("closed", "chess.dat", 1700),
    ("closed", "retail.dat", 10),
    ("maximal", "chess.dat", 1400),
    ("maximal", "retail.dat", 10),
]
BUDGET = "20MB"


def create_freeride_trial(
    path: Path, min_count: int, miner: str = "fpgrowth", **options: Any
) -> Trial:
    run = partial(freeride.run, miner, scipy.sparse.load_npz(path), min_count=min_count)
    freeride.run(miner, [[1]], min_count=1).to_arrow()  # Keeps imports out of the timing.
    if options.get("count_only"):
        return Trial(partial(run, **options), len)
    return Trial(lambda: run(**options).to_arrow(), len)


def create_rusket_trial(path: Path, min_count: int) -> Trial:
    import pandas  # noqa: F401
    import rusket

    matrix = scipy.sparse.load_npz(path)
    options = {"min_support": (min_count - 0.5) / matrix.shape[0], "use_colnames": False}
    return Trial(partial(rusket.mine, matrix, method="fpgrowth", **options), len)


def create_pyfim_trial(
    method: str, path: Path, min_count: int, target: str = "frequent", count_only: bool = False
) -> Trial:
    import fim

    matrix = scipy.sparse.load_npz(path)
    items = np.arange(matrix.shape[1]).astype(object)[matrix.indices].tolist()
    baskets = [items[first:last] for first, last in pairwise(matrix.indptr.tolist())]
    # It leaves out the sets that are in every basket.
    omitted = 2 ** int(np.count_nonzero(np.bincount(matrix.indices) == len(baskets))) - 1
    omitted = {"frequent": omitted, "closed": min(omitted, 1), "maximal": 0}[target]
    run = partial(
        partial(fim.fpgrowth, algo="c") if method == "fpgrowth" else getattr(fim, method),
        baskets,
        target="s" if target == "frequent" else target,
        supp=-min_count,
        report="#" if count_only else "a",
    )
    return Trial(
        run, lambda itemsets: omitted + (sum(itemsets.values()) if count_only else len(itemsets))
    )


def select_pyfim_methods(name: str, min_count: int, options: dict[str, Any]) -> list[str]:
    """Return the methods that can be the fastest peer on this workload."""
    if (name, min_count) == SHAPES[0]:
        return []  # Reading the lists takes it far longer than rusket needs in all.
    # On dense data its Eclat is far slower than its FP-growth at closed and maximal sets.
    dense_and_condensed = "target" in options and (name, min_count) not in SPARSE
    return ["fpgrowth"] if dense_and_condensed else ["fpgrowth", "eclat"]


def compare_with_peers(table: str, filters: Sequence[str]) -> None:
    options, workloads = TABLES[table]
    workloads = [each for each in workloads if is_selected(f"{table} {each[0]} {each[1]}", filters)]
    if not workloads:
        return
    times = ["pyfim s", "freeride s", "Speed-up", "With AVX2"]
    memory = ["Peer MB", "freeride MB", "Less memory"]
    report = MarkdownTable(table, "Data", "Min count", "Itemsets", "rusket s", *times, *memory)
    for name, min_count in workloads:
        job = get_matrix_file(name), min_count
        implementations = {"freeride": partial(create_freeride_trial, *job, **options)}
        for method in select_pyfim_methods(name, min_count, options):
            implementations[method] = partial(create_pyfim_trial, method, *job, **options)
        if not options:
            implementations["rusket"] = partial(create_rusket_trial, *job)
        peers = compare_implementations(implementations)
        freeride_result = peers.pop("freeride")
        fastest = min(peers.values(), key=lambda peer: peer.seconds)
        report.add_row(
            *(name, min_count, freeride_result.summary),
            peers["rusket"].seconds if "rusket" in peers else "",
            min((each.seconds for peer, each in peers.items() if peer != "rusket"), default=""),
            freeride_result.seconds,
            Ratio(fastest.seconds / freeride_result.seconds),
            measure_avx2_speedup(implementations["freeride"], fastest.seconds),
            *(
                fastest.megabytes,
                freeride_result.megabytes,
                Ratio(fastest.megabytes / freeride_result.megabytes),
            ),
        )
    report.close()


def compare_representations(filters: Sequence[str]) -> None:
    """The filter `fp-tree` selects all rows, which take under a minute."""
    workloads = [
        each for each in TREE_WORKLOADS if is_selected(f"fp-tree {each[1]} {each[2]}", filters)
    ]
    if not workloads:
        return
    times = "fim.fpgrowth s", "fp-tree s", "vertical s", "fp-tree speed-up"
    report = MarkdownTable("fp-tree", "Result", "Data", "Min count", "Itemsets", *times)
    for table, name, min_count in workloads:
        job, (options, _) = (get_matrix_file(name), min_count), TABLES[table]
        implementations = {"pyfim": partial(create_pyfim_trial, "fpgrowth", *job, **options)}
        for representation in "fp-tree", "vertical":
            implementations[representation] = partial(
                create_freeride_trial, *job, representation=representation, **options
            )
        peer, tree, vertical = compare_implementations(implementations).values()
        seconds = peer.seconds, tree.seconds, vertical.seconds
        report.add_row(
            table, name, min_count, tree.summary, *seconds, Ratio(peer.seconds / tree.seconds)
        )
    report.close()


def benchmark_scaling(filters: Sequence[str]) -> None:
    searches = [each for each in LONG_SEARCHES if is_selected(f"scaling {each[0]}", filters)]
    if not searches:
        return
    columns = "One thread s", "Threads", "Ranks", "Two jobs"
    report = MarkdownTable("scaling", "Data", "Min count", "Target", *columns)
    for name, min_count, target in searches:
        path = get_real_data_path("baskets", f"{name}.xz")
        job = ["fpgrowth", path, "--min-count", min_count, "--target", target, "--count-only"]
        report.add_row(name, min_count, target, *measure_speedups(job))
    report.close()


def benchmark_memory_budget(filters: Sequence[str]) -> None:
    """Conditional bases that exceed the budget. Their rows may come in another order."""
    targets = [each for each in ("frequent", "closed") if is_selected(f"budget {each}", filters)]
    if not targets:
        return
    columns = (
        "Target",
        "Ample CPU s",
        "Budget CPU s",
        "Slowdown",
        "Ample MB",
        "Budget MB",
        "Spilled MB",
    )
    report = MarkdownTable(f"200 MB of baskets with common items, --memory {BUDGET}", *columns)
    for target in targets:
        job = ["fpgrowth", get_common_items_file(), "--min-support", 0.001, "--target", target]
        runs = [
            jobs.run_command([*job, "--count-only", *each]) for each in ([], ["--memory", BUDGET])
        ]
        jobs.check_same_results(runs)
        ample, small = (run.stats for run in runs)
        seconds = [stats["by_rank"][0]["work_seconds"] for stats in (ample, small)]
        sizes = ample["peak_memory"], small["peak_memory"], small["bytes_spilled"]
        report.add_row(
            target, *seconds, Ratio(seconds[1] / seconds[0]), *(n // 10**6 for n in sizes)
        )


def main(filters: Sequence[str]) -> None:
    for table in TABLES:
        compare_with_peers(table, filters)
    compare_representations(filters)
    benchmark_scaling(filters)
    benchmark_memory_budget(filters)
