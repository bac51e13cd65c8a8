import threading

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp

import freeride
from freeride import Column, InputError, UsageError

FRAMES = {
    "mapping": dict,
    "pandas": lambda columns: pd.DataFrame(columns).rename(index=str),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "duckdb": lambda columns: duckdb.from_arrow(pa.table(columns)),
    "stream": lambda columns: pa.table(columns).to_reader(max_chunksize=1),
}


@pytest.mark.parametrize(
    "labels",
    [(0, 5, 2000), (-1, 3, 10**12), (" a", "b", "é"), (0.5, 1.5, 2.0), np.array([1, 2, 3], "i2")],
)
def test_lists_keep_their_labels(read, labels):
    a, b, c = labels
    result = read([[b, a, b], (), {c}, np.array([c, a]), iter([b])], chunk_rows=2)
    assert result.baskets == [[a, b], [], [c], [a, c], [b]]
    assert "merged 1 repeated item" in result.note


def test_missing_items_are_no_items(read):
    result = read([["a", None, np.nan], ["", pd.NA, "NA"]])
    assert result.baskets == [["a"], ["NA"]]
    assert "skipped 4 missing items" in result.note


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([["a"], "bc"], "Basket 2 is 'bc'"),
        ([1, 2], "Basket 1 is 1"),
        ([["a", 1]], "one plain type"),
        ([[["a"]]], "single value"),
        (3, "Cannot read a value of type int"),
        (np.array([[1, 2], [3, 4]]), "layout='baskets'"),
    ],
)
def test_bad_baskets(read, source, message):
    with pytest.raises(InputError, match=message):
        read(source)


def test_no_baskets_still_make_a_chunk(read):
    assert list(map(len, read([]).chunks)) == [0]


def test_large_lists_are_split_into_chunks(read):
    baskets = [[row % 1000, 1000 + row % 7] for row in range(100_000)]
    result = read(baskets)
    assert len(result.chunks) >= 4
    assert result.baskets == baskets


@pytest.mark.parametrize("convert", [sp.csr_array, sp.csc_matrix, sp.coo_array, sp.lil_matrix])
def test_sparse(read, convert):
    assert read(convert(np.array([[1, 0, 2], [0, 0, 0], [-1, 1, 0]]))).baskets == [[0, 2], [], [1]]


def test_sparse_with_repeats_and_stored_zeros(read):
    matrix = sp.csr_array(([1, 1, 1, 0, 1], [2, 0, 2, 1, 2], [0, 3, 5]))
    assert read(matrix, chunk_rows=1).baskets == [[0, 2], [2]]
    matrix.indices[0] = 9
    with pytest.raises(InputError, match="out of range"):
        read(matrix)


def test_arrays_as_baskets(read):
    assert read(np.array([[True, False], [True, True]])).baskets == [[0], [0, 1]]
    assert read(np.array([[7, 2], [3, 3]]), layout="baskets").baskets == [[2, 7], [3]]


@pytest.mark.parametrize(
    ("given", "dtype"), [("f4", "f4"), ("f2", "f4"), (">f8", "f8"), ("i1", "f8"), ("?", "f8")]
)
@pytest.mark.parametrize("order", "CF")
def test_matrix(read, given, dtype, order):
    array = np.array([[1, 0], [0, 1], [1, 1]], given, order=order)
    result = read(array, "matrix", chunk_rows=2)
    assert result.values.dtype == dtype
    assert all(chunk.values.flags.c_contiguous for chunk in result.chunks)
    assert (result.values == array).all()


def test_matrix_is_not_copied(read):
    array = np.ones((10, 2))
    assert np.shares_memory(read(array, "matrix").chunks[0].values, array)


