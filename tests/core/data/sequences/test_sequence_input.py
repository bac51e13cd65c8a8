"""The input kind `sequences`: event logs, SPMF files, lines and lists."""

import gzip
import random
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from typing import ClassVar

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from support.sequence_data import LOG_COLUMNS
from support.suggestions import parse_suggestions

import freeride
from freeride import DataWarning, InputError, UsageError, hookimpl


@dataclass
class ReadSequences:
    """Returns each sequence as a list of events, their times, and the input's description."""

    input: ClassVar = "sequences"
    keyed: ClassVar = True

    @hookimpl
    def iterate(self, data):
        chunk = yield from data.take()
        labels = data.items.to_pylist()
        events = [
            [labels[item] for item in chunk.items[start:stop]]
            for start, stop in pairwise(chunk.event_offsets)
        ]
        result = freeride.TableResult(pa.table({}))
        result.sequences = [events[start:stop] for start, stop in pairwise(chunk.offsets)]
        result.times = None if chunk.times is None else chunk.times.tolist()
        result.keys, result.time = chunk.keys and chunk.keys.to_pydict(), data.time
        result.labels, result.starts = labels, data.starts.tolist()
        return result


def read(source, **options):
    return freeride.run(ReadSequences, source, **options)


@pytest.fixture
def write(tmp_path):
    def write_text(text, name="input.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write_text


def test_times_are_numbers_and_rows_are_in_any_order(write):
    path = write("A,10,q\nB,2,p\nA,9,p\nB,11,q\nA,9,a\nA,9,p\n")
    result = read(path, sequence=1, time=2, item=3)
    assert result.sequences == [[["a", "p"], ["q"]], [["p"], ["q"]]]
    assert (result.times, result.keys) == ([9, 10, 2, 11], {"1": ["A", "B"]})
    assert result.notes[0].startswith("Read 2 sequences of 3 items")
    assert "merged 1 repeated item" in result.notes[0]


@pytest.mark.parametrize(
    "container", ["csv", "parquet", "jsonl", "pandas", "strings", "polars", "records", "tuples"]
)
def test_containers_agree(container, tmp_path):
    days = [date(2026, 2, 1), date(2026, 1, 31), date(2025, 12, 31)]
    table = pa.table({"id": ["u", "u", "u"], "time": days, "item": ["c", "b", "a"]})
    source, options = tmp_path / f"log.{container}", LOG_COLUMNS
    match container:
        case "csv":
            pyarrow.csv.write_csv(table, source)
        case "parquet":
            pq.write_table(table, source)
        case "jsonl":
            pl.from_arrow(table).write_ndjson(source)
        case "pandas":
            source = table.to_pandas(date_as_object=False)
        case "strings":
            source = table.to_pandas().astype(str)
        case "polars":
            source = pl.from_arrow(table).lazy()
        case "records":
            source = table.to_pylist()
        case "tuples":
            source = [tuple(row.values()) for row in table.to_pylist()]
            options = {"sequence": 1, "time": 2, "item": 3}
    result = read(source, **options)
    assert result.sequences == [[["a"], ["b"], ["c"]]]
    assert np.array(result.times, f"M8[{result.time.unit}]").astype("M8[D]").tolist() == days[::-1]


@pytest.mark.parametrize(
    ("times", "options"),
    [
        (["-2.5", "-1", "1e3"], {}),
        (["9007199254740992", "9007199254740993", "9007199254740994"], {}),
        (["2026-01-01T12:00:00+05:00", "2026-01-01T08:00:00Z", "2026-01-01T08:00:00.5Z"], {}),
        (["02/01/2026", "13/01/2026", "01/02/2026"], {}),
        (["01/02/2026", "02/01/2026", "03/01/2026"], {"date_format": "%m/%d/%Y"}),
        (["9:30", "10:00", "23:59"], {}),
    ],
)
def test_spellings_of_times(times, options, write):
    path = write(f"id,time,item\n1,{times[2]},c\n1,{times[0]},a\n1,{times[1]},b\n")
    assert read(path, **LOG_COLUMNS, **options).sequences == [[["a"], ["b"], ["c"]]]


def test_float_times_keep_their_decimals_and_merge_zeros():
    log = {"id": [1] * 4, "time": np.float32([0.1, -0.0, 0, -3]), "item": [1, 2, 3, 4]}
    result = read(log, **LOG_COLUMNS)
    assert (result.sequences, result.times) == ([[[4], [2, 3], [1]]], [-3, 0, 0.1])


def test_ambiguous_dates_suggest_formats(write):
    path = write("id,time,item\n1,01/02/2026,a\n1,02/01/2026,b\n")
    with pytest.raises(InputError, match="fit several formats") as error:
        read(path, **LOG_COLUMNS)
    orders = {
        options["date_format"]: read(path, **LOG_COLUMNS, **options).sequences[0]
        for options in parse_suggestions(error.value)
    }
    assert orders == {"%d/%m/%Y": [["b"], ["a"]], "%m/%d/%Y": [["a"], ["b"]]}


@pytest.mark.parametrize(
    ("valid", "invalid"), [("5", "soon"), ("2026-01-05", "2026-02-30"), ("1.5", "inf")]
)
@pytest.mark.parametrize("row_count", [1, 5000])
def test_unreadable_time_names_the_line(valid, invalid, row_count, write):
    path = write("id,time,item\n" + f"1,{valid},a\n" * row_count + f"1,{invalid},b\n")
    with pytest.raises(InputError, match=f"line {row_count + 2}: .*{invalid}"):
        read(path, **LOG_COLUMNS)


def test_incomplete_rows_are_counted(write):
    path = write("id,time,item,n\n1,1,a,1\n,2,b,1\n1,,c,1\n1,NA,c,1\n1,3,,1\n1,4,d,1\n1,5,e,-1\n")
    with pytest.warns(DataWarning, match="2 rows with a missing 'time'"):
        result = read(path, **LOG_COLUMNS, quantity="n")
    assert (result.sequences, result.labels) == ([[["a"], ["d"]]], ["a", "d"])
    for text in "1 row without a sequence", "2 rows without a time", "1 row without an item":
        assert text in result.notes[0]


def test_log_without_times():
    log = {"id": [1, 2, 1, 1], "item": ["b", "c", "a", "b"]}
    assert read(log, sequence="id", item="item").sequences == [[["b"], ["a"], ["b"]], [["c"]]]
    log["step"] = [3, 1, 2, 1]
    log["item"][3] = "d"
    with pytest.raises(InputError, match="order of the events") as error:
        read(log, sequence="id", item="item")
    assert [
        read(log, sequence="id", item="item", **options).sequences[0]
        for options in parse_suggestions(error.value)
    ] == [[["d"], ["a"], ["b"]], [["b"], ["a"], ["d"]]]


def create_large_log():
    generator, size = np.random.default_rng(0), 120_000
    keys = np.where(generator.random(size) < 0.05, 0, generator.integers(0, 3000, size))
    times = generator.integers(-50, 50, size).astype(object)
    times[-1] = 0.5  # Only the last block shows that times are floats.
    return pd.DataFrame({"id": keys, "time": times, "item": generator.integers(100, 130, size)})


def test_grouping_across_blocks_and_scratch(tmp_path):
    frame, expected = create_large_log(), {}
    frame.to_csv(path := tmp_path / "log.csv", index=False)
    for key, time, item in frame.itertuples(index=False):
        expected.setdefault(str(key), {}).setdefault(time, set()).add(str(item))
    result = read(path, **LOG_COLUMNS, memory="1MB", threads=2)
    assert result.stats.bytes_spilled
    assert result.keys == {"id": list(expected)}
    assert result.sequences == [
        [sorted(events[time]) for time in sorted(events)] for events in expected.values()
    ]
    assert result.times == [time for events in expected.values() for time in sorted(events)]
    assert read(path, **LOG_COLUMNS, threads=1).starts == result.starts


@pytest.mark.mpi
def test_ranks(comm):
    frame = create_large_log().astype({"time": float})
    expected, result = read(frame, **LOG_COLUMNS), read(frame, **LOG_COLUMNS, comm=comm)
    assert (result.sequences, result.starts) == (expected.sequences, expected.starts)
    start, stop = (len(frame) * rank // comm.size for rank in (comm.rank, comm.rank + 1))
    part = freeride.local(frame[start:stop])
    assert read(part, **LOG_COLUMNS, comm=comm).sequences == expected.sequences
    ordered = {"sequence": "id", "item": "item", "layout": "long"}
    assert read(part, **ordered, comm=comm).sequences == read(frame, **ordered).sequences
    lists = freeride.local([[comm.rank, 9]] * (comm.rank > 0))
    assert read(lists, comm=comm).sequences == [[[rank], [9]] for rank in range(1, comm.size)]


@pytest.mark.parametrize("name", ["input.spmf", "input.txt", "input.dat"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_spmf(name, line_end, write):
    lines = ["@CONVERTED_FROM_TEXT", "@ITEM=1=tea", "@ITEM=-1=|", "2 1 2 -1 3 -1 -2", "", "-2"]
    path = write(line_end.join([*lines, "3 -1 3  -2 "]), name)
    result = read(path)
    assert result.sequences == [[["2", "tea"], ["3"]], [], [["3"], ["3"]]]
    assert result.labels == ["2", "3", "tea"]
    assert read(path, layout="sequences").sequences == result.sequences


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 -1 -2\n# note\n2 -1 3", "line 3: .* one -2"),
        ("1 -1 -2 2 -1 -2\n", "line 1: .* one -2"),
        ("<0> 1 -1 <5> 2 -1 -2\n", "timestamps"),
    ],
)
def test_invalid_spmf(text, message, write):
    with pytest.raises(InputError, match=message):
        read(write(text, "input.txt"))


def test_large_compressed_spmf(tmp_path):
    generator = random.Random(0)
    sequences = [
        [sorted(map(str, generator.sample(range(500), 2))) for _ in range(generator.randint(1, 9))]
        for _ in range(8000)
    ]
    lines = ("".join(f"{b} {a} -1 " for a, b in events) + "-2\n" for events in sequences)
    (path := tmp_path / "input.spmf.gz").write_bytes(gzip.compress("".join(lines).encode(), 1))
    assert read(path, chunk_rows=999, memory="1MB").sequences == sequences


@pytest.mark.parametrize(
    ("name", "text"),
    [("input.csv", "b,a,b\na,,\n"), ("input.txt", "b a  b\na\n"), ("input.dat", "b a b\na")],
)
def test_a_sequence_on_each_line(name, text, write):
    path = write(text, name)
    with pytest.raises(InputError, match=r"sequence='COLUMN'.*layout='sequences'"):
        read(path)
    assert read(path, layout="sequences").sequences == [[["b"], ["a"], ["b"]], [["a"]]]


@pytest.mark.parametrize("convert", [int, str, float])
def test_lists(convert):
    one, two = convert(1), convert(2)
    result = read([[two, {two, one}, (two, two), two], (), iter([[], one])])
    assert result.sequences == [[[two], [one, two], [two], [two]], [], [[], [one]]]
    assert (result.times, result.time) == (None, None)


def test_arrays_and_missing_items():
    assert read(np.array([[3, 3], [1, 2]])).sequences == [[[3], [3]], [[1], [2]]]
    assert read(pd.Series([["a", "a"], ["b"]]).to_numpy()).sequences == [[["a"], ["a"]], [["b"]]]
    result = read([["a", None, ["b", None]]])
    assert result.sequences == [[["a"], [], ["b"]]]
    assert "skipped 2 missing items" in result.notes[0]


@pytest.mark.parametrize("sequence", [{"a", "b"}, "ab", 3])
def test_a_sequence_must_be_ordered(sequence):
    with pytest.raises(InputError, match="Sequence 2 is"):
        read([["a"], sequence])


def test_options_of_other_inputs():
    log = {"id": [1], "time": [1], "item": ["a"]}
    with pytest.raises(UsageError, match="reads no sequences"):
        freeride.run("fpgrowth", log, **LOG_COLUMNS)
    with pytest.raises(UsageError, match="does not apply"):
        read(log, basket="id", item="item")
    with pytest.raises(UsageError, match="must all be different"):
        read(log, sequence="id", time="id", item="item")
    with pytest.raises(InputError, match="needs sequence='COLUMN', time='COLUMN'"):
        read(log, item="item")
