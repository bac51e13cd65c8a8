import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

import freeride
from freeride import InputError, UsageError
from freeride.simd import get_supported_levels
from freeride.testing import check_plugin

FORMS = ["full", "diagonal"]


def generate_rows(row_count, width, spread=1.5):
    generator = np.random.default_rng(width)
    centers = generator.normal(0, spread, (3, width))
    return centers[np.arange(row_count) % 3] + generator.normal(size=(row_count, width))


def fit_mixture(rows, **options):
    return freeride.run("gaussian-mixture", np.asarray(rows, float), **options)


def compute_posteriors(rows, weights, means, covariances):
    pairs = zip(means, covariances, strict=True)
    logs = np.array([multivariate_normal(*pair).logpdf(rows) for pair in pairs]).T + np.log(weights)
    log_likelihoods = logsumexp(logs, 1)
    return np.exp(logs - log_likelihoods[:, None]), log_likelihoods


def run_naive_em(rows, means, form, step_count):
    identity = np.eye(rows.shape[1])
    parameters = np.full(len(means), 1 / len(means)), means, [identity] * len(means)
    for _ in range(step_count):
        posteriors = compute_posteriors(rows, *parameters)[0].T
        mask = identity if form == "diagonal" else 1
        parameters = (
            posteriors.mean(1),
            [np.average(rows, 0, each) for each in posteriors],
            [np.cov(rows.T, aweights=each, ddof=0) * mask + 1e-6 * identity for each in posteriors],
        )
    return parameters


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("width", "dtype"), [(1, float), (5, np.float32), (18, float)])
def test_steps_match_naive_em(form, width, dtype):
    rows = generate_rows(4001, width).astype(dtype)
    options = {"covariance": form, "max_passes": 4, "tolerance": 0}
    model = freeride.run("gaussian-mixture", rows, init=rows[:3], **options)
    weights, means, covariances = expected = run_naive_em(rows.astype(float), rows[:3], form, 4)
    if form == "diagonal":
        covariances = np.diagonal(covariances, 0, 1, 2)
    assert_allclose(model.weights, weights)
    assert_allclose(model.means, means, atol=1e-10)
    assert_allclose(model.covariances, covariances, atol=1e-10)
    posteriors, log_likelihoods = compute_posteriors(rows, *expected)
    assert_allclose(model.log_likelihood, log_likelihoods.mean())
    assert_allclose(model.predict_proba(rows), posteriors, atol=1e-10)
    assert (model.predict(rows) == posteriors.argmax(1)).all()
    assert (model.passes, model.converged) == (4, False)


def test_kmeans_gives_the_initial_components():
    rows = generate_rows(300, 2, spread=30)
    model = fit_mixture(rows, k=3, max_passes=0)
    labels = model.predict(rows)
    assert_allclose(model.weights, 1 / 3)
    assert_allclose(model.variances[labels[0]], rows[::3].var(0) + 1e-6)
    assert fit_mixture(rows, k=3).converged


@pytest.mark.parametrize("options", [{"k": 1}, {"init": np.zeros((1, 1)), "max_passes": 1}])
def test_a_large_offset_causes_no_cancellation(options):
    model = fit_mixture([[1e9 - 1], [1e9 + 1]], covariance="diagonal", **options)
    assert model.covariances.tolist() == [[1.000001]]


def test_collinear_rows_have_a_likelihood():
    model = fit_mixture([[0, 0], [1, 1], [2, 2]], k=1)
    assert model.log_likelihood == pytest.approx(4.426037, abs=5e-7)


def test_a_singular_covariance_suggests_an_option_that_works():
    rows = np.arange(10)[:, None] * [1e9, 1e9]
    with pytest.raises(InputError, match=r"singular in float64.*--covariance diagonal"):
        fit_mixture(rows, k=1)
    assert_allclose(fit_mixture(rows, k=1, covariance="diagonal").covariances, 8.25e18)


@pytest.mark.parametrize("form", FORMS)
def test_constant_rows_leave_components_empty(form):
    model = fit_mixture(np.full((6, 2), 1000.1), k=3, covariance=form)
    assert sorted(model.weights) == [0, 0, 1]
    assert model.log_likelihood == pytest.approx(-np.log(2 * np.pi * 1e-6))
    assert "2 of the 3 components have weight 0." in model.notes


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e200])
@pytest.mark.parametrize("options", [{"k": 2}, {"init": np.eye(2)}])
def test_an_invalid_value_is_located(value, options):
    rows = generate_rows(10, 2)
    rows[6, 1] = value
    with pytest.raises(InputError, match="Row 7 of the input, column '2'"):
        fit_mixture(rows, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "--k must be"),
        ({"k": 4}, "4 components to 3 rows"),
        ({"k": 2, "init": np.eye(3)}, "--init holds 3"),
        ({"tolerance": np.nan}, "--tolerance must be"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(UsageError, match=message):
        fit_mixture(np.eye(3), **options)


def test_result_is_independent_of_threads_ranks_and_budget():
    assert check_plugin("gaussian-mixture", generate_rows(150, 3), k=3, max_passes=2).passes == 2


def test_both_plugins_give_the_same_bits_on_all_vector_levels(tmp_path):
    np.save(tmp_path / "rows.npy", generate_rows(500, 11))
    script = (
        "import freeride, sys\n"
        "for form in 'full', 'diagonal':\n"
        "    model = freeride.run('gaussian-mixture', 'rows.npy', k=3, covariance=form)\n"
        "    model.write(sys.stdout.buffer)\n"
        "freeride.run('pca', 'rows.npy').write(sys.stdout.buffer)"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script],
            cwd=tmp_path,
            env=os.environ | {"FREERIDE_VECTOR": level},
        )
        for level in get_supported_levels()
    }
    assert len(outputs) == 1


def test_a_saved_model_predicts_and_reports(tmp_path):
    rows = generate_rows(90, 2)
    model = fit_mixture(rows, k=3)
    model.save(tmp_path / "mixture.npz")
    loaded = freeride.load(tmp_path / "mixture.npz")
    table = freeride.run(loaded.predictor(), rows).to_arrow()
    assert table.column_names == ["prediction", "log_likelihood"]
    assert np.mean(table["log_likelihood"]) == pytest.approx(model.log_likelihood)
    loaded.report(tmp_path / "report.html")
    assert list(loaded.plot().data[0].x) == sorted(model.weights, reverse=True)
    loaded.weights = -loaded.weights
    loaded.save(tmp_path / "mixture.npz")
    with pytest.raises(InputError, match="weights must be non-negative"):
        freeride.load(tmp_path / "mixture.npz")
