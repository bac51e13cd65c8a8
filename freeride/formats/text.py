"""CSV, JSON Lines and FIMI output: delimiters, escaping, and the text of each Arrow type."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import BinaryIO

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from freeride.buffers import from_strings, offsets_of, to_arrow, to_numpy, to_ragged
from freeride.formats._lines import ColumnFormatter, EscapedStrings, join_lines
from freeride.formats._numbers import FLOAT_LIMIT, MIN_FLOAT
from freeride.formats.batches import map_ahead
from freeride.formats.values import EVENT_SEPARATOR, is_event_list

_SLICE_ROWS = 1 << 14  # Small enough that a slice's text stays in the CPU cache until written.


@dataclass(frozen=True)
class Escaping:
    replacements: Mapping[str, str]
    quote: bytes = b""
    reserved: bytes = b""

    @cached_property
    def _escape_table(self) -> np.ndarray:
        table = np.zeros((256, 8), np.uint8)
        table[:, 0], table[:, 1] = 1, np.arange(256)
        for char, text in self.replacements.items():
            table[ord(char), : 1 + len(text)] = [len(text), *text.encode()]
        return table

    def with_escaped(self, char: str) -> Escaping:
        return replace(self, replacements={**self.replacements, char: f"\\{char}"})

    def __call__(self, strings: pa.Array) -> EscapedStrings:
        offsets, source = to_ragged(strings)
        offsets = offsets.astype(np.int64, copy=False)
        return EscapedStrings(offsets, source, self._escape_table, self.quote, self.reserved)


VERBATIM = Escaping({})
CSV_TEXT = Escaping({'"': '""'})
CSV_LIST_ELEMENT = Escaping({'"': '""', "\\": "\\\\", "|": "\\|"})
JSON_TEXT = Escaping({c: json.dumps(c)[1:-1] for c in ['"', "\\", *map(chr, range(32))]}, b'"')
FIMI_TEXT = Escaping(
    {" ": "\\ ", "\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}, reserved=b"=>"
)
CSV_EVENT_ITEM, FIMI_EVENT_ITEM = (
    CSV_LIST_ELEMENT.with_escaped(">"),
    replace(FIMI_TEXT, reserved=b"").with_escaped(">"),
)


def write_text(
    stream: BinaryIO,
    suffix: str,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    threads: int,
) -> None:
    if suffix == ".csv" and schema.names:
        header = pa.RecordBatch.from_arrays([from_strings([n]) for n in schema.names], schema.names)
        stream.write(_LineFormatter(suffix, header.schema)(header).data)
    for lines in map_ahead(_LineFormatter(suffix, schema), _slice_batches(batches), threads):
        stream.write(lines.data)


def _slice_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for start in range(0, len(batch), _SLICE_ROWS):
            yield batch.slice(start, _SLICE_ROWS)


def _is_list(data_type: pa.DataType) -> bool:
    return isinstance(data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and not (
        pa.types.is_map(data_type)
    )


def _slice_elements(lists: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Return the int64 offsets of `lists`, from 0, and the elements that they index."""
    offsets = offsets_of(lists).astype(np.int64)
    return offsets - offsets[0], lists.values[offsets[0] : offsets[-1]]


def _is_string(data_type: pa.DataType) -> bool:
    return pa.types.is_string(data_type) or pa.types.is_large_string(data_type)


