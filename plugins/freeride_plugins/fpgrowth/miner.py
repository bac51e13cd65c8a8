"""The passes of FP-growth.

1. Count the items, and order the frequent ones by descending count (`ItemsetMiner` does this).
2. Project the baskets on those items, so that each item's conditional pattern base can be read:
   into an FP-tree (tree_building.py), or vertically, into bitmaps or indexed paths.
3. Mine each item's conditional pattern base recursively, independently of the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from freeride import Baskets, Groups, Into, Kept, Pass, Steps, Task, Tasks, hookimpl, option
from freeride_plugins.associations import ItemsetMiner, Search, SearchResult
from freeride_plugins.associations.validation import check_choice
from freeride_plugins.fpgrowth.dispersion import measure_length_dispersion
from freeride_plugins.fpgrowth.planner import Planner
from freeride_plugins.fpgrowth.search.bitmaps import BitmapRepresentation
from freeride_plugins.fpgrowth.search.database import ConditionalDatabase
from freeride_plugins.fpgrowth.search.growth import choose_representation, grow_patterns, is_dense
from freeride_plugins.fpgrowth.search.out_of_core import OutOfCoreSearch
from freeride_plugins.fpgrowth.search.representation import Representation
lazy from freeride_plugins.fpgrowth.search.tree import TreeRepresentation
lazy from freeride_plugins.fpgrowth.tree_building import build_trees

# Where `auto` tries an FP-tree. The choice determines the order of the rows.
_MIN_TREE_OCCURRENCES = 1 << 23
_MAX_TREE_BASKET_LENGTH = 16


@dataclass(kw_only=True)
class FPGrowth(ItemsetMiner):
    """Frequent, closed and maximal itemsets and rules by pattern growth; the fastest miner.

    It reads the baskets twice, unless they far exceed memory. Each item's conditional pattern base
    is then mined independently, on any thread of the rank that holds it.
    """

    targets: ClassVar = ("frequent", "closed", "maximal")
    prunes_as_it_goes: ClassVar = True

    representation: Literal["auto", "fp-tree", "vertical"] = option(
        "auto", "Mine an FP-tree, or bitmaps and indexed paths. auto: a tree if it is tiny."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("representation", self.representation, ("auto", "fp-tree", "vertical"))

    def search(self, search: Search) -> Steps[SearchResult]:
        database = ConditionalDatabase.from_search(search)
        if not database.allowed_count:
            return SearchResult()
        if search.target == "frequent" and search.max_length == 1:
            return (yield from search.report_levels([(database.items[:, None], database.counts)]))
        if self.representation == "fp-tree":
            result = yield from _mine_tree(search, database, only_if_small=False)
            return result or (yield from _mine_sharded_trees(search, database))
        if self.representation == "auto" and _can_tree_be_faster(database):
            result = yield from _mine_tree(search, database, only_if_small=True)
            if result is not None:
                return result
        planner = Planner(choose_representation(database), search)
        if not planner.is_small:
            dispersion = yield from measure_length_dispersion(search.data, database.code_of)
            database = replace(database, length_dispersion=dispersion)
            planner = Planner(choose_representation(database), search)
        mine = _mine_replicated if planner.should_replicate else _mine_sharded
        return (yield from mine(search, planner))


def _can_tree_be_faster(database: ConditionalDatabase) -> bool:
    """Bitmaps merge equal baskets themselves, and with long baskets the search takes the time."""
    max_count = _MAX_TREE_BASKET_LENGTH * database.basket_count
    is_in_range = _MIN_TREE_OCCURRENCES <= database.occurrence_count <= max_count
    return is_in_range and not is_dense(database)


def _mine_tree(
    search: Search, database: ConditionalDatabase, only_if_small: bool
) -> Steps[SearchResult | None]:
    """Mine the FP-tree of all baskets. Return None if it is too large."""
    planner = Planner(TreeRepresentation(database), search)
    tasks, costs, task_ranks = planner.plan_tasks(can_split_items=False)
    rank_codes = planner.list_rank_codes(tasks, task_ranks)
    trees = yield from build_trees(search, database, rank_codes, only_if_small)
    if trees is None:
        return None
    work = Tasks(tasks, None if search.top_k else costs, trees, task_ranks)
    return (yield from search.report(_MineReplica(planner.representation, search), work))


def _mine_sharded_trees(search: Search, database: ConditionalDatabase) -> Steps[SearchResult]:
    """Mine an FP-tree for each group of items, built from only its conditional pattern bases."""
    dispersion = yield from measure_length_dispersion(search.data, database.code_of)
    representation = TreeRepresentation(replace(database, length_dispersion=dispersion))
    return (yield from _mine_sharded(search, Planner(representation, search)))


def _mine_replicated(search: Search, planner: Planner) -> Steps[SearchResult]:
    """Give every rank all baskets, in which it mines the items assigned to it."""
    representation = planner.representation
    can_split_items = isinstance(representation, BitmapRepresentation) and not search.top_k
    tasks, costs, task_ranks = planner.plan_tasks(can_split_items)
    bases = yield from _build_replicas(planner, planner.list_rank_codes(tasks, task_ranks))
    # Without costs, top-k starts with the most frequent items, which raise its threshold soonest.
    work = Tasks(tasks, None if search.top_k else costs, bases, task_ranks)
    return (yield from search.report(_MineReplica(representation, search), work))


def _mine_sharded(search: Search, planner: Planner) -> Steps[SearchResult]:
    """Give each group of items only its own conditional pattern bases, mined by one thread."""
    representation, max_bytes, result = (
        planner.representation,
        planner.max_block_bytes,
        SearchResult(),
    )
    miner = _MineShards(representation.with_encoded_items(), search, max_bytes)
    for boundaries in planner.plan_rounds():
        groups, costs = planner.list_groups(boundaries)
        splitter, chunks = _SplitChunks(representation, boundaries), planner.join_chunks(boundaries)
        into = {"bases": Groups(costs)}
        bases = (yield Pass(splitter, into, chunks, "project", version=1)).bases
        work = Tasks(groups, None, bases, range(len(groups)), most_loaded=max_bytes / 2)
        result = yield from search.report(miner, work, after=result)
        del bases, work  # Frees their scratch space for the next round.
    return result


def _build_replicas(planner: Planner, rank_codes: Sequence[np.ndarray]) -> Steps[Kept]:
    """Return, under each key i, blocks of all baskets in which to mine `rank_codes[i]`."""
    representation, data = planner.representation, planner.search.data
    replica_count = len(rank_codes)
    is_dense = isinstance(representation, BitmapRepresentation)
    chunks = data if is_dense else planner.join_chunks()
    # Equal costs keep each key on the same rank in both passes.
    into = {"bases": Groups(np.ones(replica_count), in_memory=True)}
    if replica_count == 1 and (data.chunk_count == 1 or not is_dense):
        builder = _EncodeAndBuild(representation, rank_codes[0])
        return (yield Pass(builder, into, chunks, "project", brief=True, version=1)).bases
    encoder = _BroadcastChunks(representation, replica_count)
    encoded = (yield Pass(encoder, into, chunks, "project", version=1)).bases
    # Bitmaps are joined into one block, but each chunk of paths is indexed separately.
    block_count = 1 if is_dense else encoded.rows // replica_count
    selections = [
        (key, slice(block, None, block_count))
        for key in range(replica_count)
        for block in range(block_count)
    ]
    work = Tasks(selections, beside=encoded, keys=[key for key, _ in selections])
    return (yield Pass(_BuildBlocks(representation, rank_codes), into, work, "build")).bases


@dataclass(frozen=True)
class _BroadcastChunks:
    representation: Representation
    replica_count: int

    @hookimpl
    def local_reduce(self, chunk: Baskets, into: Into) -> None:
        encoded = self.representation.encode_chunk(chunk)
        for key in range(self.replica_count):
            into.bases.add(key, encoded)


@dataclass(frozen=True)
class _BuildBlocks:
    representation: Representation
    rank_codes: Sequence[np.ndarray]

    @hookimpl
    def local_reduce(self, chunk: Task, into: Into) -> None:
        key, selection = chunk.value
        for block in self.representation.build_blocks(chunk.parts[selection], self.rank_codes[key]):
            into.bases.add(key, block)


@dataclass(frozen=True)
class _EncodeAndBuild:
    """Both steps in one pass, for a single replica whose blocks each come from one chunk."""

    representation: Representation
    codes: np.ndarray

    @hookimpl
    def local_reduce(self, chunk: Baskets, into: Into) -> None:
        encoded = self.representation.encode_chunk(chunk)
        for block in self.representation.build_blocks([encoded], self.codes):
            into.bases.add(0, block)


@dataclass(frozen=True)
class _MineReplica:
    representation: Representation
    search: Search

    @hookimpl
    def local_reduce(self, chunk: Task, into: Into) -> None:
        with self.search.sink(into) as sink:
            grow_patterns(self.representation, chunk.parts, chunk.value, sink, into)


@dataclass(frozen=True)
class _SplitChunks:
    representation: Representation
    boundaries: Sequence[int]

    @hookimpl
    def local_reduce(self, chunk: Baskets, into: Into) -> None:
        for group, shard in self.representation.split_chunk(chunk, self.boundaries):
            into.bases.add(group, shard)


@dataclass(frozen=True)
class _MineShards:
    representation: Representation
    search: Search
    max_block_bytes: int

    @hookimpl
    def local_reduce(self, chunk: Task, into: Into) -> None:
        with self.search.sink(into) as sink:
            OutOfCoreSearch(
                self.representation, chunk.parts, self.max_block_bytes, sink, into
            ).mine_group(chunk.value)
