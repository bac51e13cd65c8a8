import csv
import lzma

import pyarrow.compute as pc
import pytest

import freeride

NAMES = ["bible", "fifa", "kosarak70k", "leviathan", "msnbc", "quest10k", "sign"]


@pytest.mark.parametrize("name", NAMES)
def test_published_patterns(name, real_data, tmp_path):
    directory, path = real_data / "sequences", tmp_path / f"{name}.spmf"
    path.write_bytes(lzma.decompress((directory / f"{path.name}.xz").read_bytes()))
    with (directory / "expected.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["file"] == path.name]
    assert rows
    for row in rows:
        options = {"min_count": int(row["min_count"]), "max_gap": row["max_gap"] or None}
        table = freeride.run("prefixspan", path, target=row["target"], **options).to_arrow()
        items = pc.list_flatten(table["sequence"], recursive=True)
        expected = [int(row[column]) for column in ("n_results", "sum_of_counts", "sum_of_lengths")]
        assert [len(table), pc.sum(table["count"]).as_py(), len(items)] == expected, row
