"""`gaussian-mixture` as a scikit-learn density estimator."""

import math
import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state, check_scalar

import freeride
from freeride.buffers import to_numpy
from freeride_plugins import gaussian_mixture
from freeride_plugins.gaussian_mixture import Mixture
from freeride_plugins.sklearn.run_options import get_run_options
from freeride_plugins.sklearn.validation import FLOAT_DTYPES, fill_masked, validate_rows

_COVARIANCE_OPTIONS = {"full": "full", "diag": "diagonal"}


class GaussianMixture(DensityMixin, BaseEstimator):
    """A Gaussian mixture fitted by EM, with the same result on any number of threads.

    Parameters
    ----------
    n_components, tol, max_iter
        As in `sklearn.mixture.GaussianMixture`. Its `reg_covar` is fixed at 1e-6.
    covariance_type : "full" or "diag"
    n_init : int
        The number of k-means initializations. The highest log-likelihood wins.
    means_init : array or None
        The initial means, which start with equal weights and identity covariances.
    random_state : int, RandomState or None
        An integer gives the result of `freeride.run("gaussian-mixture", seed=...)`.
    threads, memory
        The run options of those names. They never change the result.

    Attributes
    ----------
    weights_, means_, covariances_, converged_, n_iter_, n_features_in_, feature_names_in_
        As in `sklearn.mixture.GaussianMixture`, but float64 for any input.
    lower_bound_ : float
        The mean log-likelihood of the training rows under the final parameters.
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        max_iter: int = 100,
        n_init: int = 1,
        means_init: Any = None,
        random_state: Any = None,
        threads: int | None = None,
        memory: int | str | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.means_init = means_init
        self.random_state = random_state
        self.threads = threads
        self.memory = memory

    def fit(self, X: Any, y: Any = None) -> Self:
        rows = validate_rows(self, X, reset=True)
        check_scalar(self.n_components, "n_components", Integral, min_val=1)
        if len(rows) < self.n_components:
            raise ValueError(f"n_samples={len(rows)} is below n_components={self.n_components}.")
        if self.covariance_type not in _COVARIANCE_OPTIONS:
            raise ValueError(
                f"covariance_type must be 'full' or 'diag', not {self.covariance_type!r}."
            )
        options: dict[str, Any] = get_run_options(self) | {
            "k": self.n_components,
            "covariance": _COVARIANCE_OPTIONS[self.covariance_type],
            "max_passes": self.max_iter,
            "tolerance": self.tol,
        }
        runs = (
            freeride.run(gaussian_mixture.GaussianMixture, rows, **options, **initialization)
            for initialization in self._create_initializations()
        )
        best = max(runs, key=lambda mixture: mixture.log_likelihood)
        if best.passes and not best.converged:
            message = f"EM did not converge in max_iter={self.max_iter} steps."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self.weights_, self.means_, self.covariances_ = best.weights, best.means, best.covariances
        self.converged_, self.n_iter_ = best.converged, best.passes
        self.lower_bound_ = best.log_likelihood
        return self

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        return self.fit(X).predict(X)

    def predict(self, X: Any) -> np.ndarray:
        """Return the index of each row's most likely component."""
        rows = validate_rows(self, X)
        return self._build_model().predict(rows, **get_run_options(self))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the posterior probability of each component for each row."""
        rows = validate_rows(self, X)
        return self._build_model().predict_proba(rows, **get_run_options(self))

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the log-likelihood of each row."""
        rows = validate_rows(self, X)
        result = freeride.run(self._build_model().predictor(), rows, **get_run_options(self))
        return np.concatenate([to_numpy(batch["log_likelihood"]) for batch in result.batches()])

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean log-likelihood of `X`."""
        return float(self.score_samples(X).mean())

    def bic(self, X: Any) -> float:
        """Return the Bayesian information criterion on `X`. Lower is better."""
        scores = self.score_samples(X)
        return self._build_model().parameter_count * math.log(len(scores)) - 2 * scores.sum()

    def aic(self, X: Any) -> float:
        """Return the Akaike information criterion on `X`. Lower is better."""
        log_likelihood = self.score_samples(X).sum()
        return 2 * self._build_model().parameter_count - 2 * log_likelihood

    def _create_initializations(self) -> list[dict[str, Any]]:
        if self.means_init is not None:
            means = fill_masked(self.means_init)
            return [{"init": check_array(means, dtype=FLOAT_DTYPES, input_name="means_init")}]
        check_scalar(self.n_init, "n_init", Integral, min_val=1)
        seeds = check_random_state(self.random_state).randint(2**31 - 1, size=self.n_init).tolist()
        if isinstance(self.random_state, Integral):
            seeds[0] = int(self.random_state)
        return [{"seed": seed} for seed in seeds]

    def _build_model(self) -> Mixture:
        return Mixture(self.weights_, self.means_, self.covariances_)
