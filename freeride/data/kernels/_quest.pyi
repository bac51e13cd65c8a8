import numpy as np

def generate_baskets(
    sizes: np.ndarray,
    pattern_offsets: np.ndarray,
    pattern_items: np.ndarray,
    cumulative: np.ndarray,
    corruption: np.ndarray,
    state: int,
) -> tuple[np.ndarray, np.ndarray]: ...
def format_baskets(offsets: np.ndarray, items: np.ndarray, separator: int) -> memoryview: ...
