"""Detects the text formats that need conversion before parsing, or that cannot be read."""

import re
from dataclasses import replace

from freeride.data.context import ReadContext
from freeride.data.readers.dialects import Translation
from freeride.data.readers.files import InputFile
lazy from freeride.data.inference.delimiters import (
    find_backslash_escape,
    get_delimiter_option,
    is_fimi,
    reject_libsvm,
    sample_records,
)
lazy from freeride.data.readers.arff import convert_arff
lazy from freeride.data.readers.text import TextFile

_ARFF_START = rb"(?i)(\s|%[^\r\n]*+)*+@relation\s"


def prepare_text_files(context: ReadContext, files: list[InputFile]) -> list[InputFile]:
    """Return `files`, converted for the parsers if all are text. The first decides the dialect."""
    if not files or any(file.format_name != "text" for file in files):
        return files
    request = context.request
    head = None if files[0].suffix == ".arff" else TextFile(request, files[0]).read_head()
    if head is None or (b"@" in head.text and re.match(_ARFF_START, head.text)):
        return [convert_arff(context, file) for file in files]
    delimiter = get_delimiter_option(request.options)
    if delimiter is None and request.kind != "baskets" and not request.is_sparse:
        reject_libsvm(head)
    has_escapes = request.options.backslash_escapes
    if has_escapes or (b'\\"' in head.text and not is_fimi(request, head)):
        # Read as standard CSV, an escaped quote may hide the delimiters after it.
        unescaped = replace(head, text=head.text.replace(b'\\"', b"__"))
        delimiter = delimiter or sample_records(request, unescaped).delimiter
        has_escapes = has_escapes or find_backslash_escape(head.text, delimiter) >= 0
    if delimiter is None or (len(delimiter.encode()) == 1 and not has_escapes):
        return files
    return [replace(file, translation=Translation(delimiter, has_escapes)) for file in files]
