import numpy as np

from freeride_plugins.trees.kernels.columns import ColumnSet

class RowPartition:
    def __init__(
        self,
        columns: ColumnSet,
        holdout: float = 0,
        selects_holdout: bool = False,
        compressed: tuple[np.ndarray, ...] | None = None,
    ) -> None: ...
    def sum_statistics(self, cell_width: int) -> np.ndarray: ...
    def sample_evenly(self, step: float, seed: int) -> RowPartition: ...
    def sample_stratified(self, steps: np.ndarray) -> RowPartition: ...
