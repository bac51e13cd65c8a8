from collections.abc import Sequence
from typing import Any

import numpy as np

from freeride_plugins.trees.kernels.columns import ColumnSet
from freeride_plugins.trees.kernels.partition import RowPartition

type _Block = tuple[Any, ...]

def extract_rows(partition: RowPartition) -> _Block: ...
def extract_rows_by_group(
    partition: RowPartition, node_groups: np.ndarray
) -> dict[int, _Block]: ...
def wrap_block(block: _Block) -> ColumnSet: ...

class RowBuffer:
    def __init__(self, blocks: Sequence[_Block]) -> None: ...
    def get_keys(self, column: int) -> np.ndarray: ...
    def merge_points(self, first_owner: int, end_owner: int) -> _Block: ...
