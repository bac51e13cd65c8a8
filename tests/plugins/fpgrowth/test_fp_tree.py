"""`--representation fp-tree`: the lecture's example, and agreement with the vertical search."""

from collections import Counter
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from support.itemset_oracle import BruteForceOracle, to_mapping
from support.miner_inputs import (
    DATASETS,
    TARGETS,
    generate_independent_baskets,
    generate_market_baskets,
    get_dataset,
    get_pass_titles,
    mine_rows,
)

import freeride
from freeride import Baskets
from freeride.testing import check_plugin
from freeride_plugins.fpgrowth import FPGrowth
from freeride_plugins.fpgrowth.kernels.fp_tree import select_bases
from freeride_plugins.fpgrowth.kernels.state import SearchState
from freeride_plugins.fpgrowth.kernels.tree_search import TreeSearch
from freeride_plugins.fpgrowth.search.database import ConditionalDatabase
from freeride_plugins.fpgrowth.search.tree import FPTree, TreeBuilder

LECTURE_BASKETS = ["facdgimp", "abcflmo", "bfhjo", "bcksp", "afcelpmn"]
FREQUENT_ITEMS = "fcabmp"
# The path to each node, and its count.
LECTURE_TREE = {"f": 4, "fc": 3, "fca": 3, "fcam": 2, "fcamp": 2, "fcab": 1, "fcabm": 1}
LECTURE_TREE |= {"fb": 1, "c": 1, "cb": 1, "cbp": 1}
ITEMS = st.integers(0, 15)

run_tree = partial(freeride.run, "fpgrowth", representation="fp-tree")
mine_tree_rows = partial(mine_rows, representation="fp-tree")


def insert_lecture_baskets(baskets):
    code_of = np.array([FREQUENT_ITEMS.find(chr(byte)) for byte in range(128)], np.int32)
    counts, codes = np.array([4, 4, 3, 3, 3, 3]), np.arange(6, dtype=np.int32)
    database = ConditionalDatabase(code_of, counts, codes, 6, 5, 3, 1, 6)
    items = np.array(list(map(ord, "".join(baskets))), np.int32)
    builder = TreeBuilder()
    builder.insert_baskets(Baskets(0, 0, np.cumsum([0, *map(len, baskets)]), items), database)
    return builder


def build_lecture_tree(baskets=LECTURE_BASKETS):
    return FPTree.from_unlinked_nodes(insert_lecture_baskets(baskets).unlinked_nodes, 6)


def list_paths(nodes):
    """Return the path and count of each of `nodes`, which follow the root."""
    paths = [("", 0)]
    for code, parent, count in nodes:
        paths.append((paths[parent][0] + FREQUENT_ITEMS[code], count))
    return paths[1:]


def read_conditional_base(tree, item):
    paths, base = list_paths(tree.nodes[1:].tolist()), {}
    node = tree.heads[FREQUENT_ITEMS.index(item)]
    while node:
        path, count = paths[node - 1]
        assert path[-1] == item
        base[path[:-1]] = count
        node = tree.links[node]
    return base


@pytest.mark.parametrize(
    ("basket_count", "expected"),
    [
        (1, dict.fromkeys(["f", "fc", "fca", "fcam", "fcamp"], 1)),
        (2, {"f": 2, "fc": 2, "fca": 2, "fcam": 1, "fcamp": 1, "fcab": 1, "fcabm": 1}),
        (3, {"f": 3, "fc": 2, "fca": 2, "fcam": 1, "fcamp": 1, "fcab": 1, "fcabm": 1, "fb": 1}),
        (5, LECTURE_TREE),
    ],
)
def test_construction_of_slides_44_to_48(basket_count, expected):
    tree = build_lecture_tree(LECTURE_BASKETS[:basket_count])
    assert sorted(list_paths(tree.nodes[1:].tolist())) == sorted(expected.items())


@pytest.mark.parametrize("split", range(1, 5))
def test_united_trees_equal_the_tree_of_all_baskets(split):
    builder = insert_lecture_baskets(LECTURE_BASKETS[:split])
    builder.insert_tree(insert_lecture_baskets(LECTURE_BASKETS[split:]).unlinked_nodes)
    tree = FPTree.from_unlinked_nodes(builder.unlinked_nodes, 6)
    assert sorted(list_paths(tree.nodes[1:].tolist())) == sorted(LECTURE_TREE.items())


