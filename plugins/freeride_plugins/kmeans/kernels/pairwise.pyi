import numpy as np

def compute_pairwise_distances(
    rows: np.ndarray, centers: np.ndarray, cancel: np.ndarray
) -> np.ndarray: ...
