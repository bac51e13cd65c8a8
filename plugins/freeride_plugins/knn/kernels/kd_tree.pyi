import numpy as np

MAX_TREE_WIDTH: int

class KdTree:
    def __init__(self, values: np.ndarray, start: int, labels: np.ndarray | None) -> None: ...
    def search(
        self, queries: np.ndarray, buffers: np.ndarray, k: int, cancel: np.ndarray
    ) -> None: ...
