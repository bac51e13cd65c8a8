import datetime
import gc
import gzip
import io
import json

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import freeride
from freeride import Column, DataWarning, InputError
from freeride.data.context import ReadContext

EXPECTED_COLUMNS = {"n": [1, None, 3], "x": [0.5, 2.0, None], "c": ["é", "NA", None]}


@pytest.mark.parametrize(
    "text",
    [
        "n,x,c,y\n1,0.5,é,p\n,2,NA,q\n3,,,p\n",
        "\ufeffn;x;c;Y\r\n1;0,5;é;p\r\nNA;2;NA;q\r\n;;;\r\n3;?;;p",
        'Report, "2024\n\nn\tx\tc\ty\r1\t.5\te\u0301\tp\rn/a\t2e0\tNA\tq\r\r+3\tNULL\t\tp\r',
        'n , x, c, y\n1, 0.5, "é", p \n  \n -, 2, NA, q\n3, nan, , p\n',
        '"n","x","c","y",\n"1","0.5","é","p",\n"","2","NA","q",\n"3","","","p",\n',
        "Title,,,\nMade,today,,\n,,,\nn,x,c,y\n1,0.5,é,p\n,2,NA,q\n3,,,p,,\n",
    ],
)
def test_text_variants(read, write_file, text):
    result = read(write_file(text), "table", label="y")
    assert (result.columns, result.labels) == (EXPECTED_COLUMNS, ["p", "q", "p"])
    assert result.types == ["int64", "float64", "category"]


@pytest.mark.parametrize("text", ["1 2.5\n3 4\n", "  1   2.5 \n 3\t4\n", "x y\n1 2.5\n3 4\n"])
def test_spaces(read, write_file, text):
    assert read(write_file(text, "x.txt"), "matrix").values.tolist() == [[1, 2.5], [3, 4]]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("1,a\n2,b\n", ["1", "2"]),
        ("a,x\na,y\nb,x\n", ["1", "2"]),
        ("k,v\na,y\nb,x\n", ["k", "v"]),
        ("0,1,2\n0.5,1,7\n", ["0", "1", "2"]),
        ("n,2020,2021\na,2,3\n", ["n", "2020", "2021"]),
        ("n,2020,2021\n1,2,3\n", ["n", "2020", "2021"]),
    ],
)
def test_header(read, write_file, text, names):
    assert list(read(write_file(text), "table").columns) == names


@pytest.mark.parametrize(
    ("cells", "labels"), [("10 9", [10, 9]), ("10.0 9.0", [10, 9]), ("10 09", ["10", "09"])]
)
def test_labels_are_integers_only_when_canonical(read, write_file, cells, labels):
    text = "x,y\n" + "".join(f"1,{cell}\n" for cell in cells.split())
    assert read(write_file(text), "table", label="y").labels == labels


def test_ids_are_not_numbers(read, write_file):
    result = read(
        write_file("zip,id\n00123,12345678901234567890\n123,12345678901234567891\n"), "table"
    )
    assert result.columns["zip"] == ["00123", "123"]
    assert len(set(result.columns["id"])) == 2


def test_dates(read, write_file):
    text = "d,t\n2024-01-31,2024-01-31T10:00:00+01:00\nNA,2024-01-31 10:00:00.5Z\n"
    assert read(write_file(text), "table").columns == {
        "d": ["2024-01-31", None],
        "t": ["2024-01-31T09:00:00.000", "2024-01-31T10:00:00.500"],
    }


def test_times_of_day_are_hours(read, write_file):
    hours = {"t": [9.5, None, 21.75, 0.25, 12.01]}
    for cells in "09:30,NA,21:45,00:15:00,12:00:36", "9:30 am,,9:45PM,12:15 AM,12:00:36.0 pm":
        path = write_file("t,y\n" + "".join(f"{cell},1\n" for cell in cells.split(",")))
        result = read(path, "table", label="y")
        assert (result.columns, "hours since midnight" in result.note) == (hours, True)
    typed = pa.table({"t": pa.array([datetime.time(21, 45)], pa.time32("s"))})
    assert read(typed, "table", result.schema).columns == {"t": [21.75]}
    with pytest.raises(InputError, match="line 4: '9:75' in column 't' is not a time"):
        read(write_file("t\n9:30\n9:45\n9:75\n"), "table")


