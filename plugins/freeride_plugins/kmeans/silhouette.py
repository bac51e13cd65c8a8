"""The mean silhouette coefficient of a clustering, on a sample of the rows."""

from dataclasses import dataclass

import numpy as np

from freeride import Data, Into, Pass, Steps, Sum, Task, hookimpl
from freeride_plugins._distances.kernels.targets import Targets
from freeride_plugins.kmeans.kernels.assignment import Assignment
from freeride_plugins.kmeans.kernels.pairwise import compute_pairwise_distances

# Independent of the resources, because it determines the rounding of the sum.
ROWS_PER_TASK = 128


def draw_silhouette_sample(data: Data, sample_size: int, seed: int) -> Steps[np.ndarray]:
    """Return `sample_size` random rows, or all if there are fewer, as float64."""
    sample_size = min(sample_size, data.rows)
    # Each thread holds two copies of the sample, and one task's distances to it.
    thread_bytes = 8 * sample_size * (2 * len(data.columns) + ROWS_PER_TASK)
    data.resources.require(
        thread_bytes * (data.resources.threads + 1), "The silhouette", "Lower --silhouette-rows"
    )
    return np.asarray((yield from data.draw(sample_size, seed)), np.float64)


def compute_silhouette(sample: np.ndarray, centers: np.ndarray) -> Steps[float]:
    """Return the mean coefficient of the valid rows `sample`; 0 if they are all in one cluster."""
    assignment = Assignment(sample, Targets(centers))
    assignment.run()
    sizes = assignment.sizes[assignment.sizes > 0]
    if len(sizes) == 1:
        return 0.0
    reducer = SumSilhouettes(sample[np.argsort(assignment.labels, kind="stable")], sizes)
    tasks = [slice(start, start + ROWS_PER_TASK) for start in range(0, len(sample), ROWS_PER_TASK)]
    totals = yield Pass(reducer, {"coefficients": Sum((), float)}, tasks, "silhouette")
    return float(totals.coefficients) / len(sample)


@dataclass
class SumSilhouettes:
    #: Sorted by cluster.
    sample: np.ndarray
    #: The row count of each cluster in `sample`. None is 0.
    sizes: np.ndarray

    @hookimpl
    def local_reduce(self, chunk: Task[slice], into: Into) -> None:
        rows, sizes = self.sample[chunk.value], self.sizes
        distances = compute_pairwise_distances(rows, self.sample, into.cancel)
        if into.cancel[0]:
            return
        distance_sums = np.add.reduceat(distances, np.cumsum(sizes) - sizes, axis=1)
        labels = np.repeat(np.arange(len(sizes)), sizes)[chunk.value]
        own_cells = np.arange(len(rows)), labels
        cohesion = distance_sums[own_cells] / np.maximum(sizes[labels] - 1, 1)
        distance_sums[own_cells] = np.inf
        separation = (distance_sums / sizes).min(1)
        scale = np.maximum(cohesion, separation)
        # By definition, the only row of a cluster has the coefficient 0.
        is_defined = (sizes[labels] > 1) & (scale > 0)
        into.coefficients.add(..., ((separation - cohesion)[is_defined] / scale[is_defined]).sum())
