import random
import re
import uuid
from datetime import UTC, date, datetime

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from freeride import Baskets, InputError

LONG = {"basket": "order", "item": "item"}


def test_long_rows_in_any_order(read, write_file):
    path = write_file("1,crème\n2,x\n1,茶\n")
    assert read(path, basket=1, item=2).baskets == [["crème", "茶"], ["x"]]


def test_key_on_the_first_row_only(read, write_file):
    with pytest.raises(InputError, match="3 rows have no 'order', and no basket has a second row"):
        read(write_file("order,item\n1,a\n,b\n,c\n2,a\n,c\n"), **LONG)
    assert read(write_file("order,item\n1,a\n1,b\n,c\n,d\n"), **LONG).baskets == [["a", "b"]]


@pytest.mark.parametrize("read_bytes", [3, 1000])
def test_merged_cells_of_a_sheet(read, tmp_path, monkeypatch, read_bytes):
    monkeypatch.setattr("freeride.data.readers.worksheets.XML_READ_BYTES", read_bytes)
    book = openpyxl.Workbook()
    rows = [["Sales"], ["item", "order"], [], ["a", 1], ["b"], ["c"], ["a", 2], ["c"], ["d"]]
    for row in rows:
        book.active.append(row)
    for cells in "A1:B1", "A2:A3", "B2:B3", "B4:B6", "B7:B8":
        book.active.merge_cells(cells)
    book.save(path := tmp_path / "sales.xlsx")
    assert read(path, **LONG).baskets == [["a", "b", "c"], ["a", "c"]]


def test_ids_stay_text(read, write_file):
    ids = ["12345678901234567890", "12345678901234567891", "007", "7", " 7 ", "é", "e\u0301"]
    path = write_file("order,item\n" + "".join(f"{key},i{row}\n" for row, key in enumerate(ids)))
    assert read(path, **LONG).baskets == [["i0"], ["i1"], ["i2"], ["i3", "i4"], ["i5", "i6"]]


def test_several_keys(read, write_file):
    path = write_file("day,till,item\n1,11,a\n11,1,b\n1,11,c\n")
    assert read(path, basket=["Day", "till"], item="ITEM").baskets == [["a", "c"], ["b"]]


def test_keys(read, write_file):
    path = write_file("day,till,item\n01,11,a\n11, é,b\n7,7,\n01,11,c\n")
    result = read(path, basket=["day", "till"], item="item", keyed=True, chunk_rows=1)
    assert result.keys == {"day": ["01", "11"], "till": ["11", "é"]}
    taken = Baskets.join(result.chunks).take(np.array([1]))
    assert taken.keys.to_pylist() == [{"day": "11", "till": "é"}]
    assert read(path, basket="day", item="item").chunks[0].keys is None


@pytest.mark.parametrize(
    "keys", [[7, -1], [0.1, 2.0], [date(2024, 1, 2), date(1, 1, 1)], [datetime.now(UTC)], []]
)
def test_keys_keep_their_type(read, keys):
    table = pa.table({"order": [*keys, None, *keys], "item": ["a"] * (2 * len(keys) + 1)})
    assert read(table, **LONG, keyed=True).keys == {"order": keys}


def test_rows_that_are_skipped(read, write_file):
    path = write_file(
        "Export\n\norder;item;qty\n1;a;0,5\n1;b;0\n2;c;-1\n;d;1\n3; ;1\n;;\n1;a;2\n4;e;\n"
    )
    result = read(path, **LONG, quantity="qty")
    assert (result.baskets, result.items.to_pylist()) == ([["a"]], ["a"])
    for remark in "1 row without a basket", "1 row without an item", "3 rows without a quantity":
        assert f"skipped {remark}" in result.note
    assert "merged 1 repeated item" in result.note


@pytest.mark.parametrize("options", [{}, {"memory": "1MB", "threads": 1}])
def test_long_table_across_blocks(read, write_file, limit_block_size, monkeypatch, options):
    limit_block_size(20_000)
    monkeypatch.setattr("freeride.data.baskets.grouping.BUCKET_BYTES", 50_000)
    monkeypatch.setattr("freeride.data.baskets.grouping.HISTOGRAM_BITS", 8)
    draw = random.Random(0).randrange
    rows = [(f"order-{draw(20_000)}", str(draw(50))) for _ in range(60_000)]
    expected = {}
    for key, item in rows:
        expected.setdefault(key, set()).add(item)
    path = write_file("order,item\n" + "\n".join(map(",".join, rows)))
    result = read(path, **LONG, **options, keyed=True)
    assert result.keys == {"order": list(expected)}
    assert result.baskets == list(map(sorted, expected.values()))
    assert len(result.chunks) > 1


