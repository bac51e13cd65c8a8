"""Candidates of several lengths at once, generated before their subsets are proven frequent.

Speculation decides only what is counted early. A level enters the trie once all candidates that
follow from the trie itself have been counted in all of the data, so the result is exact.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from freeride import Data, Resources, Steps
from freeride_plugins._utils.bitmaps.trie import TrieLevel
from freeride_plugins.apriori.chunk_blocks import ChunkBlocks
from freeride_plugins.apriori.itemset_trie import ItemsetTrie
from freeride_plugins.apriori.kernels.candidates import copy_partial_counts, generate_candidates
from freeride_plugins.apriori.level import CountedLevel
from freeride_plugins.apriori.levelwise import find_next_level
from freeride_plugins.apriori.scanner import Scanner

#: Takes levels and the last one's `remaining_segments`; returns a mask of its likely frequent sets.
type FrequencyPredicate = Callable[[Sequence[CountedLevel], np.ndarray], np.ndarray | bool]

# Regeneration holds a candidate twice, with its keys, and counting needs a cell for each thread.
_BYTES_PER_CANDIDATE = 96
_MAX_CANDIDATES = 1 << 24


def compute_max_candidates(resources: Resources) -> int:
    return min(resources.count_fitting(_BYTES_PER_CANDIDATE), _MAX_CANDIDATES)


def compute_sample_min_count(
    min_count: int, basket_count: int, sample_size: int, z_score: float
) -> float:
    """Return the lower confidence bound on the sample count of an itemset with `min_count`."""
    fraction, support = sample_size / basket_count, min(min_count / basket_count, 1)
    mean = min_count * fraction
    return mean - z_score * math.sqrt(mean * (1 - support) * (1 - fraction))


@dataclass
class SpeculativeCandidates:
    """The levels beyond `trie`. Each candidate is counted in all `segment_count` parts of data."""

    trie: ItemsetTrie
    data: Data
    segment_count: int = 1
    levels: list[CountedLevel] = field(default_factory=list)
    #: For each of `levels`: the number of segments in which each itemset is not yet counted.
    remaining_segments: list[np.ndarray] = field(default_factory=list)

    def update_levels(self, is_likely_frequent: FrequencyPredicate) -> Steps[bool]:
        """Move complete levels to `trie` and generate new ones. Return whether any remain."""
        self._generate_levels(is_likely_frequent)
        while self.trie.can_grow and not self.levels:
            # The next level alone exceeds the limit on candidates, so it is counted in batches.
            scanner = Scanner(self.trie, self.data, ChunkBlocks(self.data))
            self.trie.append_level((yield from find_next_level(scanner)))
            self._generate_levels(is_likely_frequent)
        return bool(self.levels)

    def count_segment(self, scanner: Scanner, title: str) -> Steps[None]:
        """Count the incomplete candidates in the segment that `scanner` reads."""
        selections: list[np.ndarray | slice] = []
        tries, new_count = [], 0
        for depth, remaining in enumerate(self.remaining_segments):
            level: TrieLevel = self.levels[depth]
            if remaining.all():
                selections.append(slice(None))
            else:
                incomplete = np.flatnonzero(remaining)
                selections.append(incomplete)
                level = level.take(incomplete)
            tries.append([*self.trie.levels, *self.levels[:depth], level])
            new_count += int(np.count_nonzero(remaining == self.segment_count))
        self.data.tally("candidates", new_count)
        totals = yield from scanner.count_tries(tries, title)
        for depth, selection in enumerate(selections):
            self.levels[depth].counts[selection] += totals[depth]
            self.remaining_segments[depth][selection] -= 1

    def _generate_levels(self, is_likely_frequent: FrequencyPredicate) -> None:
        trie, old_levels = self.trie, list(zip(self.levels, self.remaining_segments, strict=True))
        self.levels, self.remaining_segments = [], []
        capacity = compute_max_candidates(trie.resources)
        # The index of each itemset of the last level among the old candidates.
        old_indexes = np.arange(len(trie.levels[-1]))
        while trie.can_grow and not trie.needs_sparse_pairs:
            previous = [*trie.levels, *self.levels]
            if len(previous) == trie.max_depth:
                return
            offsets, items, _ = generate_candidates(previous, 0, capacity)
            if len(items) >= capacity or (self.levels and not len(items)):
                return
            counts = np.zeros(len(items), np.int64)
            level = CountedLevel.from_counts(TrieLevel(offsets, items), counts)
            remaining = np.full(len(level), self.segment_count, np.uint8)
            if old_levels:
                old_indexes = copy_partial_counts(*old_levels.pop(0), old_indexes, level, remaining)
            is_frequent = counts >= trie.min_count
            if not self.levels and not remaining.any():
                trie.append_level(CountedLevel.from_frequent(level, counts, trie.min_count))
                old_indexes = old_indexes[is_frequent] if old_levels else old_indexes
                continue
            is_frequent |= (remaining > 0) & is_likely_frequent([*previous, level], remaining)
            is_perfect: np.ndarray | bool = False
            if not remaining.all():
                is_perfect = (remaining == 0) & trie.find_perfect_extensions(level, previous)
            self.levels.append(level.with_states(is_frequent, is_perfect))
            self.remaining_segments.append(remaining)
            capacity -= len(level)
