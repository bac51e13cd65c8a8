"""The result of a search for association rules."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa

import freeride
from freeride.formats.batches import map_ahead
from freeride_plugins.associations.mined_table import MinedTable
from freeride_plugins.associations.options import (
    MEASURES,
    RULE_COLUMNS,
    RULE_COUNT_COLUMNS,
)
from freeride_plugins.associations.rules.table import RuleTable
lazy from freeride_plugins.associations.rules.evaluation import RuleEvaluator
lazy from freeride_plugins.associations.rules.recommend import (
    RecommendationIndex,
    Recommendations,
    Recommender,
)


class Rules(RuleTable, MinedTable):
    """Rows of `antecedent`, `consequent`, three counts, `support`, `confidence`, `lift`, ..."""

    sortable_columns = RULE_COLUMNS + MEASURES
    #: Of the result of `evaluate`: the fraction of hidden items that the rules recommended, and
    #: the fraction that the most frequent items would have matched.
    hit_rate: float | None = None
    popularity_hit_rate: float | None = None

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("_indexes", None)
        return state

    @property
    def computed_columns(self) -> Sequence[str]:
        return (*RULE_COLUMNS[len(RULE_COUNT_COLUMNS) :], *self.metadata["measures"])

    def batches(self) -> Iterator[pa.RecordBatch]:
        # The three standard measures cost less than submitting a batch to a thread.
        threads = self.threads if self.metadata["measures"] else 1
        return map_ahead(self.decode_batch, self.read_coded_batches(), threads)

    def recommend(self, basket: Any, n: int = 5, by: str = "confidence") -> Recommendations:
        """Return the `n` best items that `basket` lacks, each with its rule."""
        return self.get_index(by).recommend(basket, n)

    def predictor(self, n: int = 5, by: str = "confidence") -> Recommender:
        return Recommender(self, n, by)

    def predict(self, baskets: Any, n: int = 5, by: str = "confidence", **options: Any) -> Any:
        """Apply `recommend` to many baskets: a row for each, with its items in `prediction`.

        With `explode=True`, there is a row for each recommended item instead.
        """
        return freeride.run(self.predictor(n, by), baskets, **options)

    def evaluator(self) -> RuleEvaluator:
        return RuleEvaluator(self)

    def get_index(self, by: str) -> RecommendationIndex:
        """Return the index behind `recommend` for the ranking column `by`, built on first use."""
        if by not in self._indexes:
            self._indexes[by] = RecommendationIndex(self, by)
        return self._indexes[by]

    @cached_property
    def _indexes(self) -> dict[str, RecommendationIndex]:
        return {}
