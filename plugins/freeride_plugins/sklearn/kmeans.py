"""`kmeans` as a scikit-learn clusterer and transformer."""

import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state, check_scalar

import freeride
from freeride import Column
from freeride_plugins import kmeans
from freeride_plugins.kmeans.prediction import CenterDistances, NearestCenter
from freeride_plugins.sklearn.run_options import get_run_options
from freeride_plugins.sklearn.validation import FLOAT_DTYPES, fill_masked, validate_rows


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """Lloyd's k-means, with the same result on any number of threads.

    Parameters
    ----------
    n_clusters, max_iter, tol
        As in `sklearn.cluster.KMeans`.
    init : "k-means++", "random", or an array of centers
    n_init : int or "auto"
        The number of initializations; "auto" is ten for "random" and otherwise one.
    random_state : int, RandomState or None
        An integer gives the initial centers of `freeride.run("kmeans", seed=...)`.
    threads, memory
        The run options of those names. They never change the result.

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, n_iter_, n_features_in_, feature_names_in_
        As in `sklearn.cluster.KMeans`. Centers are float64 for any input.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = None,
        threads: int | None = None,
        memory: int | str | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.threads = threads
        self.memory = memory

    def fit(self, X: Any, y: Any = None) -> Self:
        rows = validate_rows(self, X, reset=True)
        check_scalar(self.n_clusters, "n_clusters", Integral, min_val=1)
        if len(rows) < self.n_clusters:
            raise ValueError(f"n_samples={len(rows)} should be >= n_clusters={self.n_clusters}.")
        options = {"k": self.n_clusters, "max_passes": self.max_iter, "tolerance": self.tol}
        runs = (
            self._run_plugin(kmeans.KMeans, rows, **options, **each)
            for each in self._create_initializations(rows)
        )
        best = min(runs, key=lambda clusters: clusters.inertia)
        if (nonempty_count := np.count_nonzero(best.sizes)) < self.n_clusters:
            message = f"Only {nonempty_count} of the {self.n_clusters} clusters have rows."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self.cluster_centers_, self.inertia_, self.n_iter_ = best.centers, best.inertia, best.passes
        self._n_features_out = self.n_clusters
        self.labels_ = self._predict_column(rows, "prediction")
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the index of each row's nearest center."""
        return self._predict_column(validate_rows(self, X), "prediction")

    def transform(self, X: Any) -> np.ndarray:
        """Return each row's distance to each center."""
        rows = validate_rows(self, X)
        return self._run_plugin(CenterDistances(*self._get_model()), rows)

    def score(self, X: Any, y: Any = None) -> float:
        """Return the negative inertia of `X`, so that higher is better."""
        return -float(np.square(self._predict_column(validate_rows(self, X), "distance")).sum())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _create_initializations(self, rows: np.ndarray) -> list[dict[str, Any]]:
        if not isinstance(self.init, str):
            return [
                {"init": check_array(fill_masked(self.init), dtype=FLOAT_DTYPES, input_name="init")}
            ]
        if self.init not in ("k-means++", "random"):
            raise ValueError(f"init must be 'k-means++', 'random' or centers, not {self.init!r}.")
        run_count = (10 if self.init == "random" else 1) if self.n_init == "auto" else self.n_init
        check_scalar(run_count, "n_init", Integral, min_val=1)
        random_state = check_random_state(self.random_state)
        seeds = random_state.randint(2**31 - 1, size=run_count).tolist()
        if isinstance(self.random_state, Integral):
            seeds[0] = int(self.random_state)
        if self.init == "k-means++":
            return [{"seed": seed} for seed in seeds]
        generators = map(np.random.default_rng, seeds)
        return [
            {"init": rows[each.choice(len(rows), self.n_clusters, False)]} for each in generators
        ]

    def _predict_column(self, rows: np.ndarray, column: str) -> np.ndarray:
        return NearestCenter(*self._get_model()).predict_column(
            column, rows, **get_run_options(self)
        )

    def _get_model(self) -> tuple[np.ndarray, tuple[Column, ...]]:
        centers = np.array(self.cluster_centers_, float)
        names = map(str, range(1, centers.shape[1] + 1))
        return centers, tuple(Column(name, "number", "float64") for name in names)

    def _run_plugin(self, plugin: Any, rows: np.ndarray, **options: Any) -> Any:
        return freeride.run(plugin, rows, **get_run_options(self), **options)
