"""Counts and encodes the items of sequences, and runs queries on them."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from freeride import Data, Into, Joined, Keep, Kept, Pass, Sequences, Steps, Sum, Task, hookimpl
from freeride_plugins.associations.reporting import SearchResult
from freeride_plugins.prefixspan.database import SequenceDatabase
from freeride_plugins.prefixspan.kernels.search import PatternSearch
from freeride_plugins.prefixspan.kernels.tokens import count_items
from freeride_plugins.prefixspan.planning import Planner
from freeride_plugins.prefixspan.query import PatternQuery, PatternWriter
from freeride_plugins.prefixspan.time_limits import TimeLimits
lazy from freeride_plugins.prefixspan.partitioning import search_partitions

# A thread holds the occurrences of one item, and of a few levels of its extensions.
_BYTES_PER_OCCURRENCE = 48
# While a block is extended, each of its tokens is an occurrence at several levels.
_BYTES_PER_BLOCK_TOKEN = 128
_MAX_BLOCK_TOKENS = 1 << 21


class ItemCounts(NamedTuple):
    """For each item of the data: the sequences that have it, and its occurrences."""

    counts: np.ndarray
    occurrence_counts: np.ndarray

    @classmethod
    def compute(cls, data: Data) -> Steps[Self]:
        assert data.items is not None
        into = {"counts": Sum((2, len(data.items)))}
        total = yield Pass(_CountItems(len(data.items)), into, data, "count items", brief=True)
        return cls(*total.counts)


@dataclass
class _CountItems:
    item_count: int

    @hookimpl
    def local_reduce(self, chunk: Sequences, into: Into) -> None:
        if "stamps" not in into.workspace:
            into.workspace["stamps"] = np.zeros(self.item_count, np.int64)
        offsets = chunk.event_offsets[chunk.offsets]
        count_items(offsets, chunk.items, into.workspace["stamps"], chunk.start, into.counts)


@dataclass(frozen=True)
class EncodedInput:
    """The sequences with only some items, whole on every rank or else in blocks."""

    #: The data's item for each code, ascending.
    items: np.ndarray
    sequences: SequenceDatabase | Kept

    @classmethod
    def encode(
        cls, data: Data, item_counts: ItemCounts, items: np.ndarray, limits: TimeLimits
    ) -> Steps[Self]:
        resources, occurrence_counts = data.resources, item_counts.occurrence_counts[items]
        codes = np.full(len(item_counts.counts), -1, np.int32)
        codes[items] = np.arange(len(items))
        token_count = int(occurrence_counts.sum())
        nbytes = token_count * (12 if limits.is_constrained else 4) + 12 * data.rows
        search_bytes = _BYTES_PER_OCCURRENCE * int(occurrence_counts.max(initial=0))
        fits = 2 * nbytes + resources.threads * search_bytes <= resources.count_fitting(1)
        fits &= token_count < 1 << 30

        block_tokens = resources.count_fitting(_BYTES_PER_BLOCK_TOKEN, per_thread=True)
        chunk_tokens = int(item_counts.occurrence_counts.sum()) // data.chunk_count + 1
        joined_count = 1 if fits else min(block_tokens, _MAX_BLOCK_TOKENS) // chunk_tokens
        reducer, over = _Encode(codes, len(items), limits), Joined(data, joined_count)
        total = yield Pass(reducer, {"blocks": Keep()}, over, "encode", brief=True)
        return cls(items, SequenceDatabase.join(list(total.blocks)) if fits else total.blocks)

    @property
    def may_have_itemsets(self) -> bool:
        return not isinstance(self.sequences, SequenceDatabase) or self.sequences.has_itemsets

    def search(self, query: PatternQuery) -> Steps[SearchResult]:
        if not isinstance(self.sequences, SequenceDatabase):
            return (yield from search_partitions(self.sequences, len(self.items), query))
        resources = query.data.resources
        max_bytes = (resources.ceiling - self.sequences.nbytes) // resources.threads
        planner = Planner(self.sequences, query, max_bytes)
        planner.check_explosion()
        intervals = planner.plan_intervals()
        del planner
        return (yield from query.report(_Search(self.sequences, query, max_bytes), intervals))


@dataclass
class _Encode:
    codes: np.ndarray
    item_count: int
    limits: TimeLimits

    @hookimpl
    def local_reduce(self, chunk: Sequences, into: Into) -> None:
        into.blocks.add(SequenceDatabase.encode(chunk, self.codes, self.item_count, self.limits))


@dataclass
class _Search:
    database: SequenceDatabase
    query: PatternQuery
    max_bytes: int

    @hookimpl
    def local_reduce(self, chunk: Task, into: Into) -> None:
        writer = PatternWriter.get(self.query, into)
        if "search" not in into.workspace:
            into.workspace["search"] = PatternSearch(
                self.database, self.query, writer, into.cancel, self.max_bytes
            )
        into.workspace["search"].run(*chunk.value, writer.min_count)
        writer.finish_task()
