"""Translates multi-character delimiters and backslash escapes to the CSV that the parsers read."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from freeride.data.inference.delimiters import build_opening_quote_pattern
from freeride.data.limits import MAX_LINE_BYTES
from freeride.errors import InputError

#: The ASCII unit separator, which replaces a delimiter of several bytes.
SUBSTITUTE_DELIMITER = "\x1f"
READ_BYTES = 256 << 10
_ESCAPE = re.compile(rb'\\([\\"])')


@dataclass(frozen=True)
class Translation:
    """The dialect of a file that is translated while it is read. Line numbers do not change."""

    delimiter: str
    backslash_escapes: bool

    @property
    def output_delimiter(self) -> str:
        return self.delimiter if len(self.delimiter.encode()) == 1 else SUBSTITUTE_DELIMITER

    def translate(self, stream: IO[bytes], name: str) -> Iterator[bytes]:
        """Yield the UTF-8 text of `stream`, the file `name`, as standard CSV."""
        delimiter, output_delimiter = self.delimiter.encode(), self.output_delimiter.encode()
        body = rb'[^"\\]++|\\.?|""' if self.backslash_escapes else rb'[^"]++|""'
        opening = build_opening_quote_pattern(delimiter)
        quoted_field = re.compile(rb'(%b(?:%b)*+)("?)' % (opening, body), re.DOTALL)
        pending = stream.read(3).removeprefix(codecs.BOM_UTF8)
        is_last = False
        while not is_last:
            piece = stream.read(max(READ_BYTES, len(pending)))
            text, is_last = pending + piece, not piece
            if delimiter != output_delimiter and output_delimiter in text:
                raise InputError(
                    f"{name} contains the control character U+001F, which is not supported "
                    f"with the delimiter {self.delimiter!r}."
                )
            # The block reader reports a record beyond the limit.
            must_flush = is_last or len(pending) > MAX_LINE_BYTES
            stop = len(text) if must_flush else max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
            # Triples of unquoted text, an opened field and its closing quote, then unquoted text.
            parts, pending = quoted_field.split(text[:stop]), text[stop:]
            if len(parts) > 1 and not parts[-2] and not must_flush:
                parts, pending = parts[:-3], parts[-3] + pending
            parts[::3] = [part.replace(delimiter, output_delimiter) for part in parts[::3]]
            if self.backslash_escapes:
                parts[1::3] = [_ESCAPE.sub(_translate_escape, part) for part in parts[1::3]]
            yield b"".join(parts)


def _translate_escape(escape: re.Match[bytes]) -> bytes:
    return b'""' if escape[1] == b'"' else b"\\"
