"""The workloads of the forest suite, and the other libraries' trials for them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.measurement import Python314TrialFactory, Trial, TrialFactory
from benchmarks.tree_peers import THREADS

TEST_ROW_COUNT = 20_000


class Workload(NamedTuple):
    row_count: int
    column_count: int
    #: 0 for regression.
    class_count: int
    #: One tree has no bootstrap.
    tree_count: int
    draw_count: int
    min_leaf: int = 1
    max_depth: int | None = None

    def generate(self, row_count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Return normal columns, and a noisy nonlinear function of ten of them or its quantile."""
        rng = np.random.default_rng(seed)
        values = rng.standard_normal((row_count, self.column_count), np.float32)
        score = values[:, 3:10] @ np.linspace(1, 0.2, 7) + values[:, 0] * values[:, 1]
        score += 2 * np.sin(2 * values[:, 2]) + rng.standard_normal(row_count)
        if not self.class_count:
            return values, score
        return values, (score.argsort().argsort() * self.class_count // row_count).astype(np.int32)


#: Maps the training rows and labels to a function that predicts.
type Learner = Callable[[np.ndarray, np.ndarray], Callable[[np.ndarray], Any]]


def load_scikit_learn(workload: Workload) -> Learner:
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    forest = (RandomForestClassifier if workload.class_count else RandomForestRegressor)(
        workload.tree_count,
        max_features=workload.draw_count,
        min_samples_leaf=workload.min_leaf,
        max_depth=workload.max_depth,
        bootstrap=workload.tree_count > 1,
        n_jobs=THREADS,
        random_state=0,
    )
    return lambda values, labels: forest.fit(values, labels).predict


def load_onedal(workload: Workload, method: str = "defaultDense") -> Learner:
    import daal4py

    task = "classification" if workload.class_count else "regression"
    common: dict[str, Any] = {"fptype": "float"}
    if workload.class_count:
        common["nClasses"] = workload.class_count

    def fit(values: np.ndarray, labels: np.ndarray) -> Callable[[np.ndarray], Any]:
        training = getattr(daal4py, f"decision_forest_{task}_training")(
            method=method,
            nTrees=workload.tree_count,
            bootstrap=workload.tree_count > 1,
            featuresPerNode=workload.draw_count,
            maxTreeDepth=workload.max_depth or 0,
            minObservationsInLeafNode=workload.min_leaf,
            **common,
        )
        model = training.compute(values, labels.astype(np.float32)[:, None]).model
        create_prediction = getattr(daal4py, f"decision_forest_{task}_prediction")
        return lambda rows: create_prediction(**common).compute(rows, model).prediction[:, 0]

    return fit


def load_xgboost(workload: Workload) -> Learner:
    """One round without regularization is one exact regression tree."""
    import xgboost

    booster = xgboost.XGBRegressor(
        n_estimators=1,
        tree_method="exact",
        max_depth=workload.max_depth,
        reg_lambda=0,
        learning_rate=1,
        n_jobs=THREADS,
    )
    return lambda values, labels: booster.fit(values, labels).predict


PEERS: dict[str, Callable[[Workload], Learner]] = {
    "scikit-learn": load_scikit_learn,
    "oneDAL": load_onedal,
    "oneDAL-hist": partial(load_onedal, method="hist"),
    "XGBoost": load_xgboost,
}


def create_trial(load: Callable[[Workload], Learner], workload: Workload, predicts: bool) -> Trial:
    """Time training, or else the prediction of new rows. The summary is the accuracy or R2."""
    fit = partial(load(workload), *workload.generate(workload.row_count, 0))
    values, labels = workload.generate(workload.row_count if predicts else TEST_ROW_COUNT, 1)

    def compute_score(predictions: np.ndarray) -> float:
        if workload.class_count:
            return float(np.mean(predictions == labels))
        return float(1 - np.mean((predictions - labels) ** 2) / labels.var())

    if predicts:
        return Trial(partial(fit(), values), compute_score)
    return Trial(fit, lambda predict: compute_score(predict(values)))


def get_trial_factory(library: str, workload: Workload, predicts: bool) -> TrialFactory:
    bind = Python314TrialFactory if library.startswith("oneDAL") else partial
    return bind(create_trial, PEERS[library], workload, predicts)
