"""Removes the candidates for closed or maximal patterns that another candidate absorbs.

A candidate absorbs those that it contains and that have its `key`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from freeride import Data, Group, Into, Kept, Pass, Steps, Sum, hookimpl
from freeride.buffers import to_arrow, to_numpy
from freeride_plugins.associations.coded_table import take_rows
from freeride_plugins.associations.reporting import SearchResult
from freeride_plugins.prefixspan.database import PatternArray, SequenceDatabase, join_batches
from freeride_plugins.prefixspan.kernels.containment import compare_small_groups
from freeride_plugins.prefixspan.kernels.projection import Projector
from freeride_plugins.prefixspan.kernels.trie import PatternTrie
from freeride_plugins.prefixspan.time_limits import TimeLimits

#: An upper estimate for a token in memory, with its node in a trie and the node's count.
TRIE_TOKEN_BYTES = 64
_PROBE_ROWS, _PROBE_TOKENS = 1 << 15, 1 << 18


def create_candidates(
    item_count: int, patterns: PatternArray, counts: np.ndarray, keys: np.ndarray
) -> pa.RecordBatch:
    columns = [patterns.to_lists(item_count), to_arrow(counts.copy()), to_arrow(keys.copy())]
    return pa.RecordBatch.from_arrays(columns, ["sequence", "count", "key"])


def remove_absorbed(
    data: Data,
    candidates: SearchResult,
    item_count: int,
    build_rows: Callable[[PatternArray, np.ndarray, np.ndarray], pa.RecordBatch],
) -> Steps[SearchResult]:
    """Return the rows that `build_rows` makes of the remaining `candidates`, in their order.

    Candidates that exceed memory are compared block by block, with a pass over all for each.
    """
    found, all_probes = SearchResult(), None
    max_tokens = data.resources.count_fitting(TRIE_TOKEN_BYTES)
    for block in join_batches(candidates.read_batches(), max_tokens):
        patterns, keys = PatternArray.from_lists(block["sequence"]), to_numpy(block["key"])
        if len(block) == candidates.count:
            is_absorbed, is_uncompared = compare_small_groups(*patterns, keys)
            rows = np.flatnonzero(is_uncompared)
            parts = (
                rows[start : start + _PROBE_ROWS] for start in range(0, len(rows), _PROBE_ROWS)
            )
            probes = data.keep(take_rows(block, part) for part in parts)
        else:
            is_absorbed, rows = np.zeros(len(block), bool), np.arange(len(block))
            if all_probes is None:
                all_probes = data.keep(join_batches(candidates.read_batches(), _PROBE_TOKENS))
            probes = all_probes
        if len(rows):
            counts = yield from _count_containers(
                data, patterns.take(rows), keys[rows], item_count, probes
            )
            is_absorbed[rows] = counts > 1  # Each candidate contains itself.
        batch = build_rows(patterns, to_numpy(block["count"]), ~is_absorbed)
        starts = range(0, len(batch), _PROBE_ROWS)
        found.records.append(data.keep(batch.slice(start, _PROBE_ROWS) for start in starts))
        found.count += len(batch)
    return found


def _count_containers(
    data: Data, patterns: PatternArray, keys: np.ndarray, item_count: int, probes: Kept
) -> Steps[np.ndarray]:
    """Return for each pattern how many candidates of `probes` have its key and contain it."""
    # Each key becomes an additional item, in an event before the pattern.
    distinct_keys, key_indexes = np.unique(keys, return_inverse=True)
    key_tokens = (2 * (item_count + key_indexes) + 1).astype(np.int32)
    trie = PatternTrie(len(keys) + len(patterns.tokens))
    nodes = trie.insert(
        *patterns, trie.insert(np.arange(len(keys) + 1, dtype=np.int32), key_tokens)
    )
    max_bytes = data.resources.ceiling // data.resources.threads
    reducer = _CountContainers(trie, nodes, distinct_keys, item_count, max_bytes)
    total = yield Pass(reducer, {"counts": Sum(len(keys))}, probes, "compare candidates")
    return total.counts


@dataclass
class _CountContainers:
    trie: PatternTrie
    nodes: np.ndarray
    keys: np.ndarray
    item_count: int
    max_bytes: int

    @hookimpl
    def local_reduce(self, chunk: Group, into: Into) -> None:
        [batch] = chunk.parts
        keys = to_numpy(batch["key"])
        key_indexes = np.searchsorted(self.keys[:-1], keys)
        rows = np.flatnonzero(self.keys[key_indexes] == keys)
        offsets, tokens = PatternArray.from_lists(batch["sequence"]).take(rows)
        tokens = np.insert(tokens, offsets[:-1], 2 * (self.item_count + key_indexes[rows]) + 1)
        offsets = offsets + np.arange(len(offsets), dtype=np.int64)
        database = SequenceDatabase(offsets, tokens, offsets[:0], self.item_count + len(self.keys))
        projector = Projector(database, TimeLimits(), self.max_bytes)
        into.counts.add(..., self.trie.count_matches(projector, into.cancel)[self.nodes])
