"""The files and frames of the reading benchmark."""

import bz2
import gzip
import lzma
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet

from benchmarks.harness import get_cached_input
from freeride.data.quest import Quest

TableFactory = Callable[[], pa.Table]
COMPRESSORS = {
    ".gz": partial(gzip.compress, compresslevel=6),
    ".bz2": bz2.compress,
    ".xz": partial(lzma.compress, preset=1),
    ".zst": partial(pa.compress, codec="zstd", asbytes=True),
}


def get_item_names(codes: np.ndarray, count: int) -> pa.Array:
    kinds = ("tea", "wholemeal bread", "jam", "sparkling water", "butter")
    return pa.array([f"{kinds[code % 5]} {code}" for code in range(count)]).take(codes)


def generate_table(rows: int, text_columns: int = 0, width: int = 9) -> pa.Table:
    generator = np.random.default_rng(0)
    columns = [
        generator.integers(0, 1000, rows)
        if index % 2
        else generator.uniform(0, 150_000, rows).round(2)
        for index in range(width - text_columns)
    ]
    columns += [get_item_names(generator.integers(0, 40, rows), 40) for _ in range(text_columns)]
    return pa.table(columns, [f"c{index}" for index in range(width)])


def generate_lists(rows: int) -> pa.Table:
    baskets = Quest().baskets(rows)
    column = pa.LargeListArray.from_arrays(baskets.offsets, get_item_names(baskets.items, 1000))
    return pa.table({"items": column})


def generate_long_table(baskets: int, shuffled: bool) -> pa.Table:
    chunk = Quest().baskets(baskets)
    orders = np.repeat(np.arange(baskets) + 500_000, np.diff(chunk.offsets))
    rows = pa.table({"order": orders, "item": get_item_names(chunk.items, 1000)})
    return rows.take(np.random.default_rng(0).permutation(len(rows))) if shuffled else rows


def generate_onehot(rows: int, dtype: str = "int8") -> pa.Table:
    is_present = np.random.default_rng(0).random((200, rows)) < 0.05
    return pa.table(list(is_present.astype(dtype)), get_item_names(np.arange(200), 200).to_pylist())


def get_table_file(name: str, make: TableFactory, quoting: str = "none") -> Path:
    """A table in the format that the name's extension says."""
    return get_cached_input(f"reading-{name}", lambda path: _write(make(), path, quoting))


def _write(rows: pa.Table, path: Path, quoting: str) -> None:
    match path.suffix:
        case ".parquet":
            pa.parquet.write_table(rows, path)
        case ".arrow":
            pa.feather.write_feather(rows, path, "uncompressed")
        case ".jsonl":
            rows.to_pandas().to_json(path, orient="records", get_basket_file=True)
        case ".xlsx":
            rows.to_pandas().to_excel(path, index=False)
        case ".npy":
            np.save(path, np.column_stack(rows.columns))
        case ".parts":
            path.mkdir()
            for number, batch in enumerate(rows.to_batches(len(rows) // 1000)):
                _write(pa.table(batch), path / f"{number:04}{path.suffixes[0]}", quoting)
        case suffix:
            text, delimiter = pa.BufferOutputStream(), "\t" if suffix == ".tsv" else ","
            options = pa.csv.WriteOptions(delimiter=delimiter, quoting_style=quoting)
            pa.csv.write_csv(rows, text, options)
            path.write_bytes(COMPRESSORS.get(suffix, bytes)(text.getvalue().to_pybytes()))


def get_basket_file(name: str, make: Callable[[], Any], delimiter: str = " ") -> Path:
    """A basket on each line, from lists of text."""

    def write(path: Path) -> None:
        path.write_text("\n".join(pc.binary_join(make(), delimiter).to_pylist()))

    return get_cached_input(f"reading-{name}", write)


def generate_uniform_baskets(rows: int, size: int, items: int) -> pa.Array:
    codes = np.random.default_rng(0).integers(items, size=rows * size)
    return pa.ListArray.from_arrays(np.arange(rows + 1) * size, pa.array(codes).cast(pa.string()))
