import numpy as np
import pytest

import freeride
from freeride_plugins._distances.kernels.scaling import normalize_rows, sum_moments
from freeride_plugins._distances.scaling import Scaler


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (301, 3), (50, 128), (9, 131)])
def test_kernels_match_numpy(dtype, shape):
    random = np.random.default_rng(0)
    rows, origin = random.normal(size=shape).astype(dtype), random.random(shape[1])
    deltas = rows - origin
    np.testing.assert_allclose(sum_moments(rows, origin), [deltas.sum(0), (deltas**2).sum(0)])
    assert np.array_equal(Scaler(origin, origin + 1).transform(rows), deltas / (origin + 1))
    lengths = np.linalg.norm(rows.astype(float), axis=1, keepdims=True)
    np.testing.assert_allclose(normalize_rows(rows), rows / lengths, rtol=1e-14)


def test_normalization_neither_underflows_nor_overflows():
    rows = np.array([[3.0, 4.0]]) * 2.0 ** np.array([[-1000], [0], [460]])
    assert normalize_rows(rows) == pytest.approx(np.array([[0.6, 0.8]] * 3))


@pytest.mark.parametrize(
    "options",
    [{}, {"chunk_rows": 50}, {"standardize": True}, {"init": [[1e14] * 3], "max_passes": 0}],
)
def test_standard_deviations_survive_a_large_offset(options):
    noise = np.random.default_rng(1).integers(100, size=(1000, 3)) * [1.0, 8, 0]
    clusters = freeride.run("kmeans", noise + np.array([1e12, 0, 0.1]), **options)
    np.testing.assert_allclose(clusters.standard_deviations, noise.std(0), rtol=1e-12)


@pytest.mark.parametrize("plugin", ["kmeans", "knn"])
@pytest.mark.parametrize(
    ("scales", "options", "column"),
    [
        ([1, 1000, 2], {}, "2"),
        ([1, 1000, 2], {"chunk_rows": 20}, "2"),
        ([1, 1, 3, 400, 900], {}, "5"),
        ([1, 1000, 2], {"standardize": True}, None),
        ([1, 3, 2], {}, None),
        ([0, 1000, 0], {}, None),
        ([0.001, 1, 1, 1], {}, None),
    ],
)
def test_dominant_column_is_noted(plugin, scales, options, column):
    rows = np.random.default_rng(2).normal(size=(400, len(scales))) * scales + 0.1
    queries = {"queries": rows[:1]} if plugin == "knn" else {}
    notes = freeride.run(plugin, rows, k=2, **queries, **options).notes
    expected = [] if column is None else [f"Column '{column}'"]
    assert [note.partition(" dominates")[0] for note in notes if "dominates" in note] == expected


@pytest.mark.parametrize("value", [np.nan, 1e200])
def test_invalid_value_is_reported_before_scaling(value):
    valid_rows = np.random.default_rng(3).random((20, 2)) * 1e100
    rows = valid_rows.copy()
    rows[6, 1] = value
    for run in (
        lambda: freeride.run("kmeans", rows, standardize=True),
        lambda: freeride.run("kmeans", valid_rows, init=rows, standardize=True),
        lambda: freeride.run("kmeans", valid_rows, standardize=True).predict(rows),
        lambda: freeride.run("kmeans", valid_rows, standardize=True).predict(rows, threads=1),
        lambda: freeride.run("knn", valid_rows, queries=rows, standardize=True),
        lambda: freeride.run("knn", rows, exclude_self=True, metric="cosine"),
    ):
        with pytest.raises(freeride.InputError, match=r"Row 7 .* column '2', is (missing|1e\+200)"):
            run()
