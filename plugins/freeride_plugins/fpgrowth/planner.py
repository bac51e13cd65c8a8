"""Divides the items among tasks, ranks and rounds, within the working memory."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from freeride import Joined, Resources, Work
from freeride_plugins.associations import Search
from freeride_plugins.fpgrowth.search.growth import MiningTask
from freeride_plugins.fpgrowth.search.representation import Representation

# Blocks get this fraction of the working memory. Mining them takes up to twice as much again.
_BLOCK_MEMORY_FRACTION = 1 / 3
# The entries of a block have 32 bits.
_MAX_BLOCK_BYTES = 1 << 30
# A smaller replica, times the thread count, needs no estimate of its conditional bases.
_SMALL_REPLICA_BYTES = 24 << 20
# Replication saves copying each conditional base, which justifies this multiple of the memory.
_MAX_REPLICATION_OVERHEAD = 1.5

_GROUPS_PER_WORKER = 32
# Each task has a fixed cost, so there is at most one group for this many occurrences.
_MIN_OCCURRENCES_PER_GROUP = 256
# Each subtask rebuilds its item's base. Threads are scheduled dynamically and need few subtasks.
# Ranks are assigned theirs in advance, so they get more if the bitmaps are small.
_SUBTASKS_PER_WORKER, _SUBTASKS_PER_RANK = 8, 256
_SMALL_BITMAP_BYTES = 2 << 20

# Replicated paths are encoded from this many bytes of baskets, which puts them on huge pages.
_REPLICATED_CHUNK_BYTES = 16 << 20
_MIN_CHUNKS_PER_WORKER = 4
# Larger shards are no faster to store or to send.
_TARGET_SHARD_BYTES = 128 << 10
# The shards of one round, for each occurrence of a frequent item: about twice its text.
_ROUND_BYTES_PER_OCCURRENCE = 8
# The size of a joined chunk for each item and for each basket.
_BYTES_PER_ITEM, _BYTES_PER_BASKET = 4, 8


@dataclass(frozen=True)
class Planner:
    """A group is a range of codes. `boundaries` lists the starts of groups and the last stop."""

    representation: Representation
    search: Search

    @property
    def resources(self) -> Resources:
        return self.search.data.resources

    @property
    def max_block_bytes(self) -> int:
        """The limit on the conditional bases that one thread mines at once."""
        nbytes = self.resources.count_fitting(1, _BLOCK_MEMORY_FRACTION, per_thread=True)
        return min(nbytes, _MAX_BLOCK_BYTES)

    @property
    def is_small(self) -> bool:
        """Whether the baskets can be replicated whatever the sizes of their conditional bases."""
        max_bytes = min(_SMALL_REPLICA_BYTES / self.resources.threads, self.max_block_bytes)
        return self.representation.estimate_replica_bytes(1) <= max_bytes

    @property
    def should_replicate(self) -> bool:
        """Whether every rank is to hold all baskets, instead of the shards of its groups."""
        if self.is_small:
            return True
        representation, resources = self.representation, self.resources
        codes = np.arange(representation.database.allowed_count)
        replica_bytes = representation.estimate_replica_bytes(resources.ranks)
        largest_base_bytes = representation.estimate_block_bytes(codes, codes + 1).max()
        peak_bytes = max(
            representation.build_memory_factor * replica_bytes,
            replica_bytes + 2 * resources.threads * largest_base_bytes,
        )
        if largest_base_bytes > self.max_block_bytes or peak_bytes > resources.working_memory:
            return False
        shard_bytes = self._estimate_shard_bytes(self._balanced_boundaries).sum()
        max_total_bytes = _MAX_REPLICATION_OVERHEAD * shard_bytes
        return resources.ranks <= 2 or resources.ranks * replica_bytes <= max_total_bytes

    def plan_tasks(self, can_split_items: bool) -> tuple[list[MiningTask], np.ndarray, list[int]]:
        """Return the tasks over replicated baskets, with the cost and the rank of each."""
        rank_count, boundaries = self.resources.ranks, self._balanced_boundaries
        target_count = _SUBTASKS_PER_WORKER * self._worker_count * can_split_items
        replica_bytes = self.representation.estimate_replica_bytes(rank_count)
        if can_split_items and rank_count > 1 and replica_bytes <= _SMALL_BITMAP_BYTES:
            target_count = max(target_count, _SUBTASKS_PER_RANK * rank_count)
            boundaries = self._split_by_cost(target_count)
        groups, costs = self.list_groups(boundaries)
        branch_counts = [max(codes.start, 1) ** 2 if len(codes) == 1 else 1 for codes in groups]
        subtask_counts = np.clip(costs * target_count // costs.sum(), 1, branch_counts).astype(int)
        tasks = [
            MiningTask(codes, subtask, subtask_count)
            for codes, subtask_count in zip(groups, subtask_counts.tolist(), strict=True)
            for subtask in range(subtask_count)
        ]
        # True costs are hard to estimate, but similar for the same subtask, counted from the last,
        # of neighbouring items. So assign those in snake order: 0, ..., n - 1, n - 1, ..., 0.
        order = np.argsort([task.subtask_count - task.subtask for task in tasks], kind="stable")
        cycle_offsets = np.argsort(order) % (2 * rank_count)
        task_ranks = np.minimum(cycle_offsets, 2 * rank_count - 1 - cycle_offsets)
        return tasks, np.repeat(costs / subtask_counts, subtask_counts), task_ranks.tolist()

    def list_rank_codes(self, tasks: list[MiningTask], task_ranks: list[int]) -> list[np.ndarray]:
        """Return the codes that each rank indexes. Bitmaps, where ranks share codes, ignore it."""
        code_ranks = np.empty(self.representation.database.allowed_count, np.int32)
        for task, rank in zip(tasks, task_ranks, strict=True):
            code_ranks[task.codes.start : task.codes.stop] = rank
        ranks = range(max(task_ranks) + 1)
        return [np.flatnonzero(code_ranks == rank).astype(np.int32) for rank in ranks]

    def plan_rounds(self) -> list[list[int]]:
        """Return the boundaries for each round: groups whose shards are stored at the same time."""
        resources, database = self.resources, self.representation.database
        boundaries = self.representation.plan_groups(self.max_block_bytes)
        if len(boundaries) < len(self._balanced_boundaries):
            boundaries = sorted({*boundaries, *self._balanced_boundaries})
        scratch_bytes = min(
            _ROUND_BYTES_PER_OCCURRENCE * database.occurrence_count,
            resources.ranks * resources.disk / 2,
        )
        memory_bytes = resources.ranks * resources.count_fitting(1, _BLOCK_MEMORY_FRACTION)
        cumulative_bytes = np.cumsum(self._estimate_shard_bytes(boundaries))
        round_count = np.ceil(cumulative_bytes[-1] / max(scratch_bytes, memory_bytes))
        round_ends = np.arange(1, round_count) * cumulative_bytes[-1] / round_count
        starts = np.searchsorted(cumulative_bytes, round_ends, "right").tolist()
        splits = sorted({0, *starts, len(cumulative_bytes)})
        return [boundaries[start : stop + 1] for start, stop in pairwise(splits)]

    def list_groups(self, boundaries: list[int]) -> tuple[list[range], np.ndarray]:
        """Return the groups between `boundaries`, and their costs."""
        groups = [range(start, stop) for start, stop in pairwise(boundaries)]
        return groups, np.diff(self._cumulative_costs[boundaries])

    def join_chunks(self, boundaries: list[int] | None = None) -> Work:
        """Return the baskets in larger chunks: to shard at `boundaries`, or else to replicate."""
        data = self.search.data
        input_bytes = data.rows * (_BYTES_PER_BASKET + _BYTES_PER_ITEM * self.search.basket_length)
        if boundaries is None:
            fraction = min(self.max_block_bytes, _REPLICATED_CHUNK_BYTES) / input_bytes
        else:
            shard_bytes = self._estimate_shard_bytes(boundaries).sum()
            fraction = min(
                self.max_block_bytes / max(input_bytes, shard_bytes),
                _TARGET_SHARD_BYTES * (len(boundaries) - 1) / shard_bytes,
            )
        fraction = min(fraction, 1 / (_MIN_CHUNKS_PER_WORKER * self._worker_count))
        return Joined(data, int(data.chunk_count * fraction))

    @property
    def _worker_count(self) -> int:
        return self.resources.ranks * self.resources.threads

    @cached_property
    def _cumulative_costs(self) -> np.ndarray:
        return np.cumsum(np.append(0, self.representation.estimate_costs()))

    @cached_property
    def _balanced_boundaries(self) -> list[int]:
        """The boundaries of enough groups to keep all workers busy to the end."""
        return self._split_by_cost(_GROUPS_PER_WORKER * self._worker_count)

    def _split_by_cost(self, max_group_count: int) -> list[int]:
        """Return the boundaries of at most `max_group_count` groups of about equal cost."""
        database, costs = self.representation.database, self._cumulative_costs
        useful_count = int(database.occurrence_count) // _MIN_OCCURRENCES_PER_GROUP + 1
        group_count = min(max_group_count, useful_count)
        starts = np.searchsorted(costs, np.arange(group_count) * (costs[-1] / group_count))
        return sorted({*starts.tolist(), database.allowed_count})

    def _estimate_shard_bytes(self, boundaries: list[int]) -> np.ndarray:
        starts, stops = np.array(boundaries[:-1]), np.array(boundaries[1:])
        return self.representation.estimate_shard_bytes(starts, stops)
