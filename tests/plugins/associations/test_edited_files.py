"""Saved results that another program has changed."""

import json

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from support.itemset_oracle import BruteForceOracle, to_mapping

import freeride
from freeride import InputError

BASKETS = [["a", "b"]] * 2 + [["a"]] * 3 + [["a", "b", "c"]]


@pytest.fixture
def load_edited(tmp_path):
    def load(target, edit_table=lambda table: table, /, **metadata):
        path = tmp_path / "result.parquet"
        freeride.run("fpgrowth", BASKETS, min_count=1, target=target).save(path)
        table = pq.read_table(path)
        description = json.loads(table.schema.metadata[b"freeride"])
        description["metadata"] |= metadata
        table = edit_table(table).replace_schema_metadata({"freeride": json.dumps(description)})
        pq.write_table(table, path)
        return freeride.load(path)

    return load


def fill_column(name, value):
    def replace_column(table):
        return table.drop_columns(name).append_column(name, pa.array([value] * len(table)))

    return replace_column


@pytest.mark.parametrize("removed", [["a"], ["c"], ["a", "b"], ["b", "c"]])
@pytest.mark.parametrize("options", [{}, {"count_only": True}, {"top_k": 1}])
def test_rules_of_itemsets_without_a_subset_are_rejected(load_edited, removed, options):
    def remove_row(table):
        return table.filter([items != removed for items in table["items"].to_pylist()])

    with pytest.raises(InputError, match=r"subset of an itemset is missing.*--target rules"):
        load_edited("frequent", remove_row).rules(**options)


def test_filter_that_keeps_all_subsets_gives_correct_rules(load_edited):
    itemsets = load_edited("frequent", lambda table: table.filter(pc.field("count") >= 2))
    assert to_mapping(itemsets.rules()) == BruteForceOracle(BASKETS).find_rules(2)


def test_subset_with_a_lower_count_is_rejected(load_edited):
    def use_lengths_as_counts(table):
        return table.set_column(1, "count", pc.list_value_length(table["items"]).cast("int64"))

    with pytest.raises(InputError, match="lower count"):
        load_edited("frequent", use_lengths_as_counts).rules()


@pytest.mark.parametrize(
    "metadata",
    [
        {"target": "charm"},
        {"target": ["rules"]},
        {"baskets": "6"},
        {"baskets": 0},
        {"baskets": 10**30},
        {"min_count": None},
        {"measures": ["charm"]},
        {"measures": 3},
        {"sorted_by": "charm"},
        {"columns": [{"name": "age"}]},
        {"count": 5},
        {"count": "-0x5"},
    ],
)
@pytest.mark.parametrize("target", ["frequent", "rules"])
def test_invalid_metadata_is_reported(load_edited, target, metadata):
    with pytest.raises(InputError, match="damaged"):
        load_edited(target, **metadata)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda table: table.drop_columns("count"), "int64 column 'count'"),
        (lambda table: table.append_column("count", table["count"]), "one int64 column"),
        (fill_column("count", 1.0), "int64 column 'count'"),
        (fill_column("count", pa.scalar(None, pa.int64())), "count is missing"),
        (fill_column("count", -1), "outside the range"),
        (fill_column("antecedent_count", 7), "outside the range"),
        (fill_column("antecedent_count", 1), "higher count"),
        (fill_column("antecedent", "a"), "list column 'antecedent'"),
        (fill_column("antecedent", [1]), "one scalar type"),
        (fill_column("antecedent", ["a", None]), "lack their items"),
        (fill_column("antecedent", ["a", "b", "a"]), "same item twice"),
    ],
)
def test_invalid_columns_are_reported(load_edited, edit, message):
    with pytest.raises(InputError, match=message):
        load_edited("rules", edit).summary()


def test_column_name_that_is_not_utf8_is_reported(tmp_path):
    freeride.run("fpgrowth", [["a"]], min_count=1).save(path := tmp_path / "itemsets.arrow")
    path.write_bytes(path.read_bytes().replace(b"support\0", b"su\xffport\0"))
    with pytest.raises(InputError, match="not a result"):
        freeride.load(path)
