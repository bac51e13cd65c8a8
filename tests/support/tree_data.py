"""Training tables for the tests of trees."""

import datetime

import numpy as np
import pyarrow as pa

#: Strings that need quoting or escaping in some export format.
SPECIAL_STRINGS = [
    "it's",
    'say "hi"',
    "<b>&amp;",
    "back\\",
    "\\N",
    "two\nlines",
    "a  b\tc",
    "'); --",
    "crème 茶",
    "007",
    "7",
    "NULL",
]
SIZES = ["XS", "S", "M", "L", "XL", "XXL"]


def generate_random_table(seed, row_count, class_count=2, category_count=6):
    """Return edge-case columns of random types, and a label `y` that depends on them."""
    rng, size = np.random.default_rng(seed), row_count
    extremes = [-np.inf, -1e308, -1.0, -0.0, 0.0, 5e-324, 1.0, 1.0 + 2**-52, 1.7e308, np.inf]
    generators = [
        lambda: rng.normal(size=size),
        lambda: rng.lognormal(0, 8, size).astype(np.float32),
        lambda: np.sort(rng.random(size)),
        lambda: np.where(rng.random(size) < 0.8, 0, rng.random(size)),
        lambda: np.full(size, 3.0),
        lambda: rng.choice(extremes, size),
        lambda: rng.integers(-3, 4, size),
        lambda: rng.integers(0, 60, size) + rng.choice([-(2**63), 2**53, 2**63 - 60], size),
        lambda: np.uint64(2**64 - 1) - rng.integers(0, 50, size).astype(np.uint64),
        lambda: np.char.add("v", rng.integers(0, category_count, size).astype(str)),
        lambda: np.char.add("w", np.minimum(rng.geometric(0.4, size), category_count).astype(str)),
    ]
    columns, score = {}, rng.normal(size=size) * rng.choice([0.05, 1, 5])
    for name in "abcd"[: rng.integers(1, 5)]:
        values = generators[rng.integers(len(generators))]()
        is_missing = rng.random(size) < rng.choice([0, 0, 0.1, 0.6])
        is_missing[0] = False
        columns[name] = pa.array(values, mask=is_missing)
        ranks = np.unique(values, return_inverse=True)[1]
        score += np.where(is_missing, rng.normal(), np.sin(5 * ranks / (ranks.max() + 1)))
    labels = np.argsort(np.argsort(score)) * class_count // size
    table = pa.table(columns | {"y": labels})
    return table.take(np.argsort(labels)) if rng.random() < 0.3 else table


def generate_mixed_table(row_count, seed, strings):
    """Return a column of every kind, each with missing values. `marked` holds the value -999."""
    rng, start = np.random.default_rng(seed), datetime.datetime(1969, 12, 20)

    def add_nulls(values):
        return pa.array(values, mask=rng.random(row_count) < 0.15)

    numbers = np.round(rng.normal(size=row_count), 1)
    numbers[::17], numbers[1::31], numbers[2::37] = np.nan, np.inf, -np.inf
    moments = [start + datetime.timedelta(seconds=s) for s in rng.uniform(0, 2e6, row_count)]
    size_codes = add_nulls(rng.integers(0, len(SIZES), row_count))
    return pa.table(
        {
            'the "x" <&>': add_nulls(numbers),
            # Adjacent floats, whose midpoints are not representable in float32.
            "single": add_nulls(1 + rng.integers(0, 8, row_count).astype(np.float32) * 2**-23),
            "select": add_nulls(rng.integers(-5, 5, row_count) + 1_700_000_000),
            "it's": add_nulls(rng.choice(strings, row_count)),
            "flag": add_nulls(rng.random(row_count) < 0.5),
            "day": add_nulls([moment.date() for moment in moments]),
            "moment": add_nulls(moments),
            "size": pa.DictionaryArray.from_arrays(size_codes, SIZES, ordered=True),
            "marked": add_nulls(rng.choice([-999, -1, 0, 1, 2], row_count)),
        }
    )


def generate_regression_table(seed, row_count):
    """Return the columns of `generate_random_table`, and a number `y` with a random scale."""
    rng, table = np.random.default_rng(seed), generate_random_table(seed, row_count, 40)
    y = table["y"].to_numpy() // rng.choice([1, 10]) * rng.choice([1, 2**-30]) + rng.choice(
        [0, 1e3]
    )
    y[0] += rng.choice([0, 2**20])
    return table.drop_columns("y").append_column("y", pa.array(y))
