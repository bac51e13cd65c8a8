from typing import Any

import numpy as np

TARGETS: dict[str, int]

class PatternSearch:
    def __init__(
        self, database: Any, query: Any, writer: Any, cancel: np.ndarray, max_bytes: int
    ) -> None: ...
    def run(
        self,
        start: tuple[int, ...],
        stop: tuple[int, ...],
        min_count: int,
        prefix_counts: tuple[int, ...] = (),
    ) -> None: ...

def create_tag(
    query: Any, pattern: np.ndarray, prefix_counts: np.ndarray, support_hash: int
) -> int: ...
