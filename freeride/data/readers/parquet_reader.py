"""Reads Parquet files. A rank decodes only the selected columns of its row groups."""

import threading
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import batched, zip_longest
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from freeride.data.context import ReadContext
from freeride.data.readers.base import Batch, BatchReader, ColumnTypes
from freeride.data.readers.files import InputFile, ensure_seekable
from freeride.data.readers.parquet_limits import check_expansion, check_single_file
from freeride.data.readers.partitions import PartitionColumns
from freeride.data.readers.typed import (
    HEAD_ROWS,
    TableHead,
    TypedReader,
    allgather_file_head,
    create_batch,
    decode_table,
    iter_tables,
)
from freeride.errors import InputError
from freeride.passes import Piece, Work

_BUFFER_BYTES = 256 << 10
#: Text stays dictionary-encoded in chunks with this many values, at under so many bytes each.
_MIN_DICTIONARY_VALUES, _MAX_DICTIONARY_VALUE_BYTES = 10_000, 3


def _open_file(
    file: InputFile, metadata: pq.FileMetaData | None = None, dictionaries: list[int] | None = None
) -> pq.ParquetFile:
    """`dictionaries` lists the leaf columns to read as dictionary arrays."""
    return pq.ParquetFile(
        pa.OSFile(file.path),
        metadata=metadata,
        read_dictionary=dictionaries,
        buffer_size=_BUFFER_BYTES,
        pre_buffer=False,
        # Nanoseconds overflow outside the years 1677 to 2262.
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
    )


@dataclass(frozen=True)
class _Segment:
    """Row groups that are decoded sequentially, in blocks of `block_rows` rows."""

    file: InputFile
    metadata: pq.FileMetaData
    group_indexes: range
    start_row: int
    row_count: int
    block_rows: int


def open_parquet(context: ReadContext, files: list[InputFile]) -> BatchReader:
    """Collective."""
    footers, head = [], None
    for file in files:
        file = ensure_seekable(context, file)
        with file.translate_errors(), _open_file(file) as parquet:
            check_single_file(file, parquet.metadata)
            footers.append((file, parquet.metadata))
            if head is None:
                head = pa.Table.from_batches([], parquet.schema_arrow)
    reader = _ParquetReader(context, footers, *allgather_file_head(context, files, head))
    if context.partitioner.is_local and context.partitioner.rank_count > 1:
        reader.allgather_first_rows()
    return reader


class _ParquetReader(TypedReader):
    def __init__(
        self,
        context: ReadContext,
        footers: list[tuple[InputFile, pq.FileMetaData]],
        head: TableHead,
        partitions: PartitionColumns,
    ) -> None:
        super().__init__(context, head)
        self._footers, self._partitions = footers, partitions
        self._row_count = sum(metadata.num_rows for _, metadata in footers)
        #: Read on demand, since few runs need them. A string is the error of reading them.
        self._first_rows: pa.Table | str | None = None

    def get_first_values(self, index: int) -> list[Any]:
        if self._first_rows is None:
            self._first_rows = self._read_first_rows() or self._head
        if isinstance(self._first_rows, str):
            raise InputError(self._first_rows)
        return self._first_rows.column(index).to_pylist()

    def allgather_first_rows(self) -> None:
        """Fetch the first rows in advance, since only the rank that has their file can read it."""
        try:
            local_rows = self._read_first_rows()
        except InputError as error:  # It may concern a column that the run does not use.
            local_rows = str(error)
        first_rows = self._context.partitioner.allgather_first(local_rows, "first Parquet rows")
        self._first_rows = first_rows or self._head

    def _read_first_rows(self) -> pa.Table | None:
        request = self._context.request
        row_count = min(HEAD_ROWS, request.options.chunk_rows or HEAD_ROWS)
        for file, metadata in self._footers:
            with file.translate_errors(), _open_file(file, metadata) as parquet:
                groups = range(min(metadata.num_row_groups, row_count))
                leaves = list(range(metadata.num_columns))
                reopen = partial(_open_file, file, metadata)
                check_expansion(request, file, metadata, groups, leaves, row_count, reopen)
                for batch in parquet.iter_batches(row_count, use_threads=False):
                    table = self._partitions.append_to(pa.Table.from_batches([batch]), file)
                    all_indexes = range(len(self._header))
                    indexes = self.match_columns(file.name, table.column_names, all_indexes)
                    return decode_table(table.select(indexes))
        return None

    def _estimate_list_length(self) -> float:
        if not any(map(pa.types.is_nested, self._head.schema.types)):
            return 0
        value_count = sum(
            metadata.row_group(group).column(leaf).num_values
            for _, metadata in self._footers
            for leaf, column in enumerate(metadata.schema)
            if column.max_repetition_level
            for group in range(metadata.num_row_groups)
        )
        return value_count / max(self._row_count, 1)

    def open_batches(self, column_types: ColumnTypes) -> Work[Batch]:
        block_rows = self.compute_block_rows(self._row_count)
        segments = [each for footer in self._footers for each in _split_file(*footer, block_rows)]
        decode_segment = partial(self._decode_segment, column_types)
        return _ParquetBlocks(self._context, segments, column_types, decode_segment)

    def _decode_segment(
        self, column_types: ColumnTypes, segment: _Segment, use_threads: bool
    ) -> Iterator[pa.Table]:
        file, metadata, groups = segment.file, segment.metadata, segment.group_indexes
        request, partitions, block_rows = (
            self._context.request,
            self._partitions,
            segment.block_rows,
        )
        with file.translate_errors():
            parquet = _open_file(file, metadata, _find_dictionary_leaves(segment))
            header = parquet.schema_arrow.names + partitions.names
            names = [header[i] for i in self.match_columns(file.name, header, column_types)]
            roots = set(names)
            paths = parquet.reader.column_paths
            leaves = [leaf for leaf, path in enumerate(paths) if path[0] in roots]
            reopen = partial(_open_file, file, metadata)
            check_expansion(request, file, metadata, groups, leaves, block_rows, reopen)
            chunks = (metadata.row_group(group).column(leaf) for leaf in leaves for group in groups)
            self._context.executor.bytes_read.add(sum(c.total_compressed_size for c in chunks))
            stored_names = [name for name in names if name not in partitions.names]
            batches = parquet.iter_batches(block_rows, list(groups), stored_names, use_threads)
            for table in iter_tables(batches, block_rows):
                file.check_unchanged()
                yield partitions.append_to(table, file).select(names)


