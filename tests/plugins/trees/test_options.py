from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from sklearn.tree import DecisionTreeClassifier

import freeride
from freeride import InputError, ResourceError, UsageError


def train_tree(columns, y, **options):
    return freeride.run("spies", pa.table(columns | {"y": y}), label="y", **options)


def get_root(tree):
    return tree.to_dict()["nodes"][0]


def test_colours_split_by_subset():
    tree = train_tree({"colour": list("rgbr")}, [1, 0, 1, 1])
    assert len(tree) == 3
    assert get_root(tree)["categories"] == ["g"]
    with pytest.warns(freeride.DataWarning, match="'mauve'"):
        assert tree.predict({"colour": ["g", "b", "mauve", None]}).tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize(
    ("low", "high", "threshold"),
    [
        (1_700_000_000, 1_700_000_001, 1_700_000_000.5),
        (1_700_000_000.0, 1_700_000_001.0, 1_700_000_000.5),
        (2**60, 2**60 + 1, 2**60),
        (2**60 + 1, 2**60 + 1024, float(2**60 + 512)),
        (1.0, 1.0 + 2**-52, 1.0),
        (1.6e308, 1.7e308, 1.6e308 / 2 + 1.7e308 / 2),
    ],
)
def test_neighbouring_values_stay_apart(low, high, threshold):
    tree = train_tree({"x": [low, high]}, [0, 1])
    assert repr(get_root(tree)["threshold"]) == repr(threshold)
    assert f"x <= {threshold!r}: 0" in str(tree)
    assert tree.predict(pa.table({"x": [high, low]})).tolist() == [1, 0]


def test_a_tie_goes_to_the_first_column():
    assert get_root(train_tree({"a": [0, 1], "b": [0, 1]}, [0, 1]))["column"] == 0


def test_missing_values_can_form_a_side():
    tree = train_tree({"x": [1, 2, np.nan, np.nan]}, [0, 0, 1, 1])
    assert get_root(tree)["threshold"] is None
    assert "x is missing: 1 (2 of 2 rows)" in str(tree)


def test_zero_gain_splits_unless_min_gain_forbids_it():
    xor = {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]}
    assert len(train_tree(xor, [0, 1, 1, 0])) == 7
    assert len(train_tree(xor, [0, 1, 1, 0], min_gain=1e-300)) == 1
    assert len(train_tree(xor, [0, 0, 1, 1], min_gain=0.5)) == 3


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("weights", [None, "balanced", {0: 3.5, 2: 0.25}])
def test_pruning_importances_and_probabilities_match_scikit_learn(criterion, weights):
    rng = np.random.default_rng(1)
    values = rng.normal(size=(3000, 4)).astype(np.float32)
    labels = np.digitize(values @ [1, 0.6, 0.3, 0] + rng.normal(size=3000) / 2, [-1, 0.2])
    options = {"criterion": criterion, "ccp_alpha": 0.004, "class_weight": weights}
    tree = freeride.run("spies", values, label=labels, **options)
    peer = DecisionTreeClassifier(random_state=0, **options).fit(values, labels)
    assert 10 < len(tree) == peer.tree_.node_count
    assert list(tree.importances.values()) == pytest.approx(peer.feature_importances_)
    assert tree.predict_proba(values) == pytest.approx(peer.predict_proba(values))
    assert np.array_equal(tree.predict(values), peer.predict(values))


def test_class_weights_as_text_name_any_class():
    columns, y = {"x": [0, 0, 0]}, ["no", "no", "a=b"]
    assert train_tree(columns, y).predict(pa.table(columns))[0] == "no"
    assert (
        train_tree(columns, y, class_weight="a=b=2.5, no=1").predict(pa.table(columns))[0] == "a=b"
    )


def test_the_holdout_is_left_out_and_tested():
    rng = np.random.default_rng(0)
    tree = train_tree({"x": rng.random(2000)}, np.sort(rng.integers(0, 2, 2000)), holdout=0.25)
    assert tree.nodes.counts[0].sum() + tree.confusion.sum() == 2000
    assert tree.confusion.sum(1) / tree.nodes.counts[0] == pytest.approx(1 / 3, abs=0.005)
    # The labels are noise, which only rows that the tree has seen would get right.
    assert 0.4 < tree.accuracy < 0.6
    assert f"Holdout accuracy: {tree.accuracy:.4f}" in tree.notes[-5]
    assert tree.notes[-1].split() == ["1", *map(str, tree.confusion[1])]


