"""Measures the dispersion of basket lengths, which determines the size of conditional bases."""

from dataclasses import dataclass

import numpy as np

from freeride import Baskets, Data, Into, Pass, Steps, Sum, hookimpl

_SAMPLE_CHUNK_COUNT = 16


def measure_length_dispersion(data: Data, code_of: np.ndarray) -> Steps[float]:
    """Return E[n (n - 1)] / E[n]**2 over a sample, where n counts a basket's frequent items.

    A basket is in the conditional base of each of its items, so its cost is quadratic in n.
    """
    step = max(data.chunk_count // _SAMPLE_CHUNK_COUNT, 1)
    sample = data.slice(range(0, data.chunk_count, step))
    total = yield Pass(_SumLengthMoments(code_of), {"moments": Sum(3)}, sample, "size groups")
    basket_count, occurrence_count, pair_count = total.moments.tolist()
    return pair_count * basket_count / occurrence_count**2 if occurrence_count else 1.0


@dataclass(frozen=True)
class _SumLengthMoments:
    code_of: np.ndarray

    @hookimpl
    def local_reduce(self, chunk: Baskets, into: Into) -> None:
        occurrences = np.flatnonzero(self.code_of[chunk.items] >= 0)
        lengths = np.diff(np.searchsorted(occurrences, chunk.offsets))
        moments = np.array([len(chunk), len(occurrences), lengths @ (lengths - 1)])
        into.moments.add(np.arange(3), moments)
