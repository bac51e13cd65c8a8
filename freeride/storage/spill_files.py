"""Files of packed values."""

import errno
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Protocol

import numpy as np

from freeride.errors import ResourceError
from freeride.serialization import ByteBuffer, unpack

# Other programs fail on a full disk, so this fraction of it stays free.
_DISK_MARGIN_FRACTION = 0.02
_MAX_DISK_MARGIN_BYTES = 1 << 30
_VAR_TMP = Path("/var/tmp")


class RandomAccessFile(Protocol):
    def read(self, offset: int, length: int) -> np.ndarray: ...


@dataclass(frozen=True, slots=True)
class FileRange:
    """The bytes of one packed value."""

    file: RandomAccessFile
    offset: int
    length: int

    def load(self) -> Any:
        return unpack(self.file.read(self.offset, self.length))


class ValueFile:
    """An open file that threads append packed values to. It closes when it is collected.

    `advice` ends the message of a failed write.
    """

    def __init__(self, stream: IO[bytes], directory: Path, advice: str) -> None:
        self._stream, self._directory, self._advice = stream, directory, advice
        self._append_lock = threading.Lock()
        weakref.finalize(self, _close_stream, stream)

    def append(self, buffers: Sequence[ByteBuffer]) -> FileRange:
        length = sum(map(len, buffers))
        disk = shutil.disk_usage(self._directory)
        try:
            if disk.free - length < min(disk.total * _DISK_MARGIN_FRACTION, _MAX_DISK_MARGIN_BYTES):
                raise OSError(errno.ENOSPC, "The disk is nearly full")
            with self._append_lock:
                offset = self._stream.seek(0, os.SEEK_END)
                self._stream.writelines(buffers)
                self._stream.flush()
        except OSError as error:
            raise create_write_error(self._directory, error, self._advice) from error
        return FileRange(self, offset, length)

    def read(self, offset: int, length: int) -> np.ndarray:
        """Read by position, since threads and forked processes share the file's offset."""
        raw, bytes_read = np.empty(length, np.uint8), 0
        while bytes_read < length:
            count = os.preadv(self._stream.fileno(), [raw[bytes_read:].data], offset + bytes_read)
            if not count:
                raise ResourceError(
                    f"A spill file in {self._directory} is truncated: read {bytes_read} of "
                    f"{length} bytes at offset {offset}."
                )
            bytes_read += count
        return raw


def get_default_scratch_directory() -> Path:
    """Prefer /var/tmp, a disk. Many systems keep /tmp in memory, where a spill would save none."""
    if "TMPDIR" not in os.environ and os.access(_VAR_TMP, os.W_OK):
        return _VAR_TMP
    return Path(tempfile.gettempdir())


def get_free_disk_bytes(directory: Path) -> int:
    try:
        return shutil.disk_usage(directory).free
    except OSError:
        return 0  # Only a run that spills needs the directory, and it reports the error then.


def create_spill_file(directory: Path, advice: str) -> ValueFile:
    """Return a private file with no name, so that not even SIGKILL leaves it behind."""
    advice = f"Give --scratch a directory with free space, or raise --memory. {advice}"
    try:
        return ValueFile(tempfile.TemporaryFile(dir=directory), directory, advice)
    except OSError as error:
        raise create_write_error(directory, error, advice) from error


def create_write_error(directory: Path, error: OSError, advice: str) -> ResourceError:
    return ResourceError(f"Cannot write in {directory}: {error.strerror}. {advice}".strip())


def _close_stream(stream: IO[bytes]) -> None:
    # Closing retries a failed write.
    with suppress(OSError):
        stream.close()
