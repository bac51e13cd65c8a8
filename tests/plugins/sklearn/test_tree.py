import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.datasets import load_iris, make_classification
from sklearn.tree import DecisionTreeClassifier

import freeride
from freeride_plugins.sklearn import SpiesClassifier


@pytest.mark.parametrize(
    "options",
    [
        {"max_depth": 3},
        {"criterion": "log_loss", "min_samples_leaf": 0.1},
        {"min_weight_fraction_leaf": 0.08, "min_samples_split": 0.3},
        {"class_weight": {0: 3, 1: 1}, "max_depth": 2},
        {"ccp_alpha": 0.02},
        {"max_leaf_nodes": 9},
        {"max_leaf_nodes": 12, "max_depth": 4, "ccp_alpha": 0.015},
        {"min_impurity_decrease": 0.008, "class_weight": "balanced"},
        {"min_impurity_decrease": 0.02, "criterion": "entropy", "ccp_alpha": 0.025},
    ],
    ids=str,
)
def test_parameters_mean_what_they_do_in_scikit_learn(options):
    rows, classes = make_classification(500, 6, n_informative=4, flip_y=0.1, random_state=3)
    rows = rows.astype(np.float32)
    actual = SpiesClassifier(**options, random_state=0).fit(rows, classes)
    expected = DecisionTreeClassifier(**options, random_state=0).fit(rows, classes)
    np.testing.assert_allclose(actual.predict_proba(rows), expected.predict_proba(rows))
    np.testing.assert_allclose(actual.feature_importances_, expected.feature_importances_)
    assert (actual.get_depth(), actual.get_n_leaves()) == (
        expected.get_depth(),
        expected.get_n_leaves(),
    )


def test_every_leaf_has_the_minimum_weight():
    rows, classes = make_classification(300, flip_y=0.3, random_state=0)
    options = {"class_weight": {0: 5, 1: 1}, "min_weight_fraction_leaf": 0.02}
    tree = SpiesClassifier(**options).fit(rows, classes).tree_
    weights = tree.nodes.counts @ [5, 1]
    assert len(tree) > 3
    assert weights.min() >= 0.02 * weights[0]


@pytest.fixture
def frame():
    rows = np.arange(300)
    columns = {
        "name": [f"person {row}" for row in rows],
        "colour": np.array(["red", "green", None])[rows % 3],
        "size": np.where(rows % 5, rows % 7, np.nan),
    }
    return pd.DataFrame(columns, index=rows[::-1] * 2)


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        pl.from_pandas,
        lambda frame: frame.set_axis([5, 6, 7], axis=1),
        lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
        lambda frame: pa.RecordBatch.from_pandas(frame, preserve_index=False),
    ],
    ids=["pandas", "polars", "unnamed", "table", "batch"],
)
def test_frames_hold_text_and_missing_values(frame, convert):
    classes = np.where((frame["colour"] == "red") | frame["size"].isna(), "yes", "no")
    with pytest.warns(UserWarning, match=r"Left out the column '(name|1)'"):
        model = SpiesClassifier().fit(convert(frame), pd.Series(classes))
    model = pickle.loads(pickle.dumps(model))
    assert model.predict(convert(frame)).tolist() == classes.tolist()
    assert (model.feature_importances_ > 0).tolist() == [False, True, True]


@pytest.mark.filterwarnings("ignore::freeride.DataWarning")
def test_arrays_and_frames_are_matched_by_position(frame):
    classes = (frame["colour"] == "red") & (frame["size"] > 2)
    with pytest.warns(UserWarning, match="feature names"):
        predictions = SpiesClassifier().fit(frame, classes).predict(frame.to_numpy())
    assert predictions.tolist() == classes.tolist()
    model = SpiesClassifier().fit(np.array([[0, 1], [0, 2]]), ["a", "b"])
    with pytest.warns(UserWarning, match="feature names"):
        assert model.predict(pd.DataFrame({"2": [2], "1": [1]})).tolist() == ["a"]


def test_log_probabilities():
    model = SpiesClassifier().fit([[0], [0], [1]], [0, 1, 1])
    expected = [[np.log(0.5), np.log(0.5)], [-np.inf, 0]]
    assert model.predict_log_proba([[0], [1]]).tolist() == expected


@pytest.mark.parametrize("dtype", [object, str])
def test_text_classes_are_those_of_scikit_learn(dtype):
    labels = np.array(["b", " a", "a", "e\u0301", "\u00e9", "10", "9", "NA", "B"], dtype)
    values = np.arange(len(labels))[:, None]
    model = SpiesClassifier().fit(values, labels)
    assert model.classes_.dtype == labels.dtype
    assert model.classes_.tolist() == np.unique(labels).tolist()
    assert model.predict(values).tolist() == labels.tolist()


def test_a_fold_may_lack_a_weighted_class():
    model = SpiesClassifier(class_weight={"a": 1, "b": 3, "c": 9})
    assert model.fit([[0], [0]], ["a", "b"]).predict_proba([[0]]).tolist() == [[0.25, 0.75]]
    with pytest.raises(ValueError, match="not a class"):
        model.fit([[0], [0]], ["a", "d"])


def test_arrow_table_gives_the_same_model_as_a_frame():
    rows, classes = load_iris(return_X_y=True, as_frame=True)
    expected = SpiesClassifier().fit(rows, classes)
    actual = SpiesClassifier().fit(pa.table(rows), classes)
    assert actual.feature_importances_.tolist() == expected.feature_importances_.tolist()
    assert actual.feature_importances_.sum() == pytest.approx(1)
    assert actual.predict(pa.table(rows)).tolist() == actual.predict(rows).tolist() == [*classes]


@pytest.mark.parametrize("dtype", [float, object, np.int64])
def test_masked_values_are_missing(dtype):
    values = np.array([[1], [2], [1], [2]], dtype)
    masked = np.ma.array(values, mask=[[0], [0], [1], [1]])
    model = SpiesClassifier().fit(masked, list("abcc"))
    assert model.predict(masked).tolist() == list("abcc")
    assert model.predict(values).tolist() == list("abab")


def test_masked_labels_are_refused():
    with pytest.raises(ValueError, match="masked"):
        SpiesClassifier().fit([[0], [1]], np.ma.array([0, 1], mask=[0, 1]))


def test_label_with_a_permuted_index_is_refused():
    rows, labels = pd.DataFrame({"x": [1, 2, 3]}), pd.Series([0, 0, 1])
    with pytest.raises(ValueError, match="permutation"):
        SpiesClassifier().fit(rows, labels[::-1])
    model = SpiesClassifier().fit(rows, labels[::-1].loc[rows.index])
    assert model.predict(rows).tolist() == [0, 0, 1]


def test_unseen_category_warns():
    model = SpiesClassifier().fit(pd.DataFrame({"colour": ["red", "blue"]}), [0, 1])
    with pytest.warns(freeride.DataWarning, match="'green'"):
        model.predict(pd.DataFrame({"colour": ["green"]}))


@pytest.mark.parametrize("dtype", [np.int64, np.float32, np.uint8])
def test_many_numeric_classes_are_accepted(dtype):
    values, labels = np.arange(120)[:, None], (np.arange(120) // 3).astype(dtype)
    assert np.array_equal(SpiesClassifier().fit(values, labels).predict(values), labels)
