"""Applies rules to baskets."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
lazy import pandas as pd

from freeride import (
    Baskets,
    Column,
    Data,
    DataWarning,
    Into,
    Pass,
    Records,
    Steps,
    TableResult,
    hookimpl,
    option,
)
from freeride.buffers import offsets_of, take, to_arrow, to_lists, to_numpy
from freeride.wording import counted
from freeride_plugins.associations.coded_table import CodedTable
from freeride_plugins.associations.inputs.keys import prepend_keys
from freeride_plugins.associations.inputs.stored import apply_item_labels, get_expected_columns
from freeride_plugins.associations.items import MAX_EXAMPLES, ItemLookup, format_examples
from freeride_plugins.associations.itemset_array import ItemsetArray
from freeride_plugins.associations.kernels.antecedent_trie import AntecedentTrie
from freeride_plugins.associations.limits import require_rows_in_memory
from freeride_plugins.associations.options import RULE_COUNT_COLUMNS, RULE_SIDES, to_item_tuple
from freeride_plugins.associations.validation import check_choice, check_positive_integer
lazy from freeride import match_categories
lazy from freeride_plugins.associations.io.frames import FrozenList

_MAX_PREDICTIONS_PER_CALL = 1 << 20
_NOT_CANCELLED = np.zeros(1, np.int32)


class Recommendations(TableResult):
    """For one basket: a row for each item, best first, with the columns of its rule."""

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.records.to_pylist())

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self.records.to_pylist()[index]

    def to_pandas(self) -> pd.DataFrame:
        frame = super().to_pandas()
        for side in RULE_SIDES:
            frame[side] = pd.Series(map(FrozenList, self.records[side].to_pylist()), dtype=object)
        return frame


class RecommendationIndex:
    """Rules in memory, indexed by their antecedents and ranked by the column `by`."""

    def __init__(self, rules: CodedTable, by: str) -> None:
        check_choice("by", by, rules.sortable_columns)
        self.rules, self._lookup = rules, ItemLookup(rules.labels)
        self._identity = np.arange(len(rules.labels), dtype=np.int32)
        batches = list(rules.read_coded_batches())
        self._sides = antecedents, consequents = [
            ItemsetArray.from_batches(
                (batch.select([side, f"{side}_count"]) for batch in batches), self._identity
            )
            for side in rules.sides
        ]
        scores = np.concatenate([-rules.compute_sort_keys(batch, by) for batch in batches])
        lifts, self._counts = (
            np.concatenate([rules.get_column(batch, name) for batch in batches])
            for name in ("lift", "count")
        )
        if not self._counts.all():  # An evaluated rule that never held recommends nothing.
            consequents = consequents.clear_rows(self._counts == 0)
            lifts = np.nan_to_num(lifts)
        self.trie = AntecedentTrie(
            antecedents, consequents, scores, lifts, self._counts, len(rules.labels)
        )
        #: By code. The labels may have other items too. The last entry serves the code -1.
        self.is_in_a_rule = np.zeros(len(rules.labels) + 1, bool)
        self.is_in_a_rule[antecedents.items] = self.is_in_a_rule[consequents.items] = True

    def recommend(self, basket: Any, n: int) -> Recommendations:
        check_positive_integer("n", n)
        n, names = min(n, len(self._identity) + 1), to_item_tuple(basket)
        codes = self._lookup.find_codes(names)
        is_known = self.is_in_a_rule[codes]
        codes = codes[is_known]
        offsets = np.array([0, len(codes)], np.int64)
        _, items, rows = self.trie.recommend(offsets, codes, self._identity, n, _NOT_CANCELLED)
        columns = [side.take(rows).to_lists() for side in self._sides]
        columns += self.take_counts(rows).columns
        batch = pa.RecordBatch.from_arrays(columns, [*RULE_SIDES, *RULE_COUNT_COLUMNS])
        batch = self.rules.decode_batch(batch)
        batch = batch.add_column(0, "prediction", take(self.rules.labels, items))
        result = Recommendations(pa.Table.from_batches([batch]))
        result.notes = []
        if unknown := [name for name, known in zip(names, is_known, strict=True) if not known]:
            result.notes = [_describe_unknown_items(unknown, len(unknown))]
            warnings.warn(result.notes[0], DataWarning, stacklevel=3)
        return result

    def take_counts(self, rows: np.ndarray) -> pa.RecordBatch:
        columns = [self._counts[rows], *(side.counts[rows] for side in self._sides)]
        return pa.RecordBatch.from_arrays(list(map(to_arrow, columns)), list(RULE_COUNT_COLUMNS))


def _describe_unknown_items(examples: Sequence[Any], item_count: int) -> str:
    listing = format_examples(examples)
    return f"Ignored {counted(item_count, 'item')} that no rule contains: {listing}."


def warn_about_unknown_items(data: Data, items: np.ndarray) -> None:
    """`items` are indexes into `data.items`."""
    if len(items):
        examples = take(data.items, items[: MAX_EXAMPLES + 1]).to_pylist()
        data.warn(_describe_unknown_items(examples, len(items)))


@dataclass
class Recommender:
    """Recommends items for each basket."""

    input: ClassVar = "baskets"
    keyed: ClassVar = True

    rules: Any = field(repr=False)  # a `Rules`
    n: int = option(5, "Maximum number of items to recommend for a basket.", metavar="N")
    by: str = option("confidence", "The column that ranks the rules.", metavar="COLUMN")
    explode: bool = option(False, "Give a row for each recommended item, not for each basket.")

    def __post_init__(self) -> None:
        check_positive_integer("n", self.n)
        check_choice("by", self.by, self.rules.sortable_columns)

    @property
    def expects(self) -> tuple[Column, ...] | None:
        return get_expected_columns(self.rules)

    @hookimpl
    def iterate(self, data: Data) -> Steps[TableResult]:
        data = apply_item_labels(self.rules, data)
        require_rows_in_memory(len(self.rules), data.resources, "Recommending from")
        index, labels = self.rules.get_index(self.by), self.rules.labels
        code_of = match_categories(data.items, labels)
        # The items of a table include absent categories, and its reader warns about unseen ones.
        if not data.columns:
            warn_about_unknown_items(data, np.flatnonzero(~index.is_in_a_rule[code_of]))
        reducer = _Recommend(index, code_of, min(self.n, len(labels) + 1), self.explode)
        total = yield Pass(reducer, {"predictions": Records()}, data, "recommend")
        empty = reducer.predict(np.zeros(1, np.int64), np.empty(0, np.int32), _NOT_CANCELLED)
        empty = _explode(empty, 0)[0] if self.explode else empty
        return Predictions(total.predictions, labels, prepend_keys(data.keys or (), empty.schema))


@dataclass
class _Recommend:
    index: RecommendationIndex
    code_of: np.ndarray
    n: int
    explode: bool

    @hookimpl
    def local_reduce(self, chunk: Baskets, into: Into) -> None:
        step = max(_MAX_PREDICTIONS_PER_CALL // self.n, 1)
        for start in range(0, len(chunk), step):
            batch = self.predict(chunk.offsets[start : start + step + 1], chunk.items, into.cancel)
            keys = None if chunk.keys is None else chunk.keys.slice(start, step)
            if self.explode:
                batch, rows = _explode(batch, chunk.start + start)
                keys = None if keys is None else keys.take(to_arrow(rows))
            if keys is not None:
                schema = prepend_keys(keys.schema, batch.schema)
                batch = pa.record_batch([*keys.columns, *batch.columns], schema=schema)
            into.predictions.add(batch)

    def predict(self, offsets: np.ndarray, items: np.ndarray, cancel: np.ndarray) -> pa.RecordBatch:
        index = self.index
        offsets, codes, rows = index.trie.recommend(offsets, items, self.code_of, self.n, cancel)
        measures = index.rules.compute_columns(index.take_counts(rows), ["confidence", "lift"])
        columns = [to_lists(offsets, to_arrow(values)) for values in (codes, *measures, rows)]
        return pa.RecordBatch.from_arrays(columns, ["prediction", "confidence", "lift", "rule"])


def _explode(batch: pa.RecordBatch, first_row: int) -> tuple[pa.RecordBatch, np.ndarray]:
    """Return a row for each element of the lists of `batch`, and its row in `batch`."""
    offsets = offsets_of(batch[0])
    rows = np.repeat(np.arange(len(batch)), np.diff(offsets))
    ranks = np.arange(len(rows)) - offsets[rows] + 1
    columns = [
        to_arrow(first_row + rows),
        to_arrow(ranks),
        *(each.values for each in batch.columns),
    ]
    return pa.record_batch(columns, names=["row", "rank", *batch.schema.names]), rows


class Predictions(TableResult):
    """A row for each basket: its keys, and lists of items and their rules' measures and rows."""

    def __init__(self, records: Any, labels: pa.Array, schema: pa.Schema) -> None:
        super().__init__(records, schema=schema)
        self._labels = labels

    def batches(self) -> Iterator[pa.RecordBatch]:
        for batch in super().batches():
            index = batch.schema.get_field_index("prediction")
            codes = batch[index]
            if pa.types.is_integer(codes.type):  # The lists were exploded.
                labels = take(self._labels, to_numpy(codes))
            else:
                labels = to_lists(offsets_of(codes), take(self._labels, to_numpy(codes.values)))
            yield batch.set_column(index, "prediction", labels)
