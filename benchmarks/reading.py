"""Reading alone: from a source to finished chunks, beside the best library reader for it."""

import lzma
import subprocess
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet

import freeride
from benchmarks import reading_inputs as inputs
from benchmarks.harness import (
    MarkdownTable,
    Ratio,
    compare_implementations,
    get_cached_input,
    is_selected,
)
from benchmarks.measurement import Trial
from benchmarks.reading_inputs import generate_table, get_basket_file, get_table_file
from freeride import Pass, Sum, hookimpl
from freeride.data.quest import Quest

LONG = {"basket": "order", "item": "item"}


@dataclass
class CountRows:
    """One pass that touches every chunk."""

    input: ClassVar = "table"

    @hookimpl
    def iterate(self, data: Any) -> Any:
        return int((yield Pass(self, {"rows": Sum()})).rows)

    @hookimpl
    def local_reduce(self, chunk: Any, into: Any) -> None:
        into.rows.add((), len(chunk))


class CountBaskets(CountRows):
    input = "baskets"


class CountPoints(CountRows):
    input = "matrix"


@dataclass
class Case:
    name: str
    source: Callable[[], Any]
    #: None: pyarrow on a numeric table of the same size.
    peer: Callable[[Any], Any] | None = pa.csv.read_csv
    plugin: type = CountRows
    options: dict[str, Any] = field(default_factory=dict)
    #: Reopens a source that can be read only once. It is timed.
    open_source: Callable[[Any], Any] = lambda source: source


def _list_basket_cases() -> Iterator[Case]:
    def get_quest_file(name: str, rows: int, **shape: int) -> Path:
        return get_cached_input(f"reading-{name}.dat", lambda path: Quest(**shape).save(path, rows))

    sources = {
        "FIMI, 100k baskets": partial(get_quest_file, "100k", 100_000),
        "FIMI, 1M baskets": partial(get_quest_file, "1m", 1_000_000),
        "FIMI, 10M baskets": partial(get_quest_file, "10m", 10_000_000),
        "FIMI, 100k items": partial(
            get_quest_file, "sparse", 1_000_000, items=100_000, patterns=50_000
        ),
        "FIMI, 1M items": lambda: get_basket_file(
            "many.dat", partial(inputs.generate_uniform_baskets, 500_000, 10, 10**6)
        ),
        "FIMI, baskets of 100k": lambda: get_basket_file(
            "wide.dat", partial(inputs.generate_uniform_baskets, 50, 10**5, 200_000)
        ),
        "CSV of names": lambda: get_basket_file(
            "names.csv", lambda: inputs.generate_lists(500_000)[0], ","
        ),
    }
    return (Case(name, source, None, CountBaskets) for name, source in sources.items())


def _list_table_cases() -> Iterator[Case]:
    for name, file, shape, quoting in [
        ("9 numeric columns, 50k rows", "numbers-50k.csv", (50_000,), "none"),
        ("9 numeric columns, 500k rows", "numbers.csv", (500_000,), "none"),
        ("9 numeric columns, 5M rows", "numbers-5m.csv", (5_000_000,), "none"),
        ("4 of 9 columns text", "mixed.csv", (500_000, 4), "none"),
        ("4 of 9 columns quoted text", "quoted.csv", (500_000, 4), "needed"),
        ("1,000 numeric columns", "wide.csv", (10_000, 0, 1000), "none"),
    ]:
        yield Case(name, partial(get_table_file, file, partial(generate_table, *shape), quoting))


def _list_long_table_cases() -> Iterator[Case]:
    for order in "sorted", "shuffled":
        for baskets in 100_000, 1_000_000:
            make = partial(inputs.generate_long_table, baskets, order == "shuffled")
            source = partial(get_table_file, f"long-{baskets}-{order}.csv", make)
            name = f"long, {baskets // 100_000}M rows, {order}"
            yield Case(name, source, _group_with_polars, CountBaskets, LONG)


