"""Reads one text file as UTF-8, and maps its byte offsets to line numbers."""

import codecs
import io
import re
from collections.abc import Callable, Generator
from contextlib import closing, suppress

import pyarrow as pa

from freeride.data.inference.delimiters import find_backslash_escape
from freeride.data.inference.text_sample import TextHead
from freeride.data.limits import MAX_LINE_BYTES
from freeride.data.readers.files import InputFile
from freeride.data.readers.streams import open_iterator
from freeride.data.request import Request
from freeride.errors import InputError, UsageError

#: The head has at least this many bytes, and this many lines unless those are very long.
_HEAD_BYTES, _HEAD_LINES = 32 << 10, 40
_LONG_HEAD_BYTES, _LONG_HEAD_LINES = 4 << 20, 3
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)")


def _count_line_ends(text: bytes) -> int:
    bare_return_count = text.count(b"\r") - text.count(b"\r\n") if b"\r" in text else 0
    return text.count(b"\n") + bare_return_count


class TextFile:
    """Offsets count bytes after decompression, transcoding to UTF-8 and translation."""

    def __init__(self, request: Request, file: InputFile) -> None:
        self.file, self._request = file, request
        self._encoding = request.options.encoding if file.format_name != "xlsx" else "utf-8"
        try:
            "".encode(self._encoding)
            self._is_utf8 = codecs.lookup(self._encoding).name in ("utf-8", "utf-8-sig")
        except LookupError, UnicodeError:
            raise UsageError(f"There is no text encoding called {self._encoding!r}.") from None
        #: Whether `read` can start at any offset.
        self.is_splittable = self._is_utf8 and not file.compression and not file.translation

    def read(self, get_size: Callable[[int], int], offset: int = 0) -> Generator[bytes]:
        """Yield the text from `offset` on. A piece at offset x has up to `get_size(x)` bytes."""
        with self.file.open() as stream:
            if offset:
                stream.seek(offset)
            if not self._is_utf8:
                stream = pa.transcoding_input_stream(
                    pa.PythonFile(stream, "r"), self._encoding, "utf-8"
                )
            if self.file.translation:
                stream = open_iterator(self.file.translation.translate(stream, self.file.name))
            try:
                while piece := stream.read(get_size(offset)):
                    yield piece
                    offset += len(piece)
            except UnicodeError:
                location = f"{self.file.name}, line {self._find_undecodable_line()}"
                raise self._create_encoding_error(location) from None

    def _read_up_to(self, stop: int) -> Generator[bytes]:
        return self.read(lambda offset: min(stop - offset, 1 << 20))

    def _find_undecodable_line(self) -> int:
        with self.file.open() as stream, suppress(UnicodeError):
            lines = enumerate(io.TextIOWrapper(stream, self._encoding, "replace"), 1)
            return next((number for number, line in lines if "\ufffd" in line), 1)
        return 1  # UTF-16 without its byte-order mark.

    def read_head(self) -> TextHead:
        text, offset, line_number, is_complete = b"", 0, 1, True
        skip_count = self._request.options.skip_rows or 0
        with closing(self.read(lambda offset: max(len(text), _HEAD_BYTES))) as pieces:
            for piece in pieces:
                if not offset and not text and piece.startswith(codecs.BOM_UTF8):
                    piece, offset = piece[3:], 3
                text += piece
                start = 0
                while line_number <= skip_count and (
                    line := _LINE.match(text, start, len(text) - 1)
                ):
                    start = line.end() + (text[line.end() - 1 : line.end() + 1] == b"\r\n")
                    line_number += 1
                text, offset = text[start:], offset + start
                line_count = _count_line_ends(text) - (b"@" in text and text.count(b"\n@ITEM="))
                min_line_count = _HEAD_LINES if len(text) < _LONG_HEAD_BYTES else _LONG_HEAD_LINES
                is_too_long = len(text) > MAX_LINE_BYTES
                if is_too_long and not line_count:
                    raise self.create_long_line_error(offset)
                has_lines = line_number > skip_count and (
                    line_count >= min_line_count or is_too_long
                )
                if has_lines and len(text) >= _HEAD_BYTES - len(codecs.BOM_UTF8):
                    text, is_complete = text[: max(text.rfind(b"\n"), text.rfind(b"\r")) + 1], False
                    break
        if line_number <= skip_count:
            text, offset = b"", offset + len(text)
        self.validate_utf8(text, offset)
        if b"\0" in text and text.count(b"\0") > len(text) // 3 > 0:
            raise self._create_encoding_error(self.locate(offset + text.index(b"\0")))
        file = self.file
        delimiter = file.translation.output_delimiter if file.translation else None
        return TextHead(file.name, file.suffix, text, offset, line_number, is_complete, delimiter)

    def read_line_before(self, offset: int) -> bytes:
        line = b""
        for piece in self._read_up_to(offset):
            line = (line + piece).splitlines(keepends=True)[-1]
        return line

    def validate_utf8(self, text: bytes, offset: int) -> None:
        if not text.isascii():
            try:
                text.decode()
            except UnicodeDecodeError as error:
                raise self._create_encoding_error(self.locate(offset + error.start)) from None

    def check_escapes(self, text: bytes, offset: int, delimiter: str) -> None:
        """Reject backslash escapes in `text`, at `offset`, if the head of the input had none."""
        if self.file.translation and self.file.translation.backslash_escapes:
            return
        if (index := find_backslash_escape(text, delimiter)) >= 0:
            raise InputError(
                f"{self.locate(offset + index)}: a backslash escapes a quote, which is not "
                f"standard CSV. Add {self._request.format_option('backslash_escapes')}."
            )

    def _create_encoding_error(self, location: str) -> InputError:
        return InputError(
            f"{location}: this is not {self._encoding} text. Name the file's encoding, "
            f"as in {self._request.format_option('encoding', 'cp1252')} or utf-16."
        )

    def create_long_line_error(self, offset: int) -> InputError:
        limit = MAX_LINE_BYTES >> 20
        return InputError(f"{self.locate(offset)}: a line is longer than the limit of {limit} MB.")

    def locate(self, offset: int, line_offset: int = 0) -> str:
        """Return the file name and the line `line_offset` lines after that of the byte `offset`.

        It reads the file again, so it is only for error messages.
        """
        line_number, last_byte = 1 + line_offset, b""
        with closing(self._read_up_to(offset)) as pieces:
            for piece in pieces:
                line_number += _count_line_ends(piece) - (last_byte + piece[:1] == b"\r\n")
                last_byte = piece[-1:]
        return f"{self.file.name}, line {line_number}"
