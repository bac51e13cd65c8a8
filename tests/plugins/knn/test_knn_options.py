"""Standardization, the cosine metric, self-exclusion and ids."""

import os
import threading

import numpy as np
import pyarrow as pa
import pytest
from support.distances import compute_squared_distances, find_neighbours, standardize

import freeride
from freeride import InputError, UsageError
from freeride.testing import check_plugin
from freeride_plugins.knn import Knn

ROWS = np.random.default_rng(0).normal(size=(400, 3)) * [1, 100, 0.01] + [5, 0, 0]
# With few queries each chunk is searched; with many the input is loaded.
parametrize_query_count = pytest.mark.parametrize("query_count", [3, 200])
ALL_OPTIONS = {"standardize": True, "metric": "cosine", "exclude_self": True, "chunk_rows": 50}


def run_knn(rows, **options):
    return freeride.run("knn", rows, **options)


@parametrize_query_count
def test_standardize_uses_the_statistics_of_the_input(query_count):
    queries = ROWS[:query_count] * 1.5
    result = run_knn(ROWS, queries=queries, standardize=True, chunk_rows=50)
    indices, distances = find_neighbours(standardize(ROWS, ROWS), standardize(queries, ROWS), 5)
    assert np.array_equal(result.indices, indices)
    np.testing.assert_allclose(result.distances, distances)
    np.testing.assert_allclose(result.metadata["standard_deviations"], ROWS.std(0))


@parametrize_query_count
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [2, 30])
def test_cosine_matches_brute_force(query_count, dtype, width):
    random = np.random.default_rng(1)
    rows = (random.normal(size=(400, width)) * 10 ** random.uniform(-9, 9, (400, 1))).astype(dtype)
    queries = random.normal(size=(query_count, width))
    lengths = np.outer(np.linalg.norm(queries, axis=1), np.linalg.norm(rows.astype(float), axis=1))
    distances = 1 - queries @ rows.T / lengths
    result = run_knn(rows, queries=queries, metric="cosine", chunk_rows=50)
    assert np.array_equal(result.indices, distances.argsort(1)[:, :5])
    np.testing.assert_allclose(result.distances, np.sort(distances)[:, :5], atol=1e-14)


def test_cosine_of_parallel_rows_is_exactly_zero():
    rows = np.array([[7.0, 21], [-1, -3], [3, 9], [1, 3]])
    result = run_knn(rows, queries=[[5, 15]], k=4, metric="cosine")
    assert result.indices.tolist() == [[0, 2, 3, 1]]
    assert result.distances[0].tolist() == [0, 0, 0, pytest.approx(2)]


@pytest.mark.parametrize("k", [2, 32])
@pytest.mark.parametrize("has_queries", [False, True])
@pytest.mark.parametrize("options", [{}, {"working_memory": "20KB", "chunk_rows": 50}])
def test_exclude_self_matches_brute_force_among_duplicates(k, has_queries, options):
    random = np.random.default_rng(2)
    rows, labels = random.integers(4, size=(60, 2)) * 1.0, random.integers(3, size=60)
    distances = compute_squared_distances(rows, rows)
    np.fill_diagonal(distances, np.inf)
    indices = distances.argsort(1, kind="stable")[:, :k]
    queries = rows if has_queries else None
    result = run_knn(rows, queries=queries, k=k, label=labels, exclude_self=True, **options)
    assert np.array_equal(result.indices, indices)
    assert np.array_equal(result.distances, np.sqrt(np.sort(distances)[:, :k]))
    assert result.predictions.tolist() == [np.bincount(votes).argmax() for votes in labels[indices]]


