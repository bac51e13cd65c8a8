import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
from support.distances import (
    find_neighbours,
)

import freeride
from freeride import InputError, UsageError
from freeride_plugins.knn.planner import is_kd_tree_faster

# The row count, width, query count and options that select each search plan.
PLANS = {
    "scan the chunks": (4000, 9, 30, {}),
    "unsorted buffers": (4000, 9, 10, {"k": 50}),
    "scan loaded rows": (300, 9, 700, {}),
    "k-d tree of loaded rows": (300, 2, 700, {}),
    "batches": (500, 9, 1500, {"working_memory": "1MB"}),
}


def run_knn(rows, queries, **options):
    return freeride.run("knn", rows, queries=queries, **options)


def check_plan(plan, **run_options):
    row_count, width, query_count, options = PLANS[plan]
    random = np.random.default_rng(7)
    rows = random.integers(6, size=(row_count, width)).astype(np.float32)
    queries = random.integers(12, size=(query_count, width)) / 2 + 1e-9
    labels = random.integers(4, size=row_count)
    result = run_knn(rows, queries, label=labels * 10, chunk_rows=130, **options, **run_options)
    indices, distances = find_neighbours(rows, queries, options.get("k", 5))
    assert np.array_equal(result.indices, indices)
    assert np.array_equal(result.distances, distances)
    assert result.predictions.tolist() == [10 * np.bincount(v).argmax() for v in labels[indices]]
    assert result.to_arrow()["query"].to_pylist() == list(range(query_count))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("plan", PLANS)
def test_matches_brute_force(plan, threads):
    check_plan(plan, threads=threads)


@pytest.mark.mpi
@pytest.mark.parametrize("plan", PLANS)
def test_matches_brute_force_on_ranks(plan, comm):
    check_plan(plan, comm=comm)


def test_kd_tree_for_each_chunk():
    random = np.random.default_rng(8)
    rows, queries = random.random((250_000, 2)), random.random((4000, 2))
    result = run_knn(rows, queries, k=3)
    assert is_kd_tree_faster(len(rows) // 8, 2, len(queries))
    assert result.stats.by_pass[1].title == "search"
    assert np.array_equal(result.indices[:8], find_neighbours(rows, queries[:8], 3)[0])


def test_large_offset():
    result = run_knn(np.array([1e9, 1e9 + 3]), np.array([1e9 + 2]), k=2)
    assert result.indices.tolist() == [[1, 0]]
    assert result.distances.tolist() == [[1, 2]]


@pytest.mark.parametrize("suffix", [".parquet", ".arrow"])
def test_save_and_load(tmp_path, suffix):
    table = pa.table({"x": [0, 1, 9], "kind": ["low", "low", "high"], "y": [0, 0, 0]})
    run_knn(table, pa.table({"y": [0, 0], "x": [8, 1]}), k=1, label="kind").save(
        path := tmp_path / f"near{suffix}"
    )
    loaded = freeride.load(path)
    assert loaded.indices.tolist() == [[2], [1]]
    assert loaded.distances.tolist() == [[1], [0]]
    assert loaded.predictions.tolist() == ["high", "low"]


def test_no_queries():
    result = run_knn(np.ones((4, 2)), np.ones((0, 2)), k=3)
    assert (len(result), result.indices.shape, result.distances.shape) == (0, (0, 3), (0, 3))
    with pytest.raises(UsageError, match="--label"):
        _ = result.predictions


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
@pytest.mark.parametrize("plan", PLANS)
def test_invalid_value_is_located(plan, value):
    row_count, width, query_count, options = PLANS[plan]
    for array_index, source in enumerate(["the input", "--queries"]):
        arrays = np.ones((row_count, width)), np.ones((query_count, width))
        arrays[array_index][-1, 1] = value
        with pytest.raises(
            InputError, match=f"Row {len(arrays[array_index]):,} of {source}, column '2'"
        ):
            run_knn(*arrays, **options)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"queries": None}, UsageError, "--queries"),
        ({"k": 0}, UsageError, "at least 1"),
        ({"label": [1, 2, None, 1, 2, 1]}, InputError, "missing|no label"),
        ({"k": 7}, UsageError, "only 6 rows"),
        ({"queries": np.ones((1, 3))}, InputError, "--queries: .*3 columns"),
    ],
)
def test_invalid_input_is_rejected(options, error, message):
    with pytest.raises(error, match=message):
        run_knn(np.ones((6, 2)), **{"queries": np.ones((1, 2))} | options)


def test_input_is_cached_only_for_several_scans(tmp_path):
    rows = np.random.default_rng(0).random((100_000, 16))
    np.save(path := tmp_path / "rows.npy", rows)
    np.save(small_path := tmp_path / "few.npy", rows[:2000])
    stats = freeride.run(
        "knn", small_path, queries=rows[:500], working_memory="1MB", threads=1
    ).stats
    assert [each.title for each in stats.by_pass].count("search") > 1
    assert stats.bytes_read < 2 * rows[:2000].nbytes
    tracemalloc.start()
    freeride.run("knn", path, queries=rows[:2], threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.8 * rows.nbytes
