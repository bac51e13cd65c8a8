import numpy as np

from freeride.reduction.cells import Cells
from freeride_plugins._utils.bitmaps.basket_index import BasketIndex
from freeride_plugins._utils.bitmaps.trie import CandidateTrie

type _TidLists = tuple[np.ndarray, np.ndarray, np.ndarray]

TILE_BASKETS: int

def build_pair_lists(
    basket_index: BasketIndex,
    levels: CandidateTrie,
    roots: np.ndarray,
    first_suffixes: np.ndarray,
    basket_counts: np.ndarray,
) -> _TidLists: ...
def build_next_lists(
    tid_lists: _TidLists, levels: CandidateTrie, root_sizes: np.ndarray, cancel: np.ndarray
) -> _TidLists: ...
def count_in_lists(
    tid_lists: _TidLists, levels: CandidateTrie, cells: Cells, cancel: np.ndarray
) -> None: ...
