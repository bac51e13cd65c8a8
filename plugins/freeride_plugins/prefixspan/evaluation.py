"""Recounts a result on other sequences, or lists the sequences that contain a pattern."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from freeride import (
    Data,
    Into,
    Pass,
    Records,
    Sequences,
    Steps,
    Sum,
    TableResult,
    UsageError,
    hookimpl,
    match_categories,
    option,
)
from freeride.buffers import to_arrow
from freeride.formats.batches import BatchSource
from freeride_plugins.associations.coded_table import CodedTable
from freeride_plugins.associations.inputs.keys import prepend_keys
from freeride_plugins.associations.items import ItemLookup, find_items
from freeride_plugins.associations.options import to_item_tuple
from freeride_plugins.prefixspan.containment import TRIE_TOKEN_BYTES
from freeride_plugins.prefixspan.database import PatternArray, SequenceDatabase, join_batches
from freeride_plugins.prefixspan.kernels.projection import Projector
from freeride_plugins.prefixspan.kernels.trie import PatternTrie
from freeride_plugins.prefixspan.time_limits import TimeLimits, TimeOptions

_BATCH_ROWS = 1 << 15
_PATTERN_SYNTAX = re.compile(r"((?:\\.|[^\\|>])*?)(\|| > |>|\Z)", re.DOTALL)


def parse_pattern(text: str) -> list[list[str]]:
    r"""Return the events of a pattern as a CSV result writes it, such as `bread|milk > beer`.

    A backslash escapes `|`, `>` and itself.
    """
    events: list[list[str]] = [[]]
    position, separator = 0, "|"
    while separator:
        match = _PATTERN_SYNTAX.match(text, position)
        if match is None or not match[1]:
            raise UsageError(f"--pattern must be like 'bread|milk > beer', not {text!r}.")
        events[-1].append(re.sub(r"\\(.)", r"\1", match[1], flags=re.DOTALL))
        position, separator = match.end(), match[2]
        if ">" in separator:
            events.append([])
    return events


@dataclass(frozen=True)
class ChunkEncoder:
    """Encodes new sequences with the item codes and the time limits of a result."""

    codes: np.ndarray
    item_count: int
    limits: TimeLimits
    max_bytes: int

    @classmethod
    def create(
        cls, result: CodedTable, data: Data, codes: np.ndarray | None = None
    ) -> Steps[ChunkEncoder]:
        """`codes` are the code of each item of `data`; by default, its index in the labels."""
        limits = yield from TimeLimits.resolve(TimeOptions(**result.metadata["time_limits"]), data)
        has_times = result.metadata.get("has_times")
        if limits.is_constrained and data.rows and has_times == (data.time is None):
            raise UsageError(
                "The result's gaps and window are in units of time, so these sequences need --time."
                if has_times
                else "The result's gaps and window count events, but these sequences have times. "
                "Give them as lists or lines, or mine again with --time."
            )
        if codes is None:
            codes = match_categories(data.items, result.labels)
        item_count = max(len(result.labels), codes.max(initial=0) + 1)
        return cls(codes, item_count, limits, data.resources.ceiling // data.resources.threads)

    def create_projector(self, chunk: Sequences, keeps_all_occurrences: bool = False) -> Projector:
        database = SequenceDatabase.encode(chunk, self.codes, self.item_count, self.limits)
        return Projector(database, self.limits, self.max_bytes, keeps_all_occurrences)


@dataclass
class Evaluator:
    """Counts the rows of a result in other sequences."""

    input: ClassVar = "sequences"

    table: CodedTable = field(repr=False)
    pattern: Any = option(
        None,
        "List the sequences that contain this pattern, such as 'bread|milk > beer'.",
        metavar="PATTERN",
    )

    def __post_init__(self) -> None:
        if isinstance(self.pattern, str):
            self.pattern = parse_pattern(self.pattern)
        if self.pattern is not None:
            events = self.pattern if isinstance(self.pattern, Iterable) else [self.pattern]
            self.pattern = [list(to_item_tuple(event)) for event in events]
            if not (self.pattern and all(self.pattern)):
                raise UsageError(f"Each event of a pattern needs an item, unlike {self.pattern}.")

    @property
    def keyed(self) -> bool:
        return self.pattern is not None

    @hookimpl
    def iterate(self, data: Data) -> Steps[TableResult]:
        if self.pattern is not None:
            return (yield from self._find_sequences(data))
        table = self.table
        encoder = yield from ChunkEncoder.create(table, data)
        if len(table) and data.rows and not (encoder.codes >= 0).any():
            data.warn("The input has none of the items of this result, so every count is 0.")
        # Each thread has a count for each node, beside the trie.
        max_tokens = data.resources.count_fitting(
            2 * TRIE_TOKEN_BYTES + 16 * data.resources.threads
        )
        records = []
        for block in join_batches(table.read_coded_batches(), max_tokens):
            sides = [PatternArray.from_lists(block[side]) for side in table.sides]
            trie = PatternTrie(len(sides) * sum(len(side.tokens) for side in sides))
            nodes = [trie.insert(*side) for side in sides]
            if len(sides) == 2:
                nodes.insert(0, trie.insert(*sides[1], nodes[0]))
            into = {"counts": Sum(trie.node_count)}
            total = yield Pass(_CountMatches(encoder, trie), into, title="count patterns")
            columns = block.columns[: len(sides)] + [to_arrow(total.counts[n]) for n in nodes]
            batch = pa.RecordBatch.from_arrays(columns, schema=block.schema)
            starts = range(0, len(batch), _BATCH_ROWS)
            records.append(data.keep(batch.slice(start, _BATCH_ROWS) for start in starts))
        rows = BatchSource(lambda: (batch for kept in records for batch in kept), len(table))
        metadata = {key: value for key, value in table.metadata.items() if key != "sorted_by"}
        metadata |= {"sequences": data.rows, "evaluated": True}
        result = type(table)(rows, table.labels, metadata, records)
        result.plugin, result.options = table.plugin, table.options
        return result

    def _find_sequences(self, data: Data) -> Steps[TableResult]:
        names = [name for event in self.pattern for name in event]
        items, notes = find_items(data.items, names)
        for note in notes:
            data.warn(note)
        schema = prepend_keys(data.keys or (), pa.schema([("row", pa.int64())]), "sequence")
        if notes:
            return TableResult(schema.empty_table())
        assert data.items is not None
        codes, lookup = np.full(len(data.items), -1, np.int32), ItemLookup(data.items)
        codes[items] = np.arange(len(items))
        tokens = [
            2 * code + (index == 0)
            for event in self.pattern
            for index, code in enumerate(np.unique(codes[lookup.find_codes(event)]).tolist())
        ]
        encoder = yield from ChunkEncoder.create(self.table, data, codes)
        total = yield Pass(
            _ListMatches(encoder, tokens, schema), {"rows": Records()}, title="match"
        )
        return TableResult(total.rows, schema=schema)


@dataclass
class _CountMatches:
    encoder: ChunkEncoder
    trie: PatternTrie

    @hookimpl
    def local_reduce(self, chunk: Sequences, into: Into) -> None:
        projector = self.encoder.create_projector(chunk)
        into.counts.add(..., self.trie.count_matches(projector, into.cancel))


@dataclass
class _ListMatches:
    encoder: ChunkEncoder
    tokens: list[int]
    schema: pa.Schema

    @hookimpl
    def local_reduce(self, chunk: Sequences, into: Into) -> None:
        projector, occurrences = self.encoder.create_projector(chunk), None
        for token in self.tokens:
            occurrences = projector.find_extensions(occurrences).select([token])
        assert occurrences is not None
        rows = np.unique(occurrences["sequence"]).astype(np.int64)
        keys = [] if chunk.keys is None else chunk.keys.take(to_arrow(rows)).columns
        into.rows.add(pa.record_batch([*keys, to_arrow(chunk.start + rows)], schema=self.schema))
