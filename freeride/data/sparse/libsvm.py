"""Reads libsvm files: `label index:value ...` on each line."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from freeride.buffers import from_strings, to_arrow, to_numpy
from freeride.chunks import Column, Sparse
from freeride.data.blocks.block_set import scan_blocks
from freeride.data.context import ReadContext
from freeride.data.dictionary.encoder import DictionaryEncoder
from freeride.data.inference.text_sample import TextHead
from freeride.data.messages import quote
from freeride.data.readers.files import InputFile
from freeride.data.readers.text_blocks import (
    Dialect,
    TextBlock,
    compute_text_block_bytes,
    open_text_blocks,
)
from freeride.data.request import DELIMITED_TEXT_OPTIONS
from freeride.data.sparse.columns import MAX_SPARSE_COLUMNS, create_columns, reject_column_options
from freeride.data.tables.assembly import create_table_data
from freeride.data.tables.labels import (
    are_classes,
    create_numeric_label,
    has_fraction,
    reject_categorical_option,
)
from freeride.dataset import Data
from freeride.errors import InputError
from freeride.wording import counted

_BLOCK_BYTES = 1 << 20
#: The name of the first field of a line.
_LABEL_NAME = "label"
_LINE_START = rb"(?m)^[ \t]*+[-+.,\deE]++[ \t]++(qid|\d++):[^\s:,]++(\s|$)"
_NUMBER = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
_PAIR = rf"[0-9]+:{_NUMBER}"


@dataclass
class _LibsvmBlock:
    #: With the indexes as they are written, and the labels as numbers.
    rows: Sparse
    label_codes: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.rows)


def is_libsvm(head: TextHead) -> bool:
    return re.search(_LINE_START, head.text) is not None


def read_libsvm(context: ReadContext, files: list[InputFile]) -> Data:
    """Collective."""
    request = context.request
    request.reject_options(DELIMITED_TEXT_OPTIONS, "a libsvm file")
    reject_column_options(request, "a libsvm file")
    if request.label_name not in (None, _LABEL_NAME):
        option = request.format_option("label", _LABEL_NAME)
        raise InputError(f"The label of a libsvm file is its first field. Select it with {option}.")
    reader = _LibsvmReader(context)
    source = open_text_blocks(
        context,
        files,
        compute_text_block_bytes(files, _BLOCK_BYTES),
        lambda text: Dialect(" ", False, text.read_head().offset),
    )
    blocks = scan_blocks(context.executor, source, reader.parse_block)
    columns = reader.allgather_columns()
    label = reader.allgather_label(blocks.allgather_starts(context.partitioner).row_count)
    return create_table_data(context, blocks, reader.finalize, columns, label)


class _LibsvmReader:
    def __init__(self, context: ReadContext) -> None:
        self._context, self._request = context, context.request
        request = context.request
        # Indexes count from 1, unless the training input has an index 0.
        self._first_index = 0 if request.expects and request.expects[0].name == "0" else 1
        self._index_bounds: list[int] = []
        self._unseen_counts: list[int] = []
        self._is_categorical = _LABEL_NAME in request.options.categorical
        self._is_numeric = request.label_type == "number"
        if self._is_numeric and self._is_categorical:
            reject_categorical_option(request, _LABEL_NAME, "label")
        self._encoder = DictionaryEncoder(
            context, "The label", is_from_text=False, can_reread=False, is_bounded=False
        )

    def parse_block(self, block: TextBlock[Dialect]) -> _LibsvmBlock:
        request = self._request
        rows, locate_row = _parse_rows(block)
        if request.expects:
            rows = self._drop_unseen_columns(rows, len(request.expects), locate_row)
        if len(rows.indices):
            self._index_bounds.extend([int(rows.indices.min()), int(rows.indices.max())])
        if request.label_name is None or rows.labels is None:
            return _LibsvmBlock(replace(rows, labels=None))
        if request.label_type == "auto" and not self._is_categorical and has_fraction(rows.labels):
            self._is_numeric = True
        codes = None if self._is_numeric else self._encoder.encode(to_arrow(rows.labels))
        return _LibsvmBlock(rows, codes)

    def _drop_unseen_columns(
        self, rows: Sparse, column_count: int, locate_row: Callable[[int], str]
    ) -> Sparse:
        entries = np.flatnonzero(rows.indices < self._first_index)
        if len(entries):
            location = locate_row(_find_row(rows.offsets, int(entries[0])))
            raise InputError(f"{location} has the index 0, but those of the model count from 1.")
        kept = np.flatnonzero(rows.indices < self._first_index + column_count)
        self._unseen_counts.append(len(rows.indices) - len(kept))
        offsets = np.searchsorted(kept, rows.offsets)
        return replace(rows, offsets=offsets, indices=rows.indices[kept], values=rows.values[kept])

    def allgather_columns(self) -> tuple[Column, ...]:
        partitioner, expects = self._context.partitioner, self._request.expects
        if expects:
            if count := partitioner.allreduce_sum(sum(self._unseen_counts), "unseen columns"):
                self._context.diagnostics.add_warning(
                    f"Left out {counted(count, 'value')} beyond the model's "
                    f"{counted(len(expects), 'column')}."
                )
            return create_columns(len(expects), "float64", self._first_index)
        parts = partitioner.allgather(self._index_bounds, "index bounds")
        bounds = [index for part in parts for index in part]
        if 0 in bounds:
            self._first_index = 0
            self._context.diagnostics.add_remark("counted indexes from 0")
        column_count = max(bounds, default=0) + 1 - self._first_index
        return create_columns(column_count, "float64", self._first_index)

    def allgather_label(self, row_count: int) -> Column | None:
        if self._request.label_name is None:
            return None
        self._is_numeric = self._context.partitioner.allreduce_any(self._is_numeric, "label type")
        if not self._is_numeric:
            label = Column(_LABEL_NAME, "category", "int32", self._encoder.allgather_categories())
            if self._is_categorical or are_classes(self._request, label, row_count, is_text=False):
                return label
        return create_numeric_label(_LABEL_NAME)

    def finalize(self, block: _LibsvmBlock) -> Sparse:
        rows = replace(block.rows, indices=block.rows.indices - self._first_index)
        if self._is_numeric or block.label_codes is None:
            return rows
        return replace(rows, labels=self._encoder.finalize_codes(block.label_codes))


def _parse_rows(block: TextBlock[Dialect]) -> tuple[Sparse, Callable[[int], str]]:
    """Return the rows of `block`, and a function that gives the file and line of a row index."""
    data = block.data
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"#" in data or b"qid:" in data:
        data = re.sub(rb"#.*|[ \t]qid:\d+(?=\s)", b"", data)
    lines = pc.split_pattern(from_strings([data.decode()]), "\n").flatten()
    lines = pc.ascii_trim_whitespace(lines)
    line_indexes = np.flatnonzero(to_numpy(pc.binary_length(lines)))
    lines = lines.take(to_arrow(line_indexes))

    def locate_row(row: int) -> str:
        return block.locate(0, int(line_indexes[row]))

    is_valid = to_numpy(pc.match_substring_regex(lines, rf"^{_NUMBER}([ \t]+{_PAIR})*$"))
    if not is_valid.all():
        row = int(is_valid.argmin())
        raise InputError(f"{locate_row(row)}: {_describe_invalid_line(lines[row].as_py())}.")
    fields = pc.ascii_split_whitespace(pc.replace_substring(lines, ":", " "))
    numbers = to_numpy(fields.flatten().cast(pa.float64()))
    field_offsets = to_numpy(fields.offsets).astype(np.int64)
    if not np.isfinite(numbers).all():
        row = _find_row(field_offsets, int(np.isfinite(numbers).argmin()))
        raise InputError(f"{locate_row(row)}: a number is beyond the range of float64.")
    label_positions = field_offsets[:-1]
    offsets = (field_offsets - np.arange(len(field_offsets))) // 2
    indices, values = np.delete(numbers, label_positions).reshape(-1, 2).T
    _check_indices(offsets, indices, locate_row)
    arrays = offsets, indices.astype(np.int32), values.copy(), numbers[label_positions]
    return Sparse(0, 0, *arrays), locate_row


def _describe_invalid_line(line: str) -> str:
    label, *pairs = line.split() or [line]
    if not re.fullmatch(_NUMBER, label):
        return f"the label {quote(label)} is not one number"
    invalid = next((pair for pair in pairs if not re.fullmatch(_PAIR, pair)), line)
    return f"{quote(invalid)} is not index:value with a finite number"


def _check_indices(
    offsets: np.ndarray, indices: np.ndarray, locate_row: Callable[[int], str]
) -> None:
    is_ascending = np.ones(len(indices) + 1, bool)
    is_ascending[1:-1] = indices[1:] > indices[:-1]
    is_ascending[offsets] = True
    for is_valid, rule in [
        (is_ascending, "the indexes of a line must ascend"),
        (indices < MAX_SPARSE_COLUMNS, f"an index must be below {MAX_SPARSE_COLUMNS:,}"),
    ]:
        if not is_valid.all():
            entry = int(is_valid.argmin())
            location = locate_row(_find_row(offsets, entry))
            raise InputError(f"{location} has the index {indices[entry]:.0f}, but {rule}.")


def _find_row(offsets: np.ndarray, entry: int) -> int:
    return int(np.searchsorted(offsets, entry, "right")) - 1
