"""The partial AVC group: the bins whose points a pass collects, and the ranks that search them.

A point is a key with its row's label. The candidate bins are divided into runs, each of one node
and column and small enough to sort at once. A task searches a range of runs, on the one rank that
received their points.
"""

from typing import Any

import numpy as np

from freeride import Kept, Peers, Tasks
from freeride_plugins.trees.binning import BinMapper
from freeride_plugins.trees.kernels.row_buffer import RowBuffer
from freeride_plugins.trees.planner import Planner, split_by_cost

_SEARCH_POINT_NS = 20


class CandidateBins:
    """The ascending `bin_ids` of `slot_count` nodes, with their approximate `row_counts`."""

    def __init__(
        self,
        bin_ids: np.ndarray,
        row_counts: np.ndarray,
        slot_count: int,
        mapper: BinMapper,
        planner: Planner,
    ) -> None:
        self.bin_ids = bin_ids
        slots, cells = np.divmod(bin_ids, mapper.cell_count)
        columns, point_count = mapper.cell_columns[cells], row_counts.sum()
        task_count = planner.count_tasks(_SEARCH_POINT_NS * point_count)
        block_size = min(1 + point_count // task_count, planner.max_sorted_points)
        blocks = (np.cumsum(row_counts) - row_counts) // block_size
        changes = np.diff(slots) | np.diff(columns) | np.diff(blocks)
        starts_run = np.append(True, changes != 0)
        #: The index in `bin_ids` at which each run starts, followed by their number.
        self.run_starts = np.append(np.flatnonzero(starts_run), len(bin_ids))
        self.run_columns = columns[starts_run]
        #: Shape (slots, cells); -1 for a cell that is not a candidate.
        self.cell_runs = np.full((slot_count, mapper.cell_count), -1, np.int32)
        self.cell_runs[slots, cells] = np.cumsum(starts_run) - 1
        #: Shape (slots, columns); 1 where the column has candidates.
        self.column_mask = np.zeros((slot_count, len(mapper.edges)), np.uint8)
        self.column_mask[slots, columns] = 1
        run_sizes = np.add.reduceat(row_counts, self.run_starts[:-1])
        self._run_ranges = split_by_cost(run_sizes, task_count)
        task_count = len(self._run_ranges)
        group_count = min(planner.resources.ranks, task_count)
        self._task_groups = [task * group_count // task_count for task in range(task_count)]

    def shuffle_points(self, blocks: list[Any], peers: Peers) -> Kept:
        """Send the points in this rank's `blocks` to the rank of each group of tasks."""
        if peers.size == 1:
            return peers.partition(dict.fromkeys(self._task_groups, blocks), in_memory=True)
        points, group_ranges = RowBuffer(blocks), dict[int, tuple[int, int]]()
        for group, (start, end) in zip(self._task_groups, self._run_ranges, strict=True):
            group_ranges[group] = group_ranges.get(group, (start,))[0], end
        groups = {group: [points.merge_points(*runs)] for group, runs in group_ranges.items()}
        return peers.partition(groups, in_memory=True)

    def create_tasks(self, points: Kept) -> Tasks:
        """A task's value is its group and its range of runs, and its parts are lists of blocks."""
        values = list(zip(self._task_groups, self._run_ranges, strict=True))
        return Tasks(values, beside=points, keys=self._task_groups)
