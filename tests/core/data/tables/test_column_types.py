"""Identifiers, labels, dates, booleans and vectors in tables and matrices."""

import json
import re
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse

import freeride
from freeride import Column, DataWarning, InputError, ResourceError, UsageError
from freeride.data.schema import decode_schema, encode_schema, match_categories
from freeride.testing import check_plugin


@dataclass
class ListColumns:
    input: ClassVar = "table"
    skips_ids: ClassVar = True

    @freeride.hookimpl
    def iterate(self, data):
        chunk = yield from data.take()
        return {
            column.name: len(np.unique(values))
            for column, values in zip(data.columns, chunk.columns, strict=True)
        }


def format_column(cells):
    return "x,y\n" + "".join(f'"{cell}",1\n' for cell in cells)


@pytest.mark.parametrize(
    ("name", "values"),
    [("store_id", [1, 2, 1]), ("id", [0.5, 1, 2]), ("paid", [1, 2, 3]), ("GRID", [1, 2, 3])],
)
def test_features_are_not_ids(name, values):
    assert list(freeride.run(ListColumns, {name: values}, chunk_rows=1)) == [name]


def test_integer_ids_with_missing_values_are_left_out():
    with pytest.warns(DataWarning, match="'id'"):
        assert freeride.run(ListColumns, pd.DataFrame({"id": [1, None, 3], "x": 0})) == {"x": 1}


@pytest.mark.parametrize("memory", ["8MB", "1GB"])
def test_text_columns_beyond_the_dictionary_limit(memory):
    numbers = np.arange(300_000)
    table = {"key": np.char.add("k", numbers.astype(str))}
    table["shop"] = table["key"][numbers % 100_000]
    with pytest.warns(DataWarning, match=r"'key': it has about (29\d|300),\d+ different"):
        columns = freeride.run(ListColumns, table, memory=memory, chunk_rows=20_000)
    assert columns == {"shop": 100_000}


@pytest.mark.filterwarnings("ignore::freeride.DataWarning")
def test_ranks_agree_on_ids_and_types(write_file, limit_block_size):
    limit_block_size(2000)
    lines = [f"{row},k{row},{row % 150},01/02/2023,{row}\n" for row in range(300)]
    path = write_file("id,key,shop_id,day,n\n" + "".join(lines) + "300,k300,0,20/02/2023,08\n")
    assert check_plugin(ListColumns, path) == {"shop_id": 150, "day": 2, "n": 300}


def test_columns_option_keeps_a_text_id():
    table = {"key": [f"k{row}" for row in range(300)], "x": [0] * 300}
    assert freeride.run(ListColumns, table, columns="key") == {"key": 300}


@pytest.mark.parametrize("row", [0, 2999])
@pytest.mark.parametrize("values", [range(3000), [*range(10, 70)] * 50])
def test_stray_leading_zero_is_a_number(read, write_file, row, values):
    cells, expected = list(values), list(values)
    cells[row], expected[row] = "08", 8
    result = read(write_file(format_column(cells)), "table")
    assert result.columns["x"] == expected
    assert "ignored leading zeros in 'x'" in result.note


def test_codes_of_one_width_keep_their_zeros(read, write_file):
    cells = ["02134", *map(str, range(10_000, 10_100))]
    assert read(write_file(format_column(cells)), "table").columns["x"] == cells


@pytest.mark.parametrize("kind", ["table", "matrix"])
@pytest.mark.parametrize(
    ("values", "cause"),
    [([10.5, 11.25, 3], "fractional values such as 10.5"), ([*range(21)], "21 different values")],
)
def test_quantity_is_no_class_label(read, write_file, kind, values, cause):
    zeros = np.zeros(len(values))
    path = write_file("x,y\n" + "".join(f"0,{value}\n" for value in values))
    for source, label, name in [
        (path, "y", "y"),
        ({"x": zeros, "y": values}, "y", "y"),
        (np.column_stack([zeros, values]), 2, "2"),
        (zeros, values, "label"),
        (zeros, pd.Series(values, name="price"), "price"),
    ]:
        with pytest.raises(InputError, match=rf"(?s){cause}.*categorical=\['{name}'\]"):
            read(source, kind, label=label)
        labels = read(source, kind, label=label, categorical=[name]).labels
        assert list(map(float, labels)) == values
    assert read(zeros, kind, label=pd.Categorical(values)).labels == values


@pytest.mark.parametrize(("class_count", "row_count"), [(20, 20), (30, 900)])
def test_integer_classes_up_to_the_limit(read, class_count, row_count):
    labels = np.arange(row_count) % class_count
    assert read(np.zeros(row_count), "table", label=labels).labels == labels.tolist()


