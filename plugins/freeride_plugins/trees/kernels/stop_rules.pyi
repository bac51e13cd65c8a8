import numpy as np

from freeride_plugins.trees.params import TreeParams

class StopRules:
    def __init__(self, params: TreeParams) -> None: ...
    def mask_splittable(self, statistics: np.ndarray, depths: np.ndarray) -> np.ndarray: ...
