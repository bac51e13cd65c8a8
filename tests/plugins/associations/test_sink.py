"""The sink's expansion of perfect extensions, compared with `itertools.combinations`."""

from itertools import combinations
from math import comb
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from freeride import Into, ResourceError, Resources
from freeride_plugins._utils.allocation import allocate
from freeride_plugins.associations import Search
from freeride_plugins.associations.reporting import ResultCounter, TopKThreshold


def run_sink(reports, items, min_length, max_length, included_count=0, write_limit=None, **options):
    """Return the rows that a sink writes, and the number of itemsets that it only counts."""
    data = SimpleNamespace(resources=Resources(1, 1, 1 << 20, 1 << 20))
    counts = np.ones(len(items) - included_count)
    forbidden = np.zeros(len(counts), np.uint8)
    search = Search(
        data=data,
        code_of=None,
        counts=counts,
        basket_length=1,
        min_count=1,
        min_length=min_length,
        max_length=max_length,
        target="frequent",
        forbidden=forbidden,
        items=items,
        **options,
    )
    batches, unwritten_counts = [], []
    into = Into(
        rows=SimpleNamespace(add=batches.append),
        summaries=SimpleNamespace(add=unwritten_counts.append),
        progress=(ResultCounter(), TopKThreshold(0, 1, []), write_limit),
        workspace={},
        cancel=np.zeros(1, np.int32),
    )
    with search.sink(into) as sink:
        for prefix, extensions, count in reports:
            sink.report_subsets(np.array(prefix, np.int32), np.array(extensions, np.int32), count)
    for batch in batches:
        batch.validate(full=True)
    rows = [(row["items"], row["count"]) for batch in batches for row in batch.to_pylist()]
    return sorted(rows), sum(unwritten_counts)


@given(
    item_count=st.sampled_from([60, 128, 129, 1 << 15, 40_000]),
    shapes=st.lists(st.tuples(st.integers(0, 40), st.integers(0, 10)), max_size=5),
    min_length=st.integers(1, 8),
    length_range=st.integers(0, 50),
    included_count=st.integers(0, 2),
    seed=st.integers(0, 1000),
)
def test_subsets_are_written_in_label_order_within_the_length_limits(
    item_count, shapes, min_length, length_range, included_count, seed
):
    generator, code_count = np.random.default_rng(seed), item_count - included_count
    items = generator.permutation(item_count)
    # Consecutive reports share part of their prefix, which has the lowest and highest labels.
    by_label = np.argsort(items[:code_count])
    codes, reports = np.concatenate([by_label[-25:][::-1], by_label[:25]]), []
    generator.shuffle(codes)
    for count, (length, extension_count) in enumerate(shapes, 1):
        generator.shuffle(codes[generator.integers(len(codes)) :])
        reports.append((codes[:length].tolist(), codes[length:][:extension_count].tolist(), count))
    max_length, labels = min_length + length_range, items.tolist()
    expected = sorted(
        (sorted([*(labels[code] for code in (*prefix, *subset)), *labels[code_count:]]), count)
        for prefix, extensions, count in reports
        for size in range(len(extensions) + 1)
        for subset in combinations(extensions, size)
        if min_length <= len(prefix) + size <= max_length
    )
    arguments = reports, items, min_length, max_length, included_count
    assert run_sink(*arguments) == (expected, 0)
    assert run_sink(*arguments, write_limit=0) == ([], len(expected))


def test_very_long_rows_are_sorted():
    items = np.random.default_rng(0).permutation(1500)
    rows, _ = run_sink([(range(1498), [1498, 1499], 1)], items, 1, 1500)
    subsets = [], [1498], [1499], [1498, 1499]
    assert rows == sorted((sorted([*items[:1498], *items[subset]]), 1) for subset in subsets)


@pytest.mark.parametrize("item_count", [61, 62, 100])
def test_counts_may_exceed_64_bits(item_count):
    reports, items = [([], range(item_count), 1)] * 20, np.arange(item_count)
    for max_length, expected in (item_count, 2**item_count - 1), (2, comb(item_count + 1, 2)):
        assert run_sink(reports, items, 1, max_length, write_limit=0) == ([], 20 * expected)


def test_min_length_prunes_the_expansion():
    rows, _ = run_sink([([], range(200), 1)], np.arange(200), 199, 200)
    assert sorted(len(items) for items, _ in rows) == [199] * 200 + [200]


def test_limit_is_checked_before_a_report_is_expanded():
    with pytest.raises(ResourceError, match="More than 1,000 itemsets"):
        run_sink([([], range(40), 1)], np.arange(40), 1, 40, limit=1000)


def test_failed_allocation_is_a_memory_error():
    with pytest.raises(MemoryError):
        allocate(1 << 60)
