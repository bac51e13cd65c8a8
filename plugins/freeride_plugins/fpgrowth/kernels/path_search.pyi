import numpy as np

from freeride_plugins.fpgrowth.kernels.path_cursors import PathCursors
from freeride_plugins.fpgrowth.kernels.state import SearchState

def are_bitmaps_faster(basket_count: float, item_count: float, occurrence_count: float) -> bool: ...

class PathSearch:
    def __init__(self, state: SearchState) -> None: ...
    def mine_paths(
        self, blocks: PathCursors, counts: np.ndarray, items: np.ndarray, start: int, stop: int
    ) -> None: ...
