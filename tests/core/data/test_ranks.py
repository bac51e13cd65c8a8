import gzip
import random
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp

import freeride
from freeride import InputError

pytestmark = pytest.mark.mpi

ROW_COUNT = 600
TABLE = pa.table(
    {
        "n": [row if row < 550 else row + 0.5 for row in range(ROW_COUNT)],
        "c": [f'k{row // 40}\n{row},"x"\n' * (1 + row % 3) + "z" for row in range(ROW_COUNT)],
        "y": [row // 250 for row in range(ROW_COUNT)],
    }
)


@pytest.fixture
def write_shared(comm, shared_tmp_path, limit_block_size):
    """Return a function with which rank 0 writes a file for all ranks."""
    limit_block_size(500)

    def write(name, content):
        path = shared_tmp_path / name
        if comm.rank == 0:
            content(path) if callable(content) else path.write_bytes(content)
        comm.barrier()
        return path

    return write


def assert_same_as_single_rank(read, comm, source, **options):
    distributed, single_rank = read(source, comm=comm, **options), read(source, **options)
    assert distributed.note == single_rank.note
    assert list(map(len, distributed.chunks)) == list(map(len, single_rank.chunks))
    assert len(single_rank.chunks) >= comm.size
    if single_rank.items is None:
        assert (distributed.columns, distributed.labels) == (
            single_rank.columns,
            single_rank.labels,
        )
    else:
        assert distributed.baskets == single_rank.baskets
    return distributed


def format_baskets(separator):
    draw = random.Random(0).randrange
    rows = ([f"i{draw(row + 5)}" for _ in range(1 + draw(5))] for row in range(ROW_COUNT))
    return "".join(separator.join(row) + "\n" for row in rows).encode()


@pytest.mark.parametrize(("name", "separator"), [("x.dat", " "), ("x.csv", ",")])
def test_each_rank_reads_its_share(read, comm, write_shared, limit_block_size, name, separator):
    limit_block_size(20_000)
    path = write_shared(name, format_baskets(separator) * 30)
    assert assert_same_as_single_rank(read, comm, path).stats.bytes_read < 1.1 * path.stat().st_size


@pytest.mark.parametrize("count", [1, 4])
def test_compressed_and_plain_files(read, comm, write_shared, count):
    paths = [
        write_shared(f"{number}.csv.gz", gzip.compress(format_baskets(",")))
        for number in range(count)
    ]
    assert_same_as_single_rank(read, comm, [*paths, write_shared("z.csv", format_baskets(";"))])


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("x.csv", lambda path: pa.csv.write_csv(TABLE, path)),
        ("x.jsonl", lambda path: TABLE.to_pandas().to_json(path, orient="records", lines=True)),
        ("x.parquet", lambda path: pq.write_table(TABLE, path, row_group_size=250)),
        ("x.arrow", lambda path: pa.feather.write_feather(TABLE, path, chunksize=100)),
    ],
)
def test_tables(read, comm, write_shared, name, write):
    result = assert_same_as_single_rank(
        read, comm, write_shared(name, write), kind="table", label="y", chunk_rows=70
    )
    assert result.columns == TABLE.drop_columns("y").to_pydict()


def test_text_only_on_the_last_rank(read, comm, write_shared):
    rows = [7, 8] * ROW_COUNT + [f"w{row}" for row in range(100)]
    path = write_shared("x.csv", ("x,y\n" + "".join(f"{row},1\n" for row in rows)).encode())
    assert assert_same_as_single_rank(read, comm, path, kind="table", label="y").columns[
        "x"
    ] == list(map(str, rows))


def test_long_and_category_layouts(read, comm, write_shared):
    draw = random.Random(0).randrange
    text = "order,item\n" + "".join(f"{draw(200)},i{draw(30)}\n" for _ in range(2000))
    path = write_shared("x.csv", text.encode())
    result = assert_same_as_single_rank(
        read, comm, path, basket="order", item="item", chunk_rows=50, keyed=True
    )
    assert result.keys["order"] == list(dict.fromkeys(re.findall(r"(\d+),", text)))
    assert_same_as_single_rank(read, comm, path, layout="table")


def test_error_on_one_rank_is_raised_on_all(read, comm, write_shared):
    with pytest.raises(InputError, match=f"line {ROW_COUNT + 1}: this is not utf-8"):
        read(write_shared("x.dat", format_baskets(" ") + b"\xff\n"), comm=comm)


