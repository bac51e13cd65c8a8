"""Input validation for the estimators that take a matrix of floats."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

FLOAT_DTYPES = [np.float64, np.float32]


def fill_masked(values: Any) -> Any:
    """Replace masked values by NaN, since scikit-learn's validation would drop the mask."""
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(float), np.nan)
    return values


def validate_rows(estimator: Any, X: Any, reset: bool = False, **checks: Any) -> np.ndarray:
    """Return `X` as floats. With `reset`, record its features; otherwise check them."""
    if not reset:
        check_is_fitted(estimator)
    return validate_data(estimator, fill_masked(X), reset=reset, dtype=FLOAT_DTYPES, **checks)
