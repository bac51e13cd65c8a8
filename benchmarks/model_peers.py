"""Each peer's trial on a Gaussian mixture or on PCA."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measurement import Trial

COMPONENT_COUNT, PASS_COUNT = 8, 10


def create_onedal_trial(task: str, path: Path) -> Trial:
    import daal4py

    rows = np.load(path)
    if task == "pca":
        # `daal4py.pca` would standardize the columns.
        return Trial(
            lambda: np.linalg.eigh(daal4py.covariance().compute(rows).covariance),
            lambda result: result.eigenvalues[::-1].tolist(),
        )

    def fit_mixture() -> Any:
        algorithm = daal4py.em_gmm(
            COMPONENT_COUNT,
            maxIterations=PASS_COUNT,
            accuracyThreshold=0,
            regularizationFactor=1e-6,
        )
        weights = np.full((1, COMPONENT_COUNT), 1 / COMPONENT_COUNT)
        identities = [np.eye(rows.shape[1]) for _ in range(COMPONENT_COUNT)]
        return algorithm.compute(rows, weights, rows[:COMPONENT_COUNT].copy(), identities)

    return Trial(fit_mixture, lambda result: result.weights.ravel().tolist())


def create_scikit_learn_trial(task: str, path: Path) -> Trial:
    from sklearn.decomposition import PCA
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    rows = np.load(path)
    if task == "pca":
        pca = PCA(svd_solver="covariance_eigh")
        return Trial(lambda: pca.fit(rows), lambda model: model.explained_variance_)
    warnings.simplefilter("ignore", ConvergenceWarning)
    mixture = GaussianMixture(
        COMPONENT_COUNT,
        tol=0,
        max_iter=PASS_COUNT,
        init_params="random_from_data",
        weights_init=np.full(COMPONENT_COUNT, 1 / COMPONENT_COUNT),
        means_init=rows[:COMPONENT_COUNT],
        precisions_init=np.array([np.eye(rows.shape[1])] * COMPONENT_COUNT),
    )
    return Trial(lambda: mixture.fit(rows), lambda model: model.weights_)
