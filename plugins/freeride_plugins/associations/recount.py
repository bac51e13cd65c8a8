"""Counts given itemsets in the data."""

import numpy as np

from freeride import Data, Steps
from freeride_plugins._utils.bitmaps.support import count_itemsets
from freeride_plugins.associations.itemset_array import ItemsetArray, recode_and_sort


def recount_itemsets(
    itemsets: ItemsetArray, data: Data, items: np.ndarray, item_counts: np.ndarray
) -> Steps[ItemsetArray]:
    """Return the non-empty `itemsets` with their counts in `data`.

    Their code i is the data's item `items[i]`. Its estimate `item_counts[i]` affects only speed.
    """
    assert data.items is not None
    used_codes = np.flatnonzero(np.bincount(itemsets.items))
    used_codes = used_codes[np.argsort(item_counts[used_codes], kind="stable")]
    # The extra entry of `code_of` is for items that the data lacks.
    new_codes, code_of = np.zeros(len(items), np.int32), np.full(len(data.items) + 1, -1, np.int32)
    new_codes[used_codes] = code_of[items[used_codes]] = np.arange(len(used_codes))
    codes = recode_and_sort(itemsets.offsets, itemsets.items, new_codes)
    counts = yield from count_itemsets(data, code_of[:-1], itemsets.offsets, codes, "count subsets")
    return itemsets._replace(counts=counts)
