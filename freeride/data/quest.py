"""Synthetic baskets by the IBM Quest model (Agrawal and Srikant, VLDB 1994).

A basket is filled from a pool of weighted patterns. A pattern shares some of its items with the one
before it, and drops some at random each time it is used.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np

from freeride.chunks import Baskets
from freeride.data.kernels import _quest
from freeride.errors import UsageError
from freeride.formats import format_of, whole_file

#: Each chunk has its own seed, so a shorter file is a prefix of a longer one.
CHUNK_ROWS = 1 << 14
CORRELATION = 0.5
CORRUPTION_MEAN, CORRUPTION_VARIANCE = 0.5, 0.1
SEPARATORS = {".dat": " ", ".txt": " ", ".csv": ",", ".tsv": "\t"}
LIMITS = {"basket_size": 1000, "pattern_size": 100, "items": 10**8, "patterns": 10**6}


@dataclass(frozen=True)
class Quest:
    """The defaults are those of T10I4."""

    basket_size: float = 10  # T
    pattern_size: float = 4  # I
    items: int = 1000  # N
    patterns: int = 2000  # L
    seed: int = 0

    def __post_init__(self) -> None:
        for name, limit in LIMITS.items():
            if not 1 <= (value := getattr(self, name)) <= limit:
                raise UsageError(f"--{name.replace('_', '-')} must be 1 to {limit:,}, not {value}.")
        if self.seed < 0:
            raise UsageError(f"--seed must not be negative, and it is {self.seed}.")

    def chunks(self, rows: int) -> Iterator[Baskets]:
        """Yield `rows` (D) baskets, each with its items ascending."""
        if rows < 0:
            raise UsageError(f"--rows must not be negative, and it is {rows}.")
        for index, start in enumerate(range(0, rows, CHUNK_ROWS)):
            rng = np.random.default_rng([self.seed, 1, index])
            seed = int(rng.integers(1 << 63))
            sizes = 1 + rng.poisson(self.basket_size - 1, min(CHUNK_ROWS, rows - start))
            yield Baskets(index, start, *_quest.generate_baskets(sizes, *self._patterns, seed))

    def baskets(self, rows: int) -> Baskets:
        """Return all baskets as one chunk, whose arrays are those of a CSR matrix."""
        empty = Baskets(0, 0, np.zeros(1, np.int64), np.empty(0, np.int32))
        return Baskets.join([empty, *self.chunks(rows)])

    def save(self, path: str | Path, rows: int) -> None:
        suffix = format_of(path, SEPARATORS)
        with whole_file(path) as stream:
            self.write(stream, rows, suffix)

    def write(self, stream: BinaryIO, rows: int, suffix: str = ".dat") -> None:
        for chunk in self.chunks(rows):
            stream.write(_quest.format_baskets(chunk.offsets, chunk.items, ord(SEPARATORS[suffix])))

    @cached_property
    def _patterns(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The patterns' offsets, items, cumulative weights and corruption levels."""
        rng, count = np.random.default_rng([self.seed, 0]), self.patterns
        sizes = np.minimum(1 + rng.poisson(self.pattern_size - 1, count), self.items)
        shared_counts = np.rint(sizes * np.minimum(rng.exponential(CORRELATION, count), 1)).astype(
            int
        )
        patterns: list[list[int]] = []
        for size, shared_count in zip(sizes.tolist(), shared_counts.tolist(), strict=True):
            pattern = set(rng.permutation(patterns[-1])[:shared_count].tolist() if patterns else ())
            while len(pattern) < size:
                pattern.update(rng.integers(self.items, size=size - len(pattern)).tolist())
            patterns.append(sorted(pattern))
        weights = np.cumsum(rng.exponential(1, count))
        corruption = rng.normal(CORRUPTION_MEAN, CORRUPTION_VARIANCE**0.5, count).clip(0, 0.95)
        items = np.concatenate(patterns).astype(np.int32)
        return np.cumsum([0, *sizes]), items, weights / weights[-1], corruption