def test_a_nearly_unique_text_column_is_left_out():
    rows = range(600)
    columns = {"name": [f"n{i}" for i in rows], "town": [f"t{i % 250}" for i in rows], "x": rows}
    with pytest.warns(freeride.DataWarning, match="Left out"):
        tree = train_tree(columns, [i % 2 for i in rows])
    assert tree.to_dict()["columns"] == ["town", "x"]
    assert any("'name'" in note and "600 different" in note for note in tree.notes)


def test_a_very_deep_tree_needs_no_recursion(tmp_path):
    tree = train_tree({"x": np.arange(1500)}, np.arange(1500) % 2, ccp_alpha=1e-9)
    assert tree.depth == 1499
    tree.save(tmp_path / "deep.json")
    assert str(freeride.load(tmp_path / "deep.json")) == str(tree)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": None}, "--label"),
        ({"max_depth": -1}, "--max-depth must be at least 0"),
        ({"min_split": 1}, "--min-split must be at least 2"),
        ({"min_leaf": 0}, "--min-leaf must be at least 1"),
        ({"min_gain": float("nan")}, "--min-gain"),
        ({"holdout": 1}, "--holdout"),
        ({"intervals": 0}, "--intervals"),
        ({"sample": 20}, "--sample"),
        ({"delta": 0}, "--delta"),
        ({"class_weight": "heavy"}, "'balanced' or like"),
        ({"class_weight": {"yes": 0}}, "above 0"),
        ({"class_weight": "yess=2"}, "Did you mean 'yes'"),
        ({"class_weight": {"yes": 1e30}}, "factor"),
        ({"class_weight": {"yes": 1e308, "no": 1e308}}, "must be 1e-100 to"),
        ({"class_weight": "yes=1,yes=2"}, "twice"),
        ({"holdout": None}, "--holdout must be"),
        ({"min_leaf": None}, "--min-leaf must be"),
        ({"ccp_alpha": 1e308}, "--ccp-alpha must be"),
    ],
)
def test_invalid_options_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        freeride.run(
            "spies", pa.table({"x": [1, 2], "y": ["no", "yes"]}), **{"label": "y"} | options
        )


@pytest.mark.parametrize(
    ("classes", "weights"),
    [([0.0, 1.0], "1=3"), ([False, True], "true=3"), ([0, 1], "1.0=3"), (["01", "1"], "1=3")],
)
def test_class_weights_name_classes_by_value(classes, weights):
    assert train_tree({"x": [1, 2]}, classes, class_weight=weights).class_weights.tolist() == [1, 3]


def test_the_type_of_an_option_does_not_reach_the_file():
    files = {
        repr(
            train_tree({"x": [1, 2]}, [0, 1], min_gain=zero, ccp_alpha=zero, holdout=zero).to_dict()
        )
        for zero in (0, 0.0, Decimal(0))
    }
    assert len(files) == 1


def test_input_without_rows_is_refused():
    with pytest.raises(InputError, match="no rows"):
        freeride.run("spies", np.empty((0, 2)), label=[])


@pytest.mark.filterwarnings("error")
def test_options_may_be_narrow_numpy_numbers():
    tree = train_tree({"x": [1, 2]}, [0, 1], ccp_alpha=np.float32(0.25), max_depth=np.int8(1))
    assert (len(tree), tree.settings["ccp_alpha"]) == (3, 0.25)


def test_pruning_afterwards_gives_the_same_tree():
    rng = np.random.default_rng(0)
    columns, y = {"x": rng.random(200), "z": rng.random(200)}, rng.integers(0, 2, 200)
    unpruned, pruned = train_tree(columns, y), train_tree(columns, y, ccp_alpha=0.01)
    assert 1 < len(pruned) < len(unpruned)
    assert unpruned.pruned(0.01).to_dict() == pruned.to_dict()


@pytest.mark.filterwarnings("ignore::freeride.DataWarning")
@pytest.mark.parametrize("plugin", ["spies", "rf-read"])
@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({}, {}),
        ({"x": range(300)}, {"ignore": "x"}),
        ({"name": [f"n{i}" for i in range(300)]}, {}),
        ({"id": range(300)}, {}),
    ],
)
def test_input_without_features_is_refused(plugin, columns, options):
    table = pa.table(columns | {"y": [0] * 200 + [1] * 100})
    with pytest.raises(InputError, match="no feature column"):
        freeride.run(plugin, table, label="y", **options)


def test_label_with_too_many_classes_is_refused():
    values = np.random.default_rng(0).random((50_000, 2))
    with pytest.raises(InputError, match="'label' has 50,000 different values"):
        freeride.run("spies", values, label=values[:, 0].astype(str), max_depth=3)
    with pytest.raises(ResourceError, match="20,000 classes"):
        freeride.run("spies", values, label=(np.arange(50_000) % 20_000).astype(str), memory="1GB")
