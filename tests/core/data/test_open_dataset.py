"""`freeride.open_dataset`."""

import numpy as np
import pyarrow as pa
import pytest

import freeride
from freeride import DataWarning, UsageError
from freeride.testing import check_plugin

TEXT = "x,y,kind\n" + "".join(f"{i % 7},{i % 5}.5,{'ab'[i % 7 > 2]}\n" for i in range(40))


def test_runs_need_no_file_and_equal_those_on_the_file(write_file):
    path = write_file(TEXT)
    expected = [freeride.run("kmeans", path, k=k, ignore="kind") for k in (2, 3)]
    with freeride.open_dataset(path, input="matrix", ignore="kind") as dataset:
        path.unlink()
        for each in expected:
            clusters = freeride.run("kmeans", dataset, k=len(each))
            assert (clusters.to_arrow(), clusters.notes) == (each.to_arrow(), each.notes)
            assert clusters.stats.bytes_read == 0
    with pytest.raises(UsageError, match="closed"):
        freeride.run("kmeans", dataset)


def test_label_is_the_default_of_trees_and_no_feature_of_other_plugins(write_file):
    path = write_file(TEXT)
    expected = freeride.run("spies", path, label="kind")
    with freeride.open_dataset(path, input="table", label="kind") as dataset:
        tree = freeride.run("spies", dataset)
        assert tree.stats.bytes_read == 0
        assert tree.predict(dataset).tolist() == expected.predict(path).tolist()
        assert freeride.run("kmeans", dataset, k=2).columns == ["x", "y"]
        assert freeride.run("kmeans", dataset, k=3).stats.bytes_read == 0


def test_baskets_serve_several_miners_in_a_session(write_file):
    path = write_file("a,b\na,b,c\nb\n")
    expected = freeride.run("fpgrowth", path, min_count=2).to_arrow()
    with freeride.open_dataset(path, input="baskets") as dataset, freeride.Session() as session:
        path.unlink()
        for miner in ("fpgrowth", "apriori", "fpgrowth"):
            itemsets = session.run(miner, dataset, min_count=2).to_arrow()
            assert sorted(itemsets.to_pylist(), key=str) == sorted(expected.to_pylist(), key=str)


def test_stream_is_never_read_twice():
    stream = pa.table({"x": [0.0, 1, 10], "w": [3, 1, 1]}).to_reader()
    with freeride.open_dataset(stream, weight="w") as dataset:
        for _ in range(2):
            assert freeride.run("kmeans", dataset, k=1).centers.tolist() == [[2.2]]
        with pytest.raises(UsageError, match="only once"):
            freeride.run("kmeans", dataset, k=1, weight=None)
        with pytest.raises(UsageError, match="no option 'weight'"):
            freeride.run("knn", dataset, exclude_self=True)


def test_plugin_that_keeps_ids_gets_them(read):
    with pytest.warns(DataWarning, match="'id'"):
        dataset = freeride.open_dataset({"id": [1, 2, 3], "x": [5, 5, 6]})
    with dataset:
        assert freeride.run("kmeans", dataset, k=1).columns == ["x"]
        assert [column.name for column in read(dataset, "matrix").schema] == ["id", "x"]


def test_dataset_works_with_other_ranks_and_a_checkpoint(tmp_path):
    rows = np.random.default_rng(0).random((50, 2))
    with freeride.open_dataset(rows) as dataset:
        expected = freeride.run("kmeans", dataset, k=2, checkpoint=tmp_path)
        assert freeride.run("kmeans", rows, k=2, checkpoint=tmp_path).inertia == expected.inertia
        assert check_plugin("kmeans", dataset, k=2).inertia == expected.inertia


def test_unknown_input_is_refused():
    with pytest.raises(UsageError, match="input must be one of"):
        freeride.open_dataset([[1.0]], input="rows")


def test_weights_that_were_modified_in_place_are_read_again():
    weights = np.ones(2, int)
    with freeride.open_dataset({"x": [0.0, 10.0]}) as dataset:
        assert freeride.run("kmeans", dataset, k=1, weight=weights).centers.tolist() == [[5.0]]
        weights[0] = 9
        assert freeride.run("kmeans", dataset, k=1, weight=weights).centers.tolist() == [[1.0]]