def _split_file(file: InputFile, metadata: pq.FileMetaData, block_rows: int) -> Iterator[_Segment]:
    start_group = start_row = row_count = 0
    for stop_group in range(1, metadata.num_row_groups + 1):
        row_count += metadata.row_group(stop_group - 1).num_rows
        if row_count and (2 * row_count > block_rows or stop_group == metadata.num_row_groups):
            block_count = -(-row_count // block_rows)
            groups, even_rows = range(start_group, stop_group), -(-row_count // block_count)
            yield _Segment(file, metadata, groups, start_row, row_count, even_rows)
            start_group, start_row, row_count = stop_group, start_row + row_count, 0


def _find_dictionary_leaves(segment: _Segment) -> list[int]:
    """Return the text columns that have few distinct values, and so are best left encoded."""
    groups = list(map(segment.metadata.row_group, segment.group_indexes))
    return [
        leaf
        for leaf, column in enumerate(segment.metadata.schema)
        if column.physical_type == "BYTE_ARRAY"
        and column.converted_type == "UTF8"
        # pyarrow cannot merge the dictionaries of several row groups within lists.
        and (len(groups) == 1 or len(column.path) == len(column.name))
        and all(
            chunk.num_values >= _MIN_DICTIONARY_VALUES
            and chunk.total_uncompressed_size < _MAX_DICTIONARY_VALUE_BYTES * chunk.num_values
            for chunk in (group.column(leaf) for group in groups)
        )
    ]


class _ParquetBlocks(Work[Batch]):
    """The workers decode. Segments are interleaved, so that workers do not wait for each other."""

    def __init__(
        self,
        context: ReadContext,
        segments: list[_Segment],
        column_types: ColumnTypes,
        decode_segment: Callable[[_Segment, bool], Iterator[pa.Table]],
    ) -> None:
        self._context, self._segments = context, segments
        self._column_types, self._decode_segment = column_types, decode_segment
        blocks = [
            (segment_index, block_index)
            for segment_index, segment in enumerate(segments)
            for block_index in range(-(-segment.row_count // segment.block_rows))
        ]
        self._local_blocks = [blocks[i] for i in context.partitioner.get_block_range(len(blocks))]
        self.share = len(self._local_blocks)

    def pieces(self, selected_keys: Container[int] | None = None) -> Iterator[Piece[Batch]]:
        keys_by_segment: dict[int, dict[int, int]] = {}
        for segment_index, block_index in self._local_blocks:
            key = self._context.partitioner.get_block_key(block_index, segment_index)
            if selected_keys is None or key in selected_keys:
                keys_by_segment.setdefault(segment_index, {})[block_index] = key
        thread_count = self._context.resources.threads
        # pyarrow's own threads decode a column each. They suit a rank that has all the cores.
        use_threads = len(keys_by_segment) < pa.cpu_count() <= thread_count
        use_threads = use_threads and len(self._local_blocks) > 1
        iterators = [
            self._iter_pieces(self._segments[index], keys, use_threads)
            for index, keys in keys_by_segment.items()
        ]
        for interleaved in batched(iterators, thread_count, strict=False):
            for pieces in zip_longest(*interleaved):
                yield from filter(None, pieces)

    def _iter_pieces(
        self, segment: _Segment, keys_by_block: dict[int, int], use_threads: bool
    ) -> Iterator[Piece[Batch]]:
        tables = self._decode_segment(segment, use_threads)
        cursor = _SegmentCursor(segment, tables, keys_by_block, self._column_types)
        for block_index, key in keys_by_block.items():
            yield Piece(key, partial(cursor.take, block_index))


class _SegmentCursor:
    """Serves the blocks `block_indexes` of a segment to workers that may ask out of order."""

    def __init__(
        self,
        segment: _Segment,
        tables: Iterator[pa.Table],
        block_indexes: Container[int],
        column_types: ColumnTypes,
    ) -> None:
        self._segment, self._block_indexes, self._column_types = (
            segment,
            block_indexes,
            column_types,
        )
        self._tables, self._lock = enumerate(tables), threading.Lock()
        self._decoded: dict[int, pa.Table] = {}
        name = segment.file.name
        self._error = InputError(f"{name} is corrupt: it has fewer rows than its footer says.")

    def take(self, block_index: int) -> Batch:
        with self._lock:
            while block_index not in self._decoded:
                try:
                    index, table = next(self._tables)
                except InputError as error:
                    self._error = error
                    raise
                except StopIteration:
                    raise self._error from None
                if index in self._block_indexes:
                    self._decoded[index] = table
            table = self._decoded.pop(block_index)
        segment = self._segment
        start = segment.start_row + block_index * segment.block_rows
        return create_batch(segment.file.name, self._column_types, start, table)
