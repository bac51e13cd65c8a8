"""One tree from each library, as a function from (values, labels, stop rule) to a fitted model.

Each includes the library's own preparation of the data. The boosters run one round of squared error
without regularization, which for two classes chooses the splits that Gini does.
"""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.measurement import Python314TrialFactory, Trial, TrialFactory

THREADS = os.process_cpu_count()
_UNLIMITED_DEPTH = 200


class StopRule(NamedTuple):
    max_depth: int | None = None
    min_split: int = 2

    @property
    def min_leaf(self) -> int:
        """The nearest rule for a library that has no `min_split`."""
        return self.min_split // 2


Learner = Callable[[np.ndarray, np.ndarray, StopRule], Any]


def load_scikit_learn() -> Learner:
    from sklearn.tree import DecisionTreeClassifier

    return lambda values, labels, stop: DecisionTreeClassifier(
        max_depth=stop.max_depth, min_samples_split=stop.min_split, random_state=0
    ).fit(values, labels)


def load_onedal() -> Learner:
    import daal4py

    return lambda values, labels, stop: daal4py.decision_forest_classification_training(
        nClasses=int(labels.max()) + 1,
        fptype="float",
        method="defaultDense",
        nTrees=1,
        bootstrap=False,
        featuresPerNode=values.shape[1],
        maxTreeDepth=stop.max_depth or 0,
        minObservationsInSplitNode=stop.min_split,
    ).compute(values, labels.astype(np.float32)[:, None])


def load_xgboost() -> Learner:
    import xgboost

    def fit(values: np.ndarray, labels: np.ndarray, stop: StopRule) -> Any:
        settings = {
            "tree_method": "exact",
            "max_depth": stop.max_depth or _UNLIMITED_DEPTH,
            "min_child_weight": stop.min_leaf,
            "lambda": 0,
            "eta": 1,
            "nthread": THREADS,
        }
        return xgboost.train(settings, xgboost.DMatrix(values, labels, nthread=THREADS), 1)

    return fit


def load_ydf() -> Learner:
    import ydf

    def fit(values: np.ndarray, labels: np.ndarray, stop: StopRule) -> Any:
        columns = {f"x{number}": column for number, column in enumerate(values.T)}
        learner = ydf.CartLearner(
            label="y",
            max_depth=stop.max_depth + 1 if stop.max_depth else -1,
            min_examples=stop.min_leaf,
            validation_ratio=0.0,
            num_threads=THREADS,
        )
        return learner.train(columns | {"y": labels}, verbose=0)

    return fit


def load_lightgbm() -> Learner:
    import lightgbm

    def fit(values: np.ndarray, labels: np.ndarray, stop: StopRule) -> Any:
        leaves = min(len(labels) // stop.min_leaf, 2 ** min(stop.max_depth or 17, 17))
        settings = {
            "objective": "regression",
            "num_leaves": leaves,
            "max_depth": stop.max_depth or -1,
            "min_data_in_leaf": stop.min_leaf,
            "num_threads": THREADS,
            "verbose": -1,
        }
        return lightgbm.train(settings, lightgbm.Dataset(values, labels, params=settings), 1)

    return fit


EXACT = {
    "scikit-learn": load_scikit_learn,
    "oneDAL": load_onedal,
    "XGBoost": load_xgboost,
    "YDF": load_ydf,
}
APPROXIMATE = {"LightGBM": load_lightgbm}
#: One round of a booster is one tree only for two classes.
TWO_CLASSES_ONLY = {"XGBoost", "LightGBM"}


def load_table(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the feature columns and the labels, which are the last column."""
    table = np.load(path, "r")
    return np.array(table[:, :-1], order="C"), table[:, -1].astype(np.int32)


def get_trial_factory(library: str, path: Path, stop: StopRule) -> TrialFactory:
    bind = Python314TrialFactory if library in ("oneDAL", "YDF") else partial
    return bind(_create_trial, library, path, stop)


def _create_trial(library: str, path: Path, stop: StopRule) -> Trial:
    return Trial(partial((EXACT | APPROXIMATE)[library](), *load_table(path), stop))
