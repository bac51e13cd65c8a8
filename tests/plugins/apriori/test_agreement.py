"""Every miner matches the brute-force oracle, however it is run."""

import csv
import lzma

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.itemset_oracle import BruteForceOracle, to_mapping
from support.miner_inputs import TARGETS, generate_market_baskets

import freeride
from freeride.reduction.arrays import STRATEGIES

MINERS = ["fpgrowth", "apriori", "apriori-tid", "partition", "sampling", "dic"]
VARIANTS = {
    **{miner: (miner, {}) for miner in MINERS},
    # By default a small input is one partition, and is its own sample.
    "partition-3": ("partition", {"partitions": 3}),
    "sampling-third": ("sampling", {"sample": 0.3}),
    "fp-tree": ("fpgrowth", {"representation": "fp-tree"}),
    "hash-tree": ("apriori", {"counting": "hash-tree", "pair_filter": "hash"}),
}
ITEMS = st.integers(0, 7)
# Repeating a few distinct baskets produces perfect extensions.
BASKETS = st.lists(st.sets(ITEMS, min_size=1), min_size=1, max_size=8).flatmap(
    lambda distinct: st.lists(st.sampled_from(list(map(sorted, distinct))), min_size=1)
)


@pytest.fixture(scope="session", params=VARIANTS)
def run_miner(request):
    miner, miner_options = VARIANTS[request.param]
    return lambda data, **options: freeride.run(miner, data, **miner_options, **options)


def parse_counts(text):
    """Parse "a:2 ab:1" into `{itemset: count}`."""
    entries = (entry.split(":") for entry in text.split())
    return {frozenset(items): int(count) for items, count in entries}


@pytest.mark.parametrize(
    ("baskets", "options", "expected"),
    [
        (["ab"] * 7 + ["c"] * 93, {"min_support": 0.07}, "a:7 b:7 c:93 ab:7"),
        (["abc"] * 2, {"min_count": 2}, "a:2 b:2 c:2 ab:2 ac:2 bc:2 abc:2"),
        (["aab", "a"], {"min_count": 1}, "a:2 b:1 ab:1"),
        (["a", "b", "c"], {"min_support": 0.5}, ""),
        (["a", "", "b"], {"min_count": 1}, "a:1 b:1"),
        (["ab"], {"min_count": 1, "min_length": 2}, "ab:1"),
        (["ab"] * 3 + ["a", "c"], {"top_k": 3}, "a:4 b:3 ab:3"),
        (
            ["134", "235", "1235", "25"],
            {"min_count": 2},
            "1:2 2:3 3:3 5:3 13:2 23:2 25:3 35:2 235:2",
        ),
        (
            ["facdgimp", "abcflmo", "bfhjo", "bcksp", "afcelpmn"],
            {"min_count": 3, "target": "closed"},
            "f:4 c:4 b:3 cp:3 fcam:3",
        ),
    ],
)
def test_worked_examples(run_miner, baskets, options, expected):
    assert to_mapping(run_miner(list(map(list, baskets)), **options)) == parse_counts(expected)


@settings(max_examples=100)
@given(
    baskets=BASKETS,
    min_count=st.integers(1, 4),
    target=st.sampled_from(TARGETS),
    lengths=st.sampled_from([(1, 8), (1, 8), (1, 1), (1, 2), (2, 3), (3, 8)]),
    include=st.just([]) | st.lists(ITEMS, max_size=1),
    exclude=st.just([]) | st.lists(ITEMS, max_size=1),
    chunk_rows=st.sampled_from([1, 3, 100]),
    working_memory=st.sampled_from([None, None, None, 1, 1000]),
)
def test_random_options(
    run_miner, baskets, min_count, target, lengths, include, exclude, chunk_rows, working_memory
):
    present = {item for basket in baskets for item in basket}
    options = {
        "min_count": min_count,
        "target": target,
        "min_length": lengths[0],
        "max_length": lengths[1],
        "include": list(present & set(include)),
        "exclude": list(present & set(exclude) - set(include)),
    }
    result = run_miner(baskets, chunk_rows=chunk_rows, working_memory=working_memory, **options)
    assert to_mapping(result) == BruteForceOracle(baskets).find_itemsets(**options)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("item_count", "min_count"), [(16, 20), (120, 6), (2500, 2)])
