"""Parses lists that were written into one cell: JSON, Python, numpy, PostgreSQL, R and Spark."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any
lazy import ast

from freeride.data.parsing import cells

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*["]"""
_BRACKET_PAIRS = ("[]", "{}", "()")
_PYTHON_SET = re.compile(r"(?:frozen)?set\((.*)\)", re.DOTALL)
_R_VECTOR = re.compile(r"c(\(.*\))|(?:character|integer|numeric)\(0\)", re.DOTALL)
_LIST_ELEMENT = re.compile(rf"(u?(?:{_QUOTED})|[\w.+-]+)\s*+,?")
_PARSE_ERRORS = (ValueError, TypeError, SyntaxError, MemoryError, RecursionError)


def parse_list_literal(cell: str) -> list[str] | None:
    """Return the items of a JSON, Python or numpy list, or None if `cell` is none of those."""
    if not (cell.startswith("[") and cell.endswith("]")):
        return None
    for parse in cells.parse_json_numbers_as_text, _parse_python_list:
        try:
            items = parse(cell)
            if type(items) is list and all(type(x) in (str, int, float, type(None)) for x in items):
                texts = [str(item) for item in items if item is not None]
                "".join(texts).encode()  # Rejects an unpaired surrogate.
                return texts
        except _PARSE_ERRORS:
            pass
    return None


def _parse_python_list(cell: str) -> Any:
    # numpy prints no commas, and Python would concatenate the strings in `['a' 'b']`.
    return ast.literal_eval(_LIST_ELEMENT.sub(r"\1,", cell))


def has_bracketed_lists(sample: Iterable[object], separator: str) -> bool:
    """Return whether the brackets around the cells of `sample` delimit lists, not single items."""
    texts = [cell for cell in sample if type(cell) is str and not cells.is_missing(cell.strip())]
    contents = [content for content in map(_strip_brackets, texts) if content is not None]
    return 0 < len(contents) == len(texts) or any(separator in content for content in contents)


def split_bracketed_list(cell: str, separator: str) -> list[str]:
    """Return the items of a cell such as `{tea,bun}`, `[tea, bun]` or `('tea', 'bun')`."""
    content = _strip_brackets(cell)
    if content is None:
        return [] if cells.is_missing(cell.strip()) else cell.split(separator)
    has_quotes = "'" in content or '"' in content
    if has_quotes:
        tokens = _compile_tokenizer(separator).findall(content)
    else:
        tokens = [("", token) for token in content.split(separator)]
    unquoted = [token.strip() for _, token in tokens]
    nulls = {"NULL", "null"}
    # Python quotes every string, so among other unquoted words these two are items.
    if has_quotes or all(map(cells.is_number, {*unquoted} - {"None", "nan", ""})):
        nulls |= {"None", "nan"}
    return [
        _unquote(quoted) if quoted else token
        for (quoted, _), token in zip(tokens, unquoted, strict=True)
        if token not in nulls
    ]


def _strip_brackets(cell: str) -> str | None:
    """Return the text inside the one pair of brackets that encloses `cell`, or None."""
    cell = cell.strip()
    if python_set := _PYTHON_SET.fullmatch(cell):
        cell = python_set[1] or "{}"
    elif r_vector := _R_VECTOR.fullmatch(cell):
        cell = r_vector[1] or "()"
    pair, content = cell[:1] + cell[-1:], cell[1:-1]
    if pair not in _BRACKET_PAIRS:
        return None
    if pair[1] in content:
        # In `(new) tea,bun (large)`, the first bracket closes before the end.
        depth = 0
        for character in re.sub(_QUOTED, "", content):
            depth += (character == pair[0]) - (character == pair[1])
            if depth < 0:
                return None
    return content


@cache
def _compile_tokenizer(separator: str) -> re.Pattern[str]:
    """Return a pattern whose groups are a quoted and an unquoted item."""
    end = rf"(?:{re.escape(separator)}|\Z)"
    return re.compile(rf"\s*+(?:({_QUOTED})\s*?{end}|(.*?){end})", re.DOTALL)


def _unquote(token: str) -> str:
    if "\\" in token and (items := parse_list_literal(f"[{token}]")):
        return items[0]
    return token[1:-1]
