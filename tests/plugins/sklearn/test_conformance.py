import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from freeride_plugins.sklearn import (
    KMeans,
    RandomForestClassifier,
    RandomForestRegressor,
    SpiesClassifier,
    SpiesRegressor,
)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("estimator", [SpiesClassifier(), SpiesRegressor(), KMeans()], ids=repr)
def test_all_of_scikit_learns_checks_pass(estimator):
    outcomes = estimator_checks.check_estimator(estimator, on_skip=None)
    failures = {each["check_name"] for each in outcomes if each["status"] != "passed"}
    # scikit-learn itself skips this one unless SCIPY_ARRAY_API was set before SciPy's import.
    assert failures <= {"check_array_api_input"}
    assert len(outcomes) > 45
    estimator_checks.check_dataframe_column_names_consistency(repr(estimator), estimator)


@pytest.mark.parametrize("forest_class", [RandomForestClassifier, RandomForestRegressor])
def test_forests_pass_the_checks_that_a_bootstrap_allows(forest_class):
    # A repeated row is drawn several times independently, and a weighted row only once.
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    expected_failures = dict.fromkeys(names, "as in scikit-learn's forests")
    estimator_checks.check_estimator(
        forest_class(5), expected_failed_checks=expected_failures, on_skip=None
    )
    for name in names:
        getattr(estimator_checks, name)("forest", forest_class(5, bootstrap=False))


def test_estimators_work_in_a_grid_search_over_a_pipeline():
    rows, classes = load_iris(return_X_y=True, as_frame=True)
    steps = make_pipeline(StandardScaler(), KMeans(random_state=0), SpiesClassifier())
    grid = {"kmeans__n_clusters": [1, 6], "spiesclassifier__max_depth": [1, 4]}
    search = GridSearchCV(steps.set_output(transform="pandas"), grid, cv=3, error_score="raise")
    search.fit(rows, classes)
    assert search.best_params_ == {"kmeans__n_clusters": 6, "spiesclassifier__max_depth": 4}
    assert search.best_estimator_[-1].feature_names_in_[0] == "kmeans0"
