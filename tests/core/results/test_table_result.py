import json
from collections import Counter, OrderedDict, namedtuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from freeride import InputError, PluginError, TableResult, UsageError, load
from freeride.formats import get_saved_plugin_name
from freeride.results import as_result

TABLE = pa.table({"items": [["tea, green", "=1+1"], ["<b>"]], "count": [3, 2]})


@pytest.mark.parametrize("suffix", [".parquet", ".arrow"])
@pytest.mark.parametrize("table", [TABLE, TABLE.slice(0, 0)])
def test_rows_and_description_survive_save_and_load(tmp_path, suffix, table):
    result = TableResult(table, {"baskets": 5})
    result.plugin, result.options = "mine", {"k": np.int64(2), "queries": np.zeros((9, 3))}
    path = tmp_path / f"result{suffix}"
    result.save(path)
    loaded = TableResult.load(path)
    assert get_saved_plugin_name(path) == loaded.plugin == "mine"
    assert loaded.options == {"k": 2, "queries": "<ndarray of shape (9, 3)>"}
    assert loaded.metadata == {"baskets": 5}
    assert len(loaded) == len(table)
    loaded.save(path)
    assert loaded.to_arrow().to_pydict() == table.to_pydict()


def test_dictionary_encoded_lists_are_plain_lists_in_parquet(tmp_path):
    rows = 300_000
    codes = pa.DictionaryArray.from_arrays(np.arange(rows, dtype=np.int32) % 2, ["a", "b"])
    table = pa.table({"items": pa.ListArray.from_arrays(np.arange(rows + 1), codes)})
    TableResult(table).save(tmp_path / "sets.parquet")
    file = pq.ParquetFile(tmp_path / "sets.parquet")
    assert file.num_row_groups > 1
    assert file.read()["items"][-2:].to_pylist() == [["a"], ["b"]]
    assert json.loads(file.schema_arrow.metadata[b"freeride"])["version"] == 1


def test_files_that_are_not_results_are_rejected(tmp_path):
    pq.write_table(TABLE, tmp_path / "plain.parquet")
    newer = TABLE.replace_schema_metadata({"freeride": '{"version": 2}'})
    pq.write_table(newer, tmp_path / "newer.parquet")
    (tmp_path / "list.json").write_text("[]")
    (tmp_path / "sets.csv").write_text("items,count\n")
    for name, cause in [
        ("plain.parquet", "not a result"),
        ("newer.parquet", "version 2"),
        ("list.json", "not a result"),
        ("sets.csv", "not a result"),
        ("absent.arrow", "no such file"),
    ]:
        with pytest.raises(InputError, match=cause):
            get_saved_plugin_name(tmp_path / name)


def test_loading_a_model_names_its_missing_plugin(tmp_path):
    (tmp_path / "model.json").write_text('{"plugin": "Bayes"}')
    with pytest.raises(InputError, match=r"'Bayes'.* install"):
        load(tmp_path / "model.json")


def test_an_unknown_extension_is_refused(tmp_path):
    with pytest.raises(UsageError, match="parquet"):
        TableResult(TABLE).save(tmp_path / "sets.xyz")


def test_the_summary_is_short_and_holds_no_control_characters():
    summary = TableResult(pa.table({"label": ["\x1b[2J\u202e\n"] * 100})).summary()
    assert summary.splitlines()[2] == r"\x1b[2J\u202e\n"
    assert summary.endswith("... and 85 more")


def test_the_summary_keeps_the_spaces_and_joiners_of_other_scripts():
    labels = ["緑\u3000茶", "\u0645\u06cc\u200c\u062e\u0648\u0631\u0645", "a\xa0b  c"]
    summary = TableResult(pa.table({"label": labels, "n": [1, 2, 3]})).summary()
    assert summary.splitlines()[2:] == [f"{label}  {n}" for n, label in enumerate(labels, 1)]


@pytest.mark.parametrize(
    ("value", "columns"),
    [
        (7, {"value": [7]}),
        (np.array(1.5), {"value": [1.5]}),
        (np.array([1, 2]), {"value": [1, 2]}),
        (np.array([[1, 2], [3, 4]]), {"1": [1, 3], "2": [2, 4]}),
        ({"a": np.array([1]), "b": np.array([[2, 3]])}, {"a": [1], "b": [[2, 3]]}),
        ({"total": 3, "bins": np.array([1, 2])}, {"total": [3], "bins": [[1, 2]]}),
        (OrderedDict(b=1, a=2), {"key": ["b", "a"], "value": [1, 2]}),
        (Counter(b=np.int64(1), a=2), {"key": ["a", "b"], "value": [2, 1]}),
        (set("cadb"), {"value": ["a", "b", "c", "d"]}),
        (Counter("aab"), {"key": ["a", "b"], "value": [2, 1]}),
        ([{"a": 1}, {"a": 2}], {"a": [1, 2]}),
        ([namedtuple("Row", "a b")(1, "x")], {"a": [1], "b": ["x"]}),
        (TABLE, TABLE.to_pydict()),
        (None, {}),
    ],
)
def test_a_return_value_becomes_a_table(value, columns):
    assert as_result(value).to_arrow().to_pydict() == columns


def test_an_unconvertible_return_value_is_a_plugin_error():
    with pytest.raises(PluginError, match="returned a object"):
        as_result(object())


@pytest.mark.parametrize("mapping_type", [Counter, dict])
@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (["b", "c", "a"], ["a", "b", "c"]),
        ([10, None, 9], [9, 10, None]),
        ([("b", None), ("b", "a"), ("a",)], [["a"], ["b", "a"], ["b", None]]),
        ([frozenset("cb"), frozenset("b"), frozenset("ad")], [["a", "d"], ["b"], ["b", "c"]]),
    ],
)
def test_key_value_rows_do_not_depend_on_the_insertion_order(mapping_type, keys, expected):
    pairs = [(key, count) for count, key in enumerate(keys)]
    forward, backward = (as_result(mapping_type(dict(each))) for each in (pairs, pairs[::-1]))
    assert forward.to_arrow() == backward.to_arrow()
    assert forward.to_arrow()["key"].to_pylist() == expected
