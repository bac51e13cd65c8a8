"""Workbook output, read back with other libraries."""

import sys
import tempfile
from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pytest
from openpyxl.utils.escape import unescape

import freeride
from freeride import TableResult, UsageError
from freeride.formats.batches import BatchSource

LABELS = ["=1+1", "{=A1}", "+3", "@x", "007", "1/2", "#N/A", "mailto:a@b", " é 茶 ", "<r>a</r>"]


def save_and_read_cells(result, tmp_path):
    result.save(tmp_path / "result.xlsx")
    return list(openpyxl.load_workbook(tmp_path / "result.xlsx").active.iter_rows())


def test_labels_stay_text(tmp_path):
    labels = [*LABELS, "a\0b", "_x0041_"]
    table = pa.table({"=name": labels, "list": [[label] for label in labels]})
    header, *rows = save_and_read_cells(TableResult(table), tmp_path)
    assert [cell.value for cell in header] == ["=name", "list"]
    assert [[unescape(cell.value) for cell in row] for row in rows] == [[x, x] for x in labels]
    cells = [cell for row in (header, *rows) for cell in row]
    assert {(cell.data_type, cell.number_format, cell.hyperlink) for cell in cells} == {
        ("s", "@", None)
    }


def test_rules_have_separated_items_and_numeric_measures(tmp_path):
    baskets = [["a|b", "c", "d"], ["c"]]
    rules = freeride.run("fpgrowth", baskets, min_count=1, target="rules", min_confidence=1)
    header, *rows = save_and_read_cells(rules, tmp_path)
    assert [cell.value for cell in header] == rules.to_arrow().column_names
    assert len(rows) == len(rules)
    assert [r"a\|b|c", "d", 1, 1, 1, 0.5, 1, 2] in [[cell.value for cell in row] for row in rows]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([10**15 - 1, 10**15 + 1, None], [10**15 - 1, str(10**15 + 1), None]),
        ([0.25, float("inf"), float("nan")], [0.25, "inf", None]),
        ([True, False], [True, False]),
        ([Decimal("1.5"), Decimal("1234567890123456.5")], [1.5, "1234567890123456.5"]),
        ([date(2020, 2, 29), date(1850, 1, 1)], [datetime(2020, 2, 29), "1850-01-01"]),
        ([datetime(2020, 1, 2, 3, 4, 5)], [datetime(2020, 1, 2, 3, 4, 5)]),
        ([datetime(2020, 1, 2, tzinfo=UTC)], ["2020-01-02 00:00:00+00:00"]),
        ([[["a"], ["b", "c"]]], ['[["a"], ["b", "c"]]']),
    ],
)
def test_values_that_excel_cannot_represent_become_text(tmp_path, values, expected):
    table = pa.table({"value": values, "index": range(len(values))})
    _, *rows = save_and_read_cells(TableResult(table), tmp_path)
    assert [row[0].value for row in rows] == expected


def test_clusters_and_neighbours_can_be_saved(tmp_path):
    points = pa.table({"x": [1.0, 3.0]})
    _, row = save_and_read_cells(freeride.run("kmeans", points, k=1), tmp_path)
    assert [cell.value for cell in row] == [0, 2, 2, 2]
    neighbours = freeride.run("knn", points, queries=points, k=1)
    assert len(save_and_read_cells(neighbours, tmp_path)) == len(neighbours) + 1


def test_an_empty_result_has_a_header(tmp_path):
    itemsets = freeride.run("fpgrowth", [["a"], ["b"]], min_count=2)
    (header,) = save_and_read_cells(itemsets, tmp_path)
    assert [cell.value for cell in header] == ["items", "count", "support"]


def test_too_many_rows_are_refused_before_they_are_read(tmp_path):
    def read_batches():
        yield pa.record_batch({"n": [1]})
        pytest.fail("The second batch was read.")

    with pytest.raises(UsageError, match=r"1,048,576 rows.* at most 1,048,575.*\.parquet"):
        TableResult(BatchSource(read_batches, 2**20)).save(tmp_path / "result.xlsx")
    assert not list(tmp_path.iterdir())


def test_an_overlong_cell_is_refused_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(UsageError, match="Row 3, column 1 exceeds the 32,767 characters"):
        TableResult(pa.table({"text": ["x" * 32_767, "x" * 32_768]})).save(tmp_path / "a.xlsx")
    assert not list(tmp_path.iterdir())


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "xlsxwriter", None)
    with pytest.raises(UsageError, match="pip install xlsxwriter"):
        TableResult(pa.table({"n": [1]})).save(tmp_path / "result.xlsx")
