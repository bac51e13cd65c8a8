import numpy as np

def compute_p_values(
    both: np.ndarray, left: np.ndarray, right: np.ndarray, total: int
) -> np.ndarray: ...
