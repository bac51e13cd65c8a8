"""Sequences and patterns as flat arrays of tokens, `code << 1 | starts_event`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from freeride import Sequences
from freeride.buffers import offsets_of, take_ranges, to_arrow, to_lists, to_numpy
from freeride_plugins.associations.itemset_array import choose_code_type
from freeride_plugins.prefixspan.kernels.tokens import encode_events, hash_sequences
from freeride_plugins.prefixspan.time_limits import TimeLimits

type Pattern = tuple[int, ...]


@dataclass(frozen=True)
class SequenceDatabase:
    """Sequence i is `tokens[offsets[i]:offsets[i + 1]]`, with codes below `item_count`."""

    offsets: np.ndarray  # int64
    tokens: np.ndarray  # int32
    times: np.ndarray  # int64 ticks for each token; empty without time limits
    item_count: int

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @classmethod
    def encode(
        cls, chunk: Sequences, codes: np.ndarray, item_count: int, limits: TimeLimits
    ) -> Self:
        """Replace item i with `codes[i]`, or drop it if that is -1."""
        ticks = limits.compute_ticks(chunk) if limits.is_constrained else None
        arrays = encode_events(chunk.offsets, chunk.event_offsets, chunk.items, codes, ticks)
        return cls(*arrays, item_count)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        offsets = np.cumsum(np.concatenate([[0], *(np.diff(part.offsets) for part in parts)]))
        tokens = np.concatenate([part.tokens for part in parts])
        times = np.concatenate([part.times for part in parts])
        return cls(offsets, tokens, times, parts[0].item_count)

    def take(self, sequences: np.ndarray) -> Self:
        offsets, positions = take_ranges(self.offsets, sequences)
        times = self.times[positions] if len(self.times) else self.times
        return type(self)(offsets, self.tokens[positions], times, self.item_count)

    @property
    def nbytes(self) -> int:
        return self.offsets.nbytes + self.tokens.nbytes + self.times.nbytes

    @cached_property
    def has_itemsets(self) -> bool:
        """Whether any event has several items."""
        return not np.bitwise_and.reduce(self.tokens) & 1

    @cached_property
    def max_length(self) -> int:
        return int(np.diff(self.offsets).max(initial=0))

    @cached_property
    def hashes(self) -> np.ndarray:
        return hash_sequences(self.offsets, self.tokens)


class PatternArray(NamedTuple):
    """Pattern i is `tokens[offsets[i]:offsets[i + 1]]`, and is not empty. Both are int32."""

    offsets: np.ndarray
    tokens: np.ndarray

    @classmethod
    def from_lists(cls, lists: pa.Array, widen: bool = True) -> Self:
        """Without `widen`, the tokens keep the type that they are stored in."""
        offsets = offsets_of(lists)
        tokens = to_numpy(lists.values)[offsets[0] : offsets[-1]]
        return cls(offsets - offsets[0], tokens.astype(np.int32, copy=False) if widen else tokens)

    def to_lists(self, item_count: int) -> pa.Array:
        """Copy the patterns into an Arrow array of the narrowest token type."""
        tokens = self.tokens.astype(choose_code_type(2 * item_count))
        return to_lists(self.offsets.copy(), to_arrow(tokens))

    def take(self, rows: np.ndarray) -> Self:
        offsets, positions = take_ranges(self.offsets, rows)
        return type(self)(offsets, self.tokens[positions])

    def find_rows_with(self, is_selected: np.ndarray) -> np.ndarray:
        """Return a mask of the patterns that have a code for which `is_selected` is true."""
        return np.logical_or.reduceat(is_selected[self.tokens >> 1], self.offsets[:-1])

    def split_last_event(self) -> tuple[Self, Self]:
        """Return the patterns without their last events, which may leave them empty, and those."""
        positions = np.arange(len(self.tokens), dtype=np.int32)
        starts = np.maximum.reduceat(positions * (self.tokens & 1), self.offsets[:-1])
        is_last = positions >= np.repeat(starts, np.diff(self.offsets))
        offsets = np.zeros_like(self.offsets)
        np.cumsum(self.offsets[1:] - starts, out=offsets[1:])
        prefixes = type(self)(self.offsets - offsets, self.tokens[~is_last])
        return prefixes, type(self)(offsets, self.tokens[is_last])


def join_batches(batches: Iterable[pa.RecordBatch], max_tokens: int) -> Iterator[pa.RecordBatch]:
    """Concatenate consecutive batches, up to `max_tokens` in their list columns where possible."""
    pending: list[pa.RecordBatch] = []
    pending_tokens = 0
    for batch in batches:
        offsets = [offsets_of(column) for column in batch.columns if pa.types.is_list(column.type)]
        token_count = sum(int(column[-1] - column[0]) for column in offsets)
        if pending and pending_tokens + token_count > min(max_tokens, 1 << 30):
            yield pa.concat_batches(pending)
            pending, pending_tokens = [], 0
        pending.append(batch)
        pending_tokens += token_count
    if pending:
        yield pa.concat_batches(pending)
