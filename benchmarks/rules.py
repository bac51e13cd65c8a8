"""Rules against rusket and beyond memory, the mlxtend layer, the writers, and recommendations.

A row runs if its name, such as `rusket chess.dat` or `writers rules`, holds a filter.
"""

import lzma
import tempfile
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import scipy.sparse

import freeride
from benchmarks import jobs
from benchmarks.basket_inputs import get_matrix_file
from benchmarks.harness import (
    REPEATS,
    MarkdownTable,
    Ratio,
    compare_implementations,
    get_real_data_path,
    is_selected,
    measure_avx2_speedup,
    time_alternately,
)
from benchmarks.measurement import Trial
from freeride_plugins.associations.rules.recommend import RecommendationIndex

RULES = [
    ("chess.dat", 2400, 0.9),
    ("mushroom.dat", 1800, 0.8),
    ("retail.dat", 10, 0.5),
    ("connect.dat", 63000, 0.98),
    ("T10I4D100K.dat", 50, 0.8),
    ("online-retail-baskets.csv", 60, 0.5),
    ("retail.dat", 500, 0.5),
]
MLXTEND = [
    ("groceries.csv", 10, 0.3),
    ("mushroom.dat", 2400, 0.8),
    ("chess.dat", 2800, 0.9),
    ("T10I4D100K.dat", 1000, 0.5),
]
RESULTS = {
    "itemsets": ("chess.dat", {"min_count": 1500}),
    "rules": ("retail.dat", {"min_count": 10, "target": "rules"}),
}
GROUP_COUNT, GROUP_SUPPORTS = 500, (0.02, 0.0115)
# The peers divide floats, and without this margin lose the rules that are at the threshold.
MARGIN = 1e-10


def create_freeride_trial(path: Path, min_count: int, confidence: float, method: str) -> Trial:
    import pandas  # noqa: F401

    options = {"target": "rules", "min_count": min_count, "min_confidence": confidence}
    freeride.run(
        "fpgrowth", [[1, 2]], target="rules"
    ).to_arrow()  # Keeps imports out of the timing.
    run = partial(freeride.run, "fpgrowth", scipy.sparse.load_npz(path), **options)
    return Trial(lambda: getattr(run(), method)(), len)


def create_rusket_trial(path: Path, min_count: int, confidence: float) -> Trial:
    import pandas  # noqa: F401
    import rusket

    matrix = scipy.sparse.load_npz(path)
    baskets = matrix.shape[0]

    def run() -> Any:
        support = (min_count - 0.5) / baskets
        itemsets = rusket.mine(matrix, min_support=support, method="fpgrowth", use_colnames=False)
        return rusket.association_rules(
            itemsets,
            num_itemsets=baskets,
            min_threshold=confidence - MARGIN,
            return_metrics=["support", "confidence", "lift"],
        )

    return Trial(run, len)


def create_frame_trial(module: str, path: Path, min_count: int, confidence: float) -> Trial:
    import pandas as pd

    library = import_module(module)
    frame = pd.DataFrame(scipy.sparse.load_npz(path).astype(bool).toarray()).rename(columns=str)

    def run() -> Any:
        itemsets = library.fpgrowth(frame, (min_count - 0.5) / len(frame), use_colnames=True)
        return library.association_rules(itemsets, len(frame), min_threshold=confidence - MARGIN)

    return Trial(run, len)


def compare_with_rusket(filters: Sequence[str]) -> None:
    workloads = [each for each in RULES if is_selected(f"rusket {each[0]}", filters)]
    if not workloads:
        return
    times = ["rusket s", "Arrow s", "To Arrow", "AVX2", "pandas s", "To pandas"]
    report = MarkdownTable(
        "Rules", "Data", "Min count", "Confidence", "Rules", *times, "rusket MB", "MB"
    )
    for name, *thresholds in workloads:
        job = get_matrix_file(name), *thresholds
        implementations = {
            method: partial(create_freeride_trial, *job, method)
            for method in ("to_arrow", "to_pandas")
        }
        arrow, pandas, peer = compare_implementations(
            implementations | {"rusket": partial(create_rusket_trial, *job)}
        ).values()
        report.add_row(
            *(name, *thresholds, peer.summary, peer.seconds, arrow.seconds),
            Ratio(peer.seconds / arrow.seconds),
            measure_avx2_speedup(implementations["to_arrow"], peer.seconds),
            *(pandas.seconds, Ratio(peer.seconds / pandas.seconds)),
            *(peer.megabytes, arrow.megabytes),
        )
    report.close()


