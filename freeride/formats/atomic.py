"""Atomic, durable replacement of a file."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from freeride.errors import FreerideError, ResourceError, UsageError

_OUT_OF_SPACE_ERRORS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}
_DESCRIPTOR_DIRECTORY = Path("/proc/self/fd")
_STANDARD_DESCRIPTORS = {"/dev/stdout": 1, "/dev/stderr": 2}
_temporary_paths: set[Path] = set()


@contextmanager
def whole_file(path: str | Path) -> Iterator[BinaryIO]:
    """Yield a stream whose content atomically replaces `path` if the block raises no exception.

    The content is synced to disk before the rename. On Linux the file has no name while it is
    written, so even SIGKILL leaves no partial file. A pipe, a device or an open descriptor such as
    `/dev/stderr` is written directly.
    """
    target = Path(path)
    try:
        if (descriptor := _parse_descriptor_path(target)) is not None:
            # The path resolves to the shell's redirection target, which must not be replaced.
            with os.fdopen(os.dup(descriptor), "wb") as stream:
                yield stream
        elif _is_special_file(target):
            with target.open("wb") as stream:
                yield stream
        else:
            with _replace_atomically(target.resolve()) as stream:
                yield stream
    except BrokenPipeError:
        raise
    except OSError as error:
        raise _create_write_error(path, error) from error


def check_writable(path: str | Path) -> None:
    """Raise an error if `whole_file(path)` could not create its file. Does not modify `path`."""
    target = Path(path)
    if target.is_dir():
        raise UsageError(f"Cannot write {path}: it is a directory.")
    if _parse_descriptor_path(target) is not None:
        return
    if _is_special_file(target):
        # Opening a named pipe would block, and closing it would end its reader's input.
        if not os.access(target, os.W_OK):
            raise UsageError(f"Cannot write {path}: {os.strerror(errno.EACCES)}.")
        return
    # Replacing a file needs a writable directory, even if the file itself is writable.
    try:
        with _reserve_temporary_path(target.resolve().parent) as temporary_path:
            temporary_path.touch(exist_ok=False)
    except OSError as error:
        raise _create_write_error(path, error, "its directory is missing or read-only") from error


def remove_temporary_files() -> None:
    """Remove incomplete files, before the process exits without unwinding."""
    for path in list(_temporary_paths):
        with suppress(OSError):
            path.unlink()


def _create_write_error(path: str | Path, error: OSError, cause: str = "") -> FreerideError:
    if error.errno in _OUT_OF_SPACE_ERRORS:
        return ResourceError(f"Cannot write {path}: {error.strerror}.")
    return UsageError(f"Cannot write {path}: {cause or error.strerror or error}.")


def _is_special_file(path: Path) -> bool:
    return path.exists() and not path.is_file()


def _parse_descriptor_path(path: Path) -> int | None:
    """Return the descriptor that a `path` such as `/dev/fd/3` refers to, or else None."""
    if path.parent in (Path("/dev/fd"), _DESCRIPTOR_DIRECTORY) and path.name.isdecimal():
        return int(path.name)
    return _STANDARD_DESCRIPTORS.get(str(path))


@contextmanager
def _replace_atomically(target: Path) -> Iterator[BinaryIO]:
    with _reserve_temporary_path(target.parent) as temporary_path:
        unnamed_fd = _open_unnamed_file(target.parent)
        with (
            temporary_path.open("xb") if unnamed_fd is None else os.fdopen(unnamed_fd, "wb")
        ) as stream:
            with suppress(FileNotFoundError):
                os.fchmod(stream.fileno(), stat.S_IMODE(target.stat().st_mode))
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
            if unnamed_fd is not None:
                # Any `src_dir_fd` makes Python call linkat, which unlike link follows the symlink.
                source = _DESCRIPTOR_DIRECTORY / str(unnamed_fd)
                os.link(source, temporary_path, src_dir_fd=unnamed_fd)
        temporary_path.replace(target)
    _sync_directory(target.parent)


@contextmanager
def _reserve_temporary_path(directory: Path) -> Iterator[Path]:
    """Yield an unused hidden path in `directory`, and remove its file afterwards."""
    path = directory / f".freeride-{os.urandom(8).hex()}.part"
    _temporary_paths.add(path)
    try:
        yield path
    finally:
        with suppress(OSError):
            path.unlink()
        _temporary_paths.discard(path)


def _open_unnamed_file(directory: Path) -> int | None:
    if hasattr(os, "O_TMPFILE") and _DESCRIPTOR_DIRECTORY.is_dir():
        with suppress(OSError):  # Network file systems do not support O_TMPFILE.
            return os.open(directory, os.O_TMPFILE | os.O_WRONLY, 0o666)
    return None


def _sync_directory(directory: Path) -> None:
    """Make a rename durable. The directory may be unreadable, or its file system unable to sync."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
