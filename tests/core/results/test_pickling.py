"""Pickling, which returns results from a process pool."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

import freeride

CAFE = Path(__file__).parents[3] / "examples" / "cafe.csv"
ROWS = np.random.default_rng(0).random((50, 3))
LABELS = ROWS[:, 0] > 0.5


def mine_itemsets():
    return freeride.run("fpgrowth", CAFE, min_support=0.05)


def mine_rules():
    return mine_itemsets().rules(min_confidence=0.5)


RESULT_FACTORIES = {
    "itemsets": mine_itemsets,
    "filtered": lambda: mine_itemsets().filter(exclude="scone"),
    "rules": mine_rules,
    "recommended": lambda: mine_rules().predict([["scone"]]),
    "neighbours": lambda: freeride.run("knn", ROWS, label=LABELS, queries=ROWS, k=3),
    "classes": lambda: freeride.run(freeride.run("spies", ROWS, label=LABELS).predictor(), ROWS),
}


@pytest.mark.parametrize("name", RESULT_FACTORIES)
def test_a_copy_has_the_same_rows(name):
    result = RESULT_FACTORIES[name]()
    assert len(result)
    for other in pickle.loads(pickle.dumps(result)), copy.deepcopy(result):
        assert other.to_arrow() == result.to_arrow()
        assert (len(other), other.plugin) == (len(result), result.plugin)


def test_a_loaded_result_does_not_need_its_file(tmp_path):
    mine_rules().save(path := tmp_path / "rules.parquet")
    loaded = freeride.load(path)
    expected = list(loaded.recommend(["scone"]))
    pickled = pickle.dumps(loaded)
    path.unlink()
    assert list(pickle.loads(pickled).recommend(["scone"])) == expected != []


def test_a_tree_can_be_pickled_after_predicting():
    tree = freeride.run("spies", ROWS, label=LABELS)
    assert np.array_equal(tree.predict(ROWS), LABELS)
    assert np.array_equal(pickle.loads(pickle.dumps(tree)).predict(ROWS), LABELS)
