"""Cell values of an xlsx worksheet, corrected where openpyxl would lose or garble them."""

import re
from collections.abc import Iterator
from typing import IO, Any

from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import get_column_letter
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

from freeride.errors import InputError


class WorkbookReader(ExcelReader):
    """Loads the workbook in `stream`, which messages call `name`."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        super().__init__(stream, read_only=True, data_only=True, keep_links=False)
        self.read()
        self.name = name
        workbook_xml = self.archive.read(self.parser.workbook_part_name)
        #: XlsxWriter stores 0 for every formula, and asks Excel to calculate on loading.
        self.has_placeholders = bool(re.search(rb'fullCalcOnLoad="(1|true)"', workbook_xml))

    def read_strings(self) -> None:
        """Keep `_x005F_`, which openpyxl removes, so that each escape is decoded only once."""
        if (part := self.package.find(SHARED_STRINGS)) is None:
            return
        with self.archive.open(part.PartName[1:]) as source:
            for _, node in iterparse(source):
                if node.tag == f"{{{SHEET_MAIN_NS}}}si":
                    self.shared_strings.append(Text.from_tree(node).content)
                    node.clear()


class CellParser(WorkSheetParser):
    """Reads one worksheet. Error values such as `#REF!` are None, and `error_count` counts them."""

    def __init__(self, reader: WorkbookReader, sheet: Any) -> None:
        book = reader.wb
        super().__init__(
            None,
            reader.shared_strings,
            data_only=True,
            epoch=book.epoch,
            date_formats=book._date_formats,
            timedelta_formats=book._timedelta_formats,
        )
        self._reader, self._sheet, self.error_count = reader, sheet, 0

    def iterate_rows(self) -> Iterator[list[Any]]:
        """Yield the values of every row from the first, ignoring the recorded dimensions."""
        next_number = 1
        with self._sheet._get_source() as self.source:
            for number, cells in self.parse():
                yield from ([] for _ in range(next_number, number))
                row = [None] * max((cell["column"] for cell in cells), default=0)
                for cell in cells:
                    row[cell["column"] - 1] = cell["value"]
                yield row
                next_number = number + 1

    def parse_cell(self, element: Any) -> dict[str, Any]:
        cell: dict[str, Any] = super().parse_cell(element)
        value = cell["value"]
        if cell["data_type"] == "e":
            cell["value"] = None
            self.error_count += 1
        elif type(value) is str and "_x" in value:
            # A character beyond U+FFFF is escaped as a surrogate pair.
            code_units = unescape(value).encode("utf-16", "surrogatepass")
            cell["value"] = code_units.decode("utf-16", "replace")
        elif not value and cell["data_type"] == "n" and element.find(FORMULA_TAG) is not None:
            self._check_formula_value(cell)
        return cell

    def _check_formula_value(self, cell: dict[str, Any]) -> None:
        if cell["value"] is None or self._reader.has_placeholders:
            raise InputError(
                f"{self._reader.name}, cell {get_column_letter(cell['column'])}{cell['row']}: the "
                "formula has no saved value. Recalculate and save it in a spreadsheet program."
            )
