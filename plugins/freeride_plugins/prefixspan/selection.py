"""Turns frequent patterns into result rows, under the constraints on items, lengths and rules."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from freeride import Sequences
from freeride.buffers import to_arrow, to_numpy
from freeride_plugins.associations.coded_table import take_rows
from freeride_plugins.associations.options import RULE_COUNT_COLUMNS, RULE_SIDES
from freeride_plugins.associations.rules.constraints import ItemConstraints
from freeride_plugins.associations.rules.measures import ContingencyTable
from freeride_plugins.prefixspan.database import PatternArray
from freeride_plugins.prefixspan.kernels.trie import PatternTrie


def clear_sequences_without(items: Sequence[int], chunk: Sequences) -> Sequences:
    """Empty the sequences of `chunk` that lack any of `items`."""
    item_offsets, has_items = chunk.event_offsets[chunk.offsets], np.ones(len(chunk), bool)
    for item in items:
        positions = np.flatnonzero(chunk.items == item)
        has_items &= np.diff(np.searchsorted(positions, item_offsets)) > 0
    kept = chunk.take(np.flatnonzero(has_items))
    return replace(kept, offsets=kept.offsets[np.append(0, np.cumsum(has_items))], keys=chunk.keys)


@dataclass(frozen=True)
class PatternSelector:
    """`items` is the data's item for each code, by which `constraints` name them."""

    items: np.ndarray
    constraints: ItemConstraints
    max_length: int | None = None

    def find_matches(self, patterns: PatternArray) -> np.ndarray:
        """Return a mask of the patterns that meet the constraints."""
        mask = np.diff(patterns.offsets) <= (self.max_length or len(patterns.tokens))
        for item in self.constraints.included:
            mask &= patterns.find_rows_with(self.items == item)
        if self.constraints.excluded:
            mask &= ~patterns.find_rows_with(np.isin(self.items, self.constraints.excluded))
        return mask

    def build_rows(
        self, patterns: PatternArray, counts: np.ndarray, mask: np.ndarray | bool = True
    ) -> pa.RecordBatch:
        rows = np.flatnonzero(self.find_matches(patterns) & mask)
        if len(rows) < len(counts):
            patterns = patterns.take(rows)
        columns = [patterns.to_lists(len(self.items)), to_arrow(counts[rows])]
        return pa.RecordBatch.from_arrays(columns, ["sequence", "count"])


@dataclass(frozen=True)
class PatternCounts:
    """Looks up the counts of patterns. An absent or empty pattern has the count 0."""

    trie: PatternTrie
    counts_by_node: np.ndarray

    @classmethod
    def create(cls, patterns: PatternArray, counts: np.ndarray) -> Self:
        trie = PatternTrie(len(patterns.tokens))
        nodes = trie.insert(*patterns)
        counts_by_node = np.zeros(trie.node_count, np.int64)
        counts_by_node[nodes] = counts
        return cls(trie, counts_by_node)

    def find_counts(self, patterns: PatternArray) -> np.ndarray:
        return self.counts_by_node[self.trie.find(*patterns)]


@dataclass(frozen=True)
class RuleSelector:
    """Splits patterns into rules. `event_counts` must have each frequent consequent to keep."""

    patterns: PatternSelector
    event_counts: PatternCounts
    sequence_count: int
    min_confidence: float
    min_lift: float | None

    def build_rows(
        self, patterns: PatternArray, counts: np.ndarray, antecedent_counts: np.ndarray
    ) -> pa.RecordBatch:
        """An antecedent count of 0 marks a pattern of one event, which is no rule."""
        items, constraints = self.patterns.items, self.patterns.constraints
        is_confident = counts / np.maximum(antecedent_counts, 1) >= float(self.min_confidence)
        is_candidate = (antecedent_counts > 0) & is_confident
        rows = np.flatnonzero(is_candidate & self.patterns.find_matches(patterns))
        sides = patterns.take(rows).split_last_event()
        consequent_counts = self.event_counts.find_counts(sides[1])
        columns = [side.to_lists(len(items)) for side in sides]
        columns += map(to_arrow, (counts[rows], antecedent_counts[rows], consequent_counts))
        batch = pa.RecordBatch.from_arrays(columns, [*RULE_SIDES, *RULE_COUNT_COLUMNS])

        mask = to_numpy(batch["consequent_count"]) > 0
        if self.min_lift:
            table = ContingencyTable.from_rules(batch, self.sequence_count)
            mask &= table.compute_measure("lift") >= float(self.min_lift)
        allowed_items = constraints.antecedent, constraints.consequent
        for side, allowed in zip(sides, allowed_items, strict=True):
            if allowed is not None:
                mask &= ~side.find_rows_with(~np.isin(items, allowed))
        return batch if mask.all() else take_rows(batch, np.flatnonzero(mask))

    def build_best_row(
        self, measure: str, patterns: PatternArray, counts: np.ndarray, tags: np.ndarray
    ) -> pa.RecordBatch:
        """Return only the row of `build_rows` that has the highest `measure`."""
        batch = self.build_rows(patterns, counts, tags)
        values = ContingencyTable.from_rules(batch, self.sequence_count).compute_measure(measure)
        return take_rows(batch, np.argsort(values)[-1:])
