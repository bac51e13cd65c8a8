"""Reads an event log: a row for each item of each event, in any order."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from freeride.buffers import to_arrow, to_numpy
from freeride.chunks import Column, Sequences
from freeride.data.arrow_types import Ragged
from freeride.data.baskets.grouping import GroupBuilder
from freeride.data.baskets.long_tables import group_long_table
from freeride.data.context import ReadContext
from freeride.data.inference.column_types import infer_time_type
from freeride.data.inference.text_sample import TextHead
from freeride.data.messages import format_list, quote
from freeride.data.readers.base import Batch, BatchReader
from freeride.data.request import Request
from freeride.data.sequences import _events
from freeride.data.sequences.encoded import create_sequence_data
from freeride.data.tables.value_reader import ValueBlock, ValueReader, select_decimal_mark
from freeride.dataset import Data
from freeride.errors import InputError, UsageError

#: A row as the grouping carries it, in int32 words. The time is an order-preserving integer.
_ENTRY = np.dtype([("time", np.int64), ("item", np.int32)])
_ENTRY_WORDS = _ENTRY.itemsize // 4
_MAX_SUGGESTED_COLUMNS = 4


def read_event_log(context: ReadContext, reader: BatchReader) -> Data:
    """Collective."""
    request = context.request
    key_indexes, item_index, time_index, quantity_index = _find_columns(request, reader)
    request.reject_options(("item_separator", "columns"), "an event log")
    builder: _OrderedRowBuilder | _TimedRowBuilder
    if time_index is None:
        request.reject_options(("date_format",), "an event log without times")
        builder = _OrderedRowBuilder()
    else:
        builder = _TimedRowBuilder(context, reader, time_index)
    blocks, items, keys = group_long_table(
        context, reader, key_indexes, item_index, quantity_index, builder
    )
    return create_sequence_data(
        context, blocks, lambda group: group.parts[0], items, not blocks.reads, keys, builder.time
    )


def create_text_layout_error(request: Request, head: TextHead) -> InputError:
    """Return the error for a text file that is not SPMF, if no options describe it."""
    first_line = head.text.strip().splitlines()[0].decode(errors="replace")
    return InputError(
        f"{head.name} begins with {quote(first_line)}. If it is an event log, add "
        f"{_format_missing_options(request)}. If each line is a sequence, add "
        f"{request.format_option('layout', 'sequences')}."
    )


def _format_missing_options(request: Request) -> str:
    names = [name for name in ("sequence", "time", "item") if not getattr(request.options, name)]
    return (" " if request.command else ", ").join(
        request.format_option(name, "COLUMN") for name in names
    )


def _find_columns(
    request: Request, reader: BatchReader
) -> tuple[list[int], int, int | None, int | None]:
    """Return the indexes of the key, item, time and quantity columns."""
    options, names = request.options, reader.names
    if not options.sequence or not options.item:
        raise InputError(
            f"An event log needs {_format_missing_options(request)}. "
            f"{names.source} has {format_list(names.all, 20)}."
        )
    if options.layout != "long":
        request.reject_options(("layout",), "an event log")
    keys, item = list(dict.fromkeys(map(names.find, options.sequence))), names.find(options.item)
    time, quantity = (
        names.find(name) if name else None for name in (options.time, options.quantity)
    )
    used = [index for index in (*keys, item, time, quantity) if index is not None]
    if len(set(used)) < len(used):
        raise UsageError("The sequence, time, item and quantity columns must all be different.")
    others = [name for index, name in enumerate(names.all) if name and index not in used]
    if time is None and others and not options.layout:
        by_time = [(f"{quote(name)} is the time", {"time": name}) for name in others]
        raise request.create_ambiguity_error(
            f"The order of the events in {names.source} is unknown",
            [
                *by_time[:_MAX_SUGGESTED_COLUMNS],
                ("each row is an event, and they are in order", {"layout": "long"}),
            ],
        )
    return keys, item, time, quantity


class _OrderedRowBuilder(GroupBuilder[Sequences]):
    """Without times, each row is an event, in the order of the input."""

    noun = "sequence"
    time = None

    def merge(self, rows: Ragged, item_count: int) -> tuple[np.ndarray, np.ndarray, int]:
        return *rows, 0

    def create_chunk(self, rows: Ragged, keys: pa.RecordBatch | None) -> Sequences:
        offsets, items = rows
        return Sequences(0, 0, offsets, np.arange(len(items) + 1), items, None, keys)


class _TimedRowBuilder(GroupBuilder[Sequences]):
    noun = "sequence"
    #: Set by `allgather_types`.
    time: Column

    def __init__(self, context: ReadContext, reader: BatchReader, index: int) -> None:
        request, diagnostics = context.request, context.diagnostics
        data_type = infer_time_type(request, reader, index)
        if not pa.types.is_temporal(data_type):
            request.reject_options(("date_format",), f"the column {quote(reader.names.all[index])}")
            select_decimal_mark(request, diagnostics, reader, [index])
        self._context = context
        self.time_reader: ValueReader = ValueReader(request, diagnostics, reader, index, data_type)

    def read_times(self, batch: Batch) -> ValueBlock:
        block = self.time_reader.read(batch)
        values, is_invalid = block.values, np.zeros(0, bool)
        if values.dtype == np.float32:  # Widen it to the decimal that it prints as.
            values = to_numpy(to_arrow(values).cast(pa.string()).cast(pa.float64()))
        if values.dtype.kind == "f":
            is_invalid, block = np.isinf(values), ValueBlock(values, np.isnan(values))
        elif values.dtype.kind == "u":
            is_invalid, block = values >= 2**63, replace(block, values=values.view(np.int64))
            is_invalid &= block.missing_mask is None or ~block.missing_mask
        if is_invalid.any():
            row = int(is_invalid.argmax())
            raise InputError(
                f"{batch.locate_row(row)}: the time {values[row]} in column "
                f"{quote(self.time_reader.name)} is out of range."
            )
        return block

    def allgather_types(self) -> None:
        reader = self.time_reader
        local_types = reader.block_types, reader.block_formats
        types, formats = zip(
            *self._context.partitioner.allgather(local_types, "time types"), strict=True
        )
        all_types = set().union(*types)
        time = reader.build_column(all_types, set().union(*formats))
        is_float = time.kind == "number" and any(np.dtype(each).kind == "f" for each in all_types)
        self.time = replace(time, dtype="float64" if is_float else "int64")

    def encode(self, rows: Ragged, times: ValueBlock | None) -> Ragged:
        assert times is not None
        offsets, items = rows
        values, _ = self.time_reader.finalize(times, self.time)
        entries = np.empty(len(items), _ENTRY)
        entries["item"] = items
        # -0.0 + 0 is 0.0.
        entries["time"] = _flip_negative(values + 0) if values.dtype.kind == "f" else values
        return offsets * _ENTRY_WORDS, entries.view(np.int32)

    def merge(self, rows: Ragged, item_count: int) -> tuple[np.ndarray, np.ndarray, int]:
        offsets, words = rows
        offsets, duplicate_count = _events.sort_entries(offsets // _ENTRY_WORDS, words.view(_ENTRY))
        return offsets * _ENTRY_WORDS, words[: offsets[-1] * _ENTRY_WORDS], duplicate_count

    def create_chunk(self, rows: Ragged, keys: pa.RecordBatch | None) -> Sequences:
        offsets, entries = rows[0] // _ENTRY_WORDS, rows[1].view(_ENTRY)
        starts_event = np.ones(len(entries) + 1, bool)
        np.not_equal(entries["time"][1:], entries["time"][:-1], out=starts_event[1:-1])
        starts_event[offsets] = True
        event_offsets = np.flatnonzero(starts_event)
        times = entries["time"][event_offsets[:-1]]
        if self.time.dtype == "float64":
            times = _flip_negative(times).view(np.float64)
        offsets = np.searchsorted(event_offsets, offsets)
        return Sequences(0, 0, offsets, event_offsets, entries["item"].copy(), times, keys)


def _flip_negative(values: np.ndarray) -> np.ndarray:
    """Map the bits of floats to integers in the same order. It is its own inverse."""
    bits = values.view(np.int64)
    return bits ^ (bits >> 63) & np.iinfo(np.int64).max
