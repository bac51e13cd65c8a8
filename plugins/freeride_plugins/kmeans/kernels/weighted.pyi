import numpy as np

def sum_weighted_rows(
    values: np.ndarray, labels: np.ndarray, weights: np.ndarray, cluster_count: int
) -> tuple[np.ndarray, np.ndarray]: ...
