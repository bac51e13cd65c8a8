"""Predicates and parsers for the text of one cell."""

import json
import re
import unicodedata
from collections.abc import Collection, Iterable
from itertools import filterfalse, islice
from typing import Any

#: Markers of a missing number or date, in lower case. Among categories they are categories.
MISSING_MARKERS = frozenset(
    ["", "-", "--", ".", "?", "\\n", "#n/a", "<na>", "missing", "n.a.", "n/a", "na", "nan", "nat"]
) | {"none", "null"}
_FLAG_WORDS = {"0": False, "1": True, "false": False, "true": True, "no": False, "yes": True}
#: Too short to be evidence of a one-hot table, but valid in one.
FLAG_LETTERS = {"t": True, "x": True, "y": True, "f": False, "n": False}

#: With {0} for the decimal mark. Both `re` and pyarrow read these.
NUMBER = r"[-+]?(([0-9]+{0}?[0-9]*|{0}[0-9]+)([eE][-+]?[0-9]+)?|(?i:inf|infinity))"
INTEGER = r"[-+]?[0-9]+"
#: An integer with a leading zero. In a column of codes, 007 and 7 must stay distinct.
ZERO_PADDED_INTEGER = r"0[0-9]+"
DATE = (
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
    r"([T ][0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]+)?)?(Z| ?UTC|[-+][0-9:]+)?)?"
)
TIME = (
    r"(?P<hour>[01]?[0-9]|2[0-4]):(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9](?:\.[0-9]+)?))?"
    r" ?(?P<half>[AaPp][Mm])?"
)

NUMBER_PATTERN = re.compile(NUMBER.format("[.,]"))
#: An integer without a plus sign or a leading zero, within 64 bits.
CANONICAL_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_DATE = re.compile(DATE)
_FORMATTED_NUMBER = (
    r"[-+\u2212(]?[$€£¥]?\s?(\d{1,3}([.,'\s]\d{3})+|\d+)([.,]\d+)?[-)]?\s?[%$€£¥]?"
    r"|-?\d+([.,]\d+)? [^\W\d]{1,3}"
)
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_NON_ISO_DATE = (
    r"(\d{1,2}([./-])\d{1,2}\2(\d{2}|\d{4})|\d{4}[./]\d{1,2}[./]\d{1,2}"
    rf"|\d{{1,2}}[ -]([A-Za-z]{{3}}|{_MONTH})[ -]\d{{2,4}}|{_MONTH} \d{{1,2}}, \d{{4}})"
    r"( \d{1,2}:\d\d.*)?"
)
PADDING = "\0\t\n\v\f\r \x85\xa0\u2002\u2003\u2007\u2009\u200b\u202f\u3000\ufeff"
HEADER_WORD = re.compile(
    r"t?id|(item|product|basket|order|transaction)(s|\(s\))?([ _]?(id|list))?", re.IGNORECASE
)
_VALUE_SAMPLE_SIZE = 20
#: Words among values are errors up to this many, or up to one for that many distinct values.
_MAX_INVALID_WORDS, _VALUES_PER_INVALID_WORD = 3, 20


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING_MARKERS


def is_number(cell: str) -> bool:
    return NUMBER_PATTERN.fullmatch(cell) is not None


def has_leading_zero(cell: str) -> bool:
    return re.fullmatch(ZERO_PADDED_INTEGER, cell) is not None


def is_boolean(cell: str) -> bool:
    return cell.lower() in ("true", "false")


def parse_numbers(words: Iterable[str]) -> list[float]:
    return [float(word) for word in words if is_number(word) and "," not in word]


def is_date(cell: str) -> bool:
    return _DATE.fullmatch(cell) is not None


def is_time(cell: str) -> bool:
    """Return whether `cell` is a time of day, such as 09:30:15 or 9:30 PM."""
    return re.fullmatch(TIME, cell) is not None


def is_value(cell: str) -> bool:
    """Return whether `cell` is a number, a date or a time of day."""
    return is_number(cell) or is_date(cell) or (":" in cell and is_time(cell))


def is_year(cell: str) -> bool:
    return len(cell) == 4 and cell.isdecimal() and "1800" <= cell <= "2200"


def is_flag(cell: str) -> bool:
    return not cell or parse_flag(cell) is not None


def parse_flag(cell: str) -> bool | None:
    if (word := cell.lower()) not in _FLAG_WORDS and is_number(word):
        return {0.0: False, 1.0: True}.get(float(word.replace(",", ".")))
    return _FLAG_WORDS.get(word)


def are_mostly_values(cells: Collection[str]) -> bool:
    """Return whether at least two thirds of the first present `cells` satisfy `is_value`."""
    sample = list(islice(filterfalse(is_missing, cells), _VALUE_SAMPLE_SIZE))
    return bool(sample) and 3 * sum(map(is_value, sample)) >= 2 * len(sample)


def is_formatted_number(cell: str) -> bool:
    """Return whether `cell` is a number with digit groups, a currency, a unit or parentheses."""
    return re.fullmatch(_FORMATTED_NUMBER, cell) is not None


def is_non_iso_date(cell: str) -> bool:
    """Return whether `cell` looks like a date in a format other than ISO 8601."""
    return re.fullmatch(_NON_ISO_DATE, cell) is not None


def are_invalid_values(words: Collection[str], value_count: int) -> bool:
    """Return whether distinct `words` among `value_count` values are errors, not categories."""
    if all(map(is_non_iso_date, words)):
        return True
    if all(map(is_formatted_number, words)):
        units = {word.rpartition(" ")[2] for word in words if word[-1].isalpha()}
        return len(units) <= 1
    return len(words) <= max(
        min(_MAX_INVALID_WORDS, value_count), value_count // _VALUES_PER_INVALID_WORD
    )


def normalize_text(text: str) -> str:
    """Trim `text`, compose its accents (NFC), and replace no-break spaces and CRLF."""
    text = text.strip(PADDING).replace("\r\n", "\n").replace("\xa0", " ")
    return unicodedata.normalize("NFC", text)


def are_flags(values: Iterable[object]) -> bool:
    return all(value is None or value != value or is_flag(str(value)) for value in values)


def parse_json_numbers_as_text(text: str | bytes) -> Any:
    return json.loads(text, parse_int=str, parse_float=str, parse_constant=lambda word: None)
