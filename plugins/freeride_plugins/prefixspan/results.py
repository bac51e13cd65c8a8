"""The results of `prefixspan`."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
lazy import pandas as pd

import freeride
from freeride import TableResult, UsageError
from freeride.buffers import to_arrow, to_lists, to_numpy
from freeride.formats.batches import BatchSource
from freeride_plugins.associations.coded_table import CodedTable
from freeride_plugins.associations.options import (
    ITEMSET_COLUMNS,
    RULE_SIDES,
    BasicRuleOptions,
)
from freeride_plugins.associations.rules.constraints import ItemConstraints
from freeride_plugins.associations.rules.table import RuleTable
from freeride_plugins.prefixspan.database import PatternArray
from freeride_plugins.prefixspan.kernels.tokens import decode_events
from freeride_plugins.prefixspan.selection import PatternCounts, PatternSelector, RuleSelector
lazy from freeride.report import Report
lazy from freeride_plugins.associations.io import frames
lazy from freeride_plugins.prefixspan import reports, saved
lazy from freeride_plugins.prefixspan.evaluation import Evaluator
lazy from freeride_plugins.prefixspan.prediction import NextItemPredictor


class SequenceTable(CodedTable):
    """Stores lists of tokens. The first is shown as a list of events, and a second as one event."""

    row_noun: ClassVar = "sequence"
    pattern_noun: ClassVar = "pattern"

    @classmethod
    def restore(cls, records: Any, metadata: Mapping[str, Any]) -> Self:
        rows = saved.open_rows(records, cls, metadata)
        return cls(rows, rows.labels, metadata)

    def expand_side(self, batch: pa.RecordBatch, side: str) -> pa.Array:
        offsets, tokens = PatternArray.from_lists(batch[side], widen=False)
        if side != self.sides[0]:
            return to_lists(offsets, to_arrow(tokens >> 1))
        offsets, event_offsets = decode_events(offsets, tokens)
        return to_lists(offsets, to_lists(event_offsets, to_arrow(tokens >> 1)))

    def to_pandas(self) -> pd.DataFrame:
        return frames.to_data_frame(self)

    def report_contents(self) -> Report:
        return reports.build_report(self)

    def evaluator(self) -> Evaluator:
        return Evaluator(self)

    def evaluate(self, data: Any, **options: Any) -> Self:
        """Return the same rows with their counts in `data`, under the same gaps and window.

        `options` are input and run options.
        """
        return freeride.run(self.evaluator(), data, **options)

    def find_sequences(self, pattern: Any, data: Any, /, **options: Any) -> TableResult:
        """List the sequences of `data` that contain `pattern`, under this result's time limits.

        `pattern` is a list of events, each an item or a collection of items, or text as in a CSV
        result. A row has the sequence's keys, if the input has any, and its index as `row`.
        """
        return freeride.run(Evaluator(self, pattern), data, **options)

    def predict(self, data: Any, n: int = 5, by: str = "confidence", **options: Any) -> TableResult:
        """Return a row for each sequence of `data`, with its `n` likeliest next items."""
        return freeride.run(self.predictor(n, by), data, **options)

    def predictor(self, n: int = 5, by: str = "confidence") -> NextItemPredictor:
        return NextItemPredictor(self, n, by)


class Patterns(SequenceTable):
    """Rows of `sequence`, a list of events with items in label order, `count` and `support`."""

    sides, count_columns = ("sequence",), ("count",)
    sortable_columns, default_sort_column = ITEMSET_COLUMNS, "count"

    def rules(self, **options: Any) -> SequentialRules:
        """Split these patterns into rules, in memory. Takes the plugin's options for rules."""
        if not self.metadata.get("complete"):
            raise UsageError(
                "Rules need the count of every prefix, and these patterns lack some (they are "
                "closed, maximal or filtered). Mine the sequences with --target rules instead."
            )
        if unknown := sorted(options.keys() - {"min_confidence", "min_lift", *RULE_SIDES}):
            raise UsageError(
                f"rules() takes min_confidence, min_lift, antecedent and consequent, not {unknown}."
            )
        thresholds, batch = (
            BasicRuleOptions(**options),
            pa.concat_batches(self.read_coded_batches()),
        )
        patterns, counts = PatternArray.from_lists(batch["sequence"]), to_numpy(batch["count"])
        lookup = PatternCounts.create(patterns, counts)
        constraints = ItemConstraints.from_options(thresholds, self.labels)
        selector = RuleSelector(
            PatternSelector(np.arange(len(self.labels)), constraints),
            lookup,
            self.input_size,
            thresholds.confidence,
            thresholds.min_lift,
        )
        rows = selector.build_rows(
            patterns, counts, lookup.find_counts(patterns.split_last_event()[0])
        )
        metadata = {key: value for key, value in self.metadata.items() if key != "sorted_by"}
        metadata |= {"target": "rules", "complete": False}
        rules = SequentialRules(BatchSource.from_batches([rows]), self.labels, metadata)
        rules.plugin, rules.notes = self.plugin, constraints.notes
        rules.options = {**self.options, "target": "rules", **options}
        return rules

    def predictor(self, n: int = 5, by: str = "confidence") -> NextItemPredictor:
        return self.rules(min_confidence=0).predictor(n, by)


class SequentialRules(RuleTable, SequenceTable):
    """Rows of `antecedent`, a list of events, `consequent`, one event, and counts and measures."""
