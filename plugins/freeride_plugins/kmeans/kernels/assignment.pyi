from typing import Any

import numpy as np

from freeride_plugins._distances.kernels.targets import Targets

class Assignment:
    labels: np.ndarray
    sizes: np.ndarray
    sums: np.ndarray
    distances: np.ndarray
    inertias: np.ndarray
    margins: np.ndarray
    def __init__(
        self,
        values: np.ndarray,
        centers: Targets,
        sums: bool = False,
        distances: bool = False,
        margins: bool = False,
    ) -> None: ...
    def reuse_bounds(self, labels: np.ndarray, margins: np.ndarray, decrements: Any) -> None: ...
    def run(self, cancel: np.ndarray | None = None) -> bool: ...

def add_cluster_sums(array: Any, totals: np.ndarray, sizes: np.ndarray) -> None: ...