def test_chunks_are_read_only(read):
    frame = pd.DataFrame({"n": pd.array([1, None]), "x": [0.5, 1], "y": [0, 1]})
    table, baskets = read(frame, "table", label="y").chunks[0], read(sp.eye_array(2)).chunks[0]
    matrix = read(np.eye(2), "matrix", label=[0, 1]).chunks[0]
    arrays = [*table.columns, table.missing[0], table.labels, matrix.values, matrix.labels]
    assert not any(array.flags.writeable for array in [*arrays, baskets.offsets, baskets.items])


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_matrix_must_be_finite(read, value, dtype):
    array = np.full((100, 3), np.finfo(dtype).max, dtype)
    array[70, 1] = value
    with pytest.raises(InputError, match="row 71: column 2"):
        read(array, "matrix", chunk_rows=32)


@pytest.mark.parametrize(
    "labels", [[5, 2, 5], [-5, 2**40, -5], ["b", "a", "b"], [True, False, True], [0.5, 2.0, 0.5]]
)
@pytest.mark.parametrize("convert", [list, np.array, pd.Series, pa.array, pl.Series])
def test_label_arrays(read, labels, convert):
    options = {"categorical": "label"} if 0.5 in labels else {}
    result = read(np.zeros((3, 1)), "table", label=convert(labels), chunk_rows=2, **options)
    assert result.labels == labels
    assert list(map(type, result.labels)) == list(map(type, labels))
    assert result.label.categories.to_pylist() == sorted(set(labels))


@pytest.mark.parametrize(
    ("labels", "message"), [([1], "1 labels for 2 rows"), ([1.0, np.nan], "row 2 is missing")]
)
def test_bad_label_arrays(read, labels, message):
    with pytest.raises(InputError, match=message):
        read(np.zeros((2, 1)), "table", label=labels)


@pytest.mark.parametrize("dtype", ["f2", ">f8", "i1", "?"])
def test_label_column_of_an_array(read, dtype):
    array = np.array([[1, 0, 0], [0, 1, 1], [1, -0.0, 1]], dtype)
    table, matrix = (read(array, kind, label=2, chunk_rows=2) for kind in ("table", "matrix"))
    assert table.columns == {"1": [1, 0, 1], "3": [0, 1, 1]}
    assert matrix.values.tolist() == [[1, 0], [0, 1], [1, 1]]
    assert table.labels == matrix.labels == [0, 1, 0]
    assert list(map(repr, table.label.categories.to_pylist())) == list(
        map(repr, array[:2, 1].tolist())
    )


def test_missing_values_in_an_array_with_a_label_column(read):
    array = np.array([[0, 1], [1, np.nan]])
    with pytest.raises(InputError, match="row 2: the label '2' is missing"):
        read(array, "table", label=2)
    with pytest.raises(InputError, match="row 2: column 2 is nan"):
        read(array, "matrix", label=1)


def test_mixed_rows_and_label_by_number(read):
    result = read([[1, "x", "p"], [2, None, "q"]], "table", label=3)
    assert (result.columns, result.labels) == ({"1": [1, 2], "2": ["x", None]}, ["p", "q"])


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_frames_as_tables(read, frame):
    columns = {"n": [2**60, 2**60 + 1, 3], "x": [0.5, None, 2.0], "c": ["b", None, " a"]}
    result = read(frame({**columns, "y": [7, 3, 7]}), "table", label="Y", chunk_rows=2)
    assert (result.columns, result.labels) == (columns, [7, 3, 7])
    assert result.types == ["int64", "float64", "category"]


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_frames_as_baskets(read, frame):
    expected = [["a", "b"], ["b"]]
    assert read(frame({"id": [1, 2], "x": [["b", "a", "b"], ["b", None]]})).baskets == expected
    assert read(frame({"b": [True, True], "a": [1, None]})).baskets == expected
    long = {"order": [9, 4, 9], "item": ["b", "b", "a"]}
    assert read(frame(long), basket="order", item="item").baskets == expected
    with pytest.raises(InputError, match=r"basket=\['order'\], item='item'"):
        read(frame(long))


