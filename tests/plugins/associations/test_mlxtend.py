import inspect

import numpy as np
import pandas as pd
import pytest
from mlxtend import frequent_patterns as reference
from mlxtend.preprocessing import TransactionEncoder

from freeride_plugins import mlxtend as adapter
from freeride_plugins.mlxtend.metrics import METRICS

pytestmark = pytest.mark.filterwarnings("ignore")


def generate_frame(seed=0, missing_rate=0.0):
    random = np.random.default_rng(seed)
    cells = random.random((41, 6)) < [0.3, 0.5, 0.7, 1, 0.6, 0]
    cells[:, 4] |= cells[:, 0]
    frame = pd.DataFrame(cells, columns=["tea", "jam", "bread", "bag", "milk", "caviar"])
    return (
        frame.astype(float).mask(random.random(cells.shape) < missing_rate)
        if missing_rate
        else frame
    )


def assert_same(actual, expected):
    def sort_rows(frame):
        sets = frame.select_dtypes(object).map(sorted).to_numpy().tolist()
        return frame.iloc[sorted(range(len(frame)), key=sets.__getitem__)].reset_index(drop=True)

    assert len(expected)
    pd.testing.assert_frame_equal(sort_rows(actual), sort_rows(expected), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", sorted(set(adapter.__all__) - {"TransactionEncoder"}))
def test_the_signatures_are_the_same(name):
    def get_parameters(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(each.name, each.default, each.kind) for each in parameters]

    assert get_parameters(adapter) == get_parameters(reference)


@pytest.mark.parametrize("name", ["apriori", "fpgrowth", "fpmax"])
@pytest.mark.parametrize("options", [{}, {"use_colnames": True}, {"max_len": 3}])
@pytest.mark.parametrize("dtype", [bool, int, pd.SparseDtype(bool, False)])
def test_itemsets(name, options, dtype):
    frame = generate_frame().astype(dtype)
    actual, expected = (
        getattr(each, name)(frame, 0.25, **options) for each in (adapter, reference)
    )
    assert_same(actual, expected)
    label_types = {type(item) for items in actual["itemsets"] for item in items}
    assert label_types == {str if "use_colnames" in options else int}
    if name == "apriori":
        pd.testing.assert_frame_equal(actual, expected)


@pytest.mark.parametrize("metric", METRICS)
def test_rules_by_each_metric(metric):
    itemsets = reference.fpgrowth(generate_frame(1), 0.1, use_colnames=True)
    threshold = {"lift": 1.01, "conviction": 1.1, "leverage": 0.011}.get(metric, 0.301)
    options = {"metric": metric, "min_threshold": threshold}
    assert_same(*(each.association_rules(itemsets, **options) for each in (adapter, reference)))


@pytest.mark.parametrize(
    "options",
    [{"support_only": True, "min_threshold": 0.2}, {"return_metrics": ["lift", "support"]}],
)
@pytest.mark.parametrize("change", [lambda s: s, lambda s: s.round(3), lambda s: s / np.pi])
def test_rules_of_any_supports_and_columns(options, change):
    itemsets = reference.apriori(generate_frame(2), 0.1)
    itemsets["support"] = change(itemsets["support"])
    assert_same(*(each.association_rules(itemsets, **options) for each in (adapter, reference)))


@pytest.mark.parametrize("name", ["fpgrowth", "fpmax"])
@pytest.mark.parametrize("use_colnames", [False, True])
def test_missing_values(name, use_colnames):
    frame = generate_frame(3, missing_rate=0.1)
    options = {"null_values": True, "use_colnames": use_colnames}
    actual, expected = (
        getattr(each, name)(frame, 0.21, **options) for each in (adapter, reference)
    )
    assert_same(actual, expected)
    if name == "fpgrowth":
        arguments = expected, len(frame), frame, True, "confidence", 0.71
        assert_same(*(each.association_rules(*arguments) for each in (adapter, reference)))


def test_thresholds_are_inclusive():
    frame = pd.DataFrame({"a": np.arange(100) < 7, "b": np.arange(100) < 7})
    assert len(adapter.fpgrowth(frame, 0.07)) == 3
    frame = pd.DataFrame([[1, 1, 0]] * 4 + [[1, 0, 0], [0, 0, 1]], dtype=bool)
    itemsets = adapter.apriori(frame, 1 / 6)
    assert sorted(adapter.association_rules(itemsets)["confidence"]) == [0.8, 1]
    assert len(adapter.apriori(frame, 5 / 6)) == 1


def test_empty_results_have_the_columns():
    frame = generate_frame()[["tea", "jam"]]
    for empty in (
        adapter.fpgrowth(frame, 0.99),
        adapter.apriori(frame[:0]),
        adapter.fpmax(frame & False),
    ):
        assert (len(empty), list(empty)) == (0, ["support", "itemsets"])
    itemsets = adapter.fpgrowth(frame, 0.01)
    pd.testing.assert_frame_equal(
        *(each.association_rules(itemsets, min_threshold=1.5) for each in (adapter, reference))
    )


@pytest.mark.parametrize("module", [adapter, reference])
@pytest.mark.parametrize(
    ("error", "call"),
    [
        (ValueError, lambda m: m.apriori(generate_frame(), 0)),
        (ValueError, lambda m: m.fpgrowth(generate_frame() * 2)),
        (ValueError, lambda m: m.fpgrowth(generate_frame(missing_rate=0.1))),
        (ValueError, lambda m: m.association_rules(m.apriori(generate_frame())[:0])),
        (ValueError, lambda m: m.association_rules(m.apriori(generate_frame()), metric="charm")),
        (TypeError, lambda m: m.association_rules(m.apriori(generate_frame()), null_values=True)),
        (KeyError, lambda m: m.association_rules(m.fpmax(generate_frame()))),
    ],
)
def test_errors_have_the_same_types(module, error, call):
    with pytest.raises(error):
        call(module)


@pytest.mark.parametrize("names", [[1, 2, 3, 4], [3, 0, 1, 2], [10, 20, 30, 40]])
@pytest.mark.parametrize("use_colnames", [False, True])
def test_integer_column_names_do_not_change_rules_with_missing_values(names, use_colnames):
    random = np.random.default_rng(0)
    cells = pd.DataFrame(random.random((50, 4)) < [0.5, 0.7, 0.9, 0], dtype=float)
    cells = cells.mask(random.random(cells.shape) < 0.1)

    def compute_confidences(columns):
        frame = cells.set_axis(columns, axis=1)
        itemsets = adapter.fpgrowth(frame, 0.2, null_values=True, use_colnames=use_colnames)
        rules = adapter.association_rules(itemsets, len(frame), frame, True, min_threshold=0)
        return sorted(rules["confidence"])

    assert compute_confidences(names) == compute_confidences(list("abcd")) != []


@pytest.mark.parametrize("support_only", [False, True])
def test_itemsets_read_from_csv_are_reported_as_strings(tmp_path, support_only):
    itemsets = adapter.fpgrowth(generate_frame(), 0.3, use_colnames=True)
    itemsets.to_csv(tmp_path / "itemsets.csv")
    with pytest.raises(ValueError, match=r"holds strings, such as .frozenset"):
        adapter.association_rules(pd.read_csv(tmp_path / "itemsets.csv"), support_only=support_only)


@pytest.mark.parametrize(
    ("row", "message"),
    [((0.5, np.nan), "holds a float, not a set"), (("0,5", {"a"}), "must hold numbers")],
)
def test_invalid_cells_are_reported(row, message):
    with pytest.raises(ValueError, match=message):
        adapter.association_rules(pd.DataFrame([row], columns=["support", "itemsets"]))


@pytest.mark.parametrize("options", [{}, {"use_colnames": True, "max_len": 2}])
def test_hmine_matches_mlxtend(options):
    expected = reference.hmine(generate_frame(), 0.2, **options).astype({"support": float})
    assert_same(adapter.hmine(generate_frame(), 0.2, **options), expected)


@pytest.mark.parametrize("sparse", [False, True])
def test_transaction_encoder_matches_mlxtend(sparse):
    baskets = [["tea", "jam", "tea"], [], ["milk"], ["jam", "bread"]]
    ours, theirs = adapter.TransactionEncoder(), TransactionEncoder()
    actual, expected = ours.fit_transform(baskets, sparse), theirs.fit_transform(baskets, sparse)
    for name in "fit", "transform", "fit_transform", "inverse_transform":
        signatures = [inspect.signature(getattr(each, name)) for each in (ours, theirs)]
        assert list(signatures[0].parameters) == list(signatures[1].parameters)
    assert (type(actual), actual.dtype) == (type(expected), expected.dtype)
    assert (actual != expected).sum() == 0
    assert ours.columns_mapping_ == theirs.columns_mapping_
    assert list(ours.get_feature_names_out()) == list(theirs.get_feature_names_out())
    assert ours.inverse_transform(actual) == [sorted(set(basket)) for basket in baskets]
    with pytest.raises(KeyError, match="caviar"):
        ours.transform([["caviar"]])
