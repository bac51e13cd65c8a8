import numpy as np

from freeride_plugins.trees.ensemble import Ensemble
from freeride_plugins.trees.kernels.columns import ColumnSet

class EnsembleKernel:
    def __init__(self, ensemble: Ensemble, keys: np.ndarray, all_go_right: np.ndarray) -> None: ...
    def predict(
        self, columns: ColumnSet, bootstrap_seeds: np.ndarray | None = None
    ) -> np.ndarray: ...
    def explain(
        self,
        columns: ColumnSet,
        outputs: np.ndarray,
        shifts: np.ndarray,
        points: np.ndarray,
        point_weights: np.ndarray,
        depth: int,
        cancel: np.ndarray,
    ) -> np.ndarray: ...
