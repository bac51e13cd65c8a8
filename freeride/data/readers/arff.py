"""Converts Weka's ARFF files to Arrow streams in scratch, with the declared column types."""

import codecs
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import batched
from typing import Any

import pyarrow as pa

from freeride.data.context import ReadContext
from freeride.data.limits import MAX_LINE_BYTES
from freeride.data.messages import quote
from freeride.data.readers.files import InputFile, create_scratch_file
from freeride.errors import InputError

BATCH_VALUES = 1 << 18
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
#: Commas and whitespace both separate tokens, and `%` starts a comment.
_TOKEN = re.compile(rf"{_QUOTED}|[{{}}]|%.*|[^\s,{{}}%]+")
_CONTROL_CHARACTERS = {"n": "\n", "r": "\r", "t": "\t"}
_DATE_DIRECTIVES = {"yyyy": "%Y", "yy": "%y", "MMM": "%b", "MM": "%m", "dd": "%d"}
_DATE_DIRECTIVES |= {"HH": "%H", "mm": "%M", "ss": "%S", "SSS": "%f", "'": ""}


@dataclass(frozen=True)
class _Attribute:
    name: str
    arrow_type: pa.DataType
    parse: Callable[[str], Any]
    #: The value in a sparse row that omits the attribute.
    default: Any = None


def convert_arff(context: ReadContext, file: InputFile) -> InputFile:
    lines = _Lines(file)
    rows = iter(lines)
    try:
        attributes = list(_parse_header(rows))
        schema = pa.schema([(attribute.name, attribute.arrow_type) for attribute in attributes])
        values = (_parse_row(tokens, attributes) for tokens in rows)
        with create_scratch_file(context) as output, pa.ipc.new_stream(output, schema) as writer:
            for batch in batched(values, BATCH_VALUES // len(attributes) + 1, strict=False):
                writer.write_batch(pa.record_batch(list(zip(*batch, strict=True)), schema=schema))
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{file.name}, line {lines.number}: invalid ARFF: {error}.") from None
    return InputFile.from_scratch_file(file.name, file.suffix, output, "arrow")


class _Lines:
    """Iterates over the tokens of each line that has any. `number` is the current line."""

    def __init__(self, file: InputFile) -> None:
        self._file, self.number = file, 0

    def __iter__(self) -> Iterator[list[str]]:
        with self._file.open() as stream:
            while line := stream.readline(MAX_LINE_BYTES):
                self.number += 1
                if len(line) == MAX_LINE_BYTES:
                    raise self._build_error(f"a line is longer than {MAX_LINE_BYTES >> 20} MB")
                # Comments are often in another encoding than UTF-8.
                text = line.removeprefix(codecs.BOM_UTF8).decode(errors="replace")
                tokens = [token for token in _TOKEN.findall(text) if token[0] != "%"]
                if "\ufffd" in text and any("\ufffd" in token for token in tokens):
                    raise self._build_error("this is not UTF-8 text; convert the file to UTF-8")
                if tokens:
                    yield tokens

    def _build_error(self, cause: str) -> InputError:
        return InputError(f"{self._file.name}, line {self.number}: {cause}.")


def _remove_quotes(token: str) -> str:
    if token[0] not in "'\"":
        return token
    if not re.fullmatch(_QUOTED, token):
        raise ValueError(f"the quote of {quote(token)} never closes")
    return re.sub(r"\\(.)", lambda match: _CONTROL_CHARACTERS.get(match[1], match[1]), token[1:-1])


def _parse_header(lines: Iterator[list[str]]) -> Iterator[_Attribute]:
    has_attributes = False
    for keyword, *tokens in lines:
        if keyword.lower() == "@data" and has_attributes:
            return
        if keyword.lower() == "@attribute" and len(tokens) > 1:
            has_attributes = True
            yield _parse_attribute(*map(_remove_quotes, tokens))
        elif keyword.lower() != "@relation":
            raise ValueError(f"expected @attribute NAME TYPE, not {quote(keyword)}")
    raise ValueError("there is no @data line")


def _parse_attribute(name: str, type_name: str, *arguments: str) -> _Attribute:
    match type_name.lower():
        case "numeric" | "real" | "integer":
            return _Attribute(name, pa.float64(), float, 0.0)
        case "string":
            return _Attribute(name, pa.string(), str)
        case "{" if len(arguments) > 1:
            parse = partial(_check_nominal, name, frozenset(arguments[:-1]))
            return _Attribute(name, pa.string(), parse, arguments[0])
        case "date" if arguments:
            date_format = re.sub(
                "|".join(_DATE_DIRECTIVES), lambda match: _DATE_DIRECTIVES[match[0]], arguments[0]
            )
            return _Attribute(
                name, pa.timestamp("ms"), lambda text: datetime.strptime(text, date_format)
            )
        case "date":
            return _Attribute(name, pa.timestamp("ms"), datetime.fromisoformat)
    raise ValueError(f"attribute {quote(name)} has the unsupported type {quote(type_name)}")


def _check_nominal(name: str, categories: frozenset[str], value: str) -> str:
    if value not in categories:
        raise ValueError(f"attribute {quote(name)} does not declare the value {quote(value)}")
    return value


def _parse_value(attribute: _Attribute, token: str) -> Any:
    return None if token == "?" else attribute.parse(_remove_quotes(token))


def _parse_row(tokens: list[str], attributes: list[_Attribute]) -> list[Any]:
    if "{" in tokens[1:]:
        raise ValueError("instance weights are not supported")
    if tokens[0] != "{":
        if len(tokens) != len(attributes):
            raise ValueError(f"{len(tokens)} values, but the header declares {len(attributes)}")
        return list(map(_parse_value, attributes, tokens, strict=True))
    if tokens[-1] != "}" or len(tokens) % 2:
        raise ValueError("a sparse row must have the form {INDEX VALUE, ...}")
    row = [attribute.default for attribute in attributes]
    for index, token in zip(map(int, tokens[1:-1:2]), tokens[2::2], strict=True):
        if not 0 <= index < len(row):
            raise ValueError(f"there is no attribute with the index {index}")
        row[index] = _parse_value(attributes[index], token)
    return row
