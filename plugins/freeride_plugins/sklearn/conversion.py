"""Converts a fitted tree to scikit-learn's own estimator."""

from typing import Any

import numpy as np
lazy from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
lazy from sklearn.tree._tree import NODE_DTYPE, Tree

# The codes of `sklearn.tree`.
_UNDEFINED, _NO_SPLIT, _NUMERIC_SPLIT = -2, -1, 0


def convert_tree(estimator: Any, feature_names: list[str]) -> Any:
    """`feature_names` are the names that the tree of `estimator` has for its features."""
    tree, nodes = estimator.tree_, estimator.tree_.nodes
    for index in tree.used_columns:
        if (column := tree.columns[index]).kind != "number":
            raise ValueError(
                f"scikit-learn's trees split only numbers, but {column.name!r} is a {column.kind}. "
                "Encode it before fitting, or use tree_.to_dot() and tree_.predict_contributions()."
            )
    features = np.array([*(feature_names.index(each.name) for each in tree.columns), _UNDEFINED])
    thresholds = nodes.threshold.astype(float)
    thresholds[np.isnan(thresholds)] = np.inf
    records = np.zeros(len(tree), NODE_DTYPE)
    records["left_child"], records["right_child"] = nodes.left, nodes.right
    records["feature"], records["missing_go_to_left"] = features[nodes.column], nodes.missing_left
    records["threshold"] = np.where(nodes.is_split, thresholds, _UNDEFINED)
    records["split_kind"] = np.where(nodes.is_split, _NUMERIC_SPLIT, _NO_SPLIT)
    records["impurity"] = tree.costs * tree.node_weights[0] / tree.node_weights
    records["n_node_samples"] = nodes.counts.sum(1)
    records["weighted_n_node_samples"] = tree.node_weights
    values = np.ascontiguousarray(tree.node_values[:, None])
    state = {"max_depth": tree.depth, "node_count": len(tree), "nodes": records, "values": values}
    converted = (DecisionTreeRegressor if tree.is_regression else DecisionTreeClassifier)()
    parameters = estimator.get_params()
    converted.set_params(**{key: parameters[key] for key in parameters.keys() & vars(converted)})
    category_counts = np.full(len(feature_names), -1, np.intp)
    converted.tree_ = Tree(len(feature_names), np.array([values.shape[2]]), 1, category_counts)
    converted.is_categorical_ = None
    converted.tree_.__setstate__(state)
    converted.n_outputs_, converted.max_features_ = 1, len(feature_names)
    for name in "n_features_in_", "feature_names_in_", "classes_", "n_classes_":
        if hasattr(estimator, name):
            setattr(converted, name, getattr(estimator, name))
    return converted
