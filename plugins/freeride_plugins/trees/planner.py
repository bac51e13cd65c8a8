"""Sizes the batches of work, and chooses the nodes to grow in memory. It never affects the tree."""

from itertools import pairwise

import numpy as np

from freeride import Data
from freeride_plugins.trees.criteria import CellKind
from freeride_plugins.trees.kernels import subtrees
from freeride_plugins.trees.params import TreeParams

#: A point is a key and a label. A label with a weight takes `_TARGET_BYTES` more.
POINT_BYTES, _TARGET_BYTES = 12, 12
# A tree that shares scans has memory for the histograms of at least this many nodes.
_MIN_SHARED_BATCH_SIZE = 4
_POINT_SORT_BYTES = 32
# On a cached input, memory beyond this, or beyond one byte per value, saves no time.
_MAX_USEFUL_BYTES = 48 << 20
# A thread may use this much for a subtree, however small the input.
_MIN_SUBTREE_BYTES = 4 << 20
# Sorting more points than this at once overflows the CPU cache.
_MAX_SORTED_POINTS = 1 << 17
# Scanning a larger row sample costs more than its precision saves.
_MAX_SAMPLE_VALUES = 20_000_000
_SAMPLE_MEMORY_FRACTION = 1 / 5
# Growing subtrees may use this fraction of the working memory, and their gathered rows the rest.
_SUBTREE_MEMORY_FRACTION = 1 / 4
# Growing a subtree on this many values takes as long as the passes that would divide them.
_SMALL_VALUE_COUNT = 150_000

# The cost model, in approximate nanoseconds of one core.
_COUNT_VALUE_NS, _SORT_VALUE_NS, _SCAN_VALUE_NS, _READ_VALUE_NS = 0.7, 10.0, 1.6, 4.0
_STATISTIC_NS, _SEGMENT_NS, _CHUNK_NS, _LEVEL_NS = 4.0, 30.0, 100_000.0, 1_000_000.0
_MIN_TASK_NS = 150_000


def compute_row_bytes(data: Data, kind: CellKind = CellKind.CLASS_COUNTS) -> int:
    """Return the size of a row with its label."""
    label_bytes = 4 + _TARGET_BYTES * (kind != CellKind.CLASS_COUNTS)
    return label_bytes + sum(4 if column.dtype.endswith("32") else 8 for column in data.columns)


def is_out_of_core(data: Data) -> bool:
    """Return whether every pass has to read the input again."""
    return not data.resources.fits_in_cache(data.rows * compute_row_bytes(data))