def test_masked_label_is_missing(read):
    with pytest.raises(InputError, match="label of row 2 is missing"):
        read(np.zeros(2), "table", label=np.ma.array([1, 2], mask=[False, True]))
    assert read(np.zeros(2), "table", label=np.ma.array([1, 2])).labels == [1, 2]


def test_label_with_a_permuted_index_stops(read):
    frame, label = pd.DataFrame({"x": [0, 1, 2]}), pd.Series(["c", "a", "b"], [2, 0, 1])
    with pytest.raises(InputError, match=r"label\.loc\[data\.index\]"):
        read(frame, "table", label=label)
    assert read(frame, "table", label=label.loc[frame.index]).labels == ["a", "b", "c"]
    assert read(frame, "table", label=label.set_axis([7, 8, 9])).labels == ["c", "a", "b"]


@pytest.mark.parametrize("dtype", [">i2", ">i4", ">u8", ">f8"])
def test_big_endian_labels(read, dtype):
    values = np.array([[5, 300], [6, 1]], dtype)
    assert read(values, "table", label=2).labels == [300, 1]
    assert read(values, "table", label=values[:, 1]).labels == [300, 1]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2023/04/05", "2023/4/6"], ["2023-04-05", "2023-04-06"]),
        (["20 Apr 2023", "NA", "1 May 2023"], ["2023-04-20", None, "2023-05-01"]),
        (["20-Apr-23"], ["2023-04-20"]),
        (["May 1, 2023", "April 20, 2023"], ["2023-05-01", "2023-04-20"]),
        (["01.04.2023", "20.04.2023"], ["2023-04-01", "2023-04-20"]),
        (["4/20/2023 9:30 PM", "4/1/2023"], ["2023-04-20T21:30:00", "2023-04-01T00:00:00"]),
        (["2023-04-20 10:00:00 UTC"], ["2023-04-20T10:00:00"]),
        (["2023-04-20 10:00:00.5 UTC"], ["2023-04-20T10:00:00.500"]),
    ],
)
def test_unambiguous_dates(read, write_file, cells, expected):
    assert read(write_file(format_column(cells)), "table").columns["x"] == expected


@pytest.mark.parametrize(
    ("last", "first"), [("20/04/2023", "2023-02-01"), ("04/20/2023", "2023-01-02")]
)
def test_last_row_decides_the_date_format(read, write_file, limit_block_size, last, first):
    limit_block_size(1000)
    result = read(write_file(format_column(["01/02/2023"] * 500 + [last])), "table")
    assert result.columns["x"] == [first] * 500 + ["2023-04-20"]


def test_ambiguous_dates_stop(read, write_file):
    path = write_file(format_column(["01/02/2024"]))
    with pytest.raises(InputError, match=r"(?s)date_format='%d/%m/%Y'.*date_format='%m/%d/%Y'"):
        read(path, "table")
    assert read(path, "table", date_format="%d/%m/%Y").columns["x"] == ["2024-02-01"]
    assert read(path, "table", date_format="%m/%d/%Y").columns["x"] == ["2024-01-02"]


@pytest.mark.parametrize("cell", ["04/20/2023", "30/02/2023", "20/04/2023 25:00"])
def test_date_that_fits_no_format_stops(read, write_file, cell):
    with pytest.raises(InputError, match=f"line 3: '{cell}' in column 'x' is not a date"):
        read(write_file(format_column(["20/04/2023", cell])), "table")


@pytest.mark.parametrize(
    ("cell", "date_format", "expected"),
    [
        (20230420, "%Y%m%d", "2023-04-20"),
        ("2023-05-04", "%Y-%d-%m", "2023-04-05"),
        ("20Apr2023:10:00 +0200", "%d%b%Y:%H:%M %z", "2023-04-20T08:00:00"),
    ],
)
def test_date_format_option(read, write_file, cell, date_format, expected):
    for source in write_file(format_column([cell])), {"x": [cell]}:
        assert read(source, "table", date_format=date_format).columns["x"] == [expected]
    with pytest.raises(UsageError, match="does not apply"):
        read({"x": [1.5]}, "table", date_format=date_format)


@pytest.mark.parametrize("unit", ["D", "s", "us"])
@pytest.mark.parametrize(
    "options", [{"missing": "9999-12-31"}, {"missing": "31/12/9999", "date_format": "%d/%m/%Y"}]
)
def test_missing_value_marker_applies_to_typed_dates(read, write_file, unit, options):
    path = write_file(
        format_column([options["missing"], options["missing"].replace("9999", "2023")])
    )
    schema = read(path, "table", ignore="y", **options).schema
    table = pa.table({"x": np.array(["9999-12-31", "2023-12-31"], f"M8[{unit}]")})
    assert read(table, "table", schema).columns["x"] == [None, "2023-12-31"]


