import numpy as np

import freeride
from freeride.simd import get_supported_levels


def test_cluster_and_predict(cli, tmp_path):
    (tmp_path / "rows.csv").write_text("x,y\n0,0\n0,2\n10,0\n10,2\n")
    (tmp_path / "start.csv").write_text("y,x\n0,1\n0,8\n")
    (tmp_path / "new.csv").write_text("name,y,x\nfar,1,13\nnear,1,0\n")
    cli("run", "kmeans", "rows.csv", "--init", "start.csv", "-o", "clusters.parquet")
    lines = cli("predict", "clusters.parquet", "new.csv").stdout.split()
    assert lines[0] == "prediction,distance"
    assert np.loadtxt(lines[1:], delimiter=",").tolist() == [[1, 3], [0, 0]]


def test_classify_by_neighbours(cli, tmp_path):
    (tmp_path / "rows.csv").write_text("x,kind\n0,a\n1,a\n10,b\n")
    (tmp_path / "new.csv").write_text("x\n9.5\n")
    process = cli("run", "knn", "rows.csv", "--queries", "new.csv", "--k", 1, "--label", "kind")
    assert process.stdout.split() == ["query,indices,distances,prediction", "0,2,0.5,b"]


def test_every_vector_level_gives_the_same_clusters(cli, tmp_path):
    np.save(tmp_path / "rows.npy", np.random.default_rng(9).random((4000, 27)) + 1e6)
    outputs = {
        cli("run", "kmeans", "rows.npy", "--k", 60, env={"FREERIDE_VECTOR": level}).stdout
        for level in get_supported_levels()
    }
    assert len(outputs) == 1


def test_every_vector_level_gives_the_same_scaled_results(cli, tmp_path):
    np.save(tmp_path / "rows.npy", np.random.default_rng(9).random((200, 27)) + 1e6)
    for arguments in (
        "kmeans rows.npy --standardize --restarts 2 --max-k 4",
        "knn rows.npy --standardize --metric cosine --exclude-self",
    ):
        outputs = {
            cli("run", *arguments.split(), env={"FREERIDE_VECTOR": level}).stdout
            for level in get_supported_levels()
        }
        assert len(outputs) == 1


def test_predict_refuses_basket_options(cli, tmp_path):
    freeride.run("kmeans", {"x": [0, 1]}, k=2).save(tmp_path / "clusters.parquet")
    (tmp_path / "new.csv").write_text("x\n1\n")
    process = cli("predict", "clusters.parquet", "new.csv", "--basket", "x", status=2)
    assert "--basket x does not apply" in process.stderr
