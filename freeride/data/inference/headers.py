"""Decides whether the first rows of a text file are a title, a header or data.

`infer_header_layout` decides for a table. A file with a basket on each line has no header, so
`reject_basket_header` and `TitleCandidate` only stop the run if its first line looks like one.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse, islice, pairwise, takewhile, zip_longest

from freeride.data.column_names import create_positional_names, normalize_column_name
from freeride.data.inference.text_sample import (
    MAX_TITLE_ROWS,
    MIN_EVIDENCE_ROWS,
    PREFIXED_ID,
    RecordSample,
    Row,
    TextHead,
    are_all_integers,
    find_modal_width,
    has_leading_ids,
    measure_used_width,
)
from freeride.data.limits import MAX_COLUMNS
from freeride.data.messages import format_list
from freeride.data.parsing import cells
from freeride.data.request import InputOptions, Request
from freeride.errors import InputError
from freeride.wording import counted

#: For each column: its first cell, and the distinct cells below it in order.
type _Columns = list[tuple[str, dict[str, None]]]

_DASH_LINE = re.compile(rb"\W*-\W*$", re.MULTILINE)
_TITLE_WORD = re.compile(
    r"\b(reports?|export(ed)?|sales|data(set)?|transactions|baskets|orders|purchases|items|products"
    r"|generated|title)\b|:$|: ",
    re.IGNORECASE,
)
#: Integers above fractions may be a header in a file with at least this many rows.
_MIN_ROWS_FOR_NUMERIC_HEADER = 6
#: A column has low cardinality with at most this many values, each in so many rows on average.
_MAX_LOW_CARDINALITY, _MIN_ROWS_PER_VALUE = 10, 4
#: Baskets are padded if at least this fraction has the field count of the first.
_MIN_PADDED_FRACTION = 0.9
#: Items that occur once are rare if there is at most one for this many baskets.
_BASKETS_PER_SINGLETON = 100


@dataclass(frozen=True)
class HeaderLayout:
    """Where the header and the data of a table are among the rows of `sample`."""

    sample: RecordSample
    width: int
    #: The number of rows above the header, or above the data if there is none.
    title_count: int
    has_header: bool

    @property
    def header(self) -> Row | None:
        if not self.has_header:
            return None
        return list(map(cells.normalize_text, self._resize(self.sample.rows[self.title_count])))

    @property
    def has_dash_row(self) -> bool:
        """Whether dashes follow the header, as a horizontal rule or for absent units."""
        body = self.sample.rows[self.title_count + 1 :]
        if not self.has_header or len(body) < 2 or set("".join(body[0])) != {"-"}:
            return False
        dashes = list(filter(None, body[0]))
        spans_columns = len(dashes) > 1 or all(body[0])
        return spans_columns and not any(dashes[0] in row for row in body[1:])

    @property
    def first_data_index(self) -> int:
        return self.title_count + self.has_header + self.has_dash_row

    @property
    def body(self) -> list[Row]:
        return list(map(self._resize, self.sample.rows[self.first_data_index :]))

    def is_valid_for(self, other: TextHead) -> bool:
        """Return whether `other` has the same bytes up to the data, and no dashes after them."""
        head = self.sample.head
        prefix = head.text[: self.sample.offsets[self.first_data_index] - head.offset]
        is_same = other.offset == head.offset and other.text.startswith(prefix)
        is_same = is_same and prefix.endswith(b"\n")
        return self.has_header and is_same and not _DASH_LINE.match(other.text, len(prefix))

    def _resize(self, row: Row) -> Row:
        missing_count = self.width - len(row)
        return row[: self.width] + [""] * missing_count if missing_count else row


def infer_header_layout(
    request: Request, sample: RecordSample, requested_names: Sequence[str] = ()
) -> HeaderLayout:
    """Locate the header. A row that holds all non-numeric `requested_names` is the header."""
    options = request.options
    sample = _insert_row_name_column(options, sample)
    rows = sample.rows
    width, _ = find_modal_width([len(row) for row in rows])
    width = max(width, _measure_wide_header(options, rows, width))
    if width > MAX_COLUMNS:
        raise InputError(f"{sample.head.name} has {width:,} columns; the limit is {MAX_COLUMNS:,}.")
    used_width = max((measure_used_width(row) for row in rows if len(row) == width), default=0)
    top_rows = rows[: MAX_TITLE_ROWS if options.skip_rows is None else 1]
    keys = {normalize_column_name(name) for name in requested_names if not name.isdecimal()}
    if keys and not options.no_header:
        for index, row in enumerate(top_rows):
            if len(row) >= used_width and keys <= set(map(normalize_column_name, row)):
                return HeaderLayout(sample, width, index, True)
    start = 0
    while start < len(top_rows) - 1 and (
        len(rows[start]) < used_width and _is_title(rows[start], used_width)
    ):
        start += 1
    is_list_column = request.kind == "baskets" and width == 1 and set(rows[0][0]) & set(",;|[")
    if options.no_header or not rows or (is_list_column and not options.header):
        return HeaderLayout(sample, width, start, False)
    # A spreadsheet pads its titles to the full width. Only a header below tells them from data.
    candidates = range(start, len(top_rows))
    index = next((index for index in candidates if not _is_title(rows[index], used_width)), start)
    if index > start and all(rows[index][1:used_width]) and _is_header(rows[index:]):
        return HeaderLayout(sample, width, index, True)
    if len(rows[start]) < used_width or measure_used_width(rows[start]) > width:
        raise _create_width_error(request, sample, start, width)
    has_header = (
        options.header
        or _has_model_names(request, rows[start])
        or _is_header(rows[start:], are_columns_numbered=bool(requested_names) and not keys)
        or (request.kind == "baskets" and _is_onehot_header(rows[start:]))
    )
    if start and not has_header and 1 < len(rows[start - 1]) == used_width - 1:
        raise _create_width_error(request, sample, start - 1, width)  # A header may lack a name.
    is_table = request.kind != "baskets" or options.layout == "table"
    if is_table and not has_header and _can_be_numeric_header(rows[start:]):
        raise request.create_ambiguity_error(
            f"{sample.head.name}, line {sample.line_numbers[start]} ({format_list(rows[start])}) "
            "may be a header or a row of data",
            [("it is a header", {"header": None}), ("it is data", {"no_header": None})],
        )
    return HeaderLayout(sample, width, start, has_header)


def parse_numeric_row(line: bytes) -> tuple[str, ...] | None:
    """Return the fields of a skipped `line` if all are numbers, so that it may be data."""
    fields = tuple(re.findall(r'[^\s,;|"]+', line.decode("utf-8-sig", "replace")))
    return fields if all(map(cells.is_number, fields)) else None


def _insert_row_name_column(options: InputOptions, sample: RecordSample) -> RecordSample:
    """Insert an empty name into a header that omits the row names, as R's write.table does."""
    if options.no_header or len(sample.rows) < 2:
        return sample
    header, *body = sample.rows
    row_names = [row[0] for row in body]
    if not all(header) or any(len(row) != len(header) + 1 for row in body):
        return sample
    if not any(row[-1] for row in body) or len(set(row_names)) < len(body):
        return sample
    if not options.header and any(map(cells.is_value, header)):
        return sample
    are_row_numbers = len(body) > 2 and row_names == create_positional_names(len(body))
    starts = [offset - sample.head.offset for offset in sample.offsets[:-1]]
    are_quoted = all(sample.head.text.startswith(b'"', start) for start in starts)
    # A title also has fewer fields than the table, but a header follows it.
    is_unambiguous = len(header) > 1 and (are_quoted or are_row_numbers)
    if (options.header or is_unambiguous) and not _has_names_above_values(body):
        return replace(sample, rows=[["", *header], *body])
    return sample


