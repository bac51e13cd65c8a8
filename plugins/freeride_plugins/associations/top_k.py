"""Top-k: finds the count of the k-th result, and bounds the results that tie with it.

A histogram is an array of pairs: a count, and the number of results that have it.
"""

import itertools
import math
import threading
from collections.abc import Callable

import numpy as np

from freeride import Data, Steps
from freeride.wording import counted

#: With more results than this beyond the k-th, the default top 100 keeps only the shortest ties.
MAX_EXTRA_TIES = 10_000
#: The same bound for an explicit `--top-k`.
MAX_EXPLICIT_EXTRA_TIES = 1 << 24
_INITIAL_ITEM_COUNT = 12  # So few items have few enough subsets, whatever the data.


class KthKeyBound:
    """The k-th smallest of the sort keys that any thread has added so far."""

    def __init__(self, k: int) -> None:
        self._k, self._lock = k, threading.Lock()
        self._smallest_keys, self._max_key = np.empty(0), np.inf

    def add(self, keys: np.ndarray) -> None:
        keys = keys[keys < self._max_key]
        with self._lock:
            keys = np.concatenate([self._smallest_keys, keys])
            if len(keys) >= self._k:
                keys = np.partition(keys, self._k - 1)[: self._k]
                self._max_key = keys[-1]
            self._smallest_keys = keys

    def find_rows(self, keys: np.ndarray) -> np.ndarray:
        """Return the indexes of the `keys` that can be among the k smallest, or tie with them."""
        return np.flatnonzero(keys <= self._max_key)


def build_histogram(counts: np.ndarray, result_counts: np.ndarray) -> np.ndarray:
    """Sum `result_counts` for each distinct value of `counts`, by descending count."""
    distinct_counts, indexes = np.unique(counts, return_inverse=True)
    totals = np.bincount(indexes, result_counts, len(distinct_counts)).astype(np.int64)
    return np.column_stack([distinct_counts, totals])[totals > 0][::-1].copy()


def truncate_histogram(histogram: np.ndarray, k: int) -> np.ndarray:
    """Return the pairs that reach the k-th result, by descending count."""
    histogram = histogram[np.argsort(-histogram[:, 0])]
    return histogram[: np.searchsorted(np.cumsum(histogram[:, 1], dtype=float), k) + 1]


def sum_histogram(histogram: np.ndarray) -> int:
    """Return the number of results, which may exceed 64 bits."""
    return sum(histogram[:, 1].tolist())


def find_kth_count(
    probe: Callable[[int], Steps[np.ndarray]],
    k: int,
    item_counts: np.ndarray,
    lower_bound: int = 1,
    upper_bound: int | None = None,
    max_probes: int | None = None,
    first_threshold: int | None = None,
) -> Steps[int | None]:
    """Return the count of the k-th result, or `lower_bound` if there are fewer results.

    `probe(min_count)` returns the truncated histogram of the results that reach `min_count`. It is
    called at falling thresholds, whose steps follow the growth so far, so that the last search is
    not much larger than necessary. `item_counts` is descending. Return None after `max_probes`.
    The default `first_threshold` admits so few items that their itemsets are few.
    """
    item_count = _INITIAL_ITEM_COUNT
    threshold = min(_compute_item_threshold(item_counts, item_count), upper_bound or math.inf)
    threshold = first_threshold or threshold
    while max_probes != 0:
        threshold = max(int(threshold), lower_bound)
        histogram = yield from probe(threshold)
        result_count = sum_histogram(histogram)
        if result_count >= k:
            return int(histogram[-1, 0])
        if threshold == lower_bound:
            return lower_bound
        estimate = _extrapolate_threshold(histogram, threshold, k)
        # Few results for so many items mean sparse data, where a longer step is safe.
        factor = 4 if estimate and result_count < 4 * item_count else 2
        item_count = item_count * factor if estimate else item_count * 3 // 2
        item_threshold = _compute_item_threshold(item_counts, item_count)
        threshold = min(max(estimate, item_threshold, threshold // factor), threshold - 1)
        max_probes = max_probes and max_probes - 1
    return None


def _compute_item_threshold(item_counts: np.ndarray, item_count: int) -> int:
    """Return the lowest threshold that at most `item_count` items reach."""
    return int(item_counts[item_count]) + 1 if item_count < len(item_counts) else 1


def _extrapolate_threshold(histogram: np.ndarray, threshold: int, k: int) -> float:
    """Estimate the threshold that gives 1.5 k results at the latest growth rate; 0 if unknown."""
    totals = np.cumsum(histogram[:, 1], dtype=float)
    if not len(totals) or totals[-1] < 8:
        return 0
    quantiles = np.array([0.5, 0.9])  # Growth tends to accelerate: use the steeper of two slopes.
    rows = np.searchsorted(totals, totals[-1] * quantiles)
    counts = histogram[rows, 0] + 1
    exponents = math.log(1.5 * k / totals[-1]) / -np.log(quantiles)
    return float(threshold * np.max((threshold / counts) ** exponents))


def find_max_tie_length(
    data: Data,
    count_results: Callable[[int], Steps[int]],
    k: int,
    kth_count: int,
    total_count: int,
    min_length: int,
) -> Steps[int]:
    """Return the smallest length limit on ties that leaves `k` of the `total_count` results.

    `count_results(length)` counts the results without the ties that have over `length` items.
    """
    for length in itertools.count(min_length):
        result_count = yield from count_results(length)
        if result_count >= k:
            break
    if result_count < total_count:
        data.note(
            f"Too many results tie at a count of {kth_count:,}, so those with more than "
            f"{counted(length, 'item')} are omitted. --min-count {kth_count} asks for all of them."
        )
    return length
