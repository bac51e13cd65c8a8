"""The pass in which a search reports its results, for itemsets and sequential patterns alike."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from freeride import Collect, Data, Into, Pass, Records, ResourceError, Shared, Steps
from freeride_plugins.associations.limits import MAX_UNCOUNTED_RESULTS
from freeride_plugins.associations.top_k import sum_histogram, truncate_histogram


@dataclass
class SearchResult:
    """The result of a search: rows of output codes and counts, their number, or their histogram."""

    count: int = 0
    #: Each element is the total of a pass's records, or a list of batches.
    records: list[Iterable[pa.RecordBatch]] = field(default_factory=list)
    #: Of a top-k search: pairs of a count and the number of results that have it.
    histogram: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.int64))

    def read_batches(self) -> Iterator[pa.RecordBatch]:
        return chain.from_iterable(self.records)


@dataclass(eq=False, kw_only=True)
class ResultRequest:
    """What to do with the results that reach `min_count`: list, count or rank them."""

    data: Data
    min_count: int
    count_only: bool = False
    top_k: int = 0
    limit: int | None = None
    advice: str = ""
    #: The maximum length of the results whose count equals `min_count`.
    max_tie_length: int | None = None
    #: With more results than this, their rows are not needed.
    max_written: int | None = None

    @property
    def noun(self) -> str:
        """The plural that messages use for the results."""
        return "results"

    @property
    def is_brief(self) -> bool:
        """Whether the search is certain to take only a moment."""
        return False

    def check_limit(self, results: int) -> None:
        """Raise `ResourceError` if `results`, a lower bound on the result size, exceeds `limit`."""
        if self.limit is not None and results > self.limit:
            raise ResourceError(
                f"More than {self.limit:,} {self.noun} have a count of {self.min_count:,} or more. "
                + self.advice
            )

    def report(
        self, reducer: Any, over: Any, title: str = "mine", after: SearchResult | None = None
    ) -> Steps[SearchResult]:
        """Run a pass in which `reducer` reports each result once, through a `ResultWriter`.

        The result includes `after`, that of an earlier pass which reported other results.
        """
        after = after or SearchResult()
        needs_rows = not (self.count_only or self.top_k)
        limits = MAX_UNCOUNTED_RESULTS, self.limit, self.max_written
        write_limit: int | None = min(filter(None, limits)) if needs_rows else 0
        while True:
            threshold = TopKThreshold(self.top_k, self.min_count, after.histogram)
            into = {
                "rows": Records(advice=self.advice),
                # Histograms in a top-k search, and otherwise numbers of unwritten results.
                "summaries": Collect(),
                "progress": Shared((ResultCounter(after.count), threshold, write_limit)),
            }
            total = yield Pass(reducer, into, over, title, self.is_brief, version=1)
            if self.top_k:
                histogram = np.concatenate([after.histogram, *total.summaries])
                return SearchResult(histogram=truncate_histogram(histogram, self.top_k))
            unwritten_count = sum(total.summaries)
            count = after.count + total.rows.rows + unwritten_count
            self.check_limit(count)
            if not (needs_rows and unwritten_count) or count > (self.max_written or count):
                return SearchResult(count, [*after.records, total.rows])
            write_limit = None
            del total


class ResultCounter:
    """The number of results that the threads of one rank have found, so that they stop early."""

    def __init__(self, initial_count: int = 0) -> None:
        self._count, self._lock = initial_count, threading.Lock()

    def add(self, result_count: int) -> int:
        """Return the new total."""
        with self._lock:
            self._count += result_count
            return self._count


class TopKThreshold:
    """The `min_count` that the threads of one rank raise during a top-k search."""

    def __init__(self, k: int, min_count: int, histogram: np.ndarray) -> None:
        self.min_count = min_count
        self._k, self._lock = k, threading.Lock()
        self._histograms: list[np.ndarray] = []
        self._unmerged_size = 0
        if len(histogram):
            self.add(histogram)

    def add(self, histogram: np.ndarray) -> None:
        """Once k results are known, only a greater count can change the k-th."""
        with self._lock:
            self._histograms.append(histogram)
            self._unmerged_size += len(histogram)
            if self._unmerged_size * 4 >= len(self._histograms[0]):
                merged = truncate_histogram(np.concatenate(self._histograms), self._k)
                self._histograms, self._unmerged_size = [merged], 0
                if sum_histogram(merged) >= self._k:
                    self.min_count = int(merged[-1, 0]) + 1


class ResultWriter:
    """Passes one thread's results to the reduction objects of `ResultRequest.report`."""

    def __init__(self, request: ResultRequest, into: Into) -> None:
        self.request = request
        # A reference to `into`, whose workspace holds the writer, would keep the result alive.
        self._rows, self._summaries = into.rows, into.summaries
        self._counter, self._threshold, self._write_limit = into.progress
        self.is_writing = self._write_limit != 0
        self._unwritten_count = 0

    @property
    def min_count(self) -> int:
        return self._threshold.min_count

    def add_counts(self, result_count: int, flat_histogram: Sequence[int] | np.ndarray) -> None:
        """Account for new results, whether or not their rows will follow."""
        if self.request.top_k:
            if len(flat_histogram):
                histogram = np.array(flat_histogram, np.int64).reshape(-1, 2)
                self._summaries.add(truncate_histogram(histogram, self.request.top_k))
                self._threshold.add(histogram)
            return
        total_count = self._counter.add(result_count)
        self.request.check_limit(total_count)
        self._unwritten_count += result_count
        if self._write_limit is not None and total_count > self._write_limit:
            self.is_writing = False

    def add_rows(self, batch: pa.RecordBatch) -> None:
        self._unwritten_count -= len(batch)
        self._rows.add(batch)

    def finish_task(self) -> None:
        if self._unwritten_count:
            self._summaries.add(self._unwritten_count)
            self._unwritten_count = 0
