import numpy as np

from freeride_plugins.prefixspan.kernels.projection import Projector

class PatternTrie:
    @property
    def node_count(self) -> int: ...
    def __init__(self, token_count: int) -> None: ...
    def insert(
        self, offsets: np.ndarray, tokens: np.ndarray, parents: np.ndarray | None = None
    ) -> np.ndarray: ...
    def find(self, offsets: np.ndarray, tokens: np.ndarray) -> np.ndarray: ...
    def count_matches(self, projector: Projector, cancel: np.ndarray) -> np.ndarray: ...
    def rank_next_items(
        self, projector: Projector, next_items: NextItems, cancel: np.ndarray
    ) -> None: ...

class NextItems:
    def __init__(
        self,
        offsets: np.ndarray,
        predictions: np.ndarray,
        codes: np.ndarray,
        end_times: np.ndarray,
        item_count: int,
    ) -> None: ...
    def to_lists(self) -> tuple[np.ndarray, np.ndarray]: ...
