"""Reads a sequence from each line: SPMF's format, or delimited items that are each an event."""

import re
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from freeride.chunks import Sequences
from freeride.data.baskets.lines import (
    LineDialect,
    create_ignore_mask,
    open_line_blocks,
    parse_block_lines,
    parse_item_names,
)
from freeride.data.blocks.block_set import scan_blocks
from freeride.data.context import ReadContext
from freeride.data.diagnostics import BLANK_ROWS
from freeride.data.dictionary.encoder import DictionaryEncoder
from freeride.data.inference.delimiters import is_fimi, sample_records
from freeride.data.inference.text_sample import TextHead
from freeride.data.readers.files import InputFile
from freeride.data.readers.text import TextFile
from freeride.data.readers.text_blocks import TextBlock, compute_text_block_bytes, open_text_blocks
from freeride.data.sequences.encoded import create_sequence_data, normalize_events
from freeride.dataset import Data
from freeride.errors import InputError
from freeride.passes import Work

_BLOCK_BYTES = 1 << 20
_INAPPLICABLE_OPTIONS = ("item", "time", "quantity", "categorical", "columns", "date_format")
#: They end an event and a sequence.
_SPMF_MARKERS = ("-1", "-2")
_SPMF_LINE = re.compile(rb"(?m)^[^@#%\n]*\s-1\s(?:[^\n]*\s)?-2\s")
_SPMF_EXTENSION = re.compile(rb"(?m)^[^@#%\n]*?(<\d+>|\d\[\d+\])")


def is_spmf(head: TextHead) -> bool:
    return head.suffix == ".spmf" or _SPMF_LINE.search(head.text.replace(b"\r", b"\n")) is not None


@dataclass
class _SequenceBlock:
    """Sequences in provisional codes."""

    offsets: np.ndarray
    event_offsets: np.ndarray
    items: np.ndarray

    def __len__(self) -> int:
        return len(self.offsets) - 1


def read_sequence_lines(context: ReadContext, files: list[InputFile], head: TextHead) -> Data:
    """`head` is from the first file. Collective."""
    request, has_markers = context.request, is_spmf(head)
    request.reject_options(_INAPPLICABLE_OPTIONS, "a sequence on each line")
    if has_markers:
        request.reject_options(("delimiter", "header", "ignore"), "an SPMF file")
        # As missing values, the markers stay out of the dictionary.
        request = request.replace_options(missing=(*request.options.missing, *_SPMF_MARKERS))
    # Delimiters and titles are inferred as for lines of baskets.
    context = replace(
        context, request=replace(request, kind="baskets").replace_options(layout="baskets")
    )
    diagnostics, ignored = context.diagnostics, create_ignore_mask(request)
    encoder = DictionaryEncoder(context, "The input", is_from_text=True, can_reread=False)
    comments: list[bytes] = []

    def parse_block(block: TextBlock[LineDialect]) -> _SequenceBlock:
        vocabulary = encoder.thread_vocabulary
        lines = parse_block_lines(
            block, vocabulary, comments=block.dialect.has_comments, keep_cells=True, ignored=ignored
        )
        comments.extend(lines.comments)
        diagnostics.add_local_count(BLANK_ROWS, lines.blank_row_count)
        if has_markers:
            text = np.frombuffer("".join(_SPMF_MARKERS).encode(), np.uint8)
            markers = vocabulary.add(np.arange(0, 5, 2), text)
            is_item = _find_spmf_items(block, lines.offsets, lines.codes, *markers)
            starts_event = is_item & ~np.roll(is_item, 1)
        codes = encoder.translate_thread_codes(lines.codes)
        if not has_markers:
            is_item = starts_event = codes > 0
        positions = np.flatnonzero(is_item)
        event_starts = np.flatnonzero(starts_event[positions])
        offsets = np.searchsorted(positions[event_starts], lines.offsets)
        return _SequenceBlock(offsets, np.append(event_starts, len(positions)), codes[positions])

    source = (_open_spmf if has_markers else _open_delimited)(context, files, head)
    blocks = scan_blocks(context.executor, source, parse_block)
    all_comments = chain.from_iterable(context.partitioner.allgather(comments, "comment lines"))
    items = encoder.allgather_items(parse_item_names(diagnostics, all_comments))

    def finalize(block: _SequenceBlock) -> Sequences:
        codes = encoder.finalize_codes(block.items)
        return normalize_events(block.offsets, block.event_offsets, codes, len(items))

    return create_sequence_data(context, blocks, finalize, items)


def _open_delimited(
    context: ReadContext, files: list[InputFile], head: TextHead
) -> Work[TextBlock[LineDialect]]:
    sample = None if is_fimi(context.request, head) else sample_records(context.request, head)
    return open_line_blocks(context, files, head, sample)[0]


def _open_spmf(
    context: ReadContext, files: list[InputFile], head: TextHead
) -> Work[TextBlock[LineDialect]]:
    def detect_dialect(text: TextFile) -> LineDialect:
        file_head = text.read_head()
        if match := _SPMF_EXTENSION.search(file_head.text):
            raise InputError(
                f"{file_head.name} has SPMF's timestamps or utilities, such as "
                f"{match[1].decode()}. Remove them, or convert the file to an event log."
            )
        return LineDialect(" ", False, file_head.offset, has_comments=True)

    block_bytes = compute_text_block_bytes(files, _BLOCK_BYTES)
    return open_text_blocks(context, files, block_bytes, detect_dialect)


def _find_spmf_items(
    block: TextBlock[LineDialect],
    offsets: np.ndarray,
    codes: np.ndarray,
    event_end: int,
    sequence_end: int,
) -> np.ndarray:
    """Return a mask of the `codes` that are not markers. Each line must have one `sequence_end`."""
    is_end = codes == sequence_end
    if not np.array_equal(np.flatnonzero(is_end) + 1, offsets[1:]):
        lines = re.finditer(rb"(?<![^\r\n])[^@#%\r\n][^\r\n]*", block.data)
        offset = next(
            (
                line.start()
                for line in lines
                if (words := line[0].split()) and (words[-1] != b"-2" or b"-2" in words[:-1])
            ),
            0,
        )
        raise InputError(f"{block.locate(offset)}: a line of SPMF must have one -2, at its end.")
    return ~is_end & (codes != event_end)
