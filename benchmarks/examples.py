"""The plugins in examples/plugins beside the same jobs in Dask, with its threaded scheduler."""

from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import freeride
from benchmarks.harness import MarkdownTable, Ratio, get_cached_input, is_selected, measure
from benchmarks.measurement import Trial
from freeride.driver.plugins import load_plugin

EXAMPLES = Path(__file__).parents[1] / "examples" / "plugins"
ROW_COUNT, WIDTH, CLASS_COUNT = 2_000_000, 32, 10
GROUP_ROW_COUNT, KEY_COUNT = 5_000_000, 200_000
NODE_COUNT, EDGE_COUNT, DAMPING, TOLERANCE = 500_000, 5_000_000, 0.85, 1e-8
#: Dask gets the faster of these partition counts.
PARTITION_COUNTS = (4, 32)


def generate_rows() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return features, classes and positive numbers that serve as weights and as targets."""
    generator = np.random.default_rng(0)
    rows = generator.integers(0, 8, (ROW_COUNT, WIDTH), np.uint8).astype(float)
    return rows, generator.integers(0, CLASS_COUNT, ROW_COUNT), generator.random(ROW_COUNT)


def create_dask_arrays(partition_count: int, *arrays: np.ndarray) -> list[Any]:
    import dask.array as da

    return [
        da.from_array(array, {0: len(array) // partition_count, 1: -1}, name=False)
        if array.ndim == 2
        else da.from_array(array, len(array) // partition_count, name=False)
        for array in arrays
    ]


def create_naive_bayes_trial(partition_count: int | None) -> Trial:
    rows, classes, _ = generate_rows()
    if partition_count is None:
        run = partial(freeride.run, EXAMPLES / "naive_bayes.py", rows, label=classes)
        return Trial(run, lambda model: model.log_rates)
    import dask

    values, labels = create_dask_arrays(partition_count, rows, classes)

    def fit_model() -> np.ndarray:
        one_hot = (labels[:, None] == np.arange(CLASS_COUNT)).astype(float)
        counts, _ = dask.compute(one_hot.T @ values, one_hot.sum(0))
        return np.log((counts + 1) / (counts + 1).sum(1, keepdims=True))

    return Trial(fit_model, np.asarray)


def create_least_squares_trial(partition_count: int | None) -> Trial:
    rows, classes, weights = generate_rows()
    targets = rows[:, 0] + classes
    if partition_count is None:
        options = {"label": targets, "weight": weights}
        run = partial(freeride.run, EXAMPLES / "least_squares.py", rows, **options)
        return Trial(run, lambda model: model.coefficients)
    import dask

    values, labels, row_weights = create_dask_arrays(partition_count, rows, targets, weights)

    def fit_model() -> np.ndarray:
        weighted = values.T * row_weights
        return np.linalg.solve(*dask.compute(weighted @ values, weighted @ labels))

    return Trial(fit_model, np.asarray)


def write_groups(path: Path) -> None:
    generator = np.random.default_rng(0)
    keys = pa.array([f"customer {index}" for index in range(KEY_COUNT)])
    indexes = generator.integers(0, KEY_COUNT, GROUP_ROW_COUNT)
    table = pa.table({"key": keys.take(indexes), "amount": generator.random(GROUP_ROW_COUNT)})
    pq.write_table(table, path, row_group_size=GROUP_ROW_COUNT // max(PARTITION_COUNTS))


def create_group_by_trial(partition_count: int | None) -> Trial:
    path = get_cached_input("groups.parquet", write_groups)
    if partition_count is None:
        return Trial(
            lambda: freeride.run(EXAMPLES / "group_by.py", path, label="key").to_arrow(),
            lambda table: np.sort(table["value"].to_numpy()),
        )
    import dask.dataframe as dd

    def sum_groups() -> Any:
        frame = dd.read_parquet(path, split_row_groups=max(PARTITION_COUNTS) // partition_count)
        return frame.groupby("key", sort=True)["amount"].sum().compute()

    return Trial(sum_groups, lambda sums: np.sort(sums.to_numpy()))


def create_pagerank_trial(partition_count: int | None) -> Trial:
    edges = np.random.default_rng(0).integers(0, NODE_COUNT, (EDGE_COUNT, 2))
    if partition_count is None:
        # One import, so that numba compiles the kernel once.
        plugin = load_plugin(EXAMPLES / "pagerank.py")
        run = partial(freeride.run, plugin, edges.astype(float), tolerance=TOLERANCE)
        return Trial(run, lambda result: result["rank"])
    import dask.array as da

    sources, targets = create_dask_arrays(partition_count, *edges.T.copy())

    def compute_ranks() -> np.ndarray:
        degrees = np.maximum(da.bincount(sources, minlength=NODE_COUNT).compute(), 1)
        ranks, change = np.full(NODE_COUNT, 1 / NODE_COUNT), 1.0
        while change >= TOLERANCE:
            weights = sources.map_blocks((ranks / degrees).take, dtype=float)
            followed = DAMPING * da.bincount(targets, weights, NODE_COUNT).compute()
            previous, ranks = ranks, followed + (1 - followed.sum()) / NODE_COUNT
            change = np.abs(ranks - previous).sum()
        return ranks

    return Trial(compute_ranks, np.asarray)


JOBS = {
    "naive Bayes, 2M x 32 in memory": create_naive_bayes_trial,
    "weighted least squares, 2M x 32 in memory": create_least_squares_trial,
    "group-by, 5M rows and 200k text keys in Parquet": create_group_by_trial,
    "PageRank, 5M edges and 500k nodes in memory": create_pagerank_trial,
}


def main(filters: Sequence[str]) -> None:
    columns = "Job", "freeride", "Dask", "Speed-up", "freeride MB", "Dask MB"
    table = MarkdownTable("Seconds and peak memory", *columns)
    for name, create_trial in JOBS.items():
        is_runnable = create_trial is not create_pagerank_trial or find_spec("numba")
        if is_selected(name, filters) and is_runnable:
            own = measure(partial(create_trial, None))
            # BLAS threads would compete with those of Dask.
            peers = [
                measure(partial(create_trial, count), env={"OPENBLAS_NUM_THREADS": "1"})
                for count in PARTITION_COUNTS
            ]
            peer = min(peers, key=lambda measurement: measurement.seconds)
            np.testing.assert_allclose(own.summary, peer.summary, rtol=1e-6)
            speedup = Ratio(peer.seconds / own.seconds)
            table.add_row(name, own.seconds, peer.seconds, speedup, own.megabytes, peer.megabytes)
    table.close()
