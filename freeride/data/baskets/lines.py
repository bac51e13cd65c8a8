"""Reads a basket from each line: FIMI, SPMF, and delimited text that is ragged or padded."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa

from freeride.buffers import to_ragged
from freeride.chunks import Baskets
from freeride.data.baskets.encoded import BasketBlock, create_encoded_data
from freeride.data.blocks.block_set import reduce_blocks, scan_blocks
from freeride.data.context import ReadContext
from freeride.data.diagnostics import BLANK_ROWS, DUPLICATE_ITEMS, Diagnostics
from freeride.data.dictionary.encoder import DictionaryEncoder
from freeride.data.inference import basket_lines
from freeride.data.inference.delimiters import DELIMITERS, is_fimi, sample_records
from freeride.data.inference.headers import (
    ItemFrequencies,
    find_title_candidate,
    reject_basket_header,
)
from freeride.data.inference.layouts import find_padding_marker
from freeride.data.inference.text_sample import RecordSample, Row, TextHead
from freeride.data.kernels import _lines
from freeride.data.kernels._vocabulary import Vocabulary
from freeride.data.limits import MAX_COLUMNS
from freeride.data.messages import quote
from freeride.data.parsing import cells
from freeride.data.readers.files import InputFile
from freeride.data.readers.text import TextFile
from freeride.data.readers.text_blocks import (
    Dialect,
    TextBlock,
    compute_text_block_bytes,
    open_text_blocks,
    report_delimiter,
)
from freeride.data.request import Request
from freeride.dataset import Data
from freeride.errors import InputError, UsageError
from freeride.passes import Into, Sum, Work

_BLOCK_BYTES = 512 << 10
_INAPPLICABLE_OPTIONS = ("basket", "item", "quantity", "categorical", "columns", "date_format")


@dataclass(frozen=True)
class LineDialect(Dialect):
    #: Whether lines that begin with @, # or % are comments.
    has_comments: bool


def parse_block_lines[D: Dialect](
    block: TextBlock[D],
    vocabulary: Vocabulary,
    *,
    comments: bool = False,
    keep_cells: bool = False,
    ignored: bytes = b"",
) -> _lines.ParsedLines:
    """Call `_lines.parse_lines`, and add the line number to its error."""
    delimiter, has_quoting = ord(block.dialect.delimiter), block.dialect.has_quoting
    try:
        return _lines.parse_lines(
            block.data, vocabulary, delimiter, has_quoting, comments, keep_cells, ignored
        )
    except _lines.MalformedLineError as error:
        offset, cause = error.args
        raise InputError(f"{block.locate(offset)}: {cause}.") from None


def read_basket_lines(
    context: ReadContext, files: list[InputFile], head: TextHead, sample: RecordSample | None
) -> Data:
    """`head` and `sample` are from the first file. `sample` is None for FIMI. Collective."""
    request, partitioner, diagnostics = context.request, context.partitioner, context.diagnostics
    request.reject_options(_INAPPLICABLE_OPTIONS, "a basket on each line")
    source, first_dialect = open_line_blocks(context, files, head, sample)
    encoder = DictionaryEncoder(context, "The input", is_from_text=True, can_reread=False)
    ignored = create_ignore_mask(request)
    comments: list[bytes] = []
    has_split_lines = False

    def parse_block(block: TextBlock[LineDialect]) -> BasketBlock:
        nonlocal has_split_lines
        lines = parse_block_lines(
            block, encoder.thread_vocabulary, comments=block.dialect.has_comments, ignored=ignored
        )
        comments.extend(lines.comments)
        if len(lines.codes) >= len(lines.offsets):
            has_split_lines = True
        diagnostics.add_local_count(DUPLICATE_ITEMS, lines.duplicate_count)
        diagnostics.add_local_count(BLANK_ROWS, lines.blank_row_count)
        diagnostics.add_local_count("trimmed {} item", lines.trimmed_count)
        baskets = BasketBlock(lines.offsets, encoder.translate_thread_codes(lines.codes))
        if encoder.has_merged_labels and not ignored:
            baskets = baskets.drop_blank_baskets()
            diagnostics.add_local_count(BLANK_ROWS, len(lines.offsets) - len(baskets.offsets))
        return baskets

    blocks = scan_blocks(context.executor, source, parse_block, compact=BasketBlock.compact)
    all_comments = chain.from_iterable(partitioner.allgather(comments, "comment lines"))
    item_names = parse_item_names(diagnostics, all_comments)
    data = create_encoded_data(context, blocks, encoder, item_names)
    has_split_lines = partitioner.allreduce_any(has_split_lines, "split lines")
    if not (has_split_lines or item_names or ignored or request.options.delimiter):
        _reject_other_delimiter(request, data.items, head, first_dialect.delimiter)
    if sample is None and not head.text.lstrip()[:1].isdigit():
        sample = sample_records(request, head, " ")
    if sample is None or sample.delimiter != first_dialect.delimiter or request.options.header:
        return data
    if candidate := find_title_candidate(request.options, sample):
        candidate.reject_if_unique(request, _allreduce_frequencies(context, data, len(files)))
    return data


def open_line_blocks(
    context: ReadContext, files: list[InputFile], head: TextHead, sample: RecordSample | None
) -> tuple[Work[TextBlock[LineDialect]], LineDialect]:
    """Return this rank's blocks of lines, and the dialect of the first file. Collective."""
    request, partitioner, diagnostics = context.request, context.partitioner, context.diagnostics
    first_dialect = _infer_dialect(request, head, sample)
    if sample is not None:
        report_delimiter(request.options, diagnostics, sample.delimiter)
        if (marker := find_padding_marker(sample.rows)) and marker not in request.missing_markers:
            option = request.format_option("missing", [marker])
            diagnostics.add_remark(f"read {quote(marker)} as an item ({option} drops it)")

    def detect_dialect(text: TextFile) -> LineDialect:
        if text.file.name == head.name and not partitioner.is_local:
            return first_dialect
        file_head = text.read_head()
        if is_fimi(request, file_head):
            return _infer_dialect(request, file_head, None)
        file_sample = sample_records(request, file_head, first_dialect.delimiter)
        return _infer_dialect(request, file_head, file_sample)

    block_bytes = compute_text_block_bytes(files, _BLOCK_BYTES)
    return open_text_blocks(context, files, block_bytes, detect_dialect), first_dialect