def test_ambiguity_error_shows_commands(cli, write_file):
    write_file(
        "Date,Time,Order,Item\n2024-01-01,09:00,1,a\n2024-01-01,09:00,1,b\n2024-01-01,09:05,2,a\n"
    )
    write_file(COUNTER, "counter.py")
    stderr = cli("run", "counter.py", "input.csv", status=2).stderr
    commands = re.findall(r"^    freeride (.*)$", stderr, re.MULTILINE)
    assert commands[0] == "run counter.py input.csv --basket Order --item Item"
    assert "run counter.py input.csv --layout table" in commands
    assert "Read 2 baskets of 2 items" in cli(*commands[0].split()).stderr
    assert "Read 2 baskets of 3 items" in cli("run", "counter.py", "-", stdin="a b\nc\n").stderr


COUNTER = """
from dataclasses import dataclass
from freeride import hookimpl

@dataclass
class Counter:
    input = "baskets"

    @hookimpl
    def iterate(self, data):
        return {"rows": [data.rows]}
        yield
"""


def test_long_layout_without_item_option(read, write_file):
    with pytest.raises(InputError, match="Perhaps add item='item'"):
        read(write_file("order,item\n1,a\n"), basket="order")


@pytest.mark.parametrize(
    "text",
    [
        "p,q\nyes,no\n1,\n",
        "q;p\r\nFALSE;True\r\n;;\r\n0.0;1.0\r\n",
        "Sales\n\np,q,\n1,0,\n1,0,\n",
        ",p,q\n0,1,0\n1,1,0\n",
    ],
)
def test_onehot(read, write_file, text):
    assert read(write_file(text)).baskets == [["p"], ["p"]]


def test_onehot_with_an_invalid_cell(read, write_file):
    text = "p,q\n" + "1e0,0\n" * 20
    assert read(write_file(text + "NA,1\n")).baskets[-2:] == [["p"], ["q"]]
    with pytest.raises(InputError, match="line 22: 'maybe' in column 'p'"):
        read(write_file(text + "maybe,1\n"))


def test_onehot_with_an_id(read, write_file):
    path = write_file("id,p,q\n17,1,0\n18,0,0\n")
    with pytest.raises(InputError, match=r"layout='onehot', ignore=\['id'\]"):
        read(path)
    with pytest.raises(InputError, match=r"(?s)'id' .* distinct integers.*ignore=\['id'\]"):
        read(path, layout="onehot")
    assert read(path, ignore="id").baskets == [["p"], []]


def test_onehot_files_in_other_orders(read, write_file):
    assert read([write_file("p,q\n1,0\n", "1.csv"), write_file("Q,P\n1,0\n", "2.csv")]).baskets == [
        ["p"],
        ["q"],
    ]


def test_table_of_categories(read, write_file):
    rows = [f"{row},{'ab'[row % 2]},{row % 2}" for row in range(1, 9)]
    result = read(write_file("\n".join(["age,kind,flag", *rows, ",a,"])), layout="table", bins=2)
    assert result.baskets[3] == ["age=(-inf, 4]", "flag=0", "kind=a"]
    assert result.baskets[4] == ["age=(4, inf)", "flag=1", "kind=b"]
    assert result.baskets[8] == ["kind=a"]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ('"a b,7"\n"7"\n', {"item": 1, "item_separator": ","}),
        ("things\na b; 7\n7\n", {"item": "things", "item_separator": ";"}),
        ("id,things\n1,a b|7\n2,7|\n", {"item": "things", "item_separator": "|"}),
        ("id,things\n1,\"['a b', '7']\"\n2,['7']\n", {}),
        ('things\n"[""a b"", 7]"\n"[7, null]"\n', {}),
    ],
)
def test_lists_in_cells(read, write_file, text, options):
    assert read(write_file(text), **options).baskets == [["7", "a b"], ["7"]]


def test_broken_list_in_a_cell(read, write_file):
    with pytest.raises(InputError, match=r"line 202: '\[1' is not a list"):
        read(write_file("id,things\n" + "1,[1]\n" * 200 + "2,[1\n"))


def test_lists_in_files(read, write_file, tmp_path):
    pq.write_table(
        pa.table({"a": [[2, 1], None], "b": [["x"], []]}), path := tmp_path / "x.parquet"
    )
    with pytest.raises(InputError, match="item='a'"):
        read(path)
    assert read(path, item="a").baskets == [[1, 2], []]
    lines = '["2024-01-01", "2024-01-02"]\n\n[]\n'
    assert read(write_file(lines, "x.jsonl")).baskets == [["2024-01-01", "2024-01-02"], []]
    assert read(write_file('{"id": 1, "x": ["b", "a "]}\n', "lines")).baskets == [["a", "b"]]


def test_blocks_that_are_read_again_count_once(read):
    table = pa.table({"x": [1, None] * 200_000})
    assert "found 200,000 missing values" in read(table, layout="table", memory="2MB").note


