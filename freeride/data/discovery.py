"""Expands paths, glob patterns and directories to a list of data files without duplicates."""

import os
import re
import stat
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
lazy import glob

from freeride.data.messages import format_list, quote
from freeride.errors import InputError

COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zstd")
_WILDCARD = re.compile(r"[*?[]")
#: Job markers, uncommitted output, lock files and documentation. A shell's `*` matches them.
_AUXILIARY_NAME = re.compile(
    r"_(SUCCESS|temporary|delta_log|(common_|spark_)?metadata|(started|committed)_\w+)|~\$.*"
    r"|(?i:(README|LICEN[CS]E)(\.(txt|md|rst))?)"
)
#: Names that begin with `.` or `_`, except partition directories such as `_day=1`.
_HIDDEN_NAME = re.compile(r"\..*|_[^=]*", re.DOTALL)


@dataclass
class Discovery:
    paths: list[str] = field(default_factory=list)
    #: Hidden and auxiliary entries, which are not read.
    skipped_paths: list[Path] = field(default_factory=list)
    duplicate_count: int = 0

    def find_skipped_data_files(self) -> list[Path]:
        """Return the skipped files that differ from the data files only by a leading `_`."""
        suffixes = set(map(get_suffix, self.paths)) - {""}
        return [
            path
            for path in self.skipped_paths
            if path.name.startswith("_") and get_suffix(path) in suffixes
        ]


def get_suffix(path: str | Path) -> str:
    """Return the extension of `path` in lower case, without that of the compression."""
    name = Path(str(path).lower())
    return Path(name.stem).suffix if name.suffix in COMPRESSED_SUFFIXES else name.suffix


def discover_files(patterns: Sequence[str]) -> Discovery:
    """Expand `patterns`. A glob gives the same files whether or not the shell has expanded it."""
    is_explicit = len(patterns) == 1 and _is_existing_path(patterns[0])
    if is_explicit and not Path(patterns[0]).is_dir():
        return Discovery(list(patterns))
    discovery, paths = Discovery(), list[str]()
    try:
        matches = [match for pattern in patterns for match in _expand_glob(pattern)]
        directories = [Path(match).absolute().parent for match in matches]
        root = os.path.commonpath(directories or [Path("/")])
        for match in matches:
            path = Path(match)
            names = path.absolute().relative_to(root).parts
            auxiliary_name = next(filter(_AUXILIARY_NAME.fullmatch, names), None)
            if auxiliary_name and not is_explicit:
                depth = names.index(auxiliary_name) + 1
                discovery.skipped_paths.append(Path(root, *names[:depth]))
            elif match != "-" and path.is_dir():
                paths += map(str, _list_directory(path, discovery))
            else:
                paths.append(match)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    if patterns and not paths:
        skipped = format_list(path.name for path in discovery.skipped_paths)
        raise InputError(f"{patterns[0]} holds no files{f' but {skipped}' if skipped else ''}.")
    discovery.paths = _remove_duplicates(paths)
    discovery.duplicate_count += len(paths) - len(discovery.paths)
    # A pattern may select the files of a table, or one of its partitions.
    parents = {Path(path).parent for path in paths if get_suffix(path) == ".parquet"}
    resolved = {parent.resolve() for parent in parents}
    for directory in sorted(resolved.union(*(parent.parents for parent in resolved))):
        _check_table_format(directory)
    return discovery


def _is_existing_path(path: str) -> bool:
    return path == "-" or os.path.lexists(path)


def _expand_glob(pattern: str) -> list[str]:
    if _is_existing_path(pattern):
        return [pattern]
    if not _WILDCARD.search(pattern) or "\0" in pattern:
        raise InputError(f"There is no file {quote(pattern, 300)}.")
    # glob ignores unreadable directories and dangling links on the way to a match.
    levels = (Path(pattern), *Path(pattern).parents)
    prefixes = [str(level.parent) for level in levels if _WILDCARD.search(str(level))]
    for path in (Path(match) for prefix in prefixes for match in _find_matches(prefix)):
        if stat.S_ISDIR(path.stat().st_mode):
            os.scandir(path).close()
    if not (matches := _find_matches(pattern)):
        raise InputError(f"No file matches {quote(pattern, 300)}.")
    return matches


def _find_matches(pattern: str) -> list[str]:
    # Path.glob takes no absolute pattern, and matches hidden files.
    return sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207


def _remove_duplicates(paths: list[str]) -> list[str]:
    """Keep the first path to each file. Hard links differ: backup tools link equal files."""
    unique: dict[str, str] = {}
    for path in paths:
        unique.setdefault(os.path.realpath(path), path)
    return list(unique.values())


def _list_directory(directory: Path, discovery: Discovery) -> list[Path]:
    """Return the data files below `directory`, which must all have the same suffix."""
    paths = list(_walk_directory(directory, discovery, set()))
    counts = Counter(map(get_suffix, paths))
    if len(counts) > 1:
        patterns = [_build_pattern(directory, paths, suffix) for suffix in counts if suffix]
        raise InputError(
            f"The directory {directory} holds files of several kinds ({format_list(counts)}). "
            f"Select the data files with a pattern: {' or '.join(map(repr, patterns[:6]))}."
        )
    return paths


def _walk_directory(directory: Path, discovery: Discovery, visited: set[Path]) -> Iterator[Path]:
    """Yield files in name order, following links. `visited` holds the resolved directories."""
    if (resolved := directory.resolve()) in visited:
        discovery.duplicate_count += 1
        return
    visited.add(resolved)
    _check_table_format(directory)
    for path in sorted(directory.iterdir()):
        if _HIDDEN_NAME.fullmatch(path.name) or _AUXILIARY_NAME.fullmatch(path.name):
            discovery.skipped_paths.append(path)
        elif path.is_file():
            yield path
        elif stat.S_ISDIR(path.stat().st_mode):  # Raises for a dangling link.
            yield from _walk_directory(path, discovery, visited)
        else:
            raise InputError(f"Cannot read {path}: it is not a regular file.")


def _build_pattern(directory: Path, paths: list[Path], suffix: str) -> str:
    """Return a glob pattern for those of `paths` that have `suffix`."""
    paths = [path for path in paths if get_suffix(path) == suffix]
    endings = {path.name[path.name.lower().rindex(suffix) :] for path in paths}
    any_case = "".join(f"[{c}{c.upper()}]" if c.isalpha() else glob.escape(c) for c in suffix)
    ending = glob.escape(endings.pop()) if len(endings) == 1 else f"{any_case}*"
    levels = "**/" if any(path.parent != directory for path in paths) else ""
    return f"{glob.escape(str(directory))}/{levels}*{ending}"


def _check_table_format(directory: Path) -> None:
    """Reject a table whose log decides which of its files hold current rows."""
    literal = repr(str(directory))
    if (directory / "_delta_log").is_dir():
        name, reader = "Delta Lake", f"deltalake.DeltaTable({literal}).to_pyarrow_table()"
    elif (directory / ".hoodie").is_dir():
        name, reader = "Hudi", f"spark.read.format('hudi').load({literal})"
    elif any((directory / "metadata").glob("*.metadata.json*")):
        name, reader = "Iceberg", f"spark.read.format('iceberg').load({literal})"
    else:
        return
    raise InputError(
        f"{directory} is a table in the {name} format, whose files also hold deleted and "
        f"superseded rows. Load its current rows, as with {reader}, and save them as Parquet."
    )
