import gzip
import os
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from freeride import DataWarning, InputError


@pytest.fixture
def write_files(tmp_path):
    """Write a table with one value of `x` to each relative path, and return the directory."""

    def write(*names):
        for value, name in enumerate(names):
            path = tmp_path / "data" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            text = f'{{"x": {value}}}\n' if name.endswith(".jsonl") else f"x\n{value}\n"
            if name.endswith(".parquet"):
                pq.write_table(pa.table({"x": [value]}), path)
            elif name.endswith(".arrow"):
                pa.feather.write_feather(pa.table({"x": [value]}), path)
            else:
                path.write_bytes((gzip.compress if name.endswith(".gz") else bytes)(text.encode()))
        return tmp_path / "data"

    return write


@pytest.mark.parametrize(
    ("log_file", "format_name"),
    [
        ("_delta_log/0.json", "Delta Lake"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
def test_table_formats_with_a_log_are_rejected(read, write_files, log_file, format_name):
    table = write_files("day=1/a.parquet", "day=1/b.parquet", log_file)
    partition = table / "day=1"
    sources = table, table.parent, partition, f"{table}/*/*.parquet", list(partition.iterdir())
    for source in sources:
        with pytest.raises(InputError, match=f"{format_name} format.*deleted"):
            read(source, "table")
    assert read(partition / "b.parquet", "table").columns == {"x": [1]}


def test_links_are_followed_and_each_file_is_read_once(read, write_files):
    root = write_files("input/a.csv", "other/b.csv")
    (root / "input/linked").symlink_to(root / "other")
    (root / "input/cycle").symlink_to(root / "input")
    (root / "input/z.csv").symlink_to(root / "other/b.csv")
    result = read(root / "input", "table")
    assert result.columns == {"x": [0, 1]}
    assert "skipped 2 repeated paths" in result.note


@pytest.mark.parametrize("pattern", ["", "/*", "/*/*.csv", "/**/*.csv"])
def test_dangling_link_is_an_error(read, write_files, pattern):
    root = write_files("a/1.csv")
    (root / "b").symlink_to(root / "absent")
    with pytest.raises(InputError, match=r"Cannot read .*data/b: No such file"):
        read(f"{root}{pattern}", "table")


@pytest.mark.parametrize("pattern", ["", "/*", "/*/*.csv", "/*/2.csv", "/**/*.csv"])
def test_unreadable_directory_is_an_error(read, write_files, monkeypatch, pattern):
    root, scan_directory = write_files("a/2.csv", "b/2.csv"), os.scandir

    # File modes do not restrict the superuser.
    def deny_access(path):
        if not isinstance(path, int) and Path(path) == root / "b":
            raise PermissionError(13, "Permission denied", str(path))
        return scan_directory(path)

    monkeypatch.setattr(os, "scandir", deny_access)
    with pytest.raises(InputError, match="data/b: Permission denied"):
        read(f"{root}{pattern}", "table")


def test_auxiliary_files_are_skipped_with_a_note(read, write_files):
    root = write_files("a.csv", "_temporary/0/a.csv", "_SUCCESS", "~$a.csv", "README.txt")
    shell_expansions = sorted(root.iterdir()), sorted(root.rglob("*.csv"))
    for source in root, f"{root}/*", f"{root}/**/*.csv", *shell_expansions:
        result = read(source, "table")
        assert result.columns == {"x": [0]}
        assert "'_temporary'" in result.note
        assert "'a.csv'" not in result.note
    assert read(root / "_temporary", "table").columns == {"x": [1]}


def test_file_named_twice_is_read_once(read, write_files):
    root = write_files("a.csv", "b.csv")
    result = read([root / "b.csv", f"{root}/*.csv", f"{root}/../data/b.csv", root], "table")
    assert result.columns == {"x": [1, 0]}
    assert "skipped 4 repeated paths" in result.note


def test_hidden_data_file_gives_a_warning(read, write_files):
    root = write_files("a.csv", "_b.csv")
    with pytest.warns(DataWarning, match=r"_b\.csv"):
        assert read(root, "table").columns == {"x": [0]}
    assert read([root / "a.csv", root / "_b.csv"], "table").columns == {"x": [0, 1]}


def test_suggested_pattern_selects_every_data_file(read, write_files):
    root = write_files("a.csv", "b/c.CSV", "d.csv.gz", "notes.txt")
    with pytest.raises(InputError, match="several kinds") as error:
        read(root, "table")
    pattern = re.search(r"pattern: '(.*?)'", str(error.value))[1]
    assert read(pattern, "table").columns == {"x": [0, 1, 2]}


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "jsonl", "arrow", "parquet"])
def test_partition_directories_are_columns(read, write_files, suffix):
    directories = "_day=1/shop=a", "_day=1/shop=b", "_day=2/shop=__HIVE_DEFAULT_PARTITION__"
    root = write_files(*(f"{directory}/part.{suffix}" for directory in directories))
    expected = {"x": [0, 1, 2], "_day": [1, 1, 2], "shop": ["a", "b", None]}
    assert read(root, "table").columns == expected
    assert read(root, "table", label="_day").labels == [1, 1, 2]
    baskets = read(root, basket="_day", item="x").baskets
    assert [list(map(int, basket)) for basket in baskets] == [[0, 1], [2]]
