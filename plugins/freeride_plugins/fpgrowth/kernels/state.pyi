import numpy as np

from freeride_plugins.associations.kernels.sink import Sink

class SearchState:
    def __init__(
        self, code_count: int, target: str, min_count: int, min_length: int, max_length: int
    ) -> None: ...
    def start_task(
        self,
        sink: Sink,
        cancel: np.ndarray,
        prefix: np.ndarray,
        perfect: np.ndarray,
        subtask: int,
        subtask_count: int,
    ) -> None: ...
