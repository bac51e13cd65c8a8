"""The registry of file formats. A new format is an entry of `FILE_FORMATS` and its `open`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain

from freeride.data.context import ReadContext
from freeride.data.readers.base import BatchReader
from freeride.data.readers.files import InputFile
from freeride.data.request import DELIMITED_TEXT_OPTIONS, TEXT_OPTIONS
from freeride.data.sources import SliceableArray
from freeride.errors import InputError
lazy from freeride.data.readers.arrow_reader import open_arrow
lazy from freeride.data.readers.json_reader import open_json_lines
lazy from freeride.data.readers.npy import NpyArray
lazy from freeride.data.readers.parquet_reader import open_parquet
lazy from freeride.data.readers.worksheets import convert_worksheet


@dataclass(frozen=True)
class DelimitedText:
    """Files whose delimiter, header and layout are still to be inferred."""

    files: list[InputFile]


@dataclass(frozen=True)
class ArraySource:
    #: None on a rank that has no part.
    array: SliceableArray | None


@dataclass(frozen=True)
class FileFormat:
    #: What error messages call an input in this format.
    description: str
    #: Collective. The list of files is empty on a rank that has no part of a local source.
    open: Callable[[ReadContext, list[InputFile]], BatchReader | ArraySource | DelimitedText]
    #: A regular expression for the first decompressed bytes. It takes precedence over `suffixes`.
    signature: bytes | None = None
    suffixes: tuple[str, ...] = ()
    #: The input options that are an error with this format.
    inapplicable_options: tuple[str, ...] = TEXT_OPTIONS


# The lambdas defer each import until its format is used.
FILE_FORMATS = {
    "text": FileFormat(
        "a text file", lambda context, files: DelimitedText(files), inapplicable_options=("sheet",)
    ),
    "parquet": FileFormat(
        "parquet files",
        lambda context, files: open_parquet(context, files),
        rb"PAR1[\x00-\x08\x15]",
        (".parquet",),
    ),
    "arrow": FileFormat(
        "arrow files",
        lambda context, files: open_arrow(context, files),
        rb"ARROW1\x00|\xff\xff\xff\xff",
        (".arrow", ".feather"),
    ),
    "npy": FileFormat(
        "npy files",
        lambda context, files: ArraySource(NpyArray(context, files) if files else None),
        rb"\x93NUMPY",
        (".npy",),
    ),
    "xlsx": FileFormat(
        "a worksheet",
        lambda context, files: DelimitedText([convert_worksheet(context, file) for file in files]),
        rb"PK\x03\x04",
        (".xlsx",),
        ("delimiter", "backslash_escapes", "encoding"),
    ),
    "jsonl": FileFormat(
        "jsonl files",
        lambda context, files: open_json_lines(context, files),
        rb'(\xef\xbb\xbf)?\s*(\{\s*"[^"\n]*"\s*:|\[("|\d+[,\]]))',
        (".jsonl", ".ndjson", ".json"),
        DELIMITED_TEXT_OPTIONS,
    ),
}
#: Each has a signature, the suffix that it needs if the signature is ambiguous, and advice.
_UNSUPPORTED_FORMATS = (
    (rb"(?s).{257}ustar(\x0000|  \x00)", "", "a tar archive: unpack it first"),
    (rb"(?s).{99}\x00", ".tar", "a tar archive: unpack it first"),
    (rb"7z\xbc\xaf\x27\x1c|Rar!\x1a\x07", "", "a 7z or RAR archive: unpack it first"),
    (rb"PK", ".npz", "an npz archive: save one array with numpy.save, or load it in Python"),
    (rb"PK", ".zip", "a zip archive: unpack it first"),
    (rb"\xd0\xcf\x11\xe0", ".xls", "in Excel's old format: save it as xlsx or CSV"),
    (rb"PK", ".ods", "an OpenDocument sheet: save it as xlsx or CSV"),
)


def detect_format(file: InputFile, prefix: bytes) -> str:
    """Return the key in `FILE_FORMATS` for `file`, whose content starts with `prefix`."""
    for signature, suffix, advice in _UNSUPPORTED_FORMATS:
        if suffix in ("", file.suffix) and re.match(signature, prefix):
            raise InputError(f"{file.name} is {advice}.")
    formats = FILE_FORMATS.items()
    by_content = (name for name, f in formats if f.signature and re.match(f.signature, prefix))
    by_suffix = (name for name, f in formats if file.suffix in f.suffixes)
    name = next(chain(by_content, by_suffix), "text")
    # A delimited file may begin with a list literal.
    return "text" if name == "jsonl" and file.suffix in (".csv", ".tsv", ".dat") else name