def _list_container_cases() -> Iterator[Case]:
    def make_mixed_source(suffix: str, rows: int = 500_000) -> Callable[[], Path]:
        return partial(get_table_file, f"mixed-{rows}{suffix}", partial(generate_table, rows, 4))

    tabs = partial(pa.csv.read_csv, parse_options=pa.csv.ParseOptions(delimiter="\t"))
    yield Case("TSV", make_mixed_source(".tsv"), tabs)
    yield Case("gzip", make_mixed_source(".csv.gz"))
    yield Case("zstd", make_mixed_source(".csv.zst"))
    yield Case("bzip2", make_mixed_source(".csv.bz2", 100_000))
    yield Case(
        "xz",
        make_mixed_source(".csv.xz", 100_000),
        lambda path: pa.csv.read_csv(lzma.open(path)),  # noqa: SIM115
    )
    yield Case(
        "a pipe",
        make_mixed_source(".csv"),
        lambda pipe: pa.csv.read_csv(pipe.stream),
        open_source=_Pipe,
    )
    yield Case("JSON Lines", make_mixed_source(".jsonl"), pa.json.read_json)
    yield Case("xlsx", make_mixed_source(".xlsx", 20_000), _read_with_calamine)
    yield Case("Parquet", make_mixed_source(".parquet", 2_000_000), pa.parquet.read_table)
    yield Case("Arrow", make_mixed_source(".arrow", 2_000_000), _read_arrow_file)
    points = partial(get_table_file, "points.npy", partial(generate_table, 2_000_000))
    yield Case(".npy", points, np.load, CountPoints)
    yield Case("1,000 CSV files", make_mixed_source(".csv.parts"), partial(_read_dataset, "csv"))
    yield Case(
        "1,000 Parquet files",
        make_mixed_source(".parquet.parts"),
        partial(_read_dataset, "parquet"),
    )
    wide = partial(get_table_file, "wide.parquet", partial(generate_table, 10_000, 0, 1000))
    yield Case("Parquet, 1,000 columns", wide, pa.parquet.read_table)


def _list_layout_cases() -> Iterator[Case]:
    onehot_file = partial(get_table_file, "onehot.csv", partial(inputs.generate_onehot, 100_000))
    yield Case("one-hot CSV", onehot_file, plugin=CountBaskets)
    list_file = partial(get_table_file, "lists.parquet", partial(inputs.generate_lists, 500_000))
    yield Case("list column, Parquet", list_file, pa.parquet.read_table, CountBaskets)
    list_file = partial(get_table_file, "lists.jsonl", partial(inputs.generate_lists, 200_000))
    yield Case("list column, JSON Lines", list_file, pa.json.read_json, CountBaskets)
    words = partial(get_table_file, "words.csv", partial(generate_table, 300_000, 9))
    yield Case("table of categories", words, plugin=CountBaskets, options={"layout": "table"})
    mixed = partial(get_table_file, "mixed.csv", partial(generate_table, 500_000, 4))
    yield Case("table cut into ranges", mixed, plugin=CountBaskets, options={"layout": "table"})


def _list_in_memory_cases() -> Iterator[Case]:
    import duckdb
    import polars
    import scipy.sparse

    def generate_sparse() -> Any:
        chunk = Quest().baskets(1_000_000)
        return scipy.sparse.csr_array((np.ones(len(chunk.items), bool), chunk.items, chunk.offsets))

    def convert_to_sparse(frame: Any) -> Any:
        return scipy.sparse.csr_array(frame.to_numpy()).indptr[1:]

    make = partial(generate_table, 1_000_000, 4)
    yield Case("pandas", lambda: make().to_pandas(), _encode_as_arrow)
    yield Case("polars", lambda: polars.from_arrow(make()), _encode_as_arrow)
    yield Case("DuckDB", make, _encode_as_arrow, open_source=duckdb.from_arrow)
    yield Case(
        "one-hot pandas",
        lambda: inputs.generate_onehot(200_000, "bool").to_pandas(),
        convert_to_sparse,
        CountBaskets,
    )
    yield Case(
        "lists of names",
        lambda: inputs.generate_lists(200_000)[0].to_pylist(),
        pa.array,
        CountBaskets,
    )
    yield Case("scipy", generate_sparse, lambda matrix: matrix.copy().indptr[1:], CountBaskets)


