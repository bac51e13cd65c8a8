"""Splits text files into blocks of complete records.

Block k begins after the first record end at or beyond k times the block size, so the blocks do not
depend on the rank that reads them.
"""

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import NamedTuple

from freeride.data.blocks.slices import compute_block_bytes
from freeride.data.context import ReadContext
from freeride.data.diagnostics import Diagnostics
from freeride.data.inference.delimiters import describe_delimiter
from freeride.data.kernels import _lines
from freeride.data.limits import MAX_LINE_BYTES
from freeride.data.partitioning import MAX_BLOCKS_PER_FILE
from freeride.data.readers.files import InputFile
from freeride.data.readers.text import TextFile
from freeride.data.request import InputOptions
from freeride.errors import InputError
from freeride.passes import Piece, Work
from freeride.storage.block_cache import Block, BlockCache, StorageLevel

MAX_TEXT_BLOCK_BYTES = 8 << 20
#: The read size beyond a rank's range, to complete its last record.
_TAIL_BYTES = 4 << 10
_ASSUMED_COMPRESSION_RATIO = 8
_QUOTE_STATES = (_lines.FIELD_START, _lines.IN_FIELD, _lines.IN_QUOTES, _lines.AFTER_QUOTE)


@dataclass(frozen=True)
class Dialect:
    """How to split one file. A parser may subclass it to add what it knows about that file."""

    delimiter: str
    has_quoting: bool
    #: The offset of the first record of data.
    data_offset: int


class TextBlock[D: Dialect](NamedTuple):
    text: TextFile
    dialect: D
    offset: int
    #: Complete records, with a line end after the last.
    data: bytes

    def locate(self, offset: int = 0, line_offset: int = 0) -> str:
        return self.text.locate(self.offset + offset, line_offset)


class _BlockRange(NamedTuple):
    """The blocks of one file that this rank parses."""

    file_index: int
    start: int = 0
    stop: int = MAX_BLOCKS_PER_FILE
    step: int = 1


def compute_text_block_bytes(files: list[InputFile], max_bytes: int) -> int:
    """Return a block size that divides a small input evenly among the threads."""
    sizes = (file.size * (_ASSUMED_COMPRESSION_RATIO if file.compression else 1) for file in files)
    return compute_block_bytes(sum(sizes), max_bytes)


def open_text_blocks[D: Dialect](
    context: ReadContext,
    files: list[InputFile],
    block_bytes: int,
    detect_dialect: Callable[[TextFile], D],
) -> Work[TextBlock[D]]:
    """Return this rank's blocks. `detect_dialect` sees each file that it reads. Collective."""
    blocks = _TextBlocks(context, files, min(block_bytes, MAX_TEXT_BLOCK_BYTES), detect_dialect)
    if not context.partitioner.is_local and context.partitioner.rank_count > 1:
        blocks.allgather_quote_state()
    return blocks


def report_delimiter(options: InputOptions, diagnostics: Diagnostics, delimiter: str) -> None:
    if delimiter != "," and not options.delimiter:
        diagnostics.add_remark(f"split at {describe_delimiter(delimiter)}")


