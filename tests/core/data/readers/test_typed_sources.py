import datetime
import io
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from freeride import InputError


class FrameSubclass(pd.DataFrame):
    pass


@pytest.fixture
def write_parquet(tmp_path):
    def write(columns, **options):
        pq.write_table(pa.table(columns), path := tmp_path / "a.parquet", **options)
        return path

    return write


def serialize_arrow(columns, create_writer=pa.ipc.new_stream):
    table, sink = pa.table(columns), io.BytesIO()
    with create_writer(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def test_int96_timestamps_beyond_the_nanosecond_range(read, write_parquet):
    times = [datetime.datetime(9999, 12, 31), datetime.datetime(1500, 1, 2, 3, 4, 5, 6)]
    path = write_parquet({"t": times}, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(path, "table").columns["t"] == [t.isoformat("T", "microseconds") for t in times]


@pytest.mark.parametrize(("first", "convert"), [(2**53, int), (10**30, Decimal)])
def test_large_decimal_integers_stay_distinct(read, write_parquet, first, convert):
    values = [first, first + 1, first]
    column = pa.array(map(Decimal, values), pa.decimal128(38, 0))
    path = write_parquet({"x": column, "item": ["a", "b", "c"]})
    assert read(path, "table").columns["x"] == list(map(convert, values))
    assert read(path, basket="x", item="item").baskets == [["a", "c"], ["b"]]
    assert len(read(path, basket="item", item="x").items) == 2


def test_npy_version_3_field_names(read, tmp_path):
    array = np.array([(1, 2.5)], [("größe", "i8"), ("价格", "f8")])
    with (path := tmp_path / "a.npy").open("wb") as stream:
        np.lib.format.write_array(stream, array, (3, 0))
    assert read(path, "table").columns == {"größe": [1], "价格": [2.5]}


def test_concatenated_arrow_streams(read, write_file):
    first, second = serialize_arrow({"x": [1, 2]}), serialize_arrow({"x": [3]})
    assert read(write_file(first + second, "a.arrow"), "table").columns == {"x": [1, 2, 3]}
    with pytest.raises(InputError, match="different schemas"):
        read(write_file(first + serialize_arrow({"y": [3]}), "a.arrow"), "table")
    with pytest.raises(InputError, match="truncated"):
        read(write_file(first + second[:20], "a.arrow"), "table")


def test_concatenated_files_are_rejected(read, write_file, write_parquet):
    np.save(npy := io.BytesIO(), np.eye(2))
    contents = {
        "a.arrow": serialize_arrow({"x": [1, 2]}, pa.ipc.new_file),
        "b.parquet": write_parquet({"x": [1, 2]}).read_bytes(),
        "c.npy": npy.getvalue(),
    }
    for name, content in contents.items():
        with pytest.raises(InputError, match="several"):
            read(write_file(2 * content, name), "table")


@pytest.mark.parametrize("container", ["frame", "subclass", "table", "parquet", "arrow"])
def test_named_index_is_a_column_only_on_request(read, tmp_path, container):
    frame = pd.DataFrame({"order": [7, 7, 9], "x": [1, 2, 3]}).set_index("order")
    frame.to_parquet(tmp_path / "parquet")
    pa.feather.write_feather(pa.table(frame), tmp_path / "arrow")
    in_memory = {"frame": frame, "subclass": FrameSubclass(frame), "table": pa.table(frame)}
    source = in_memory.get(container, tmp_path / container)
    assert read(source, "table").columns == {"x": [1, 2, 3]}
    assert read(source, "table", ignore="order").columns == {"x": [1, 2, 3]}
    assert read(source, "table", label="Order").labels == [7, 7, 9]
    assert read(source, "table", columns="order").columns == {"order": [7, 7, 9]}
    assert read(source, basket="order", item="x").baskets == [[1, 2], [3]]
    assert read(source, basket="x", item="order").baskets == [[7], [7], [9]]


def test_periods_in_parquet_match_the_frame(read, tmp_path):
    frame = pd.DataFrame({"month": pd.PeriodIndex(["2024-01", None, "2023-12"], freq="M")})
    frame.to_parquet(path := tmp_path / "a.parquet")
    expected = {"month": ["2024-01", None, "2023-12"]}
    assert read(path, "table").columns == read(frame, "table").columns == expected
    # In a new process, pandas has not registered its extension type.
    arguments = ["run", "fpgrowth", path, "--layout", "table", "--min-count", "1"]
    output = subprocess.check_output([sys.executable, "-m", "freeride", *arguments], text=True)
    assert "month=2023-12" in output


def test_polars_lazy_frame(read):
    frame = pl.LazyFrame({"order": [1, 1, 2], "item": ["a", "b", "c"]})
    query = frame.filter(pl.col("item") != "b")
    assert read(query, basket="order", item="item").baskets == [["a"], ["c"]]
    assert read(query.filter(False), basket="order", item="item").baskets == []
    with pytest.raises(InputError, match="absent"):
        read(frame.select("absent"), "table")
    with pytest.raises(InputError, match="failed"):
        read(frame.cast({"item": pl.Int64}), "table")


@pytest.mark.parametrize("is_file", [False, True])
def test_run_end_encoded_columns(read, write_file, is_file):
    columns = {"order": [0, 1, 1, 1, 2], "item": ["z", "a", "a", None, "b"]}
    source = pa.table({name: pc.run_end_encode(values) for name, values in columns.items()})[1:]
    source = write_file(serialize_arrow(source), "a.arrow") if is_file else source
    expected = {name: values[1:] for name, values in columns.items()}
    assert read(source, "table", chunk_rows=3).columns == expected
    assert read(source, basket="order", item="item").baskets == [["a"], ["b"]]


def test_float16_columns(read, write_parquet):
    values = pa.array(np.float16([0.5, 1.5, 0.5]))
    path = write_parquet({"order": [1, 1, 2], "x": values})
    assert read(path, "matrix", ignore="order").values.tolist() == [[0.5], [1.5], [0.5]]
    assert read(path, "table", label="x", categorical="x").labels == [0.5, 1.5, 0.5]
    assert read(path, basket="order", item="x").baskets == [[0.5, 1.5], [0.5]]
    assert read(path, basket="x", item="order").baskets == [[1, 2], [1]]
    lists = pa.table({"items": pa.ListArray.from_arrays([0, 2, 3], values)})
    assert read(lists).baskets == [[0.5, 1.5], [0.5]]


def test_big_endian_frame(read):
    frame = pd.DataFrame({"x": np.array([1, 2], ">i4"), "y": np.array([0.5, 1], ">f2")})
    assert read(frame, "table").columns == {"x": [1, 2], "y": [0.5, 1]}


@pytest.mark.parametrize("row_count", [2000, 20_000])
def test_parquet_dictionary_that_expands_to_gigabytes(read, write_parquet, row_count):
    column = pa.DictionaryArray.from_arrays(np.zeros(row_count, np.int32), ["a" * (1 << 20)])
    columns = {"text": column, "x": np.zeros(row_count)}
    path = write_parquet(columns, compression="zstd", store_schema=False)
    with pytest.raises(InputError, match=r"column 'text' expands from \d+ bytes.*chunk_rows=64"):
        read(path, "table")
    assert len(read(path, "table", ignore="text").columns["x"]) == row_count


def test_suggested_chunk_rows_reads_an_expanding_column(read, write_parquet, monkeypatch):
    monkeypatch.setattr("freeride.data.readers.parquet_limits.MAX_DECODED_BYTES", 1 << 20)
    monkeypatch.setattr("freeride.data.readers.parquet_limits.MAX_LINE_BYTES", 1 << 18)
    path = write_parquet({"text": ["a" * (1 << 14)] * 200}, compression="zstd")
    with pytest.raises(InputError, match="chunk_rows=16"):
        read(path, "table")
    assert read(path, "table", chunk_rows=16).columns == {"text": ["a" * (1 << 14)] * 200}


def test_parquet_list_beyond_the_record_limit(read, write_parquet):
    values = np.zeros(9_000_000, np.int8)
    path = write_parquet({"items": pa.ListArray.from_arrays([0, len(values)], values)})
    with pytest.raises(InputError, match=r"68 MB in one row; the limit is 64 MB"):
        read(path)
