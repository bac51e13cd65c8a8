"""Reads Arrow IPC files, in the file or the stream format."""

import mmap
import struct
from collections.abc import Container, Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa

from freeride.data.blocks.slices import MAX_BLOCK_BYTES
from freeride.data.context import ReadContext
from freeride.data.readers.base import Batch, BatchReader, ColumnTypes
from freeride.data.readers.files import InputFile, ensure_seekable
from freeride.data.readers.partitions import PartitionColumns
from freeride.data.readers.typed import (
    HEAD_ROWS,
    TableHead,
    TypedReader,
    allgather_file_head,
    iter_tables,
)
from freeride.dataset import MappedWork
from freeride.errors import InputError
from freeride.passes import Piece, Work

#: A batch above this size and an eighth of the budget is memory-mapped instead of read.
MAX_UNMAPPED_BYTES = 16 << 20
_READ_OPTIONS = pa.ipc.IpcReadOptions(use_threads=False)

type _IpcReader = pa.ipc.RecordBatchFileReader | _ConcatenatedStreams


class _Segment(NamedTuple):
    """Consecutive batches that one rank reads."""

    file: InputFile
    #: None for the stream format, which has no index and so is one segment.
    batch_indexes: range | None
    is_mapped: bool


#: A segment, the index of a row within it, and the rows from there on.
type _RawBlock = tuple[_Segment, int, pa.Table]


def open_arrow(context: ReadContext, files: list[InputFile]) -> BatchReader:
    """Collective."""
    resources, segments, head = context.resources, [], None
    max_unmapped_bytes = max(MAX_UNMAPPED_BYTES, (resources.memory + resources.cache) // 8)
    for file in files:
        file = ensure_seekable(context, file)
        with _open_ipc(file, is_mapped=True) as (reader, mapping):
            if mapping and not isinstance(reader, _ConcatenatedStreams):
                _check_single_file(file, mapping)
            first = next(filter(len, _iter_batches(reader, None)), None)
            # Map only if necessary, since truncating a mapped file kills the process.
            is_mapped = first is not None and first.get_total_buffer_size() > max_unmapped_bytes
            segments += [_Segment(file, each, is_mapped) for each in _split_file(file, reader)]
            if head is None:
                batches = [] if first is None else [_copy_validated(first.slice(0, HEAD_ROWS))]
                head = pa.Table.from_batches(batches, reader.schema)
    return _ArrowReader(context, segments, *allgather_file_head(context, files, head))


class _ArrowReader(TypedReader, Work[_RawBlock]):
    reads = True

    def __init__(
        self,
        context: ReadContext,
        segments: list[_Segment],
        head: TableHead,
        partitions: PartitionColumns,
    ) -> None:
        super().__init__(context, head)
        self._segments, self._partitions = segments, partitions

    def open_batches(self, column_types: ColumnTypes) -> Work[Batch]:
        def convert_block(key: int, block: _RawBlock) -> Batch:
            (file, indexes, _), start, table = block
            is_later = indexes and indexes.start
            name = (
                f"{file.name} from batch {indexes.start + 1}" if indexes and is_later else file.name
            )
            table = self._partitions.append_to(table, file)
            with file.translate_errors():
                for index in self.match_columns(name, table.column_names, column_types):
                    _validate_layout(table.column(index).chunks)
            return self._copy_batch(name, column_types, start, table)

        return MappedWork(self, convert_block)

    def pieces(self, selected_keys: Container[int] | None = None) -> Iterator[Piece[_RawBlock]]:
        partitioner, block_rows = self._context.partitioner, self.compute_block_rows()
        local_indexes = partitioner.get_block_range(len(self._segments))
        for (file, is_mapped), indexes in groupby(local_indexes, lambda i: self._segments[i][::2]):
            with _open_ipc(file, is_mapped) as (reader, mapping):
                for segment_index in indexes:
                    segment = self._segments[segment_index]
                    tables = iter_tables(self._read_segment(segment, reader), block_rows)
                    for block_index, table in enumerate(tables):
                        key = partitioner.get_block_key(block_index, segment_index)
                        if selected_keys is None or key in selected_keys:
                            yield Piece.from_chunk(key, (segment, block_index * block_rows, table))
                        if mapping:
                            file.check_unchanged()
                            mapping.madvise(mmap.MADV_DONTNEED)

    def _read_segment(self, segment: _Segment, reader: _IpcReader) -> Iterator[pa.RecordBatch]:
        for batch in _iter_batches(reader, segment.batch_indexes):
            segment.file.check_unchanged()
            self._context.executor.bytes_read.add(batch.get_total_buffer_size())
            yield batch


@contextmanager
def _open_ipc(file: InputFile, is_mapped: bool) -> Iterator[tuple[_IpcReader, mmap.mmap | None]]:
    with file.translate_errors(), pa.OSFile(file.path) as stream:
        is_stream = stream.read(6) != b"ARROW1"
        stream.seek(0)
        mapping = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) if is_mapped else None
        source = pa.BufferReader(pa.py_buffer(mapping)) if mapping else stream
        if is_stream:
            yield _ConcatenatedStreams(file, source), mapping
        else:
            yield pa.ipc.open_file(source, options=_READ_OPTIONS), mapping


