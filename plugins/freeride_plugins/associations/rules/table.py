"""The columns and filters that association rules and sequential rules share."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from freeride_plugins.associations.coded_table import CodedTable
from freeride_plugins.associations.options import RULE_COLUMNS, RULE_COUNT_COLUMNS, RULE_SIDES
lazy from freeride_plugins.associations.rules.measures import ContingencyTable


class RuleTable(CodedTable):
    sides, count_columns = RULE_SIDES, RULE_COUNT_COLUMNS
    sortable_columns: ClassVar[tuple[str, ...]] = RULE_COLUMNS
    default_sort_column = "confidence"
    minor_columns = ("consequent_count", "antecedent_count", "support")

    def compute_columns(self, batch: pa.RecordBatch, names: Sequence[str]) -> list[np.ndarray]:
        table = ContingencyTable.from_rules(batch, self.input_size)
        return [table.compute_measure(name) for name in names]

    def filter(
        self,
        include: Any = (),
        exclude: Any = (),
        *,
        antecedent: Any = (),
        consequent: Any = (),
        min_support: float | None = None,
        min_confidence: float | None = None,
        min_lift: float | None = None,
    ) -> Self:
        """Return the rules with `include` on any side, and the other items on their own sides.

        The minimums are inclusive.
        """
        items = {
            "include": include,
            "exclude": exclude,
            "antecedent": antecedent,
            "consequent": consequent,
        }
        minimums = {"support": min_support, "confidence": min_confidence, "lift": min_lift}
        return self._filter(items, minimums)
