import numpy as np

from freeride_plugins.trees.binning import BinMapper
from freeride_plugins.trees.candidates import CandidateBins
from freeride_plugins.trees.kernels.criterion import BaseCriterion
from freeride_plugins.trees.kernels.row_buffer import RowBuffer
from freeride_plugins.trees.kernels.stop_rules import StopRules
from freeride_plugins.trees.splits import Splits

class HistogramSearch:
    def __init__(
        self, stop_rules: StopRules, mapper: BinMapper, statistics: np.ndarray, totals: np.ndarray
    ) -> None: ...
    def search_bins(
        self,
        criterion: BaseCriterion,
        start: int,
        end: int,
        margins: np.ndarray,
        column_mask: np.ndarray,
        cancel: np.ndarray,
    ) -> tuple[Splits, np.ndarray]: ...
    def search_points(
        self,
        criterion: BaseCriterion,
        points: RowBuffer,
        candidates: CandidateBins,
        run_range: tuple[int, int],
        max_losses: np.ndarray,
        cancel: np.ndarray,
    ) -> tuple[Splits, np.ndarray]: ...
