import numpy as np

from freeride_plugins.associations.kernels.itemset_table import ItemsetArrays

class AntecedentTrie:
    def __init__(
        self,
        antecedents: ItemsetArrays,
        consequents: ItemsetArrays,
        scores: np.ndarray,
        lifts: np.ndarray,
        counts: np.ndarray,
        item_count: int,
    ) -> None: ...
    def recommend(
        self,
        offsets: np.ndarray,
        items: np.ndarray,
        code_of: np.ndarray,
        max_items: int,
        cancel: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
