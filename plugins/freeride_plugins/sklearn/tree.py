"""`spies` as a scikit-learn classifier and regressor."""

import math
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

import freeride
from freeride_plugins.sklearn.base import BaseTreeEstimator
from freeride_plugins.sklearn.conversion import convert_tree
from freeride_plugins.sklearn.pruning import apply_stop_rules
from freeride_plugins.trees import Tree
from freeride_plugins.trees.learners.spies import Spies


class _BaseSpies(BaseTreeEstimator):
    def apply(self, X: Any) -> np.ndarray:
        """Return the index of each row's leaf."""
        return self._call_model("apply", X)

    def decision_path(self, X: Any) -> Any:
        """Return a sparse matrix of shape (rows, nodes) with 1 for the nodes on a row's path."""
        nodes = self.apply(X)
        tree, rows, entries = self.tree_, np.arange(len(nodes)), []
        shape = len(nodes), len(tree)
        # Siblings are adjacent, and in the order of their parents.
        parents = np.append(-1, np.repeat(np.flatnonzero(tree.nodes.is_split), 2))
        while len(rows):
            entries.append([rows, nodes])
            has_parent = nodes > 0
            rows, nodes = rows[has_parent], parents.take(nodes[has_parent])
        rows, nodes = np.hstack([np.empty((2, 0), int), *entries])
        return csr_matrix((np.ones(len(rows), np.int64), (rows, nodes)), shape)

    def get_depth(self) -> int:
        check_is_fitted(self)
        return self.tree_.depth

    def get_n_leaves(self) -> int:
        check_is_fitted(self)
        return self.tree_.leaf_count

    def to_sklearn(self) -> Any:
        """Return the same tree as scikit-learn's own estimator, for `plot_tree` and shap."""
        check_is_fitted(self)
        return convert_tree(self, self._get_column_names())

    def __getstate__(self) -> dict[str, Any]:
        """scikit-learn copies and stores estimators by pickling. The tree is stored as JSON."""
        state = super().__getstate__()
        return state | {"tree_": self.tree_.to_dict()} if "tree_" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        tree = {"tree_": Tree.from_dict(state["tree_"])} if "tree_" in state else {}
        super().__setstate__(state | tree)

    @property
    def _model(self) -> Tree:
        return self.tree_

    def _fit_model(self, X: Any, row_count: int, options: dict[str, Any]) -> None:
        min_fraction, min_decrease = self.min_weight_fraction_leaf, self.min_impurity_decrease
        max_depth, max_leaves = self.max_depth, self.max_leaf_nodes
        if max_leaves is not None:
            max_depth = max_leaves - 1 if max_depth is None else min(max_depth, max_leaves - 1)
        if options.get("class_weight") is None and options["weight"] is None:
            options["min_leaf"] = max(options["min_leaf"], math.ceil(min_fraction * row_count))
            min_fraction = 0
        has_stop_rules = bool(min_fraction or min_decrease or max_leaves)
        options |= {
            "max_depth": max_depth,
            "max_features": self.max_features,
            "seed": 0 if self.max_features is None else self._draw_seed(),
            "min_gain": self.min_gain,
            "ccp_alpha": 0 if has_stop_rules else self.ccp_alpha,
        }
        tree = freeride.run(Spies, X, **options)
        if has_stop_rules:
            alpha = float(self.ccp_alpha)
            tree = apply_stop_rules(tree, min_fraction, min_decrease, max_leaves, alpha)
        self.tree_: Tree = tree


class SpiesClassifier(ClassifierMixin, _BaseSpies):
    """An exact decision tree. A data frame may hold text, categories, dates and missing values.

    Parameters
    ----------
    criterion, max_depth, min_samples_split, min_samples_leaf, class_weight, ccp_alpha
        As in `sklearn.tree.DecisionTreeClassifier`.
    max_features, max_leaf_nodes, min_impurity_decrease
        As in `sklearn.tree.DecisionTreeClassifier`.
    min_weight_fraction_leaf : float
        The minimum fraction of the total weight in a leaf. With weights, a node whose best
        split would leave less becomes a leaf, where scikit-learn would try its next best split.
    min_gain : float
        Split only if a node's own impurity decreases by this much, however few rows it has.
    random_state
        Seeds the columns that `max_features` draws, and has no other effect.
    threads, memory
        The run options of those names. They never change the tree.

    Attributes
    ----------
    tree_ : Tree
        The result of `spies`, to print, save, export or report.
    classes_, n_classes_, feature_importances_, n_features_in_, feature_names_in_
        As in `sklearn.tree.DecisionTreeClassifier`.
    """

    def __init__(
        self,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        min_gain: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        random_state: Any = None,
        threads: int | None = None,
        memory: int | str | None = None,
    ) -> None:
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.min_gain = min_gain
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.random_state = random_state
        self.threads = threads
        self.memory = memory

    def predict(self, X: Any) -> np.ndarray:
        leaves = self.apply(X)
        return self.classes_[self.tree_.node_classes].take(leaves)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the class probabilities; shape (rows, `classes_`)."""
        return self._call_model("predict_proba", X)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


class SpiesRegressor(RegressorMixin, _BaseSpies):
    """An exact regression tree, for `sklearn.tree.DecisionTreeRegressor`.

    Its parameters and attributes are those of `SpiesClassifier` that do not concern classes.
    """

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        min_gain: float = 0.0,
        ccp_alpha: float = 0.0,
        random_state: Any = None,
        threads: int | None = None,
        memory: int | str | None = None,
    ) -> None:
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.min_gain = min_gain
        self.ccp_alpha = ccp_alpha
        self.random_state = random_state
        self.threads = threads
        self.memory = memory

    def predict(self, X: Any) -> np.ndarray:
        return self._call_model("predict", X)
