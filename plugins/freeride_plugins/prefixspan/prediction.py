"""Predicts the next items of sequences from rules."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pyarrow as pa

from freeride import Data, Into, Pass, Records, Sequences, Steps, TableResult, hookimpl, option
from freeride.buffers import to_arrow, to_lists
from freeride_plugins.associations.coded_table import CodedTable
from freeride_plugins.associations.inputs.keys import prepend_keys
from freeride_plugins.associations.limits import require_rows_in_memory
from freeride_plugins.associations.rules.recommend import (
    Predictions,
    warn_about_unknown_items,
)
from freeride_plugins.associations.validation import check_choice, check_positive_integer
from freeride_plugins.prefixspan.database import PatternArray
from freeride_plugins.prefixspan.evaluation import ChunkEncoder
from freeride_plugins.prefixspan.kernels.trie import NextItems, PatternTrie

_MAX_PREDICTIONS_PER_CALL = 1 << 20
_MEASURES = ("confidence", "lift")
_SCHEMA = pa.schema(
    (name, pa.list_(value_type))
    for name, value_type in [
        ("prediction", pa.int32()),
        *((name, pa.float64()) for name in _MEASURES),
        ("rule", pa.int64()),
    ]
)


@dataclass
class NextItemPredictor:
    """Predicts the next items of each sequence."""

    input: ClassVar = "sequences"
    keyed: ClassVar = True

    rules: CodedTable = field(repr=False)
    n: int = option(5, "Maximum number of items to predict for a sequence.", metavar="N")
    by: str = option("confidence", "The column that ranks the rules.", metavar="COLUMN")

    def __post_init__(self) -> None:
        check_positive_integer("n", self.n)
        check_choice("by", self.by, self.rules.sortable_columns)

    @hookimpl
    def iterate(self, data: Data) -> Steps[TableResult]:
        require_rows_in_memory(len(self.rules), data.resources, "Predicting from")
        index, labels = _RuleIndex(self.rules, self.by), self.rules.labels
        encoder = yield from ChunkEncoder.create(self.rules, data)
        warn_about_unknown_items(data, np.flatnonzero(~index.is_in_a_rule[encoder.codes]))
        schema = prepend_keys(data.keys or (), _SCHEMA, "sequence")
        reducer = _Predict(encoder, index, min(self.n, len(labels) + 1), schema)
        total = yield Pass(reducer, {"predictions": Records()}, title="predict")
        return Predictions(total.predictions, labels, schema)


class _RuleIndex:
    """A prediction is one item of a rule's consequent. Predictions are numbered best first."""

    def __init__(self, rules: CodedTable, by: str) -> None:
        batch = pa.concat_batches(rules.read_coded_batches())
        antecedents, consequents = (PatternArray.from_lists(batch[side]) for side in rules.sides)
        counts = rules.get_column(batch, "count")
        tie_keys = [np.diff(antecedents.offsets), -counts, -rules.get_column(batch, "lift")]
        order = np.lexsort([*tie_keys, rules.compute_sort_keys(batch, by)])
        occurs: np.ndarray = counts.take(order) > 0  # An evaluated result has rules with count 0.
        order = order[occurs]
        offsets, tokens = consequents.take(order)
        #: For each prediction: the row of its rule, its item and its measures.
        self.rows, self.codes = np.repeat(order, np.diff(offsets)), tokens >> 1
        self.measures = [column[self.rows] for column in rules.compute_columns(batch, _MEASURES)]

        self.trie = PatternTrie(len(antecedents.tokens))
        nodes = self.trie.insert(*antecedents)[self.rows]
        self.predictions_by_node = np.argsort(nodes, kind="stable").astype(np.int32)
        sizes = np.bincount(nodes, minlength=self.trie.node_count)
        self.node_offsets = np.append(0, np.cumsum(sizes))
        #: By code. The last entry serves the code -1.
        self.is_in_a_rule = np.zeros(len(rules.labels) + 1, bool)
        self.is_in_a_rule[antecedents.tokens >> 1] = self.is_in_a_rule[self.codes] = True


@dataclass
class _Predict:
    encoder: ChunkEncoder
    index: _RuleIndex
    n: int
    schema: pa.Schema

    @hookimpl
    def local_reduce(self, chunk: Sequences, into: Into) -> None:
        index, step = self.index, max(_MAX_PREDICTIONS_PER_CALL // self.n, 1)
        for start in range(0, len(chunk), step):
            part = chunk.take(np.arange(start, min(start + step, len(chunk))))
            end_times = np.append(0, self.encoder.limits.compute_ticks(part))[part.offsets[1:]]
            next_items = NextItems(
                index.node_offsets, index.predictions_by_node, index.codes, end_times, self.n
            )
            projector = self.encoder.create_projector(part, keeps_all_occurrences=True)
            index.trie.rank_next_items(projector, next_items, into.cancel)
            offsets, predictions = next_items.to_lists()
            columns = [] if part.keys is None else part.keys.columns
            for values in index.codes, *index.measures, index.rows:
                columns.append(to_lists(offsets, to_arrow(values[predictions])))
            into.predictions.add(pa.record_batch(columns, schema=self.schema))