def _list_tiny_cases() -> Iterator[Case]:
    for suffix, peer in (".csv", pa.csv.read_csv), (".parquet", pa.parquet.read_table):
        yield Case(
            f"tiny {suffix}",
            partial(get_table_file, f"tiny{suffix}", partial(generate_table, 10, 4)),
            peer,
        )
    source = partial(get_basket_file, "tiny-names.csv", lambda: inputs.generate_lists(10)[0], ",")
    yield Case("tiny basket file", source, None, CountBaskets)
    yield Case(
        "tiny list", lambda: inputs.generate_lists(10)[0].to_pylist(), pa.array, CountBaskets
    )
    yield Case("tiny array", lambda: np.ones((10, 9)), np.copy, CountPoints)
    yield Case("tiny pandas", lambda: generate_table(10, 4).to_pandas(), _encode_as_arrow)


SUITES = {
    "Baskets": _list_basket_cases,
    "Tables": _list_table_cases,
    "Long tables": _list_long_table_cases,
    "Containers": _list_container_cases,
    "Layouts": _list_layout_cases,
    "Memory": _list_in_memory_cases,
    "Tiny": _list_tiny_cases,
}


class _Pipe:
    def __init__(self, path: Path) -> None:
        self._writer = subprocess.Popen(["cat", path], stdout=subprocess.PIPE)
        self.stream: Any = self._writer.stdout

    def __fspath__(self) -> str:
        return f"/dev/fd/{self.stream.fileno()}"


def _group_with_polars(path: Path) -> Any:
    import polars

    return polars.read_csv(path).group_by("order").agg("item")


def _read_with_calamine(path: Path) -> Any:
    from python_calamine import load_workbook

    return load_workbook(path).get_sheet_by_index(0).to_python()[1:]


def _read_arrow_file(path: Path) -> Any:
    return pa.ipc.open_file(pa.OSFile(str(path))).read_all()


def _read_dataset(file_format: str, directory: Path) -> Any:
    from pyarrow.dataset import dataset

    return dataset(directory, format=file_format).to_table()


def _encode_as_arrow(frame: Any) -> Any:
    """As Arrow data, with codes for text."""
    rows = pa.table(frame)
    columns = [c.dictionary_encode() if "string" in str(c.type) else c for c in rows.columns]
    return pa.table(columns, rows.column_names)


def create_trial(suite: str, name: str, use_freeride: bool) -> Trial:
    case = next(case for case in SUITES[suite]() if case.name == name)
    source = case.source()
    if use_freeride:
        return Trial(
            lambda: freeride.run(case.plugin, case.open_source(source), **case.options), int
        )
    if case.peer is None:
        rows = source.stat().st_size // 62
        return Trial(
            partial(
                pa.csv.read_csv, get_table_file(f"table-{rows}.csv", partial(generate_table, rows))
            )
        )
    return Trial(lambda: case.peer(case.open_source(source)), len)


def main(filters: Sequence[str]) -> None:
    for suite, cases in SUITES.items():
        names = [case.name for case in cases() if is_selected(f"{suite}: {case.name}", filters)]
        if not names:
            continue
        report = MarkdownTable(
            suite, "Input", "freeride ms", "peer ms", "our time", "peak MB", "peer MB"
        )
        for name in names:
            sides = {
                side: partial(create_trial, suite, name, side == "ours")
                for side in ("ours", "peer")
            }
            freeride_result, peer = compare_implementations(sides, 5).values()
            times = (
                1000 * freeride_result.seconds,
                1000 * peer.seconds,
                Ratio(freeride_result.seconds / peer.seconds),
            )
            report.add_row(name, *times, freeride_result.megabytes, peer.megabytes)
        report.close()
