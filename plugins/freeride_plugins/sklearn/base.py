"""What the tree and forest estimators share: the validation of input, and their parameters."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import (
    assert_all_finite,
    check_array,
    check_consistent_length,
    check_random_state,
    check_scalar,
    column_or_1d,
)
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
lazy import pandas as pd

from freeride.buffers import to_arrow
from freeride_plugins.sklearn.run_options import get_run_options


class BaseTreeEstimator(BaseEstimator, ABC):
    """A subclass implements `_fit_model`, which stores the result that `_model` returns."""

    criterion: str
    max_depth: int | None
    max_features: Any
    random_state: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if np.ma.is_masked(y):
            raise ValueError("y has masked values, but every row needs a label.")
        label_index = y.index if hasattr(y, "iloc") else None
        if _is_frame(X):
            validate_data(self, X, y, skip_check_array=True)
            y = column_or_1d(y, warn=True)
            assert_all_finite(y, input_name="y")
            check_consistent_length(X, y)
            X = self._rename_columns(X)
        else:
            values, y = validate_data(self, _make_dense(X), y, ensure_all_finite=False)
            X = _copy_mask(X, values)
        self._check_stop_rules()
        options = {
            "max_depth": self.max_depth,
            "min_split": self._resolve_row_count("min_samples_split", 2, len(y)),
            "min_leaf": self._resolve_row_count("min_samples_leaf", 1, len(y)),
            "max_features": self.max_features or "all",
            "weight": _validate_weights(sample_weight, len(y)),
            **get_run_options(self),
        }
        if not is_classifier(self):
            if self.criterion != "squared_error":
                raise ValueError(f"criterion must be 'squared_error', not {self.criterion!r}.")
            y = y.astype(float)
            label = pd.Series(y, label_index) if _has_other_index(X, label_index) else y
            self._fit_model(X, len(y), options | {"label": label, "task": "regression"})
            return self
        # Sorting all of a text label, as scikit-learn would, takes longer than growing the tree.
        is_text = y.dtype.kind in "OU"
        check_classification_targets(y[:1] if is_text else y)
        classes = None if is_text else np.unique(y)
        options |= {
            "label": _create_label(X, y, classes, label_index),
            "task": "classification",
            "criterion": "entropy" if self.criterion == "log_loss" else self.criterion,
            "class_weight": _drop_absent_classes(self.class_weight, y),
        }
        self._fit_model(X, len(y), options)
        self.classes_ = self._model.classes.astype(y.dtype) if classes is None else classes
        self.n_classes_ = len(self.classes_)
        return self

    @property
    def feature_importances_(self) -> np.ndarray:
        check_is_fitted(self)
        importances = self._model.importances
        return np.array([importances.get(name, 0.0) for name in self._get_column_names()])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @property
    @abstractmethod
    def _model(self) -> Any:
        """The fitted tree or forest."""

    @abstractmethod
    def _fit_model(self, X: Any, row_count: int, options: dict[str, Any]) -> None:
        """Run the plugin with `options`, which are those that all estimators have."""

    def _check_stop_rules(self) -> None:
        fraction = self.min_weight_fraction_leaf
        check_scalar(fraction, "min_weight_fraction_leaf", Real, min_val=0, max_val=0.5)
        check_scalar(self.min_impurity_decrease, "min_impurity_decrease", Real, min_val=0)
        check_scalar(self.ccp_alpha, "ccp_alpha", Real, min_val=0)
        if self.max_leaf_nodes is not None:
            check_scalar(self.max_leaf_nodes, "max_leaf_nodes", Integral, min_val=2)

    def _draw_seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31))

    def _call_model(self, method: str, X: Any) -> np.ndarray:
        """Validate the new rows `X`, and return what `method` of the model gives for them."""
        check_is_fitted(self)
        X = self._validate_rows(X)
        return np.asarray(getattr(self._model, method)(X, **get_run_options(self)))

    def _validate_rows(self, X: Any) -> Any:
        if _is_frame(X):
            validate_data(self, X, reset=False, skip_check_array=True)
            return self._rename_columns(X)
        columns = self._model.columns
        is_matrix = [column.kind for column in columns] == ["number"] * self.n_features_in_
        dtype = "numeric" if is_matrix else None
        values = validate_data(
            self, _make_dense(X), reset=False, ensure_all_finite=False, dtype=dtype
        )
        X = _copy_mask(X, values)
        if is_matrix:
            return X
        lists = dict(zip(self._get_column_names(), X.T.tolist(), strict=True))
        names = (column.name for column in columns)
        return pa.table({name: pa.array(lists[name], from_pandas=True) for name in names})

    def _get_column_names(self) -> list[str]:
        """Return the tree's names for the features. Unnamed ones are `1`, `2` and so on."""
        numbers = range(1, self.n_features_in_ + 1)
        return [str(name) for name in getattr(self, "feature_names_in_", numbers)]

    def _rename_columns(self, frame: Any) -> Any:
        """Name the columns by position, since scikit-learn has already checked their order."""
        names = self._get_column_names()
        if isinstance(frame, pa.Table | pa.RecordBatch):
            return frame.rename_columns(names)
        if list(frame.columns) == names:
            return frame
        if hasattr(frame, "set_axis"):
            return frame.set_axis(names, axis=1)
        return frame.rename(dict(zip(frame.columns, names, strict=True)))

    def _resolve_row_count(self, name: str, min_count: int, row_count: int) -> int:
        """Return the parameter `name`, which is a number of rows or a fraction of `row_count`."""
        value = getattr(self, name)
        if isinstance(value, Integral):
            return int(check_scalar(value, name, Integral, min_val=min_count))
        check_scalar(value, name, Real, min_val=0, max_val=1, include_boundaries="right")
        return max(math.ceil(value * row_count), min_count)