def _has_names_above_values(rows: list[Row]) -> bool:
    return any(
        not cells.is_value(name) and not cells.is_missing(name) and cells.are_mostly_values(values)
        for name, *values in zip_longest(*rows, fillvalue="")
    )


def _measure_wide_header(options: InputOptions, rows: list[Row], width: int) -> int:
    """Return the width of a header above rows that mostly omit trailing cells, or else 0."""
    header_width = max(map(len, rows), default=0)
    if header_width <= width or options.no_header:
        return 0
    index = next(index for index, row in enumerate(rows) if len(row) == header_width)
    header, *body = rows[index:]
    if not all(header) or not all(_is_title(row, width) for row in rows[:index]):
        return 0
    # Otherwise it may be a title that contains delimiters.
    is_confirmed = any(len(row) == header_width for row in body) or (
        not index and not _is_header(body or [header])
    )
    return header_width if options.header or (is_confirmed and _is_header(rows[index:])) else 0


def _has_model_names(request: Request, row: Row) -> bool:
    """Return whether `row` holds the model's column names, which may be numbers such as years."""
    names = {column.name for column in request.expects or () if column.required}
    if not names or not names <= set(row):
        return False
    # Columns without a header are numbered from 1, and a row of data may hold those numbers.
    return not names <= set(create_positional_names(len(row) + 1))


