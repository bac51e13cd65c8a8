import numpy as np

from freeride_plugins.trees.kernels.partition import RowPartition
from freeride_plugins.trees.nodes import Nodes

class Router:
    def __init__(
        self,
        nodes: Nodes,
        threshold_keys: np.ndarray,
        targets: np.ndarray | slice = ...,
        all_go_right: np.ndarray | None = None,
        threshold_bins: np.ndarray | None = None,
    ) -> None: ...
    def route(self, partition: RowPartition) -> RowPartition: ...
    def find_leaves(self, partition: RowPartition) -> np.ndarray: ...
    def compare_routes(
        self, other: Router, partition: RowPartition
    ) -> tuple[RowPartition, RowPartition]: ...
