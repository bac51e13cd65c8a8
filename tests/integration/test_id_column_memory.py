"""A column of text ids stays within the memory budget."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

ROW_COUNT = 6_000_000


def test_text_id_column_stays_within_the_budget(cli, tmp_path):
    numbers = np.arange(ROW_COUNT)
    keys = pc.utf8_lpad(pa.array(numbers).cast(pa.string()), 16, "k")
    table = pa.table({"key": keys, "x": numbers % 2, "y": numbers % 2})
    pyarrow.csv.write_csv(table, tmp_path / "rows.csv")
    options = "--label", "y", "--memory", "64MB", "--stats", "stats.json", "-o", "tree.json"
    assert "Left out the column 'key'" in cli("run", "spies", "rows.csv", *options).stderr
    assert json.loads((tmp_path / "tree.json").read_text())["columns"] == ["x"]
    assert json.loads((tmp_path / "stats.json").read_text())["peak_memory"] < 64e6 + 250e6
