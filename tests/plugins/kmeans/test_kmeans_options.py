"""Standardization, restarts and the selection of k."""

import numpy as np
import pytest
from support.distances import compute_squared_distances, standardize

import freeride
from freeride import ResourceError, UsageError
from freeride.testing import check_plugin

RANDOM = np.random.default_rng(0)
# Three groups differ in the first column. The second is noise on a larger scale.
GROUPS = np.arange(300) % 3
ROWS = np.column_stack([GROUPS + RANDOM.normal(size=300) / 50, RANDOM.normal(size=300) * 1e4])
UNIFORM_ROWS = RANDOM.random((300, 3))
ALL_OPTIONS = {"standardize": True, "restarts": 2, "max_k": 3, "max_passes": 3}


def run_kmeans(rows, **options):
    return freeride.run("kmeans", rows, **options)


def compute_naive_silhouette(rows, labels):
    distances, coefficients = np.sqrt(compute_squared_distances(rows, rows)), []
    for row, label in zip(distances, labels, strict=True):
        own_distances = row[labels == label]
        if len(own_distances) == 1:
            coefficients.append(0)
            continue
        cohesion = own_distances.sum() / (len(own_distances) - 1)
        separation = min(row[labels == other].mean() for other in set(labels) - {label})
        coefficients.append((separation - cohesion) / max(cohesion, separation))
    return np.mean(coefficients)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("chunk_rows", [None, 23])
def test_standardize_matches_naive_lloyd(dtype, chunk_rows):
    rows = np.column_stack([ROWS, np.full(300, 7)]).astype(dtype)
    z_scores, centers = standardize(rows, rows), rows[:4]
    for _ in range(5):
        labels = compute_squared_distances(z_scores, standardize(centers, rows)).argmin(1)
        centers = np.array([rows[labels == label].mean(0, float) for label in range(4)])
    options = {"max_passes": 5, "tolerance": 0, "chunk_rows": chunk_rows}
    clusters = run_kmeans(rows, init=rows[:4], standardize=True, **options)
    distances = compute_squared_distances(z_scores, standardize(centers, rows))
    np.testing.assert_allclose(clusters.centers, centers, atol=1e-12)
    np.testing.assert_allclose(clusters.means, rows.mean(0, float))
    assert clusters.inertia == pytest.approx(distances.min(1).sum())
    assert np.array_equal(clusters.predict(rows), distances.argmin(1))


@pytest.mark.parametrize("suffix", [".parquet", ".arrow"])
def test_saved_model_standardizes_new_rows(tmp_path, suffix):
    clusters = run_kmeans(ROWS, k=3, standardize=True)
    clusters.save(path := tmp_path / f"clusters{suffix}")
    new_rows = ROWS[:40] * [0.5, 2]
    distances = compute_squared_distances(
        standardize(new_rows, ROWS), standardize(clusters.centers, ROWS)
    )
    table = freeride.run(freeride.load(path).predictor(), new_rows).to_arrow()
    assert table["prediction"].to_pylist() == distances.argmin(1).tolist()
    np.testing.assert_allclose(table["distance"], np.sqrt(distances.min(1)))


def test_standardized_sizes_match_predictions_despite_ties():
    rows = np.random.default_rng(1).integers(5, size=(500, 2)) * [0.1, 300] + [1e6, 0]
    for seed in range(5):
        clusters = run_kmeans(rows, k=6, standardize=True, max_passes=0, seed=seed)
        assert np.array_equal(np.bincount(clusters.predict(rows)), clusters.sizes)


def test_restarts_keep_the_lowest_inertia():
    runs = [run_kmeans(UNIFORM_ROWS, k=9, seed=seed) for seed in range(1, 11)]
    expected = min(runs, key=lambda clusters: clusters.inertia)
    assert expected not in (runs[0], runs[-1])
    assert run_kmeans(UNIFORM_ROWS, k=9, seed=1, restarts=10).to_arrow() == expected.to_arrow()


def test_scores_match_separate_runs(tmp_path):
    rows = np.concatenate([UNIFORM_ROWS, [[9, 9, 9]]])  # The last row is a cluster of its own.
    run_kmeans(rows, k=3, max_k=5).save(path := tmp_path / "clusters.parquet")
    scores = freeride.load(path).scores
    assert [score["k"] for score in scores] == [3, 4, 5]
    for score in scores:
        clusters = run_kmeans(rows, k=score["k"])
        assert score["inertia"] == clusters.inertia
        expected = compute_naive_silhouette(rows, clusters.predict(rows))
        assert score["silhouette"] == pytest.approx(expected)


def test_sampled_silhouette_selects_the_true_k():
    rows = ROWS * [1, 1e-6]
    clusters = run_kmeans(rows, max_k=6, silhouette_rows=60, seed=4)
    assert clusters.sizes.tolist() == [100] * 3
    sample = rows[np.random.default_rng(4).choice(300, 60, replace=False)]
    expected = compute_naive_silhouette(sample, clusters.predict(sample))
    assert clusters.scores[1]["silhouette"] == pytest.approx(expected)


def test_identical_rows_have_silhouette_zero():
    clusters = run_kmeans(np.ones((5, 2)), max_k=3, standardize=True)
    assert [score["silhouette"] for score in clusters.scores] == [0, 0]
    assert clusters.centers.tolist() == [[1, 1]] * 2


def test_options_are_independent_of_resources():
    check_plugin("kmeans", ROWS[:150], chunk_rows=15, standardize=True, max_k=2, max_passes=1)


@pytest.mark.mpi
def test_options_are_independent_of_ranks(comm):
    serial, parallel = (
        run_kmeans(ROWS, chunk_rows=30, comm=each, **ALL_OPTIONS) for each in (None, comm)
    )
    assert (parallel.to_arrow(), parallel.metadata) == (serial.to_arrow(), serial.metadata)


def test_checkpoint_replays_every_pass(tmp_path):
    first, second = (
        run_kmeans(ROWS, chunk_rows=30, checkpoint=tmp_path, **ALL_OPTIONS) for _ in range(2)
    )
    assert second.stats.passes_resumed == first.stats.passes
    assert (second.to_arrow(), second.metadata) == (first.to_arrow(), first.metadata)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"restarts": 0}, "--restarts must be"),
        ({"restarts": 2, "init": ROWS[:2]}, "remove --init"),
        ({"max_k": 3, "init": ROWS[:2]}, "remove --init"),
        ({"max_k": 3, "k": 1}, "they are 1 and 3"),
        ({"max_k": 3, "k": 4}, "they are 4 and 3"),
        ({"max_k": 301}, "Change --max-k"),
        ({"silhouette_rows": 0}, "--silhouette-rows must be"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(UsageError, match=message):
        run_kmeans(ROWS, **options)


def test_silhouette_sample_must_fit_in_memory():
    with pytest.raises(ResourceError, match="--silhouette-rows"):
        run_kmeans(np.zeros(10**5), max_k=2, silhouette_rows=10**5, memory="1MB")
