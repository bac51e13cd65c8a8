import numpy as np
import pyarrow as pa
import pytest
from support.tree_data import SIZES

import freeride
from freeride_plugins.trees import Tree


def encode_ordered(codes, levels):
    return pa.DictionaryArray.from_arrays(pa.array(codes, pa.int32()), levels, ordered=True)


def test_levels_absent_from_training_go_by_their_order():
    tree = freeride.run("spies", pa.table({"size": encode_ordered([1, 4], SIZES)}), label=[0, 1])
    assert tree.to_dict()["nodes"][0]["threshold"] == "M"
    assert str(tree).splitlines()[1:] == ["size <= M: 0 (1 of 1 row)", "size > M: 1 (1 of 1 row)"]
    for model in tree, Tree.from_dict(tree.to_dict()):
        assert model.predict({"size": SIZES}).tolist() == [0, 0, 0, 1, 1, 1]


def test_unseen_level_goes_with_the_missing_values():
    table = pa.table({"size": encode_ordered([0, None, 2], SIZES)})
    tree = freeride.run("spies", table, label=[0, 0, 1])
    assert "size <= S or missing: 0" in str(tree)
    with pytest.warns(freeride.DataWarning, match="'huge'"):
        assert tree.predict({"size": ["huge", None, "L"]}).tolist() == [0, 0, 1]


@pytest.mark.parametrize("level_count", [5, 700])
@pytest.mark.parametrize(
    ("plugin", "options"),
    [
        ("spies", {}),
        ("spies", {"finish_rows": 0, "intervals": 4}),
        ("spies", {"finish_rows": 50, "intervals": 400, "equal_width": True}),
        ("rf-read", {"finish_rows": 50}),
    ],
)
def test_ordered_column_is_split_like_its_codes(level_count, plugin, options):
    rng = np.random.default_rng(level_count)
    codes = pa.array(rng.integers(0, level_count, 1000), mask=rng.random(1000) < 0.1)
    levels = [f"level {index}" for index in rng.permutation(level_count)]
    common = {"label": rng.integers(0, 3, 1000), "max_depth": 5}
    table = pa.table({"x": codes, "z": rng.integers(0, 3, 1000)})
    ordered = table.set_column(0, "x", encode_ordered(codes, levels))
    expected = freeride.run("spies", table, **common)
    tree = freeride.run(plugin, ordered, **common, **options)
    assert np.array_equal(tree.nodes.counts, expected.nodes.counts)
    table = pa.table({"x": range(level_count), "z": np.arange(level_count) % 3})
    assert np.array_equal(tree.apply(table.set_column(0, "x", [levels])), expected.apply(table))