def _can_be_numeric_header(rows: list[Row]) -> bool:
    """Return whether the first row holds distinct integers that are unlike the numbers below."""
    columns = [
        (name, list(filterfalse(cells.is_missing, values)))
        for name, *values in zip_longest(*rows, fillvalue="")
        if cells.is_number(name)
    ]
    names = [name for name, _ in columns]
    if len(rows) < 2 or len(set(names)) < len(names) or not all(map(str.isdecimal, names)):
        return False
    are_fractional = [
        2 * sum(cells.is_number(value) and not value.lstrip("-").isdecimal() for value in values)
        > len(values)
        for _, values in columns
    ]
    if names and all(map(cells.is_year, names)):
        has_years = [any(map(cells.is_year, values)) for _, values in columns]
        if not any(has_years) and (len(names) > 1 or (len(rows[0]) == 1 and all(are_fractional))):
            return True
    if names == list(map(str, range(len(rows[0])))):
        return any(are_fractional)
    if len(names) < 2 or not all(are_fractional):
        return False
    return len(rows) >= _MIN_ROWS_FOR_NUMERIC_HEADER or names == create_positional_names(len(names))


def _create_width_error(
    request: Request, sample: RecordSample, row_index: int, width: int
) -> InputError:
    line_number, field_count = sample.line_numbers[row_index], len(sample.rows[row_index])
    advice = f"If it is no part of the table, add {request.format_option('skip_rows', line_number)}"
    if request.kind == "baskets" and not request.options.basket:
        advice += f"; if each line is a basket, {request.format_option('layout', 'baskets')}"
    if not row_index and field_count == width - 1 and not request.options.header:
        option = request.format_option("header")
        advice += f"; if it is a header and rows begin with a row name, {option}"
    return InputError(
        f"{sample.head.name}, line {line_number}: {counted(field_count, 'field')}, but the lines "
        f"below have {width}. {advice}."
    )


