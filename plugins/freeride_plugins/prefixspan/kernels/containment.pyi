import numpy as np

def compare_small_groups(
    offsets: np.ndarray, tokens: np.ndarray, keys: np.ndarray
) -> tuple[np.ndarray, np.ndarray]: ...
