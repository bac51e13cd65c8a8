"""Itemsets in blocks, each with a table of the subset counts that its rules need."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from freeride import Into, Task, Work
from freeride_plugins.associations.itemset_array import ItemsetArray, build_count_table
from freeride_plugins.associations.kernels.itemset_table import (
    SLOT_BYTES,
    CountTable,
    compute_slot_count,
)

_MIN_SPLITS_PER_TASK = 1 << 17
_MAX_TASKS = 512


class ItemsetSource(NamedTuple):
    """Itemsets that may exceed memory. Each call reads them from the start, in parts."""

    read_itemsets: Callable[[], Iterable[ItemsetArray]]
    #: The subsets of those itemsets that are not among them.
    read_other_subsets: Callable[[], Iterable[ItemsetArray]] = tuple


class Block(NamedTuple):
    itemsets: ItemsetArray
    subset_counts: CountTable


class BlockSource(Protocol):
    """`open` converts each chunk of a pass over `work` to a block."""

    @property
    def work(self) -> Work | Sequence[Any]: ...

    def open(self, chunk: Any, into: Into) -> Block: ...


@dataclass
class InMemoryBlocks:
    """Itemsets that fit in the memory of every rank, and so share one table."""

    work: list[Block]

    def open(self, chunk: Task, into: Into) -> Block:
        return chunk.value


class SourceScan:
    """Measures `source` against `max_bytes`. `max_splits[i]` bounds the rules of i items."""

    def __init__(self, source: ItemsetSource, max_splits: np.ndarray, max_bytes: int) -> None:
        self._source, self._max_splits = source, max_splits
        self._cached: tuple[list[ItemsetArray], list[ItemsetArray]] = [], []
        self.itemset_count = array_bytes = total_bytes = 0
        self.max_rule_count = 0.0
        # The allocator does not return freed parts to the system, so large sources are read twice.
        max_cached_bytes = max_bytes // 8
        for cached, read in zip(self._cached, source, strict=True):
            for part in read():
                if cached is self._cached[0]:
                    self.max_rule_count += float(self._get_max_splits(part).sum())
                self.itemset_count += part.size
                array_bytes += part.nbytes
                total_bytes = array_bytes + SLOT_BYTES * compute_slot_count(self.itemset_count)
                cached += [part] * (total_bytes <= max_cached_bytes)
        self.fits_in_memory = total_bytes <= max_bytes
        if total_bytes > max_cached_bytes:
            self._cached = [], []

    def load_blocks(self, item_count: int) -> InMemoryBlocks:
        """Return blocks with about equal numbers of possible rules."""
        parts, subsets = self._cached if self._cached[0] else ([*read()] for read in self._source)
        table, blocks = build_count_table([*parts, *subsets], item_count), []
        step = max(self.max_rule_count / _MAX_TASKS, _MIN_SPLITS_PER_TASK)
        for part in parts:
            boundaries = []
            if self.max_rule_count > step and part.size:
                totals = np.cumsum(self._get_max_splits(part))
                boundaries = np.searchsorted(totals, np.arange(step, totals[-1], step)).tolist()
            ranges = pairwise(sorted({0, *boundaries, part.size}))
            blocks += [Block(part.slice(start, stop), table) for start, stop in ranges]
        return InMemoryBlocks(blocks)

    def _get_max_splits(self, itemsets: ItemsetArray) -> np.ndarray:
        return self._max_splits.take(itemsets.lengths, mode="clip")
