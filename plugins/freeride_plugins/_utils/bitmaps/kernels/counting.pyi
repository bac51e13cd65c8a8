import numpy as np

from freeride.reduction.cells import Cells
from freeride_plugins._utils.bitmaps.basket_index import BasketIndex
from freeride_plugins._utils.bitmaps.trie import CandidateTrie

def count_candidates(
    basket_index: BasketIndex,
    levels: CandidateTrie,
    cells: Cells,
    first_cell: int,
    cancel: np.ndarray,
    all_levels: bool = False,
) -> tuple[np.ndarray, np.ndarray]: ...
