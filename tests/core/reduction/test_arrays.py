import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from freeride import Max, Min, PluginError, ResourceError, Sum, UsageError
from freeride.comm import Communicator
from freeride.reduction.arrays import STRATEGIES, ArrayReduction, get_layout

SINGLE_RANK = Communicator()
MEMORY_BYTES = 1 << 30
every_strategy = pytest.mark.parametrize("strategy", STRATEGIES[1:])


def compute_total(spec, updates, strategy="auto", threads=3):
    reduction = ArrayReduction.from_spec(spec, strategy, threads, MEMORY_BYTES)
    for index, update in enumerate(updates):
        reduction.create_handle(index % threads).add(*update)
    return reduction.compute_total(SINGLE_RANK)


def sum_floats(terms):
    return float(compute_total(Sum((), float), [(..., term) for term in terms]))


@every_strategy
@pytest.mark.parametrize("dtype", [int, float])
@pytest.mark.parametrize(("kind", "ufunc"), [(Sum, np.add), (Min, np.minimum), (Max, np.maximum)])
def test_updates_match_numpy(strategy, dtype, kind, ufunc):
    random = np.random.default_rng(0)
    indexes = random.permutation(np.arange(15000) % 5000).reshape(5, -1)
    values = random.integers(-999, 999, indexes.shape).astype(dtype)
    expected = np.full(5000, {Sum: 0, Min: 1000, Max: -1000}[kind], dtype)
    ufunc.at(expected, indexes, values)
    total = compute_total(kind(5000, dtype), zip(indexes, values, strict=True), strategy)
    np.testing.assert_array_equal(total, expected, strict=True)


@pytest.mark.parametrize("dtype", [int, float])
@pytest.mark.parametrize(
    "index",
    [
        2,
        -1,
        ...,
        (),
        [],
        slice(1, None, 2),
        slice(None, None, -1),
        [0, 0, -2],
        np.array([[1, 2], [1, 1]], np.uint8),
        np.array([3, 0, 1, 2], np.int32)[::2],
        np.array([True, False, True, False]),
        (1, 2),
        (1, 2, 1),
        ([0, 0, 3], [2, 2, 1]),
        ([0, -1], 1, [-1, 0]),
        (slice(None), [1, 1]),
        (..., 0),
    ],
    ids=repr,
)
def test_every_form_of_index(index, dtype):
    expected = np.zeros((4, 3, 2), dtype)
    selected = expected[index]
    values = np.arange(selected.size).reshape(selected.shape)
    np.add.at(expected, index, values)
    np.add.at(expected, index, 1)
    total = compute_total(Sum((4, 3, 2), dtype), [(index, values), (index,)])
    np.testing.assert_array_equal(total, expected)


@pytest.mark.parametrize(
    ("update", "error"),
    [
        (([0, 4],), IndexError),
        ((-5,), IndexError),
        (((0, 3),), IndexError),
        (((0, 0, 0),), IndexError),
        (([0.5],), IndexError),
        ((np.array([2**64 - 1], np.uint64),), OverflowError),
        ((0, 0.5), TypeError),
        ((0, "1"), TypeError),
        ((0, 2**63), OverflowError),
        ((0, [1, 2]), ValueError),
    ],
)
def test_a_bad_update_is_refused_entirely(update, error):
    reduction = ArrayReduction.from_spec(Sum((4, 3)), "auto", 1, MEMORY_BYTES)
    with pytest.raises(error):
        reduction.create_handle(0).add(*update)
    assert not reduction.compute_total(SINGLE_RANK).any()


@every_strategy
def test_cells_that_nothing_reached(strategy):
    assert compute_total(Sum(), [], strategy) == 0
    assert compute_total(Sum((0, 3), float), [([], 1)], strategy).shape == (0, 3)
    assert compute_total(Min(9), [], strategy).tolist() == [2**63 - 1] * 9
    assert compute_total(Max(9, float), [], strategy).tolist() == [-math.inf] * 9


@given(st.lists(st.floats(), max_size=12), st.randoms())
def test_a_float_sum_has_the_same_bits_in_any_order(terms, random):
    assert sum_floats(terms).hex() == sum_floats(random.sample(terms, len(terms))).hex()


@given(
    st.lists(st.tuples(st.integers(-(2**53), 2**53), st.integers(0, 12)), max_size=12),
    st.integers(-1074, 950),
)
def test_a_float_sum_is_rounded_once(digits, scale):
    terms = [math.ldexp(mantissa, shift + scale) for mantissa, shift in digits]
    assert sum_floats(terms) == float(sum(map(Fraction, terms)))


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ([1e16, 1.0, -1e16], 1.0),
        ([2.0**53, 1.0], 2.0**53),
        ([2.0**53, 1.0, 2.0**-60], 2.0**53 + 2),
        ([1e308, 1e308, -1e308], 1e308),
        ([1e308, 1e308], math.inf),
        ([5e-324, 5e-324], 1e-323),
        ([-math.inf, 1.0], -math.inf),
        ([math.inf, -math.inf], math.nan),
        ([1.0, math.nan], math.nan),
    ],
)
def test_float_sums_at_the_edges(terms, expected):
    assert sum_floats(terms).hex() == expected.hex()


@pytest.mark.parametrize(("kind", "zero"), [(Min, -0.0), (Max, 0.0)])
@pytest.mark.parametrize("step", [1, -1])
def test_float_extremes_treat_zeros_and_nan_alike_in_any_order(kind, zero, step):
    updates = [(0, 0.0), (0, -0.0), (1, math.nan), (1, 5.0)][::step]
    assert [value.hex() for value in compute_total(kind(2, float), updates)] == [zero.hex(), "nan"]


@pytest.mark.parametrize(
    ("strategy", "words"),
    [
        ("replication", 4 * 7000),
        ("full-locking", 14000),
        ("fixed-locking", 7000 + 2048),
        ("optimized-full-locking", 14000),
        ("cache-sensitive-locking", 8000),
        ("atomic", 7000),
    ],
)
def test_the_memory_of_each_layout(strategy, words):
    assert get_layout(Sum(7000)).compute_footprint(strategy, 4) == 8 * words


@pytest.mark.parametrize(
    ("spec", "requested", "memory", "expected"),
    [
        (Sum(1000), "auto", 32_000, "replication"),
        (Sum(1000), "auto", 31_999, "atomic"),
        (Sum(1000, float), "auto", 64_000, "cache-sensitive-locking"),
        (Sum(1000), "full-locking", 0, "full-locking"),
        (Sum(10**8), "replication", 10**9, "atomic"),
    ],
)
def test_the_choice_of_strategy(spec, requested, memory, expected):
    assert ArrayReduction.from_spec(spec, requested, 4, memory).strategy == expected


@pytest.mark.parametrize(
    ("spec", "strategy", "error", "message"),
    [
        (Sum((10**12, 10**12)), "auto", ResourceError, "--memory"),
        (Sum(3), "atomics", UsageError, "Did you mean 'atomic'"),
        (Sum(-1), "auto", PluginError, "shape"),
        (Sum(3, np.float32), "auto", PluginError, "float32"),
    ],
)
def test_what_cannot_be_built(spec, strategy, error, message):
    with pytest.raises(error, match=message):
        ArrayReduction.from_spec(spec, strategy, 2, MEMORY_BYTES)
