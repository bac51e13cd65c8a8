"""Infers whether a text file has a basket on each line, and which of its fields are no items."""

import re
from collections import defaultdict
from itertools import pairwise

from freeride.data.inference.headers import can_be_header, is_enumeration
from freeride.data.inference.layouts import find_common_separator, get_requested_layout
from freeride.data.inference.text_sample import (
    MAX_TITLE_ROWS,
    MIN_EVIDENCE_ROWS,
    RecordSample,
    Row,
    TextHead,
    are_all_integers,
    are_bracketed,
    find_modal_width,
    has_leading_ids,
    measure_used_width,
)
from freeride.data.messages import quote
from freeride.data.parsing import cells
from freeride.data.request import Request
from freeride.errors import InputError

#: A ragged file is still a table if this fraction of its rows has the modal width.
_MIN_TABLE_FRACTION = 0.9
#: Cells are items if this fraction of the recurring values changes column, and fields if fewer
#: than that fraction do.
_MIN_ITEM_MOBILITY, _MAX_FIELD_MOBILITY = 0.5, 0.25
#: Among the first cells of baskets of words, at most this fraction is numbers, dates or times.
_MAX_VALUE_FRACTION, _MAX_INSPECTED_CELLS = 0.1, 1000
_MAX_ID_DIGITS = 19
_SPMF_HEADER = rb"(?m)^@(CONVERTED_FROM|ITEM=|FILETYPE)"
#: For each other SPMF format: a substring of every line, which is quick to test, and a pattern.
_OTHER_SPMF_FORMATS = {
    "sequences": (b"-2", rb".*(^|\s)-1\s+-2(\s+SUtility:\d+)?\s*"),
    "utilities": (b":", rb"\d+( +\d+)* *:[-\d.]+: *[-\d.]+( +[-\d.]+)*(:\d+)?\s*"),
}
_SPMF_SAMPLE_LINES, _SPMF_SAMPLE_BYTES = 20, 10_000


def is_basket_per_line(request: Request, sample: RecordSample) -> bool:
    """Return whether each line is a basket, by the options or because no table fits."""
    rows, options = sample.rows, request.options
    if request.basket_columns:
        return False
    layout = get_requested_layout(request, (cell for row in rows[:MAX_TITLE_ROWS] for cell in row))
    if layout or options.item:
        return layout == "baskets" and not options.item
    width, count = find_modal_width([len(row) for row in rows])
    if width == 1 and count == len(rows) and are_bracketed(rows[1:] or rows, "[]"):
        return not any(mark in row[0] for row in rows for mark in "'\",")
    if len(rows) > 2 and len(rows[0]) > 1 and _has_names_above_bits(rows):
        return False
    if count < 2 or width < 2:
        return width > 1 or count < len(rows) or not find_common_separator([r[0] for r in rows])
    start = next(index for index, row in enumerate(rows) if len(row) == width)
    table = rows[start:]
    is_onehot = _has_flag_columns(table) and count == len(table)
    if is_onehot and not (start and cells.are_flags(table[0])):
        return False
    if len({sum(map(bool, row)) for row in table}) > 1 and _are_mobile_words(rows):
        return True
    has_header = can_be_header(table)
    if sample.delimiter == " " and (not has_header or any(c[:1].isdigit() for c in table[0])):
        return width > 2 or count < max(len(rows), MIN_EVIDENCE_ROWS)
    if count < len(rows):
        # A title or a damaged line makes a table ragged, but only slightly.
        min_count = MIN_EVIDENCE_ROWS if has_header else 5 * MIN_EVIDENCE_ROWS
        if count < min_count or count / len(table) < _MIN_TABLE_FRACTION or start >= MAX_TITLE_ROWS:
            return True
    has_names = has_header and not is_enumeration(table[0]) and not are_all_integers(table)
    is_headerless = options.no_header or not has_names
    return _are_padded(table) and is_headerless and not _has_optional_columns(table)


def _measure_mobility(rows: list[Row]) -> float | None:
    """Return the fraction of recurring values that occur in several columns, or None if none recur.

    An item occurs in any column but once in a basket, so many rows with duplicates give 0.
    """
    columns_by_value = defaultdict[str, list[int]](list)
    for row in rows:
        for index, cell in enumerate(row):
            columns_by_value[cell].append(index)
    are_mobile = [
        len(set(indexes)) > 1 for cell, indexes in columns_by_value.items() if cell and indexes[1:]
    ]
    if not are_mobile:
        return None
    duplicate_count = sum(len(set(row) - {""}) < sum(map(bool, row)) for row in rows)
    return sum(are_mobile) / len(are_mobile) if 4 * duplicate_count <= len(rows) else 0


