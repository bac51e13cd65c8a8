import datetime
import gc
import re
import warnings
import zipfile

import openpyxl
import pytest
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from freeride import DataWarning, InputError


@pytest.fixture
def write_sheet(tmp_path):
    """Save `rows` as xlsx, and apply `replacements` to the XML of every part."""

    def write(rows, replacements=()):
        book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
        for row in rows:
            book.active.append(row)
        book.save(path)
        with zipfile.ZipFile(path) as archive:
            parts = {name: archive.read(name).decode() for name in archive.namelist()}
        # openpyxl writes an empty element differently if lxml is installed.
        parts = {name: re.sub("<v></v>|<v/>", "<v />", xml) for name, xml in parts.items()}
        for old, new in replacements:
            assert any(old in xml for xml in parts.values())
            parts = {name: xml.replace(old, new) for name, xml in parts.items()}
        with zipfile.ZipFile(path, "w") as archive:
            for name, xml in parts.items():
                archive.writestr(name, xml)
        return path

    return write


@pytest.mark.parametrize("saved", ["<v />", "", "<v>0</v>"])
def test_formula_without_a_saved_value_is_an_error(read, write_sheet, saved):
    path = write_sheet([["x", "y"], [1, "=A2+1"]], [("<v />", saved)])
    with pytest.raises(InputError, match="cell B2: the formula has no saved value"):
        read(path, "table")


def test_calculated_formulas(read, write_sheet):
    replacements = [
        ("A2-1</f><v />", "A2-1</f><v>0</v>"),
        ('<c r="B3">', '<c r="B3" t="str">'),
        (' fullCalcOnLoad="1"', ""),
    ]
    path = write_sheet([["x", "y"], [1, "=A2-1"], [2, '=""'], [3, 4]], replacements)
    assert read(path, "table").columns == {"x": [1, 2, 3], "y": [0, None, 4]}


def test_escapes_are_decoded_once(read, write_sheet):
    texts = ["a_x000D_\nb", "c_x000D_", "_x005F_x0041_", "_xD83D__xDE00_"]
    path = write_sheet([["n", "text"], *enumerate(texts)])
    assert read(path, "table").columns["text"] == ["a\nb", "c", "_x0041_", "\U0001f600"]


def test_shared_strings_are_decoded_once(read, write_sheet):
    content_type = f'<Override PartName="/xl/strings.xml" ContentType="{SHARED_STRINGS}"/>'
    replacements = [
        ('t="inlineStr"><is><t>shared</t></is>', 't="s"><v>0</v>'),
        (
            '<Override PartName="/xl/styles.xml"',
            content_type + '<Override PartName="/xl/styles.xml"',
        ),
    ]
    path = write_sheet([["n", "text"], [1, "shared"]], replacements)
    with zipfile.ZipFile(path, "a") as archive:
        strings = "<si><t>_x005F_x0041_ _x0042_</t></si>"
        archive.writestr("xl/strings.xml", f'<sst xmlns="{SHEET_MAIN_NS}">{strings}</sst>')
    assert read(path, "table").columns["text"] == ["_x0041_ B"]


def test_durations_are_seconds(read, write_sheet):
    durations = datetime.timedelta(days=1, hours=2), datetime.timedelta(seconds=90.5)
    path = write_sheet([["wait"], *zip(durations, strict=True)])
    assert read(path, "table").columns == {"wait": [93_600, 90.5]}


def test_error_values_are_missing(read, write_sheet):
    path = write_sheet([["order", "item"], [1, "tea"], [1, "#REF!"], [2, "#DIV/0!"], [2, "jam"]])
    with pytest.warns(DataWarning, match="2 cells with an error value"):
        assert read(path, basket="order", item="item").baskets == [["tea"], ["jam"]]


def test_scratch_files_issue_no_resource_warning(read, write_sheet):
    path = write_sheet([["x"], [1]])
    gc.collect()
    with warnings.catch_warnings(record=True, action="always", category=ResourceWarning) as issued:
        assert read(path, "table").columns == {"x": [1]}
        gc.collect()
    assert [str(warning.message) for warning in issued] == []
