"""Forests, regressors, and what other scikit-learn components need from a tree."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.datasets import load_diabetes, load_wine
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor, export_text

from freeride_plugins.sklearn import (
    RandomForestClassifier,
    RandomForestRegressor,
    SpiesClassifier,
    SpiesRegressor,
)


def test_the_regressor_equals_scikit_learns():
    rng = np.random.default_rng(0)
    rows, weights = rng.random((400, 3), np.float32), rng.random(400)
    y, parameters = rows[:, 0] + rng.normal(size=400), {"min_samples_leaf": 5, "ccp_alpha": 0.004}
    ours = SpiesRegressor(**parameters).fit(rows, y, weights)
    theirs = DecisionTreeRegressor(**parameters).fit(rows, y, weights)
    np.testing.assert_allclose(ours.predict(rows), theirs.predict(rows), atol=1e-9)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_)


@pytest.mark.parametrize(
    ("forest_class", "load"),
    [(RandomForestClassifier, load_wine), (RandomForestRegressor, load_diabetes)],
)
def test_forests_score_as_well_as_scikit_learns(forest_class, load):
    rows, y = load(return_X_y=True)
    parameters = {"n_estimators": 100, "oob_score": True, "random_state": 0}
    theirs = getattr(ensemble, forest_class.__name__)(**parameters).fit(rows, y)
    assert forest_class(**parameters).fit(rows, y).oob_score_ > theirs.oob_score_ - 0.03


def test_a_forest_applies_max_leaf_nodes_to_each_tree():
    forest = RandomForestRegressor(3, max_leaf_nodes=5).fit(*load_diabetes(return_X_y=True)).forest_
    assert np.diff(forest.ensemble.tree_offsets).tolist() == [9, 9, 9]


def test_adaboost_improves_on_a_stump():
    rows, y = load_wine(return_X_y=True)
    stump = SpiesClassifier(max_depth=1)
    boosted = ensemble.AdaBoostClassifier(stump, n_estimators=15, random_state=0).fit(rows, y)
    assert boosted.score(rows, y) > 0.95 > stump.fit(rows, y).score(rows, y)


def test_a_one_hot_pipeline():
    rows = pd.DataFrame({"c": list("abcdefgh") * 5})
    y = rows.c.isin(["b", "e"])
    assert make_pipeline(OneHotEncoder(), SpiesClassifier()).fit(rows, y).score(rows, y) == 1


@pytest.mark.parametrize("estimator_class", [SpiesClassifier, SpiesRegressor])
def test_the_converted_tree_has_the_same_paths_and_predictions(estimator_class):
    rows, y = load_wine(return_X_y=True, as_frame=True)
    rows = rows.astype(np.float32).mask(np.random.default_rng(0).random(rows.shape) < 0.1)
    ours = estimator_class(max_depth=4, max_features=5, random_state=0).fit(rows, y)
    converted = ours.to_sklearn()
    assert converted.predict(rows).tolist() == ours.predict(rows).tolist()
    assert not (converted.decision_path(rows) != ours.decision_path(rows)).nnz
    np.testing.assert_allclose(converted.feature_importances_, ours.feature_importances_)
    assert export_text(converted).count("<=") == ours.get_n_leaves() - 1


def test_a_split_on_categories_cannot_be_converted():
    estimator = SpiesClassifier().fit(pd.DataFrame({"c": list("abab")}), [0, 1, 0, 1])
    with pytest.raises(ValueError, match="'c' is a category"):
        estimator.to_sklearn()
