"""Gathers the rows of each small leaf on one rank, and grows its whole subtree there."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from freeride import Collect, Column, Groups, Into, Pass, Steps, Task, Tasks, hookimpl
from freeride_plugins.trees.dataset import InputRows
from freeride_plugins.trees.grower import TreeGrower
from freeride_plugins.trees.kernels.routing import Router
from freeride_plugins.trees.kernels.row_buffer import RowBuffer, extract_rows_by_group
from freeride_plugins.trees.kernels.stop_rules import StopRules
from freeride_plugins.trees.kernels.subtrees import SubtreeGrower
from freeride_plugins.trees.keys import is_unordered
from freeride_plugins.trees.params import TreeParams
from freeride_plugins.trees.planner import split_by_cost
from freeride_plugins.trees.splits import Splits

_GROW_VALUE_NS = 50
# This many steps take under a second, even if every split separates only one row.
_MAX_BRIEF_STEPS = 500_000_000


def create_subtree_grower(params: TreeParams, columns: Sequence[Column]) -> SubtreeGrower:
    group_counts = np.array(
        [len(column.categories or ()) + 1 if is_unordered(column) else 0 for column in columns]
    )
    draw_count = params.draw_count or len(columns)
    return SubtreeGrower(StopRules(params), params.criterion.cell_width, group_counts, draw_count)


def grow_subtrees(grower: TreeGrower, *, may_spill: bool = False) -> Steps[Splits]:
    """Return all splits of the grower's tree, with those below its small leaves.

    With `may_spill`, one scan gathers all rows, and those that do not fit go to scratch.
    """
    tree, params, planner, rows = grower.tree, grower.params, grower.planner, grower.rows
    columns = grower.dataset.data.columns
    order = np.argsort(-tree.row_counts[tree.small_leaves], kind="stable")
    remaining, splits = tree.small_leaves[order], [tree.splits]
    while len(remaining):
        batch_size = planner.count_gathered_nodes(tree.row_counts[remaining])
        batch, remaining = np.split(remaining, [len(remaining) if may_spill else batch_size])
        row_counts, node_groups = tree.row_counts[batch], np.full(len(tree), -1)
        row_count = int(row_counts.sum())
        task_count = planner.count_tasks(_GROW_VALUE_NS * row_count * len(columns))
        if may_spill:  # a task loads all rows of its group
            task_count = max(task_count, row_count // planner.max_subtree_rows)
        ranges = split_by_cost(row_counts, task_count)
        for group, (start, end) in enumerate(ranges):
            node_groups[batch[start:end]] = group
        costs = [row_counts[start:end].sum() for start, end in ranges]
        gather = GatherRows(rows, tree.create_router(batch, rows.encoder), node_groups)
        into, title = {"blocks": Groups(costs, in_memory=not may_spill)}, "gather small nodes"
        total = yield Pass(gather, into, rows.work, title, brief=True, transient=["blocks"])
        tasks = Tasks(ranges, costs, total.blocks, range(len(ranges)))
        grow = GrowSubtrees(params, columns, tree.depths, tree.seeds)
        max_steps = row_count**2 * len(columns) * params.criterion.cell_width
        # The search for subsets has no such bound.
        brief = max_steps < _MAX_BRIEF_STEPS and not any(map(is_unordered, columns))
        total = yield Pass(grow, {"splits": Collect()}, tasks, "finish small nodes", brief)
        del tasks  # releases the transient blocks
        splits += total.splits
    return Splits.concatenate(splits)


@dataclass
class GatherRows:
    rows: InputRows
    router: Router
    node_groups: np.ndarray

    @hookimpl
    def local_reduce(self, chunk: Any, into: Into) -> None:
        partition = self.router.route(self.rows.open_chunk(chunk))
        for group, block in extract_rows_by_group(partition, self.node_groups).items():
            into.blocks.add(group, block)


@dataclass
class GrowSubtrees:
    params: TreeParams
    columns: Sequence[Column]
    depths: np.ndarray
    seeds: np.ndarray

    @hookimpl
    def local_reduce(self, chunk: Task, into: Into) -> None:
        criterion = self.params.criterion
        if "grower" not in into.workspace:
            into.workspace["grower"] = create_subtree_grower(self.params, self.columns)
        grower, rows = into.workspace["grower"], RowBuffer(list(chunk.parts))
        splits = grower.grow_subtrees(
            criterion.create_kernel(), rows, self.depths, self.seeds, into.cancel
        )
        into.splits.add(splits)
