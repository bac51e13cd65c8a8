import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import decomposition, mixture
from sklearn.datasets import load_iris
from sklearn.utils import estimator_checks

from freeride_plugins.sklearn import PCA, GaussianMixture

IRIS = load_iris().data


@pytest.mark.parametrize("estimator", [GaussianMixture(), PCA()], ids=repr)
def test_scikit_learn_checks_pass(estimator):
    outcomes = estimator_checks.check_estimator(estimator, on_skip=None)
    failures = {each["check_name"] for each in outcomes if each["status"] != "passed"}
    # scikit-learn skips this one unless SCIPY_ARRAY_API was set before SciPy's import.
    assert failures <= {"check_array_api_input"}
    assert len(outcomes) > 35
    estimator_checks.check_dataframe_column_names_consistency(repr(estimator), estimator)


@pytest.mark.parametrize("component_count", [None, 2, 0.95])
def test_pca_matches_scikit_learn(component_count):
    actual, expected = (cls(component_count).fit(IRIS) for cls in (PCA, decomposition.PCA))
    for name in "components_", "explained_variance_ratio_", "singular_values_", "mean_":
        assert_allclose(getattr(actual, name), getattr(expected, name), atol=1e-9)
    coordinates = expected.transform(IRIS)
    assert_allclose(actual.transform(IRIS), coordinates, atol=1e-9)
    assert_allclose(actual.inverse_transform(coordinates), expected.inverse_transform(coordinates))


def test_standardization_is_inverted():
    estimator = PCA(standardize=True)
    assert_allclose(estimator.inverse_transform(estimator.fit_transform(IRIS)), IRIS)


@pytest.mark.parametrize(("form", "identity"), [("full", np.eye(4)), ("diag", np.ones(4))])
def test_mixture_matches_scikit_learn(form, identity):
    options = {"n_components": 3, "covariance_type": form, "means_init": IRIS[::50]}
    initial = {"weights_init": np.full(3, 1 / 3), "precisions_init": np.array([identity] * 3)}
    actual = GaussianMixture(**options).fit(IRIS)
    expected = mixture.GaussianMixture(**options, **initial).fit(IRIS)
    assert actual.n_iter_ == expected.n_iter_
    assert_allclose(actual.covariances_, expected.covariances_, atol=1e-9)
    for method in "predict", "predict_proba", "score_samples", "score", "bic", "aic":
        assert_allclose(getattr(actual, method)(IRIS), getattr(expected, method)(IRIS), atol=1e-8)
