"""Turns paths into input files: copies pipes, detects compression, and notices changes."""

import io
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import IO, Self
lazy import shutil
lazy import tempfile

from freeride.data.context import ReadContext
from freeride.data.diagnostics import Diagnostics
from freeride.data.discovery import Discovery, discover_files, get_suffix
from freeride.data.messages import format_list
from freeride.data.partitioning import RankPartitioner
from freeride.data.readers.dialects import Translation
from freeride.data.readers.streams import open_decompressed
from freeride.errors import FreerideError, InputError, ResourceError

#: Returns the name of the format of a file, given its first decompressed bytes.
type FormatDetector = Callable[[InputFile, bytes], str]

_COMPRESSION_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
}
_PREFIX_BYTES = 512


class _ScratchFile(io.BufferedRandom):
    """Is closed with its last reference by design, so it issues no `ResourceWarning`."""

    def __del__(self) -> None:
        with suppress(OSError):  # `create_scratch_file` has reported a failed write.
            self.close()


@dataclass(frozen=True)
class InputFile:
    #: The name in messages.
    name: str
    path: str
    size: int
    mtime_ns: int
    #: The extension in lower case, without that of the compression.
    suffix: str
    compression: str | None = None
    format_name: str = "text"
    #: The anonymous scratch file behind `path`, which is deleted with its last reference.
    scratch_file: IO[bytes] | None = field(default=None, compare=False)
    #: Set for delimited text that is not standard CSV.
    translation: Translation | None = None

    @classmethod
    def from_scratch_file(
        cls, name: str, suffix: str, scratch_file: IO[bytes], format_name: str = "text"
    ) -> Self:
        status = os.fstat(scratch_file.fileno())
        path = f"/dev/fd/{scratch_file.fileno()}"
        size, mtime_ns = status.st_size, status.st_mtime_ns
        return cls(name, path, size, mtime_ns, suffix, None, format_name, scratch_file)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Yield the decompressed bytes, under `translate_errors`."""
        with self.translate_errors(), ExitStack() as stack:
            stream = stack.enter_context(open(self.path, "rb"))
            if self.compression:
                stream = stack.enter_context(open_decompressed(stream, self.compression))
            yield stream

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Raise `InputError` for the many exception types that libraries raise on invalid bytes."""
        self.check_unchanged()
        try:
            yield
        except FreerideError, MemoryError:
            raise
        except Exception as error:
            self.check_unchanged()
            if isinstance(error, OSError) and error.strerror:
                raise InputError(f"Cannot read {self.name}: {error.strerror}.") from None
            expected = self.compression or self.format_name
            cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
            raise InputError(
                f"{self.name} is truncated, corrupt or not {expected}: {cause}."
            ) from None

    def check_unchanged(self) -> None:
        try:
            status = os.stat(self.path)
        except OSError as error:
            raise InputError(f"Cannot read {self.name}: {error.strerror}.") from None
        if (status.st_size, status.st_mtime_ns) != (self.size, self.mtime_ns):
            raise InputError(f"{self.name} changed while it was being read.")


def ensure_seekable(context: ReadContext, file: InputFile) -> InputFile:
    """Return `file`, or a decompressed copy of it in the scratch directory."""
    if not file.compression:
        return file
    with file.open() as stream, create_scratch_file(context) as scratch_file:
        while True:
            with file.translate_errors():  # A failed read must not be reported as a failed write.
                data = stream.read(1 << 20)
            if not data:
                break
            scratch_file.write(data)
    return InputFile.from_scratch_file(file.name, file.suffix, scratch_file, file.format_name)


@contextmanager
def create_scratch_file(context: ReadContext) -> Iterator[IO[bytes]]:
    """Yield an anonymous file to write. It stays open afterwards."""
    try:
        directory = context.storage.scratch_directory
        scratch_file = _ScratchFile(tempfile.TemporaryFile(buffering=0, dir=directory))  # noqa: SIM115
        yield scratch_file
        scratch_file.flush()
    except OSError as error:
        raise ResourceError(
            f"Cannot copy the input to scratch: {error.strerror}. "
            f"Choose another directory with {context.request.format_option('scratch', 'DIR')}."
        ) from None


