import numpy as np

from freeride_plugins._utils.bitmaps.basket_index import BasketIndex

def write_pair_keys(
    basket_index: BasketIndex, root: int, root_step: int, suffix: int, keys: np.ndarray
) -> tuple[int, int, int]: ...
