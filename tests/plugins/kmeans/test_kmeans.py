import math

import numpy as np
import pyarrow as pa
import pytest
from support.distances import (
    compute_squared_distances,
    create_row_generator,
    parametrize_distribution,
)

import freeride
from freeride import InputError, ResourceError, UsageError
from freeride.reduction.arrays import STRATEGIES


def run_kmeans(rows, **options):
    return freeride.run("kmeans", rows, **options)


def generate_blobs(row_count, width, clusters, dtype=float):
    random = np.random.default_rng(3)
    centers = random.random((clusters, width)) * 100
    return (centers[np.arange(row_count) % clusters] + random.random((row_count, width))).astype(
        dtype
    )


def get_bytes(clusters):
    return clusters.centers.tobytes(), clusters.sizes.tobytes(), clusters.inertia


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("width", "k"), [(1, 3), (3, 7), (12, 5), (2, 300), (37, 45)])
@pytest.mark.parametrize("chunk_rows", [None, 151])
def test_matches_naive_lloyd(dtype, width, k, chunk_rows):
    rows = np.random.default_rng(4).random((2000, width)).astype(dtype)
    centers = rows[:k]
    for _ in range(8):
        labels = compute_squared_distances(rows, centers).argmin(1)
        centers = np.array([rows[labels == each].mean(0, float) for each in range(k)])
    result = run_kmeans(rows, init=rows[:k], max_passes=8, tolerance=0, chunk_rows=chunk_rows)
    np.testing.assert_allclose(result.centers, centers, rtol=1e-13)
    distances = compute_squared_distances(rows, result.centers)
    assert np.array_equal(result.predict(rows), distances.argmin(1))
    assert np.array_equal(result.sizes, np.bincount(distances.argmin(1)))
    assert result.inertia == pytest.approx(distances.min(1).sum(), rel=1e-13)


@parametrize_distribution
def test_difficult_rows_are_assigned_to_nearest_centers(distribution):
    generate_rows = create_row_generator(distribution)
    rows = generate_rows(600, 30)
    result = run_kmeans(rows, k=50, max_passes=6, chunk_rows=60)
    labels = compute_squared_distances(rows, result.centers).argmin(1)
    assert np.array_equal(result.sizes, np.bincount(labels, minlength=50))


@pytest.mark.parametrize("tolerance", [1e-2, 1e-4, 0])
@pytest.mark.parametrize("chunk_rows", [None, 151])
def test_stopping_rule_matches_scikit_learn(tolerance, chunk_rows):
    from sklearn.cluster import KMeans

    rows = np.random.default_rng(5).random((3000, 4))
    expected = KMeans(6, init=rows[:6], tol=tolerance).fit(rows)
    actual = run_kmeans(rows, init=rows[:6], tolerance=tolerance, chunk_rows=chunk_rows)
    assert (actual.passes, actual.converged) == (expected.n_iter_, True)
    np.testing.assert_allclose(actual.centers, expected.cluster_centers_)


@pytest.mark.parametrize(
    ("rows", "k"),
    [(np.arange(10_000) * 0.1, 3), (generate_blobs(12_000, 40, 25), 40)],
    ids=["line", "blobs"],
)
def test_result_is_independent_of_threads_strategy_and_budget(rows, k):
    common = {"k": k, "chunk_rows": 700, "max_passes": 8}
    expected = get_bytes(run_kmeans(rows, threads=1, **common))
    for options in [{"memory": "1MB"}, *({"strategy": each} for each in STRATEGIES)]:
        assert get_bytes(run_kmeans(rows, threads=3, **common, **options)) == expected


@pytest.mark.mpi
def test_result_is_independent_of_ranks(comm):
    for rows, k in [
        (np.arange(10_000) * 0.1, 3),
        (generate_blobs(9000, 40, 25), 40),
        (np.ones(9), 2),
    ]:
        serial, parallel = (
            run_kmeans(rows, k=k, chunk_rows=300, comm=each) for each in (None, comm)
        )
        assert get_bytes(parallel) == get_bytes(serial)
        assert np.array_equal(parallel.predict(rows, comm=comm), serial.predict(rows))


@pytest.mark.mpi
def test_rank_without_rows(comm):
    local_rows = np.full((10 * comm.rank, 2), float(comm.rank))
    result = run_kmeans(freeride.local(local_rows), init=[[1.0, 1.0]], comm=comm)
    assert result.sizes.tolist() == [10 * sum(range(comm.size))]