def _is_title(row: Row, table_width: int) -> bool:
    if len(row) == table_width and not row[0] and all(row[1:]):
        return False  # A header whose first column holds row names or an index.
    texts = [cell for cell in row if cell]
    is_sparse = len(texts) < table_width and len(texts) <= max(table_width // 2, 2)
    return is_sparse and not cells.is_number(texts[0])


def _is_header(rows: list[Row], are_columns_numbered: bool = False) -> bool:
    """Return whether the first row is unlike the others.

    `are_columns_numbered` says that the user gave columns by position, which suggests no header.
    """
    transposed = islice(zip_longest(*rows, fillvalue=""), len(rows[0]))
    columns = [(name, dict.fromkeys(values)) for name, *values in transposed]
    typed_names = [name for name, values in columns if cells.are_mostly_values(values)]
    words = [name for name in typed_names if not (cells.is_value(name) or cells.is_missing(name))]
    if len(words) > 1 or (words and not _is_invalid_cell(typed_names, words[0])):
        return True
    if _is_zero_based_header(columns) or _is_year_header(columns):
        return True
    if any(map(cells.is_value, typed_names if rows[1:] else rows[0])):
        return False
    if are_columns_numbered:
        return _has_strong_header_evidence(columns, len(rows) - 1)
    recurring_count = sum(name in values for name, values in columns if name)
    return 2 * recurring_count < sum(map(bool, rows[0]))


def _has_strong_header_evidence(columns: _Columns, row_count: int) -> bool:
    """Return whether the first cells differ from their columns in more than being unique."""
    unique_names = [name for name, values in columns if name and name not in values]
    if sum(bool(cells.HEADER_WORD.fullmatch(name)) for name in unique_names) > 1:
        return True
    if row_count < 2 * MIN_EVIDENCE_ROWS or len(unique_names) < len(columns):
        return False
    max_cardinality = min(row_count // _MIN_ROWS_PER_VALUE, _MAX_LOW_CARDINALITY)
    return sum(len(values) <= max_cardinality for _, values in columns) > 1 or any(
        not re.search(r"\d", name) and all(re.search(r"\d", value) for value in values)
        for name, values in columns
    )


def _is_onehot_header(rows: list[Row]) -> bool:
    """Return whether the first row is distinct item numbers above flags, perhaps after an id."""
    names = rows[0]
    are_items = len(set(names)) == len(names) and sum(not cells.is_flag(n) for n in names) > 1
    body_cells = {cell for row in rows[1:] for cell in row[len(names) > 3 :]}
    return are_items and len(rows) > 2 and any(body_cells) and cells.are_flags(body_cells)


def _is_invalid_cell(row: Row, word: str) -> bool:
    """Return whether the one `word` in a `row` of numbers is an error, not a name beside years."""
    values = [cell for cell in row if cell != word and cells.is_value(cell)]
    return len(values) > 1 and not all(map(cells.is_year, values))


def _is_year_header(columns: _Columns) -> bool:
    """Return whether the names are like `country, 2019, 2020`, above values that are not years."""
    numeric_columns = [(name, values) for name, values in columns if cells.is_value(name)]
    names = [name for name, _ in numeric_columns]
    return (
        1 < len(names) < len(columns)
        and all(map(cells.is_year, names))
        and names in (sorted(set(names)), sorted(set(names), reverse=True))
        and not any(all(map(cells.is_year, values)) for _, values in numeric_columns)
    )


def _is_zero_based_header(columns: _Columns) -> bool:
    """Return whether the names are 0, 1, 2, ... as pandas writes them, above fractions or flags."""
    columns = columns[not columns[0][0] :]
    if len(columns) < 3 or any(name != str(index) for index, (name, _) in enumerate(columns)):
        return False
    body_cells = {value for _, values in columns for value in values}
    return bool(body_cells) and (all(map(cells.is_flag, body_cells)) or "." in "".join(body_cells))


def can_be_header(rows: list[Row]) -> bool:
    """Return whether the first row is complete, and none of its cells recurs."""
    body_cells = {cell for row in rows[1:] for cell in row}
    return len(rows) > 2 and all(rows[0]) and body_cells.isdisjoint(rows[0])


def is_enumeration(row: Row) -> bool:
    """Return whether `row` is like `Item 1, Item 2, Item 3`, perhaps after one other name."""
    matches = [re.fullmatch(r"(\D*)(\d{1,6})", cell) for cell in row]
    names = [(match[1], int(match[2])) for match in matches if match]
    are_consecutive = all(right == (left[0], left[1] + 1) for left, right in pairwise(names))
    return len(names) > 1 and all(matches[1:]) and names[0][1] <= 1 and are_consecutive


def reject_basket_header(request: Request, sample: RecordSample) -> None:
    """Stop if lines of baskets seem to begin with a title or with the names of their fields."""
    rows, options = sample.rows, request.options
    if options.no_header or options.skip_rows is not None or len(rows) < 2:
        return
    is_rectangular = all(len(row) == len(rows[0]) for row in rows)
    is_unique = {cell for row in rows[1:] for cell in row}.isdisjoint(rows[0][1:])
    is_header = is_unique and (
        (is_rectangular and is_enumeration(rows[0]) and not are_all_integers(rows))
        or (len(rows) > 2 and all(map(cells.HEADER_WORD.fullmatch, filter(None, rows[0]))))
        or (len(rows) > 2 * MIN_EVIDENCE_ROWS and _has_field_names(rows))
    )
    if row_count := 1 if is_header else _count_title_rows(sample):
        raise _create_first_line_error(request, sample, is_header, row_count)


def _create_first_line_error(
    request: Request, sample: RecordSample, is_header: bool, row_count: int
) -> InputError:
    noun = "a header" if is_header else "a title"
    first_cells = format_list(filter(None, sample.rows[0]), 3)
    return request.create_ambiguity_error(
        f"{sample.head.name} may begin with {noun} ({first_cells})",
        [
            (f"it is {noun}", {"skip_rows": sample.line_numbers[row_count - 1]}),
            ("every line is a basket", {"no_header": None}),
        ],
    )


def _has_field_names(rows: list[Row]) -> bool:
    """Return whether the first row looks like field names, above rows of any length."""
    names, body = rows[0], rows[1:]
    if measure_used_width(names) < 2:
        return False
    if is_enumeration(names) and (match := PREFIXED_ID.fullmatch(names[-1])):
        return not any(cell.startswith(match[1]) for row in body for cell in row[len(names) > 2 :])
    if any(name[:1].isdigit() or PREFIXED_ID.fullmatch(name) for name in names):
        return False
    return sum(map(bool, map(cells.HEADER_WORD.fullmatch, names))) > 1 or has_leading_ids(body)


def _count_title_rows(sample: RecordSample) -> int:
    """Count leading comments, words above numbers, or phrases above the only blank line."""
    rows, line_numbers = sample.rows, sample.line_numbers
    if rows[0][0].startswith("```"):
        return 1
    comments = [index for index, row in enumerate(rows) if row[0].startswith("# ")]
    if comments and comments[-1] == len(comments) - 1 < len(rows) // 2:
        return len(comments)
    if len(rows) < 5 * MIN_EVIDENCE_ROWS or rows[0][0][:1] in "@#%":
        return 0
    words = [index for index, row in enumerate(rows) if not are_all_integers([row])]
    if words and words[-1] == len(words) - 1 < MIN_EVIDENCE_ROWS and not rows[0][0].isdecimal():
        return len(words)
    breaks = [i for i in range(1, len(rows)) if line_numbers[i] > line_numbers[i - 1] + 1]
    if len(breaks) != 1 or (title_count := breaks[0]) > 2 * MIN_EVIDENCE_ROWS:
        return 0
    title_cells = {cell for row in rows[:title_count] for cell in row if cell}
    is_short = all(measure_used_width(row) <= 2 for row in rows[:title_count])
    is_unique = title_cells.isdisjoint(cell for row in rows[title_count:] for cell in row)
    return title_count if is_short and is_unique and any(" " in c for c in title_cells) else 0


@dataclass(frozen=True)
class ItemFrequencies:
    """What `TitleCandidate` needs to know about the whole input."""

    #: Returns the count of the most frequent item of a row.
    get_max_count: Callable[[Row], int]
    #: The number of items that occur once.
    singleton_count: int
    basket_count: int
    file_count: int


@dataclass(frozen=True)
class TitleCandidate:
    """First lines of baskets that only the item counts of the whole input can show to be a title.

    That needs items that never recur, and some other evidence: many valid files begin with a rare
    item.
    """

    sample: RecordSample
    #: The leading rows whose cells do not recur in `sample`.
    rows: list[Row]
    is_header: bool
    has_title_evidence: bool

    def reject_if_unique(self, request: Request, frequencies: ItemFrequencies) -> None:
        rows, get_max_count = self.sample.rows, frequencies.get_max_count
        # Each of several files may have the same title.
        titles = list(takewhile(lambda r: get_max_count(r) <= frequencies.file_count, self.rows))
        if not titles:
            return
        body_styles = {_get_style(cell) for row in rows[len(titles) :] for cell in row if cell}
        has_other_style = len(rows) >= 2 * MIN_EVIDENCE_ROWS and any(
            _get_style(cell) not in body_styles for cell in rows[0] if cell
        )
        singleton_count = frequencies.singleton_count - sum(map(measure_used_width, titles))
        is_outlier = (
            get_max_count(rows[0]) == 1
            and _BASKETS_PER_SINGLETON * (singleton_count + 1) <= frequencies.basket_count
            and not PREFIXED_ID.fullmatch(" ".join(filter(None, rows[0])))
        )
        if self.is_header or self.has_title_evidence or has_other_style or is_outlier:
            subtitles = list(takewhile(lambda row: _TITLE_WORD.search(" ".join(row)), titles[1:]))
            raise _create_first_line_error(request, self.sample, self.is_header, 1 + len(subtitles))


def find_title_candidate(options: InputOptions, sample: RecordSample) -> TitleCandidate | None:
    rows = sample.rows
    if options.no_header or options.skip_rows is not None or len(rows) < MIN_EVIDENCE_ROWS:
        return None
    counts = Counter(cell for row in rows for cell in set(row))
    unique_rows = list(takewhile(lambda row: all(counts[cell] == 1 for cell in row if cell), rows))
    text = " ".join(filter(None, rows[0]))
    if len(unique_rows) in (0, len(rows)) or text[0] in "@#%" or not re.search(r"[^\W\d]", text):
        return None
    is_padded = sum(len(row) == len(rows[0]) for row in rows) / len(rows) >= _MIN_PADDED_FRACTION
    is_header = is_padded and len(rows[0]) > 1 and all(rows[0])
    is_short = measure_used_width(rows[0]) <= 2 or sample.delimiter == " "
    is_only_padded_row = not rows[0][-1] and all(row[-1] for row in rows[1:])
    has_evidence = is_short and (is_only_padded_row or _TITLE_WORD.search(text) is not None)
    is_prose = is_short and len(text) > 3 and not text.islower()
    is_candidate = not options.layout if is_header else has_evidence or is_prose
    return TitleCandidate(sample, unique_rows, is_header, has_evidence) if is_candidate else None


def _get_style(cell: str) -> tuple[bool, ...]:
    return cell.islower(), cell.isupper(), " " in cell, any(map(str.isdecimal, cell))
