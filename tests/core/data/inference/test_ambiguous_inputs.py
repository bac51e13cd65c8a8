"""Inputs whose most obvious interpretation gives a plausible but wrong result."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from freeride import InputError

BASKETS = [["tea"], ["bun", "tea"], ["jam"], ["bun", "jam", "tea"]] * 6


def format_baskets(template):
    return "".join(
        template.format(row, ",".join(items)) + "\n" for row, items in enumerate(BASKETS)
    )


@pytest.mark.parametrize(
    ("text", "hint", "options"),
    [
        ("V1,V2,V3\n" + format_baskets("{1}"), "skip_rows=1", {"skip_rows": 1}),
        ("day,bought\n" + format_baskets("{},{}"), "skip_rows=1", {"skip_rows": 1, "ignore": 1}),
        (format_baskets("T{},{}"), r"ignore=\['1'\]", {"ignore": 1}),
        (format_baskets("1/2/20{:02},{}"), r"ignore=\['1'\]", {"ignore": 1}),
        ("\n".join(map(str, BASKETS)), "delimiter='tab'", {"delimiter": "tab"}),
    ],
)
def test_suggested_option_gives_the_baskets(read, write_file, text, hint, options):
    with pytest.raises(InputError, match=hint):
        read(write_file(text))
    assert read(write_file(text), **options).baskets == BASKETS


def test_items_that_only_look_like_a_header_or_ids(read, write_file):
    text = "i1,i2,i3\n" + "".join(
        f"i{row},i{row + 1}{',i99' * (row % 2)}\n" for row in range(4, 30)
    )
    assert len(read(write_file(text)).baskets) == 27
    assert read(write_file("[a],[b]\n[a]\n[c],[a],[b]\n")).items.to_pylist() == [
        "[a]",
        "[b]",
        "[c]",
    ]


CAPITALIZED = format_baskets("{1}").title()


@pytest.mark.parametrize(
    ("first_lines", "text", "name"),
    [
        ("Shop report\n", "a,b\nb\na\n", "x.csv"),
        ("Leeds, May\n", format_baskets("{1}"), "x.csv"),
        ("Leeds\n", CAPITALIZED * 5, "x.csv"),
        ("Leeds 2024\nExported: today\n", CAPITALIZED, "x.csv"),
        ("Sales in Leeds\n", format_baskets("{1}").replace(",", " "), "x.txt"),
        ("Leeds\n", "1 2\n3\n" * 5, "x.dat"),
        ("first,second,third\n", "a,b,\nb,c,a\nc,,\n", "x.csv"),
    ],
)
def test_title_that_resembles_a_basket(read, write_file, first_lines, text, name):
    path, count = write_file(first_lines + text, name), first_lines.count("\n")
    with pytest.raises(InputError, match=f"(?s)may begin with.*skip_rows={count}.*no_header"):
        read(path)
    assert len(read(path, skip_rows=count).baskets) == text.count("\n")
    assert len(read(path, no_header=True).baskets) == text.count("\n") + count


@pytest.mark.parametrize(
    "text",
    [
        "caviar\n" + format_baskets("{1}") * 5,
        "Caviar\n" + CAPITALIZED,
        "Caviar\n" + CAPITALIZED * 5 + "Truffle\nSaffron\n",
        "Sales tax\n" + CAPITALIZED * 5 + "Tea,Sales tax\n",
        "x,y,z\n" + "a,b,\nb,,\nb,a,\n" * 40 + "y,x,\n",
        "a,b,c\nb,c,a\nc,a,b\n" * 10 + "a,b,\n",
        "a,b,c\nb,c,a\nc,a,b\n" * 10 + "a,b\n",
        "a,,c\nc,b,\n,a,b\nb,,\n",
        "a,b\na,b\na,b\na,\n",
        "7,8,9\n4,2,\n3,,\n2,4,\n",
    ],
)
def test_ordinary_baskets_need_no_option(read, write_file, text):
    rows = [sorted(set(line.split(",")) - {""}) for line in text.splitlines()]
    assert read(write_file(text)).baskets == rows


@pytest.mark.parametrize(
    "text",
    [
        "red,small,ripe\nblue,big,\nred,big,raw\nblue,small,\n",
        "good,good,bad\nbad,bad,\ngood,bad,bad\nbad,good,\n",
    ],
)
def test_table_with_missing_values_in_its_last_column(read, write_file, text):
    with pytest.raises(InputError, match=r"(?s)layout='table'.*layout='baskets'"):
        read(write_file(text))


def test_braces(read, write_file):
    with pytest.raises(InputError, match=r"enclosed in \{\}"):
        read(write_file(format_baskets("{{{1}}}")))


def test_quoted_lists_of_mostly_one_item(read, write_file):
    text = "things\n" + "['a']\n" * 5 + "\"['a', 'b']\"\n"
    assert read(write_file(text)).baskets == [["a"]] * 5 + [["a", "b"]]


@pytest.mark.parametrize(
    ("text", "name", "delimiter", "last"),
    [
        ("a\n" * 500 + "a;b\n", "x.csv", ";", ["a", "b"]),
        ("a\n" * 500 + "a b\n", "x.csv", " ", ["a", "b"]),
        ("1\n" * 500 + "1,2\n", "x.txt", ",", ["1", "2"]),
        ("a\nb\na,b\n", "x.dat", ",", ["a", "b"]),
        ("a\nb\na|b\n", "x.csv", "|", ["a", "b"]),
        ("a b\nb\na b|c\n", "x.txt", "|", ["a b", "c"]),
        ("a, b\nc, d, e\nf\na, b;f\n", "x.csv", ";", ["a, b", "f"]),
    ],
)
def test_rare_delimiter(read, write_file, text, name, delimiter, last):
    with pytest.raises(InputError, match=f"delimiter='[{delimiter}]'"):
        read(write_file(text, name))
    assert read(write_file(text, name), delimiter=delimiter).baskets[-1] == last


def test_padding_marker(read, write_file):
    path = write_file("a,NaN,NaN\na,b,c\nb,c,NaN\n")
    with pytest.raises(InputError, match=r"layout='baskets', missing=\['NaN'\]"):
        read(path)
    assert "read 'NaN' as an item" in read(path, layout="baskets").note
    assert read(path, layout="baskets", missing="NaN").items.to_pylist() == ["a", "b", "c"]


@pytest.mark.parametrize("second", ["order,item", "\ufefforder,item"])
def test_files_joined_with_their_headers(read, write_file, second):
    with pytest.raises(InputError, match="line 4: the header is repeated"):
        read(
            write_file(f"order,item\n1,a\nreorder,items\n{second}\n2,a\n"),
            basket="order",
            item="item",
        )


def test_numbered_columns_under_a_header(read, write_file):
    assert read(write_file("order,item\nA,x\nA,y\n"), basket=1, item=2).baskets == [["x", "y"]]


def test_onehot_with_numbers_for_names(read, write_file):
    assert read(write_file("101,7,30\n1,0,1\n0,1,0\n")).baskets == [["101", "30"], ["7"]]


def test_onehot_as_lists(read):
    flags = [[1, 0, 1], [0, 1, 0]] * 2
    for source in flags, np.array(flags, bool).tolist():
        with pytest.raises(InputError, match="layout='onehot'"):
            read(source)
        assert read(source, layout="onehot").baskets == [[0, 2], [1]] * 2


def test_long_frame_with_codes_of_mixed_types(read):
    frame = pd.DataFrame({"order": [1, "C2", 1, 1], "item": [85, "POST", "7A", np.nan]})
    assert read(frame, basket="order", item="item").baskets == [["7A", "85"], ["POST"]]


@pytest.mark.parametrize(("unit", "ticks"), [("s", 90), ("ms", 90_000), ("ns", 90 * 10**9)])
def test_durations_are_seconds(read, unit, ticks):
    table = pa.table({"wait": pa.array([ticks, None], pa.duration(unit))})
    assert read(table, "table").columns == {"wait": [90.0, None]}


def test_open_file_is_rejected(read, write_file):
    with pytest.raises(InputError, match="open file"):
        read(io.StringIO("a,b\n"))


def test_dashes_below_the_header(read, write_file):
    result = read(write_file("p,q\n-,-\n1,0\n0,1\n"))
    assert (result.baskets, "1 row of dashes" in result.note) == ([["p"], ["q"]], True)
    assert read(write_file("p,q\n-,-\n1,-\n-,1\n"), layout="onehot").baskets == [[], ["p"], ["q"]]


def test_points_between_semicolons(read, write_file):
    path = write_file("x;y\n950;1\n1.200;2\n")
    with pytest.raises(InputError, match=r"the point of 1\.200"):
        read(path, "table")
    assert read(path, "table", decimal=",").columns["x"] == [950, 1200]
    assert read(path, "table", decimal=".").columns["x"] == [950, 1.2]
    assert read(write_file("x;y\n0.5;1\n1.200;2\n"), "table").columns["x"] == [0.5, 1.2]


@pytest.mark.parametrize("invalid_class", ["NA", "1.0"])
def test_invalid_class_among_numeric_classes(read, write_file, invalid_class):
    path = write_file(f"x,y\n1,0\n2,1\n3,{invalid_class}\n")
    with pytest.raises(InputError, match=f"'{invalid_class}' among numbers"):
        read(path, "table", label="y")
    assert read(path, "table", label="y", categorical="y").labels == ["0", "1", invalid_class]


def test_frame_with_a_column_of_mixed_types(read):
    frame = pd.DataFrame({"x": [1, "?"], "y": [1, 2]})
    with pytest.raises(InputError, match="one plain type"):
        read(frame, "table")
    assert read(frame, "table", ignore="x").columns == {"y": [1, 2]}
    assert read(frame, "table", missing="?").columns["x"] == [1, None]


def test_short_first_basket(read, write_file):
    path = write_file("a,b,c\nd,e,f,g\nh,i,j,k\nl,m,n,o\np,q,r,s\n")
    with pytest.raises(InputError, match="layout='baskets'"):
        read(path)
    assert len(read(path, layout="baskets").baskets) == 5


def test_units_where_some_columns_have_none(read, write_file):
    result = read(write_file("x,c,y\n-,,-\n1,a,0\n2,b,1\n"), "table", label="y")
    assert (result.columns, result.labels) == ({"x": [1, 2], "c": ["a", "b"]}, [0, 1])


def test_padded_title_above_ragged_lines(read, write_file):
    with pytest.raises(InputError, match="may begin with a title"):
        read(write_file("Values,,,\n" + "Tea,Jam\nBun\n" * 3))


@pytest.mark.parametrize("line", ["\xa0", "\xa0,\u3000", "NaN,NaN"])
def test_line_without_items_is_no_basket(read, write_file, line):
    result = read(write_file(f"a,b,c\n{line}\nc\n"), missing="NaN", layout="baskets")
    assert (result.baskets, "skipped 1 empty row" in result.note) == (
        [["a", "b", "c"], ["c"]],
        True,
    )


def test_header_of_words_above_numbered_columns(read, write_file):
    path = write_file("colour,class\n" + "red,a\ngreen,b\n" * 5)
    assert read(path, "table", label=2).labels == ["a", "b"] * 5
    rows = "".join(f"A{number},item {letter}\n" for number, letter in enumerate("abcdefghi"))
    for first_lines in "Bestellung,Artikel\n", "":
        assert len(read(write_file(first_lines + rows), basket=1, item=2).baskets) == 9


def test_onehot_with_short_rows_is_not_mined_for_zeros(read, write_file):
    with pytest.raises(InputError, match=r"line 3: 2 fields, but the table has 3"):
        read(write_file("a,b,c\n1,0,1\n0,1\n1,1,0\n"))
