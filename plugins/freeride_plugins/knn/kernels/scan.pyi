import numpy as np

from freeride_plugins._distances.kernels.targets import Targets

def scan_rows(
    values: np.ndarray,
    start: int,
    labels: np.ndarray | None,
    queries: Targets,
    buffers: np.ndarray,
    k: int,
    cancel: np.ndarray,
) -> bool: ...
