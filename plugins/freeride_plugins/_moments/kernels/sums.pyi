import numpy as np

def sum_moments(
    values: np.ndarray,
    shifts: np.ndarray,
    weights: np.ndarray | None,
    is_diagonal: bool,
    cancel: np.ndarray,
) -> np.ndarray: ...
def project_rows(values: np.ndarray, mean: np.ndarray, axes: np.ndarray) -> np.ndarray: ...
