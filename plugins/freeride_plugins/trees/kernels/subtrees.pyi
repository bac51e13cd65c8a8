import numpy as np

from freeride_plugins.trees.kernels.criterion import BaseCriterion
from freeride_plugins.trees.kernels.row_buffer import RowBuffer
from freeride_plugins.trees.kernels.stop_rules import StopRules
from freeride_plugins.trees.splits import Splits

def compute_row_bytes(column_count: int, kind: int) -> int: ...

class SubtreeGrower:
    def __init__(
        self, stop_rules: StopRules, cell_width: int, group_counts: np.ndarray, draw_count: int
    ) -> None: ...
    def grow_subtrees(
        self,
        criterion: BaseCriterion,
        rows: RowBuffer,
        depths: np.ndarray,
        seeds: np.ndarray,
        cancel: np.ndarray,
    ) -> Splits: ...
    def load_table(self, rows: RowBuffer, cancel: np.ndarray) -> None: ...
    def grow_tree(
        self, criterion: BaseCriterion, labels: np.ndarray, seed: int, cancel: np.ndarray
    ) -> tuple[np.ndarray, Splits]: ...
