"""Presents `.npy` files as one array whose row slices are read on demand."""

import io
import math
import mmap
import os
import threading
import weakref
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

import numpy as np

from freeride.data.context import ReadContext
from freeride.data.readers.files import InputFile, ensure_seekable
from freeride.errors import InputError

_HUGE_PAGE_BYTES = 2 << 20


@dataclass(frozen=True)
class _NpyFile:
    file: InputFile
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    is_fortran_order: bool

    def read(self, descriptor: int, start: int, stop: int) -> np.ndarray:
        width, itemsize = math.prod(self.shape[1:]), self.dtype.itemsize
        element_offsets = [start * width]
        if self.is_fortran_order:
            element_offsets = [column * self.shape[0] + start for column in range(width)]
        count = (stop - start) * width
        values = (
            _allocate_buffer(count * itemsize)
            .view(self.dtype)
            .reshape(len(element_offsets), count // (len(element_offsets) or 1))
        )
        for element_offset, out in zip(element_offsets, values.view(np.uint8), strict=True):
            offset = self.offset + element_offset * itemsize
            while len(out):
                if not (read_count := os.preadv(descriptor, [out.data], offset)):
                    raise EOFError("it ends early")
                out, offset = out[read_count:], offset + read_count
        return (values.T if self.is_fortran_order else values).reshape(
            stop - start, *self.shape[1:]
        )


def _allocate_buffer(nbytes: int) -> np.ndarray:
    """Use huge pages if little is wasted: faulting in small ones is slower than reading."""
    padding = -nbytes % _HUGE_PAGE_BYTES
    if 8 * padding >= nbytes or not hasattr(mmap, "MADV_HUGEPAGE"):
        return np.empty(nbytes, np.uint8)
    memory = mmap.mmap(-1, nbytes + _HUGE_PAGE_BYTES + padding, mmap.MAP_PRIVATE)
    with suppress(OSError):  # The kernel may have none.
        memory.madvise(mmap.MADV_HUGEPAGE)
    buffer = np.frombuffer(memory, np.uint8)
    return buffer[-buffer.ctypes.data % _HUGE_PAGE_BYTES :][:nbytes]


def _read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    formats = np.lib.format
    match formats.read_magic(stream):
        case (1, 0):
            return formats.read_array_header_1_0(stream)
        case (2, 0):
            return formats.read_array_header_2_0(stream)
        case (3, 0):
            # numpy has no public reader for this version, which is version 2 in UTF-8.
            text = stream.read(int.from_bytes(stream.read(4), "little")).decode()
            header = text.encode("ascii", "backslashreplace")
            prefixed = io.BytesIO(len(header).to_bytes(4, "little") + header)
            return formats.read_array_header_2_0(prefixed)
        case version:
            raise ValueError(f"unknown format version {version}")


def _inspect_file(file: InputFile) -> _NpyFile:
    with file.open() as stream:
        shape, is_fortran_order, dtype = _read_header(stream)
        offset = stream.tell()
        if dtype.hasobject:
            raise InputError(f"{file.name} holds pickled objects, which are not safe to load.")
        if len(shape) not in (1, 2) or min(shape) < 0:
            raise InputError(f"{file.name} must have rows and columns, not the shape {shape}.")
        end = offset + math.prod(shape) * dtype.itemsize
        if file.size < end:
            raise EOFError("it ends early")
        stream.seek(end)
        if stream.read(6) == np.lib.format.MAGIC_PREFIX:
            raise InputError(f"{file.name} holds several arrays. Save each to its own file.")
    return _NpyFile(file, offset, shape, dtype, is_fortran_order)


class NpyArray:
    def __init__(self, context: ReadContext, files: list[InputFile]) -> None:
        self._parts = [_inspect_file(ensure_seekable(context, file)) for file in files]
        reference = self._parts[0]
        for part in self._parts:
            if (part.shape[1:], part.dtype) != (reference.shape[1:], reference.dtype):
                raise InputError(
                    f"{part.file.name} holds {part.dtype} of the shape {part.shape}, but "
                    f"{reference.file.name} holds {reference.dtype} of the shape {reference.shape}."
                )
        self.source_name = files[0].name + (" and the files after it" if files[1:] else "")
        self._starts = np.cumsum([0, *(part.shape[0] for part in self._parts)]).tolist()
        self.shape, self.dtype = (self._starts[-1], *reference.shape[1:]), reference.dtype
        self._open_file: tuple[_NpyFile, int, weakref.finalize] | None = None
        self._lock = threading.Lock()

    def _read(self, part: _NpyFile, start: int, stop: int) -> np.ndarray:
        """The last file stays open, because the kernel reads ahead only on one descriptor."""
        with self._lock, part.file.translate_errors():
            if self._open_file and self._open_file[0] is not part:
                self._open_file[2]()
                self._open_file = None
            if not self._open_file:
                descriptor = os.open(part.file.path, os.O_RDONLY)
                self._open_file = part, descriptor, weakref.finalize(self, os.close, descriptor)
            return part.read(self._open_file[1], start, stop)

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(self.shape[0])
        pieces = [
            self._read(part, max(start - low, 0), min(stop, high) - low)
            for part, low, high in zip(self._parts, self._starts, self._starts[1:], strict=False)
            if low < stop and start < high
        ]
        if len(pieces) == 1:
            return pieces[0]
        return np.concatenate([np.empty((0, *self.shape[1:]), self.dtype), *pieces])
