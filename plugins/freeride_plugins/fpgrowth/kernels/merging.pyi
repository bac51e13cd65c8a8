import numpy as np

def build_merged_bitmaps(
    offsets: np.ndarray, items: np.ndarray, code_of: np.ndarray, code_count: int
) -> np.ndarray: ...
