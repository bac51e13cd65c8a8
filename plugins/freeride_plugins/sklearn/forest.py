"""`random-forest` as a scikit-learn classifier and regressor."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

import freeride
from freeride_plugins.sklearn.base import BaseTreeEstimator
from freeride_plugins.sklearn.pruning import apply_stop_rules
from freeride_plugins.trees import Forest, Tree
from freeride_plugins.trees.criteria import select_classes
from freeride_plugins.trees.learners.random_forest import RandomForest


@dataclass(kw_only=True)
class _PrunedForest(RandomForest):
    """A random forest with the stop rules that only scikit-learn has."""

    min_weight_fraction: float = 0
    min_decrease: float = 0
    max_leaf_count: int | None = None

    def prune_tree(self, tree: Tree) -> Tree:
        rules = self.min_weight_fraction, self.min_decrease, self.max_leaf_count
        return apply_stop_rules(tree.pruned(0), *rules, float(self.ccp_alpha))


class _BaseForest(BaseTreeEstimator):
    @property
    def _model(self) -> Forest:
        return self.forest_

    def _fit_model(self, X: Any, row_count: int, options: dict[str, Any]) -> None:
        if self.oob_score and not self.bootstrap:
            raise ValueError("oob_score=True needs bootstrap=True.")
        if self.threads is None and (self.n_jobs or 0) > 0:
            options["threads"] = self.n_jobs
        rules = {
            "min_weight_fraction": self.min_weight_fraction_leaf,
            "min_decrease": self.min_impurity_decrease,
            "max_leaf_count": self.max_leaf_nodes,
        }
        has_stop_rules = any(rules.values())
        self.forest_: Forest = freeride.run(
            _PrunedForest if has_stop_rules else RandomForest,
            X,
            trees=self.n_estimators,
            no_bootstrap=not self.bootstrap,
            no_oob_score=not self.oob_score,
            ccp_alpha=self.ccp_alpha,
            seed=self._draw_seed(),
            **options,
            **(rules if has_stop_rules else {}),
        )
        if self.oob_score:
            self.oob_score_ = self.forest_.oob_score


class RandomForestClassifier(ClassifierMixin, _BaseForest):
    """A random forest. A data frame may hold text, categories, dates and missing values.

    Parameters
    ----------
    n_estimators, criterion, max_depth, min_samples_split, min_samples_leaf, max_features
        As in `sklearn.ensemble.RandomForestClassifier`.
    bootstrap, oob_score, class_weight, ccp_alpha, random_state
        As in `sklearn.ensemble.RandomForestClassifier`.
    min_weight_fraction_leaf, max_leaf_nodes, min_impurity_decrease
        As in `SpiesClassifier`.
    n_jobs : int or None
        If positive, the number of threads in `fit`. By default all cores are used.
    threads, memory
        The run options of those names. They never change the forest.

    Attributes
    ----------
    forest_ : Forest
        The result of `random-forest`, to save, export, explain or report.
    classes_, n_classes_, feature_importances_, oob_score_, n_features_in_, feature_names_in_
        As in `sklearn.ensemble.RandomForestClassifier`.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        random_state: Any = None,
        n_jobs: int | None = None,
        threads: int | None = None,
        memory: int | str | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.threads = threads
        self.memory = memory

    def predict(self, X: Any) -> np.ndarray:
        probabilities = self.predict_proba(X)
        return self.classes_[select_classes(probabilities)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the class probabilities; shape (rows, `classes_`)."""
        return self._call_model("predict_proba", X)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


class RandomForestRegressor(RegressorMixin, _BaseForest):
    """A regression forest, for `sklearn.ensemble.RandomForestRegressor`.

    Its parameters and attributes are those of `RandomForestClassifier` that do not concern classes.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool = False,
        ccp_alpha: float = 0.0,
        random_state: Any = None,
        n_jobs: int | None = None,
        threads: int | None = None,
        memory: int | str | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.ccp_alpha = ccp_alpha
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.threads = threads
        self.memory = memory

    def predict(self, X: Any) -> np.ndarray:
        return self._call_model("predict", X)