def test_long_numbers_in_json_stay_distinct(read, write_file):
    ids = ["12345678901234567890", "12345678901234567891", "7"]
    rows = "".join(f'{{"o": {key}, "i": "a", "x": 1e30}}\n' for key in ids)
    result = read(write_file(rows, "long.jsonl"), basket="o", item="i", keyed=True)
    assert result.keys == {"o": ids}
    assert read(write_file(f"[{', '.join(ids)}]\n", "lists.jsonl")).baskets == [ids]
    assert read(write_file(rows, "long.jsonl"), "table").types == [
        "category",
        "category",
        "float64",
    ]


def write_parts(directory, *tables):
    for number, columns in enumerate(tables):
        pq.write_table(pa.table(columns), directory / f"{number}.parquet")
    return directory


@pytest.mark.parametrize(
    ("value", "types"),
    [
        (4006381333931, (pa.int64(), pa.float64())),
        (datetime(2024, 1, 31), (pa.timestamp("ms"), pa.timestamp("ns"))),
        (7, (pa.decimal128(9, 0), pa.decimal128(9, 2))),
    ],
)
def test_key_whose_type_differs_between_files(read, tmp_path, value, types):
    tables = ({"o": pa.array([value, None], k), "i": [str(k), "x"]} for k in types)
    result = read(write_parts(tmp_path, *tables), basket="o", item="i", keyed=True)
    assert (result.baskets, result.keys) == ([sorted(map(str, types))], {"o": [value]})


def test_items_whose_type_differs_between_files(read, tmp_path):
    code = 4006381333931
    write_parts(tmp_path, {"o": [1], "i": [code]}, {"o": [2, 2, 2], "i": [float(code), None, 0.5]})
    assert read(tmp_path, basket="o", item="i").baskets == [[str(code)], ["0.5", str(code)]]
    write_parts(
        tmp_path, *({"o": [1], "i": pa.array([0], pa.timestamp(unit))} for unit in ("ms", "ns"))
    )
    with pytest.raises(InputError, match="Column 'i' must have one type"):
        read(tmp_path, basket="o", item="i")


def test_uuids_are_text(read):
    ids = [uuid.UUID(int=n * 3**80) for n in (0, 1, 1, 2)]
    column = pa.array([*(each.bytes for each in ids), None], pa.uuid())
    table = pa.table({"u": column, "i": list("xabcd")})[1:]
    result = read(table, basket="u", item="i", keyed=True)
    assert (result.baskets, result.keys) == ([["a", "b"], ["c"]], {"u": [str(ids[1]), str(ids[3])]})
    assert read(table, "table").columns["u"] == [*map(str, ids[1:]), None]
    with pytest.raises(InputError, match="column 'o' cannot be a key"):
        read({"o": [b"\xff"], "i": ["a"]}, basket="o", item="i")


def test_column_that_only_a_later_file_has(read, tmp_path):
    write_parts(tmp_path, {"o": [1], "a": [1]}, {"A": [1], "o": [0], "b": [1]})
    with pytest.raises(InputError, match=r"1\.parquet has a column 'b', but .*0\.parquet has not"):
        read(tmp_path, layout="onehot")
    assert read(tmp_path, basket="o", item="a").baskets == [[1], [1]]


@pytest.mark.parametrize("write", [pq.write_table, pa.feather.write_feather, None])
def test_saved_index_is_no_column(read, tmp_path, write):
    source = pa.table({"__index_level_0__": [5, 9], "a": [True, False], "b": [True, True]})
    if write:
        write(source, source := tmp_path / "marks")
    assert read(source).baskets == [["a", "b"], ["b"]]


def test_partition_directories(read, tmp_path):
    rows = {"o": [1, 1, 1], "i": list("abc"), "day": [1, 1, 2], "shop": ["a/b", "a/b", None]}
    pq.write_to_dataset(pa.table(rows), tmp_path / "run=1", ["day", "shop"])
    assert read(tmp_path, "table").columns == rows
    assert read(tmp_path, basket=["day", "o"], item="i").baskets == [["a", "b"], ["c"]]
    assert read(tmp_path, basket="run", item="day").baskets == [[1, 2]]
    with pytest.raises(InputError, match="table of 4 columns"):
        read(tmp_path)


def test_other_flag_spellings(read, write_file):
    path = write_file("a,b,c\n" + "x,?,X\n,x,\n" * 3)
    with pytest.raises(InputError, match="layout='onehot'"):
        read(path)
    assert read(path, layout="onehot").baskets == [["a", "c"], ["b"]] * 3
    assert read({"a": [1, -1], "b": [0, 1]}, layout="onehot", missing=-1).baskets == [["a"], ["b"]]


def test_long_lists_make_short_chunks(read, tmp_path):
    offsets = np.arange(4001) * 500
    table = pa.table({"i": pa.LargeListArray.from_arrays(offsets, np.arange(offsets[-1]) % 500)})
    pq.write_table(table, tmp_path / "lists.parquet")
    for source in table, tmp_path / "lists.parquet":
        assert max(len(chunk.items) for chunk in read(source).chunks) <= 1 << 20