def test_dense_to_sparse_baskets(run_miner, item_count, min_count, target):
    baskets = generate_market_baskets(2500, item_count)
    result = run_miner(baskets, min_count=min_count, target=target, chunk_rows=900)
    assert to_mapping(result) == BruteForceOracle(baskets).find_itemsets(min_count, target)


def test_sorted_input_whose_halves_have_disjoint_items(run_miner):
    baskets = sorted(generate_market_baskets(600, 24))
    baskets += [[item + 50 for item in basket] for basket in generate_market_baskets(600, 40)]
    result = run_miner(baskets, min_count=9, chunk_rows=100)
    assert to_mapping(result) == BruteForceOracle(baskets).find_itemsets(9)


def test_row_order_is_independent_of_threads_and_strategy(run_miner):
    baskets = generate_market_baskets(3000, 200)
    expected = run_miner(baskets, min_count=4, chunk_rows=250, threads=1).to_arrow()
    for strategy in STRATEGIES:
        result = run_miner(baskets, min_count=4, chunk_rows=250, threads=3, strategy=strategy)
        assert result.to_arrow().equals(expected), strategy


def test_minimum_memory_budget(run_miner):
    baskets = generate_market_baskets(5000, 900)
    result = run_miner(baskets, min_count=5, memory="1MB", chunk_rows=1000)
    assert to_mapping(result) == BruteForceOracle(baskets).find_itemsets(5)


@pytest.mark.mpi
@pytest.mark.parametrize(("item_count", "target"), [(24, "closed"), (2500, "frequent")])
def test_several_ranks(run_miner, comm, item_count, target):
    baskets = generate_market_baskets(2500, item_count)
    result = run_miner(baskets, min_count=3, target=target, chunk_rows=300, threads=1, comm=comm)
    counts = to_mapping(result)
    if comm.rank == 0:
        assert counts == BruteForceOracle(baskets).find_itemsets(3, target)


@pytest.mark.parametrize("options", [{"target": "frequent"}, {"target": "closed"}])
def test_top_k_with_ties(run_miner, options):
    baskets = generate_market_baskets(400, 24)
    expected = BruteForceOracle(baskets).find_itemsets(top_k=150, **options)
    assert to_mapping(run_miner(baskets, top_k=150, **options)) == expected


def test_rules(run_miner):
    baskets, options = generate_market_baskets(400, 24), {"min_count": 8, "min_confidence": 0.6}
    expected = BruteForceOracle(baskets).find_rules(**options)
    assert to_mapping(run_miner(baskets, target="rules", **options)) == expected


def test_textbook_rules(run_miner):
    baskets = list(map(list, ["FADB", "DACEB", "CABE", "BAD"]))
    rules = run_miner(baskets, min_support=0.75, target="rules", min_confidence=1)
    assert to_mapping(rules)[frozenset("BD"), frozenset("A")] == (3, 3, 4)
    assert len(run_miner([list("abcdef")], min_count=1, target="rules")) == 602


@pytest.mark.parametrize("other_baskets", [[], [[50], [51]]])
def test_basket_of_forty_items(run_miner, other_baskets):
    baskets = [list(range(40)), *other_baskets]
    options = {"min_count": 1, "memory": "50MB"}
    assert len(run_miner(baskets, count_only=True, **options)) == 2**40 - 1 + len(other_baskets)
    assert len(run_miner(baskets, target="closed", **options)) == 1 + len(other_baskets)
    with pytest.raises(freeride.ResourceError, match="--max-length"):
        run_miner(baskets, **options)


def test_chain_of_100_000_items(run_miner):
    baskets = [[item, item + 1] for item in range(100_000)]
    assert len(run_miner(baskets, min_count=2)) == 99_999


@pytest.mark.parametrize("name", ["mushroom.dat", "retail.dat"])
def test_published_counts(run_miner, real_data, tmp_path, name):
    path = tmp_path / name
    path.write_bytes(lzma.decompress((real_data / "baskets" / f"{name}.xz").read_bytes()))
    with (real_data / "baskets" / "expected.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["file"] == name]
    for target in TARGETS:
        target_rows = [row for row in rows if row["target"] == target]
        expected = max(target_rows, key=lambda row: int(row["min_count"]))
        table = run_miner(path, min_count=int(expected["min_count"]), target=target).to_arrow()
        assert len(table) == int(expected["n_results"])
        assert table["count"].to_numpy().sum() == int(expected["sum_of_counts"])
