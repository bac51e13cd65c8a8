"""`null_values=True`: a basket counts for an itemset only if all the itemset's cells are known."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

import freeride
from freeride import Data, Steps, hookimpl
from freeride.buffers import to_numpy
from freeride_plugins.associations.itemset_array import ItemsetArray
from freeride_plugins.mlxtend.frames import to_csr
lazy from freeride_plugins.associations.recount import recount_itemsets


class MaskedCounter:
    """Counts rows through two items for each column: its cell is true, and its cell is known."""

    def __init__(self, is_true: np.ndarray, is_missing: np.ndarray) -> None:
        self.row_count, self._column_count = is_true.shape
        self._baskets = to_csr(np.hstack([is_true, ~is_missing]))

    def count_rows(
        self, true: Sequence[ItemsetArray] = (), known: Sequence[ItemsetArray] = ()
    ) -> np.ndarray:
        """For each i, count the rows where the i-th itemsets are all `true`, and all `known`."""
        sides = [*true, *known]
        if not sides[0].size:
            return np.empty(0)
        rows = np.concatenate([np.repeat(np.arange(side.size), side.lengths) for side in sides])
        items = np.concatenate(
            [*(side.items for side in true), *(side.items + self._column_count for side in known)]
        )
        offsets = np.sum([side.offsets for side in sides], axis=0)
        unions = ItemsetArray(offsets, items[np.argsort(rows, kind="stable")], sides[0].counts)
        plugin = _CountItemsets(unions, 2 * self._column_count)
        return freeride.run(plugin, self._baskets).astype(float)


@dataclass
class _CountItemsets:
    input: ClassVar = "baskets"

    itemsets: ItemsetArray
    column_count: int

    @hookimpl
    def iterate(self, data: Data) -> Steps[np.ndarray]:
        assert data.items is not None
        # A column with no true cell may have no code. It gets one that no basket contains.
        items = np.full(self.column_count, len(data.items), np.int32)
        items[to_numpy(data.items)] = np.arange(len(data.items))
        itemsets = yield from recount_itemsets(self.itemsets, data, items, np.zeros(len(items)))
        return itemsets.counts
