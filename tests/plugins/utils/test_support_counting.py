"""`count_itemsets` counts arbitrary itemsets, whose subsets need not be given."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest
from support.itemset_oracle import BruteForceOracle
from support.miner_inputs import generate_independent_baskets

import freeride
from freeride_plugins._utils.bitmaps.support import count_itemsets


@dataclass
class CountItemsets:
    input: ClassVar = "baskets"
    itemsets: list

    @freeride.hookimpl
    def iterate(self, data):
        code_of = np.array(data.items.to_pylist(), np.int32)
        offsets = np.cumsum([0, *map(len, self.itemsets)])
        codes = np.array([item for items in self.itemsets for item in items], np.int32)
        return (yield from count_itemsets(data, code_of, offsets, codes, "count"))


def assert_counts_match_oracle(baskets, itemsets, **options):
    expected = list(map(BruteForceOracle(baskets).count_baskets, itemsets))
    assert freeride.run(CountItemsets(itemsets), baskets, **options).tolist() == expected


@pytest.mark.parametrize(("basket_count", "chunk_rows"), [(5, None), (700, 129), (20_000, None)])
def test_unsorted_and_repeated_itemsets(basket_count, chunk_rows):
    probabilities = [0.14, 0.5, 0.02, 0.15, 0.01, 0.4, 0.8, 0.9, 0.6, 0.03, 0, 0.7]
    baskets = generate_independent_baskets(basket_count, probabilities)
    # Items 10 and 12 are in no basket.
    itemsets = [items for items in generate_independent_baskets(60, [0.25] * 13, 1) if items]
    assert_counts_match_oracle(baskets, itemsets * 2, chunk_rows=chunk_rows)


@pytest.mark.parametrize("itemsets", [[], [[7]], [list(range(300)), list(range(1, 200)), [5, 299]]])
def test_no_itemsets_single_items_and_long_itemsets(itemsets):
    assert_counts_match_oracle([list(range(start, 300)) for start in range(10)], itemsets)