def test_booleans_in_a_matrix(read, write_file):
    assert read(write_file("a,b\nTrue,2\nFALSE,3\n"), "matrix").values.tolist() == [[1, 2], [0, 3]]


def test_vectors_in_a_matrix(read):
    frame = pd.DataFrame({"v": [np.float32([1, 2]), np.float32([3, 4])], "x": np.float32([5, 6])})
    result = read(frame, "matrix")
    assert (result.values.tolist(), result.types) == ([[1, 2, 5], [3, 4, 6]], ["float32"] * 3)
    assert [column.name for column in result.schema] == ["v[0]", "v[1]", "x"]
    for source in frame[["x", "v"]], result.values:
        assert read(source, "matrix", result.schema).values.tolist() == result.values.tolist()
    assert read(frame, "matrix", result.schema[:2], columns="v").values.tolist() == [[1, 2], [3, 4]]
    with pytest.raises(InputError, match="have length 3, but must have length 2"):
        read({"v": [[1, 2, 3]], "x": [0]}, "matrix", result.schema)
    with pytest.raises(InputError, match="row 2: the vector in column 'v' has length 1"):
        read({"v": [[1, 2], [3]]}, "matrix")
    with pytest.raises(InputError, match="row 1: column 'v' is missing"):
        read({"v": [[1, None]]}, "matrix")


@pytest.mark.parametrize("options", [{}, {"missing": 9}])
def test_duplicate_sparse_entries_are_summed(read, options):
    matrix = scipy.sparse.csr_array(([1.0, 2, 4], [0, 0, 1], [0, 2, 3]))
    assert read(matrix, "matrix", **options).values.tolist() == [[3, 0], [0, 4]]


@pytest.mark.parametrize(
    ("values", "categories", "expected"),
    [
        (["2.0", "3"], ["1", "2"], [1, -1]),
        ([True, False], ["FALSE", "TRUE"], [1, 0]),
        ([2134], ["02134", "x"], [0]),
        (["2134"], ["02134", "10001"], [0]),
        (["7", "007"], ["007", "x"], [-1, 0]),
        ([7], ["007", "07"], [-1]),
        (["9007199254740993"], [2**53], [-1]),
    ],
)
def test_match_categories(values, categories, expected):
    assert match_categories(pa.array(values), pa.array(categories)).tolist() == expected


def test_schema_round_trip():
    schema = (
        Column("c", "category", "int32", pa.array(["S", "L"]), ordered=True, missing=("?",)),
        Column("d", "date", "int64", unit="D", date_format="%d/%m/%Y"),
        Column("x", "number", "float64", decimal=",", bin_edges=(-np.inf, 1.5)),
    )
    assert decode_schema(json.loads(json.dumps(encode_schema(schema), allow_nan=False))) == schema


@pytest.mark.parametrize(
    "change", [{"kind": "text"}, {"missing": "?"}, {"bin_edges": [2, 1]}, {"ordered": True}]
)
def test_invalid_schema_is_rejected(change):
    with pytest.raises(ValueError, match="'x'"):
        decode_schema([{"name": "x", "kind": "number", "type": "int64"} | change])


def create_long_texts(count):
    """Return distinct strings. 20,000 of them exceed the ceiling of a 64 MB budget."""
    return pa.array(f"{index:x<2000}" for index in range(count))


@pytest.mark.parametrize("is_stream", [False, True])
def test_text_ids_beyond_the_budget_are_left_out(is_stream):
    table = pa.table({"key": create_long_texts(20_000), "x": np.arange(20_000) % 2})
    source = table.to_reader(1000) if is_stream else table
    with pytest.warns(DataWarning, match=r"'key': it has (20,000|19,99\d) different"):
        assert freeride.run(ListColumns, source, memory="64MB") == {"x": 2}


@pytest.mark.parametrize("is_stream", [False, True])
def test_categories_beyond_the_budget_name_the_memory(is_stream):
    batch = pa.record_batch({"shop": create_long_texts(20_000)})

    def count_categories(memory):
        table = pa.Table.from_batches([batch] * 3)
        return freeride.run(ListColumns, table.to_reader() if is_stream else table, memory=memory)

    with pytest.raises(ResourceError, match=r"'shop' has about \S+ distinct values") as caught:
        count_categories("64MB")
    assert count_categories(re.search(r"memory='(\w+)'", str(caught.value))[1]) == {"shop": 20_000}


def test_masked_integers_stay_exact(read):
    array = np.ma.array([[2**60 + 1], [2**60 + 2], [0]], mask=[[False], [False], [True]])
    assert read(array, "table").columns == {"1": [2**60 + 1, 2**60 + 2, None]}
