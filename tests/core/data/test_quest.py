from collections import Counter
from itertools import combinations

import numpy as np
import pytest

from freeride import UsageError
from freeride.data.quest import CHUNK_ROWS, Quest


def as_lists(chunk):
    return [part.tolist() for part in np.split(chunk.items, chunk.offsets[1:-1])]


@pytest.mark.parametrize(("size", "pattern"), [(10, 4), (25, 20), (5, 2)])
def test_shape(size, pattern):
    baskets = as_lists(Quest(size, pattern, items=500).baskets(5000))
    assert len(baskets) == 5000
    assert np.mean(list(map(len, baskets))) == pytest.approx(size, rel=0.15)
    assert all(
        basket == sorted(set(basket)) and 0 <= basket[0] <= basket[-1] < 500 for basket in baskets
    )


def test_items_come_in_patterns():
    baskets = as_lists(Quest().baskets(3000))
    items = Counter(item for basket in baskets for item in basket)
    pairs = Counter(pair for basket in baskets for pair in combinations(basket, 2))
    lifts = [count * 3000 / (items[a] * items[b]) for (a, b), count in pairs.most_common(50)]
    assert np.median(lifts) > 3


def test_seeded_output_is_a_prefix_of_a_longer_run():
    short = as_lists(Quest(seed=1).baskets(100))
    assert short == as_lists(Quest(seed=1).baskets(CHUNK_ROWS + 1))[:100]
    assert short != as_lists(Quest(seed=2).baskets(100))


def test_too_few_items_to_fill_a_basket():
    assert as_lists(Quest(items=1, patterns=1).baskets(3)) == [[0]] * 3


@pytest.mark.parametrize("name", ["x.dat", "x.csv"])
def test_file_holds_the_baskets(read, tmp_path, name):
    Quest(items=10**6, seed=3).save(tmp_path / name, 300)
    expected = as_lists(Quest(items=10**6, seed=3).baskets(300))
    assert [sorted(map(int, basket)) for basket in read(tmp_path / name).baskets] == expected


@pytest.mark.parametrize(
    ("name", "options"), [("x.dat", {"items": 0}), ("x.dat", {"seed": -1}), ("x.parquet", {})]
)
def test_invalid_input(tmp_path, name, options):
    with pytest.raises(UsageError):
        Quest(**options).save(tmp_path / name, 10)
    assert not list(tmp_path.iterdir())


def test_command(cli):
    lines = cli("generate", "quest", "--rows", 20, "--seed", 5, "-T", 3).stdout.splitlines()
    assert [list(map(int, line.split())) for line in lines] == as_lists(
        Quest(3, seed=5).baskets(20)
    )