def compare_with_mlxtend(filters: Sequence[str]) -> None:
    workloads = [each for each in MLXTEND if is_selected(f"mlxtend {each[0]}", filters)]
    if not workloads:
        return
    modules = "freeride_plugins.mlxtend", "mlxtend.frequent_patterns", "rusket"
    times = ["freeride s", "mlxtend s", "Against mlxtend", "rusket s", "Against rusket"]
    report = MarkdownTable("The mlxtend layer", "Data", "Min count", "Confidence", "Rules", *times)
    for name, *thresholds in workloads:
        job = get_matrix_file(name), *thresholds
        freeride_result, *peers = compare_implementations(
            {module: partial(create_frame_trial, module, *job) for module in modules}
        ).values()
        cells = [
            cell
            for peer in peers
            for cell in (peer.seconds, Ratio(peer.seconds / freeride_result.seconds))
        ]
        report.add_row(name, *thresholds, freeride_result.summary, freeride_result.seconds, *cells)
    report.close()


def benchmark_beyond_memory() -> None:
    path = get_real_data_path("baskets", "T10I4D100K.dat.xz")
    job = ["fpgrowth", path, "--min-count=3", "--target=rules", "--min-confidence=1"]
    job += ["--min-lift=20000", "--max-consequent-length=1"]
    runs = {size: jobs.run_command([*job, "--memory", size]) for size in ("8GB", "10MB")}
    jobs.check_same_results([*runs.values()])
    report = MarkdownTable("Beyond memory", "Budget", "Seconds", "Peak MB", "Spilled MB")
    for size, run in runs.items():
        sizes = (run.stats[name] // 10**6 for name in ("peak_memory", "bytes_spilled"))
        report.add_row(size, run.stats["seconds"], *sizes)


def mine_result(kind: str) -> Any:
    name, options = RESULTS[kind]
    return freeride.run("fpgrowth", get_real_data_path("baskets", f"{name}.xz"), **options)


def benchmark_writers(kind: str, directory: Path) -> None:
    """Each library has the rows in memory already, in the form that it writes the quickest."""
    import polars as pl
    import pyarrow as pa

    result, path = mine_result(kind), directory / "peer"
    table, sides = result.to_arrow(), pl.col(*result.sides)
    frame = result.to_polars().with_columns(sides.cast(pl.List(pl.String))).rechunk()

    def write_arrow() -> None:
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table)

    def write_joined(separator: str, columns: Any, **options: Any) -> None:
        frame.select(columns).with_columns(sides.list.join(separator)).write_csv(path, **options)

    plain = {"separator": " ", "quote_style": "never", "include_header": False}
    peers = {
        ".parquet": ("polars", partial(frame.write_parquet, path, compression="snappy")),
        ".arrow": ("pyarrow", write_arrow),
        ".csv": ("polars", partial(write_joined, "|", frame.columns)),
        ".jsonl": ("polars", partial(frame.write_ndjson, path)),
        ".dat": ("polars", partial(write_joined, " ", [*result.sides, "count"], **plain)),
        "pandas": ("pyarrow", frame.to_arrow().to_pandas),
    }

    def clear() -> None:
        """Replacing a file waits for the disk, which would dominate the timing."""
        for file in directory.iterdir():
            file.unlink()

    report = MarkdownTable(
        f"{len(result):,} {kind}", "To", "Peer", "Peer s", "freeride s", "Speed-up"
    )
    for name, (library, peer) in peers.items():
        write = (
            result.to_pandas if name == "pandas" else partial(result.save, directory / f"a{name}")
        )
        seconds_by_name = time_alternately(
            {"peer": peer, "freeride": write, "clear": clear}, REPEATS
        )
        report.add_row(
            name,
            library,
            seconds_by_name["peer"],
            seconds_by_name["freeride"],
            Ratio(seconds_by_name["peer"] / seconds_by_name["freeride"]),
        )