def write_late_cells(write_file, first, rest):
    return write_file(
        "x,y\n" + f"{first},1\n2,1\n" * 1000 + "".join(f"{cell},1\n" for cell in rest)
    )


def test_type_after_the_sample(read, write_file, limit_block_size):
    limit_block_size(1000)
    assert read(write_late_cells(write_file, 1, [1.5]), "table").columns["x"][-3:] == [
        1.0,
        2.0,
        1.5,
    ]
    assert read(write_late_cells(write_file, "", ["NA"]), "table").columns["x"][-3:] == [
        None,
        2,
        None,
    ]
    result = read(write_late_cells(write_file, "1.0", "abcdefgh"), "table")
    assert result.columns["x"][-10:-7] == ["1.0", "2", "a"]


@pytest.mark.parametrize("cell", ["007", " 007", '"007"'])
@pytest.mark.parametrize("others", [["7", "8"], ["7", "1.5"], [*map(str, range(100, 600))]])
@pytest.mark.parametrize("row", [0, 150, 2000])
def test_leading_zero_in_any_row_gives_categories(
    read, write_file, limit_block_size, cell, others, row
):
    limit_block_size(4000)
    column = others * (2000 // len(others))
    lines = [f'"a,b",{value},1\n' for value in [*column[:row], cell, *column[row:]]]
    path = write_file("c,x,n\n" + "".join(lines))
    result = read(path, "table")
    assert result.types == ["category", "category", "int64"]
    assert result.columns["x"] == [*column[:row], "007", *column[row:]]
    assert read(path, "matrix", ignore="c").values[row].tolist() == [7, 1]


def test_leading_zero_before_a_colon_delimiter(read, write_file):
    result = read(write_file("x:y\n" + "7:1\n8:2\n" * 100 + "07:30\n"), "table", delimiter=":")
    assert result.columns["x"][-3:] == ["7", "8", "07"]


@pytest.mark.parametrize("cell", ["about 5", "#DIV/0!", '"1,234.5"', "(4)", "５", "0x10"])  # noqa: RUF001
def test_one_invalid_cell(read, write_file, limit_block_size, cell):
    limit_block_size(1000)
    with pytest.raises(InputError, match=r"line 2002: .* in column 'x' is not a plain number"):
        read(write_late_cells(write_file, 1, [cell, 3]), "table")
    with pytest.raises(InputError, match=r"line 3: .* in column 'x' is not a plain number"):
        read(write_file(f"x,y\n1,1\n{cell},1\n"), "table")


def test_invalid_cell_in_its_own_block(read, write_file):
    with pytest.raises(InputError, match=r"2\.csv, line 2: 'Total' in column 'x'"):
        read(
            [write_file("x,y\n1,1\n2,1\n", "1.csv"), write_file("x,y\nTotal,2\n", "2.csv")], "table"
        )


def test_files_with_the_same_header(read, write_file):
    texts = ["x,y\n1,a\n", 'x,y\n2, "b,c"\n', "x,y\n-,-\n3,d\n4,e\n", "x,y\n"]
    result = read([write_file(text, f"{number}.csv") for number, text in enumerate(texts)], "table")
    assert result.columns == {"x": [1, 2, 3, 4], "y": ["a", "b,c", "d", "e"]}


def test_options_resolve_an_invalid_cell(read, write_file):
    path = write_file("x,y\n1,1\nunknown,-999\n")
    assert read(path, "table", missing=["unknown", -999]).columns == {
        "x": [1, None],
        "y": [1, None],
    }
    assert read(path, "table", categorical="x", ignore="y").columns == {"x": ["1", "unknown"]}


def test_comma_that_may_separate_thousands(read, write_file):
    path = write_file("x;y\n1,234;1\n5;2\n")
    with pytest.raises(InputError, match="may be a decimal mark"):
        read(path, "table")
    assert read(path, "table", decimal=".").columns["x"] == [1234, 5]
    assert read(path, "table", decimal=",").columns["x"] == [1.234, 5]


@pytest.mark.parametrize(
    ("text", "kind", "message"),
    [
        ('x,y\n1,"a\nb"\n2,a\n3\n', "table", "line 5: the label 'y' is missing"),
        ("x,y\n1,a\n\n2, \n", "table", "line 4: the label 'y' is missing"),
        ("x,x,y\n1,2,a\n", "table", "2 columns called 'x'"),
        ("x,z\n1,a\n", "table", "no column 'y'"),
        ("x,y\n1,2,3\n2,3,4\n", "table", "line 1: 2 fields, but the lines below have 3"),
        ("x,y\n", "table", "has no rows"),
        ("x,y\n01/02/2024,a\n", "table", "dates in column 'x' fit several formats"),
        ("x,y\n2024-01-01,a\n2024-02-30,a\n", "table", "line 3: '2024-02-30'"),
        ("x,y\n1,a\nNA,a\n", "matrix", "line 3: column 'x' is missing"),
        ("x,y\nred,a\n", "matrix", r"holds 'red'.*ignore=\['x'\]"),
    ],
)
def test_invalid_input(read, write_file, text, kind, message):
    with pytest.raises(InputError, match=message):
        read(write_file(text), kind, label="y")


@pytest.mark.parametrize("size", [7, 16, 61])
def test_quoted_line_breaks_across_blocks(read, write_file, limit_block_size, size):
    limit_block_size(size)
    notes = [f'a\n{row},"b"\n\nc' for row in range(40)]
    quoted = (note.replace('"', '""') for note in notes)
    path = write_file("n,c\r\n" + "".join(f'{row},"{note}"\r\n' for row, note in enumerate(quoted)))
    assert read(path, "table").columns == {"n": [*range(40)], "c": notes}


def test_files_are_matched_by_name(read, write_file):
    first = write_file("a,b\n1,x\n", "1.csv")
    result = read([first, write_file("B;A\ny;2.5\n", "2.csv")], "table")
    assert result.columns == {"a": [1, 2.5], "b": ["x", "y"]}
    with pytest.raises(InputError, match=r"3\.csv has the columns 'a', 'c'"):
        read([first, write_file("a,c\n1,x\n", "3.csv")], "table")


def test_expected_columns_of_text(read, write_file):
    expects = read(
        {"k": [1, 2], "b": [True, False], "x": [0.5, 1]}, "table", categorical="k"
    ).schema
    result = read(write_file("X,b,k\n3,TRUE,2.0\n"), "table", expects)
    assert result.columns == {"k": [2], "b": [True], "x": [3]}
    numbered = read(write_file("a,1,2\nb,3,4\n"), "table", label=1).schema
    for text in "c,5,6\n", "5,6\n":
        assert read(write_file(text), "table", numbered).columns == {"2": [5], "3": [6]}


def test_options_for_the_first_input_do_not_affect_the_second(write_file):
    options, first = {"ignore": "id", "delimiter": ";"}, write_file("id;x\n1;2\n", "first.csv")
    for second in [[5]], {"x": [5]}, write_file("5\n"):
        result = freeride.run("knn", first, queries=second, k=1, **options)
        assert result.distances.tolist() == [[3]]


def write_stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, 2)


