"""What distinguishes the miners of the Apriori family: their passes, scans and candidates."""

import numpy as np
import pytest
from support.itemset_oracle import BruteForceOracle, to_mapping
from support.miner_inputs import (
    generate_independent_baskets,
    generate_market_baskets,
    get_pass_titles,
)

import freeride
from freeride import ResourceError, UsageError
from freeride_plugins.apriori import sparse_pairs

# One thread can sort 500 pair keys at once.
SMALL_SORT_OPTIONS = {"working_memory": 32_000, "threads": 1, "chunk_rows": 100}


def generate_dense_baskets(basket_count, item_count, probability=0.6):
    """Return baskets without perfect extensions."""
    return generate_independent_baskets(basket_count, [probability] * item_count)


def run_and_verify(miner, baskets, min_count, **options):
    result = freeride.run(miner, baskets, min_count=min_count, **options)
    assert to_mapping(result) == to_mapping(freeride.run("fpgrowth", baskets, min_count=min_count))
    return result


def test_apriori_takes_one_pass_for_each_length():
    result = run_and_verify("apriori", generate_dense_baskets(2000, 5), 20)
    levels = ["level 2", "level 3", "level 4", "level 5"]
    assert get_pass_titles(result) == ["count items", *levels, "report"]
    assert result.stats.tallies["candidates"] == 10 + 10 + 5 + 1


def test_apriori_counts_no_superset_of_a_perfect_extension():
    result = run_and_verify("apriori", [list(range(10))] * 3 + [[]], 2)
    assert result.stats.tallies["candidates"] == 45


@pytest.mark.parametrize("miner", ["apriori", "apriori-tid"])
def test_candidates_beyond_the_working_memory_are_counted_in_batches(miner):
    baskets = [np.random.default_rng(i).choice(130, 12, False).tolist() for i in range(1500)]
    large, small = (
        run_and_verify(miner, baskets, 6, threads=1, working_memory=nbytes)
        for nbytes in (1 << 30, 1 << 22)
    )
    assert [get_pass_titles(result).count("level 3") for result in (large, small)] == [1, 2]
    assert large.stats.tallies == small.stats.tallies


def test_hash_filter_is_used_only_if_pairs_would_spill():
    baskets = generate_market_baskets(30_000, 4000)
    large, small = (run_and_verify("apriori", baskets, 8, memory=size) for size in ("1GB", "1MB"))
    assert "pairs_filtered" not in large.stats.tallies
    assert small.stats.tallies["pairs_filtered"] > 100_000


def test_pairs_are_regrouped_if_long_baskets_exceed_the_estimate():
    baskets = [list(range(900))] + [[i % 900] for i in range(3000)]
    result = run_and_verify("apriori", baskets, 2, threads=1, working_memory=640_000)
    assert get_pass_titles(result).count("list pairs") == 2


def test_pairs_of_a_common_item_are_sorted_in_batches(monkeypatch):
    count_keys, sizes = sparse_pairs._count_keys, []

    def record_size(parts, min_count):
        sizes.append(sum(map(len, parts)))
        return count_keys(parts, min_count)

    monkeypatch.setattr(sparse_pairs, "_count_keys", record_size)
    dense_baskets = generate_dense_baskets(8000, 4, 0.8)
    baskets = [[*basket, 10 + row % 2000] for row, basket in enumerate(dense_baskets)]
    run_and_verify("apriori", baskets, 3, **SMALL_SORT_OPTIONS)
    assert 1000 < max(sizes) < 2000


def test_many_blocks_give_fewer_groups_that_are_counted_in_sweeps(monkeypatch):
    find_frequent_keys, sizes = sparse_pairs._find_frequent_keys, []

    def record_distinct_count(trie, parts):
        parts = list(parts)
        sizes.append(len(np.unique(np.concatenate(parts))))
        return find_frequent_keys(trie, parts)

    monkeypatch.setattr(sparse_pairs, "_find_frequent_keys", record_distinct_count)
    baskets = [[(row * step) % 1999 for step in (1, 3, 7, 11, 19)] for row in range(1, 8000)]
    result = run_and_verify("apriori", baskets, 3, **SMALL_SORT_OPTIONS)
    [count_pass] = [stats for stats in result.stats.by_pass if stats.title == "level 2"]
    assert count_pass.pieces <= 2
    assert max(sizes) < 1000


@pytest.mark.parametrize("miner", ["apriori", "partition"])
def test_sparse_pairs_with_an_item_in_every_basket(miner):
    run_and_verify(miner, [[0, 1 + row % 1000, 1001 + row % 500] for row in range(3000)], 2)


def test_sample_size_accounts_for_infrequent_items():
    baskets = [[row % 2, *range(20 * row + 2, 20 * row + 22)] for row in range(1000)]
    result = run_and_verify("sampling", baskets, 100, working_memory=5000 * 40)
    assert result.stats.tallies["sampled"] * 21 < 6000


