import csv
import gzip
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from freeride import Column, DataWarning, InputError, UsageError
from freeride.data.readers import dialects


@pytest.mark.parametrize("header", ["0,1", "1,2", "2021,2022", "2021,2022,2023", "0"])
def test_numeric_header_needs_an_option(read, write_file, header):
    names = header.split(",")
    rows = [[value] * len(names) for value in (0.5, 1.5, 2.5)]
    path = write_file("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    with pytest.raises(InputError, match=r"(?s)line 1 .* header=True.*no_header=True"):
        read(path, "matrix")
    result = read(path, "matrix", header=True)
    assert (result.values.tolist(), [column.name for column in result.schema]) == (rows, names)
    assert read(path, "matrix", no_header=True).values.tolist() == [list(map(int, names)), *rows]


@pytest.mark.parametrize("text", ["0,0\n0.5,1.5\n", "0,1\n2,3\n", "2021,2022\n2019,2020\n"])
def test_first_row_like_the_others_is_data(read, write_file, text):
    assert len(read(write_file(text), "matrix").values) == 2


def test_numeric_header_with_the_names_of_a_model(read, write_file):
    columns = tuple(Column(name, "number", "float64") for name in ("2021", "2022"))
    assert read(write_file("2022,2021\n0.5,1.5\n"), "matrix", columns).values.tolist() == [
        [1.5, 0.5]
    ]


@pytest.mark.parametrize("text", ["1 1:0.5 3:2\n-1 2:1\n", "# a\n+1 qid:1 1:3 # b\n0 qid:1 1:4\n"])
def test_libsvm_is_rejected_by_name(read, write_file, text):
    with pytest.raises(InputError, match="libsvm"):
        read(write_file(text, "a.txt"), "table", label="1")


def test_times_are_not_libsvm(read, write_file):
    assert read(write_file("1 10:30\n2 11:45\n", "a.txt"), "table").columns["2"] == [10.5, 11.75]


@pytest.mark.parametrize("full_row_count", [0, 1, 9])
def test_rows_without_trailing_empty_cells(read, write_file, full_row_count):
    path = write_file("x,y,note\n1,a\n2,b\n3,a\n" + "4,b,hi\n" * full_row_count)
    with pytest.warns(DataWarning, match="fewer fields"):
        result = read(path, "table", label="y")
    assert result.columns["note"] == [None] * 3 + ["hi"] * full_row_count
    assert result.labels == ["a", "b", "a"] + ["b"] * full_row_count
    assert "padded 3 short rows" in result.note


@pytest.mark.parametrize("rows", ["1,a\n" * 200, "1,\n2,a\n"])
def test_unexpected_short_row_needs_an_option(read, write_file, rows, recwarn):
    path = write_file(f"x,y\n{rows}3\n")
    with pytest.raises(InputError, match=r"1 field, but the table has 2.*header=True"):
        read(path, "table")
    result = read(path, "table", header=True)
    assert (result.columns["x"][-1], result.columns["y"][-1]) == (3, None)
    assert "padded 1 short row" in result.note


@pytest.mark.parametrize(
    "text",
    [
        '"x" "y"\n"1" 1.5 "a"\n"2" 2 "b"\n"3" 3 "a"\n',
        '"x","y"\n"Fiat 128",1.5,"a"\n"Volvo",2,"b"\n"Saab",3,"a"\n',
        "x\ty\n1\t1.5\ta\n2\t2\tb\n3\t3\ta\n",
    ],
)
@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
def test_header_of_r_write_table(read, write_file, text, name):
    result = read(write_file(text, name), "table", label="y")
    assert (result.columns, result.labels) == ({"x": [1.5, 2, 3]}, ["a", "b", "a"])


@pytest.mark.parametrize("header", ['"x","y"', '"","x","y"'])
def test_row_names_beside_text_columns(read, write_file, header):
    path = write_file(f'{header}\n"Fiat","a","b"\n"Saab","c","d"\n')
    assert read(path, "table").columns == {"x": ["a", "c"], "y": ["b", "d"]}


def test_unquoted_row_names_need_an_option(read, write_file):
    path = write_file("x,y\nFiat,1,2\nSaab,3,4\n")
    with pytest.raises(InputError, match="row name, header=True"):
        read(path, "table")
    assert read(path, "table", header=True).columns == {"x": [1, 3], "y": [2, 4]}


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        (r'"say \"hi\" now"', 'say "hi" now'),
        (r'"5\""', '5"'),
        (r'"a\", \"b\", c"', 'a", "b", c'),
        ('"a\\"\nb"', 'a"\nb'),
        (r'"a\", b"', 'a", b'),
        (r'"c:\\ \"d\""', 'c:\\ "d"'),
    ],
)
@pytest.mark.parametrize("preceding_rows", [0, 20_000])
def test_backslash_escapes(read, write_file, field, expected, preceding_rows):
    path = write_file("x,y\n" + "1,a\n" * preceding_rows + f"2,{field}\n3,b\n")
    options = {"backslash_escapes": True} if preceding_rows else {}
    if options:
        with pytest.raises(InputError, match=r"line 20002: .*backslash_escapes=True"):
            read(path, "table")
    assert read(path, "table", **options).columns["y"][-2:] == [expected, "b"]
    assert read(path, layout="baskets", skip_rows=1, **options).baskets[-2] == sorted(
        ["2", expected]
    )


def test_backslashes_in_standard_csv_are_text(read, write_file):
    values = ["c:\\dir\\", 'a\\"b', "\\\\host", "d\\"]
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(
        [("x", "y"), *enumerate(values)]
    )
    assert read(write_file(text.getvalue()), "table").columns["y"] == values


@pytest.mark.parametrize("delimiter", ["::", "|~|", "¦"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_delimiter_of_several_bytes(read, write_file, delimiter, compress):
    text = '1::Alien: Resurrection, The::5\n1::"a::b"::3\n2::c::4\n'.replace("::", delimiter)
    path = write_file(compress(text.encode()), "ratings.dat")
    expected = [["Alien: Resurrection, The", f"a{delimiter}b"], ["c"]]
    assert read(path, basket=1, item=2, delimiter=delimiter).baskets == expected
    assert read(path, "table", delimiter=delimiter).columns["3"] == [5, 3, 4]


@pytest.mark.parametrize("delimiter", ["", "comma", '"', ";\n"])
def test_invalid_delimiter(read, write_file, delimiter):
    with pytest.raises(UsageError, match="delimiter must be"):
        read(write_file("a,b\n"), delimiter=delimiter)


@given(
    st.lists(st.lists(st.text('a:"\\\n', max_size=5), min_size=2, max_size=3), max_size=5),
    st.integers(1, 9),
)
def test_translation_round_trip(rows, read_bytes):
    def quote(value):
        escaped = value.replace("\\", "\\\\").replace('"', '\\"')
        return f'"{escaped}"' if set(value) & set(':"\n') else value

    stream = io.BytesIO("".join("::".join(map(quote, row)) + "\n" for row in rows).encode())
    translation = dialects.Translation("::", backslash_escapes=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dialects, "READ_BYTES", read_bytes)
        text = b"".join(translation.translate(stream, "a.csv")).decode()
    assert list(csv.reader(io.StringIO(text), delimiter=translation.output_delimiter)) == rows


@pytest.mark.filterwarnings("error::freeride.DataWarning")
def test_sample_that_ends_inside_quotes_has_no_short_row(read, write_file):
    text = "a\n" * 9 + "z"
    path = write_file("note,x\n" + f'"{text}",1\n' * 60)
    assert read(path, "table").columns == {"note": [text] * 60, "x": [1] * 60}
