import gc
import weakref
from math import comb

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from support.itemset_oracle import BruteForceOracle, to_mapping
from support.miner_inputs import DATASETS, TARGETS, get_dataset, mine_rows

import freeride
from freeride_plugins.fpgrowth.search import growth

ITEMS = st.integers(0, 8)


def mine_counts(baskets, **options):
    return to_mapping(freeride.run("fpgrowth", baskets, **options))


@pytest.mark.parametrize("name", DATASETS)
def test_dataset_matches_oracle(name, target):
    baskets, min_count = get_dataset(name)
    expected = BruteForceOracle(baskets).find_itemsets(min_count, target)
    assert mine_counts(baskets, min_count=min_count, target=target) == expected


@pytest.mark.parametrize("use_bitmaps", [False, True])
@given(
    baskets=st.lists(st.lists(ITEMS, max_size=9, unique=True), min_size=1, max_size=30),
    min_count=st.integers(1, 4),
    min_length=st.integers(1, 4),
    extra_length=st.integers(0, 6),
    include=st.sets(ITEMS, max_size=1),
    exclude=st.sets(ITEMS, max_size=2),
    target=st.sampled_from(TARGETS),
    chunk_rows=st.sampled_from([None, 7]),
    working_memory=st.sampled_from([None, None, 3, 120]),
)
def test_constraints_only_filter(
    use_bitmaps,
    baskets,
    min_count,
    min_length,
    extra_length,
    include,
    exclude,
    target,
    chunk_rows,
    working_memory,
):
    baskets = [*baskets, sorted(include | exclude | {0})]
    options = {"min_count": min_count, "target": target, "include": include}
    options |= {"min_length": min_length, "max_length": min_length + extra_length}
    options["exclude"] = exclude - include
    expected = BruteForceOracle(baskets).find_itemsets(**options)
    options |= {"chunk_rows": chunk_rows, "working_memory": working_memory}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(growth, "are_bitmaps_faster", lambda *counts: use_bitmaps)
        assert mine_counts(baskets, **options) == expected


@pytest.mark.parametrize("name", ["repeated", "sparse with common items"])
def test_constraints_apply_in_large_bases(name, target):
    baskets, min_count = get_dataset(name)
    exclude = {3, 9000} & {item for basket in baskets for item in basket}
    expected = {
        items: count
        for items, count in mine_counts(baskets, min_count=min_count, target=target).items()
        if 3 <= len(items) <= 5 and not exclude & items
    }
    constraints = {"min_length": 3, "max_length": 5, "exclude": exclude}
    assert expected
    assert mine_counts(baskets, min_count=min_count, target=target, **constraints) == expected


@pytest.mark.parametrize("target", ["closed", "maximal"])
@pytest.mark.parametrize("length", [40, 3000])
def test_one_long_basket_is_one_itemset(target, length):
    [(items, count)] = mine_rows([range(length)], min_count=1, target=target)
    assert (sorted(items), count) == (list(range(length)), 1)


def test_chunks_that_each_merge_into_one_full_word():
    subsets = [[item for item in range(6) if mask >> item & 1] for mask in range(1, 64)]
    expected = BruteForceOracle(subsets * 4).find_itemsets()
    assert mine_counts(subsets * 4, min_count=1, chunk_rows=2 * len(subsets)) == expected


def test_length_limits_prune_long_baskets():
    options = {"min_count": 1, "count_only": True}
    expected_count = sum(comb(600, length) for length in (1, 2, 3))
    assert len(freeride.run("fpgrowth", [range(600)], max_length=3, **options)) == expected_count
    baskets = [[item for item in range(60) if item != omitted] for omitted in range(60)]
    assert len(freeride.run("fpgrowth", baskets, min_length=59, **options)) == 60


def test_long_basket_among_sparse_baskets():
    baskets = [list(range(700))] * 2 + [[item, item + 1] for item in range(20_000)]
    expected = {frozenset([item, item + 1]): 3 for item in range(699)}
    assert mine_counts(baskets, min_count=3, min_length=2, max_length=4) == expected


@pytest.mark.parametrize(("target", "row_count"), [("frequent", 200_001), ("maximal", 100_000)])
def test_codes_wider_than_two_bytes(target, row_count):
    chain = scipy.sparse.eye_array(100_000, 100_001) + scipy.sparse.eye_array(100_000, 100_001, k=1)
    table = freeride.run("fpgrowth", chain, min_count=1, target=target).to_arrow()
    pairs = np.sort([items for items in table["items"].to_pylist() if len(items) == 2])
    assert len(table) == row_count
    assert sorted(pairs.tolist()) == [[item, item + 1] for item in range(100_000)]


def test_deleted_result_is_freed_without_the_garbage_collector():
    baskets, min_count = get_dataset("sparse")
    gc.disable()
    try:
        result = freeride.run("fpgrowth", baskets, min_count=min_count)
        batch = weakref.ref(next(result.read_coded_batches()))
        assert batch() is not None
        del result
        assert batch() is None
    finally:
        gc.enable()
