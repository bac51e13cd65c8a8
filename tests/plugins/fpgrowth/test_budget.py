"""Baskets, and single conditional pattern bases, that do not fit in memory."""

import numpy as np
import pytest
import scipy.sparse
from support.miner_inputs import get_pass_titles, mine_rows

import freeride
from freeride_plugins.fpgrowth.kernels.delta_encoding import decode_paths, encode_by_group
from freeride_plugins.fpgrowth.search.bitmaps import BitmapRepresentation
from freeride_plugins.fpgrowth.search.out_of_core import SIZE_TOLERANCE
from freeride_plugins.fpgrowth.search.paths import PathRepresentation

MAX_BLOCK_BYTES = 100_000
SMALL_BUDGET = {"memory": "1MB", "working_memory": 3 * MAX_BLOCK_BYTES, "threads": 1}


def generate_skewed_baskets(basket_count, common_count, rare_count, rare_length):
    """Return baskets with each common item at probability 0.9, and `rare_length` rare items."""
    rng = np.random.default_rng(0)
    matrix = np.zeros((basket_count, common_count + rare_count), bool)
    matrix[:, :common_count] = rng.random((basket_count, common_count)) < 0.9
    rare_items = rng.integers(rare_count, size=(basket_count, rare_length))
    np.put_along_axis(matrix[:, common_count:], rare_items, True, 1)
    return scipy.sparse.csr_array(matrix)


@pytest.mark.parametrize(
    ("representation", "shape", "min_count"),
    [
        (PathRepresentation, (30_000, 4, 600, 3), 60),
        (BitmapRepresentation, (60_000, 4, 36, 12), 12_000),
    ],
)
def test_blocks_stay_within_the_limit(representation, shape, min_count, target, monkeypatch):
    baskets, options = generate_skewed_baskets(*shape), {"min_count": min_count, "target": target}
    expected = mine_rows(baskets, **options)
    join_shards, count_codes = representation.join_shards, representation.count_codes
    is_bitmap, block_sizes, count_calls = representation is BitmapRepresentation, [], []

    def record_block_size(*arguments):
        block = join_shards(*arguments)
        block_sizes.append(block.nbytes if is_bitmap else block.paths.nbytes + block.entries.nbytes)
        return block

    def record_count_call(*arguments):
        count_calls.append(arguments[-1])
        return count_codes(*arguments)

    monkeypatch.setattr(representation, "join_shards", record_block_size)
    monkeypatch.setattr(representation, "count_codes", record_count_call)
    assert mine_rows(baskets, chunk_rows=5000, **options, **SMALL_BUDGET) == expected
    assert max(block_sizes) <= SIZE_TOLERANCE * MAX_BLOCK_BYTES
    assert count_calls or (is_bitmap and target == "frequent"), "no base was divided"


@pytest.mark.parametrize("constraints", [{}, {"max_length": 3, "exclude": [2]}])
@pytest.mark.parametrize(
    ("basket_count", "common_count", "rare_count"), [(150, 5, 6), (600, 3, 500)]
)
def test_divided_bases_keep_the_row_order(
    basket_count, common_count, rare_count, constraints, target
):
    baskets = generate_skewed_baskets(basket_count, common_count, rare_count, 2)
    options = {"target": target, "min_count": basket_count // rare_count + 3, **constraints}
    expected = mine_rows(baskets, **options)
    assert mine_rows(baskets, **options, **SMALL_BUDGET | {"working_memory": 300}) == expected


@pytest.mark.parametrize(
    "options",
    [{"min_count": 30}, {"min_count": 30, "count_only": True}, {"top_k": 700, "target": "closed"}],
)
def test_long_baskets_are_spilled_in_rounds(options):
    baskets = generate_skewed_baskets(3000, 0, 2000, 100)
    result = freeride.run("fpgrowth", baskets, **options, **SMALL_BUDGET)
    assert get_pass_titles(result)[-4:] == ["project", "mine"] * 2
    assert result.stats.bytes_spilled > 0
    assert result.to_arrow().equals(freeride.run("fpgrowth", baskets, **options).to_arrow())


def test_result_limit_applies_to_all_rounds_together():
    baskets = generate_skewed_baskets(3000, 0, 2000, 100)
    with pytest.raises(freeride.ResourceError, match="More than 1,999 itemsets"):
        freeride.run("fpgrowth", baskets, min_count=40, max_results=1999, **SMALL_BUDGET)


@pytest.mark.parametrize("full_paths", [False, True])
@pytest.mark.parametrize(("dtype", "max_code"), [("u2", 300), ("u2", 65_535), ("u4", 200_000)])
def test_delta_encoding_gives_each_group_its_prefix_paths(dtype, max_code, full_paths):
    rng = np.random.default_rng(max_code)
    paths = [[max_code, max_code - 255, 1], [256, 2, 1], [255, 254]]
    paths += [sorted(rng.choice(max_code, n, False) + 1, reverse=True) for n in range(2, 120)]
    third, half = max_code // 3, max_code // 2
    groups = [range(20, third), range(third, half), range(half, max_code + 1)]
    group_of = np.full(max_code + 1, 3, np.int32)
    for index, group in enumerate(groups):
        group_of[group] = index
    concatenated = np.array([code for path in paths for code in [*path, 0]], dtype)
    shards = encode_by_group(concatenated, full_paths, group_of, 3)
    for group, shard in zip(groups, shards, strict=True):
        expected = []
        for path in paths:
            codes = path if full_paths else path[:-1]
            indexes = [index for index, code in enumerate(codes) if int(code) in group]
            if indexes:
                expected += [*path[0 if full_paths else indexes[0] :], 0]
        decoded = np.empty(len(shard), dtype)
        assert decoded[decode_paths(shard, decoded) :].tolist() == expected
