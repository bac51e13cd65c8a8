import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import freeride
from freeride import InputError, ResourceError, UsageError
from freeride.testing import check_plugin
from freeride_plugins._moments.kernels.sums import sum_moments


def generate_rows(row_count, width):
    generator = np.random.default_rng(width)
    return generator.normal(size=(row_count, width)) @ generator.normal(size=(width, width)) + 5


@pytest.mark.parametrize("width", [1, 3, 8, 17, 63])
@pytest.mark.parametrize("is_diagonal", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_moments_match_numpy(width, is_diagonal, dtype):
    values = generate_rows(131, width).astype(dtype)
    shifts = values[:2].astype(float)
    weights = np.maximum(np.random.default_rng(0).normal(size=(2, 131)), 0)
    moments = sum_moments(values, shifts, weights, is_diagonal, np.zeros(1, np.int32))
    for actual, shift, weight in zip(moments, shifts, weights, strict=True):
        shifted = values - shift
        products = shifted.T * weight @ shifted
        packed = products.diagonal() if is_diagonal else products[np.tril_indices(width)]
        assert_allclose(actual, [weight.sum(), *weight @ shifted, *packed], 1e-10, 1e-9)


@pytest.mark.parametrize("standardize", [False, True])
def test_result_matches_the_singular_value_decomposition(standardize):
    rows = generate_rows(300, 9)
    scaled = (rows - rows.mean(0)) / (rows.std(0) if standardize else 1)
    _, singular_values, axes = np.linalg.svd(scaled, full_matrices=False)
    axes = np.array([axis * np.sign(max(axis, key=abs)) for axis in axes[:4]])
    model = freeride.run("pca", rows, k=4, standardize=standardize, chunk_rows=70)
    assert_allclose(model.components, axes, atol=1e-10)
    assert_allclose(model.explained_variance, singular_values[:4] ** 2 / 299)
    assert_allclose(model.total_variance, scaled.var(0, ddof=1).sum())
    assert_allclose(model.predict(rows), scaled @ axes.T, atol=1e-9)
    assert (model.predict(rows, chunk_rows=13) == model.predict(rows)).all()


def test_a_large_offset_causes_no_cancellation():
    model = freeride.run("pca", np.array([[-2, -1], [2, 1]] * 2) + 1e9)
    assert_allclose(model.explained_variance, [20 / 3, 0], atol=1e-14)
    assert_allclose(model.components[0], np.array([2, 1]) / 5**0.5)


@pytest.mark.parametrize("step", [1, -1])
def test_the_largest_loading_is_positive(step):
    model = freeride.run("pca", np.array([[1.0, -2], [0, 0], [-1, 2]])[::step], k=1)
    assert_allclose(model.components, [np.array([-1, 2]) / 5**0.5])


def test_an_outlier_in_the_first_row_causes_a_second_scan():
    rows = generate_rows(50_000, 1)
    rows[0] = 1e9
    model = freeride.run("pca", rows)
    assert [each.title for each in model.stats.by_pass].count("covariances") == 2
    assert_allclose(model.explained_variance, rows.var(ddof=1), 1e-13)


@pytest.mark.parametrize("standardize", [False, True])
def test_constant_columns_have_no_variance(standardize):
    model = freeride.run("pca", np.full((5, 2), 1000.1), standardize=standardize)
    assert model.explained_variance_ratio.tolist() == [0, 0]
    assert model.predict(np.full((1, 2), 1000.1)).tolist() == [[0, 0]]


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
def test_an_invalid_value_is_located(value):
    rows = generate_rows(10, 3)
    rows[6, 1] = value
    with pytest.raises(InputError, match="Row 7 of the input, column '2'"):
        freeride.run("pca", rows)


def test_impossible_requests_are_rejected():
    with pytest.raises(UsageError, match="only 2 columns"):
        freeride.run("pca", np.eye(2), k=3)
    with pytest.raises(InputError, match="needs 2 rows"):
        freeride.run("pca", np.ones((1, 2)))
    with pytest.raises(ResourceError, match="fewer --columns"):
        freeride.run("pca", np.ones((2, 5000)), memory="100MB")


def test_result_is_independent_of_threads_ranks_and_budget():
    assert check_plugin("pca", generate_rows(100, 5), standardize=True).row_count == 100


def test_a_saved_model_predicts_and_reports(tmp_path):
    frame = pd.DataFrame(generate_rows(50, 3), columns=["variance", "b", "c"])
    model = freeride.run("pca", frame, k=2)
    model.save(tmp_path / "pca.npz")
    loaded = freeride.load(tmp_path / "pca.npz")
    assert (loaded.predict(frame[["c", "b", "variance"]]) == model.predict(frame)).all()
    loaded.report(tmp_path / "report.html")
    assert loaded.report_contents().panels[-1].rows[1]["variance_"] == model.components[1, 0]
    assert list(loaded.plot().data[0].x) == model.explained_variance_ratio.tolist()
