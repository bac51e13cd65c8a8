"""`predict --keep` and `--plugin`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import freeride
from freeride.cli.kept_columns import prepend_columns

NAIVE_BAYES = Path(__file__).parents[3] / "examples" / "plugins" / "naive_bayes.py"


@pytest.fixture
def clusters(tmp_path):
    rows = pd.DataFrame({"x": [0.0, 10.0]})
    freeride.run("kmeans", rows, init=rows).save(tmp_path / "clusters.parquet")
    return "clusters.parquet"


def test_a_plugin_file_predicts_and_reports(cli, tmp_path):
    (tmp_path / "train.csv").write_text("a,b,topic\n9,1,tea\n1,9,jam\n")
    (tmp_path / "new.csv").write_text("b,id,a\n5,007,0\n0,,5\n")
    freeride.run(NAIVE_BAYES, tmp_path / "train.csv", label="topic").save(tmp_path / "model.npz")
    output = cli("predict", "model.npz", "new.csv", "--keep", "id", "--plugin", NAIVE_BAYES).stdout
    assert output.replace('"', "") == "id,prediction\n007,jam\n,tea\n"
    cli("report", "model.npz", "--plugin", NAIVE_BAYES)
    assert "log_priors" in (tmp_path / "report.html").read_text()


def test_kept_columns_stay_aligned_on_several_ranks(cli, tmp_path, clusters):
    ids = [f"{10**20 + index}" for index in range(50)]
    lines = [f"{name},{index % 2 * 10},{index}\n" for index, name in enumerate(ids)]
    (tmp_path / "new.csv").write_text("id,x,prediction\n" + "".join(lines))
    options = ["--keep", "prediction", "--keep", "id", "--chunk-rows", 7, "--ranks", 2]
    cli("predict", clusters, "new.csv", *options, "-o", "out.parquet")
    table = pq.read_table(tmp_path / "out.parquet")
    assert table.column_names == ["input_prediction", "id", "prediction", "distance"]
    assert table["id"].to_pylist() == ids
    assert table["prediction"].to_pylist() == [0, 1] * 25


def test_an_input_without_rows_gives_a_header(cli, tmp_path, clusters):
    (tmp_path / "new.csv").write_text("id,x\n")
    assert cli("predict", clusters, "new.csv", "--keep", "id").stdout == "id,prediction,distance\n"


def test_keep_rejects_a_pipe(cli, clusters):
    stderr = cli("predict", clusters, "-", "--keep", "x", stdin="x\n1\n", status=2).stderr
    assert "is a pipe" in stderr


def test_batches_of_different_lengths_are_joined():
    def create_result(name, lengths):
        parts = np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1])
        return freeride.TableResult(pa.table({name: pa.chunked_array(parts)}))

    table = prepend_columns(create_result("a", [3, 0, 4]), create_result("b", [1, 5, 1])).to_arrow()
    assert table.to_pydict() == {"a": [*range(7)], "b": [*range(7)]}
    with pytest.raises(freeride.InputError, match="2 rows, but there are 3"):
        prepend_columns(create_result("a", [2]), create_result("b", [3]))