@pytest.mark.parametrize(
    ("item", "base", "conditional_tree"),
    [
        ("p", {"fcam": 2, "cb": 1}, {"c": 3}),
        ("m", {"fca": 2, "fcab": 1}, {"f": 3, "fc": 3, "fca": 3}),
        ("b", {"fca": 1, "f": 1, "c": 1}, {}),
        ("a", {"fc": 3}, {"f": 3, "fc": 3}),
        ("c", {"f": 3, "": 1}, {"f": 3}),
        ("f", {"": 4}, {}),
    ],
)
def test_conditional_bases_and_trees_of_slides_51_to_54(item, base, conditional_tree):
    tree, code = build_lecture_tree(), FREQUENT_ITEMS.index(item)
    assert read_conditional_base(tree, item) == base
    search = TreeSearch(SearchState(6, "frequent", 3, 1, 6))
    assert list_paths(search.list_conditional_tree(tree, code)) == list(conditional_tree.items())

    # A rank that mines only this item receives only the nodes of its base.
    nodes = insert_lecture_baskets(LECTURE_BASKETS).unlinked_nodes
    nodes = select_bases(nodes, (np.arange(6) == code).view(np.uint8), False)
    assert read_conditional_base(FPTree.from_unlinked_nodes(nodes, 6), item) == base
    prefixes = {(path + item)[:stop] for path in base for stop in range(len(path) + 2)}
    assert len(nodes) == len(prefixes)


def test_patterns_and_statistics_of_the_lecture():
    result = run_tree(list(map(list, LECTURE_BASKETS)), min_count=3)
    patterns = ["m", "fm", "cm", "am", "fcm", "fam", "cam", "fcam"]
    patterns += ["a", "b", "p", "cp", "cf", "af", "ac", "acf"]
    expected = {"f": 4, "c": 4, **dict.fromkeys(patterns, 3)}
    assert to_mapping(result) == {frozenset(items): count for items, count in expected.items()}
    assert result.stats.tallies == {"fp_tree_nodes": 11, "fp_tree_occurrences": 20}
    assert get_pass_titles(result) == ["count items", "build tree", "link tree", "mine"]


@pytest.mark.parametrize("name", sorted(DATASETS.keys() - {"nearly equal", "wide and repeated"}))
def test_rows_equal_those_of_the_vertical_search(name, target):
    baskets, min_count = get_dataset(name)
    options = {"min_count": min_count, "target": target}
    expected = sorted(mine_rows(baskets, representation="vertical", **options))
    assert sorted(mine_tree_rows(baskets, threads=3, chunk_rows=700, **options)) == expected


@settings(max_examples=100)
@given(
    baskets=st.lists(st.lists(ITEMS, max_size=10, unique=True), min_size=1, max_size=20),
    min_count=st.integers(1, 4),
    lengths=st.sampled_from([(1, 16), (1, 16), (1, 2), (2, 3), (4, 16)]),
    include=st.sets(ITEMS, max_size=1),
    exclude=st.sets(ITEMS, max_size=2),
    target=st.sampled_from(TARGETS),
    working_memory=st.sampled_from([None, None, 3000]),
)
def test_constraints_only_filter(
    baskets, min_count, lengths, include, exclude, target, working_memory
):
    baskets = [*baskets, sorted(include | exclude | {0})]
    options = {"min_count": min_count, "target": target, "include": include}
    options |= {"min_length": lengths[0], "max_length": lengths[1], "exclude": exclude - include}
    result = run_tree(baskets, chunk_rows=7, working_memory=working_memory, **options)
    assert to_mapping(result) == BruteForceOracle(baskets).find_itemsets(**options)


@pytest.mark.parametrize("length", [15, 68])
def test_single_paths(length, target):
    """Nested baskets make each conditional tree one path, on which the counts differ."""
    baskets = [[*range(stop), 100 + stop % 2] for stop in range(length + 1)]
    baskets += [list(range(100, 102))] * 3 + [list(range(length))] * length
    options = {"min_count": 2, "target": target, "max_length": 3 if target == "frequent" else None}
    assert sorted(mine_tree_rows(baskets, **options)) == sorted(mine_rows(baskets, **options))