def _infer_dialect(request: Request, head: TextHead, sample: RecordSample | None) -> LineDialect:
    if sample is None:
        request.reject_options(("header",), "a FIMI file")
        delimiter, data_offset = " ", head.offset
    else:
        basket_lines.reject_bracketed_lines(request, sample)
        if request.options.header and sample.rows:
            rows, offsets, line_numbers = sample.rows, sample.offsets, sample.line_numbers
            sample = RecordSample(head, sample.delimiter, rows[1:], offsets[1:], line_numbers[1:])
        else:
            reject_basket_header(request, sample)
        basket_lines.reject_leading_ids(request, sample)
        delimiter, data_offset = sample.delimiter, sample.offsets[0]
    if delimiter != " ":
        return LineDialect(delimiter, True, data_offset, has_comments=False)
    basket_lines.reject_other_spmf_formats(head)
    has_comments = basket_lines.has_spmf_comments(head)
    return LineDialect(" ", not has_comments and sample is not None, data_offset, has_comments)


def _reject_other_delimiter(
    request: Request, items: pa.Array, head: TextHead, delimiter: str
) -> None:
    """No line had two items, so another delimiter within `items` is probably the real one."""
    if head.suffix == ".xlsx" or b'"' in head.text:  # Cells or quotes show where items end.
        return
    offsets, text = to_ragged(items)
    candidates = re.escape(f"{DELIMITERS} ".replace(delimiter, "").encode())
    if match := re.search(b"[%s]" % candidates, text.tobytes()):
        item = items[int(offsets.searchsorted(match.start(), "right")) - 1].as_py()
        other = match[0].decode()
        raise request.create_ambiguity_error(
            f"Every line of {head.name} would be a single item, such as {quote(item)}",
            [
                (f"{other!r} separates the items", {"delimiter": other.replace("\t", "tab")}),
                ("each line is one item", {"delimiter": delimiter.replace("\t", "tab")}),
            ],
        )


def create_ignore_mask(request: Request) -> bytes:
    """Return a byte for each field up to the last ignored one, which is 1 if it is ignored."""
    names = request.options.ignore
    if not all(name.isdecimal() and 0 < int(name) <= MAX_COLUMNS for name in names):
        example = request.format_option("ignore", ["1"])
        raise UsageError(f"Lines of baskets have no header; number their fields, as in {example}.")
    numbers = set(map(int, names))
    return bytes(number in numbers for number in range(1, max(numbers, default=0) + 1))


def parse_item_names(diagnostics: Diagnostics, comments: Iterable[bytes]) -> dict[str, str]:
    """Return the names from SPMF's `@ITEM=number=name` lines, by number."""
    names: dict[str, str] = {}
    other_count = 0
    for line in sorted(map(bytes.decode, comments)):
        if not line.startswith("@ITEM="):
            other_count += 1
            continue
        number, _, name = map(cells.normalize_text, line.removeprefix("@ITEM=").partition("="))
        if name and names.setdefault(number, name) != name:
            raise InputError(
                f"@ITEM lines call item {quote(number)} both {quote(names[number])} "
                f"and {quote(name)}."
            )
    diagnostics.add_counted_remark("skipped {} comment line", other_count)
    return names


def _allreduce_frequencies(context: ReadContext, data: Data, file_count: int) -> ItemFrequencies:
    items: pa.Array = data.items

    def count_items(chunk: Baskets, into: Into) -> None:
        into.counts.add(chunk.items)

    def get_max_count(row: Row) -> int:
        """A cell of an ignored field may be no item."""
        labels = set(map(cells.normalize_text, row))
        codes = (bisect_left(items, label, key=lambda item: item.as_py()) for label in labels)
        matches = (code for code in codes if code < len(items) and items[code].as_py() in labels)
        return max((int(counts[code]) for code in matches), default=0)

    spec = Sum(len(items))
    counts = reduce_blocks(context.executor, data, count_items, "check title", counts=spec).counts
    file_count = sum(context.partitioner.allgather_parts(file_count, "file counts"))
    return ItemFrequencies(get_max_count, int(np.count_nonzero(counts == 1)), data.rows, file_count)
