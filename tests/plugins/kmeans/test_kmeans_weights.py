"""`kmeans --weight`."""

import numpy as np
import pyarrow as pa
import pytest

import freeride
from freeride.testing import check_plugin
from freeride_plugins.kmeans import assignment, seeding
from freeride_plugins.kmeans.kernels.weighted import sum_weighted_rows

_generator = np.random.default_rng(3)
ROWS = _generator.normal(size=(240, 3)) + 9 * (np.arange(240) % 4)[:, None]
WEIGHTS = _generator.integers(0, 5, len(ROWS))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_kernel_matches_numpy(dtype):
    values, labels = ROWS.astype(dtype), np.arange(len(ROWS), dtype=np.int32) % 5
    sums, sizes = sum_weighted_rows(values, labels, WEIGHTS / 3, 6)
    memberships = (labels == np.arange(6)[:, None]) * WEIGHTS / 3
    np.testing.assert_allclose(sums, memberships @ values, rtol=1e-13)
    np.testing.assert_allclose(sizes, memberships.sum(1), rtol=1e-13)


@pytest.mark.parametrize(
    "options",
    [{}, {"chunk_rows": 16}, {"standardize": True, "chunk_rows": 16}, {"max_passes": 0}],
    ids=str,
)
def test_integer_weights_equal_repeated_rows(options):
    weighted = freeride.run("kmeans", ROWS, k=6, weight=WEIGHTS, **options)
    expected = freeride.run("kmeans", ROWS.repeat(WEIGHTS, 0), k=6, **options)
    assert weighted.passes == expected.passes
    assert weighted.weights.tolist() == expected.sizes.tolist()
    assert weighted.sizes.tolist() == np.bincount(weighted.predict(ROWS), minlength=6).tolist()
    for name in ("centers", "inertias", "standard_deviations"):
        np.testing.assert_allclose(getattr(weighted, name), getattr(expected, name), rtol=1e-10)


def test_empty_cluster_never_moves_to_a_row_without_weight():
    rows, initial = np.array([[0.0], [1], [4], [100]]), np.array([[0.0], [-50]])
    clusters = freeride.run("kmeans", rows, init=initial, weight=[1, 1, 1, 0])
    assert clusters.centers.tolist() == [[0.5], [4]]


def test_sampled_seeding_follows_the_weights_on_any_threads_and_ranks(monkeypatch):
    monkeypatch.setattr(seeding, "MIN_SAMPLED_SIZE", 0)
    monkeypatch.setattr(assignment, "PASS_OVERHEAD", 1)
    rows = np.concatenate([ROWS, ROWS + 1000])
    weights = np.concatenate([WEIGHTS * 1e-9, 0 * WEIGHTS])
    clusters = check_plugin("kmeans", rows, k=4, weight=weights)
    expected = [np.average(ROWS[start::4, 0], weights=WEIGHTS[start::4]) for start in range(4)]
    np.testing.assert_allclose(np.sort(clusters.centers[:, 0]), expected)


def test_weight_column_is_no_feature_and_the_weights_are_saved(tmp_path):
    table = pa.table({"x": [0.0, 3, 10], "w": [2, 1, 0.5]})
    freeride.run("kmeans", table, init=np.array([[0.0], [10]]), weight="w").save(
        tmp_path / "clusters.parquet"
    )
    clusters = freeride.load(tmp_path / "clusters.parquet")
    assert (clusters.centers.tolist(), clusters.weights.tolist()) == ([[1], [10]], [3, 0.5])
    assert clusters.predict(table).tolist() == [0, 0, 1]
    clusters.report(tmp_path / "clusters.html")


def test_unsupported_weights_are_refused():
    with pytest.raises(freeride.InputError, match="weight of row 2 is 1e"):
        freeride.run("kmeans", ROWS[:2], k=1, weight=[1, 1e300])
    with pytest.raises(freeride.UsageError, match="--max-k"):
        freeride.run("kmeans", ROWS, max_k=3, weight=WEIGHTS)