def test_replicated_data(read, comm):
    assert_same_as_single_rank(read, comm, TABLE, kind="table", label="y", chunk_rows=70)
    assert_same_as_single_rank(
        read, comm, np.eye(9), kind="table", label=list("abcabcabc"), chunk_rows=2
    )
    assert_same_as_single_rank(read, comm, [[row % 9, 10] for row in range(100_000)])
    result = read(TABLE.drop_columns("y").to_reader(50), "table", label=TABLE["y"], comm=comm)
    assert result.labels == TABLE["y"].to_pylist()


def select_local_part(comm, first, last, empty_part=None):
    """Return `first` on rank 0, `last` on the last rank, and `empty_part` on the others."""
    if comm.size < 2:
        pytest.skip("needs two ranks")
    return {0: first, comm.size - 1: last}.get(comm.rank, empty_part)


def test_local_baskets(read, comm):
    result = read(
        freeride.local(select_local_part(comm, [["b", "b"]], [["a", "c"], ["b"]], [])), comm=comm
    )
    assert result.baskets == [["b"], ["a", "c"], ["b"]]
    part = select_local_part(comm, sp.csr_array([[0, 1]]), sp.csr_array([[1, 0, 1]]))
    assert read(freeride.local(part), comm=comm).baskets == [[1], [0, 2]]


def test_local_arrays(read, comm):
    part = select_local_part(
        comm, np.array([[1, 2]]), np.array([[0.5, 4], [5, 6]], "f4"), np.empty((0, 2))
    )
    result = read(
        freeride.local(part),
        "matrix",
        label=select_local_part(comm, ["z"], ["a", "z"], []),
        comm=comm,
    )
    assert (result.values.tolist(), result.labels) == ([[1, 2], [0.5, 4], [5, 6]], ["z", "a", "z"])


@pytest.mark.parametrize("empty_part", [None, pd.DataFrame()])
def test_local_frames(read, comm, empty_part):
    first, last = pd.DataFrame({"k": [1], "c": ["b"]}), pd.DataFrame({"c": ["a"], "k": [1]})
    part = freeride.local(select_local_part(comm, first, last, empty_part))
    assert read(part, "table", comm=comm).columns == {"k": [1, 1], "c": ["b", "a"]}
    assert read(part, basket="k", item="c", comm=comm).baskets == [["a", "b"]]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_local_files(read, comm, tmp_path, suffix):
    path = tmp_path / f"part{comm.rank}.{suffix}"
    frame = pd.DataFrame({"p": [comm.rank % 2], "q": [1]})
    getattr(frame, f"to_{suffix}")(path, index=False)
    part = freeride.local([] if comm.rank == 0 else path)
    expected = [["p", "q"] if rank % 2 else ["q"] for rank in range(1, comm.size)]
    assert read(part, comm=comm).baskets == expected
    assert read(part, "matrix", comm=comm).values[:, 1].tolist() == [1] * (comm.size - 1)


def test_local_file_that_is_shared(read, comm, write_shared):
    path = write_shared("x.dat", b"1 2\n")
    with pytest.raises(InputError, match=r"both have .*x\.dat as their own"):
        read(freeride.local(select_local_part(comm, path, path)), comm=comm)


def test_local_partitions(read, comm, tmp_path):
    directory = tmp_path / f"day={comm.rank}"
    directory.mkdir()
    pq.write_table(pa.table({"x": [7]}), directory / "part.parquet")
    result = read(freeride.local(directory), "table", comm=comm)
    assert result.columns == {"x": [7] * comm.size, "day": list(range(comm.size))}


def test_translated_text_in_partition_directories(read, comm, tmp_path, limit_block_size):
    limit_block_size(64)
    directory = tmp_path / f"day={comm.rank}"
    directory.mkdir()
    (directory / "part.csv").write_text("x::y\n" + '7::"a\\"\n::b"\n' * 50)
    (directory / "_SUCCESS").touch()
    local = read(freeride.local(directory), "table", comm=comm, delimiter="::")
    assert local.columns["y"] == ['a"\n::b'] * 50 * comm.size
    shared = read(comm.allgather(directory), "table", comm=comm, delimiter="::")
    assert shared.columns == local.columns
    if comm.size > 1:
        assert local.columns["day"] == [rank for rank in range(comm.size) for _ in range(50)]


def test_lazy_frame_is_read_once(read, comm):
    assert read(pl.LazyFrame({"x": [1, 2, 3]}), "table", comm=comm).columns == {"x": [1, 2, 3]}
