"""Lists of lists of labels, as sequential patterns have them, in each output."""

import json

import openpyxl
import pyarrow as pa
import pytest

import freeride
from freeride import TableResult
from freeride.report.cells import encode_rows

PATTERNS = [
    [["bread", "milk"], ["beer"]],
    [["a>b", "c|d\\"], ['"x", y'], ["=>"]],
    [["=1+1"]],
    [],
    [[], ["beer"]],
]
CELLS = ["bread|milk > beer", r'a\>b|c\|d\\ > "x", y > =\>', "=1+1", "", " > beer"]


def create_result(patterns=PATTERNS):
    data_type = pa.list_(pa.list_(pa.dictionary(pa.int8(), pa.string())))
    table = pa.table({"sequence": pa.array([[["skipped"]], *patterns], data_type)})
    return TableResult(table.slice(1).append_column("count", [range(len(patterns))]))


@pytest.mark.parametrize(
    ("suffix", "expected"),
    [
        (
            ".csv",
            [
                "sequence,count",
                "bread|milk > beer,0",
                r'"a\>b|c\|d\\ > ""x"", y > =\>",1',
                "'=1+1,2",
                ",3",
                " > beer,4",
            ],
        ),
        (
            ".dat",
            [
                "bread milk > beer (0)",
                r'a\>b c|d\\ > "x",\ y > =\> (1)',
                "=1+1 (2)",
                " (3)",
                " > beer (4)",
            ],
        ),
    ],
)
def test_text_formats_separate_events(suffix, expected, tmp_path):
    create_result().save(path := tmp_path / f"patterns{suffix}")
    assert path.read_text().splitlines() == expected


def test_json_lines_nest_arrays(tmp_path):
    create_result().save(path := tmp_path / "patterns.jsonl")
    assert [json.loads(line)["sequence"] for line in path.read_text().splitlines()] == PATTERNS


def test_workbook_has_the_text_of_csv(tmp_path):
    create_result().save(path := tmp_path / "patterns.xlsx")
    cells = openpyxl.load_workbook(path).active["A"][1:]
    assert [cell.value or "" for cell in cells] == CELLS
    assert cells[2].data_type == "s"


@pytest.mark.parametrize("suffix", [".parquet", ".arrow"])
def test_columnar_formats_round_trip(suffix, tmp_path):
    create_result().save(path := tmp_path / f"patterns{suffix}")
    assert freeride.load(path).to_arrow()["sequence"].to_pylist() == PATTERNS


def test_displays_separate_events():
    result = create_result(PATTERNS[:1])
    assert "bread | milk > beer" in result.summary()
    assert "bread | milk &gt; beer" in result._repr_html_()
    encoded = encode_rows(result.top_rows(1))
    assert encoded["labels"] == ["bread", "milk", "beer"]
    assert encoded["columns"][0]["values"] == [[0, 1, 2]]
    assert encoded["columns"][0]["eventStarts"] == [[2]]
