"""The first lines and records of a text file, and the patterns that their rows may show."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from freeride.data.limits import MAX_LINE_BYTES
from freeride.data.parsing import cells

#: The trimmed fields of one record.
type Row = list[str]

SAMPLE_ROWS = 100
#: A header must be among this many first rows.
MAX_TITLE_ROWS = 30
#: A regularity in fewer rows than this may be chance.
MIN_EVIDENCE_ROWS = 4
#: A prefix and a number, such as `T17`. The group is the prefix.
PREFIXED_ID = re.compile(r"([^\W\d]{1,12}[-_ #]?)\d+")


@dataclass(frozen=True)
class TextHead:
    """The first complete lines of a file, after the byte-order mark and any `skip_rows`."""

    name: str
    suffix: str
    text: bytes
    #: The byte offset and the line number at which `text` starts.
    offset: int
    line_number: int
    #: Whether `text` reaches the end of the file.
    is_complete: bool
    #: Set if `text` is a translation, whose delimiter is known.
    delimiter: str | None = None


@dataclass(frozen=True)
class RecordSample:
    """The first rows of `head` that are not blank."""

    head: TextHead
    delimiter: str
    rows: list[Row]
    #: The byte offset of each row, including blank lines before it, and the end of the last.
    offsets: list[int]
    line_numbers: list[int]


def iter_csv_rows(text: str, delimiter: str) -> Iterator[tuple[int, int, Row]]:
    """Yield the start line index, stop line index and untrimmed fields of each record."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_BYTES))
    text = text.replace("\t", " ") if delimiter == " " else text
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    start_line = 0
    for row in reader:
        if delimiter == " " and row and not row[-1]:
            row.pop()
        yield start_line, reader.line_num, row
        start_line = reader.line_num


def iter_nonblank_rows(text: str, delimiter: str) -> Iterator[tuple[int, int, Row]]:
    return (entry for entry in iter_csv_rows(text, delimiter) if not is_blank_row(entry[2]))


def is_blank_row(row: Row) -> bool:
    return not "".join(row).strip(cells.PADDING)


def measure_used_width(row: Row) -> int:
    """Return the number of fields up to the last one that is not empty."""
    return next((width for width in range(len(row), 0, -1) if row[width - 1]), 0)


def find_modal_width(widths: Sequence[int]) -> tuple[int, int]:
    """Return the most common field count among `widths`, and the number of rows that have it."""
    counts = Counter(widths)
    # A title has few fields, and in a short file it may take more lines than the data.
    if widths and counts[widths[-1]] > 1 and widths[-1] == max(widths):
        tail = widths[widths.index(widths[-1]) :]
        if len(tail) == counts[widths[-1]] and len(widths) <= MAX_TITLE_ROWS:
            return widths[-1], len(tail)
    return max(counts.items(), key=lambda entry: entry[::-1], default=(0, 0))


def are_all_integers(rows: list[Row]) -> bool:
    return all("".join(row).isdecimal() for row in rows)


def are_bracketed(rows: list[Row], bracket_pair: str) -> bool:
    return all(row[0][:1] + row[measure_used_width(row) - 1][-1:] == bracket_pair for row in rows)


def has_leading_ids(rows: list[Row]) -> bool:
    """Return whether each row is a number, a date or an id such as T17, and then named items."""
    if not all(measure_used_width(row) > 1 for row in rows):
        return False
    first_cells, second_cells = {row[0] for row in rows}, [row[1] for row in rows]
    if all(cells.is_value(cell) or cells.is_non_iso_date(cell) for cell in first_cells):
        return not cells.are_mostly_values(second_cells)
    prefixes = {match and match[1] for match in map(PREFIXED_ID.fullmatch, first_cells)}
    prefix = prefixes.pop()
    if prefixes or not prefix or len(first_cells) < 2 * MIN_EVIDENCE_ROWS:
        return False
    return not any(PREFIXED_ID.fullmatch(cell) and cell.startswith(prefix) for cell in second_cells)
