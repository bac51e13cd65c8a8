"""Counts single items, in all baskets or in those that contain the included items."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from freeride import Baskets, Data, Into, Pass, Steps, Sum, hookimpl

type ItemCounter = Callable[[Data], Steps[tuple[np.ndarray, Any]]]


@dataclass
class ProjectedDatabase:
    """The baskets that contain all `included` items, and each item's count among them.

    The itemsets that contain those items are the itemsets of these baskets, joined with them. That
    is true of closed and maximal itemsets too, so every miner can search under the constraint.
    """

    data: Data
    included: Sequence[int]
    item_counts: np.ndarray
    #: The second value that the miner's `count_items` returned.
    first_pass_state: Any
    basket_count: int

    @classmethod
    def project(cls, data: Data, included: Sequence[int], count_items: ItemCounter) -> Steps[Self]:
        if included:
            data = data.map(partial(_clear_other_baskets, included))
        item_counts, state = yield from count_items(data)
        basket_count = int(item_counts[included[0]]) if included else data.rows
        return cls(data, included, item_counts, state, basket_count)

    @classmethod
    def create_empty(cls, data: Data) -> Self:
        """Return the projection on an item that does not exist."""
        assert data.items is not None
        return cls(data, (), np.zeros(len(data.items), np.int64), None, 0)


class CountItems:
    def run(self, data: Data) -> Steps[np.ndarray]:
        assert data.items is not None
        into = {"counts": Sum(len(data.items))}
        return (yield Pass(self, into, data, "count items", brief=True)).counts

    @hookimpl
    def local_reduce(self, chunk: Baskets, into: Into) -> None:
        into.counts.add(chunk.items)


def find_baskets_with(items: Sequence[int], chunk: Baskets) -> np.ndarray:
    """Return the rows of `chunk` that contain all `items`."""
    indexes = np.concatenate([np.flatnonzero(chunk.items == item) for item in items])
    rows = np.searchsorted(chunk.offsets, indexes, "right") - 1
    rows, match_counts = np.unique(rows, return_counts=True)
    return rows[match_counts == len(items)]


def _clear_other_baskets(items: Sequence[int], chunk: Baskets) -> Baskets:
    """Empty the baskets that lack one of `items`, which keeps the row count."""
    rows = find_baskets_with(items, chunk)
    selected = chunk.take(rows)
    lengths = np.zeros(len(chunk) + 1, np.int64)
    lengths[rows + 1] = np.diff(selected.offsets)
    return replace(selected, offsets=np.cumsum(lengths))