def test_apriori_tid_scans_the_data_once_and_spills_its_lists():
    result = run_and_verify("apriori-tid", generate_dense_baskets(20_000, 12), 200, memory="1MB")
    assert result.stats.scans == 1
    assert result.stats.passes > 8
    assert result.stats.bytes_spilled > 2_000_000


def test_apriori_tid_splits_its_lists_as_they_grow():
    baskets = generate_dense_baskets(9000, 12)
    result = run_and_verify("apriori-tid", baskets, 100, threads=1, working_memory=5000)
    pieces = [stats.pieces for stats in result.stats.by_pass if stats.title.startswith("level")]
    assert pieces[1] < pieces[2] < pieces[3]


def test_apriori_spills_no_copy_of_the_baskets():
    result = run_and_verify("apriori", generate_dense_baskets(40_000, 6), 200, memory="1MB")
    assert result.stats.bytes_spilled == 0


@pytest.mark.parametrize("item_count", [3, 10])
@pytest.mark.parametrize("partitions", [1, 5])
def test_partition_takes_two_passes_for_any_length(item_count, partitions):
    baskets = generate_dense_baskets(4000, item_count)
    result = run_and_verify("partition", baskets, 10, partitions=partitions)
    second_pass = ["count candidates"] * (partitions > 1)
    assert get_pass_titles(result) == ["mine partitions", *second_pass, "report"]
    assert result.stats.tallies["partitions"] == partitions


@pytest.mark.parametrize("threads", [1, 3])
def test_partitions_are_mined_when_they_fill_memory(threads):
    baskets = sorted(generate_market_baskets(40_000, 60))
    options = {"chunk_rows": 1000, "threads": threads, "working_memory": 1_000_000 * threads}
    result = run_and_verify("partition", baskets, 400, **options)
    assert result.stats.scans == 2
    assert result.stats.tallies["partitions"] > 5
    assert result.to_arrow().equals(freeride.run("partition", baskets, min_count=400).to_arrow())


@pytest.mark.mpi
def test_partitions_are_mined_on_several_ranks(comm):
    baskets = sorted(generate_market_baskets(40_000, 60))
    options = {"chunk_rows": 1000, "threads": 1, "working_memory": 1_000_000}
    result = freeride.run("partition", baskets, min_count=400, comm=comm, **options)
    assert result.stats.tallies["partitions"] > 5
    if comm.rank == 0:
        assert to_mapping(result) == BruteForceOracle(baskets).find_itemsets(400)


def test_partition_continues_by_levels_if_its_candidates_exceed_memory():
    options = {"partitions": 4, "threads": 1, "working_memory": 300 * 96}
    result = run_and_verify("partition", generate_dense_baskets(1000, 10), 10, **options)
    assert "level 4" in get_pass_titles(result)
    assert any("over 3 items" in note for note in result.notes)


def test_representative_sample_needs_one_verification():
    result = run_and_verify("sampling", generate_market_baskets(20_000, 40), 500, sample=0.2)
    assert get_pass_titles(result) == ["count items", "sample", "verify", "report"]
    assert 3700 < result.stats.tallies["sampled"] < 4300


def test_unrepresentative_sample_needs_two_verifications():
    result = run_and_verify("sampling", generate_market_baskets(3000, 40), 10, sample=0.005)
    assert result.stats.tallies["verifications"] == 2


@pytest.mark.parametrize(("miner", "options"), [("sampling", {"sample": 0.5}), ("dic", {})])
@pytest.mark.parametrize("max_candidates", [30, 300])
def test_limit_on_speculative_candidates_only_adds_passes(miner, options, max_candidates):
    baskets = generate_dense_baskets(1000, 10)
    result = run_and_verify(miner, baskets, 10, working_memory=max_candidates * 96, **options)
    assert result.stats.passes > 5


@pytest.mark.parametrize("chunk_rows", [250, 5000])
def test_dic_takes_fewer_cycles_than_there_are_lengths(chunk_rows):
    baskets = generate_dense_baskets(5000, 8)
    result = run_and_verify("dic", baskets, 20, stops=10, chunk_rows=chunk_rows)
    # Pairs start at the first stop, and the itemset of eight items six stops later.
    assert result.stats.tallies["baskets_counted"] == (6 + 10) * 500


def test_trie_that_exceeds_memory_is_refused():
    baskets = generate_dense_baskets(500, 40)
    with pytest.raises(ResourceError, match="run fpgrowth"):
        freeride.run("apriori", baskets, min_count=2, memory="1MB", count_only=True)


def test_result_limit_stops_the_levels_early():
    with pytest.raises(ResourceError, match="More than 5,000"):
        freeride.run("apriori", generate_dense_baskets(500, 60), min_count=2, max_results=5000)


@pytest.mark.parametrize(
    ("miner", "option", "value"),
    [
        ("partition", "partitions", 0),
        ("sampling", "sample", 1.5),
        ("sampling", "seed", -1),
        ("dic", "stops", 0),
        ("dic", "stops", 256),
    ],
)
def test_invalid_options(miner, option, value):
    with pytest.raises(UsageError, match=f"--{option}"):
        freeride.run(miner, [[1]], min_count=1, **{option: value})