def test_large_offset_loses_no_precision():
    rows = 1e15 + np.random.default_rng(6).integers(100, size=200_000)
    mean = math.fsum(rows) / len(rows)
    assert abs(run_kmeans(rows, k=1).centers[0, 0] - mean) <= 2 * np.spacing(mean)


@pytest.mark.parametrize("seed", range(3))
def test_seeding_finds_every_separated_cluster(seed):
    result = run_kmeans(generate_blobs(6000, 8, 60), k=60, seed=seed, max_passes=0)
    assert result.sizes.tolist() == [100] * 60


@pytest.mark.parametrize("seed", range(3))
def test_seeding_finds_small_clusters_beside_large_distant_ones(seed):
    sizes = [20_000, 20_000, 3000, 3000, 3, 2, 1]
    offsets = np.repeat([0, 10, 1e9, -1e6, 1000, -1000, 3000], sizes)
    rows = offsets[:, None] + np.random.default_rng(seed).random((len(offsets), 8))
    result = run_kmeans(rows, k=len(sizes), seed=seed, max_passes=0)
    assert sorted(result.sizes) == sorted(sizes)


def test_seeding_inertia_matches_scikit_learn():
    from sklearn.cluster import kmeans_plusplus

    rows = np.exp(np.random.default_rng(7).normal(size=(30_000, 8)))
    actual, expected = (
        sum(run_kmeans(rows, max_passes=0, **get_options(seed)).inertia for seed in range(3))
        for get_options in (
            lambda seed: {"k": 40, "seed": seed},
            lambda seed: {"init": kmeans_plusplus(rows, 40, random_state=seed)[0]},
        )
    )
    assert actual < 1.03 * expected


@pytest.mark.parametrize(("clusters", "scan_count"), [(1, 1), (20, 2)])
def test_seeding_takes_one_or_two_scans_and_tolerance_none(clusters, scan_count):
    result = run_kmeans(generate_blobs(20_000, 32, clusters), k=20, max_passes=1)
    titles = [each.title for each in result.stats.by_pass]
    assert titles == ["take rows", *["draw centers"] * scan_count, "move centers", "inertia"]