def compute_sample_size(data: Data) -> int:
    """Return the number of rows in the sample from which a coarse tree is grown."""
    fitting = data.resources.count_fitting(compute_row_bytes(data), _SAMPLE_MEMORY_FRACTION)
    return min(fitting, 1 + _MAX_SAMPLE_VALUES // len(data.columns))


class Planner:
    """Plans one tree on `data`.

    Nodes of at most `finish_rows` rows are grown in memory; with None, the cost model decides.
    `avoids_passes` makes that model count the fixed cost of a level's passes.
    """

    def __init__(
        self,
        data: Data,
        params: TreeParams,
        bin_count: int,
        finish_rows: int | None,
        *,
        avoids_passes: bool,
    ) -> None:
        self._data, self._params, self.resources = data, params, data.resources
        self._finish_rows, self._avoids_passes = finish_rows, avoids_passes
        self._worker_count = self.resources.threads * self.resources.ranks
        kind = params.criterion.kind
        self._is_out_of_core, self.row_bytes = is_out_of_core(data), compute_row_bytes(data, kind)
        self._point_bytes = POINT_BYTES + _TARGET_BYTES * (kind != CellKind.CLASS_COUNTS)
        self._subtree_row_bytes = subtrees.compute_row_bytes(len(data.columns), kind)
        self._tree_count = 1
        # An estimate, until `set_cell_count` is called.
        self._cell_count = sum(len(each.categories or range(bin_count)) for each in data.columns)
        useful_bytes = max(_MAX_USEFUL_BYTES, data.rows * len(data.columns))
        self._useful_fraction = (
            1 if self._is_out_of_core else min(1, useful_bytes / self.resources.working_memory)
        )

    def set_cell_count(self, cell_count: int) -> None:
        self._cell_count, advice = cell_count, "Lower --intervals or ignore some columns"
        self.resources.require(3 * self._histogram_bytes, "One node's histogram", advice)

    def share_between_trees(self, max_count: int) -> int:
        """Divide the memory of a scan between at most `max_count` trees; return their number."""
        self._tree_count = max(1, min(max_count, self.batch_size // _MIN_SHARED_BATCH_SIZE))
        return self._tree_count

    @property
    def _histogram_bytes(self) -> int:
        return 8 * self._cell_count * self._params.criterion.cell_width

    @property
    def _batch_node_bytes(self) -> float:
        """Each thread builds half of a batch's histograms, beside the totals of two levels."""
        return self._histogram_bytes * (self.resources.threads + 6) / 2

    @property
    def batch_size(self) -> int:
        """The maximum number of nodes in one pass."""
        return self.resources.count_fitting(
            self._batch_node_bytes, self._useful_fraction / self._tree_count
        )

    def count_fitting_points(self, node_count: int) -> int:
        """Return how many points fit beside the histograms of `node_count` nodes."""
        histogram_fraction = 3 * node_count * self._histogram_bytes / self.resources.working_memory
        copy_count = min(self.resources.ranks, 2)  # sending them to another rank takes a copy
        fraction = max(7 / 8 - histogram_fraction * self._tree_count, 1 / 4) / self._tree_count
        return self.resources.count_fitting(self._point_bytes * copy_count, fraction)

    @property
    def max_sorted_points(self) -> int:
        """The number of points that a thread sorts at once."""
        fitting = self.resources.count_fitting(_POINT_SORT_BYTES, 1 / 8, per_thread=True)
        return min(fitting, _MAX_SORTED_POINTS)

    def require_points(self, point_count: int) -> None:
        nbytes = point_count * (self._point_bytes + _POINT_SORT_BYTES)
        self.resources.require(nbytes, "One interval", "Use more intervals, of equal counts")

    @property
    def speculation_bytes(self) -> int:
        """The memory for the histograms, points and deferred rows of a speculative scan."""
        return self.resources.count_fitting(1, 1 - _SAMPLE_MEMORY_FRACTION)

    @property
    def coarse_leaf_bytes(self) -> int:
        return self._histogram_bytes * (self.resources.threads + 1)

    @property
    def _max_gathered_rows(self) -> int:
        return self.resources.count_fitting(self.row_bytes, 1 - _SUBTREE_MEMORY_FRACTION)

    @property
    def max_subtree_rows(self) -> int:
        """The number of rows of the largest subtree that a thread can grow in memory."""
        return self.resources.count_fitting(
            self._subtree_row_bytes, _SUBTREE_MEMORY_FRACTION, per_thread=True
        )

    def count_gathered_nodes(self, row_counts: np.ndarray) -> int:
        """Return how many of the first nodes with `row_counts` one pass gathers."""
        max_count = count_fitting_prefix(row_counts, self._max_gathered_rows)
        if self._is_out_of_core:
            return max_count
        # A pass over a cached input is cheap, so it only needs to keep all workers busy.
        useful_rows = self.resources.count_fitting(self.row_bytes, self._useful_fraction / 6)
        useful_count = max(count_fitting_prefix(row_counts, useful_rows), 3 * self._worker_count)
        return min(max_count, useful_count)

    def count_tasks(self, nanoseconds: float) -> int:
        """Return the number of tasks into which to divide `nanoseconds` of work."""
        max_count = 4 * self._worker_count if self._worker_count > 1 else 1
        return int(min(1 + nanoseconds // _MIN_TASK_NS, max_count))

    def mask_small_nodes(self, row_counts: np.ndarray, depths: np.ndarray) -> np.ndarray:
        """Return for each node of one level whether to grow its subtree in memory."""
        data, threads = self._data, self.resources.threads
        fits = row_counts <= self.max_subtree_rows
        if self._finish_rows is not None or not len(row_counts):
            return fits & (row_counts <= (self._finish_rows or 0))
        if self._params.draw_count is not None:
            return fits  # a pass counts every column, where a subtree searches only a few
        total_values, values = data.rows * len(data.columns), row_counts * len(data.columns)
        if self._avoids_passes and total_values <= _SMALL_VALUE_COUNT:
            return fits
        read_ns = _READ_VALUE_NS * total_values * self._is_out_of_core
        node_ns = _SEGMENT_NS * len(data.columns) * np.minimum(row_counts, data.chunk_count)
        node_ns += _STATISTIC_NS * self._cell_count * self._params.criterion.cell_width
        node_ns += read_ns * 2 * self._batch_node_bytes / self.resources.working_memory
        level_ns = _LEVEL_NS + _CHUNK_NS * data.chunk_count + read_ns
        level_ns *= self._avoids_passes / len(row_counts)
        level_counts = np.minimum(
            1 + np.log2(row_counts / self._params.min_split), self._params.max_depth - depths
        )
        by_passes_ns = level_counts * (values * _COUNT_VALUE_NS + level_ns)
        by_passes_ns += (2**level_counts - 1) * node_ns
        in_memory_ns = values * (_SORT_VALUE_NS + level_counts * _SCAN_VALUE_NS)
        in_memory_ns += read_ns * row_counts / self._max_gathered_rows
        # Whether one more level of passes would cost more than scanning that level in memory.
        is_due = values * (_SCAN_VALUE_NS - _COUNT_VALUE_NS) < node_ns + level_ns
        if not self._is_out_of_core:
            max_bytes = max(_MIN_SUBTREE_BYTES * threads, data.rows * self.row_bytes // 2)
            is_due &= row_counts * self._subtree_row_bytes * threads <= max_bytes
        if self._worker_count > 1:
            # One thread grows a whole subtree, so enough work must remain for the others.
            is_due &= values <= total_values / (2 * self._worker_count) + _SMALL_VALUE_COUNT
        is_due |= node_ns > values * _SORT_VALUE_NS
        return fits & (in_memory_ns < by_passes_ns) & is_due


def split_by_cost(costs: np.ndarray, max_count: int) -> list[tuple[int, int]]:
    """Return at most `max_count` index ranges of about equal cost that cover `costs`."""
    if max_count == 1 or len(costs) == 1:
        return [(0, len(costs))]
    ends = np.cumsum(costs)
    targets = ends[-1] * np.arange(1, max_count) / max_count
    boundaries = np.searchsorted(ends - costs / 2, targets).tolist()
    return list(pairwise(sorted({0, len(costs), *boundaries})))


def count_fitting_prefix(sizes: np.ndarray, capacity: float) -> int:
    """Return how many of the first `sizes` fit in `capacity` together; at least 1."""
    return max(1, int(np.searchsorted(np.cumsum(sizes), capacity, "right")))
