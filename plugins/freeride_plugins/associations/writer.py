"""The Python side of a sink: the buffers in which it writes itemsets."""

from typing import Any

import numpy as np
import pyarrow as pa

from freeride import Into
from freeride.buffers import to_arrow, to_lists
from freeride_plugins._utils.allocation import HUGE_PAGE_BYTES, BumpAllocator
from freeride_plugins.associations.reporting import ResultWriter

_MAX_PENDING_COUNT = 1 << 61


def create_itemset_batch(
    offsets: np.ndarray, codes: np.ndarray, counts: np.ndarray
) -> pa.RecordBatch:
    columns = [to_lists(offsets, to_arrow(codes)), to_arrow(counts)]
    return pa.RecordBatch.from_arrays(columns, ["items", "count"])


class ItemsetWriter(ResultWriter):
    """Supplies the buffers of one thread's `Sink`."""

    def __init__(self, search: Any, into: Into) -> None:
        super().__init__(search, into)
        self.search = search
        resources = search.data.resources
        is_cache_large = resources.cache >= 16 * HUGE_PAGE_BYTES * resources.threads
        block_bytes = 2 * HUGE_PAGE_BYTES if is_cache_large else HUGE_PAGE_BYTES // 8
        self._offsets, self._codes, self._counts = (
            BumpAllocator(dtype, block_bytes) for dtype in (np.int32, search.code_type, np.int64)
        )

    @property
    def max_pending_count(self) -> int:
        """How many itemsets the sink may take before it calls `add_counts`."""
        limit = self.search.limit
        if self.is_writing and self._write_limit is not None:
            limit = self._write_limit
        return _MAX_PENDING_COUNT if limit is None else min(limit // 16, _MAX_PENDING_COUNT)

    def reserve(self, row_count: int, code_count: int) -> tuple[np.ndarray, ...]:
        """Return buffers of at least this size for offsets, codes and counts."""
        return (
            self._offsets.reserve(row_count + 1),
            self._codes.reserve(code_count),
            self._counts.reserve(row_count),
        )

    def commit(self, row_count: int, code_count: int) -> None:
        """Add the start of the reserved buffers to the result."""
        offsets, codes = self._offsets.commit(row_count + 1), self._codes.commit(code_count)
        self.add_rows(create_itemset_batch(offsets, codes, self._counts.commit(row_count)))
