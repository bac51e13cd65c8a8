"""Checks of a Parquet file's footer, before any row is decoded."""

import mmap
from collections.abc import Callable, Iterable

import pyarrow as pa
import pyarrow.parquet as pq
lazy import pyarrow.compute as pc

from freeride.data.limits import MAX_LINE_BYTES
from freeride.data.messages import quote
from freeride.data.readers.files import InputFile
from freeride.data.request import Request
from freeride.errors import InputError

#: One column of a block may exceed either of these limits, but not both.
MAX_DECODED_BYTES, MAX_EXPANSION = 256 << 20, 1000
#: The footer has no list lengths. Beyond this expansion, assume that one row holds all values.
MAX_LIST_EXPANSION = 100_000
LIST_VALUE_BYTES = 8


def check_single_file(file: InputFile, metadata: pq.FileMetaData) -> None:
    """Reject concatenated files, whose last footer would describe the rows of the first."""
    if not metadata.num_row_groups or not metadata.num_columns:
        return
    chunk = metadata.row_group(metadata.num_row_groups - 1).column(metadata.num_columns - 1)
    data_start = chunk.dictionary_page_offset or chunk.data_page_offset
    data_end = data_start + chunk.total_compressed_size
    with file.open() as stream, mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as data:
        if data.find(b"PAR1PAR1", data_end, file.size - metadata.serialized_size) >= 0:
            raise InputError(f"{file.name} is several Parquet files joined. Give each separately.")


def check_expansion(
    request: Request,
    file: InputFile,
    metadata: pq.FileMetaData,
    group_indices: Iterable[int],
    leaf_indices: list[int],
    block_rows: int,
    open_as_dictionary: Callable[[list[int]], pq.ParquetFile],
) -> None:
    """Reject column chunks in which a block of `block_rows` rows would decode to too many bytes."""
    leaf_indices = [
        leaf for leaf in leaf_indices if _has_unbounded_size(metadata.schema.column(leaf))
    ]
    for group_index in group_indices:
        group = metadata.row_group(group_index)
        row_count = min(block_rows, group.num_rows)
        for leaf in leaf_indices if row_count else ():
            chunk = group.column(leaf)
            limit = max(MAX_DECODED_BYTES, MAX_EXPANSION * chunk.total_compressed_size)
            list_bytes = LIST_VALUE_BYTES * (chunk.num_values - group.num_rows)
            block_bytes = (list_bytes + chunk.total_uncompressed_size) * row_count // group.num_rows
            row_bytes = block_bytes // row_count
            if list_bytes > max(limit, MAX_LIST_EXPANSION * chunk.total_compressed_size):
                row_bytes = block_bytes = list_bytes
            elif row_bytes <= MAX_LINE_BYTES and _may_repeat_long_strings(chunk, limit):
                with open_as_dictionary([leaf]) as parquet:
                    batches = parquet.reader.iter_batches(row_count, [group_index], [leaf], False)
                    block_bytes = max(block_bytes, _measure_strings(batches, chunk, limit))
                row_bytes = block_bytes // row_count
            subject = f"{file.name}: column {quote(chunk.path_in_schema)} expands from"
            if row_bytes > MAX_LINE_BYTES:
                raise InputError(
                    f"{subject} {chunk.total_compressed_size:,} bytes to {row_bytes >> 20:,} MB "
                    f"in one row; the limit is {MAX_LINE_BYTES >> 20} MB."
                )
            if block_bytes > limit:
                option = request.format_option("chunk_rows", MAX_LINE_BYTES // max(row_bytes, 1))
                raise InputError(
                    f"{subject} {chunk.total_compressed_size:,} bytes to {block_bytes >> 20:,} MB "
                    f"in {row_count:,} rows; the limit is {limit >> 20:,} MB. "
                    f"Leave the column out, or read fewer rows at a time with {option}."
                )


def _has_unbounded_size(column: pq.ColumnSchema) -> bool:
    return bool(column.max_repetition_level or column.physical_type.endswith("BYTE_ARRAY"))


def _may_repeat_long_strings(chunk: pq.ColumnChunkMetaData, limit: int) -> bool:
    """Return whether the dictionary is worth reading: it compresses well, or its indices do."""
    if chunk.physical_type != "BYTE_ARRAY" or not chunk.has_dictionary_page:
        return False
    stored_bytes, page_bytes = chunk.total_compressed_size, chunk.total_uncompressed_size
    index_bytes = stored_bytes - (chunk.data_page_offset - chunk.dictionary_page_offset)
    is_repetitive = page_bytes > 20 * stored_bytes or 8 * index_bytes < chunk.num_values
    return bool(page_bytes * chunk.num_values > limit and (is_repetitive or index_bytes < 1024))


def _measure_strings(
    batches: Iterable[pa.RecordBatch], chunk: pq.ColumnChunkMetaData, limit: int
) -> int:
    """Return the decoded bytes of the first of `batches` that exceeds `limit`, or else 0."""
    for batch in batches:
        values = batch.column(0)
        while pa.types.is_nested(values.type):
            values = values.field(0) if pa.types.is_struct(values.type) else values.values
        if not pa.types.is_dictionary(values.type):
            break
        if not len(values.dictionary):
            continue
        # The whole dictionary is often shorter than one long string.
        if values.dictionary.nbytes * chunk.num_values <= limit:
            break
        lengths = pc.binary_length(values.dictionary)
        if pc.max(lengths).as_py() * chunk.num_values <= limit:
            break
        if (byte_count := pc.sum(lengths.take(values.indices)).as_py() or 0) > limit:
            return int(byte_count)
    return 0
