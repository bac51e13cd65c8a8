from collections.abc import Sequence

import numpy as np

from freeride.reduction.cells import Cells
from freeride_plugins._utils.bitmaps.trie import TrieLevel
from freeride_plugins.associations.kernels.sink import Sink

class TrieVisitor:
    def traverse_roots(
        self, levels: Sequence[TrieLevel], basket_count: int, start: int, stop: int
    ) -> None: ...

class ItemsetReporter(TrieVisitor):
    def __init__(self, sink: Sink, subsumed: np.ndarray | None) -> None: ...

class SubsumptionMarker(TrieVisitor):
    def __init__(self, cells: Cells, maximal: bool, cancel: np.ndarray) -> None: ...
