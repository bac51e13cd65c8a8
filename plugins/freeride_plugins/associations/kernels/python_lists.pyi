from typing import Any

import numpy as np

class DuplicateFinder:
    def find_first_rows(self, offsets: np.ndarray, codes: np.ndarray) -> np.ndarray: ...

def fill_column(
    offsets: np.ndarray,
    codes: np.ndarray,
    first_rows: np.ndarray,
    labels: list[Any],
    container_type: type[list[Any] | frozenset[Any]],
    column: np.ndarray,
    start: int,
) -> None: ...