def _is_frame(X: Any) -> bool:
    """Return whether `X` is a table of Arrow, pandas or polars."""
    is_arrow = isinstance(X, pa.Table | pa.RecordBatch)
    return is_arrow or (hasattr(X, "columns") and hasattr(X, "dtypes"))


def _validate_weights(sample_weight: Any, row_count: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(row_count, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (row_count,):
        raise ValueError(f"sample_weight has the shape {weights.shape}, not {(row_count,)}.")
    if not weights.any():
        raise ValueError("sample_weight must have a weight above zero.")
    return np.asarray(weights)


def _has_other_index(X: Any, index: Any) -> bool:
    """Given such an `index` with the labels, the run can refuse a permutation of the rows."""
    return index is not None and hasattr(X, "iloc") and not index.equals(X.index)


def _make_dense(X: Any) -> Any:
    """Also replace masked values, which scikit-learn's validation would otherwise check."""
    if issparse(X):
        return X.toarray()
    return X.filled(0) if np.ma.is_masked(X) else X


def _copy_mask(original: Any, validated: np.ndarray) -> np.ndarray:
    return np.ma.array(validated, mask=original.mask) if np.ma.is_masked(original) else validated


def _create_label(X: Any, y: np.ndarray, classes: np.ndarray | None, index: Any) -> Any:
    """Return `y` in the form that `freeride.run` needs. `index` is its pandas index, if any."""
    if _has_other_index(X, index):
        return pd.Series(y, index, dtype="category")
    if classes is not None and len(classes) ** 2 > len(y):
        # The run would take this many plain numbers for a regression target.
        return pa.DictionaryArray.from_arrays(
            to_arrow(np.searchsorted(classes, y)), to_arrow(classes)
        )
    return y


def _drop_absent_classes(weights: Any, y: np.ndarray) -> Any:
    """A fold may lack a class. An extra name counts as a typo only if some class has no weight."""
    if isinstance(weights, Mapping) and (present := {*y.tolist()}) <= weights.keys():
        return {name: weight for name, weight in weights.items() if name in present}
    return weights