class _ConcatenatedStreams:
    """The record batches of all the streams in `source`."""

    def __init__(self, file: InputFile, source: pa.NativeFile) -> None:
        self._file, self._source = file, source
        self._reader = pa.ipc.open_stream(source, options=_READ_OPTIONS)
        self.schema = self._reader.schema

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        yield from self._reader
        while self._source.tell() < self._file.size:
            reader = pa.ipc.open_stream(self._source, options=_READ_OPTIONS)
            if reader.schema != self.schema:
                raise InputError(
                    f"{self._file.name} holds Arrow streams with different schemas. "
                    "Save each to its own file."
                )
            yield from reader


def _check_single_file(file: InputFile, data: mmap.mmap) -> None:
    """Reject concatenated files, whose last footer would describe the batches of the first."""
    footer = len(data) - 10 - struct.unpack_from("<i", data, len(data) - 10)[0]
    # The footer is a FlatBuffers table. Its fourth field is a vector of 24-byte `Block` structs.
    table = footer + struct.unpack_from("<I", data, footer)[0]
    vtable = table - struct.unpack_from("<i", data, table)[0]
    vtable_size, field_offset = struct.unpack_from("<H8xH", data, vtable)
    data_end = 0
    if vtable_size >= 12 and field_offset:
        vector = table + field_offset + struct.unpack_from("<I", data, table + field_offset)[0]
        if count := struct.unpack_from("<I", data, vector)[0]:
            data_end = sum(struct.unpack_from("<qi4xq", data, vector + 4 + 24 * (count - 1)))
    if data.find(b"ARROW1ARROW1", data_end, footer) >= 0:
        raise InputError(f"{file.name} is several Arrow files joined. Give each separately.")


def _split_file(file: InputFile, reader: _IpcReader) -> list[range | None]:
    """Return the batch indexes of each segment."""
    if isinstance(reader, _ConcatenatedStreams):
        return [None]
    count = reader.num_record_batches
    step = max(count * MAX_BLOCK_BYTES // file.size, 1)
    return [range(start, min(start + step, count)) for start in range(0, count, step)]


def _iter_batches(reader: _IpcReader, indexes: range | None) -> Iterator[pa.RecordBatch]:
    if not isinstance(reader, _ConcatenatedStreams):
        reader = map(reader.get_batch, indexes or range(reader.num_record_batches))
    for batch in reader:
        batch.validate()
        yield batch


def _validate_layout(arrays: list[pa.Array]) -> None:
    """Validate offsets and codes, which kernels trust. UTF-8 is checked later, once per label."""
    binary_types = {pa.string(): pa.binary(), pa.large_string(): pa.large_binary()}
    for array in arrays:
        binary_type = binary_types.get(array.type)
        (array if binary_type is None else array.view(binary_type)).validate(full=True)


def _copy_validated(batch: pa.RecordBatch) -> pa.RecordBatch:
    batch.validate(full=True)
    return pa.concat_batches([batch])
