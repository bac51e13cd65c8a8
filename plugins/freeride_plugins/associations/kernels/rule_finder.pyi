from typing import Any

import numpy as np

from freeride_plugins.associations.kernels.itemset_table import CountTable, ItemsetArrays

IN_ANTECEDENT: int
IN_CONSEQUENT: int
REQUIRED: int

class RuleFinder:
    max_confidence: float
    max_lift: float
    min_p: float
    def __init__(
        self, item_flags: np.ndarray, criteria: dict[str, Any], cancel: np.ndarray
    ) -> None: ...
    def set_itemsets(self, itemsets: ItemsetArrays, subset_counts: CountTable) -> None: ...
    def count_rules(self) -> np.ndarray: ...
    def find_rules(self, row: int, min_rule_count: int) -> tuple[int, int, int, int]: ...
    def write_rules(
        self,
        offsets: np.ndarray,
        antecedents: np.ndarray,
        consequents: np.ndarray,
        counts: np.ndarray,
    ) -> None: ...
