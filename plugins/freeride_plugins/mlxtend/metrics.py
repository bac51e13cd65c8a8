"""mlxtend's metrics of rules, computed from their counts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from freeride import InputError
from freeride_plugins.associations.itemset_array import ItemsetArray
from freeride_plugins.associations.options import RULE_SIDES
from freeride_plugins.associations.rules.measures import ContingencyTable
from freeride_plugins.mlxtend.frames import compute_item_supports, read_cells
from freeride_plugins.mlxtend.missing_values import MaskedCounter

METRICS = [
    "antecedent support",
    "consequent support",
    "support",
    "confidence",
    "lift",
    "representativity",
    "leverage",
    "conviction",
    "zhangs_metric",
    "jaccard",
    "certainty",
    "kulczynski",
]


class Scorer:
    def __init__(self, basket_count: int) -> None:
        self._basket_count = basket_count

    def score(self, rules: pa.RecordBatch, names: Sequence[str]) -> list[np.ndarray]:
        for name in set(names) - set(METRICS):
            raise KeyError(name)
        table = ContingencyTable.from_rules(rules, self._basket_count)
        overrides = self._compute_overrides(rules, table)
        return [
            overrides[name]
            if name in overrides
            else table.compute_measure(name.removesuffix("s_metric"))
            for name in names
        ]

    def _compute_overrides(
        self, rules: pa.RecordBatch, table: ContingencyTable
    ) -> dict[str, np.ndarray]:
        """Return the metrics that are not measures of `table`."""
        return {
            "antecedent support": table.left / table.n,
            "consequent support": table.right / table.n,
            "representativity": np.ones(len(rules)),
        }


class _MaskedScorer(Scorer):
    """Computes confidence among the rows that have no missing value in the rule's columns."""

    def __init__(self, basket_count: int, counter: MaskedCounter, column_of: np.ndarray) -> None:
        super().__init__(basket_count)
        self._counter, self._column_of = counter, column_of

    def _compute_overrides(
        self, rules: pa.RecordBatch, table: ContingencyTable
    ) -> dict[str, np.ndarray]:
        count_rows = self._counter.count_rows
        left, right = (
            ItemsetArray.from_batches([rules.select([side, "count"])], self._column_of)
            for side in RULE_SIDES
        )
        both, known = count_rows(true=[left, right]), count_rows(known=[left, right])
        prior = table.right / table.n
        with np.errstate(divide="ignore", invalid="ignore"):
            confidence = both / count_rows(true=[left], known=[right])
            return super()._compute_overrides(rules, table) | {
                "confidence": confidence,
                "lift": confidence / prior,
                "representativity": known / self._counter.row_count,
                "conviction": np.where(confidence < 1, (1 - prior) / (1 - confidence), np.inf),
                "certainty": np.where(prior == 1, 0, (confidence - prior) / (1 - prior)),
                "kulczynski": (confidence + both / count_rows(true=[right], known=[left])) / 2,
            }


def create_masked_scorer(
    basket_count: int, frame: pd.DataFrame, labels: list[Any], itemsets: ItemsetArray
) -> Scorer:
    is_true, is_missing = read_cells(frame, null_values=True)
    if is_missing is None:
        return Scorer(basket_count)
    # Integer items may be column indexes or column names. The supports of the items decide.
    indexes = pd.RangeIndex(frame.shape[1]), frame.columns
    mappings = [index.get_indexer(labels) for index in indexes if index.is_unique]
    mappings = [columns for columns in mappings if columns.min() >= 0]
    if not mappings:
        raise InputError("The items must be the names or indexes of the columns of df_orig.")
    singletons = itemsets.take(np.flatnonzero(itemsets.lengths == 1))
    supports = compute_item_supports(is_true, is_missing)

    def compute_error(columns: np.ndarray) -> float:
        actual = supports[columns[singletons.items]]
        return np.abs(actual - singletons.counts / basket_count).sum()

    counter = MaskedCounter(is_true, is_missing)
    return _MaskedScorer(basket_count, counter, min(mappings, key=compute_error))
