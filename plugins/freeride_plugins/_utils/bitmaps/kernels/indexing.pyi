import numpy as np

def index_baskets(
    basket_offsets: np.ndarray, input_items: np.ndarray, code_of: np.ndarray, item_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]: ...
