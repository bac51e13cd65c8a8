"""Decompressing streams that report damage anywhere in a file."""

import io
from collections.abc import Callable, Iterator
from typing import IO, Any
lazy from compression import bz2, gzip, lzma, zstd

READ_BYTES = 128 << 10
DECOMPRESSED_BYTES = 256 << 10


class _IteratorStream(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._pending = filter(None, pieces), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        pending = self._pending or memoryview(next(self._pieces, b""))
        count = min(len(buffer), len(pending))
        buffer[:count], self._pending = pending[:count], pending[count:]
        return count


def open_iterator(pieces: Iterator[bytes]) -> IO[bytes]:
    """Return a stream of the concatenated `pieces`."""
    return io.BufferedReader(_IteratorStream(pieces))


def open_decompressed(stream: IO[bytes], compression: str) -> Any:
    match compression:
        case "gzip":
            return gzip.open(stream)
        case "bzip2":
            return open_iterator(_decompress(stream, bz2.BZ2Decompressor))
        case "xz":
            return open_iterator(_decompress(stream, lzma.LZMADecompressor))
    # The default refuses the windows of `zstd --long`.
    return zstd.open(stream, options={zstd.DecompressionParameter.window_log_max: 31})


def _decompress(stream: IO[bytes], create_decompressor: Callable[[], Any]) -> Iterator[bytes]:
    """Yield the content of every concatenated stream, skipping null padding between them.

    `bz2.open` and `lzma.open` treat padding or a damaged later stream as the end of the file.
    """
    data = b""
    while data or (data := stream.read(READ_BYTES)):
        if not (data := data.lstrip(b"\0")):
            continue
        decompressor = create_decompressor()
        yield decompressor.decompress(data, DECOMPRESSED_BYTES)
        while not decompressor.eof:
            data = b""
            if decompressor.needs_input and not (data := stream.read(READ_BYTES)):
                raise EOFError("it ends before the end-of-stream marker")
            yield decompressor.decompress(data, DECOMPRESSED_BYTES)
        data = decompressor.unused_data