def test_pandas_types(read):
    frame = pd.DataFrame(
        {
            "c": pd.Categorical(["z", None], categories=["z", "unused"]),
            "n": pd.array([None, 4], "Int32"),
            "f": np.array([0.5, np.nan], "f4"),
            "t": pd.to_datetime(["2024-01-02", None]).as_unit("s"),
            "b": [True, False],
            "k": [1.0, np.nan],
        }
    )
    result = read(frame, "table", categorical="k")
    assert result.types == ["category", "int64", "float32", "s", "category", "category"]
    assert list(result.columns.values()) == [
        ["z", None],
        [None, 4],
        [0.5, None],
        ["2024-01-02T00:00:00", None],
        [True, False],
        [1.0, None],
    ]
    assert result.schema[0].categories.to_pylist() == ["z"]


def test_polars_types(read):
    frame = pl.DataFrame(
        {"k": ["x", "x", None], "c": pl.Series(["b", None, "a"], dtype=pl.Categorical)}
    )
    assert read(frame, "table").columns == frame.to_dict(as_series=False)
    assert read(frame, basket="k", item="c").baskets == [["b"]]
    assert read(frame, basket="c", item="k").baskets == [["x"]]
    assert read(pl.Series([["a"], ["b", "a"]])).baskets == [["a"], ["a", "b"]]


def test_rows_as_mappings(read):
    assert read([{"a": 1}, {"b": "x"}], "table").columns == {"a": [1, None], "b": [None, "x"]}


def test_padded_frames(read):
    assert read(pd.DataFrame([[3, 1], [2, None]]), layout="baskets").baskets == [[1, 3], [2]]
    assert read(pd.DataFrame([["a", "b"], ["c", None]]), layout="baskets").baskets == [
        ["a", "b"],
        ["c"],
    ]
    assert read(pd.DataFrame({10: [1, 0], 9: [1, 1]})).baskets == [[9, 10], [9]]


def test_expected_columns(read):
    expects = (
        Column("n", "number", "int64"),
        Column("c", "category", "int32", pa.array(["a", "b"])),
    )
    result = read({"extra": [0, 0], "C": ["b", "new"], "n": [1.5, 2.0]}, "table", expects)
    assert result.columns == {"n": [1.5, 2.0], "c": ["b", None]}
    assert "unseen values: 'new'" in result.note
    assert read([[1, "a"]], "table", expects).columns == {"n": [1], "c": ["a"]}
    with pytest.raises(InputError, match="no column 'n'"):
        read({"c": ["a"], "m": [1]}, "table", expects)
    with pytest.raises(InputError, match="3 columns without names, but it needs 1"):
        read(np.zeros((1, 3)), "matrix", expects[:1])


def test_sliceable_source_is_prefetched(read):
    class Generated:
        shape, dtype = (6, 1), np.dtype(float)

        def __getitem__(self, rows):
            threads.add(threading.current_thread())
            return np.arange(6.0)[rows, None]

    threads = set()
    assert read(Generated(), "matrix", chunk_rows=2, threads=1).values.ravel().tolist() == [
        *range(6)
    ]
    assert threading.current_thread() not in threads


@pytest.mark.parametrize("caches", [True, False])
def test_chunks_are_cached_unless_caching_stops(read, caches):
    class Generated:
        shape, dtype = (2, 1), np.dtype(float)

        def __getitem__(self, rows):
            return np.full((2, 1), passes[-1])

    passes = [1.0]
    result = read(Generated(), "matrix", caches=caches, between_passes=lambda: passes.append(2.0))
    assert result.values.max() == (1 if caches else 2)


def test_lists_can_be_read_twice_after_caching_stops(read):
    assert read([["c"], ["a"], ["b"]], caches=False).baskets == [["c"], ["a"], ["b"]]


@pytest.mark.parametrize(
    "options", [{"delimiter": ";"}, {"ignore": "x"}, {"chunk_rows": 0}, {"layout": "wide"}]
)
def test_options_that_cannot_apply(read, options):
    with pytest.raises((UsageError, InputError), match=next(iter(options)).replace("_", ".")):
        read([["a"]], **options)


def test_local_part_without_ranks(read):
    assert read(freeride.local([[2, 1]])).baskets == [[1, 2]]