@pytest.mark.parametrize("suffix", [".parquet", ".arrow"])
@pytest.mark.parametrize("ids", [["d", "c", None, "a"], [2**60 + 1, 2**60, None, 5]])
def test_ids_match_row_indexes(tmp_path, ids, suffix):
    table = pa.table({"x": [0, 1, 10, 12], "key": ids, "kind": list("aabb")})
    result = run_knn(table, id="key", label="kind", k=2, exclude_self=True, chunk_rows=3)
    result.save(path := tmp_path / f"neighbours{suffix}")
    columns = freeride.load(path).to_arrow().to_pydict()
    assert columns["indices"] == [[1, 2], [0, 2], [3, 1], [2, 1]]
    assert columns["ids"] == [[ids[index] for index in row] for row in columns["indices"]]
    assert columns["query_id"] == ids


@pytest.mark.parametrize(
    ("queries", "query_ids"),
    [("x\n9\n", None), ("x,key\n9,new\n", ["new"]), ("9\n", None)],
)
def test_queries_may_lack_the_id_column(tmp_path, queries, query_ids):
    (rows_path := tmp_path / "rows.csv").write_text("key,x\n007,0\n010,10\n")
    (queries_path := tmp_path / "queries.csv").write_text(queries)
    columns = run_knn(rows_path, queries=queries_path, id="key", k=1).to_arrow().to_pydict()
    assert (columns["ids"], columns.get("query_id")) == ([["010"]], query_ids)


@pytest.mark.parametrize(
    "ids",
    [
        ["536365", "C536379", "536367"],
        ["1.10", "1.1", "1.2"],
        ["09:30", "10:15"],
        ["01/02/2023", "02/02/2023"],
        ["08", *map(str, range(100, 130))],
    ],
)
def test_ids_in_text_keep_their_spelling(tmp_path, ids):
    lines = [f"{key},{index}\n" for index, key in enumerate(ids)]
    (path := tmp_path / "rows.csv").write_text("".join(["key,x\n", *lines]))
    result = run_knn(path, id="key", k=1, exclude_self=True)
    assert result.to_arrow()["query_id"].to_pylist() == ids


def test_ids_of_a_stream_are_refused():
    reader = pa.table({"x": [0, 1], "key": ["a", "b"]}).to_reader()
    with pytest.raises(InputError, match="not a stream"):
        run_knn(reader, id="key", k=1, exclude_self=True)


def test_ids_of_a_named_pipe_are_refused(tmp_path):
    os.mkfifo(path := tmp_path / "rows.csv")
    threading.Thread(target=path.write_text, args=["key,x\na,0\nb,1\n"], daemon=True).start()
    with pytest.raises(InputError, match="is a pipe"):
        run_knn(path, id="key", k=1, exclude_self=True)


def test_ids_on_the_command_line(cli, tmp_path):
    (tmp_path / "rows.csv").write_text("name,x\na,1\nb,2\nc,5\n")
    process = cli("run", "knn", "rows.csv", "--id", "name", "--exclude-self", "--k", 1)
    expected = ["query,indices,distances,query_id,ids", "0,1,1.0,a,b", "1,0,1.0,b,a", "2,1,3.0,c,b"]
    assert process.stdout.split() == expected


def test_options_are_independent_of_resources():
    check_plugin("knn", ROWS, **ALL_OPTIONS)


@pytest.mark.mpi
def test_options_are_independent_of_ranks(comm):
    table = {"x": ROWS[:, 0], "y": ROWS[:, 1], "key": [f"row {index}" for index in range(400)]}
    serial, parallel = (run_knn(table, id="key", comm=each, **ALL_OPTIONS) for each in (None, comm))
    assert parallel.to_arrow() == serial.to_arrow()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"metric": "manhattan"}, UsageError, "euclidean, cosine"),
        ({"metric": "cosine", "queries": np.zeros((1, 3))}, InputError, "1 of --queries is a zero"),
        ({"exclude_self": True, "k": 400}, UsageError, "one of which is excluded"),
        ({"exclude_self": True, "queries": ROWS[[0, 2]]}, UsageError, "row 2 differs"),
    ],
)
def test_invalid_options_are_rejected(options, error, message):
    with pytest.raises(error, match=message):
        freeride.run(Knn(**{"queries": ROWS} | options), ROWS)
