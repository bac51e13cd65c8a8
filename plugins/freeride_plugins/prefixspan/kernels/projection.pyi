from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

OCCURRENCE: np.dtype

class Extensions(NamedTuple):
    tokens: np.ndarray
    counts: np.ndarray
    offsets: np.ndarray
    occurrences: np.ndarray
    def find_first_occurrences(self) -> np.ndarray: ...
    def select(self, tokens: Sequence[int]) -> np.ndarray: ...

class Projector:
    def __init__(
        self, database: Any, limits: Any, max_bytes: int, keeps_all_occurrences: bool = False
    ) -> None: ...
    def find_extensions(
        self, occurrences: np.ndarray | None = None, min_count: int = 1
    ) -> Extensions: ...
