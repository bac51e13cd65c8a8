"""Chooses a representation, and mines blocks that are in memory."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from freeride import Into
from freeride_plugins.associations.kernels.sink import Sink
from freeride_plugins.fpgrowth.kernels.path_search import are_bitmaps_faster
from freeride_plugins.fpgrowth.kernels.state import SearchState
from freeride_plugins.fpgrowth.search.bitmaps import BitmapRepresentation
from freeride_plugins.fpgrowth.search.database import ConditionalDatabase
from freeride_plugins.fpgrowth.search.paths import PathRepresentation
from freeride_plugins.fpgrowth.search.representation import Representation


class MiningTask(NamedTuple):
    """The itemsets whose highest code is in `codes`, or one subtask of those of a single code.

    Subtasks require bitmaps and a fixed threshold. In order, they report all the code's itemsets.
    """

    codes: range
    subtask: int = 0
    subtask_count: int = 1


def is_dense(database: ConditionalDatabase) -> bool:
    occurrence_count = database.counts.sum()
    basket_count = min(database.basket_count, occurrence_count)
    return are_bitmaps_faster(basket_count, database.code_count, occurrence_count)


def choose_representation(database: ConditionalDatabase) -> Representation:
    return BitmapRepresentation(database) if is_dense(database) else PathRepresentation(database)


def grow_patterns(
    representation: Representation, blocks: Sequence[Any], task: MiningTask, sink: Sink, into: Into
) -> None:
    """Report the itemsets of `task` in `blocks` to `sink`."""
    database = representation.database
    ensure_search_state(database, into).start_task(
        sink, into.cancel, database.prefix, database.perfect, task.subtask, task.subtask_count
    )
    representation.mine_blocks(blocks, task.codes, into.workspace)


def ensure_search_state(database: ConditionalDatabase, into: Into) -> SearchState:
    """Return this thread's state. The first call of a pass sizes it for `database`."""
    if "state" not in into.workspace:
        limits = database.min_count, database.min_length, database.max_length
        into.workspace["state"] = SearchState(database.code_count, database.target, *limits)
    return into.workspace["state"]
