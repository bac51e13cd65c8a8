import csv
import io
import warnings

import numpy as np
import pandas as pd
import pytest
from support.suggestions import parse_suggestions

from freeride import DataWarning, InputError, UsageError

LONG = {"basket": "order", "item": "item"}


def format_csv(rows):
    buffer = io.StringIO()
    csv.writer(buffer).writerows(rows)
    return buffer.getvalue()


def get_suggestions(read, source, **options):
    with pytest.raises(InputError) as caught:
        read(source, **options)
    return parse_suggestions(caught.value)


@pytest.mark.parametrize("delimiter", [",", ";", " "])
@pytest.mark.parametrize("ids", [range(1, 6), range(12), range(1001, 1040, 4)])
def test_running_number_before_numeric_items(read, write_file, ids, delimiter):
    baskets = [["15", "7"], ["1", "19"], ["1", "19", "7"], ["19"], ["18", "35"]] * 3
    rows = [[str(number), *basket] for number, basket in zip(ids, baskets, strict=False)]
    path = write_file("".join(delimiter.join(row) + "\n" for row in rows))
    as_ids, as_items = get_suggestions(read, path)
    assert read(path, **as_ids).baskets == baskets[: len(ids)]
    assert read(path, **as_items).baskets == [sorted(set(row)) for row in rows]


def test_sorted_baskets_have_no_running_number(read, write_file):
    assert len(read(write_file("1,7\n1,8,9\n2\n3,4\n4,5,6\n5\n6,7\n7\n8,9\n")).baskets) == 9


def test_header_above_basket_lines(read, write_file):
    path = write_file("first,second\ntea,bun,jam\ntea\n")
    assert read(path, header=True).baskets == [["bun", "jam", "tea"], ["tea"]]
    with pytest.raises(UsageError, match="header"):
        read(write_file("1 2\n3\n", "input.dat"), header=True)


def test_integers_that_pandas_wrote_as_floats(read, write_file):
    frame = pd.DataFrame([[11, 12, 13], [11, None, None], [12, 11, None]])
    text = frame.to_csv(header=False, index=False)
    assert text.split() == ["11,12.0,13.0", "11,,", "12,11.0,"]
    assert read(write_file(text)).baskets == [["11", "12", "13"], ["11"], ["11", "12"]]
    assert read(write_file("tea,11.0,11\n11\n")).baskets == [["11", "tea"], ["11"]]


def test_float_spellings_merge_across_files(read, write_file):
    paths = [
        write_file("order,item\n1,11\n", "a.csv"),
        write_file("order,item\n1,11.0\n2,12.0\n", "b.csv"),
    ]
    assert read(paths, **LONG).baskets == [["11"], ["12"]]


@pytest.mark.parametrize(
    "items", [["250", "250.0", "250.01"], ["2.0", "7", "usb"], ["1.0", "2.0", "3.0"]]
)
def test_significant_zero_is_kept(read, write_file, items):
    assert read(write_file(f"{','.join(items)}\n{items[0]}\n")).items.to_pylist() == items


@pytest.mark.parametrize(
    "cells",
    [
        ["{tea,bun}", "{tea}", "{}"],
        ["[tea, bun]", "[tea]", "[]"],
        ["('tea', 'bun')", "('tea',)", "()"],
        ["{'tea', 'bun'}", "{'tea', None}", "set()"],
        ["frozenset({'tea', 'bun'})", "frozenset({'tea'})", "frozenset()"],
        ['{"tea",bun}', "{tea,NULL}", "NULL"],
        ['c("tea", "bun")', "tea", "character(0)"],
    ],
)
def test_bracketed_cells(read, write_file, cells):
    path = write_file(format_csv([("id", "items"), *enumerate([cells[0]] * 2 + cells)]))
    suggestion = get_suggestions(read, path)[0]
    assert suggestion == {"item": "items", "item_separator": ","}
    assert read(path, **suggestion).baskets == [["bun", "tea"]] * 3 + [["tea"], []]


@pytest.mark.parametrize(
    ("cell", "separator", "expected"),
    [
        ('{"tea, green","6\\" sub",bun}', ",", ['6" sub', "bun", "tea, green"]),
        ("[baker's dozen, cook's choice]", ",", ["baker's dozen", "cook's choice"]),
        ("['green tea' 'bun']", " ", ["bun", "green tea"]),
        ("(tea (large), bun)", ",", ["bun", "tea (large)"]),
        ("(new) tea,bun (large)", ",", ["(new) tea", "bun (large)"]),
        ("[a]|[b]", "|", ["[a]", "[b]"]),
        ("[None, tea]", ",", ["None", "tea"]),
    ],
)
def test_quotes_and_brackets_inside_cells(read, cell, separator, expected):
    assert read({"items": [cell]}, item="items", item_separator=separator).baskets == [expected]


