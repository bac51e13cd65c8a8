"""Inputs for the tests of itemset and rule results."""

import numpy as np

LABELS = ["tea, green", "=1+1", "<b>", "a|b", "茶", "jam", "bread", "milk"]


def generate_baskets(row_count=60, labels=LABELS):
    """Return random baskets in which the first label implies the second."""
    cells = np.random.default_rng(0).random((row_count, len(labels))) < 0.4
    cells[:, 1] |= cells[:, 0]
    return [[labels[column] for column in np.flatnonzero(row)] for row in cells]


def get_rows(result):
    return result.to_arrow().to_pylist()
