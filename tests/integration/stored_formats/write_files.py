"""Write a sample of each stored format with the installed freeride.

Usage: python write_files.py OUTPUT_DIRECTORY

Run it once for each release that adds a format version. Never rewrite the files of a release.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import freeride

ROW_COUNT = 240
MINER_OPTIONS = {"min_count": 18, "chunk_rows": 64}
TREE_OPTIONS = {"label": "class", "chunk_rows": 64}
#: File name: plugin, input and options.
RESULTS = {
    "itemsets.parquet": ("fpgrowth", "baskets.csv", {"min_count": 18}),
    "itemsets.arrow": ("apriori", "baskets.csv", {"min_count": 18}),
    "closed.parquet": ("fpgrowth", "baskets.dat", {"min_count": 18, "target": "closed"}),
    "rules.parquet": ("fpgrowth", "baskets.csv", {"min_count": 18, "target": "rules"}),
    "rules.arrow": ("fpgrowth", "baskets.dat", {"min_count": 18, "target": "rules"}),
    "table_rules.parquet": (
        "fpgrowth",
        "table.csv",
        {"min_count": 20, "target": "rules", "layout": "table", "max_length": 2},
    ),
    "typed_tree.json": ("spies", "table.parquet", {"label": "class"}),
    "text_tree.json": ("rf-read", "table.csv", {"label": "class", "categorical": "zone"}),
    "clusters.parquet": ("kmeans", "points.csv", {"k": 3}),
    "clusters.arrow": ("kmeans", "points.csv", {"k": 4}),
    "neighbours.parquet": ("knn", "points.csv", {"k": 2, "queries": "queries.csv"}),
}
#: Directory name: plugin, input and options.
CHECKPOINTS = {
    **{
        plugin: (plugin, "baskets.csv", MINER_OPTIONS)
        for plugin in ("fpgrowth", "apriori", "apriori-tid", "partition", "sampling", "dic")
    },
    "rules": ("fpgrowth", "baskets.csv", MINER_OPTIONS | {"target": "rules"}),
    "spies": ("spies", "table.parquet", TREE_OPTIONS),
    "rf-read": ("rf-read", "table.parquet", TREE_OPTIONS),
    "kmeans": ("kmeans", "points.csv", {"k": 3, "chunk_rows": 64}),
    "knn": ("knn", "points.csv", {"k": 2, "queries": "queries.csv", "chunk_rows": 64}),
    "user-plugin": ("../column_range.py", "points.csv", {"chunk_rows": 64}),
}


def write_baskets(generator):
    names = np.array(["tea", "bun", "jam", "scone", "café", "milk", "apple pie"])
    present = generator.random((ROW_COUNT, len(names))) < [0.7, 0.3, 0.2, 0.5, 0.4, 0.3, 0.6]
    present[:, 2] |= present[:, 1]
    present = present[present.any(axis=1)]
    numbers = np.array(["30", "4", "100", "7", "21", "9", "11"])
    for path, labels, separator in ("baskets.csv", names, ","), ("baskets.dat", numbers, " "):
        Path(path).write_text("".join(separator.join(labels[row]) + "\n" for row in present))


def write_table(generator):
    def draw_integers(limit):
        return generator.integers(0, limit, ROW_COUNT)

    def draw_mask():
        return generator.random(ROW_COUNT) < 0.1

    booleans = draw_integers(2).astype(bool)
    columns = {
        "float64": pa.array(draw_integers(50) / 4, mask=draw_mask()),
        "float32": pa.array((draw_integers(50) / 10).astype(np.float32)),
        "int64": pa.array(draw_integers(50) - 20, mask=draw_mask()),
        "uint64": pa.array(draw_integers(50).astype(np.uint64) + np.uint64(2**63)),
        "date": pa.array((18_262 + draw_integers(50)).astype("M8[D]"), mask=draw_mask()),
        "timestamp": pa.array((1_577_836_800_000 + draw_integers(50) * 1001).astype("M8[ms]")),
        "time": pa.array(draw_integers(48).astype(np.int32) * 1800, pa.time32("s")),
        "text": pa.array(np.array(["red", "grün", "blue"])[draw_integers(3)], mask=draw_mask()),
        "boolean": pa.array(booleans),
        "zone": pa.array(draw_integers(4) + 1).dictionary_encode(),
    }
    table = pa.table(columns | {"class": np.array(["a", "b", "c"])[booleans + draw_integers(2)]})
    pyarrow.parquet.write_table(table, "table.parquet")
    pyarrow.csv.write_csv(table.drop_columns("uint64"), "table.csv")


def write_points(generator):
    for path, row_count in ("points.csv", ROW_COUNT), ("queries.csv", 5):
        points = generator.normal(size=(row_count, 2)) + generator.integers(0, 3, (row_count, 1))
        np.savetxt(path, points, "%.3f", ",", header="x,y", comments="")


def describe_result(result, source):
    """Return the content of a result and its predictions for `source`, as JSON values."""
    if hasattr(result, "to_dict"):
        description = {"content": result.to_dict()}
        description["probabilities"] = result.predict_proba(source).tolist()
    else:
        description = {"content": result.to_arrow().to_pydict()}
    if hasattr(result, "recommend"):
        layout = {"layout": "table"} if source == "table.csv" else {}
        description["predictions"] = result.predict(source, n=2, **layout).to_arrow().to_pydict()
    elif hasattr(result, "predict"):
        description["predictions"] = result.predict(source).tolist()
    return description


def main():
    os.chdir(sys.argv[1])
    generator = np.random.default_rng(0)
    write_baskets(generator)
    write_table(generator)
    write_points(generator)
    expected = {"results": {}, "checkpoints": {}}
    for name, (plugin, source, options) in RESULTS.items():
        result = freeride.run(plugin, source, **options)
        result.save(name)
        expected["results"][name] = {"source": source, **describe_result(result, source)}
    for name, (plugin, source, options) in CHECKPOINTS.items():
        options = options | {"memory": "64MB"}
        result = freeride.run(plugin, source, checkpoint=f"checkpoints/{name}", **options)
        expected["checkpoints"][name] = {
            "plugin": plugin,
            "source": source,
            "options": options,
            "pass_count": len(result.stats.by_pass),
            "content": describe_result(result, source)["content"],
        }
    Path("expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
