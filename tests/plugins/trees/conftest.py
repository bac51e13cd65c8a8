import warnings

import numpy as np
import pyarrow as pa
import pytest
from support.tree_data import SPECIAL_STRINGS, generate_mixed_table

import freeride


@pytest.fixture(scope="session")
def mixed_tree():
    """A tree of random classes, so that it splits on every column."""
    labels = np.random.default_rng(1).choice(SPECIAL_STRINGS, 600)
    table = generate_mixed_table(600, 0, SPECIAL_STRINGS)
    table = table.append_column("class <1>", pa.array(labels))
    options = {"min_leaf": 2, "class_weight": {"7": 3}, "missing": [-999, "?"]}
    tree = freeride.run("spies", table, label="class <1>", **options)
    assert all(tree.importances.values())
    return tree


@pytest.fixture(scope="session")
def mixed_rows():
    """The training rows of `mixed_tree`, and others with unseen categories."""
    new_rows = generate_mixed_table(600, 2, [*SPECIAL_STRINGS, "new"])
    table = pa.concat_tables([generate_mixed_table(600, 0, SPECIAL_STRINGS), new_rows])
    sizes = table["size"].to_pylist()
    sizes[::9] = ["huge"] * len(sizes[::9])
    return table.drop_columns("size").append_column("size", pa.array(sizes))


@pytest.fixture(scope="session")
def mixed_leaves(mixed_tree, mixed_rows):
    with warnings.catch_warnings(action="ignore", category=freeride.DataWarning):
        return mixed_tree.apply(mixed_rows)


@pytest.fixture(scope="session")
def deep_tree():
    tree = freeride.run("spies", np.arange(1200.0)[:, None], label=np.arange(1200) % 2)
    assert tree.depth > 1000
    return tree
