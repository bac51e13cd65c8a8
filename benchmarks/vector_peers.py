"""The workloads of k-means and nearest neighbours, and each peer's trial on one."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import NamedTuple

import numpy as np

from benchmarks.measurement import Python314TrialFactory, Trial, TrialFactory

PASSES = 20
BLOBS = 100


class Workload(NamedTuple):
    rows: int
    columns: int
    k: int
    queries: int = 0
    dtype: str = "float32"
    #: "uniform", "clustered", or "sorted" by cluster.
    shape: str = "uniform"
    #: From a k-means++ start, and for freeride through its scikit-learn layer.
    seeded: bool = False

    @property
    def name(self) -> str:
        task = f"knn {self.queries:,} in" if self.queries else "kmeans" + "++" * self.seeded
        return f"{task} {self.rows:,} x {self.columns:,}, k {self.k:,}, {self.shape} {self.dtype}"

    def generate_arrays(self, dtype: str | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The rows, and the queries or the first centers."""
        generator = np.random.default_rng(0)
        count = self.rows + self.queries
        values = generator.random((count, self.columns), self.dtype)
        if self.shape != "uniform":
            blobs = generator.integers(BLOBS, size=count)
            if self.shape == "sorted":
                blobs[: self.rows].sort()
            values += 4 * generator.random((BLOBS, self.columns), self.dtype)[blobs]
        rows, queries = np.split(values.astype(dtype or self.dtype, copy=False), [self.rows])
        return rows, (queries if self.queries else rows[:: self.rows // self.k][: self.k]).copy()


def create_trial(
    workload: Workload, run: Callable[[], np.ndarray], arrays: Sequence[np.ndarray]
) -> Trial:
    """The summary is a mean squared distance, computed here from the centers or the indices."""
    rows, others = arrays

    def measure_neighbour_distance(indices: np.ndarray) -> float:
        return float(np.square(rows[indices[:100]] - others[:100, None]).sum(2).mean())

    def measure_center_distance(centers: np.ndarray) -> float:
        sample = rows[1 :: len(rows) // 1000 + 1]
        return float(np.mean([np.square(centers - row).sum(1).min() for row in sample]))

    return Trial(run, measure_neighbour_distance if workload.queries else measure_center_distance)


def create_estimator_trial(module_name: str, workload: Workload, **options: str) -> Trial:
    module = import_module(module_name)
    rows, others = workload.generate_arrays()

    def run() -> np.ndarray:
        if workload.queries:
            model = module.NearestNeighbors(n_neighbors=workload.k, n_jobs=-1)
            return model.fit(rows).kneighbors(others)[1]
        init = "k-means++" if workload.seeded else others
        model = module.KMeans(
            workload.k, init=init, max_iter=PASSES, tol=0, random_state=0, **options
        )
        return model.fit(rows).cluster_centers_

    return create_trial(workload, run, (rows, others))


def create_faiss_trial(workload: Workload) -> Trial:
    import faiss

    rows, others = workload.generate_arrays("float32")

    def run() -> np.ndarray:
        if workload.queries:
            return faiss.knn(others, rows, workload.k)[1]
        unsampled = {"min_points_per_centroid": 1, "max_points_per_centroid": workload.rows}
        model = faiss.Kmeans(workload.columns, workload.k, niter=PASSES, **unsampled)
        model.train(rows, init_centroids=others)
        return model.centroids

    return create_trial(workload, run, (rows, others))


def get_peers(workload: Workload) -> dict[str, TrialFactory]:
    module = "neighbors" if workload.queries else "cluster"
    peers: dict[str, TrialFactory] = {
        "scikit-learn": partial(create_estimator_trial, f"sklearn.{module}", workload),
        "Intel": Python314TrialFactory(create_estimator_trial, f"sklearnex.{module}", workload),
    }
    if workload.shape != "uniform" and not workload.queries:
        peers["Elkan"] = partial(
            create_estimator_trial, "sklearn.cluster", workload, algorithm="elkan"
        )
    return peers if workload.seeded else peers | {"faiss": partial(create_faiss_trial, workload)}
