"""XML formatting for the PMML exports. They write line by line, so nesting depth is unlimited."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from xml.sax.saxutils import quoteattr

from freeride import UsageError, __version__

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def generate_document(fields: Sequence[str], model: Iterable[str]) -> Iterator[str]:
    """Yield the lines of a file with the `DataField` elements `fields` and the lines `model`."""
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield format_start_tag("PMML", xmlns="http://www.dmg.org/PMML-4_4", version="4.4")
    yield format_element(
        "Header", format_element("Application", name="freeride", version=__version__)
    )
    yield format_start_tag("DataDictionary", numberOfFields=len(fields))
    yield from fields
    yield "</DataDictionary>"
    yield from model
    yield "</PMML>"


def format_start_tag(tag: str, /, **attributes: Any) -> str:
    pairs = (f" {name}={quoteattr(_format_value(value))}" for name, value in attributes.items())
    return f"<{tag}{''.join(pairs)}>"


def format_element(tag: str, /, *children: str, **attributes: Any) -> str:
    start_tag = format_start_tag(tag, **attributes)
    return f"{start_tag}{''.join(children)}</{tag}>" if children else f"{start_tag[:-1]}/>"


def infer_data_type(values: Sequence[Any]) -> str:
    """Return the type of the categories `values`. Scorers have only 32-bit integers."""
    if all(isinstance(value, bool) for value in values):
        return "boolean" if values else "string"
    if all(isinstance(value, int) for value in values):
        return "integer" if all(-(2**31) <= value < 2**31 for value in values) else "string"
    return "double" if all(isinstance(value, float) for value in values) else "string"


def _format_value(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and math.isinf(value):
        return "INF" if value > 0 else "-INF"
    if _NOT_XML.search(text := str(value)):
        raise UsageError(f"PMML cannot hold {text!r}: XML has no way to write that character.")
    return text
