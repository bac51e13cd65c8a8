"""Synthetic baskets for the tests of the itemset miners, and accessors for their results."""

from functools import cache

import numpy as np

import freeride

TARGETS = ["frequent", "closed", "maximal"]


def generate_independent_baskets(basket_count, probabilities, seed=0):
    """Return baskets that contain item i with `probabilities[i]`."""
    matrix = np.random.default_rng(seed).random((basket_count, len(probabilities))) < probabilities
    return [np.flatnonzero(row).tolist() for row in matrix]


def generate_market_baskets(basket_count, item_count):
    """Return baskets of a planted pattern plus noise, in which a few items are far more common."""
    rng = np.random.default_rng(0)
    patterns = [rng.choice(item_count, 4, replace=False).tolist() for _ in range(item_count // 8)]
    noise = (item_count * rng.random((basket_count, 3)) ** 4).astype(int).tolist()
    indexes = rng.integers(len(patterns), size=basket_count)
    lengths = rng.integers(2, 5, basket_count)
    return [
        sorted({*patterns[index][:length], *noise_items})
        for index, length, noise_items in zip(indexes, lengths, noise, strict=True)
    ]


def _generate_pattern_baskets(basket_count, item_count, pattern_count, length, seed):
    """Return baskets of two random patterns each, with a fifth of their items dropped."""
    rng = np.random.default_rng(seed)
    patterns = rng.integers(item_count, size=(pattern_count, length))
    rows = patterns[rng.integers(pattern_count, size=(basket_count, 2))].reshape(basket_count, -1)
    return [sorted(set(row[rng.random(len(row)) < 0.8].tolist())) for row in rows]


def _generate_repeated_baskets(basket_count, distinct_count, probabilities, seed):
    baskets = generate_independent_baskets(distinct_count, probabilities, seed)
    indexes = np.random.default_rng(seed).zipf(1.2, basket_count) % distinct_count
    return [baskets[index] for index in indexes]


# Baskets and a minimum count. Together they reach every form of a conditional pattern base.
DATASETS = {
    "dense": lambda: (generate_independent_baskets(3000, np.linspace(0.3, 0.9, 22)), 400),
    "few baskets": lambda: (generate_independent_baskets(90, [0.6] * 16, 8), 8),
    "nearly equal": lambda: (
        generate_independent_baskets(30_000, [0.97] * 14 + [0.5, 0.3, 0.3], 1),
        8000,
    ),
    "repeated": lambda: (_generate_repeated_baskets(20_000, 300, [0.45] * 18, 2), 500),
    "wide": lambda: (generate_independent_baskets(1500, [0.2] * 140, 3), 20),
    "wide and repeated": lambda: (_generate_repeated_baskets(30_000, 150, [0.06] * 150, 4), 200),
    "sparse": lambda: (_generate_pattern_baskets(4000, 1500, 600, 5, 5), 3),
    "sparse with common items": lambda: (
        [
            [9000, 9001][: row % 3] + basket
            for row, basket in enumerate(_generate_pattern_baskets(3000, 900, 900, 3, 6))
        ],
        2,
    ),
    "sparse at two levels": lambda: (
        [
            [*basket, 2000 + row % 2, 3000 + row % 3]
            for row, basket in enumerate(generate_independent_baskets(1200, [0.02] * 700, 7))
        ],
        3,
    ),
}


@cache
def get_dataset(name):
    return DATASETS[name]()


def mine_rows(baskets, **options):
    """Run fpgrowth, and return each row's items and count in the order of the result."""
    result = freeride.run("fpgrowth", baskets, **options)
    if not len(result):
        return []
    table = result.to_arrow()
    column = table["items"].combine_chunks()
    items = column.values.dictionary_decode().to_pylist()
    offsets, counts = column.offsets.to_pylist(), table["count"].to_pylist()
    return [(items[offsets[row] : offsets[row + 1]], count) for row, count in enumerate(counts)]


def get_pass_titles(result):
    return [pass_stats.title for pass_stats in result.stats.by_pass]
