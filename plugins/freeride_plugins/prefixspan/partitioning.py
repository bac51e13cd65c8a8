"""The search of sequences that exceed memory.

A partition is an interval of the search order, with the sequences that contain its first-level
patterns. A pattern whose own sequences are too many is extended by a pass over all of them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import NamedTuple

import numpy as np

from freeride import Group, Groups, Into, Kept, Pass, Steps, Sum, Task, Tasks, hookimpl
from freeride_plugins.associations.reporting import SearchResult
from freeride_plugins.prefixspan.database import Pattern, SequenceDatabase
from freeride_plugins.prefixspan.kernels.projection import Extensions, Projector
from freeride_plugins.prefixspan.kernels.search import PatternSearch, create_tag
from freeride_plugins.prefixspan.planning import Planner
from freeride_plugins.prefixspan.query import PatternQuery, PatternWriter

# Of a thread's working memory. Joining a partition's parts and searching it take the rest.
_PARTITION_FRACTION = 1 / 4
# Few or repetitive sequences do not shrink with more passes, so they are loaded as they are.
_MIN_DIVISIBLE_COUNT, _MAX_PREFIX_LENGTH = 8, 32
# The partitions that are on scratch at one time, as a multiple of the encoded input.
_ROUND_FACTOR = 4
_STATISTICS = _COUNT, _BYTES, _HASH = range(3)
_PLAN_ENTRY_BYTES = 512
_ADVICE = "Raise --min-support or --min-count"


class Partition(NamedTuple):
    """The patterns that start with `prefix` and then one of `tokens`."""

    prefix: Pattern
    #: The count of each prefix of `prefix`, by length from 1.
    prefix_counts: tuple[int, ...]
    #: Consecutive in search order. If there are none, the partition is only `prefix` itself.
    tokens: tuple[int, ...] = ()
    nbytes: int = 0
    support_hash: int = 0


def search_partitions(blocks: Kept, item_count: int, query: PatternQuery) -> Steps[SearchResult]:
    """Run `query` on `blocks`, whose values are parts of a `SequenceDatabase`."""
    resources = query.data.resources
    max_bytes = resources.ceiling // resources.threads
    partitions = yield from _plan_partitions(blocks, item_count, query, max_bytes)
    round_bytes = min(_ROUND_FACTOR * blocks.nbytes, resources.ranks * resources.disk // 2)
    sizes = np.array([partition.nbytes for partition in partitions], np.int64)
    found = SearchResult()
    for start, stop in _group_by_size(sizes, max(round_bytes, resources.cache)):
        selected, costs = partitions[start:stop], sizes[start:stop]
        reducer = _Distribute(query, selected, max_bytes)
        parts = (yield Pass(reducer, {"parts": Groups(costs)}, blocks, "project")).parts
        tasks = Tasks(selected, None, parts, range(len(selected)))
        found = yield from query.report(_SearchPartition(query, max_bytes), tasks, after=found)
        del parts, tasks  # Frees their scratch for the next round.
    return found


def _group_by_size(sizes: np.ndarray, max_size: int) -> Iterator[tuple[int, int]]:
    """Yield ranges of consecutive indexes that have one element or a sum of at most `max_size`."""
    totals, start = np.cumsum(sizes), 0
    while start < len(sizes):
        limit = totals[start] - sizes[start] + max_size
        stop = max(int(np.searchsorted(totals, limit, "right")), start + 1)
        yield start, stop
        start = stop


def _get_sort_key(pattern: Pattern) -> list[tuple[int, int]]:
    return [(~token & 1, token) for token in pattern]


def _plan_partitions(
    blocks: Kept, item_count: int, query: PatternQuery, max_bytes: int
) -> Steps[list[Partition]]:
    """Return partitions that cover the search, in search order. Takes a pass for each length."""
    resources = query.data.resources
    shape = (len(_STATISTICS), 2 * item_count)
    batch_size = resources.count_fitting(8 * shape[0] * shape[1], 1 / 4, per_thread=True)
    partitions: list[Partition] = []
    frontier = [Partition((), ())]
    while frontier:
        children: list[Partition] = []
        for parents in batched(frontier, batch_size, strict=False):
            reducer = _MeasureExtensions(query, [parent.prefix for parent in parents], max_bytes)
            into = {"statistics": Sum((len(parents), *shape))}
            total = yield Pass(reducer, into, blocks, "measure projections")
            for parent, statistics in zip(parents, total.statistics, strict=True):
                children += _divide_extensions(parent, statistics, query)
            plan_bytes = (len(partitions) + len(children)) * _PLAN_ENTRY_BYTES
            resources.require(plan_bytes, "The list of partitions", _ADVICE)
        partitions += children
        frontier = [
            child
            for child in children
            if not child.tokens and len(child.prefix) != query.search_depth
        ]
    return sorted(partitions, key=lambda part: _get_sort_key(part.prefix + part.tokens[:1]))


def _divide_extensions(
    parent: Partition, statistics: np.ndarray, query: PatternQuery
) -> Iterator[Partition]:
    resources, length = query.data.resources, len(parent.prefix) + 1
    max_size = resources.count_fitting(1, _PARTITION_FRACTION, per_thread=True)
    is_tie_too_long = length > (query.max_tie_length or length)
    frequent = np.flatnonzero(statistics[_COUNT] >= query.min_count + is_tie_too_long)
    starting = (
        frequent[:0] if query.is_single_event and parent.prefix else frequent[frequent & 1 > 0]
    )
    tokens = np.concatenate([starting, frequent[frequent & 1 == 0]])
    counts, sizes, hashes = statistics[:, tokens]
    for start, stop in _group_by_size(sizes, max_size):
        size, count = int(sizes[start:stop].sum()), int(counts[start])
        if size > max_size and count >= _MIN_DIVISIBLE_COUNT and length <= _MAX_PREFIX_LENGTH:
            pattern, prefix_counts = (*parent.prefix, int(tokens[start])), parent.prefix_counts
            yield Partition(pattern, (*prefix_counts, count), support_hash=int(hashes[start]))
        else:
            resources.require(2 * size * resources.threads, "A projected database", _ADVICE)
            yield parent._replace(tokens=tuple(tokens[start:stop].tolist()), nbytes=size)


class _PrefixWalker:
    """Finds the extensions of patterns in one block, reusing those of their common prefixes."""

    def __init__(self, database: SequenceDatabase, query: PatternQuery, max_bytes: int) -> None:
        self._projector = Projector(database, query.limits, max_bytes)
        self._path: Pattern = ()
        self._stack = [self._projector.find_extensions()]

    def find_extensions(self, pattern: Pattern) -> Extensions:
        while self._path != pattern[: len(self._path)]:
            self._path = self._path[:-1]
            self._stack.pop()
        for token in pattern[len(self._path) :]:
            self._stack.append(self._projector.find_extensions(self._stack[-1].select([token])))
        self._path = pattern
        return self._stack[-1]


@dataclass
class _MeasureExtensions:
    query: PatternQuery
    patterns: Sequence[Pattern]
    max_bytes: int

    @hookimpl
    def local_reduce(self, chunk: Group, into: Into) -> None:
        [block] = chunk.parts
        walker = _PrefixWalker(block, self.query, self.max_bytes)
        sizes = np.diff(block.offsets) * (12 if len(block.times) else 4) + 12
        for index, pattern in enumerate(self.patterns):
            if into.cancel[0]:
                return
            tokens, counts, _, occurrences = extensions = walker.find_extensions(pattern)
            sequences = occurrences["sequence"][extensions.find_first_occurrences()]
            starts = np.cumsum(counts) - counts
            into.statistics.add((index, _COUNT, tokens), counts)
            for row, values in (_BYTES, sizes), (_HASH, block.hashes):
                totals = np.add.reduceat(values[sequences], starts, dtype=np.int64)
                into.statistics.add((index, row, tokens), totals)


@dataclass
class _Distribute:
    query: PatternQuery
    partitions: Sequence[Partition]
    max_bytes: int

    @hookimpl
    def local_reduce(self, chunk: Group, into: Into) -> None:
        [block] = chunk.parts
        walker = _PrefixWalker(block, self.query, self.max_bytes)
        for index, partition in enumerate(self.partitions):
            if partition.tokens and not into.cancel[0]:
                occurrences = walker.find_extensions(partition.prefix).select(partition.tokens)
                is_selected = np.zeros(len(block), bool)
                is_selected[occurrences["sequence"]] = True
                if len(occurrences):
                    into.parts.add(index, block.take(np.flatnonzero(is_selected)))


@dataclass
class _SearchPartition:
    query: PatternQuery
    max_bytes: int

    @hookimpl
    def local_reduce(self, chunk: Task, into: Into) -> None:
        prefix, prefix_counts, tokens, _, support_hash = chunk.value
        query, writer = self.query, PatternWriter.get(self.query, into)
        if tokens:
            database = SequenceDatabase.join(chunk.parts)
            Planner(database, query, self.max_bytes).check_explosion()
            search = PatternSearch(database, query, writer, into.cancel, self.max_bytes)
            start, stop = (*prefix, tokens[0]), (*prefix, tokens[-1] + 2)
            search.run(start, stop, writer.min_count, prefix_counts)
        elif len(prefix) >= query.min_length and prefix_counts[-1] >= writer.min_count:
            pattern, counts = np.array([prefix, prefix_counts], np.int32)
            tag = create_tag(query, pattern, counts, support_hash % 2**32)
            offsets = np.array([0, len(prefix)], np.int32)
            writer.write(offsets, pattern, np.array(prefix_counts[-1:]), np.array([tag]))
        writer.finish_task()
