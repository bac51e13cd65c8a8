"""`pca` as a scikit-learn transformer."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array, check_scalar
from sklearn.utils.validation import check_is_fitted

import freeride
from freeride_plugins import pca
from freeride_plugins.sklearn.run_options import get_run_options
from freeride_plugins.sklearn.validation import FLOAT_DTYPES, validate_rows


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Exact principal component analysis, with the same result on any number of threads.

    Parameters
    ----------
    n_components : int, float or None
        The number of components, or between 0 and 1 the fraction of the variance to exceed.
        None means `min(n_samples, n_features)`.
    standardize : bool
        Whether to scale each feature to unit variance first, as `StandardScaler` does.
    threads, memory
        The run options of those names. They never change the result.

    Attributes
    ----------
    components_, explained_variance_, explained_variance_ratio_, singular_values_, mean_
        As in `sklearn.decomposition.PCA`, but float64 for any input.
    n_components_, n_samples_, n_features_in_, feature_names_in_
        As in `sklearn.decomposition.PCA`.
    scale_ : array
        The divisor of each feature: 1 unless `standardize` is set.
    """

    def __init__(
        self,
        n_components: float | None = None,
        *,
        standardize: bool = False,
        threads: int | None = None,
        memory: int | str | None = None,
    ) -> None:
        self.n_components = n_components
        self.standardize = standardize
        self.threads = threads
        self.memory = memory

    def fit(self, X: Any, y: Any = None) -> Self:
        rows = validate_rows(self, X, reset=True, ensure_min_samples=2)
        requested: Any = self.n_components
        k = min(rows.shape)
        is_fraction = requested is not None and not isinstance(requested, Integral)
        if is_fraction:
            check_scalar(
                requested, "n_components", Real, min_val=0, max_val=1, include_boundaries="neither"
            )
        elif requested is not None:
            k = check_scalar(requested, "n_components", Integral, min_val=1, max_val=k)
        options = get_run_options(self)
        model = freeride.run(pca.PCA, rows, k=k, standardize=self.standardize, **options)
        ratios = model.explained_variance_ratio
        if is_fraction:
            k = min(int(np.searchsorted(ratios.cumsum(), requested, "right")) + 1, k)
        self.mean_, self.scale_, self.components_ = model.mean, model.scale, model.components[:k]
        self.explained_variance_ = model.explained_variance[:k]
        self.explained_variance_ratio_ = ratios[:k]
        self.singular_values_ = np.sqrt(self.explained_variance_ * (len(rows) - 1))
        self.n_samples_, self.n_components_, self._n_features_out = len(rows), k, k
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the coordinates of each row along the components, in the float type of `X`."""
        rows = validate_rows(self, X)
        model = pca.PrincipalComponents(
            self.mean_, self.scale_, self.components_, self.explained_variance_, 0, self.n_samples_
        )
        return model.predict(rows, **get_run_options(self)).astype(rows.dtype, copy=False)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Return the rows that have the coordinates `X`."""
        check_is_fitted(self)
        return check_array(X, dtype=FLOAT_DTYPES) @ self.components_ * self.scale_ + self.mean_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
