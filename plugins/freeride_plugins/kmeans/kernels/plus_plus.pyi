import numpy as np

def choose_centers(
    values: np.ndarray, weights: np.ndarray, k: int, generator: np.random.Generator
) -> tuple[np.ndarray, float]: ...
