import numpy as np

from freeride_plugins.apriori.hash_tree import HashTree

def count_subsets(
    hash_tree: HashTree, baskets: np.ndarray, sentinel: int, cancel: np.ndarray
) -> tuple[np.ndarray, int]: ...