def write_sheet(table, path):
    book = openpyxl.Workbook()
    for row in [["Title"], [], table.column_names, *(row.values() for row in table.to_pylist())]:
        book.active.append(list(row))
    book.create_sheet("Empty")
    book.save(path)


WRITERS = {
    "parquet": lambda table, path: pq.write_table(table, path, row_group_size=2),
    "arrow": lambda table, path: pa.feather.write_feather(table, path, chunksize=2),
    "arrows": write_stream,
    "jsonl": lambda table, path: path.write_text("\n".join(map(json.dumps, table.to_pylist()))),
    "xlsx": write_sheet,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_containers(read, write_file, tmp_path, limit_block_size, suffix):
    limit_block_size()
    WRITERS[suffix](
        pa.table({**EXPECTED_COLUMNS, "y": [2, 10, 2]}), path := tmp_path / f"x.{suffix}"
    )
    for source in path, write_file(gzip.compress(path.read_bytes()), "unnamed"):
        result = read(source, "table", label="y", chunk_rows=2)
        assert (result.columns, result.labels) == (EXPECTED_COLUMNS, [2, 10, 2])
    with pytest.raises(InputError, match=f"cut.{suffix}"):
        read(write_file(path.read_bytes()[:-20], f"cut.{suffix}"), "table")


@pytest.mark.parametrize("suffix", ["csv", *WRITERS])
def test_reading_leaves_no_reference_cycle(read, tmp_path, suffix):
    WRITERS.get(suffix, pa.csv.write_csv)(
        pa.table(EXPECTED_COLUMNS), path := tmp_path / f"x.{suffix}"
    )
    gc.freeze()
    gc.disable()
    try:
        read(path, "table")
        assert not any(isinstance(each, ReadContext) for each in gc.get_objects())
    finally:
        gc.enable()
        gc.unfreeze()


@pytest.mark.parametrize("group_rows", [12_000, 30_000])
def test_parquet_text_that_stays_dictionary_encoded(read, tmp_path, group_rows):
    words = [None if row % 7 == 0 else f"w{row // 5000}" for row in range(24_000)]
    table = pa.table({"word": words, "lists": [[word, "x"] for word in words]})
    pq.write_table(table, path := tmp_path / "x.parquet", row_group_size=group_rows)
    assert read(path, "table", ignore="lists").columns == {"word": words}
    assert read(path).baskets == [[word, "x"] if word else ["x"] for word in words]


@pytest.mark.parametrize("write", [pa.ipc.new_file, pa.ipc.new_stream])
def test_arrow_batch_beyond_the_budget(read, tmp_path, monkeypatch, write):
    monkeypatch.setattr("freeride.data.readers.arrow_reader.MAX_UNMAPPED_BYTES", 0)
    table = pa.table({"x": np.arange(100_000.0), "c": ["a", "b"] * 50_000})
    with write(path := tmp_path / "x.arrow", table.schema) as writer:
        writer.write_table(table)
    assert read(path, "table", memory="1MB", chunk_rows=30_000).columns == table.to_pydict()


@pytest.mark.parametrize(
    ("valid", "invalid"),
    [(np.int32(300).tobytes(), np.int32(10**9).tobytes()), (b"zzz", b"z\xffz")],
)
def test_corrupt_arrow_text(read, write_file, valid, invalid):
    table = pa.table({"c": ["a"] * 400 + ["zzz"]})
    pa.feather.write_feather(table, stream := io.BytesIO(), "uncompressed")
    with pytest.raises(InputError, match=r"corrupt|not UTF-8"):
        read(write_file(stream.getvalue().replace(valid, invalid), "x.arrow"), "table")


def test_sheets(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["a"])
    other = book.create_sheet("Days")
    other.append(["day"]), other.append([datetime.date(2024, 1, 31)])
    book.save(path := tmp_path / "x.xlsx")
    with pytest.raises(InputError, match="'Sheet', 'Days'"):
        read(path, "table")
    assert read(path, "table", sheet="days").columns == {"day": ["2024-01-31"]}


@pytest.mark.parametrize(
    ("last", "message"), [('{"a": 1, "b": 2}', "field 'b'"), ('{"a": }', "JSON parse error")]
)
def test_bad_json_lines(read, write_file, last, message):
    with pytest.raises(InputError, match=f"line 10001: .*{message}"):
        read(write_file('{"a": 1}\n' * 10_000 + last, "x.jsonl"), "table")


def serialize_npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


@pytest.mark.parametrize("order", "CF")
def test_npy(read, write_file, order):
    array = np.arange(12, dtype="f4").reshape(4, 3).copy(order)
    paths = [
        write_file(serialize_npy(array), "1.npy"),
        write_file(serialize_npy(array[:1]), "2.npy"),
    ]
    assert read(paths, "matrix", chunk_rows=3).values.tolist() == [*array.tolist(), [0, 1, 2]]
    assert read(paths[0], "table", label=3).labels == [2, 5, 8, 11]
    with pytest.raises(InputError, match="truncated"):
        read(write_file(serialize_npy(array)[:-1], "3.npy"), "matrix")
    with pytest.raises(InputError, match="pickled"):
        read(write_file(serialize_npy(array.astype(object)), "4.npy"), "matrix")


@pytest.mark.parametrize("suffix", ["parquet", "npy"])
def test_read_again_and_not_spilled(read, tmp_path, suffix):
    values, path = np.arange(300_000.0), tmp_path / f"x.{suffix}"

    def write():
        if suffix == "npy":
            return np.save(path, values)
        return pq.write_table(pa.table({"1": values}), path, row_group_size=100_000)

    write()
    with_default_budget, with_small_budget = (
        read(path, "matrix"),
        read(path, "matrix", memory="1MB"),
    )
    assert (with_small_budget.values.ravel() == values).all()
    assert with_small_budget.stats.bytes_read > 1.5 * with_default_budget.stats.bytes_read
    # Only what this test's own plugin keeps may have gone to scratch.
    assert with_small_budget.stats.bytes_spilled < 1.1 * values.nbytes
    with pytest.raises(InputError, match="changed while"):
        read(path, "matrix", memory="1MB", between_passes=write)


@pytest.mark.parametrize(
    ("cells", "kind"),
    [("2024-01-01 2024-01-02 2024-01-03", "D"), ("10:15 10:30 10:45", "float64")],
)
def test_column_that_begins_blank(read, write_file, cells, kind):
    text = "x,y\n" + ",é\n,e\u0301\n" * 100 + "".join(f"{cell},a\n" for cell in cells.split())
    result = read(write_file(text), "table")
    assert result.types == [kind, "category"]
    assert "accents in 1 label" in result.note
    assert "found 200 missing values" in result.note


def test_invalid_cell_above_many_missing_values(read, write_file):
    text = "x,y\nabc,1\n" + ",1\n" * 200 + "".join(f"{number},1\n" for number in range(500))
    with pytest.raises(InputError, match="line 2: 'abc' in column 'x' is not a plain number"):
        read(write_file(text), "table")


def test_decimal_mark_after_the_sample(read, write_file):
    first_lines = "x;y\n" + "1;1\n" * 200
    for cell in "1,5", "1.5":
        assert read(write_file(f"{first_lines}{cell};1\n"), "table").columns["x"][-2:] == [1, 1.5]
    for cell in "1,234", "1.234":
        with pytest.raises(InputError, match="may be a decimal mark"):
            read(write_file(f"{first_lines}{cell};1\n"), "table")


def test_dates_in_json(read, write_file):
    path = write_file('{"d": "2024-01-31", "n": "7"}\n{"d": null, "n": "8"}\n', "rows.jsonl")
    assert read(path, "table").types == ["D", "category"]


def test_stray_quotes_merge_no_rows(read, write_file):
    with pytest.raises(InputError, match="line 3: a quote opens, and closes only within a field"):
        read(write_file('x,y\n0,"z"\n1,"a\n1,b\n2,"c\n2,d\n'), "table")
    result = read(write_file('x,y\n1,5" nail\n2,"a\n""b"""\n3,"c" d\n'), "table")
    assert result.columns["y"] == ['5" nail', 'a\n"b"', "c d"]


@pytest.mark.parametrize("value", ["007", True, datetime.date(2024, 1, 31), datetime.time(9), 1.5])
def test_first_file_with_nulls_alone(read, tmp_path, value):
    for number, cell in enumerate([None, value]):
        pq.write_table(pa.table({"x": [cell]}), tmp_path / f"{number}.parquet")
    assert read(tmp_path, "table").columns == read({"x": [None, value]}, "table").columns


def test_json_dates_below_nulls(read, write_file):
    path = write_file('{"d": null}\n' * 5000 + '{"d": "2024-01-31"}\n', "rows.jsonl")
    assert read(path, "table").types == ["D"]


def test_decimal_option_keeps_the_numbers_of_a_sheet(read, tmp_path):
    book = openpyxl.Workbook()
    for cell in "x", 1.234, "2,5":
        book.active.append([cell])
    book.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx", "table", decimal=",").columns == {"x": [1.234, 2.5]}


def test_label_column_of_long_floats(read):
    result = read(np.longdouble([[0.5, 1], [1.5, 0]]), "table", label="2")
    assert (result.columns, result.labels) == ({"1": [0.5, 1.5]}, [1, 0])


@pytest.mark.parametrize("text", ["x,y\n1,1\n,\n9,2\n", 'x\n1\n""\n9\n', "x\n1\n\n9\n"])
def test_empty_rows_among_new_rows_give_a_warning(read, write_file, text):
    with pytest.warns(DataWarning, match="Skipped 1 empty row"):
        result = read(write_file(text), "table", expects=(Column("x", "number", "int64"),))
    assert result.columns == {"x": [1, 9]}
