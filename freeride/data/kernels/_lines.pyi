import numpy as np

from freeride.data.kernels._vocabulary import Vocabulary

FIELD_START: int
IN_FIELD: int
IN_QUOTES: int
AFTER_QUOTE: int

class MalformedLineError(Exception): ...

class ParsedLines:
    offsets: np.ndarray
    codes: np.ndarray
    comments: list[bytes]
    blank_row_count: int
    duplicate_count: int
    trimmed_count: int

def scan_records(
    text: bytes | memoryview,
    delimiter: int,
    state: int,
    quoting: bool = True,
    window_size: int = ...,
) -> tuple[int, int, int]: ...
def count_lines(text: bytes, delimiter: int, header: bytes = b"") -> tuple[int, int, int, int]: ...
def find_stray_quote(text: bytes, delimiter: int) -> int: ...
def find_leading_zero_columns(text: bytes, delimiter: int, width: int) -> np.ndarray: ...
def parse_lines(
    text: bytes,
    vocabulary: Vocabulary,
    delimiter: int,
    quoting: bool = True,
    comments: bool = False,
    keep_cells: bool = False,
    ignored: bytes = b"",
) -> ParsedLines: ...
