import numpy as np

from freeride_plugins.fpgrowth.kernels.state import SearchState

MAX_WORD_BASKETS: int
MIN_SORTED_TAIL_SIZE: int

def mine_bitmaps(
    state: SearchState,
    bitmaps: np.ndarray,
    counts: np.ndarray,
    items: np.ndarray,
    start: int,
    stop: int,
) -> None: ...