@pytest.mark.parametrize(
    ("probabilities", "min_count"), [([0.55] * 17, 90), ([0.5] * 3 + [0.06] * 70, 6)]
)
def test_budgets_keep_the_row_order(probabilities, min_count, target, sharded_groups):
    baskets = generate_independent_baskets(600, probabilities)
    options = {"min_count": min_count, "target": target, "threads": 2}
    expected = mine_tree_rows(baskets, **options | {"threads": 1})
    assert mine_tree_rows(baskets, chunk_rows=70, **options) == expected
    assert not sharded_groups
    assert mine_tree_rows(baskets, memory="1MB", working_memory=120_000, **options) == expected
    assert sharded_groups


def test_shared_prefixes_keep_a_run_in_memory():
    baskets = [list(range(length)) for length in range(1, 21)] * 2000
    result = run_tree(baskets, min_count=1, target="closed", threads=2, working_memory=10_000)
    assert result.stats.tallies == {"fp_tree_nodes": 20, "fp_tree_occurrences": 420_000}
    assert len(result) == 20


@pytest.mark.parametrize(
    "options",
    [
        {"top_k": 150},
        {"top_k": 150, "target": "closed"},
        {"min_count": 8, "target": "rules", "min_confidence": 0.6},
    ],
)
def test_top_k_and_rules(options):
    baskets = generate_market_baskets(400, 24)
    expected = to_mapping(freeride.run("fpgrowth", baskets, **options))
    assert to_mapping(run_tree(baskets, **options)) == expected


@pytest.mark.parametrize(("distinct_count", "uses_tree"), [(8192, True), (8193, False)])
def test_auto_selects_a_tree_by_its_exact_size(distinct_count, uses_tree):
    """Disjoint baskets of eight items have eight nodes each. No thread sees them all."""
    rows = np.repeat(np.arange(distinct_count, dtype=np.int32), 128)
    items = (8 * rows[:, None] + np.arange(8, dtype=np.int32)).ravel()
    offsets = np.arange(0, len(items) + 1, 8, dtype=np.int32)
    baskets = scipy.sparse.csr_array((np.ones(len(items), bool), items, offsets))
    result = freeride.run("fpgrowth", baskets, min_count=128, count_only=True, threads=2)
    assert len(result) == 255 * distinct_count
    assert result.stats.tallies.get("fp_tree_nodes") == (1 << 16 if uses_tree else None)


@pytest.mark.parametrize(
    ("miner", "options"),
    [("fpgrowth", {"representation": "fp-tree"}), ("apriori", {"counting": "hash-tree"})],
)
def test_groups_and_weights(miner, options):
    baskets = enumerate(generate_market_baskets(200, 24))
    rows = [(key, item, key % 3, key % 4) for key, basket in baskets for item in basket]
    table = pa.table(list(zip(*rows, strict=True)), names=["key", "item", "store", "weight"])
    common = {"basket": "key", "item": "item", "group_by": "store", "weight": "weight"}
    actual, expected = (
        freeride.run(miner, table, min_count=6, **common, **each).to_arrow().to_pylist()
        for each in (options, {})
    )
    assert expected
    assert sorted(map(str, actual)) == sorted(map(str, expected))


def test_hooks_keep_the_contract(target):
    baskets = generate_market_baskets(500, 100)
    plugin = FPGrowth(representation="fp-tree", min_count=3, target=target)
    expected = BruteForceOracle(baskets).find_itemsets(3, target)
    assert to_mapping(check_plugin(plugin, baskets)) == expected


def test_unknown_representation_is_refused():
    with pytest.raises(freeride.UsageError, match="fp-tree"):
        freeride.run("fpgrowth", [[1]], representation="tree")


@pytest.mark.mpi
@pytest.mark.parametrize("working_memory", [None, 100_000])
def test_ranks(comm, target, working_memory):
    baskets = generate_market_baskets(2500, 120)
    options = {"min_count": 4, "target": target, "threads": 1}
    expected = mine_tree_rows(baskets, **options)
    options |= {"comm": comm, "chunk_rows": 300, "working_memory": working_memory}
    assert mine_tree_rows(baskets, **options) == expected


@pytest.mark.mpi
def test_node_count_is_that_of_distinct_prefixes(comm):
    baskets = generate_market_baskets(2500, 120)
    counts = Counter(item for basket in baskets for item in basket)
    paths = [sorted(basket, key=lambda item: (-counts[item], item)) for basket in baskets]
    prefixes = {tuple(path[:stop]) for path in paths for stop in range(1, len(path) + 1)}
    result = run_tree(baskets, min_count=1, count_only=True, chunk_rows=300, comm=comm)
    assert result.stats.tallies["fp_tree_nodes"] == len(prefixes)