class _LineFormatter:
    """Formats batches of one schema as text. Thread-safe."""

    def __init__(self, suffix: str, schema: pa.Schema) -> None:
        self._is_json, self._is_csv = suffix == ".jsonl", suffix == ".csv"
        self._dictionaries: dict[int, tuple[pa.Array, EscapedStrings]] = {}
        column_indices, self._line_suffix = list(range(len(schema))), b"\n"
        # CSV readers skip blank lines, so an empty cell alone on its line needs quotes.
        self._is_single_column_csv = self._is_csv and len(schema) == 1
        self._null_text = b"null" if self._is_json else b'""' * self._is_single_column_csv
        list_indices = [index for index in column_indices if _is_list(schema[index].type)]
        if self._is_json:
            keys = [json.dumps(name, ensure_ascii=False).encode() + b":" for name in schema.names]
            prefixes = [(b"," if index else b"{") + key for index, key in enumerate(keys)]
            self._line_suffix = b"}\n"
        elif not self._is_csv and list_indices and "count" in schema.names:
            column_indices, self._line_suffix = [*list_indices, schema.names.index("count")], b")\n"
            prefixes = [b"", *[b" => "] * (len(list_indices) - 1), b" ("]
        else:
            prefixes = [(b"," if self._is_csv else b" ") * bool(index) for index in column_indices]
        self._prefixes = dict(zip(column_indices, prefixes, strict=True))

    def __call__(self, batch: pa.RecordBatch) -> np.ndarray:
        columns = [
            self._create_column_formatter(index, batch.column(index)) for index in self._prefixes
        ]
        return join_lines(columns, len(batch), self._line_suffix)

    def _create_column_formatter(self, index: int, cells: pa.Array) -> ColumnFormatter:
        if pa.types.is_dictionary(cells.type) and (cells.null_count or cells.dictionary.null_count):
            cells = cells.dictionary_decode()
        if pa.types.is_fixed_size_list(cells.type):
            cells = cells.cast(pa.large_list(cells.type.value_type))
        null_mask = to_numpy(cells.is_null()) if cells.null_count else None
        row_count, group_offsets = len(cells), None
        if is_event_list(cells.type) and not (
            cells.values.null_count or cells.values.values.null_count
        ):
            group_offsets, cells = _slice_elements(cells)
        values, list_offsets, brackets = cells, None, (b"", b"", b"")
        escaping = JSON_TEXT if self._is_json else CSV_TEXT if self._is_csv else FIMI_TEXT
        if _is_list(cells.type) and not (
            cells.values.null_count or cells.type.value_type.num_fields
        ):
            list_offsets, values = _slice_elements(cells)
            brackets = (
                (b"[", b",", b"]") if self._is_json else (b"", b"|" if self._is_csv else b" ", b"")
            )
            escaping = CSV_LIST_ELEMENT if self._is_csv else escaping
            if group_offsets is not None and not self._is_json:
                escaping = CSV_EVENT_ITEM if self._is_csv else FIMI_EVENT_ITEM
            if self._is_single_column_csv:
                empty_mask = np.diff(list_offsets if group_offsets is None else group_offsets) == 0
                null_mask = empty_mask if null_mask is None else null_mask | empty_mask
        group_separator = b"," if self._is_json else EVENT_SEPARATOR.encode()
        delimiters = self._prefixes[index], *brackets, self._null_text, group_separator
        numbers, strings = self._encode_values(index, values, escaping)
        return ColumnFormatter(
            numbers,
            strings,
            list_offsets,
            null_mask,
            delimiters,
            self._is_csv,
            row_count,
            group_offsets,
        )

    def _encode_values(
        self, index: int, values: pa.Array, escaping: Escaping
    ) -> tuple[np.ndarray, EscapedStrings | None]:
        """Return the `values` and `strings` arguments of `ColumnFormatter`."""
        data_type = values.type
        if pa.types.is_dictionary(data_type):
            cached = self._dictionaries.get(index)
            if cached is None or not _is_same_memory(cached[0], values.dictionary):
                cached = values.dictionary, self._escape_values(values.dictionary, escaping)
                self._dictionaries[index] = cached
            return to_numpy(values.indices).astype(np.int32, copy=False), cached[1]
        if pa.types.is_integer(data_type) and data_type != pa.uint64():
            return to_numpy(values).astype(np.int64, copy=False), None
        if pa.types.is_floating(data_type):
            floats = to_numpy(values.fill_null(0) if values.null_count else values).astype(float)
            magnitudes = np.abs(floats)
            in_range = (magnitudes == 0) | ((magnitudes >= MIN_FLOAT) & (magnitudes < FLOAT_LIMIT))
            if in_range.all():
                return floats, None
            return floats, self._escape_values(to_arrow(floats[~in_range]), escaping)
        return np.arange(len(values), dtype=np.int32), self._escape_values(values, escaping)

    def _escape_values(self, values: pa.Array, escaping: Escaping) -> EscapedStrings:
        data_type = values.type
        if _is_string(data_type):
            return escaping(values)
        if pa.types.is_nested(data_type) or "binary" in str(data_type):
            strings = [json.dumps(v, ensure_ascii=False, default=str) for v in values.to_pylist()]
            return (VERBATIM if self._is_json else escaping)(from_strings(strings))
        strings = values.cast(pa.large_string())
        if pa.types.is_floating(data_type) and self._is_json:
            strings = pc.if_else(pc.is_finite(values), strings, "null")  # JSON has no infinity.
        is_unquoted = pa.types.is_primitive(data_type) and not pa.types.is_temporal(data_type)
        return (VERBATIM if is_unquoted else escaping)(strings)


def _is_same_memory(left: pa.Array, right: pa.Array) -> bool:
    """Return whether two arrays view the same buffers. Unlike `equals`, takes constant time."""

    def get_identity(array: pa.Array) -> tuple:
        return array.offset, len(array), [each and each.address for each in array.buffers()]

    return get_identity(left) == get_identity(right)
