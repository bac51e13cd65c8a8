from typing import Any

import numpy as np
import numpy.typing as npt

STRATEGIES: tuple[str, ...]

class Cells:
    shape: tuple[int, ...]
    size: int
    _has_overflowed: int
    def __init__(
        self,
        shape: tuple[int, ...],
        operation: str,
        is_float: bool,
        strategy: str,
        scale: float = 0,
    ) -> None: ...
    def add(self, index: Any, value: npt.ArrayLike = 1) -> None: ...

def compute_footprint(
    size: int, operation: str, is_float: bool, strategy: str, scale: float = 0
) -> int: ...
def surrender(cells: Cells) -> np.ndarray: ...
def merge_float_sums(left: np.ndarray, right: np.ndarray) -> None: ...
def to_floats(words: np.ndarray, floats: np.ndarray) -> None: ...
