import numpy as np

def factorize_covariance(covariance: np.ndarray) -> np.ndarray | None: ...
def compute_responsibilities(
    values: np.ndarray,
    means: np.ndarray,
    factors: np.ndarray,
    log_scales: np.ndarray,
    is_hard: bool = False,
) -> tuple[np.ndarray, np.ndarray]: ...
