import numpy as np

from freeride_plugins.trees.kernels.criterion import BaseCriterion
from freeride_plugins.trees.kernels.stop_rules import StopRules
from freeride_plugins.trees.splits import Splits

class BestSplitTracker:
    def __init__(self, stop_rules: StopRules, cell_width: int) -> None: ...

def select_best_splits(
    criterion: BaseCriterion, stop_rules: StopRules, splits: Splits, totals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]: ...
