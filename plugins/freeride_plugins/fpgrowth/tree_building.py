"""Builds the FP-tree of all baskets as a custom reduction object, through all four hooks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from freeride import Baskets, Group, Groups, Into, Kept, Pass, Peers, Steps, Sum, hookimpl
from freeride_plugins.associations import Search
from freeride_plugins.fpgrowth.kernels.fp_tree import select_bases
from freeride_plugins.fpgrowth.search.database import ConditionalDatabase
from freeride_plugins.fpgrowth.search.tree import MAX_TREE_SIZE, FPTree, TreeBuilder

# The peak for each node: a `TreeBuilder` as it grows, or beside the `FPTree` that it becomes.
_PEAK_BYTES_PER_NODE = 64
# A tree of up to this many nodes stays in the processor's cache, and fits any budget.
_MAX_SMALL_TREE_NODES = 1 << 16


def build_trees(
    search: Search,
    database: ConditionalDatabase,
    rank_codes: Sequence[np.ndarray],
    only_if_small: bool,
) -> Steps[Kept | None]:
    """Return, under each key i, the `FPTree` in which to mine `rank_codes[i]`.

    Returns None if the trees exceed the working memory, which only building them can show. With
    `only_if_small` the limit is a fixed size instead, so that only the data decides.
    """
    data, excluded_codes = search.data, np.arange(database.allowed_count, database.code_count)
    rank_codes = [np.append(rank_codes[0], excluded_codes), *rank_codes[1:]]
    into = {"tree": _PartialTree(TreeBuilder())}
    if only_if_small:
        inserter = _InsertBaskets(database, rank_codes, _MAX_SMALL_TREE_NODES + 1, MAX_TREE_SIZE)
        # The tree of one chunk is part of the whole tree, so it usually saves reading the others.
        if not (yield Pass(inserter, into, data.slice(range(1)), "size tree")).tree.rows:
            return None
    else:
        max_size = min(data.resources.count_fitting(_PEAK_BYTES_PER_NODE), MAX_TREE_SIZE)
        inserter = _InsertBaskets(
            database, rank_codes, max_size // data.resources.threads, max_size
        )
    bases = (yield Pass(inserter, into, data, "build tree")).tree
    if not bases.rows:
        return None
    objects = {"trees": Groups(np.ones(len(rank_codes)), in_memory=True), "node_count": Sum(1)}
    total = yield Pass(_LinkTrees(database.code_count, rank_codes), objects, bases, "link tree")
    node_count = int(total.node_count[0])
    if only_if_small and node_count > _MAX_SMALL_TREE_NODES:
        return None
    if not search.top_k:  # That is a probe for the threshold, which another search follows.
        data.tally("fp_tree_nodes", node_count)
        data.tally("fp_tree_occurrences", int(database.occurrence_count))
    return total.trees


@dataclass
class _PartialTree:
    """The tree of some of the baskets. `builder` is None once it has exceeded its limit."""

    builder: TreeBuilder | None


@dataclass(frozen=True)
class _InsertBaskets:
    database: ConditionalDatabase
    rank_codes: Sequence[np.ndarray]
    #: The limits on one thread's tree, and on those of all ranks together.
    max_thread_size: int
    max_total_size: int

    @hookimpl
    def local_reduce(self, chunk: Baskets, into: Into) -> None:
        """Insert the baskets into this thread's tree."""
        if (builder := into.tree.builder) is not None:
            builder.insert_baskets(chunk, self.database, self.max_thread_size)
            if builder.size > self.max_thread_size:
                into.tree.builder = None

    @hookimpl
    def merge(self, left: _PartialTree, right: _PartialTree) -> _PartialTree:
        """Insert the paths of the smaller tree into the larger."""
        if left.builder is None or right.builder is None:
            return _PartialTree(None)
        smaller, larger = sorted([right.builder, left.builder], key=lambda builder: builder.size)
        larger.insert_tree(smaller.unlinked_nodes)
        return _PartialTree(larger)

    @hookimpl
    def global_reduce(self, local: _PartialTree, peers: Peers) -> Kept:
        """Send each item's conditional pattern base to the rank that mines the item."""
        builder = local.builder
        sizes = peers.allgather(self.max_total_size + 1 if builder is None else builder.size)
        if builder is None or sum(sizes) > self.max_total_size:
            return peers.partition({})
        bases = [self._select_bases(builder.unlinked_nodes, codes) for codes in self.rank_codes]
        return peers.partition(dict(enumerate(bases)), in_memory=True)

    def _select_bases(self, nodes: np.ndarray, codes: np.ndarray) -> np.ndarray:
        if len(self.rank_codes) == 1:
            return nodes
        is_selected = np.zeros(self.database.code_count, np.uint8)
        is_selected[codes] = 1
        return select_bases(nodes, is_selected, self.database.needs_full_paths)


@dataclass(frozen=True)
class _LinkTrees:
    """Unites the bases that a rank received, and adds the header table and the node links."""

    code_count: int
    rank_codes: Sequence[np.ndarray]

    @hookimpl
    def local_reduce(self, chunk: Group, into: Into) -> None:
        nodes = chunk.parts[0]
        if len(chunk.parts) > 1:
            builder = TreeBuilder()
            for part in chunk.parts:
                builder.insert_tree(part)
            nodes = builder.unlinked_nodes
        tree = FPTree.from_unlinked_nodes(nodes, self.code_count)
        into.trees.add(chunk.index, tree)
        # Ranks share the nodes near the root, but each code belongs to one rank.
        into.node_count.add(0, tree.count_nodes(self.rank_codes[chunk.index]))
