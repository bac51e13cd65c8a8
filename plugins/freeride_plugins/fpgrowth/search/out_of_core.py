"""Mines a group of codes from its shards, dividing conditional bases that do not fit in memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from freeride import Into
from freeride_plugins.associations.kernels.sink import Sink
from freeride_plugins.fpgrowth.kernels.bitmap_search import MAX_WORD_BASKETS, MIN_SORTED_TAIL_SIZE
from freeride_plugins.fpgrowth.search.bitmaps import BitmapRepresentation
from freeride_plugins.fpgrowth.search.database import ConditionalDatabase
from freeride_plugins.fpgrowth.search.growth import (
    MiningTask,
    ensure_search_state,
    grow_patterns,
    is_dense,
)
from freeride_plugins.fpgrowth.search.paths import PathRepresentation
from freeride_plugins.fpgrowth.search.representation import Representation
lazy from freeride_plugins.fpgrowth.kernels.tree_search import should_sort_tail
lazy from freeride_plugins.fpgrowth.search.tree import TreeRepresentation

#: Groups are planned from estimates, so a block may exceed its limit by this factor.
SIZE_TOLERANCE = 1.5


@dataclass
class OutOfCoreSearch:
    """Grows patterns from `shards`, which it may read repeatedly, in about `max_block_bytes`.

    A larger group is halved. A larger base of a single code becomes a conditional database of its
    own, whose groups are projected from the same shards. In the methods, `required_codes` are the
    codes of `root` that select the baskets of that database.
    """

    #: The result of `with_encoded_items` of the representation that wrote `shards`.
    root: Representation
    shards: Sequence[np.ndarray]
    max_block_bytes: float
    sink: Sink
    into: Into

    def mine_group(self, codes: range) -> None:
        ensure_search_state(self.root.database, self.into)  # The root has the most codes.
        self._mine_codes(self.root, (), codes, self.shards)

    def _mine_codes(
        self,
        representation: Representation,
        required_codes: tuple[int, ...],
        codes: range,
        shards: Iterable[np.ndarray] | None = None,
    ) -> None:
        if (
            self.sink.is_stopping
            or representation.database.counts[codes].max() < self.sink.min_count
        ):
            return
        if shards is None:
            shards = (
                projected
                for shard in self.shards
                for projected in self.root.project_shard(
                    shard, required_codes, representation, codes
                )
            )
        blocks = self._load_blocks(representation, shards, codes)
        if blocks is not None:
            grow_patterns(representation, blocks, MiningTask(codes), self.sink, self.into)
        elif len(codes) > 1:
            self._mine_codes(representation, required_codes, codes[: len(codes) // 2])
            self._mine_codes(representation, required_codes, codes[len(codes) // 2 :])
        else:
            self._extend_prefix(representation, required_codes, codes.start)

    def _load_blocks(
        self, representation: Representation, shards: Iterable[np.ndarray], codes: range
    ) -> list[Any] | None:
        """Return None if the blocks would be too large."""
        loaded, nbytes = [], 0
        for shard in shards:
            nbytes += shard.nbytes
            block_bytes = representation.compute_max_block_bytes(nbytes, codes)
            if block_bytes > SIZE_TOLERANCE * self.max_block_bytes or self.sink.is_stopping:
                return None
            loaded.append(shard)
        return [representation.join_shards(loaded, codes)] if loaded else []

    def _extend_prefix(
        self, representation: Representation, required_codes: tuple[int, ...], code: int
    ) -> None:
        """Do what `extend_prefix` of the kernels does, but count one shard at a time."""
        database, full_paths = representation.database, representation.database.needs_full_paths
        required_codes = (*required_codes, int(database.source_items[code]))
        count, counts = int(database.counts[code]), self._count_codes(database, required_codes)
        counts[code : code + 1 if full_paths else None] = 0
        if self.sink.is_stopping or (counts[code:] == count).any():
            return  # The prefix is not closed, nor is any itemset grown from it.

        prefix_items = [*database.prefix, database.items[code]]
        perfect_items = [*database.perfect, *database.items[counts == count]]
        if full_paths:
            prefix_items, perfect_items = prefix_items + perfect_items[::-1], []
        prefix, perfect = np.array(prefix_items, np.int32), np.array(perfect_items, np.int32)
        frequent = np.flatnonzero((counts >= database.min_count) & (counts < count))
        if database.target != "maximal" or not len(frequent):
            self.sink.report_subsets(prefix, perfect, count)

        tail_size = int(np.searchsorted(frequent, code))
        is_too_short = len(prefix) + len(perfect) + tail_size < database.min_length
        if not tail_size or len(prefix) >= database.max_length or is_too_short:
            return
        child = database.select_codes(frequent, counts[frequent])
        child = replace(
            child, allowed_count=tail_size, basket_count=count, prefix=prefix, perfect=perfect
        )
        if not full_paths and len(prefix) + 1 == database.max_length:
            for item, item_count in zip(child.items, child.counts, strict=True):
                self.sink.report_subsets(np.append(prefix, item), perfect, item_count)
        else:
            self._mine_child(_choose_child_representation(representation, child), required_codes)

    def _mine_child(self, child: Representation, required_codes: tuple[int, ...]) -> None:
        start = 0
        has_lookahead = isinstance(child, BitmapRepresentation | TreeRepresentation)
        if child.database.target == "maximal" and has_lookahead:
            start = self._prune_by_lookahead(child.database, required_codes)
        for group in pairwise(child.plan_groups(self.max_block_bytes, start)):
            self._mine_codes(child, required_codes, range(*group))

    def _prune_by_lookahead(
        self, database: ConditionalDatabase, required_codes: tuple[int, ...]
    ) -> int:
        """See `prune_by_lookahead` in kernels/bitmap_search.pyx."""
        length, counts = 0, database.counts
        while length < database.allowed_count and counts[length] >= database.min_count:
            required_codes = (*required_codes, int(database.source_items[length]))
            count, counts = counts[length], self._count_codes(database, required_codes)
            length += 1
        if not (self.sink.is_stopping or (counts[length:] >= database.min_count).any()):
            prefix = np.append(database.prefix, database.items[:length])
            self.sink.report_subsets(prefix, database.perfect, count)
        return length

    def _count_codes(
        self, database: ConditionalDatabase, required_codes: tuple[int, ...]
    ) -> np.ndarray:
        """Return the count of each code of `database` in the baskets with `required_codes`."""
        totals = np.zeros_like(self.root.database.counts)
        for shard in self.shards:
            if self.sink.is_stopping:
                break
            totals += self.root.count_codes(shard, required_codes)
        return totals[database.source_items]


def _choose_child_representation(
    parent: Representation, child: ConditionalDatabase
) -> Representation:
    """Choose the form and item order as the kernels do, so that the results have their order."""
    if isinstance(parent, TreeRepresentation):
        is_sorted = should_sort_tail(child.allowed_count, child.code_count)
        return TreeRepresentation(child.sort_by_count() if is_sorted else child)
    if child.basket_count <= MAX_WORD_BASKETS:
        return BitmapRepresentation(child)
    if isinstance(parent, BitmapRepresentation):
        is_sorted = child.needs_full_paths or child.allowed_count >= MIN_SORTED_TAIL_SIZE
        return BitmapRepresentation(child.sort_by_count() if is_sorted else child)
    if is_dense(child):
        return BitmapRepresentation(child.sort_by_count())
    return PathRepresentation(child)
