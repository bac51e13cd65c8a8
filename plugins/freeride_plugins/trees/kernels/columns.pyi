from collections.abc import Sequence

import numpy as np

from freeride import Table

class ColumnSet:
    def __init__(
        self,
        chunk: Table,
        labels: np.ndarray | None = None,
        column_indexes: Sequence[int] | None = None,
    ) -> None: ...
    @staticmethod
    def from_matrix(values: np.ndarray) -> ColumnSet: ...
