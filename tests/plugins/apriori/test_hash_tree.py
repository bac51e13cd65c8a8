"""`--counting hash-tree` and `--pair-filter`. See also test_agreement.py."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.miner_inputs import generate_market_baskets, get_pass_titles

import freeride
from freeride_plugins.apriori.hash_tree import HashTree
from freeride_plugins.apriori.kernels.subsets import count_subsets

LECTURE_CANDIDATES = "124 125 145 159 234 345 356 367 368 457 458 567 689"
ITEM_COUNT = 10


def build_lecture_tree():
    itemsets = np.array([list(map(int, text)) for text in LECTURE_CANDIDATES.split()], np.int32)
    return HashTree.build(itemsets, fanout=3, max_leaf_size=3)


def describe_node(tree, node=0):
    """Return a leaf as text, and an interior node as its children for 1, 4, 7; 2, 5, 8; 3, 6, 9."""
    if node < 0:
        itemsets = tree.itemsets[tree.leaf_offsets[~node] : tree.leaf_offsets[~node + 1]]
        return " ".join("".join(map(str, itemset)) for itemset in itemsets)
    children = np.roll(tree.children[node], -1)
    return [describe_node(tree, child) if child else None for child in children]


def count_baskets(tree, baskets):
    items = np.array([item for basket in baskets for item in [*sorted(basket), ITEM_COUNT]], "i4")
    counts, comparison_count = count_subsets(tree, items, ITEM_COUNT, np.zeros(1, np.int32))
    return dict(zip(map(tuple, tree.itemsets.tolist()), counts, strict=True)), comparison_count


def test_tree_of_slide_26():
    assert describe_node(build_lecture_tree()) == [
        ["145", ["124 457", "125 458", "159"], None],
        "234 567",
        ["345", "356 689", "367 368"],
    ]


def test_subset_function_of_slides_27_and_28():
    counts, comparison_count = count_baskets(build_lecture_tree(), [[1, 2, 3, 4, 5]])
    contained = {"".join(map(str, itemset)): count for itemset, count in counts.items() if count}
    assert contained == dict.fromkeys(["124", "125", "145", "234", "345"], 1)
    # The leaves "356 689" and "367 368" are not reached.
    assert comparison_count == len(counts) - 4


@settings(max_examples=100)
@given(
    data=st.data(),
    baskets=st.lists(st.sets(st.integers(0, ITEM_COUNT - 1)), max_size=10),
    length=st.integers(1, 5),
    fanout=st.integers(1, ITEM_COUNT),
    max_leaf_size=st.integers(1, 4),
)
def test_subset_function_equals_comparing_every_candidate(
    data, baskets, length, fanout, max_leaf_size
):
    all_itemsets = st.sampled_from(list(combinations(range(ITEM_COUNT), length)))
    candidates = data.draw(st.lists(all_itemsets, min_size=1, max_size=40, unique=True))
    tree = HashTree.build(np.array(candidates, np.int32), fanout, max_leaf_size)
    expected = {each: sum(basket >= set(each) for basket in baskets) for each in candidates}
    assert count_baskets(tree, baskets)[0] == expected


@pytest.mark.parametrize("pair_filter", ["auto", "hash", "none"])
@pytest.mark.parametrize("counting", ["hash-tree", "bitmap"])
@pytest.mark.parametrize(("item_count", "min_count"), [(200, 8), (2500, 2)])
def test_options_keep_the_rows_and_their_order(item_count, min_count, counting, pair_filter):
    baskets = generate_market_baskets(1500, item_count)
    expected = freeride.run("apriori", baskets, min_count=min_count)
    options = {"counting": counting, "pair_filter": pair_filter, "chunk_rows": 400, "threads": 2}
    result = freeride.run("apriori", baskets, min_count=min_count, **options)
    assert result.to_arrow().equals(expected.to_arrow())
    tallies = result.stats.tallies
    assert ("comparisons" in tallies) == (counting == "hash-tree")
    assert ("hash pairs" in get_pass_titles(result)) == (pair_filter == "hash")
    assert (tallies.get("pairs_filtered", 0) > 0) == (pair_filter == "hash")


def test_pair_filter_drops_candidates():
    baskets, options = generate_market_baskets(1500, 200), {"min_count": 8, "max_length": 2}
    unfiltered = freeride.run("apriori", baskets, **options).stats.tallies
    filtered = freeride.run("apriori", baskets, pair_filter="hash", **options).stats.tallies
    assert filtered["candidates"] < unfiltered["candidates"] / 2


def test_candidates_beyond_the_working_memory_take_several_trees():
    baskets, options = generate_market_baskets(1500, 100), {"min_count": 8, "threads": 1}
    result = freeride.run(
        "apriori", baskets, counting="hash-tree", working_memory=200_000, **options
    )
    assert get_pass_titles(result).count("level 2") > 2
    assert result.to_arrow().equals(freeride.run("apriori", baskets, **options).to_arrow())


@pytest.mark.parametrize("name", ["counting", "pair_filter"])
def test_unknown_choice_is_refused(name):
    with pytest.raises(freeride.UsageError, match="must be one of auto, hash"):
        freeride.run("apriori", [[1]], **{name: "trie"})