def _are_mobile_words(rows: list[Row]) -> bool:
    texts = [cell for row in rows for cell in row if cell][:_MAX_INSPECTED_CELLS]
    return (
        sum(map(cells.is_value, texts)) / len(texts) <= _MAX_VALUE_FRACTION
        and len(rows) >= MIN_EVIDENCE_ROWS
        and (_measure_mobility(rows) or 0) >= _MIN_ITEM_MOBILITY
    )


def _has_optional_columns(rows: list[Row]) -> bool:
    """Return whether values stay in their columns, of which the last few are empty together."""
    if len(rows) < MIN_EVIDENCE_ROWS or len(set(map(measure_used_width, rows))) > 2:
        return False
    varying_count = sum(len(set(column) - {""}) > 1 for column in zip(*rows, strict=True))
    mobility = _measure_mobility(rows)
    return varying_count > 1 and mobility is not None and mobility < _MAX_FIELD_MOBILITY


def _has_flag_columns(rows: list[Row]) -> bool:
    """Return whether the second half of `rows` holds only flags, perhaps after an id."""
    values = {cell for row in rows[len(rows) // 2 :] for cell in row[1:]}
    return cells.are_flags(values) and (any(values) or cells.are_flags(r[0] for r in rows[1:]))


def _has_names_above_bits(rows: list[Row]) -> bool:
    """Return whether `rows` are a one-hot table of 0 and 1, even if some are truncated."""
    has_names = not any(map(cells.is_number, rows[0]))
    return has_names and {cell for row in rows[1:] for cell in row} - {""} == {"0", "1"}


def _are_padded(rows: list[Row]) -> bool:
    """Return whether empty cells occur only at the ends of rows, and too often for a table."""
    widths = list(map(measure_used_width, rows))
    if len(set(widths)) < 2 or not all(all(row[: measure_used_width(row)]) for row in rows):
        return False
    widths = widths[widths.index(max(widths)) :]
    full_fraction = widths.count(widths[0]) / len(widths)
    return len(widths) < MIN_EVIDENCE_ROWS or full_fraction < _MIN_TABLE_FRACTION


def reject_leading_ids(request: Request, sample: RecordSample) -> None:
    rows = sample.rows
    if request.options.layout or request.options.ignore:
        return
    if _has_running_number(rows) or (len(rows) >= 2 * MIN_EVIDENCE_ROWS and has_leading_ids(rows)):
        raise request.create_ambiguity_error(
            f"Each line of {sample.head.name} begins with a number, date or id, "
            f"such as {quote(rows[0][0])}",
            [("it is no item", {"ignore": ["1"]}), ("it is an item", {"layout": "baskets"})],
        )


def _has_running_number(rows: list[Row]) -> bool:
    """Return whether the first fields ascend, which distinguishes ids from numeric items."""
    if len(rows) <= MIN_EVIDENCE_ROWS or all(measure_used_width(row) < 2 for row in rows):
        return False
    if not all(row[0].isdecimal() and len(row[0]) <= _MAX_ID_DIGITS for row in rows):
        return False
    deltas = {int(following[0]) - int(row[0]) for row, following in pairwise(rows)}
    # Ids that are not consecutive need more rows, because a few items can ascend by chance.
    return deltas == {1} or (min(deltas) > 0 and len(rows) >= 2 * MIN_EVIDENCE_ROWS)


def reject_bracketed_lines(request: Request, sample: RecordSample) -> None:
    """Stop at a list literal on each line, whose brackets and quotes would stay on the items."""
    rows = sample.rows
    for pair in () if request.options.layout else ("[]", "{}", "()"):
        if are_bracketed(rows[1:] or rows, pair) and any(pair[1] not in row[0] for row in rows[1:]):
            has_header = not are_bracketed(rows[:1], pair)
            column = {"item": rows[0][0]} if has_header else {"no_header": None, "item": "1"}
            as_lists = {"delimiter": "tab", **column, "item_separator": sample.delimiter}
            raise request.create_ambiguity_error(
                f"The lines of {sample.head.name} are enclosed in {pair}",
                [
                    ("each line is a list of items", as_lists),
                    ("the brackets are part of the items", {"layout": "baskets"}),
                ],
            )


def reject_other_spmf_formats(head: TextHead) -> None:
    lines = _get_spmf_data_lines(head)[:_SPMF_SAMPLE_LINES]
    for name, (substring, pattern) in _OTHER_SPMF_FORMATS.items():
        if lines and all(substring in line and re.fullmatch(pattern, line) for line in lines):
            raise InputError(f"{head.name} is an SPMF file of {name}, not of plain baskets.")


def has_spmf_comments(head: TextHead) -> bool:
    """Return whether space-separated lines that begin with @, # or % are comments."""
    text = b"".join(_get_spmf_data_lines(head))[:_SPMF_SAMPLE_BYTES]
    return b"".join(text.split()).isdigit() or re.search(_SPMF_HEADER, head.text) is not None


def _get_spmf_data_lines(head: TextHead) -> list[bytes]:
    return [line for line in head.text.splitlines() if line.strip() and line[0] not in b"@#%"]