def benchmark_rule_usage(directory: Path) -> None:
    rules, saved = mine_result("rules"), directory / "rules.parquet"
    source = directory / "baskets.dat"
    source.write_bytes(lzma.decompress(get_real_data_path("baskets", "retail.dat.xz").read_bytes()))
    baskets = [line.split() for line in source.read_text().splitlines()]
    rules.save(saved)
    steps = {
        "`summary`": rules.summary,
        "`sort`": rules.sort,
        "Load `.parquet`, then `to_arrow`": lambda: freeride.load(saved).to_arrow(),
        "Build the index for `recommend`": lambda: RecommendationIndex(rules, "confidence"),
        "`recommend`, 1,000 calls": lambda: [rules.recommend(each) for each in baskets[:1000]],
        f"`predict`, {len(baskets):,} baskets": lambda: rules.predict(source).to_arrow(),
    }
    report = MarkdownTable(f"Using {len(rules):,} rules", "Step", "Seconds")
    for step, seconds in time_alternately(steps, REPEATS).items():
        report.add_row(step, seconds)


def benchmark_groups(directory: Path) -> None:
    """Compare `--group-by` on a sales log with one run on all baskets that has as many results."""
    lines = lzma.decompress(get_real_data_path("baskets", "retail.dat.xz").read_bytes())
    baskets = [line.split() for line in lines.decode().splitlines()]
    receipts = np.repeat(np.arange(len(baskets)), list(map(len, baskets)))
    items = [int(item) for basket in baskets for item in basket]
    source = directory / "sales.csv"
    log = pa.table({"receipt": receipts, "store": receipts % GROUP_COUNT, "item": items})
    pyarrow.csv.write_csv(log, source)
    arguments = ["fpgrowth", source, "--basket", "receipt", "--item", "item"]
    mine = partial(freeride.run, "fpgrowth", source, basket="receipt", item="item")
    report = MarkdownTable(
        f"{GROUP_COUNT} groups", "Itemsets", "Called as", "One run s", "Grouped s", "Ratio"
    )
    for support in GROUP_SUPPORTS:
        result_count = len(mine(group_by="store", min_support=support))
        min_count = mine(top_k=result_count).metadata["min_count"]
        grouped_arguments = [*arguments, "--group-by", "store", "--min-support", support]
        calls = {
            "Python": (
                lambda count=min_count: mine(min_count=count).to_arrow(),
                lambda support=support: mine(group_by="store", min_support=support).to_arrow(),
            ),
            "command": (
                partial(jobs.run_command, [*arguments, "--min-count", min_count]),
                partial(jobs.run_command, grouped_arguments),
            ),
        }
        for name, (whole, grouped) in calls.items():
            seconds = time_alternately({"whole": whole, "grouped": grouped}, REPEATS)
            ratio = Ratio(seconds["grouped"] / seconds["whole"])
            report.add_row(result_count, name, seconds["whole"], seconds["grouped"], ratio)


def main(filters: Sequence[str]) -> None:
    compare_with_rusket(filters)
    compare_with_mlxtend(filters)
    if is_selected("beyond", filters):
        benchmark_beyond_memory()
    with tempfile.TemporaryDirectory() as directory:
        for kind in RESULTS:
            if is_selected(f"writers {kind}", filters):
                benchmark_writers(kind, Path(directory))
        if is_selected("using", filters):
            benchmark_rule_usage(Path(directory))
        if is_selected("groups", filters):
            benchmark_groups(Path(directory))