class _TextBlocks[D: Dialect](Work[TextBlock[D]]):
    def __init__(
        self,
        context: ReadContext,
        files: list[InputFile],
        block_bytes: int,
        detect_dialect: Callable[[TextFile], D],
    ) -> None:
        self._partitioner, self._bytes_read = context.partitioner, context.executor.bytes_read
        self._block_bytes, self._detect_dialect = block_bytes, detect_dialect
        self._texts = [TextFile(context.request, file) for file in files]
        self._dialects: dict[int, D] = {}
        #: What `allgather_quote_state` has read, by file index and offset.
        self._cached_bytes: dict[tuple[int, int], Block[bytes]] = {}
        self._cache = BlockCache(context.storage, StorageLevel.MEMORY_ONLY)
        self._initial_state = _lines.FIELD_START
        self._split_ranges = self._assign_splittable_files()
        self._ranges = sorted(self._split_ranges + self._assign_streamed_files())
        if len(self._split_ranges) == len(self._ranges):
            self.share = sum(blocks.stop - blocks.start for blocks in self._ranges)
        # A single block needs no prefetching.
        self.reads = self.share != 1

    def _assign_splittable_files(self) -> list[_BlockRange]:
        counts = [-(-t.file.size // self._block_bytes) * t.is_splittable for t in self._texts]
        local = self._partitioner.get_block_range(sum(counts))
        ranges = [
            _BlockRange(index, max(local.start - start, 0), min(local.stop - start, count))
            for index, (count, start) in enumerate(
                zip(counts, accumulate(counts, initial=0), strict=False)
            )
        ]
        return [blocks for blocks in ranges if blocks.start < blocks.stop]

    def _assign_streamed_files(self) -> list[_BlockRange]:
        """Assign entire files. With too few, every rank reads all and parses blocks round-robin."""
        indexes = [index for index, text in enumerate(self._texts) if not text.is_splittable]
        partitioner = self._partitioner
        rank, rank_count = partitioner.rank, partitioner.rank_count
        if partitioner.is_local or len(indexes) >= rank_count:
            return [_BlockRange(indexes[i]) for i in partitioner.get_block_range(len(indexes))]
        return [_BlockRange(i, (rank - i) % rank_count, step=rank_count) for i in indexes]

    def _get_dialect(self, file_index: int) -> D:
        if file_index not in self._dialects:
            self._dialects[file_index] = self._detect_dialect(self._texts[file_index])
        return self._dialects[file_index]

    def allgather_quote_state(self) -> None:
        """Determine whether this rank's range starts inside quotes, from those of lower ranks."""
        ranges = self._split_ranges
        transitions = self._compute_transitions(ranges[-1]) if ranges else list(_QUOTE_STATES)
        all_transitions = self._partitioner.allgather(transitions, "quote states")
        for rank_transitions in all_transitions[: self._partitioner.rank]:
            self._initial_state = rank_transitions[self._initial_state]

    def _compute_transitions(self, blocks: _BlockRange) -> list[int]:
        """Return the quote state at the end of `blocks`, for each state at their start."""
        dialect, file = self._get_dialect(blocks.file_index), self._texts[blocks.file_index].file
        start, stop = blocks.start * self._block_bytes, blocks.stop * self._block_bytes
        states = [_lines.FIELD_START] * len(_QUOTE_STATES)
        if not dialect.has_quoting or not dialect.data_offset < stop < file.size:
            return states
        if start > dialect.data_offset:
            states = list(_QUOTE_STATES)
        for offset, raw in self._read_bytes(blocks, start):
            if cached := self._cache.put(raw, len(raw)):
                self._cached_bytes[blocks.file_index, offset] = cached
            view = memoryview(raw)[max(dialect.data_offset - offset, 0) :]
            ends = {s: _lines.scan_records(view, ord(dialect.delimiter), s)[1] for s in set(states)}
            states = [ends[state] for state in states]
            if offset + len(raw) >= stop:
                break
        return states

    def _read_bytes(self, blocks: _BlockRange, offset: int) -> Iterator[tuple[int, bytes]]:
        """Yield the offset and the bytes of each read, from `offset` to the end of the file."""
        text, stop = self._texts[blocks.file_index], blocks.stop * self._block_bytes
        while cached := self._cached_bytes.pop((blocks.file_index, offset), None):
            self._cache.release(cached)
            yield offset, cached.load()
            offset += cached.nbytes
        for raw in text.read(lambda at: self._block_bytes if at < stop else _TAIL_BYTES, offset):
            self._bytes_read.add(len(raw))
            yield offset, raw
            offset += len(raw)

    def pieces(self, selected_keys: Container[int] | None = None) -> Iterator[Piece[TextBlock[D]]]:
        for blocks in self._ranges:
            for index, offset, parts in self._split_blocks(blocks):
                key = self._partitioner.get_block_key(index, blocks.file_index)
                is_local = (index - blocks.start) % blocks.step == 0
                if is_local and (selected_keys is None or key in selected_keys) and any(parts):
                    yield Piece(key, partial(self._join_block, blocks.file_index, offset, parts))
            self._texts[blocks.file_index].file.check_unchanged()

    def _join_block(self, file_index: int, offset: int, parts: list[memoryview]) -> TextBlock[D]:
        text, dialect = self._texts[file_index], self._dialects[file_index]
        last_part = next(part for part in reversed(parts) if part)
        data = b"".join(parts if last_part[-1] in b"\r\n" else [*parts, b"\n"])
        text.validate_utf8(data, offset)
        if dialect.has_quoting:
            text.check_escapes(data, offset, dialect.delimiter)
        if data[0] == ord("\n"):  # Probably the second byte of a CRLF.
            data, offset = data[1:], offset + 1
        return TextBlock(text, dialect, offset, data)

    def _split_blocks(self, blocks: _BlockRange) -> Iterator[tuple[int, int, list[memoryview]]]:
        """Yield the index, the offset and the parts of each block."""
        text, dialect = self._texts[blocks.file_index], self._get_dialect(blocks.file_index)
        start = blocks.start * self._block_bytes if text.is_splittable else 0
        data_offset, delimiter = dialect.data_offset, ord(dialect.delimiter)
        if blocks.stop * self._block_bytes <= data_offset:
            return
        state = self._initial_state if start > data_offset else _lines.FIELD_START
        index, block_offset, quote_offset = -1, start, start
        parts: list[memoryview] = []
        for offset, raw in self._read_bytes(blocks, start):
            view = memoryview(raw)
            if offset + len(raw) <= data_offset:
                continue
            if is_first := offset <= data_offset:
                view, offset = view[data_offset - offset :], data_offset
            end, state, last_quote = _lines.scan_records(
                view, delimiter, state, dialect.has_quoting
            )
            quote_offset = quote_offset if last_quote < 0 else offset + last_quote
            end = 0 if is_first else end
            if end < 0:
                parts.append(view)
                if offset - block_offset > MAX_LINE_BYTES:
                    if state == _lines.IN_QUOTES:
                        break
                    raise text.create_long_line_error(offset)
                continue
            if index >= 0:
                yield index, block_offset, [*parts, view[:end]]
            index, block_offset, parts = offset // self._block_bytes, offset + end, [view[end:]]
            if index >= blocks.stop:
                return
        if index >= 0 and state == _lines.IN_QUOTES:
            text.check_escapes(b"".join(parts), block_offset, dialect.delimiter)
            raise InputError(f"{text.locate(quote_offset)}: a quote opens and never closes.")
        if index >= 0:
            yield index, block_offset, parts