@pytest.mark.parametrize("row_count", [2000, 80_000])
def test_seeding_depends_on_seed_but_not_on_chunks_or_budget(row_count):
    rows = generate_blobs(row_count, 3, 4)
    first, rechunked, other = (
        run_kmeans(rows, k=9, max_passes=0, **options).centers
        for options in ({}, {"chunk_rows": row_count // 26, "memory": "1MB"}, {"seed": 1})
    )
    assert np.array_equal(first, rechunked)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("pass_overhead", [1, 10**12])
@pytest.mark.parametrize("row_count", [2000, 80_000])
def test_seeding_is_independent_of_speed_tuning(monkeypatch, row_count, pass_overhead):
    rows = generate_blobs(row_count, 3, 4)
    expected = run_kmeans(rows, k=9, max_passes=0).centers
    monkeypatch.setattr("freeride_plugins.kmeans.assignment.PASS_OVERHEAD", pass_overhead)
    assert np.array_equal(run_kmeans(rows, k=9, max_passes=0).centers, expected)


@pytest.mark.parametrize("repeats", [500, 9000])
def test_seeding_finds_rare_rows_among_duplicates(repeats):
    rows = np.concatenate([np.repeat(64.0 ** np.arange(12), repeats), [0.5]])
    assert run_kmeans(rows, k=13, max_passes=0).inertia == 0
    assert np.count_nonzero(run_kmeans(rows, k=15, max_passes=0).sizes) == 13


def test_distant_initial_centers_do_not_inflate_tolerance():
    rows = np.random.default_rng(8).random((3000, 2))
    near, far = (run_kmeans(rows, init=[[x, 0], [2 * x, 0], [3 * x, 0]]) for x in (10, 1e14))
    assert far.passes >= near.passes > 5


def test_empty_clusters_take_the_farthest_rows():
    result = run_kmeans(np.array([0.0, 1, 10, 11, 50]), init=np.array([5.0, 1000, 5]))
    assert sorted(result.centers.ravel()) == [0.5, 10.5, 50]


def test_too_few_distinct_rows_stop_early_with_note():
    result = run_kmeans(np.repeat([0.1, 0.7], [3, 49]), k=4, tolerance=0)
    assert sorted(result.sizes) == [0, 0, 3, 49]
    assert result.passes < 5
    assert "too few distinct rows" in result.notes[-1]


@pytest.mark.parametrize("suffix", [".parquet", ".arrow"])
def test_saved_clusters_predict_by_column_name_and_restart(tmp_path, suffix):
    table = pa.table({"size": [0.0, 1, 10, 11], "y": [5, 5, 7, 7]})
    result = run_kmeans(table, k=2)
    result.save(path := tmp_path / f"clusters{suffix}")
    loaded = freeride.load(path)
    assert get_bytes(loaded) == get_bytes(result)
    assert loaded.to_arrow().column_names == ["cluster", "size_", "inertia", "size", "y"]
    assert np.array_equal(loaded.predict(table.select(["y", "size"])), result.predict(table))
    assert get_bytes(run_kmeans(table, init=path)) == get_bytes(result)
    assert loaded.predict(np.empty((0, 2))).shape == (0,)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("width", [2, 9])
def test_invalid_value_is_located(dtype, value, width):
    valid_rows = generate_blobs(500, width, 3, dtype)
    rows = valid_rows.copy()
    rows[333, 1] = value
    for run in (
        lambda: run_kmeans(rows, k=3),
        lambda: run_kmeans(rows, init=valid_rows[:1], chunk_rows=50),
        lambda: run_kmeans(rows, init=valid_rows[:1]),
        lambda: run_kmeans(valid_rows, init=rows),
        lambda: run_kmeans(valid_rows, k=3).predict(rows),
    ):
        with pytest.raises(InputError, match=r"Row 334 of .*, column '2'"):
            run()


@pytest.mark.parametrize(
    ("rows", "options", "error", "message"),
    [
        (np.ones(3), {"k": 4}, UsageError, "4 clusters of 3 rows"),
        (np.ones(3), {"k": 0}, UsageError, "--k"),
        (np.ones(3), {"tolerance": math.nan}, UsageError, "--tolerance"),
        (np.ones(3), {"max_passes": -1}, UsageError, "--max-passes"),
        (np.ones(3), {"k": 2, "init": np.ones(3)}, UsageError, "holds 3 centers"),
        (np.ones(3), {"init": "random"}, UsageError, r"kmeans\+\+"),
        (np.ones(3), {"init": np.ones((1, 2))}, InputError, "--init: .*2 columns"),
        (np.ones((0, 2)), {}, InputError, "no rows"),
        (np.array([1, 1e200]), {"k": 1}, InputError, r"1e\+200"),
        (pa.table({"x": [1, 2], "name": ["a", "b"]}), {"k": 1}, InputError, "name"),
        (np.broadcast_to(0.0, (9000, 1000)), {"k": 1000, "memory": "1MB"}, ResourceError, "--init"),
        (pa.table({"x": [1, None]}), {"k": 1}, InputError, "missing"),
    ],
)
def test_invalid_input_is_rejected(rows, options, error, message):
    with pytest.raises(error, match=message):
        run_kmeans(rows, **options)


@pytest.mark.parametrize(
    ("values", "first"),
    [([0] * 5 + [1] * 5 + [2] * 5, [0, 0, 0]), ([1, 2, 8, 9], [-2, 5, 12])],
    ids=["refilled with equal rows", "emptied by the last move"],
)
def test_tolerance_leaves_no_cluster_empty(values, first):
    # Beside the far row, every move among the others is within the tolerance.
    result = freeride.run("kmeans", np.array([*values, 1e6]), init=np.array([*first, 1e6]))
    assert result.converged
    assert result.sizes.all()


@pytest.mark.parametrize("dtype", ["f4", "f8", ">f8", "i8"])
def test_small_prediction_matches_full_run(dtype):
    result = run_kmeans(rows := generate_blobs(300, 5, 4, float), k=4)
    rows = np.asfortranarray(rows.astype(dtype))[::2]
    expected = compute_squared_distances(rows, result.centers).argmin(1)
    for labels in result.predict(rows), result.predict(rows, threads=1):
        assert (labels.dtype, labels.tolist()) == (np.int32, expected.tolist())


def test_small_frame_is_predicted_by_column_name():
    pd = pytest.importorskip("pandas")
    result = run_kmeans(
        pd.DataFrame({"x": [0.0, 9.0], "y": [9, 0]}), init=np.array([[0, 9], [9, 0]])
    )
    new_rows = pd.DataFrame({"x": [8.0, 1.0, 1.0], "y": [1, 8, 7]})
    assert (
        result.predict(new_rows).tolist()
        == result.predict(new_rows[["y", "x"]]).tolist()
        == [1, 0, 0]
    )
    with pytest.raises(InputError, match=r"column .?x"):
        result.predict(new_rows.assign(x=np.nan))
