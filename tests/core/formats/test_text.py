import csv
import datetime
import io
import json
import re

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from freeride.formats.text import write_text

LABELS = st.text(st.sampled_from("ab1 ,\"'|\\=+-@>.\t\r\n\x1bé茶"), min_size=1, max_size=40)
ITEMSETS = st.lists(
    st.lists(LABELS | st.just("=>"), min_size=1, max_size=3), min_size=1, max_size=5
)


def format_text(suffix, columns, threads=1):
    table, stream = pa.table(columns), io.BytesIO()
    write_text(stream, suffix, table.schema, table.to_batches(), threads)
    return stream.getvalue().decode()


def create_list_array(itemsets, use_dictionary):
    plain = pa.array([["sliced off"], *itemsets])
    values = plain.values.dictionary_encode() if use_dictionary else plain.values
    return pa.ListArray.from_arrays(plain.offsets, values)[1:]


def split_cell(cell, separator):
    return re.findall(rf"(?:\\.|[^\\{separator}])+", cell, re.DOTALL)


def unescape(element):
    controls = {"t": "\t", "n": "\n", "r": "\r"}
    return re.sub(
        r"\\(.)", lambda match: controls.get(match[1], match[1]), element, flags=re.DOTALL
    )


@given(ITEMSETS, st.booleans())
def test_csv_lists_can_be_read_back_and_are_never_formulas(itemsets, use_dictionary):
    columns = {
        "=items": create_list_array(itemsets, use_dictionary),
        "first": [items[0] for items in itemsets],
    }
    header, *rows = csv.reader(io.StringIO(format_text(".csv", columns), newline=""))
    assert header == ["'=items", "first"]
    for items, (joined, first) in zip(itemsets, rows, strict=True):
        assert [unescape(each) for each in split_cell(joined.removeprefix("'"), "|")] == items
        assert first.removeprefix("'") == items[0]
        for cell in joined, first:
            assert cell[0] not in "=+-@\t\r" or re.fullmatch(r"[-+]\d*\.?\d*", cell)


@given(ITEMSETS, st.booleans())
def test_json_and_fimi_lines_can_be_read_back(itemsets, use_dictionary):
    columns = {"items": create_list_array(itemsets, use_dictionary), "count": range(len(itemsets))}
    lines = format_text(".jsonl", columns).split("\n")[:-1]
    assert list(map(json.loads, lines)) == pa.table(columns).to_pylist()
    for count, line in enumerate(format_text(".dat", columns).split("\n")[:-1]):
        assert "=>" not in split_cell(line, " ")
        assert list(map(unescape, split_cell(line, " "))) == [*itemsets[count], f"({count})"]


def test_each_format_of_a_rule():
    rule = {"left": [["tea, green", "jam"]], "right": [[-1, 2]], "count": [3], "lift": [1.5]}
    assert format_text(".csv", rule) == 'left,right,count,lift\n"tea, green|jam",\'-1|2,3,1.5\n'
    assert format_text(".dat", rule) == "tea,\\ green jam => -1 2 (3)\n"


@pytest.mark.parametrize("threads", [1, 3])
def test_numbers_match_python_repr(threads):
    random = np.random.default_rng(0)
    powers = np.concatenate([2.0 ** np.arange(-43, 49), 10.0 ** np.arange(-12, 15)])
    floats = np.concatenate(
        [
            10 ** random.uniform(-13, 15, 40_000) * random.choice([-1, 1], 40_000),
            random.integers(0, 9999, 20_000) / random.integers(1, 9999, 20_000),
            random.integers(0, 1 << 53, 20_000) / 2.0 ** random.integers(4, 60, 20_000),
            powers,
            np.nextafter(powers, 0),
            [0.0, -0.0, 1e-13, 999999999999999.9],
        ]
    )
    integers = random.integers(-(1 << 63), 1 << 63, len(floats)) >> np.arange(len(floats)) % 64
    integers[:2] = -(1 << 63), (1 << 63) - 1
    lines = format_text(".csv", {"f": floats, "i": integers}, threads).splitlines()[1:]
    assert lines == [f"{f!r},{i}" for f, i in zip(floats.tolist(), integers.tolist(), strict=True)]


def test_extreme_floats_keep_their_values_where_the_format_has_them():
    values = [5e-324, 1.0, -1.7976931348623157e308, np.inf, -np.inf, None, 1.25e-20]
    cells = [
        line.split(",")[0] for line in format_text(".csv", {"x": values, "y": values}).split()[1:]
    ]
    assert [float(cell) if cell else None for cell in cells] == values
    rows = [
        json.loads(line)["x"] for line in format_text(".jsonl", {"x": [*values, np.nan]}).split()
    ]
    assert rows == [*values[:3], None, None, None, 1.25e-20, None]


@pytest.mark.parametrize("cells", [[None, 1], ["", None], [[], None, ["a"]], [[], [1]]])
def test_a_csv_of_one_column_has_no_blank_lines_that_a_reader_would_skip(cells):
    assert len(list(csv.DictReader(io.StringIO(format_text(".csv", {"only": cells}))))) == len(
        cells
    )


def test_other_types_and_nulls():
    columns = {
        "flag": [True, None],
        "day": [datetime.date(2020, 1, 2), None],
        "big": pa.array([2**64 - 1, None], pa.uint64()),
        "pair": pa.array([[0.5, 2], [1, 0]], pa.list_(pa.float32(), 2)),
        "nulls": [["a", None], []],
        "record": [{"a": [1]}, None],
        "kind": pa.array(["x", None]).dictionary_encode(),
        "nothing": [None, None],
    }
    assert format_text(".csv", columns).splitlines()[1:] == [
        'true,2020-01-02,18446744073709551615,0.5|2.0,"[""a"", null]","{""a"": [1]}",x,',
        ",,,1.0|0.0,[],,,",
    ]
    rows = list(map(json.loads, format_text(".jsonl", columns).splitlines()))
    assert rows == pa.table(columns | {"day": ["2020-01-02", None]}).to_pylist()