def find_files(
    context: ReadContext, sources: Sequence[object], detect_format: FormatDetector
) -> list[InputFile]:
    """Return the files that `sources` name. If one is a pipe, rank 0 gets them all. Collective."""
    partitioner = context.partitioner
    paths = [os.fspath(source) for source in sources if isinstance(source, str | os.PathLike)]
    if len(paths) < len(sources):
        raise InputError("A list of paths must hold nothing but paths.")
    if not partitioner.is_local:
        has_pipe = partitioner.allreduce_any(any(map(_is_pipe, paths)), "pipes")
        paths = (partitioner.assign_to_first_rank(paths) or []) if has_pipe else paths
    discovery = discover_files(paths)
    files = [_inspect_file(context, path, detect_format) for path in discovery.paths]
    _allgather_skipped_paths(partitioner, context.diagnostics, discovery)
    if partitioner.is_local:
        # Hosts number the device of a shared file system differently, so it is not compared.
        identities = [(os.stat(f.path).st_ino, f.size, f.mtime_ns, f.name) for f in files if f.size]
        _reject_shared_files(partitioner.allgather(identities, "file identities"))
    else:
        total_sizes = partitioner.allgather(sum(file.size for file in files), "file sizes")
        if len(set(total_sizes)) > 1:
            raise InputError(f"The ranks see different files at {format_list(paths)}.")
    return files


def _allgather_skipped_paths(
    partitioner: RankPartitioner, diagnostics: Diagnostics, discovery: Discovery
) -> None:
    local_part = (
        discovery.duplicate_count,
        [path.name for path in discovery.skipped_paths],
        [path.name for path in discovery.find_skipped_data_files()],
    )
    parts = partitioner.allgather_parts(local_part, "skipped paths")
    duplicate_counts, skipped_names, data_file_names = zip(*parts, strict=True)
    diagnostics.add_counted_remark("skipped {} repeated path", sum(duplicate_counts))
    if names := sorted(set().union(*skipped_names)):
        diagnostics.add_remark(f"skipped {format_list(names, 3)}")
    if names := sorted(set().union(*data_file_names)):
        diagnostics.add_warning(
            f"Skipped {format_list(names)}: in a directory, names that begin "
            "with '_' are not read. Give such a file by its path to read it."
        )


def _reject_shared_files(identities_by_rank: list[list[tuple[int, int, int, str]]]) -> None:
    owners: dict[tuple[int, int, int], int] = {}
    for rank, identities in enumerate(identities_by_rank):
        for inode, size, mtime_ns, name in identities:
            if (owner := owners.setdefault((inode, size, mtime_ns), rank)) != rank:
                raise InputError(
                    f"Ranks {owner} and {rank} both have {name} as their own, so its rows would "
                    "count twice. Give a file that ranks share as ordinary input."
                )


def _is_pipe(path: str) -> bool:
    try:
        return path == "-" or stat.S_IFMT(os.stat(path).st_mode) in (stat.S_IFIFO, stat.S_IFCHR)
    except OSError, ValueError:
        return False


def _inspect_file(context: ReadContext, path: str, detect_format: FormatDetector) -> InputFile:
    """Return the file at `path`, with size 0 if its decompressed content is empty."""
    try:
        if _is_pipe(path):
            with ExitStack() as stack:
                pipe = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
                with create_scratch_file(context) as scratch_file:
                    shutil.copyfileobj(pipe, scratch_file)
            name = "standard input" if path == "-" else path
            file = InputFile.from_scratch_file(name, get_suffix(path), scratch_file)
        else:
            status = os.stat(path)
            file = InputFile(path, path, status.st_size, status.st_mtime_ns, get_suffix(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    prefix = _read_prefix(file)
    for compression, signature in _COMPRESSION_SIGNATURES.items():
        if re.match(signature, prefix):
            file = replace(file, compression=compression)
            prefix = _read_prefix(file)
            break
    return replace(file, format_name=detect_format(file, prefix), size=file.size if prefix else 0)


def _read_prefix(file: InputFile) -> bytes:
    with file.open() as stream:
        return stream.read(_PREFIX_BYTES)
