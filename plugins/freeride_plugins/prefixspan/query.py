"""One search for patterns, and the writer through which a thread reports them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
import pyarrow as pa

from freeride import Into, ResourceError
from freeride.buffers import to_numpy
from freeride_plugins.associations.options import MAX_COUNT
from freeride_plugins.associations.reporting import ResultRequest, ResultWriter
from freeride_plugins.associations.top_k import build_histogram
from freeride_plugins.prefixspan.database import PatternArray
from freeride_plugins.prefixspan.time_limits import TimeLimits

# Past this, a thread only counts, and the search runs again if the result can be stored.
_MAX_UNCOUNTED_BYTES = 1 << 30

#: Turns patterns, their counts and the tags of `PatternSearch` into the rows to report.
type RowBuilder = Callable[[PatternArray, np.ndarray, np.ndarray], pa.RecordBatch]


@dataclass(eq=False, kw_only=True)
class PatternQuery(ResultRequest):
    """The patterns that reach `min_count`, or the candidates for closed or maximal ones."""

    target: Literal["frequent", "closed", "maximal", "rules"]
    limits: TimeLimits
    build_rows: RowBuilder
    min_length: int = 1
    max_length: int | None = None
    is_single_event: bool = False
    #: The codes that `build_rows` requires.
    included: Sequence[int] | np.ndarray = ()
    #: For rules: the limit on the frequent patterns that they are selected from.
    max_patterns: int | None = None

    @property
    def noun(self) -> str:
        return "rules" if self.target == "rules" else "patterns"

    @property
    def hashes_support(self) -> bool:
        """Whether a closed search can key candidates by their sequences, not just their count."""
        return self.target == "closed" and self.limits.max_gap is None

    @property
    def search_depth(self) -> int | None:
        """The maximum length to search. One more item decides whether a pattern is absorbed."""
        if self.max_length is None or self.target in ("frequent", "rules"):
            return self.max_length
        # Under a maximum gap, the patterns between one and its absorber may be infrequent.
        return self.max_length + 1 if self.limits.max_gap is None else None

    @property
    def detects_explosions(self) -> bool:
        """Whether all subpatterns of a frequent pattern count towards a limit."""
        is_partial = self.top_k or self.max_tie_length or self.max_written
        is_complete = self.target in ("frequent", "rules") and not is_partial
        return is_complete and self.limit is not None and self.limits.max_gap is None

    def implies_explosion(self, tokens: np.ndarray) -> bool:
        """Return whether the subpatterns of the frequent pattern `tokens` exceed the limit."""
        codes, limit = tokens >> 1, self.max_patterns or self.limit or MAX_COUNT
        if not (self.detects_explosions and np.isin(self.included, codes).all()):
            return False
        # Vary only the longest stretch that leaves the included items and `min_length` intact.
        kept = sorted(int(np.argmax(codes == code)) for code in self.included)
        start, stop = max(pairwise([-1, *kept, len(codes)]), key=lambda pair: pair[1] - pair[0])
        optional = codes[start + 1 : stop]
        optional = optional[max(self.min_length - 1 - (len(codes) - len(optional)), 0) :]
        return count_subsequences(optional.tolist(), limit + 1) > limit

    def create_explosion_error(self) -> ResourceError:
        return ResourceError(
            f"More than {self.max_patterns or self.limit:,} patterns have a count of "
            f"{self.min_count:,} or more. {self.advice}"
        )


class PatternWriter(ResultWriter):
    """The `writer` of a `PatternSearch`."""

    request: PatternQuery
    _pattern_count = _nbytes = 0

    @classmethod
    def get(cls, query: PatternQuery, into: Into) -> PatternWriter:
        """Return this thread's writer."""
        if "writer" not in into.workspace:
            into.workspace["writer"] = cls(query, into)
        return into.workspace["writer"]

    @property
    def min_count(self) -> int:
        """Above any count once `max_written` is exceeded, since counting would take as long."""
        max_written = self.request.max_written
        return (
            MAX_COUNT if max_written and self._counter.add(0) > max_written else super().min_count
        )

    def write(
        self, offsets: np.ndarray, tokens: np.ndarray, counts: np.ndarray, tags: np.ndarray
    ) -> int:
        query = self.request
        self._pattern_count += len(counts)
        if query.max_patterns and self._pattern_count > query.max_patterns:
            raise query.create_explosion_error()
        batch = query.build_rows(PatternArray(offsets, tokens), counts, tags)
        self._check_size(batch.nbytes)
        histogram = np.empty(0, np.int64)
        if query.top_k:
            histogram = build_histogram(to_numpy(batch["count"]), np.ones(len(batch))).ravel()
        self.add_counts(len(batch), histogram)
        if self.is_writing and len(batch):
            self.add_rows(batch)
        return self.min_count

    def _check_size(self, nbytes: int) -> None:
        """Very long patterns would fill the disk far below the limit on their number."""
        query, resources = self.request, self.request.data.resources
        self._nbytes += nbytes
        if self._write_limit is not None and self._nbytes > _MAX_UNCOUNTED_BYTES:
            self.is_writing = False
        if (
            query.limit is not None
            and not query.top_k
            and self._nbytes > resources.cache + resources.disk
        ):
            raise ResourceError(
                f"The {query.noun} with a count of {query.min_count:,} or more exceed memory and "
                f"the {resources.disk / 1e6:,.0f} MB free on scratch. {query.advice}"
            )

    def check_pattern(self, tokens: np.ndarray) -> None:
        if self.request.implies_explosion(tokens):
            raise self.request.create_explosion_error()


def count_subsequences(values: Sequence[int], max_count: int) -> int:
    """Return the number of distinct non-empty subsequences of `values`, up to `max_count`."""
    counts_by_last_value: dict[int, int] = {}
    total = 0
    for value in values:
        counts_by_last_value[value], total = (
            total + 1,
            2 * total + 1 - counts_by_last_value.get(value, 0),
        )
        if total >= max_count:
            return max_count
    return total
