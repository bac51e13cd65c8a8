import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import freeride

POINTS = np.array([[0.0, 1], [2, 3]])


@pytest.mark.parametrize(
    ("plugin", "metadata", "edit_table"),
    [
        ("kmeans", {"passes": "x"}, None),
        ("kmeans", {"schema": []}, None),
        ("kmeans", {"schema": 3}, None),
        ("kmeans", {"means": [0]}, None),
        ("kmeans", {"standard_deviations": [1, None]}, None),
        ("kmeans", {"standard_deviations": [1, -1]}, None),
        ("kmeans", {"version": 3}, None),
        ("kmeans", {}, lambda table: table[:0]),
        ("kmeans", {}, lambda table: table.set_column(3, "1", pa.array(["a", "b"]))),
        ("knn", {"k": None}, None),
        ("knn", {}, lambda table: table.drop_columns("indices")),
    ],
)
def test_damaged_result_is_refused(tmp_path, plugin, metadata, edit_table):
    options = {"queries": POINTS} if plugin == "knn" else {}
    freeride.run(plugin, POINTS, k=2, **options).save(path := tmp_path / "result.parquet")
    assert len(freeride.load(path)) == 2
    description = json.loads(pq.read_metadata(path).metadata[b"freeride"])
    description["metadata"] |= metadata
    table = pq.read_table(path).replace_schema_metadata({"freeride": json.dumps(description)})
    pq.write_table(edit_table(table) if edit_table else table, path)
    with pytest.raises(
        freeride.InputError, match="version 3" if "version" in metadata else "is damaged"
    ):
        freeride.load(path)