@pytest.mark.parametrize("header", ["", "items\n"])
@pytest.mark.parametrize("template", ["{{{}}}\n", "[{}]\n", "({})\n"])
def test_bracketed_lines(read, write_file, template, header):
    path = write_file(header + "".join(map(template.format, ["tea,bun", "tea", "jam,bun,tea"])))
    result = read(path, **get_suggestions(read, path)[0])
    assert result.baskets == [["bun", "tea"], ["tea"], ["bun", "jam", "tea"]]


def test_item_column_suggests_separator(read, write_file):
    path = write_file("film,genres\n1,a|b\n2,a\n3,(no genres)\n")
    as_lists, as_long = get_suggestions(read, path, item="genres")
    assert read(path, item="genres", **as_lists).baskets == [["a", "b"], ["a"], ["(no genres)"]]
    assert read(path, item="genres", **as_long).baskets == [["a|b"], ["a"], ["(no genres)"]]


def test_item_column_is_not_suggested_as_key(read, write_file):
    with pytest.raises(InputError, match=r"add basket=\['film'\]"):
        read(write_file("genres,film\na,1\na,2\nb,3\n"), item="genres")


@pytest.mark.parametrize("marker", ["NA", "NULL", "null", "NaN", "\\N", "#N/A", " NA "])
@pytest.mark.parametrize("key", ["7", "Nat"])
def test_missing_marker_is_no_key(read, write_file, marker, key):
    path = write_file(f"order,item\n{key},a\n{marker},b\n{key},NA\n{marker},c\n")
    with pytest.warns(DataWarning, match="Dropped 2 rows with a missing 'order'"):
        assert read(path, **LONG).baskets == [["NA", "a"]]
    assert read(path, **LONG, categorical="order").baskets == [["NA", "a"], ["b", "c"]]


def test_dropped_rows_warn(read, write_file):
    path = write_file("order,item,qty\n1,a,1\n1,b,1\n1,,1\n2,b,\n,c,\n")
    expected = (
        "1 row with a missing 'order', 1 row with a missing 'item', 1 row with a missing 'qty'"
    )
    with pytest.warns(DataWarning, match=expected):
        assert read(path, **LONG, quantity="qty").baskets == [["a", "b"]]


def test_quantity_filter_does_not_warn(read, write_file):
    with warnings.catch_warnings(action="error", category=DataWarning):
        result = read(write_file("order,item,qty\n1,a,1\n1,b,-1\n1,c,0\n"), **LONG, quantity="qty")
    assert result.baskets == [["a"]]


@pytest.mark.parametrize(
    "items",
    [
        ["tea", "green tea"],
        ["tea", "baker's bun", "a, b", "' '"],
        [f"item {number}" for number in range(30)],
        [1, 12, -345],
    ],
)
@pytest.mark.parametrize("single_item_row_count", [1, 200])
def test_cells_with_printed_numpy_arrays(read, write_file, items, single_item_row_count):
    baskets = [items[:1]] * single_item_row_count + [items]
    cells = [str(np.array(basket)) for basket in baskets]
    result = read(write_file(format_csv([("id", "items"), *enumerate(cells)])))
    assert result.baskets == [sorted(map(str, basket)) for basket in baskets]


@pytest.mark.parametrize(
    ("keys", "options", "expected"),
    [
        (["2", "2.0"], {}, [["a", "b"]]),
        (["-1", "-1.0"], {}, [["a", "b"]]),
        (["2", "2.0"], {"categorical": "order"}, [["a"], ["b"]]),
        (["v2", "v2.0"], {}, [["a"], ["b"]]),
        (["1.2", "1.2.0"], {}, [["a"], ["b"]]),
        (["2.1", "2.10"], {}, [["a"], ["b"]]),
    ],
)
def test_integer_keys_that_one_file_has_as_floats(read, tmp_path, keys, options, expected):
    for key, item in zip(keys, "ab", strict=True):
        (tmp_path / f"{item}.csv").write_text(f"order,item\n{key},{item}\n")
    assert read(f"{tmp_path}/*.csv", **LONG, **options).baskets == expected
